"""Tests the ONNX Runtime deviations from the specification listed in docs/operators.md.

Expected values are computed by hand from the specification.
"""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from support import (
    assert_close,
    get_error_message,
    make_model,
    make_node,
    make_noise,
    make_single_node_model,
    run_cli,
    run_compare,
    run_nnparity,
    run_ort,
    save_inputs,
    save_model,
)


def make_floats(*values):
    return np.array(values, np.float32)


def make_signal(*values, dtype=np.float32):
    return np.array([[values]], dtype)


def make_case(expected_text, op, x, expected, *operands, opset=19, **attributes):
    """`expected_text` is a substring of the note. `expected` is the last output."""
    weights = {f"w{i}": np.asarray(operand) for i, operand in enumerate(operands)}
    model = make_single_node_model(op, {"x": x}, weights, opset=opset, **attributes)
    return pytest.param(model, {"x": x}, expected, expected_text, id=f"{op}: {expected_text}")


def make_resize_case(expected_text, x, expected, scale, transform, roi=(), **attributes):
    operands = make_floats(*roi), make_floats(1, scale)
    attributes |= {"mode": "linear", "coordinate_transformation_mode": transform}
    return make_case(expected_text, "Resize", x[0], expected[0], *operands, **attributes)


RAMP = make_signal(1, 2, 3, 4, 5)
EMPTY = np.zeros((2, 0), np.float32)
HALVING = {"kernel_shape": [2], "strides": [2], "ceil_mode": 1}
DILATED = {"kernel_shape": [2], "dilations": [2]}
AVERAGING = {"count_include_pad": 1, **HALVING}

DEVIATIONS = [
    # One pad on each side, so output i is the larger of inputs i - 1 and i + 1.
    make_case(
        "dilation", "MaxPool", RAMP, make_signal(2, 3, 4, 5, 4), auto_pad="SAME_UPPER", **DILATED
    ),
    # ceil((5 - 2 + 1) / 2) windows.
    make_case("partial window", "MaxPool", RAMP, make_signal(2, 4), auto_pad="VALID", **HALVING),
    # A pad can't be negative, so the first window starts at the first element.
    make_case(
        "negative pad",
        "AveragePool",
        RAMP,
        make_signal(1),
        kernel_shape=[1],
        strides=[5],
        auto_pad="SAME_UPPER",
    ),
    make_case(
        "negative pad",
        "Conv",
        RAMP,
        make_signal(3),
        make_signal(3),
        strides=[5],
        auto_pad="SAME_UPPER",
    ),
    make_case(
        "only padding", "MaxPool", make_signal(1), make_signal(-np.inf), pads=[1, 1], **DILATED
    ),
    make_case(
        "times the stride",
        "ConvTranspose",
        make_signal(1, 2),
        make_signal(3, 0, 6, 0),
        make_signal(3),
        strides=[2],
        auto_pad="SAME_LOWER",
    ),
    make_resize_case(
        "keeps its length", make_signal(0, 5), make_signal(0, 5 / 1.25), 1.25, "asymmetric"
    ),
    make_resize_case(
        "scale or roi",
        make_signal(0, 2, 4),
        make_signal(0, 1, 2),
        1,
        "tf_crop_and_resize",
        [0, 0, 1, 0.5],
    ),
    # Positions (i + 0.5) / 0.6 - 0.5, of which the last is exactly 7.
    make_case(
        "tie",
        "Resize",
        make_floats(range(9)),
        make_floats([0, 2, 3, 5, 7]),
        make_floats(),
        make_floats(1, 0.6),
        nearest_mode="floor",
    ),
    # The end is clamped to 4, where the slice starts.
    make_case("negative step", "Slice", RAMP, make_signal(), [4], [2**63 - 1], [2], [-1]),
    make_case("mean of an empty tensor", "ReduceMean", EMPTY, make_floats([np.nan], [np.nan]), [1]),
    make_case("NaN", "ReduceMax", make_signal(1, np.nan, 2), make_signal(np.nan)),
    make_case(
        "NaN",
        "MaxPool",
        make_signal(1, np.nan, 2),
        make_signal(np.nan),
        kernel_shape=[3],
        dilations=[1],
        opset=12,
        storage_order=1,
    ),
]

# Edge cases where ONNX Runtime agrees with the specification, so that a note would mislead.
MATCHING_CASES = [
    make_case("overhang", "AveragePool", RAMP, make_signal(1.5, 3.5, 5), opset=18, **AVERAGING),
    make_case(
        "lowest value",
        "MaxPool",
        make_signal(7, 0, dtype=np.uint8),
        make_signal(0, 1, dtype=np.int64),
        kernel_shape=[1],
        outputs="y indices",
    ),
    make_resize_case("fractional length", RAMP, make_signal(1, 5), 0.5, "align_corners"),
    make_case("negative axes", "ReduceSum", EMPTY, make_floats([0], [0]), [-1]),
    make_case("noop_with_empty_axes", "ReduceSum", EMPTY, EMPTY, noop_with_empty_axes=1),
    make_case(
        "long wrap", "Pad", make_floats(1, 2), make_floats(2, 1, 2, 1, 2), [3, 0], mode="wrap"
    ),
    make_case(
        "fractional index",
        "OneHot",
        make_floats(1.7),
        make_floats([0, 1, 0]),
        np.float32(3),
        make_floats(0, 1),
    ),
]


