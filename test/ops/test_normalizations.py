"""Tests normalization variants that the ONNX node tests do not cover."""

import numpy as np
import pytest

from support import (
    assert_all_close,
    assert_close,
    assert_matches_ort,
    get_error_message,
    make_noise,
    make_single_node_model,
    run_nnparity,
    run_ort,
    save_inputs,
    save_model,
)

X = {"x": make_noise(2, 6, 3, 4) + 1}


def make_weights(count, *shape):
    return {f"w{i}": np.abs(make_noise(*shape, seed=i)) for i in range(count)}


@pytest.mark.parametrize(
    ("op", "weights", "options"),
    [
        ("BatchNormalization", make_weights(4, 6, 3, 4), {"opset": 7, "spatial": 0}),
        ("InstanceNormalization", make_weights(2, 6), {"opset": 7, "epsilon": 0.1}),
        ("GroupNormalization", make_weights(2, 6), {"opset": 21, "num_groups": 2}),
        ("LayerNormalization", make_weights(2, 4), {"opset": 11}),
        ("RMSNormalization", make_weights(1, 3, 4), {"opset": 23, "axis": 2}),
        ("SimplifiedLayerNormalization", make_weights(1, 4), {"opset": 14}),
        ("MeanVarianceNormalization", {}, {"axes": [1, 3]}),
        ("LpNormalization", {}, {"p": 1, "axis": 1}),
        ("GlobalLpPool", {}, {"p": 3}),
        ("LRN", {}, {"size": 5, "alpha": 0.5, "beta": 0.6, "bias": 2.0}),
    ],
)
def test_matches_ort_and_takes_an_empty_batch(op, weights, options):
    assert_matches_ort(make_single_node_model(op, X, weights, **options), X)
    empty = {"x": X["x"][:0]}
    assert run_nnparity(make_single_node_model(op, empty, weights, **options), empty)["y"].shape[
        :2
    ] == (0, 6)


@pytest.mark.parametrize(
    ("op", "count"), [("SkipLayerNormalization", 3), ("SkipSimplifiedLayerNormalization", 2)]
)
@pytest.mark.parametrize("outputs", [["y"], ["y", "", "", "sum"]])
def test_skip_layer_normalization_matches_onnx_runtime(op, count, outputs):
    feed = {"x": make_noise(2, 3, 8), "skip": make_noise(1, 3, 8)}
    model = make_single_node_model(
        op, feed, make_weights(count, 8), outputs=outputs, domain="com.microsoft"
    )
    assert_all_close(run_nnparity(model, feed), run_ort(model, feed))


def test_group_norm_18_has_weights_for_groups():
    weights = make_weights(2, 2)
    repeated = {name: np.repeat(w, 3) for name, w in weights.items()}
    opset18_model = make_single_node_model("GroupNormalization", X, weights, opset=18, num_groups=2)
    opset21_model = make_single_node_model(
        "GroupNormalization", X, repeated, opset=21, num_groups=2
    )
    assert_all_close(run_nnparity(opset18_model, X), run_ort(opset21_model, X))


def test_even_lrn_window_extends_to_higher_channels():
    x = X["x"].astype(np.float64)
    squares = np.pad(x**2, [(0, 0), (0, 1), (0, 0), (0, 0)])
    actual = run_nnparity(
        make_single_node_model("LRN", {"x": x}, size=2, alpha=2.0, beta=1.0), {"x": x}
    )
    assert_close(actual["y"], x / (1 + squares[:, :-1] + squares[:, 1:]), relative=1e-12)


@pytest.mark.parametrize(
    ("op", "weights", "options", "expected_text"),
    [
        ("GroupNormalization", make_weights(2, 6), {"opset": 21, "num_groups": 4}, "num_groups"),
        ("InstanceNormalization", make_weights(2, 5), {}, "expected 6"),
        ("LpNormalization", {}, {"p": 3}, "'p'"),
        ("LRN", {}, {}, "'size'"),
    ],
)
def test_invalid_node_is_rejected(op, weights, options, expected_text):
    assert expected_text in get_error_message(
        "run", save_model(make_single_node_model(op, X, weights, **options)), *save_inputs(X)
    )
