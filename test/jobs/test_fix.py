"""Tests `convert --fix`, which rewrites a model to avoid the proven causes in a report."""

import json
import shlex
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import (
    ROOT,
    assert_all_close,
    assert_close,
    get_error_message,
    load_tensors,
    make_model,
    make_node,
    make_noise,
    make_single_node_model,
    run_cli,
    run_compare,
    run_nnparity,
    run_ort,
    save_model,
    save_tensors,
)

FIELD_DIRECTORY = ROOT / "test/data/field"
OPENCV = ["/usr/bin/python3", str(ROOT / "examples/runners/run_opencv.py")]
FIX = ("convert", "model.onnx", "--fix", "report.json", "-o", "fixed.onnx")
X = make_noise(1, 3, 9, 8)
W = {"w": make_noise(3, 3, 3, 3), "b": make_noise(3)}


def list_op_types(path="fixed.onnx"):
    return [n.op_type for n in onnx.load(path).graph.node]


def write_report(model, dump, feed=None):
    report = run_compare(model, feed or {"x": X}, dump)
    Path("report.json").write_text(json.dumps(report))
    return report


def make_conv_chain(**first_attributes):
    nodes = [
        make_node("Conv", "x w b", "a", **first_attributes),
        make_node("Conv", "a w b", "c", pads=[0, 1, 1, 0]),
        make_node("Conv", "c w b", "y"),
    ]
    return make_model(nodes, {"x": X}, W)


def test_nodes_that_share_the_fault_are_rewritten_too():
    model = make_conv_chain(pads=[0, 0, 2, 2])
    write_report(model, run_ort(make_conv_chain(pads=[2, 2, 0, 0]), {"x": X}, all_tensors=True))
    run_cli(*FIX)
    assert list_op_types() == ["Pad", "Conv", "Pad", "Conv", "Conv"]
    assert_all_close(run_ort("fixed.onnx", {"x": X}), run_ort(model, {"x": X}))


def test_two_causes_in_one_report():
    def make_network(pads, mode):
        nodes = [
            make_node("Conv", "x w b", "a", pads=pads),
            make_node("Pad", "a p", "y", mode=mode),
        ]
        return make_model(nodes, {"x": X}, W | {"p": np.array([0, 0, 2, 2] * 2)})

    model = make_network([0, 0, 2, 2], "reflect")
    write_report(model, run_ort(make_network([2, 2, 0, 0], "edge"), {"x": X}, all_tensors=True))
    run_cli(*FIX)
    # The first fix adds a Pad in constant mode, which the fault does not affect.
    assert list_op_types().count("Pad") == 1
    assert_all_close(run_ort("fixed.onnx", {"x": X}), run_ort(model, {"x": X}))


@pytest.mark.parametrize("transform_input", [lambda x: x[:, ::-1].copy(), lambda x: x * 255])
def test_input_fault_is_compensated(transform_input):
    model = make_conv_chain()
    report = write_report(model, run_ort(model, {"x": transform_input(X)}, all_tensors=True))
    assert report["cause"]["kind"].startswith("input.")
    run_cli(*FIX)
    assert_all_close(run_ort("fixed.onnx", {"x": transform_input(X)}), run_ort(model, {"x": X}))


def test_compare_prints_fix_command():
    save_model(make_conv_chain(pads=[0, 0, 2, 2]), "it's mine.onnx")
    save_tensors(
        run_ort(make_conv_chain(pads=[2, 2, 0, 0]), {"x": X}, all_tensors=True), "dump.npz"
    )
    np.save("x.npy", X)
    command = ("compare", "it's mine.onnx", "--input", "x.npy", "--against", "dump.npz")
    assert run_cli(*command, status=1).stdout.endswith(" -o fixed.onnx\n")
    arguments = shlex.split(run_cli(*command, "--json", "r.json", status=1).stdout.splitlines()[-1])
    assert arguments[:2] == ["Next:", "nnparity"]
    run_cli(*arguments[2:])
    assert "Pad" in list_op_types()


def test_cause_without_a_rewrite_is_named():
    def make_network(order):
        return make_model(
            [make_node("Relu", "x", "a"), make_node("Concat", order, "y", axis=1)], {"x": X}
        )

    write_report(make_network("x a"), run_ort(make_network("a x"), {"x": X}, all_tensors=True))
    assert "no exact rewrite avoids concat.order at 'y'" in get_error_message(*FIX)
    assert not Path("fixed.onnx").exists()
    np.save("x.npy", X)
    result = run_cli("compare", "model.onnx", "--input", "x.npy", "--against", "dump.npz", status=1)
    assert "--fix" not in result.stdout


