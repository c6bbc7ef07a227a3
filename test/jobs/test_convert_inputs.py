"""Tests that `convert` keeps every graph input or reports its removal."""

import numpy as np
import onnx
import pytest
from onnx import helper

from support import make_model, make_node, make_noise, parse_json, run_cli, run_ort, save_model

X = make_noise(1, 3, 6, 6)


def list_initializers_as_inputs(model):
    for tensor in model.graph.initializer:
        model.graph.input.append(
            helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        )
    return model


def convert_model(model, *options):
    """Return the text report and the removed inputs, after checking them against the file."""
    command = ("convert", save_model(model), *options, "-o", "out.onnx")
    text = run_cli(*command).stdout
    report = parse_json(run_cli(*command, "--json", "-").stdout)
    kept = {value.name for value in onnx.load("out.onnx").graph.input}
    assert report["removed_inputs"] == [v.name for v in model.graph.input if v.name not in kept]
    return text, report["removed_inputs"]


@pytest.mark.parametrize("options", [["--fold"], ["--target", "hailo"]])
def test_folded_default_value_is_reported(options):
    nodes = [make_node("Neg", "gain", "negated"), make_node("Mul", "x negated", "y")]
    model = make_model(nodes, {"x": X}, {"gain": np.float32([2])})
    text, removed = convert_model(list_initializers_as_inputs(model), *options)
    assert removed == ["gain"]
    assert "'gain' is no longer an input" in text


def test_permuted_default_value_is_reported():
    nodes = [make_node("Conv", "x w", "c"), make_node("Add", "c offset", "y")]
    model = make_model(
        nodes, {"x": X}, {"w": make_noise(3, 3, 1, 1), "offset": make_noise(1, 3, 6, 6)}
    )
    text, removed = convert_model(list_initializers_as_inputs(model), "--layout", "nhwc")
    assert removed == ["offset"]
    assert "'offset' is no longer an input" in text


def test_input_that_a_cut_drops_is_reported():
    nodes = [make_node("Relu", "x", "r"), make_node("Add", "r other", "y")]
    text, removed = convert_model(make_model(nodes, {"x": X, "other": X}), "--end", "r")
    assert removed == ["other"]
    assert "'other' is no longer an input" in text


def test_input_that_only_a_folded_shape_read_is_kept():
    nodes = [make_node("Shape", "template", "shape"), make_node("Reshape", "x shape", "y")]
    feed = {"x": X, "template": make_noise(3, 36)}
    text, removed = convert_model(make_model(nodes, feed), "--fold")
    assert removed == []
    assert "no longer" not in text
    assert run_ort("out.onnx", feed)["y"].shape == (3, 36)


def test_folded_branch_keeps_its_input_and_reports_its_condition():
    def make_branch(source):
        output = helper.make_tensor_value_info(f"{source}_out", onnx.TensorProto.FLOAT, X.shape)
        return helper.make_graph([make_node("Relu", source, output.name)], source, [], [output])

    branch = make_node(
        "If", "flag", "y", then_branch=make_branch("x"), else_branch=make_branch("z")
    )
    model = make_model([branch], {"x": X, "z": X}, {"flag": np.array(True)})
    text, removed = convert_model(list_initializers_as_inputs(model), "--fold")
    assert removed == ["flag"]
    assert text.count("'flag' is no longer an input") == 1


@pytest.mark.parametrize("ir_version", [3, 8])
def test_weights_listed_as_inputs_fold_with_one_short_note(ir_version):
    nodes, weights = [], {}
    for i in range(30):
        weights[f"w{i}"] = make_noise(3, 1, 1, seed=i)
        nodes += [make_node("Neg", f"w{i}", f"n{i}"), make_node("Add", f"x{i} n{i}", f"x{i + 1}")]
    model = list_initializers_as_inputs(make_model(nodes, {"x0": X}, weights, opset=8))
    model.ir_version = ir_version
    text, removed = convert_model(model, "--fold")
    assert removed == list(weights)
    [note] = [line for line in text.splitlines() if "no longer" in line]
    assert "'w0', 'w1', 'w2', 'w3' and 26 more" in note
    assert "Neg" not in {n.op_type for n in onnx.load("out.onnx").graph.node}
