"""Tests fractional Resize lengths, Attention masks, RNN parameters and MaxUnpool ranks.

Expected values come from arithmetic in the test, or from ONNX's reference implementation.
"""

import itertools

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from support import (
    assert_all_close,
    assert_close,
    get_error_message,
    make_model,
    make_node,
    make_noise,
    make_single_node_model,
    run_compare,
    run_nnparity,
    run_ort,
    save_inputs,
    save_model,
)

f32 = np.float32
TRANSFORMS = ["align_corners", "tf_crop_and_resize"]


def make_resize(x, transform, scale, mode="linear"):
    """Return the model, and the first and last source coordinate on the last axis."""
    start, end = (0.25, 0.875) if transform == "tf_crop_and_resize" else (0, 1)
    weights = {"roi": f32([0, 0, 0, start, 1, 1, 1, end]), "scales": f32([1, 1, 1, scale])}
    model = make_single_node_model(
        "Resize", {"x": x}, weights, opset=19, mode=mode, coordinate_transformation_mode=transform
    )
    return model, start * (x.shape[-1] - 1), end * (x.shape[-1] - 1)


def interpolate_rows(x, coordinates):
    columns = np.arange(x.shape[-1])
    return f32(np.apply_along_axis(lambda row: np.interp(coordinates, columns, row), -1, x))


@pytest.mark.parametrize("scale", [0.5, 0.7, 1.05, 1.5])
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_resize_divides_by_the_integer_length(transform, scale):
    x = make_noise(1, 2, 3, 9)
    model, first, last = make_resize(x, transform, scale)
    expected = interpolate_rows(x, np.linspace(first, last, int(9 * scale)))
    for options in ([], ["--exact"]):
        assert_close(run_nnparity(model, {"x": x}, *options)["y"], expected)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_correct_resize_dump_has_no_finding(transform, mode):
    feed = {"x": make_noise(1, 4, 8, 15)}
    model, _, _ = make_resize(feed["x"], transform, 1.7, mode)
    report = run_compare(model, feed, run_ort(model, feed))
    assert (report["verdict"], report["findings"]) == ("match", [])


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_dividing_by_the_fractional_length_is_a_proven_fault(transform):
    x = make_noise(1, 4, 8, 15)
    model, first, last = make_resize(x, transform, 1.5)
    dump = {"y": interpolate_rows(x, first + np.arange(22) * (last - first) / (22.5 - 1))}
    (finding,) = run_compare(model, {"x": x}, dump)["findings"]
    cause = finding["cause"]
    assert (cause["kind"], cause["proven"]) == ("resize.coordinates", True)
    assert "fractional length" in cause["detail"]
    assert finding["runtime_note"] is None


def make_attention(operands, **attributes):
    """`operands` are in the schema's order. None omits one."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(operands)]
    feed = {name: x for name, x in zip(names, operands, strict=True) if name}
    attention = make_node("Attention", names, ["y", "", "", "scores"], **attributes)
    return make_model([attention], feed, opset=25), feed


@pytest.mark.parametrize(
    ("key_count", "attributes", "expected"),
    [
        (4, {"is_causal": 1}, [7 / 3, 15 / 4]),
        (2, {"is_causal": 1}, [1, 3 / 2]),
        (1, {"is_causal": 1}, [0, 1]),
        (0, {}, [0, 0]),
        (4, {"is_causal": 1, "left_window_size": 1}, [3, 6]),
        (3, {"left_window_size": 0, "right_window_size": 1}, [3, 4]),
        (4, {"left_window_size": 2**63 - 1, "right_window_size": 2**63 - 1}, [15 / 4, 15 / 4]),
    ],
)
def test_attention_aligns_queries_with_the_last_unpadded_keys(key_count, attributes, expected):
    """All scores are 0, so each query's result is the mean of the values that it attends."""
    values = f32([1, 2, 4, 8]).reshape(1, 1, 4, 1)
    operands = [values[:, :, :2] * 0, values * 0, values, None, None, None, np.int64([key_count])]
    actual = run_nnparity(*make_attention(operands, **attributes))["y"]
    assert_close(actual.ravel(), f32(expected))


