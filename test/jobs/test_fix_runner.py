"""Tests `convert --fix` with a runner, which keeps only the rewrites that the engine confirms."""

import json
import shlex
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import nnparity
from support import (
    assert_all_close,
    get_error_message,
    make_model,
    make_node,
    make_noise,
    make_single_node_model,
    run_cli,
    run_compare,
    run_ort,
)

X = make_noise(1, 8, 6, 7)
FEED = {"x": X}
SECOND_FEED = {"x": make_noise(1, 8, 6, 7, seed=1)}
NORM = {name: np.abs(make_noise(4, seed=i)) + 0.5 for i, name in enumerate(["s", "b", "m", "v"])}


def make_engine(is_faulty, rejected_op_type=None):
    """Returns a runner that adds pseudo-random noise, which no cause explains, to faulty nodes."""

    def run(model_bytes, inputs):
        model = onnx.load_from_string(model_bytes)
        producers = {node.output[0]: node for node in model.graph.node}
        if any(node.op_type == rejected_op_type for node in model.graph.node):
            raise nnparity.ModelRefusedError(f"{rejected_op_type} is unsupported")
        nodes = []
        for node in model.graph.node:
            nodes.append(helper.make_node(node.op_type, node.input, node.output))
            nodes[-1].attribute.extend(node.attribute)
            if is_faulty(node, producers.get(node.input[0])):
                name = node.output[0]
                nodes[-1].output[0] = f"{name}_exact"
                nodes += [
                    helper.make_node(
                        "RandomNormalLike", [f"{name}_exact"], [f"{name}_n"], seed=1.0
                    ),
                    helper.make_node("Add", [f"{name}_exact", f"{name}_n"], [name]),
                ]
        del model.graph.node[:]
        model.graph.node.extend(nodes)
        return run_ort(model, inputs)

    return run


def has_op_type(*op_types):
    return lambda node, _: node.op_type in op_types


def fix_with_runner(model, runner):
    report = nnparity.compare(model, X, runner=runner, budget=0)
    assert not report.findings[0].cause.proven
    return nnparity.convert(model, X, fix=report, runner=runner)


def list_op_types(conversion):
    return [node.op_type for node in conversion.model.to_onnx().graph.node]


def assert_engine_is_correct(conversion, runner, model):
    assert conversion.ok
    assert_all_close(runner(bytes(conversion.model), SECOND_FEED), run_ort(model, SECOND_FEED))


def make_upsampler():
    nodes = [
        make_node("ConvTranspose", "x w", "t", strides=[2, 2]),
        make_node("BatchNormalization", "t s b m v", "n"),
        make_node("DepthToSpace", "n", "d", blocksize=2, mode="CRD"),
        make_node("Tanh", "d", "y"),
    ]
    return make_model(nodes, FEED, NORM | {"w": make_noise(8, 4, 2, 2) / 3})


def is_norm_after_deconv(node, producer):
    return node.op_type == "BatchNormalization" and producer and producer.op_type == "ConvTranspose"


def test_rewrite_that_keeps_the_faulty_operator_is_skipped():
    model, runner = make_upsampler(), make_engine(has_op_type("DepthToSpace"))
    conversion = fix_with_runner(model, runner)
    assert list_op_types(conversion)[2:] == ["Reshape", "Transpose", "Reshape", "Tanh"]
    assert_engine_is_correct(conversion, runner, model)


def test_batch_normalization_is_folded():
    model, runner = make_upsampler(), make_engine(is_norm_after_deconv)
    conversion = fix_with_runner(model, runner)
    assert list_op_types(conversion) == ["ConvTranspose", "DepthToSpace", "Tanh"]
    assert_engine_is_correct(conversion, runner, model)


def test_two_faults_are_fixed():
    model, runner = make_upsampler(), make_engine(has_op_type("DepthToSpace", "BatchNormalization"))
    assert_engine_is_correct(fix_with_runner(model, runner), runner, model)


def test_remaining_fault_is_reported():
    runner = make_engine(has_op_type("DepthToSpace", "BatchNormalization"), "Reshape")
    conversion = fix_with_runner(make_upsampler(), runner)
    assert (conversion.ok, conversion.errors_left) == (False, 1)
    assert "the engine still diverges at 'd'" in str(conversion)


def test_nothing_is_returned_if_every_rewrite_fails():
    runner = make_engine(has_op_type("DepthToSpace", "Transpose"))
    with pytest.raises(nnparity.UnsupportedError, match="blocks-as-reshape at node d_node"):
        fix_with_runner(make_upsampler(), runner)


