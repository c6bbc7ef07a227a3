"""Tests that a rewrite is applied only if it is exact for every value that its input can have."""

import json
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

from support import (
    assert_all_close,
    make_model,
    make_node,
    make_noise,
    run_cli,
    run_compare,
    run_ort,
    save_model,
)

X = make_noise(1, 3, 8, 8)
MASKED_X = X.copy()
MASKED_X[0, :, 2:4, 2:4] = -2000  # below every synthetic input of the equivalence check
LOWEST = np.finfo(np.float32).min
CONSTANTS = {
    name: np.float32(value)
    for name, value in {
        "threshold": -1000,
        "minus_inf": -np.inf,
        "lowest": LOWEST,
        "highest": -LOWEST,
        "large": -1e9,
        "zero": 0,
        "two": 2,
        "ten": 10,
        "eps": 1e-5,
        "gamma": np.ones(3),
        "causal": np.triu(np.full((8, 8), -np.inf), 1),
        "scales": [1, 1, 2.5, 2.5],
        "w": make_noise(3, 3, 3, 3),
    }.items()
}


def parse_nodes(text):
    """Parse "Op inputs... output; ...". A reduction is over the channels."""
    nodes = []
    for statement in filter(None, text.split(";")):
        op, *inputs, output = statement.split()
        attributes = {"axes": [1]} if op.startswith("Reduce") else {}
        nodes.append(make_node(op, inputs, output, **attributes))
    return nodes


def format_mask_nodes(fill, output="t"):
    return f"Less x threshold low; Where low {fill} x {output}"


def build_model(nodes, opset=12):
    reads = {name for n in nodes for name in n.input} | {"minus_inf"}
    constants = CONSTANTS | {"roi": np.float32([])}
    weights = {name: value for name, value in constants.items() if name in reads}
    return make_model(nodes, {"x": X}, weights, outputs=["y"], opset=opset)


def make_resize(**attributes):
    return make_node("Resize", "t roi scales", "y", **attributes)


def write_fix_report(consumer, faulty_consumer):
    """Write the report of a fault in `consumer` of 't'. It is valid for any producer of 't'."""
    source = parse_nodes("Identity x t")
    dump = run_ort(build_model([*source, faulty_consumer]), {"x": X})
    report = run_compare(build_model([*source, consumer]), {"x": X}, dump)
    Path("report.json").write_text(json.dumps(report))


def fix_resize(producers, status):
    resize = make_resize(mode="linear")
    faulty = make_resize(mode="linear", coordinate_transformation_mode="align_corners")
    write_fix_report(resize, faulty)
    path = save_model(build_model([*producers, resize]))
    return run_cli("convert", path, "--fix", "report.json", "-o", "out.onnx", status=status)


@pytest.mark.parametrize(
    "producers",
    [
        format_mask_nodes("minus_inf"),
        format_mask_nodes("lowest"),
        format_mask_nodes("minus_inf", "m") + "; Conv m w t",
        format_mask_nodes("minus_inf", "m") + "; Softmax m t",
        format_mask_nodes("minus_inf", "m") + "; Neg m n; Relu n t",
        format_mask_nodes("large", "m") + "; Mul m m s; Mul s s q; Mul q q t",
        "Relu x r; Log r t",
        "Sigmoid x s; Log s t",
        "Div two x t",
        "Sqrt x t",
        "Exp x t",
        "Pow x ten t",
        "ReduceL2 x n; Div x n t",
        "Add x causal t",
    ],
)
def test_rewrite_is_skipped_with_a_reason(producers):
    assert "its input can be" in fix_resize(parse_nodes(producers), status=2).stderr
    assert not Path("out.onnx").exists()


@pytest.mark.parametrize(
    "producers",
    [
        "Softmax x t",
        "Sigmoid x t",
        "Div x two t",
        "Tanh x s; Pow s ten t",
        "Clip x lowest highest t",
        "InstanceNormalization x gamma gamma t",
        "ReduceMean x m; Sub x m d; Pow d two s; ReduceMean s v; Add v eps e; Sqrt e r; Div d r t",
        "Mul x x s; ReduceMean s v; Add v eps e; Sqrt e r; Reciprocal r i; Mul x i t",
        "ReduceL2 x n; Clip n eps c; Div x c t",
        "ReduceMax x m; Sub x m d; Exp d e; ReduceSum e s; Div e s t",
        "Neg x n; Exp n e; Add e two d; Reciprocal d t",
        "Abs x a; Add a eps e; Log e t",
        "Relu x r; MatMul r r p; Add p eps e; Div p e t",
        "Add x causal m; Softmax m t",
        format_mask_nodes("large"),
        format_mask_nodes("lowest", "m") + "; Softmax m t",
        format_mask_nodes("minus_inf", "m") + "; Sigmoid m t",
        format_mask_nodes("minus_inf", "m") + "; Relu m t",
    ],
)
def test_rewrite_is_applied_to_ordinary_values(producers):
    fix_resize(parse_nodes(producers), status=0)
    assert "Resize" not in {n.op_type for n in onnx.load("out.onnx").graph.node}
    feed = {"x": MASKED_X}
    assert_all_close(run_ort("out.onnx", feed), run_ort("model.onnx", feed))


