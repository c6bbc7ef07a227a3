"""Tests the built-in profiles against the vendors' tables, and their `convert --target`."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest

import nnparity
from support import (
    BUILD,
    ROOT,
    assert_all_close,
    get_relative_error,
    load_tensors,
    make_model,
    make_node,
    make_noise,
    make_single_node_model,
    parse_json,
    run_cli,
    run_ort,
    save_model,
)

IMAGE = {"x": make_noise(1, 4, 12, 12)}
TIDL_RELEASES = ["tidl-9.2", "tidl-10", "tidl-11", "tidl-11.1", "tidl-11.2", "tidl-11.2.17"]


def check_model(model, target, **options):
    return nnparity.check(save_model(model), target, threads=1, **options)


def list_rules(report, *severities):
    return sorted({f.rule for f in report.findings if f.severity in severities})


def make_conv(*kernel, feed=IMAGE, group=1, **attributes):
    weights = {"w": make_noise(4, 4 // group, *kernel)}
    return make_single_node_model(
        "Conv", feed, weights, kernel_shape=kernel, group=group, **attributes
    )


def make_op(op, *constants, **attributes):
    weights = {f"c{i}": constant for i, constant in enumerate(constants)}
    return make_single_node_model(op, IMAGE, weights, **attributes)


def make_slice(*lists):
    return make_op("Slice", *(np.int64(values) for values in lists))


def make_pair(op):
    return make_model([make_node("Relu", "x", "a"), make_node(op, "x a", "y")], IMAGE)


def make_patch_merging(axes, concat_axis):
    weights = {"start0": [0], "start1": [1], "end": [99], "step": [2]}
    weights |= {"axis0": axes[:1], "axis1": axes[1:]}
    parts = ["y00", "y10", "y01", "y11"]
    nodes = []
    for part in parts:
        nodes.append(make_node("Slice", f"x start{part[1]} end axis0 step", f"{part}_rows"))
        nodes.append(make_node("Slice", f"{part}_rows start{part[2]} end axis1 step", part))
    nodes.append(make_node("Concat", parts, "y", axis=concat_axis))
    return make_model(nodes, IMAGE, {name: np.int64(value) for name, value in weights.items()})


# "x" marks a rejection by TI's table for that release, or by its importer from 11_01 on.
@pytest.mark.parametrize(
    ("model", "expected_marks"),
    [
        (make_conv(4, 4, strides=[4, 4]), "------"),
        (make_conv(4, 4, strides=[4, 4], pads=[1] * 4), "xxxxxx"),
        (make_conv(1, 9), "---xxx"),
        (make_conv(1, 7), "------"),
        (make_conv(1, 3, group=4), "------"),
        (make_conv(3, 1, group=4), "---xxx"),
        (make_op("ConvTranspose", make_noise(4, 4, 3, 3), strides=[2, 2]), "x-x---"),
        (make_op("Gather", np.int64(3), axis=2), "------"),
        (make_op("Gather", np.int64([3, 4, 5]), axis=2), "------"),
        (make_op("Gather", np.int64([3, 5]), axis=2), "xxxxxx"),
        (make_op("DepthToSpace", blocksize=1), "xx----"),
        (make_op("ReduceMean", axes=[1]), "xxxx--"),
        (make_op("Tile", np.int64([1, 1, 1, 2])), "xxxxx-"),
        (make_op("Cast", to=onnx.TensorProto.UINT8), "------"),
        (make_op("Relu", opset=19), "xx----"),
        (make_op("Relu", opset=21), "xxxxx-"),
        (
            make_single_node_model("Split", {"x": [3, 1, 2, 5, 8]}, outputs="q k v", axis=0),
            "------",
        ),
        (make_pair("Sum"), "x-----"),
        (make_pair("Sub"), "xxx---"),
        (make_patch_merging([1, 2], -1), "------"),
        (make_patch_merging([2, 3], 1), "-xxxxx"),
    ],
)
def test_limits_of_each_tidl_release(model, expected_marks):
    marks = ["-" if check_model(model, target).ok else "x" for target in TIDL_RELEASES]
    assert "".join(marks) == expected_marks


def make_exported_block():
    """Attention and an MLP, as PyTorch's default exporter writes them."""
    nodes = [
        make_node("Reshape", "x rows", "r", allowzero=1),
        make_node("LayerNormalization", "r gain", "n"),
        make_node("Reshape", "n heads", "h", allowzero=1),
        make_node("Transpose", "h", "q", perm=[0, 2, 1, 3]),
        make_node("Transpose", "h", "k", perm=[0, 2, 3, 1]),
        make_node("MatMul", "q k", "s"),
        make_node("Softmax", "s", "p", axis=-1),
        make_node("IsNaN", "p", "is_nan"),
        make_node("Where", "is_nan zero p", "guarded"),
        make_node("MatMul", "guarded q", "a"),
        make_node("Gelu", "a", "y"),
    ]
    weights = {"rows": np.int64([1, 4, 144]), "heads": np.int64([1, 4, 12, 12])}
    weights |= {"gain": make_noise(144), "zero": np.float32(0)}
    model = make_model(nodes, IMAGE, weights, opset=20)
    model.ir_version = 10
    return model