def test_dynamic_size_is_fixed_with_shape():
    def make_resize_model(rounding):
        nodes = [make_node("Resize", ["x", "", "s"], "y", nearest_mode=rounding)]
        return make_model(nodes, {"x": [1, 3, "h", "w"]}, {"s": np.float32([1, 1, 2, 2])})

    write_report(make_resize_model("ceil"), run_ort(make_resize_model("floor"), {"x": X}))
    assert "--shape" in get_error_message(*FIX)
    run_cli(*FIX, "--shape", "x=1x3x9x8")
    assert "Resize" not in list_op_types()


def test_approximation_requires_option():
    # No exact rewrite rounds interpolated integers as Resize does.
    x = (X * 30 + 128).astype(np.uint8)
    nodes = [make_node("Resize", ["x", "", "s"], "y", mode="linear")]
    save_model(make_model(nodes, {"x": x}, {"s": np.float32([1, 1, 2, 2])}))
    cause = {"kind": "resize.mode", "proven": True}
    findings = [{"culprit": {"op": "Resize", "output": "y"}, "cause": cause}]
    report = {"schema": 1, "verdict": "diverged", "findings": findings}
    Path("report.json").write_text(json.dumps(report))
    assert "is approximate" in get_error_message(*FIX)
    assert "resulting error" in run_cli(*FIX, "--approximate").stdout
    assert_close(run_ort("fixed.onnx", {"x": x})["y"], x.repeat(2, 2).repeat(2, 3))


@pytest.mark.parametrize(
    ("cause", "weights", "attributes", "node_count"),
    [
        ("conv.kernel_order", W | {"w": W["w"][..., ::-1, ::-1]}, {"dilations": [2, 2]}, 35),
        ("conv.bias", {"w": W["w"]}, {"dilations": [2, 2]}, 2),
        ("conv.dilation", W, {}, 1),
    ],
)
def test_conv_rewrite_removes_miscompiled_feature(cause, weights, attributes, node_count):
    model = make_single_node_model("Conv", {"x": X}, W, dilations=[2, 2])
    report = write_report(
        model, run_ort(make_single_node_model("Conv", {"x": X}, weights, **attributes), {"x": X})
    )
    assert report["cause"]["kind"] == cause
    assert "(conv-" in run_cli(*FIX).stdout
    assert len(list_op_types()) == node_count
    assert_all_close(run_ort("fixed.onnx", {"x": X}), run_ort(model, {"x": X}))


def make_pool(op, size, **attributes):
    return make_single_node_model(op, {"x": X}, opset=13, kernel_shape=size, **attributes)


def make_conv_transpose(**attributes):
    weights = {"w": make_noise(3, 3, 4, 4)}
    return make_single_node_model(
        "ConvTranspose", {"x": X}, weights, kernel_shape=[4, 4], strides=[3, 3], **attributes
    )


def make_stride2_pool(op, **attributes):
    return make_pool(op, [2, 2], strides=[2, 2], **attributes)


def make_stride3_pool(op, **attributes):
    """With ceil_mode, a fourth row of windows would start just below the input."""
    return make_pool(op, [2, 2], strides=[3, 3], **attributes)


SAME_CONV_TRANSPOSE = make_conv_transpose(auto_pad="SAME_UPPER")
DILATED_SAME = make_stride2_pool("MaxPool", dilations=[2, 2], auto_pad="SAME_UPPER")
EXTRA_AVERAGE = make_stride3_pool("AveragePool", ceil_mode=1)
EXTRA_MAXIMUM = make_stride3_pool("MaxPool", ceil_mode=1)


@pytest.mark.parametrize(
    ("model", "target", "extra_row", "expected_text"),
    [
        (
            SAME_CONV_TRANSPOSE,
            make_conv_transpose(pads=[1, 1, 2, 2]),
            None,
            "stride + 1, and crops [1, 1, 2, 2]",
        ),
        (
            SAME_CONV_TRANSPOSE,
            make_conv_transpose(pads=[2, 2, 1, 1]),
            None,
            "stride + 1, and crops [2, 2, 1, 1]",
        ),
        (
            DILATED_SAME,
            make_stride2_pool("MaxPool", pads=[0, 0, 1, 0]),
            None,
            "ignores the dilation",
        ),
        (
            DILATED_SAME,
            make_stride2_pool("MaxPool", pads=[1, 0, 0, 0]),
            None,
            "ignores the dilation",
        ),
        (
            make_pool("MaxPool", [5, 5], strides=[3, 3], pads=[0, 4, 0, 1], ceil_mode=1),
            make_pool("MaxPool", [5, 5], strides=[3, 3], pads=[0, 4, 2, 0]),
            None,
            "drops a last ceil_mode window",
        ),
        (EXTRA_AVERAGE, make_stride3_pool("AveragePool"), np.nan, "which is NaN"),
        (EXTRA_MAXIMUM, make_stride3_pool("MaxPool"), 0, "outputs 0"),
    ],
)
def test_window_count_fault_is_proven_and_avoided(model, target, extra_row, expected_text):
    y = run_ort(target, {"x": X})["y"]
    if extra_row is not None:
        y = np.pad(y, [(0, 0), (0, 0), (0, 1), (0, 0)], constant_values=extra_row)
    cause = write_report(model, {"y": y})["cause"]
    assert cause["proven"], cause
    assert expected_text in cause["detail"]
    run_cli(*FIX)
    assert_all_close(run_ort("fixed.onnx", {"x": X}), run_nnparity(model, {"x": X}, "--exact"))


