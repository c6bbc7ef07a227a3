"""Tests sampling, ROI and Col2Im variants that the ONNX node tests do not cover."""

import itertools

import numpy as np
import pytest

from support import (
    assert_all_close,
    assert_matches_ort,
    get_error_message,
    make_model,
    make_node,
    make_noise,
    make_single_node_model,
    run_nnparity,
    run_ort,
    save_inputs,
    save_model,
)

X = make_noise(2, 4, 7, 9)
BOXES = np.float32(
    [[0, 0, 8, 6], [-9, -3, 5, 30], [3.3, 2.1, 3.4, 2.2], [40, 40, 50, 50], [1, 2, 15, 9]]
)
BATCH_INDICES = np.int64([0, 1, 1, 0, 1])


def make_attribute_sweep(op, feed, opset, **choices):
    """Return a model with one node for each combination of attributes."""
    combinations = [
        dict(zip(choices, c, strict=True)) for c in itertools.product(*choices.values())
    ]
    nodes = [
        make_node(op, list(feed), ["_".join(map(str, ["y", *c.values()]))], **c)
        for c in combinations
    ]
    return make_model(nodes, feed, opset=opset)


@pytest.mark.parametrize(
    ("opset", "x", "modes"),
    [
        (16, X, ["bilinear", "nearest", "bicubic"]),
        (20, X.astype(np.float64), ["linear", "nearest", "cubic"]),
        (20, make_noise(2, 2, 3, 4, 5), ["linear", "nearest"]),
    ],
)
def test_grid_sample(opset, x, modes):
    grid = 2 * make_noise(2, *[6] * (x.ndim - 2), x.ndim - 2)
    grid[0] = np.round(grid[0] * 2) / 2  # on ties and edges
    feed = {"x": x, "grid": grid.astype(x.dtype)}
    paddings = ["zeros", "border", "reflection"]
    model = make_attribute_sweep(
        "GridSample", feed, opset, mode=modes, padding_mode=paddings, align_corners=[0, 1]
    )
    assert_matches_ort(model, feed)


@pytest.mark.parametrize("align_corners", [0, 1])
def test_affine_grid(align_corners):
    feed = {"theta": make_noise(2, 3, 4)}
    size = {"size": np.int64([2, 1, 2, 3, 4])}
    assert_matches_ort(
        make_single_node_model("AffineGrid", feed, size, opset=20, align_corners=align_corners),
        feed,
    )


@pytest.mark.parametrize("opset", [10, 16])
@pytest.mark.parametrize("count", [0, 5])
def test_roi_align(opset, count):
    feed = {"x": X, "boxes": BOXES[:count], "images": BATCH_INDICES[:count]}
    fixed = {"output_height": [3], "output_width": [2], "spatial_scale": [0.5]}
    assert_matches_ort(
        make_attribute_sweep(
            "RoiAlign", feed, opset, mode=["avg", "max"], sampling_ratio=[0, 2], **fixed
        ),
        feed,
    )


def test_max_roi_pool():
    feed = {"x": X, "boxes": np.column_stack([BATCH_INDICES, BOXES]).astype(np.float32)}
    assert_matches_ort(
        make_single_node_model("MaxRoiPool", feed, pooled_shape=[3, 2], spatial_scale=0.5), feed
    )


def test_max_unpool_undoes_a_pool_over_odd_sizes():
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    nodes = [
        make_node("MaxPool", "x", "p i", **window),
        make_node("MaxUnpool", "p i s", "y", **window),
    ]
    assert_matches_ort(make_model(nodes, {"x": X}, {"s": np.int64(X.shape)}), {"x": X})


def test_col2im():
    feed = {"x": make_noise(2, 12, 15)}
    shapes = {"image": np.int64([5, 6]), "block": np.int64([2, 3])}
    assert_matches_ort(
        make_single_node_model(
            "Col2Im", feed, shapes, opset=18, strides=[2, 1], dilations=[1, 2], pads=[1, 2, 0, 1]
        ),
        feed,
    )


def test_deform_conv():
    feed = {
        "x": X,
        "w": make_noise(6, 2, 2, 3),
        "offsets": 2 * make_noise(2, 24, 4, 8),
        "b": make_noise(6),
        "mask": make_noise(2, 12, 4, 8),
    }
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 2, 0, 1]}
    assert_matches_ort(
        make_single_node_model("DeformConv", feed, opset=19, group=2, offset_group=2, **window),
        feed,
    )


def test_deform_conv_without_offsets_is_conv_in_three_dimensions():
    feed = {"x": make_noise(1, 2, 3, 4, 5), "w": make_noise(3, 2, 2, 2, 2)}
    zero_offsets = {"offsets": np.zeros((1, 24, 2, 3, 4), np.float32)}
    assert_all_close(
        run_nnparity(make_single_node_model("DeformConv", feed, zero_offsets, opset=19), feed),
        run_ort(make_single_node_model("Conv", feed), feed),
    )


@pytest.mark.parametrize(
    ("op", "weights", "options", "expected_text"),
    [
        ("GridSample", {"grid": make_noise(2, 3, 3, 3)}, {}, "a last dimension of 2"),
        ("RoiAlign", {"boxes": BOXES, "images": BATCH_INDICES + 1}, {}, "has batch index"),
        ("RoiAlign", {"boxes": BOXES * 1e9, "images": BATCH_INDICES}, {}, "samples"),
        ("RoiAlign", {"boxes": BOXES * np.nan, "images": BATCH_INDICES}, {}, "finite"),
        ("MaxUnpool", {"i": np.full(X.shape, X.size)}, {"kernel_shape": [1, 1]}, "out of bounds"),
        ("DeformConv", {"w": make_noise(1, 4, 1, 1), "offsets": X}, {}, "input 2"),
    ],
)
def test_invalid_node_is_rejected(op, weights, options, expected_text):
    model = save_model(make_single_node_model(op, {"x": X}, weights, opset=19, **options))
    assert expected_text in get_error_message("run", model, *save_inputs({"x": X}))