def make_broadcast_add():
    nodes = [
        make_node("ReduceMean", "x", "m", axes=[2]),
        make_node("Add", "x m", "s"),
        make_node("Relu", "s", "y"),
    ]
    return make_model(nodes, IMAGE)


def make_expanded_product():
    nodes = [
        make_node("GlobalAveragePool", "x", "m"),
        make_node("Expand", "m shape", "e"),
        make_node("Mul", "x e", "y"),
    ]
    return make_model(nodes, IMAGE, {"shape": np.int64([1, 4, 12, 12])})


SIGNAL = {"x": make_noise(1, 4, 30)}
REVERSAL = make_slice([-1], [-99], [1], [-1])


@pytest.mark.parametrize(
    ("model", "targets"),
    [
        (make_exported_block(), [*TIDL_RELEASES, "hailo", "rknn"]),
        (make_conv(9, feed=SIGNAL, pads=[4, 4]), ["tidl", "hailo"]),
        (make_conv(3, feed=SIGNAL, strides=[2], group=4), ["tidl"]),
        (make_op("Conv", make_noise(4, 4, 3, 3)), ["tidl", "hailo"]),
        (REVERSAL, ["tidl", "hailo"]),
        (make_conv(1, 9, pads=[0, 4, 0, 4]), ["tidl", "tidl-11"]),
        (make_conv(9, 9, strides=[2, 2]), ["tidl"]),
        (make_conv(7, 7, strides=[4, 4], pads=[3] * 4), ["tidl"]),
        (make_conv(3, 3, strides=[2, 1]), ["tidl"]),
        (make_conv(6, 6, strides=[2, 2], pads=[2] * 4), ["tidl"]),
        (make_conv(11, 1, group=4), ["tidl"]),
        (make_patch_merging([2, 3], 1), ["tidl"]),
        (make_expanded_product(), ["tidl-11", "hailo"]),
        (make_op("ReduceL2", axes=[1]), ["tidl", "hailo"]),
        (make_op("ReduceL1", axes=[1, 3], keepdims=0), ["tidl", "rknn"]),
        (make_op("Reciprocal"), ["tidl", "hailo"]),
        (make_op("Clip", np.float32(0.5)), ["tidl"]),
        (make_broadcast_add(), ["rknn"]),
    ],
)
def test_conversion_removes_every_finding(model, targets):
    shape = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim]
    feed = {"x": make_noise(*shape)}
    for target in targets:
        assert list_rules(check_model(model, target), "error", "warning"), target
        nnparity.convert("model.onnx", target=target, threads=1).model.save("out.onnx")
        converted = onnx.load("out.onnx")
        onnx.checker.check_model(converted, full_check=True)
        assert_all_close(run_ort(converted, feed), run_ort(model, feed))
        report = check_model(converted, target)
        assert (list_rules(report, "error", "warning"), report.subgraphs) == ([], 1), target


def test_opset_that_cannot_be_lowered_stays_an_error():
    path = save_model(make_op("QuantizeLinear", np.float32(1), np.int16(0), opset=21))
    result = run_cli("convert", path, "-o", "out.onnx", "--target", "tidl", status=1)
    assert "dtype int16 requires opset 21" in result.stdout


@pytest.mark.parametrize("is_decoder", [True, False])
def test_hailo_cuts_before_the_box_distributions(is_decoder):
    nodes = [
        make_node("Conv", "x w", "c", kernel_shape=[3, 3]),
        make_node("Reshape", "c bins", "r"),
        make_node("Transpose", "r", "t", perm=[0, 2, 1, 3]),
        make_node("Softmax", "t", "p", axis=1),
        make_node("Conv", "p positions", "y", kernel_shape=[1, 1]),
    ]
    positions = np.arange(16, dtype=np.float32) if is_decoder else make_noise(16)
    weights = {"w": make_noise(64, 4, 3, 3), "bins": np.int64([1, 4, 16, 100])}
    report = check_model(
        make_model(nodes, IMAGE, weights | {"positions": positions.reshape(1, 16, 1, 1)}), "hailo"
    )
    assert report.end_nodes == (["c_node"] if is_decoder else [])
    assert report.ok != is_decoder


