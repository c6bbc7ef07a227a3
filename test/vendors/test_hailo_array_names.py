"""Tests the forms of a Hailo layer's name that a dump's arrays may have."""

import numpy as np
import pytest

from hailo_archive import Archive, Network
from support import make_model, make_node, make_noise, run_compare

FEED = {"x": make_noise(1, 3, 4, 4)}


@pytest.mark.parametrize(
    "name",
    ["net/activation1", "net_activation1", "net%2Factivation1", "activation1", "activation1:0"],
)
def test_array_is_mapped_to_its_layer(name):
    network = Network()
    layer = network.add_layer(
        "activation", [network.add_input((4, 4, 3))], (4, 4, 3), sources=["y"], activation="relu"
    )
    network.add_output(layer)
    Archive(network).write()
    model = make_model([make_node("Relu", "x", "y")], FEED, outputs=["y"])
    report = run_compare(model, FEED, {name: np.maximum(FEED["x"], 0).transpose(0, 2, 3, 1)})
    (layer,) = report["layers"]
    assert layer["output"] == "y"
    assert "paired" not in layer["note"]  # which a pair by value or by shape would say