@pytest.mark.parametrize("cache", ["none", "past", "padded"])
@pytest.mark.parametrize("mask_type", ["none", "bool", "float"])
def test_attention_masks_and_windows_match_the_reference(mask_type, cache):
    """The mask hides all keys from query 1."""
    past = [make_noise(2, 2, 2, 8), make_noise(2, 2, 2, 6)] if cache == "past" else [None, None]
    is_visible = make_noise(3, 7 if cache == "past" else 5) > -1
    is_visible[1] = False
    bias = np.where(is_visible, make_noise(*is_visible.shape, seed=1), -np.inf)
    operands = [make_noise(2, 4, 3, 8), make_noise(2, 2, 5, 8), make_noise(2, 2, 5, 6)]
    operands += [{"none": None, "bool": is_visible, "float": bias}[mask_type], *past]
    operands += [np.int64([5, 2]) if cache == "padded" else None]
    for causal, (left, right), mode in itertools.product([0, 1], [(-1, -1), (1, 1)], [2, 3]):
        model, feed = make_attention(
            operands,
            is_causal=causal,
            left_window_size=left,
            right_window_size=right,
            qk_matmul_output_mode=mode,
            softcap=2.0,
        )
        expected = dict(
            zip(["y", "scores"], ReferenceEvaluator(model).run(None, feed), strict=True)
        )
        assert_all_close(run_nnparity(model, feed), expected)


def test_attention_rejects_a_window_size_below_minus_1():
    model, feed = make_attention([make_noise(1, 1, 2, 2)] * 3, right_window_size=-2)
    message = get_error_message("run", save_model(model), *save_inputs(feed))
    assert "right_window_size must be at least -1, got -2" in message


@pytest.mark.parametrize("token_count", [0, 5])
@pytest.mark.parametrize("has_decay_per_key", [False, True])
@pytest.mark.parametrize(("query_heads", "value_heads"), [(4, 0), (2, 6)])
def test_linear_attention_heads_and_states_match_the_reference(
    query_heads, value_heads, has_decay_per_key, token_count
):
    state_heads = value_heads or 2
    feed = {
        "q": make_noise(2, token_count, query_heads * 3),
        "k": make_noise(2, token_count, 2 * 3, seed=1),
        "v": make_noise(2, token_count, state_heads * 4),
        "state": make_noise(2, state_heads, 3, 4),
        "decay": -abs(make_noise(2, token_count, state_heads * (3 if has_decay_per_key else 1))),
        "beta": make_noise(2, token_count, state_heads, seed=2),
    }
    heads = {"q_num_heads": query_heads, "kv_num_heads": 2, "v_num_heads": value_heads}
    outputs = ["y", "present", "states"]
    model = make_single_node_model("LinearAttention", feed, outputs=outputs, opset=29, **heads)
    expected = dict(zip(outputs, ReferenceEvaluator(model).run(None, feed), strict=True))
    assert_all_close(run_nnparity(model, feed), expected)


def test_only_rnn_activations_with_a_parameter_consume_one():
    feed = {"x": f32([[[2]]])}
    model = make_single_node_model(
        "RNN",
        feed,
        {"w": np.ones((2, 1, 1), f32), "r": np.zeros((2, 1, 1), f32)},
        hidden_size=1,
        direction="bidirectional",
        activations=["Relu", "Affine"],
        activation_alpha=[3.0, 100.0],
        activation_beta=[5.0, 100.0],
    )
    assert_close(run_nnparity(model, feed)["y"].ravel(), f32([2, 3 * 2 + 5]))


@pytest.mark.parametrize("spatial_count", [1, 3, 4, 5])
def test_max_unpool_takes_any_number_of_spatial_axes(spatial_count):
    """Each length is (2 - 1) * stride + 3 - 1."""
    strides = [2, 3, 2, 4, 2][:spatial_count]
    x = make_noise(1, 2, *[2] * spatial_count)
    expected = np.zeros((1, 2, *[stride + 2 for stride in strides]), f32)
    selection = (..., *[slice(1, None, stride) for stride in strides])
    expected[selection] = x
    feed = {"x": x, "indices": np.arange(expected.size).reshape(expected.shape)[selection].copy()}
    pads = [1] * spatial_count + [0] * spatial_count
    model = make_single_node_model(
        "MaxUnpool", feed, kernel_shape=[3] * spatial_count, strides=strides, pads=pads
    )
    assert_close(run_nnparity(model, feed)["y"], expected)
