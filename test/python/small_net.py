"""Provides a small model, and dumps with and without a Resize coordinate fault."""

import numpy as np

from support import make_model, make_node, make_noise, run_ort

X = make_noise(1, 3, 8, 8)


def make_network(transform="half_pixel", shape=(1, 3, 8, 8)):
    nodes = [
        make_node("Conv", "x w b", "conv", pads=[1] * 4),
        make_node("Relu", "conv", "relu"),
        make_node(
            "Resize",
            ["relu", "", "scales"],
            "up",
            mode="linear",
            coordinate_transformation_mode=transform,
        ),
        make_node("Conv", "up v", "y"),
    ]
    weights = {
        "w": make_noise(4, 3, 3, 3),
        "b": make_noise(4),
        "scales": np.float32([1, 1, 2, 2]),
        "v": make_noise(2, 4, 1, 1),
    }
    return make_model(nodes, {"x": list(shape)}, weights)


def make_correct_dump(x=X):
    return run_ort(make_network(), {"x": x}, all_tensors=True)


def make_faulty_dump(x=X):
    return run_ort(make_network("align_corners"), {"x": x}, all_tensors=True)


def make_samples(count):
    return [make_noise(1, 3, 8, 8, seed=seed) for seed in range(1, count + 1)]


def assert_resize_fault_proven(report):
    assert report.culprit == {"node": "up_node", "op": "Resize", "output": "up"}
    assert (report.cause.kind, report.cause.proven) == ("resize.coordinates", True)