@pytest.mark.parametrize(("model", "feed", "expected", "expected_text"), DEVIATIONS)
def test_output_follows_specification_and_deviation_is_noted(model, feed, expected, expected_text):
    for options in ([], ["--exact"]):
        assert_close(run_nnparity(model, feed, *options)[model.graph.output[-1].name], expected)
    (finding,) = run_compare(model, feed, run_ort(model, feed))["findings"]
    assert expected_text in finding["runtime_note"]


@pytest.mark.parametrize(("model", "feed", "expected", "label"), MATCHING_CASES)
def test_edge_case_without_deviation_has_no_note(model, feed, expected, label):
    name = model.graph.output[-1].name
    dump = run_ort(model, feed)
    assert_close(dump[name], expected, label)
    assert_close(run_nnparity(model, feed)[name], expected, label)
    corrupted = np.full([length or 3 for length in expected.shape], 50, expected.dtype)
    (finding,) = run_compare(model, feed, dump | {name: corrupted})["findings"]
    assert finding["runtime_note"] is None


def test_only_onnx_reference_counts_pool_overhang():
    feed = {"x": RAMP}
    model = make_single_node_model("AveragePool", feed, opset=22, **AVERAGING)
    assert_close(ReferenceEvaluator(model).run(None, feed)[0], make_signal(1.5, 3.5, 5 / 2))
    assert_close(run_ort(model, feed)["y"], make_signal(1.5, 3.5, 5))
    assert_close(run_nnparity(model, feed)["y"], make_signal(1.5, 3.5, 5))


def test_long_output_shape_extends_a_conv_transpose_at_its_end():
    feed = {"x": make_signal([1, 2], [3, 4])}
    model = make_single_node_model(
        "ConvTranspose", feed, {"w": make_signal([3])}, output_shape=[2, 3]
    )
    assert_close(run_nnparity(model, feed)["y"], make_signal([3, 6, 0], [9, 12, 0]))
    with pytest.raises(Exception, match="output_shape is inconsistent"):
        run_ort(model, feed)


def test_interpolated_integers_are_rounded():
    """Source positions are 0, 0.25, 0.75 and 1. The dump exceeds the one-level tolerance."""
    feed = {"x": np.uint8([[0, 1]])}
    model = make_single_node_model(
        "Resize", feed, {"roi": make_floats(), "scales": make_floats(1, 2)}, mode="linear"
    )
    assert_close(run_nnparity(model, feed)["y"], np.uint8([[0, 0, 1, 1]]))
    (finding,) = run_compare(model, feed, {"y": np.uint8([[0, 0, 9, 1]])})["findings"]
    assert "integers" in finding["runtime_note"]


def test_squeeze_with_empty_axes_is_identity():
    """Softmax on axis 0 detects the rank: that axis must still have length 1."""
    feed = {"x": RAMP}
    nodes = [make_node("Squeeze", "x axes", "s"), make_node("Softmax", "s", "y", axis=0)]
    model = make_model(nodes, feed, {"axes": np.zeros(0, np.int64)})
    assert_close(run_nnparity(model, feed)["y"], np.ones_like(RAMP))
    (finding,) = run_compare(model, feed, run_ort(model, feed))["findings"]
    assert "empty list" in finding["runtime_note"]


def make_pool_between_layers(**attributes):
    feed = {"x": make_noise(1, 4, 9)}
    pool = make_node("AveragePool", "a", "b", auto_pad="SAME_UPPER", kernel_shape=[2], **attributes)
    return make_model(
        [make_node("Neg", "x", "a"), pool, make_node("Abs", "b", "y")], feed, opset=19
    ), feed


def test_note_names_undumped_node():
    model, feed = make_pool_between_layers(strides=[5])
    (finding,) = run_compare(model, feed, run_ort(model, feed))["findings"]
    assert finding["runtime_note"].startswith("At b_node (AveragePool), with SAME padding")
    result = run_cli("compare", "model.onnx", *save_inputs(feed), "--against=dump.npz", status=1)
    assert finding["runtime_note"] in " ".join(result.stdout.split())


def test_fault_where_runtimes_agree_has_no_note():
    model, feed = make_pool_between_layers(strides=[2])
    (finding,) = run_compare(model, feed, {"y": run_ort(model, feed)["y"] + 1})["findings"]
    assert finding["runtime_note"] is None


@pytest.mark.parametrize("scale", [2, 3, 0.5])
def test_ties_exact_in_float32_have_no_note(scale):
    feed = {"x": make_noise(2, 8)}
    modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    model = make_single_node_model(
        "Resize", feed, {"roi": make_floats(), "scales": make_floats(1, scale)}, **modes
    )
    (finding,) = run_compare(model, feed, {"y": run_ort(model, feed)["y"] + 1})["findings"]
    assert finding["runtime_note"] is None


def test_newer_opset_is_rejected():
    feed = {"x": make_floats(-1, 2)}
    model = make_single_node_model("Relu", feed)
    model.opset_import[0].version = 29
    assert_close(run_nnparity(model, feed)["y"], make_floats(0, 2))
    model.opset_import[0].version = 30
    assert "opset 30 is newer than 29" in get_error_message(
        "run", save_model(model), *save_inputs(feed)
    )


def test_older_opset_is_rejected_if_operator_changed():
    feed = {"x": make_floats(-1, 2)}
    assert_close(
        run_nnparity(make_single_node_model("Identity", feed, opset=5), feed)["y"], feed["x"]
    )
    model = save_model(make_single_node_model("Relu", feed, opset=5))
    assert "opset 5 is older than 6" in get_error_message("run", model, *save_inputs(feed))
