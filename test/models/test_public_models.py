"""Compares third-party models with ONNX Runtime: `make test-hub` and `make test-models`.

The MODELS directory of `test-models` has a manifest.json with an entry for each model:

    "net.onnx": {"inputs": {"x": [1, 3, 224, 224]}, "bgr": false, "mean": [0, 0, 0],
                 "std": [255, 255, 255], "images": "../signs"}

`images` is an optional directory, relative to the manifest, that overrides PICTURES. A model
without `mean` takes audio: a synthetic vowel, zeros for float states, and 16000 for integer inputs.
"""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from PIL import Image

from support import (
    BUILD,
    ROOT,
    assert_all_close,
    assert_close,
    get_relative_error,
    load_tensors,
    make_model,
    make_node,
    make_noise,
    make_single_node_model,
    run_cli,
    run_compare,
    run_nnparity,
    run_ort,
    save_model,
    save_tensors,
)

# make exports a command-line HUB=DIR to the environment.
HUB = ROOT / os.environ.get("HUB", BUILD / "hub") / "models"
HUB_MODELS = ["resnet18_torchscript", "resnet18_dynamo", "detr", "minilm", "minilm_quantized"]
MODELS, IMAGES = (os.environ.get(f"NNPARITY_{name}") for name in ("MODELS", "PICTURES"))
MANIFEST = json.loads((ROOT / MODELS / "manifest.json").read_text()) if MODELS else {}
SAMPLE_RATE = 16000
# The input indices of the weights and their zero point, for each integer operator.
WEIGHT_INPUTS = {"QLinearConv": (3, 5), "QLinearMatMul": (3, 5), "QGemm": (3, 5)}
WEIGHT_INPUTS |= {"ConvInteger": (1, 3), "MatMulInteger": (1, 3)}


def load_image(entry, shape, pattern="*"):
    directory = ROOT / MODELS / entry["images"] if "images" in entry else ROOT / IMAGES
    first = min(p for p in directory.glob(pattern) if p.suffix.lower() in (".jpg", ".jpeg", ".png"))
    channels = len(entry["mean"])
    channels_last = shape[1] != channels
    height, width = shape[1:3] if channels_last else shape[2:]
    image = Image.open(first).convert("L" if channels == 1 else "RGB").resize((width, height))
    pixels = np.atleast_3d(image)[..., :: -1 if entry["bgr"] else 1]
    pixels = ((pixels - entry["mean"]) / entry["std"]).astype(np.float32)
    pixels = pixels if channels_last else pixels.transpose(2, 0, 1)
    return np.broadcast_to(pixels, shape).copy()


def synthesize_vowel(shape):
    time = np.arange(shape[-1]) / SAMPLE_RATE
    harmonics = sum(np.sin(2 * np.pi * 140 * k * time) / k for k in range(1, 12))
    return (0.2 * harmonics + 0.01 * make_noise(*shape)).astype(np.float32)


def make_feed(model, entry):
    (first, shape), *others = entry["inputs"].items()
    feed = {first: load_image(entry, shape) if "mean" in entry else synthesize_vowel(shape)}
    types = {value.name: value.type.tensor_type.elem_type for value in model.graph.input}
    for name, shape in others:
        dtype = helper.tensor_dtype_to_np_dtype(types[name])
        feed[name] = np.full(shape, 0 if dtype.kind == "f" else SAMPLE_RATE, dtype)
    return feed


def convert_weights_to_uint8(model, tensors):
    """Returns an equivalent model that ONNX Runtime computes exactly on every CPU.

    On x86 without VNNI it saturates pairs of uint8 x int8 products to 16 bits. Adding 128 to the
    weights and to their zero point changes no difference between them, and avoids that kernel.
    """
    model = onnx.load_from_string(model.SerializeToString())
    graph = model.graph
    signed = {w.name: w for w in graph.initializer if w.data_type == onnx.TensorProto.INT8}
    unsigned = {name for name, tensor in tensors.items() if tensor.dtype == np.uint8}
    moved = {}
    for product in graph.node:
        names = {i: name for i, name in enumerate(product.input) if name in signed}
        indices = WEIGHT_INPUTS.get(product.op_type)
        if indices and product.input[0] in unsigned and names.keys() >= set(indices):
            for index in indices:
                product.input[index] = f"{names[index]}.unsigned"
                moved[product.input[index]] = numpy_helper.to_array(signed[names[index]])
    for name, array in moved.items():
        shifted = np.asarray(array.astype(int) + 128, np.uint8)
        graph.initializer.append(numpy_helper.from_array(shifted, name))
    return model


