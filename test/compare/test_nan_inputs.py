"""A layer that the model computes from NaN or Inf alone verifies nothing."""

import numpy as np
import pytest

from support import (
    get_error_message,
    make_model,
    make_node,
    make_noise,
    run_json_report,
    run_ort,
    save_inputs,
    save_model,
    save_tensors,
)

SHAPE = (1, 3, 8, 8)


def prepare_compare(nodes, feed, **replaced_tensors):
    model = make_model(nodes, feed, {"w": make_noise(4, 3, 3, 3)})
    dump = run_ort(model, feed, all_tensors=True) | replaced_tensors
    arguments = [save_model(model), *save_inputs(feed)]
    return ["compare", *arguments, "--against", save_tensors(dump, "dump.npz")]


def get_layer_states(command):
    return {layer["output"]: layer["state"] for layer in run_json_report(*command)["layers"]}


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("activation", ["Relu", "IsNaN", "ArgMax"])
def test_a_dump_of_a_nonfinite_input_is_an_error(activation, value):
    nodes = [make_node("Conv", "x w", "c"), make_node(activation, "c", "y")]
    message = get_error_message(*prepare_compare(nodes, {"x": np.full(SHAPE, value, "f")}))
    assert "nothing to compare" in message
    assert "NaN" in message


def test_a_target_that_maps_nan_to_zero_is_not_blamed():
    nodes = [make_node("Conv", "x w", "c"), make_node("Relu", "c", "y")]
    feed = {"x": np.full(SHAPE, np.nan, "f")}
    command = prepare_compare(nodes, feed, y=np.zeros((1, 4, 6, 6), "f"))
    assert "nothing to compare" in get_error_message(*command)


def test_layers_are_checked_while_finite_elements_remain():
    nodes = [
        make_node("Conv", "x w", "c"),
        make_node("GlobalAveragePool", "c", "p"),
        make_node("Neg", "p", "y"),
    ]
    x = make_noise(*SHAPE)
    x[0, 0, 0, 0] = np.nan
    states = get_layer_states(prepare_compare(nodes, {"x": x}))
    assert states == {"c": "agrees", "p": "unchecked", "y": "unchecked"}


def test_a_finite_result_in_place_of_nan_from_finite_inputs_is_a_fault():
    x = -1 - abs(make_noise(*SHAPE))
    command = prepare_compare([make_node("Sqrt", "x", "y")], {"x": x}, y=np.sqrt(-x))
    assert get_layer_states(command) == {"y": "diverges"}
