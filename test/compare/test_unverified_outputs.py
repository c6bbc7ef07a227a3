"""Dumps that verify no output, and so must not give status 0."""

import numpy as np
import pytest

from support import (
    make_model,
    make_node,
    make_noise,
    run_cli,
    run_ort,
    save_inputs,
    save_model,
    save_tensors,
)

FEED = {"x": make_noise(1, 3, 16, 16)}
CONV_MODEL = make_model(
    [make_node("Conv", "x w1", "c"), make_node("Relu", "c", "r"), make_node("Conv", "r w2", "y")],
    FEED,
    {"w1": make_noise(8, 3, 3, 3), "w2": make_noise(4, 8, 3, 3)},
)


def get_compare_status(model, feed, dump):
    options = [*save_inputs(feed), "--against", save_tensors(dump, "dump.npz")]
    return run_cli("compare", save_model(model), *options, status=None).returncode


def make_resize_model(coordinates):
    resize = make_node(
        "Resize", ["x", "", "s"], "y", mode="linear", coordinate_transformation_mode=coordinates
    )
    return make_model([resize], FEED, {"s": np.float32([1, 1, 2, 2])})


def test_dump_that_ends_after_the_first_layer():
    layers = run_ort(CONV_MODEL, FEED, all_tensors=True)
    assert get_compare_status(CONV_MODEL, FEED, {"c": layers["c"]}) == 3


def test_constant_input_that_hides_a_wrong_resize():
    feed = {"x": np.ones_like(FEED["x"])}
    dump = run_ort(make_resize_model("align_corners"), feed)
    assert get_compare_status(make_resize_model("half_pixel"), feed, dump) == 3


def test_output_quantized_to_one_standard_deviation():
    layers = run_ort(CONV_MODEL, FEED, all_tensors=True)
    scale = layers["y"].std()
    layers["y"] = np.round(layers["y"] / scale) * scale
    assert get_compare_status(CONV_MODEL, FEED, layers) > 0


@pytest.mark.parametrize(
    ("x", "status"),
    [
        (np.ones((1, 3, 16, 16)) * np.reshape([0.2, 0.5, 0.9], (3, 1, 1)), 3),
        (np.ones((1, 3, 16, 16)) * np.arange(16), 0),
    ],
    ids=["solid color", "gradient"],
)
def test_input_is_constant_if_each_channel_has_one_value(x, status):
    feed = {"x": np.float32(x)}
    assert get_compare_status(CONV_MODEL, feed, run_ort(CONV_MODEL, feed)) == status


def test_constant_input_exercises_elementwise_operators():
    feed = {"x": np.ones_like(FEED["x"])}
    model = make_model([make_node("Exp", "x", "y")], feed)
    assert get_compare_status(model, feed, {"y": np.exp(feed["x"])}) == 0
