"""Tests that `compare` skips an unsupported operator and checks the other layers."""

import numpy as np
import pytest

from support import (
    get_error_message,
    make_model,
    make_node,
    make_noise,
    run_compare,
    run_ort,
    save_inputs,
    save_model,
    save_tensors,
)

X = {"x": make_noise(1, 3, 12, 10)}
WEIGHTS = {"w": make_noise(3, 3, 3, 3), "v": make_noise(5, 3, 1, 1)}


def make_network(middle_op, *, has_first_conv=True, last_op="Sigmoid"):
    nodes = [make_node("Conv", "x w", "a")] if has_first_conv else []
    nodes += [
        make_node(
            middle_op,
            "a" if has_first_conv else "x",
            "b",
            domain="vendor" if middle_op == "Magic" else "",
        )
    ]
    nodes += [make_node("Conv", "b v", "c"), make_node(last_op, "c", "y")]
    return make_model(nodes, X, WEIGHTS)


def make_dump(**options):
    return run_ort(make_network("Abs", **options), X, all_tensors=True)


def get_layer_states(report):
    return {layer["output"]: layer["state"] for layer in report["layers"]}


@pytest.mark.parametrize("has_first_conv", [True, False])
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1)])
def test_only_the_unknown_layer_is_unchecked(has_first_conv, order):
    dump = {
        name: array.transpose(order)
        for name, array in make_dump(has_first_conv=has_first_conv).items()
    }
    model = make_network("Magic", has_first_conv=has_first_conv)
    assert "b_node (Magic) can't be run" in run_compare(model, X, dump)["inconclusive_reason"]
    report = run_compare(model, X, dump, "--allow-missing-outputs")
    assert report["verdict"] == "match"
    assert get_layer_states(report) == dict.fromkeys(dump, "agrees") | {"b": "unchecked"}
    assert "b_node (Magic) can't be run" in report["warnings"][0]


def test_downstream_fault_is_detected():
    assert (
        run_compare(make_network("Magic"), X, make_dump(last_op="Tanh"))["culprit"]["output"] == "y"
    )


def test_next_dumped_layer_is_unchecked_when_output_is_missing():
    dump = make_dump()
    del dump["b"]
    assert get_layer_states(run_compare(make_network("Magic"), X, dump)) == {
        "a": "agrees",
        "c": "unchecked",
        "y": "agrees",
    }


def test_tensor_rejected_by_next_node_does_not_abort_comparison():
    dump = make_dump() | {"b": np.ones((1, 7, 10, 8), np.float32)}
    assert get_layer_states(run_compare(make_network("Magic"), X, dump))["y"] == "agrees"


def test_outputs_only_dump_after_unknown_operator_is_an_error():
    dump = save_tensors({"y": make_dump()["y"]}, "dump.npz")
    message = get_error_message(
        "compare", save_model(make_network("Magic")), *save_inputs(X), "--against", dump
    )
    assert "b_node (Magic) can't be run" in message
