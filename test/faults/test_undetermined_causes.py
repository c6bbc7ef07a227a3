"""Tests faults that one input doesn't determine, and hypotheses that only resemble the fault."""

from pathlib import Path

import numpy as np
import pytest

from support import (
    make_model,
    make_node,
    make_noise,
    run_compare,
    run_json_report,
    run_ort,
    save_model,
)

# Brightness falls from left to right, so the mirrored input has the opposite gradient.
RAMP = np.linspace(1, 0, 24, dtype=np.float32)
FEED = {"x": RAMP + make_noise(1, 3, 24, 24) / 200}
MIRRORED_FEED = {"x": FEED["x"][..., ::-1].copy()}
CHANNEL_COUNT = 12
ZERO_CHANNEL = 9
GAINS = np.float32(np.linspace(0.5, 1.8, CHANNEL_COUNT)).reshape(-1, 1, 1)


def make_edge_network(channel_bias, gains=None, omitted_count=0):
    """The all-zero channel detects rising brightness, unless `channel_bias` keeps it at zero."""
    weights = {
        "w0": make_noise(CHANNEL_COUNT, 3, 3, 3) / 20,
        "b0": np.ones(CHANNEL_COUNT, np.float32),
        "w1": make_noise(4, CHANNEL_COUNT, 1, 1, seed=1),
    }
    weights["w0"][ZERO_CHANNEL] = [-2, 0, 2]
    weights["b0"][ZERO_CHANNEL] = channel_bias
    weights["w1"][:, CHANNEL_COUNT - omitted_count :] = 0
    nodes = [
        make_node("Conv", "x w0 b0", "c"),
        make_node("Relu", "c", "r"),
        make_node("MaxPool", "r", "p" if gains is None else "unscaled", kernel_shape=[2, 2]),
        make_node("Conv", "p w1", "y"),
    ]
    if gains is not None:
        weights["gains"] = gains
        nodes.insert(3, make_node("Mul", "unscaled gains", "p"))
    return make_model(nodes, FEED, weights, outputs=["r", "p", "y"])


FAULTS = pytest.mark.parametrize(
    ("kind", "fault"),
    [("tensor.affine", {"gains": GAINS}), ("conv.partial_sum", {"omitted_count": 3})],
)


@FAULTS
def test_channel_that_another_input_activates_prevents_a_proof(kind, fault):
    report = run_compare(make_edge_network(0), FEED, run_ort(make_edge_network(0, **fault), FEED))
    assert (report["verdict"], report["cause"]["proven"]) == ("diverged", False)
    assert kind in [miss["kind"] for miss in report["cause"]["near_misses"]]
    assert f"only zeros in channel {ZERO_CHANNEL} of" in report["findings"][0]["remark"]


@FAULTS
def test_channel_that_stays_zero_is_named_with_the_proof(kind, fault):
    dump = run_ort(make_edge_network(-100, **fault), FEED)
    report = run_compare(make_edge_network(-100), FEED, dump)
    assert (report["cause"]["kind"], report["cause"]["proven"]) == (kind, True)
    assert f"only zeros in channel {ZERO_CHANNEL} of" in report["findings"][0]["remark"]


def test_second_sample_determines_the_zero_channel():
    for directory in ("in", "out"):
        Path(directory).mkdir()
    for index, feed in enumerate([FEED, MIRRORED_FEED]):
        np.save(f"in/{index}.npy", feed["x"])
        np.savez(f"out/{index}.npz", **run_ort(make_edge_network(0, omitted_count=3), feed))
    model = save_model(make_edge_network(0))
    report = run_json_report("compare", model, "--input", "in", "--against", "out")
    assert report["cause"]["proven"]
    assert "input channels 9 to 11" in report["cause"]["detail"]
    assert "only zeros" not in report["findings"][0]["remark"]


NOISE_FEED = {"x": make_noise(1, 3, 24, 24)}


def make_context_network(op_type, gate_seed, kernel_size=3, gate_bias=0):
    """Applies a function of the channel means to each channel, as a squeeze-excite block does."""
    weights = {
        "w0": make_noise(8, 3, 3, 3) / 4,
        "b0": make_noise(8, seed=1),
        "w_gate": make_noise(8, 8, 1, 1, seed=gate_seed) / 4,
        "b_gate": np.zeros(8, np.float32) + np.float32(gate_bias),
        "w1": make_noise(8, 8, kernel_size, kernel_size, seed=2) / 8,
    }
    nodes = [
        make_node("Conv", "x w0 b0", "c"),
        make_node("GlobalAveragePool", "c", "mean"),
        make_node("Conv", "mean w_gate b_gate", "logit"),
        make_node("Sigmoid", "logit", "gate"),
        make_node(op_type, "c gate", "applied"),
        make_node("Conv", "applied w1", "y"),
    ]
    return make_model(nodes, NOISE_FEED, weights)


@pytest.mark.parametrize("kernel_size", [1, 3])
@pytest.mark.parametrize("op_type", ["Mul", "Add"])
def test_wrong_statistic_is_not_proven_as_a_constant(op_type, kernel_size):
    dump = run_ort(make_context_network(op_type, 4, kernel_size), NOISE_FEED)
    report = run_compare(make_context_network(op_type, 3, kernel_size), NOISE_FEED, dump)
    assert (report["verdict"], report["cause"]["proven"]) == ("diverged", False)
    assert "statistics" in report["findings"][0]["remark"]


def test_one_wrong_bias_of_a_gate_is_proven_there():
    dump = run_ort(make_context_network("Mul", 3, 1, np.eye(8)[5]), NOISE_FEED)
    report = run_compare(make_context_network("Mul", 3, 1), NOISE_FEED, dump)
    assert (report["culprit"]["output"], report["cause"]["kind"]) == ("logit", "conv.bias")
    assert report["cause"]["proven"]


def test_saturated_score_proves_no_cause():
    """Abs in place of the Relu saturates the Sigmoid, but so do other weights."""
    feed = {"x": -np.abs(make_noise(1, 16)) - 1}
    nodes = [
        make_node("Relu", "x", "hidden"),
        make_node("Gemm", "hidden w b", "logit"),
        make_node("Sigmoid", "logit", "y"),
    ]
    model = make_model(nodes, feed, {"w": np.full((16, 1), 5, np.float32), "b": np.float32([-3])})
    report = run_compare(model, feed, {"y": np.ones((1, 1), np.float32)})
    assert (report["verdict"], report["cause"]["proven"]) == ("diverged", False)


def test_empty_calibrated_range_is_not_proven_as_unwritten_channels():
    weights = {"w": make_noise(8, 3, 3, 3) * GAINS[:8, None] ** 3}
    nodes = [make_node("Conv", "x w", "c"), make_node("Relu", "c", "y")]
    model = make_model(nodes, NOISE_FEED, weights)
    y = run_ort(model, NOISE_FEED)["y"]
    scales = y.max((2, 3), keepdims=True) / 255
    y = np.rint(y / scales) * scales
    y[:, [2, 5]] = 0
    report = run_compare(model, NOISE_FEED, {"y": y})
    assert (report["verdict"], report["cause"]["proven"]) == ("diverged", False)
    assert "calibration never activated" in report["findings"][0]["remark"]