def test_infinity_from_a_subgraph_is_found():
    def make_branch(text, name):
        output = helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, X.shape)
        return helper.make_graph(parse_nodes(text), name, [], [output])

    branches = {
        "then_branch": make_branch("Add x minus_inf a", "a"),
        "else_branch": make_branch("Relu x b", "b"),
    }
    producers = [
        make_node("ReduceMin", "x", "min", keepdims=0),
        make_node("Less", "min threshold", "low"),
        make_node("If", "low", "t", **branches),
    ]
    assert "can be Inf or NaN" in fix_resize(producers, status=2).stderr


CONSUMERS = {
    "nearest": make_resize(mode="nearest"),
    "nearest_ceil": make_resize(mode="nearest", nearest_mode="ceil"),
    "deconv": make_node("ConvTranspose", "t w", "y", strides=[2, 2], output_padding=[1, 1]),
    "max_pool": make_node("MaxPool", "t", "y", kernel_shape=[5, 5], dilations=[1, 1]),
}


@pytest.mark.parametrize("target", ["hailo", "tidl"])
@pytest.mark.parametrize("consumer", CONSUMERS)
@pytest.mark.parametrize("options", [[], ["--start", "t"]], ids=["whole", "cut"])
def test_target_conversion_is_exact_on_masked_input(target, consumer, options):
    model = build_model([*parse_nodes(format_mask_nodes("minus_inf")), CONSUMERS[consumer]])
    command = ("convert", save_model(model), "--target", target, *options, "-o", "out.onnx")
    assert run_cli(*command, status=None).returncode in (0, 1)
    expected = run_ort(model, {"x": MASKED_X}, all_tensors=True)
    feed = {"t": expected["t"]} if options else {"x": MASKED_X}
    assert_all_close(run_ort("out.onnx", feed), {"y": expected["y"]})


def test_dilated_conv_falls_back_to_a_rewrite_without_zero_weights():
    conv = make_node("Conv", "t w", "y", dilations=[2, 2], pads=[2] * 4)
    write_fix_report(conv, make_node("Conv", "t w", "y", pads=[1] * 4))
    model = build_model([*parse_nodes(format_mask_nodes("minus_inf")), conv])
    command = ("convert", save_model(model), "--fix", "report.json", "-o", "out.onnx")
    assert "conv-pointwise" in run_cli(*command).stdout
    feed = {"x": MASKED_X}
    assert_all_close(run_ort("out.onnx", feed), run_ort(model, feed))


@pytest.mark.parametrize(("fill", "is_rewritten"), [("zero", True), ("minus_inf", False)])
def test_check_agrees_with_convert(fill, is_rewritten):
    resize = make_resize(mode="cubic")
    path = save_model(build_model([*parse_nodes(format_mask_nodes(fill)), resize]))
    text = run_cli("convert", path, "--target", "hailo", "-o", "out.onnx", status=None).stdout
    assert ("its input can be Inf or NaN" not in text) == is_rewritten
    assert ("(resize-" in text) == is_rewritten
    advice = run_cli("check", path, "--target", "hailo", status=None).stdout
    commands = [line for line in advice.splitlines() if "nnparity convert" in line]
    assert len(commands) == is_rewritten
    for arguments in map(shlex.split, commands):
        run_cli(*arguments[1:])
        op_types = {n.op_type for n in onnx.load(arguments[arguments.index("-o") + 1]).graph.node}
        assert op_types & {"MatMul", "Conv"}


@pytest.mark.parametrize(("producer", "status"), [("Identity", 2), ("Sigmoid", 0)])
def test_only_a_bounded_value_is_finite_after_a_cast_to_float16(producer, status):
    nodes = [
        make_node(producer, "x", "wide"),
        make_node("Cast", "wide", "narrow", to=onnx.TensorProto.FLOAT16),
        make_node("Cast", "narrow", "t", to=onnx.TensorProto.FLOAT),
    ]
    assert ("its input can be" in fix_resize(nodes, status).stderr) == (status == 2)
