"""Tests that a sample's inputs resolve the dynamic shapes that a dump reader needs."""

import numpy as np

from support import make_model, make_node, make_noise, run_compare
from vendors import write_tidl


def test_tidl_batch_concatenated_along_width_matches_dynamic_model():
    x = make_noise(2, 3, 4, 5)
    model = make_model([make_node("Relu", "x", "y")], {"x": ["N", 3, 4, 5]})
    write_tidl("traces", {"y": np.maximum(x, 0).reshape(1, 3, 4, 10)})
    assert run_compare(model, {"x": x}, "traces")["verdict"] == "match"