def test_runner_must_show_the_fault():
    model = make_upsampler()
    report = nnparity.compare(model, X, runner=make_engine(has_op_type("Tanh")), budget=0)
    with pytest.raises(nnparity.InvalidArgumentError, match="matches the model"):
        nnparity.convert(model, X, fix=report, runner=make_engine(has_op_type()))


ENGINE_SCRIPT = """
import sys
import numpy as np
model, inputs, outputs = sys.argv[1:]
y = np.load(inputs)["x"].reshape(1, 2, 2, 2, 6, 7).transpose(0, 1, 4, 2, 5, 3).reshape(1, 2, 12, 14)
if b"DepthToSpace" in open(model, "rb").read().replace(b"_DepthToSpace", b""):
    y = y + np.random.default_rng(0).standard_normal(y.shape, np.float32)
np.savez(outputs, y=y)
"""
FIX = ("convert", "model.onnx", "--fix", "report.json", "-o", "fixed.onnx")


def test_command_line():
    model = make_single_node_model("DepthToSpace", FEED, blocksize=2, mode="CRD")
    dump = {"y": run_ort(model, FEED)["y"] + make_noise(1, 2, 12, 14)}
    Path("report.json").write_text(json.dumps(run_compare(model, FEED, dump)))
    assert "no cause is proven" in get_error_message(*FIX)
    Path("engine.py").write_text(ENGINE_SCRIPT)
    runner = shlex.join([sys.executable, "engine.py"]) + " {model} {input} {output}"
    assert run_cli(*FIX, "--runner", runner).stdout.startswith("FIXED")
    assert_all_close(run_ort("fixed.onnx", FEED), run_ort(model, FEED))
    assert "requires --runner" in get_error_message(*FIX, "--precision", "int8")


def write_proven_report(model, kind, *outputs):
    finding = {
        "culprit": {"output": outputs[0], "op": model.graph.node[0].op_type},
        "cause": {"kind": kind, "proven": True},
        "repeated_nodes": outputs if len(outputs) > 1 else [],
    }
    onnx.save(model, "model.onnx")
    report = {"schema": 1, "verdict": "diverged", "findings": [finding]}
    Path("report.json").write_text(json.dumps(report))


IMAGE = {"x": make_noise(2, 4, 6, 8)}


@pytest.mark.parametrize(
    ("kind", "op_type", "weights", "attributes"),
    [
        ("tensor.permutation", "DepthToSpace", {}, {"blocksize": 2}),
        ("tensor.permutation", "DepthToSpace", {}, {"blocksize": 2, "mode": "CRD"}),
        ("tensor.permutation", "SpaceToDepth", {}, {"blocksize": 2}),
        ("node.attribute", "BatchNormalization", NORM, {"epsilon": 0.1}),
        ("node.operator", "MaxPool", {}, {"kernel_shape": [2, 2]}),
    ],
)
def test_faulty_operator_is_replaced_without_a_runner(kind, op_type, weights, attributes):
    nodes = [make_node(op_type, ["x", *weights], "y", **attributes), make_node("Neg", "y", "z")]
    model = make_model(nodes, IMAGE, weights)
    write_proven_report(model, kind, "y")
    run_cli(*FIX)
    assert op_type not in [node.op_type for node in onnx.load("fixed.onnx").graph.node]
    assert_all_close(run_ort("fixed.onnx", IMAGE), run_ort(model, IMAGE))


CONV = make_single_node_model("Conv", IMAGE, {"w": make_noise(4, 4, 3, 3)}, pads=[1] * 4)


def test_tile_boundary_is_avoided_by_kernels_without_overlap():
    write_proven_report(CONV, "conv.tile_boundary", "y")
    run_cli(*FIX)
    fixed = onnx.load("fixed.onnx").graph
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in fixed.initializer}
    kernels = {weights[node.input[1]].shape[2:] for node in fixed.node if node.op_type == "Conv"}
    assert kernels == {(1, 1)}


@pytest.mark.parametrize(
    "kind", ["conv.partial_sum", "tensor.permutation", "tensor.constant_fill", "node.operand"]
)
def test_rewrite_that_may_keep_the_fault_is_not_applied(kind):
    write_proven_report(CONV, kind, "y")
    assert f"no exact rewrite avoids {kind}" in get_error_message(*FIX)


def test_every_node_of_a_repeated_fault_is_rewritten():
    nodes = [
        make_node("Pad", "x p", "a", mode="edge"),
        make_node("Pad", "a p", "y", mode="reflect"),
    ]
    write_proven_report(
        make_model(nodes, IMAGE, {"p": np.int64([0, 0, 1, 1] * 2)}), "pad.mode", *"ay"
    )
    run_cli(*FIX)
    assert "Pad" not in [node.op_type for node in onnx.load("fixed.onnx").graph.node]
