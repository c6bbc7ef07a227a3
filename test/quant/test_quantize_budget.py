"""Tests what `nnparity quantize` reports when a large model exhausts its budget of runs."""

from pathlib import Path

import numpy as np

from support import make_model, make_node, make_noise, parse_json, run_cli, save_model

CHANNEL_COUNT = 512
LAYER_COUNT = 16
SHAPE = [1, CHANNEL_COUNT, 24, 32]


def make_faulty_chain():
    """Return identity convolutions, whose weights round to zero beside one on a dead channel."""
    weights = np.eye(CHANNEL_COUNT, dtype=np.float32)[:, :, None, None]
    weights[1, 0] = 5000
    names = ["x", *(f"t{i}" for i in range(LAYER_COUNT))]
    nodes = [make_node("Conv", [names[i], f"w{i}"], names[i + 1]) for i in range(LAYER_COUNT)]
    return make_model(nodes, {"x": SHAPE}, {f"w{i}": weights for i in range(LAYER_COUNT)})


def test_causes_beyond_the_budget_are_listed_as_unmeasured():
    sample = make_noise(*SHAPE)
    sample[:, 0] = 0
    np.save("calib.npy", sample)
    options = ("--calib", "calib.npy", "--target", "int8", "--json", "report.json")
    text = run_cli("quantize", save_model(make_faulty_chain()), *options, status=1).stdout
    report = parse_json(Path("report.json").read_text())
    measured = [finding["culprit"]["output"] for finding in report["findings"]]
    unmeasured = [site["output"] for site in report["unmeasured"] if site["part"] == "weights"]
    # Each layer alone zeroes the output, so none is minor.
    assert unmeasured
    assert sorted(measured + unmeasured) == sorted(f"t{i}" for i in range(LAYER_COUNT))
    assert f"Unmeasured: {len(report['unmeasured'])} rounding" in text
    assert "minor" not in text
