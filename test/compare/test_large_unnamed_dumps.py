"""Tests pairing of more unnamed tensors of one size than are measured exhaustively."""

import numpy as np
import pytest

from support import make_model, make_node, make_noise, run_compare

BRANCH_COUNT = 700  # over NP_MAX_LISTED_ITEMS
FEED = {"x": make_noise(1, 4, 6, 6)}
WEIGHTS = {f"w{i}": make_noise(1, 4, 6, 6, seed=i + 1) for i in range(BRANCH_COUNT)}
LAYERS = {f"y{i}": FEED["x"] * WEIGHTS[f"w{i}"] for i in range(BRANCH_COUNT)}


def make_wide_model():
    nodes = [make_node("Mul", f"x w{i}", f"y{i}") for i in range(BRANCH_COUNT)]
    return make_model(nodes, FEED, WEIGHTS, outputs=list(LAYERS))


def quantize_to_integers(tensor, level_count=127):
    return np.rint(tensor / np.abs(tensor).max() * level_count).astype(np.int8)


def round_to_levels(tensor, level_count=127):
    return quantize_to_integers(tensor, level_count) * (np.abs(tensor).max() / level_count)


@pytest.mark.parametrize(
    "convert",
    [
        round_to_levels,
        lambda tensor: round_to_levels(tensor, 15),  # a relative error of about 0.1
        lambda tensor: quantize_to_integers(tensor).transpose(0, 2, 3, 1),
    ],
    ids=["8-bit", "5-bit", "raw-nhwc"],
)
def test_every_shuffled_tensor_is_paired_with_its_layer(convert):
    names = np.random.default_rng(0).permutation(list(LAYERS))
    expected_pairs = {f"blob{i}": str(name) for i, name in enumerate(names)}
    dump = {label: convert(LAYERS[name]) for label, name in expected_pairs.items()}
    report = run_compare(make_wide_model(), FEED, dump)
    assert {layer["dump_name"]: layer["output"] for layer in report["layers"]} == expected_pairs
    assert all("paired by value" in layer["note"] for layer in report["layers"])
