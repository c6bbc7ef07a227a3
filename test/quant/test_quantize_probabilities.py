"""Only probabilities may have a low SQNR in one sample, not every output in [0, 1]."""

import numpy as np
import pytest

from support import make_model, make_node, run_json_report, save_model

pytestmark = pytest.mark.usefixtures("enter_temporary_directory")

COMMAND = ["quantize", "model.onnx", "--target", "int8", "--calib", "calib.npy", "-i", "x.npy"]


def get_verdict(nodes, weights, samples, outlier):
    """Calibrates without `outlier`, so that it saturates."""
    save_model(make_model(nodes, {"x": samples[:1]}, weights))
    np.save("calib.npy", samples)
    samples = samples.copy()
    samples[7] = outlier
    np.save("x.npy", samples)
    return run_json_report(*COMMAND)["verdict"]


def make_samples(*shape):
    return np.random.default_rng(0).random((200, *shape), np.float32)


@pytest.mark.parametrize("scale", [0.1, 10])
def test_the_verdict_does_not_depend_on_the_scale_of_the_output(scale):
    samples = make_samples(1, 16, 16)
    nodes = [make_node("Mul", "x k", "y")]
    assert get_verdict(nodes, {"k": np.float32(scale)}, samples, samples[7] * 4) == "diverged"


@pytest.mark.parametrize(
    ("tail", "expected"),
    [
        ([make_node("Identity", "p", "y")], "noise"),
        ([make_node("Transpose", "p", "y", perm=[0, 1, 3, 2])], "noise"),
        ([make_node("Concat", "p p", "y", axis=1)], "noise"),
        ([make_node("Mul", "p p", "y")], "diverged"),
    ],
    ids=["identity", "transpose", "concat", "arithmetic"],
)
def test_a_sigmoid_is_recognized_behind_layout_operators_only(tail, expected):
    """The outlier's sigmoid(-1) = 0.27 saturates to sigmoid(-2) = 0.12, which is 5 dB."""
    nodes = [make_node("Sub", "x k", "s"), make_node("Sigmoid", "s", "p"), *tail]
    assert get_verdict(nodes, {"k": np.float32(3)}, make_samples(1, 16, 16), 2) == expected


@pytest.mark.parametrize(("total", "expected"), [(1, "noise"), (0.9, "diverged")])
def test_values_that_sum_to_one_are_probabilities(total, expected):
    """The outlier's first value, 0.45, saturates to about 0.1."""
    samples = make_samples(20) + 1
    samples /= samples.sum(axis=1, keepdims=True)
    outlier = [0.45] + [0.55 / 19] * 19
    nodes = [make_node("Mul", "x k", "y")]
    assert get_verdict(nodes, {"k": np.float32(total)}, samples, outlier) == expected
