"""Compares a backend's simulation with ONNX Runtime's run of its QDQ export."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from support import (
    BUILD,
    CASES,
    ROOT,
    get_relative_error,
    load_tensors,
    make_model,
    make_node,
    make_noise,
    make_single_node_model,
    run_cli,
    run_command,
    run_ort,
    save_model,
)

MODELS, IMAGES = (os.environ.get(f"NNPARITY_{name}") for name in ("MODELS", "PICTURES"))
OPSETS = {"int8": 11, "tidl": 11, "hailo": 13, "int8,per-channel,power-of-two": 13}
OPSETS |= {"int16": 21, "int16,asymmetric,per-channel": 21}


def calibrate_model(model, *options):
    """Calibrate on the test input, and save that input as x.npy."""
    run_cli("run", model, *options, "--save-input", "x.npy")
    save_options = ["--calib", "x.npy", "--save-statistics", "statistics.npz", "--budget", "0"]
    run_cli("compare", model, "--input", "x.npy", "--target", "int8", *save_options, status=None)


def export_qdq(model, target, status=0):
    files = ["statistics.npz", "x.npy", "qdq.onnx", "simulated.npz"]
    return run_command(BUILD / "tools" / "simulate", model, target, *files, status=status).stderr


def assert_layers_match(model, target):
    """Feed each layer of the export the simulated tensors, and compare its output."""
    export_qdq(model, target)
    qdq, simulated = onnx.load("qdq.onnx"), load_tensors("simulated.npz")
    onnx.checker.check_model(qdq, full_check=True)
    constants = {t.name: numpy_helper.to_array(t) for t in qdq.graph.initializer}
    feed, expected = {qdq.graph.input[0].name: np.load("x.npy")}, {}
    del qdq.graph.output[:], qdq.graph.value_info[:]
    for n in qdq.graph.node:
        if n.op_type == "DequantizeLinear" and n.input[0] not in constants:
            name = n.output[0]
            feed[name] = simulated[name if name in simulated else name.removesuffix("_dequantized")]
            n.output[0] += "_by_ort"
            expected[n.output[0]] = feed[name], constants[n.input[1]]
            qdq.graph.output.append(onnx.ValueInfoProto(name=n.output[0]))
            qdq.graph.input.append(
                helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, feed[name].shape)
            )
    assert len(expected) == len(simulated) > 1
    for name, actual in run_ort(qdq, feed).items():
        simulated_tensor, scale = expected[name]
        level_errors = np.rint(np.abs(actual.astype(np.float64) - simulated_tensor) / scale)
        assert level_errors.max() <= 1, name
        # Few elements may differ, unless the scale is below the error of ONNX Runtime's Sigmoid.
        assert scale < 1e-6 or level_errors.sum() <= 1 + 0.05 * level_errors.size, name
    return qdq.opset_import[0].version


@pytest.mark.parametrize("name", ["unpool_seg", "resa_small_opset11", "squeeze_heads", "upscale"])
def test_each_layer_matches_within_one_quantization_level(name):
    model = CASES / f"{name}.onnx"
    calibrate_model(model)
    for target, min_opset in OPSETS.items():
        opset = max(min_opset, onnx.load(model).opset_import[0].version)
        assert assert_layers_match(model, target) == opset


def test_matrix_products_and_shared_weights():
    nodes = [
        make_node("ConvTranspose", "x t tb", "a", group=2, strides=[2, 2]),
        make_node("Flatten", "a", "b"),
        make_node("Gemm", "b g gb", "c", transB=1),
        make_node("MatMul", "c m", "d"),
        make_node("Add", "d gb", "e"),
        make_node("Gemm", "e m gb", "y"),
    ]
    weights = {
        "t": make_noise(4, 3, 2, 2),
        "tb": make_noise(6),
        "g": make_noise(9, 384),
        "gb": make_noise(9),
    }
    model = save_model(make_model(nodes, {"x": [1, 4, 4, 4]}, weights | {"m": make_noise(9, 9)}))
    calibrate_model(model)
    for target in OPSETS:
        assert_layers_match(model, target)


@pytest.mark.parametrize("opset", [9, 11, 13])
def test_opset_upgrade_preserves_semantics(opset):
    weights = {}

    def make_versioned_node(op, inputs, outputs, input_opset, **operands):
        if opset < input_opset:
            return make_node(op, inputs, outputs, **operands)
        operand_inputs = {f"{outputs}_{key}": value for key, value in operands.items()}
        for key, value in operand_inputs.items():
            weights[key] = np.array(value, np.int64 if isinstance(value, list) else np.float32)
        return make_node(op, [inputs, *operand_inputs], outputs)

    nodes = [
        make_versioned_node("Clip", "x", "a", 11, min=0.2, max=0.9),
        make_versioned_node("Pad", "a", "b", 11, pads=[0, 0, 1, 0, 0, 0, 0, 2], value=0.5),
        make_versioned_node("Slice", "b", "c", 10, starts=[1], ends=[7], axes=[3]),
        make_node("Split", "c", "d e", axis=1),
        make_node("Mul", "d e", "f"),
        make_node("ReduceMean", "f", "g", axes=[1]),
        make_versioned_node("Squeeze", "g", "h", 13, axes=[1]),
        make_versioned_node("ReduceSum", "h", "i", 13, axes=[1]),
        make_node("Softmax", "i", "y", axis=2),
    ]
    model = save_model(make_model(nodes, {"x": [1, 4, 8, 8]}, weights, opset=opset))
    calibrate_model(model)
    assert assert_layers_match(model, "int16") == 21
    x = {"x": np.load("x.npy")}
    assert get_relative_error(run_ort("qdq.onnx", x)["y"], run_ort(model, x)["y"]) < 1e-3


def test_unrepresentable_qdq_export_is_rejected():
    model = save_model(make_single_node_model("Softmax", {"x": [1, 4, 8, 8]}, opset=11))
    calibrate_model(model)
    assert "y_node (Softmax): 16-bit tensors need opset 21" in export_qdq(model, "int16", status=2)
    assert "'fp16' has a custom `round_trip`" in export_qdq(model, "fp16", status=2)
    assert not Path("qdq.onnx").exists()


@pytest.mark.models
@pytest.mark.parametrize("name", ["yolox_nano.onnx", "twinlitenet.onnx"])
def test_each_layer_of_public_model_matches(name):
    entry = json.loads((ROOT / MODELS / "manifest.json").read_text()).get(name)
    if not entry:
        pytest.skip(f"{name} is not in the manifest")
    image = max((ROOT / IMAGES).glob("*.jpg"))
    options = ["--mean", *entry["mean"], "--std", *entry["std"], *["--bgr"] * entry["bgr"]]
    calibrate_model(ROOT / MODELS / name, "--input", image, *options)
    for target in ("tidl", "hailo", "int16"):
        assert_layers_match(ROOT / MODELS / name, target)
