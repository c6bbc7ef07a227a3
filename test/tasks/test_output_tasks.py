"""Outputs are evaluated by their task. Each model ends in the output's operator, and the target's
output is written by hand, so the output's state does not depend on the layer test."""

import numpy as np
import pytest

from support import make_model, make_node, make_noise, run_compare, run_ort

pytestmark = pytest.mark.usefixtures("enter_temporary_directory")


def evaluate(op, x, actual, *options, **attributes):
    feed = {"x": np.float32(x)}
    model = make_model([make_node(op, "x", "y", **attributes)], feed)
    report = run_compare(model, feed, {"y": np.float32(actual)}, "--budget", "0", *options)
    return report["outputs"][0]["task"], report["outputs"][0]["state"]


@pytest.mark.parametrize(
    ("expected", "actual", "state"),
    [([0.51, 0.49], [0.49, 0.51], "passes"), ([0.76, 0.24], [0.499, 0.501], "fails")],
)
def test_single_decision_fails_only_with_a_clear_margin(expected, actual, state):
    assert evaluate("Softmax", np.log([expected]), [actual]) == ("classification", state)


@pytest.mark.parametrize(("margin", "state"), [(0.1, "passes"), (4, "fails")])
def test_top_logit_changes_at_a_high_sqnr(margin, state):
    x = make_noise(1, 1000)
    x[0, :2] = 6 + margin, 6
    actual = x.copy()
    actual[0, 0] = 5.9
    assert evaluate("Neg", -x, actual) == ("classification", state)


def test_coordinates_are_not_classes():
    x = np.linspace(40, 150, 64)[None]
    actual = x.copy()
    actual[0, -1] -= 5
    assert evaluate("Neg", -x, actual) == ("values", "passes")


@pytest.mark.parametrize(("retained_count", "state"), [(7, "passes"), (0, "fails")])
def test_few_positive_anchors_must_not_vanish(retained_count, state):
    def make_scores(positive_count):
        positive = np.where(np.arange(4420) < positive_count, 0.9, 0.05)
        return np.stack([1 - positive, positive], -1)[None]

    assert evaluate("Softmax", np.log(make_scores(8)), make_scores(retained_count))[1] == state


@pytest.mark.parametrize(("gain", "state"), [(0.9, "passes"), (0, "fails")])
def test_offset_does_not_hide_a_lost_signal(gain, state):
    signal = make_noise(1, 1, 16, 16)
    assert evaluate("Neg", -(500 + signal), 500 + gain * signal) == ("values", state)


@pytest.mark.parametrize(("logit", "state"), [(-6, "passes"), (2, "fails")])
def test_zero_mask_fails_only_if_the_model_found_something(logit, state):
    x = make_noise(1, 1, 16, 16) / 10 - 8
    x[..., :3, :3] = logit
    assert evaluate("Sigmoid", x, np.zeros_like(x)) == ("mask", state)


@pytest.mark.parametrize(("bound", "state"), [("35", "passes"), ("45", "fails")])
def test_min_sqnr(bound, state):
    x = make_noise(1, 1, 16, 16)
    assert evaluate("Neg", -x, x * 1.01, "--min-sqnr", bound)[1] == state


@pytest.mark.parametrize(("factor", "state"), [(0.8, "passes"), (0, "fails")])
def test_single_detection_in_transposed_rows(factor, state):
    feed = {"b": 100 + 10 * make_noise(1, 4, 64), "s": make_noise(1, 3, 64) - 8}
    feed["s"][0, 2, 5] = 3
    nodes = [
        make_node("Sigmoid", "s", "p"),
        make_node("Concat", "b p", "c", axis=1),
        make_node("Transpose", "c", "y", perm=[0, 2, 1]),
    ]
    model = make_model(nodes, feed)
    dump = {"y": run_ort(model, feed)["y"].copy()}
    dump["y"][..., 4:] *= factor
    (output,) = run_compare(model, feed, dump, "--budget", "0")["outputs"]
    assert (output["task"], output["state"]) == ("detection", state)


@pytest.mark.parametrize(("shift", "agreement"), [(0, 1), (100, 0)])
def test_selected_indices_are_compared_as_a_set(shift, agreement):
    feed = {"x": make_noise(1, 200)}
    feed["x"][:, 100:] -= 10
    indices = np.argsort(-feed["x"])[:, :20]
    nodes = [make_node("TopK", "x k", "v i", sorted=0), make_node("Neg", "x", "n")]
    model = make_model(nodes, feed, {"k": np.int64([20])})
    report = run_compare(model, feed, {"i": indices[:, ::-1] + shift, "n": -feed["x"]})
    assert {o["name"]: o["agreement"] for o in report["outputs"]}["i"] == agreement