def run_isolated_layers(model, tensors):
    """Returns nnparity's output for each node, with the node's inputs taken from `tensors`."""
    isolated = onnx.load_from_string(model.SerializeToString())
    graph = isolated.graph
    computed = {name for n in graph.node if n.op_type != "Constant" for name in n.output if name}
    feed = {value.name: tensors[value.name] for value in graph.input if value.name in tensors}
    supplied = {
        f"{name}.given": tensors[name] for n in graph.node for name in computed & {*n.input}
    }
    for consumer in graph.node:
        consumer.input[:] = [
            f"{name}.given" if name in computed else name for name in consumer.input
        ]
    for name, array in supplied.items():
        dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
        graph.input.append(helper.make_tensor_value_info(name, dtype, array.shape))
    del graph.output[:]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in sorted(computed))
    inputs = save_tensors(feed | supplied, "given.npz")
    run_cli("run", save_model(isolated, "apart.onnx"), "--input", inputs, "-o", "apart.npz")
    return load_tensors("apart.npz")


def check_rounded_layers(model, feed, dump):
    """Rounding differences propagate, so each layer is compared on identical inputs."""
    layers = run_isolated_layers(model, feed | dump)
    steps, errors = [0], [0.0]
    for name, actual in layers.items():
        expected = dump[name]
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
        if expected.dtype in (np.int8, np.uint8):
            steps.append(np.abs(actual.astype(int) - expected).max(initial=0))
            assert steps[-1] <= 1, name
        else:
            errors.append(get_relative_error(actual, expected))
            assert_close(actual, expected, name)
    return f"{len(layers)} layers alone: {max(steps)} steps in 8 bits, else {max(errors):.1e}"


def check_model(path, feed, print_result):
    model = onnx.load(path)
    reference = convert_weights_to_uint8(model, feed | run_ort(model, feed, all_tensors=True))
    expected, actual = run_ort(reference, feed), run_nnparity(path, feed)
    max_error = max(get_relative_error(actual[name], expected[name]) for name in expected)
    print_result(f"\n{Path(path).stem:28} outputs {max_error:.1e};")
    dump = run_ort(reference, feed, all_tensors=True)
    is_quantized = any(tensor.dtype in (np.int8, np.uint8) for tensor in dump.values())
    if is_quantized:
        print_result(check_rounded_layers(model, feed, dump) + ";")
    else:
        assert_all_close(actual, expected)
    report = run_compare(path, feed, dump)
    agreeing = sum(layer["state"] == "agrees" for layer in report["layers"])
    print_result(
        f"compare: {report['verdict']}, {agreeing} of {len(report['layers'])} layers agree"
    )
    assert report["verdict"] in (("match", "noise") if is_quantized else ("match",))
    assert report["findings"] == []


@pytest.fixture
def print_result(capsys, tmp_path):
    def print_uncaptured(text):
        with capsys.disabled():
            print(text, end=" ")

    yield print_uncaptured
    for file in tmp_path.iterdir():
        file.unlink()  # pytest keeps its temporary directories, and full dumps are large


@pytest.mark.hub
@pytest.mark.parametrize("name", HUB_MODELS)
def test_hub_model_matches_onnx_runtime(name, print_result):
    check_model(HUB / f"{name}.onnx", load_tensors(HUB / f"{name}.npz"), print_result)


@pytest.mark.models
@pytest.mark.parametrize("file", MANIFEST)
def test_listed_model_matches_onnx_runtime(file, print_result):
    path = ROOT / MODELS / file
    check_model(path, make_feed(onnx.load(path), MANIFEST[file]), print_result)


def test_isolated_layer_reads_supplied_tensor():
    x, other = make_noise(2, 3), make_noise(2, 3, seed=1)
    model = make_model([make_node("Relu", "x", "a"), make_node("Add", "a a", "y")], {"x": x})
    actual = run_isolated_layers(model, {"x": x, "a": other})
    assert_all_close(actual, {"a": np.maximum(x, 0), "y": 2 * other})


def test_unsigned_weights_give_exact_sums():
    x = {"x": np.full((4, 32), 255, np.uint8)}
    w = np.tile(np.int8([127, -128, 100, 5]), (32, 1))
    model = make_single_node_model(
        "MatMulInteger", x, {"w": w, "x_zero": np.uint8(1), "w_zero": np.int8(-3)}
    )
    reference = convert_weights_to_uint8(model, x)
    assert reference.graph.node[0].input == ["x", "w.unsigned", "x_zero", "w_zero.unsigned"]
    expected = {"y": (x["x"].astype(np.int32) - 1) @ (w.astype(np.int32) + 3)}
    assert_all_close(run_ort(reference, x), expected)
    assert_all_close(run_nnparity(model, x), expected)