def test_hailo_accepts_what_its_compiler_took():
    """The forms of a public Whisper encoder and of XFeat, with a dynamic batch."""
    nodes = [
        make_node("Reshape", "x flat", "f"),
        make_node("InstanceNormalization", "f one one", "i"),
        make_node("Reshape", "i image", "n"),
        make_node("Reshape", "n heads", "h"),
        make_node("Reshape", "h image", "m"),
        make_node("ReduceL2", "m", "l", axes=[1]),
        make_node("Expand", "l image", "e"),
        make_node("Div", "m e", "y"),
    ]
    weights = {"flat": np.int64([1, 1, -1]), "image": np.int64([1, 4, 12, 12])}
    weights |= {"heads": np.int64([1, 2, 2, 12, 12]), "one": np.float32([1])}
    report = check_model(make_model(nodes, {"x": ["batch", 4, 12, 12]}, weights), "hailo")
    assert (list_rules(report, "error", "warning"), report.end_nodes) == ([], [])


def test_hailo_warns_of_a_shortened_conv_transpose():
    for pads, expected in (([0] * 4, ["deconv-length"]), ([1] * 4, [])):
        attributes = {"strides": [2, 2], "kernel_shape": [4, 4], "pads": pads}
        model = make_op("ConvTranspose", make_noise(4, 4, 4, 4), **attributes)
        assert list_rules(check_model(model, "hailo"), "warning") == expected


@pytest.mark.parametrize("target", ["hailo", "rknn", "limit.profile"])
def test_prediction_over_the_subgraph_limit_is_status_1(target):
    Path("limit.profile").write_text("format = 1\nname = mine\nmax-subgraphs = 1\n")
    nodes = [make_node("Relu", "x", "a"), make_node("Tanh", "a", "b"), make_node("Relu", "b", "y")]
    command = ["check", save_model(make_model(nodes, IMAGE)), "--target", target]
    run_cli(*command)
    report = parse_json(run_cli(*command, "--deny", "Tanh", "--json", "-", status=1).stdout)
    assert [finding["rule"] for finding in report["findings"]] == ["subgraph-limit"]


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("@dilations == absent and input2 == absent and @strides != absent", True),
        ("@strides == absent", False),
        ("after == (output) and before == (input) and bias == no", True),
        ("groups == 2 and channels == 4 and output-channels == 4 and width == 12", True),
        ("square-kernel == no and symmetric-pads == no and auto-pad == NOTSET", True),
        ("input-count == 2 and output-count == 1 and patches == no", True),
    ],
)
def test_condition_on_a_conv(condition, holds):
    rule = "[r]\nseverity = error\nkind = unsupported\nmessage = m\nevidence = e\n"
    Path("p").write_text(f"format = 1\nname = mine\n{rule}when = {condition}\n")
    model = make_conv(1, 3, group=2, strides=[1, 1], pads=[0, 1, 0, 0])
    assert check_model(model, "p").ok != holds


def test_own_rule_replaces_an_implicit_one_of_the_same_name():
    rule = "severity = error\nkind = unsupported\noperators = Relu\nmessage = m\nevidence = e\n"
    Path("p").write_text(f"format = 1\nname = mine\n[opset]\n{rule}")
    assert [finding.op for finding in check_model(make_op("Relu"), "p").findings] == ["Relu"]


@pytest.mark.hub
@pytest.mark.parametrize("name", ["resnet18_dynamo", "dinov2"])
def test_default_export_of_pytorch_is_one_subgraph_on_tidl(name, capsys):
    path = ROOT / os.environ.get("HUB", BUILD / "hub") / "models" / f"{name}.onnx"
    run_cli("check", path, "--target", "tidl", status=1)
    run_cli("convert", path, "--target", "tidl", "-o", "out.onnx")
    report = nnparity.check("out.onnx", "tidl")
    assert (report.findings, report.subgraphs) == ([], 1)
    feed = load_tensors(path.with_suffix(".npz"))
    actual, expected = run_ort("out.onnx", feed), run_ort(path, feed)
    assert_all_close(actual, expected)
    with capsys.disabled():
        print(f"\n{name}: {max(get_relative_error(actual[n], expected[n]) for n in expected):.1e}")
