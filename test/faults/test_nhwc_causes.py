"""Tests that faults are proven in the output of `convert --layout nhwc`."""

import numpy as np
import onnx
import pytest

from support import make_noise, make_single_node_model, run_cli, run_compare, run_ort, save_model

X = make_noise(1, 8, 12, 10)
POOL = {"kernel_shape": [3, 3], "pads": [1] * 4}
W = make_noise(8, 8, 3, 3)
SCALES = {"roi": np.float32([]), "scales": np.float32([1, 1, 2, 2])}
PERTURBED_W = W + make_noise(8, 8, 3, 3, seed=1) * np.float32(0.3)


def make_case(cause, op, weights, attributes, faulty_attributes, faulty_weights=None, x=X):
    model = make_single_node_model(op, {"x": x}, weights, **attributes)
    target = make_single_node_model(
        op, {"x": x}, faulty_weights or weights, **(attributes | faulty_attributes)
    )
    return pytest.param(cause, model, target, x, id=f"{op}-{cause}")


LARGE_X = make_noise(1, 8, 32, 30)
CASES = [
    make_case("pool.padding", "AveragePool", {}, POOL, {"count_include_pad": 1}),
    make_case("pool.padding", "MaxPool", {}, POOL, {"pads": [2, 2, 0, 0]}),
    make_case("pool.padding", "LpPool", {}, POOL, {"pads": [2, 2, 0, 0]}),
    make_case("conv.padding", "Conv", {"w": W}, POOL, {"pads": [2, 2, 0, 0]}),
    make_case("conv.weights", "Conv", {"w": W}, {}, {}, {"w": PERTURBED_W}, LARGE_X),
    make_case("conv.weights", "ConvTranspose", {"w": W}, {}, {}, {"w": PERTURBED_W}, LARGE_X),
    make_case("depth_to_space.mode", "DepthToSpace", {}, {"blocksize": 2}, {"mode": "CRD"}),
    make_case(
        "resize.coordinates",
        "Resize",
        SCALES,
        {"mode": "linear"},
        {"coordinate_transformation_mode": "align_corners"},
    ),
]


@pytest.mark.parametrize(("cause", "model", "target", "x"), CASES)
def test_fault_is_proven_and_reduced(cause, model, target, x):
    run_cli("convert", save_model(model), "--layout", "nhwc", "-o", "nhwc.onnx")
    y = run_ort(target, {"x": x})["y"]
    feed = {"x": x.transpose(0, 2, 3, 1)}
    report = run_compare("nhwc.onnx", feed, {"y": y.transpose(0, 2, 3, 1)})
    assert (report["cause"]["kind"], report["cause"]["proven"]) == (cause, True)
    run_cli("reduce", "nhwc.onnx", "-i", "input0.npy", "--against", "dump.npz", "-o", "bug")
    reproducer = onnx.load("bug/model.onnx")
    onnx.checker.check_model(reproducer, full_check=True)
    assert reproducer.graph.node[0].op_type.startswith(model.graph.node[0].op_type)