def test_unusable_reports_are_rejected():
    model = make_conv_chain(pads=[0, 0, 2, 2])
    reference = run_ort(model, {"x": X}, all_tensors=True)
    write_report(model, reference)
    assert "found no fault" in get_error_message(*FIX)
    write_report(model, reference | {"y": make_noise(*reference["y"].shape)})
    assert "no cause is proven" in get_error_message(*FIX)
    report = write_report(
        model, run_ort(make_conv_chain(pads=[2, 2, 0, 0]), {"x": X}, all_tensors=True)
    )
    for text, expected_text in [
        (json.dumps(report | {"schema": 2}), "has schema 2"),
        (json.dumps(report | {"findings": [{}]}), "has no key 'output'"),
        ("[]", "not a comparison report"),
        ("{", "JSON"),
    ]:
        Path("report.json").write_text(text)
        assert expected_text in get_error_message(*FIX)
    Path("report.json").write_text(json.dumps(report), "utf-8-sig")
    run_cli(*FIX)
    save_model(make_single_node_model("Relu", {"x": X}))
    assert "report.json: report is of another model" in get_error_message(*FIX)


@pytest.fixture(scope="module")
def opencv():
    version_command = [OPENCV[0], "-c", "import cv2; print(cv2.__version__)"]
    version = (
        Path(version_command[0]).exists()
        and subprocess.run(version_command, capture_output=True, check=False).stdout
    )
    if not version or not version.startswith(b"4.6."):
        pytest.skip("needs OpenCV 4.6: apt-get install python3-opencv")

    def run_opencv(model, feed):
        np.savez("feed.npz", **feed)
        subprocess.run([*OPENCV, str(model), "feed.npz", "opencv.npz"], check=True)
        (output,) = load_tensors("opencv.npz").values()
        return output

    return run_opencv


def assert_fix_matches_in_opencv(opencv, model, x, dump=None):
    feed = {model.graph.input[0].name: x}
    ((name, expected),) = run_nnparity(model, feed, "--exact").items()
    report = write_report(model, dump or {name: opencv("model.onnx", feed)}, feed)
    assert report["verdict"] == "diverged"
    run_cli(*FIX)
    assert_close(opencv("fixed.onnx", feed), expected)


FIELD_CASES = json.loads((FIELD_DIRECTORY / "manifest.json").read_text())


@pytest.mark.opencv
@pytest.mark.parametrize(
    "name", [name for name, case in FIELD_CASES.items() if case["engine"] == "OpenCV 4.6.0"]
)
def test_fixed_field_case_matches_in_opencv(opencv, name):
    case = FIELD_DIRECTORY / name
    model = onnx.load(case / "model.onnx")
    assert_fix_matches_in_opencv(opencv, model, np.load(case / "input.npy"), case / "dump")


def make_scaled_resize(scales, **attributes):
    nodes = [make_node("Resize", ["x", "", "s"], "y", **attributes)]
    return make_model(nodes, {"x": X}, {"s": np.float32([1, 1, *scales])}, opset=13)


SYNTHETIC_CASES = {
    "nearest": make_scaled_resize([3, 1.25], nearest_mode="ceil", mode="nearest"),
    "linear": make_scaled_resize(
        [1.5, 1.5], mode="linear", coordinate_transformation_mode="half_pixel"
    ),
    "average": make_pool("AveragePool", [4, 2], auto_pad="SAME_LOWER"),
    "divisor": make_pool("AveragePool", [5, 5], pads=[2] * 4, strides=[2, 2], count_include_pad=1),
    "dilated": make_pool("MaxPool", [3, 2], dilations=[2, 3], pads=[1] * 4, strides=[2, 2]),
    "short": SAME_CONV_TRANSPOSE,
    "dilated-same": DILATED_SAME,
    "extra-window": EXTRA_AVERAGE,
    "softmax": make_single_node_model("LogSoftmax", {"x": X}, opset=13),
}


@pytest.mark.opencv
@pytest.mark.parametrize("name", SYNTHETIC_CASES)
def test_fixed_synthetic_case_matches_in_opencv(opencv, name):
    assert_fix_matches_in_opencv(opencv, SYNTHETIC_CASES[name], X)
