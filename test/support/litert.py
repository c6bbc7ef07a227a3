"""Compares each imported layer with LiteRT's reference kernels, given LiteRT's inputs to it."""

import subprocess
from collections import namedtuple

import numpy as np
from onnx import helper

import nnparity
from support import BUILD, ROOT

PYTHON = BUILD / "toolchains" / "litert" / "bin" / "python"
FLOAT_TOLERANCE = 1e-4
Layer = namedtuple("Layer", "name type dtype error")


def run_litert(path, feed=None, resolver="BUILTIN_REF"):
    """Returns all tensors, or None if LiteRT cannot run the model."""
    archives = ["litert_input.npz", "litert.npz"] if feed else ["litert.npz"]
    if feed:
        np.savez(archives[0], **feed)
    command = [PYTHON, ROOT / "test" / "toolchains" / "litert_run.py", resolver, path, *archives]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode in (0, 3), result.stderr
    if result.returncode:
        return None
    with np.load("litert.npz") as archive:
        return {name: split_complex(tensor) for name, tensor in archive.items()}


def split_complex(tensor):
    return np.stack([tensor.real, tensor.imag], -1) if tensor.dtype.kind == "c" else tensor


def isolate_layers(model, tensors):
    """Makes each layer read `tensors`. Returns the feed, and the layer type of each new output."""
    graph = model.graph
    nodes = [node for node in graph.node if node.domain != "nnparity.skipped"]
    constants = {constant.name for constant in graph.initializer}
    feed, layer_types = {}, {}
    for node in nodes:
        for index, name in enumerate(node.input):
            if name in tensors and name not in constants:
                node.input[index] = f"{name}#input"
                feed[node.input[index]] = tensors[name]
        if node.output[0] in tensors:
            (attribute,) = (item for item in node.attribute if item.name == "__layer_type")
            layer_types[node.output[0]] = attribute.s.decode()
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feed.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in layer_types]
    graph.CopyFrom(helper.make_graph(nodes, "layers", inputs, outputs, graph.initializer))
    return feed, layer_types


def measure_error(actual, expected):
    """In steps for integers. For floats, relative to the largest magnitude if that exceeds 1."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    is_equal = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    error = np.abs(actual[~is_equal].astype(float) - expected[~is_equal]).max(initial=0)
    if expected.dtype.kind != "f":
        return error
    return error / np.abs(expected[np.isfinite(expected)]).max(initial=1)


def measure_layers(path, tensors):
    """Returns a Layer for each layer that was not skipped."""
    model = nnparity.Model(path).to_onnx()
    feed, layer_types = isolate_layers(model, tensors)
    outputs = nnparity.run(model, feed, threads=1) if layer_types else {}
    return [
        Layer(name, layer_type, tensors[name].dtype, measure_error(outputs[name], tensors[name]))
        for name, layer_type in layer_types.items()
    ]


def get_tolerance(dtype):
    """Only integers of 8 and 16 bits are quantized."""
    return FLOAT_TOLERANCE if dtype.kind == "f" else int(dtype.kind != "b" and dtype.itemsize <= 2)
