"""Imports a Hailo file through the C API, and returns the graph as an ONNX model."""

import ctypes
import os
from contextlib import contextmanager

import numpy as np
import onnx

from nnparity import _abi
from nnparity._library import lib
from support import load_tensors, run_cli, save_inputs, save_model

PARSED, OPTIMIZED, QUANTIZED = range(3)


@contextmanager
def create_context():
    context = ctypes.c_void_p()
    assert lib.context_new(None, ctypes.byref(context)) == 0
    try:
        yield context
    finally:
        lib.context_free(context)


def save_graph(context, status, graph):
    if status != 0:
        raise ValueError(lib.context_message(context).decode(errors="replace"))
    try:
        assert lib.graph_save(context, graph, b"imported.onnx", None) == 0
    finally:
        lib.graph_free(graph)
    return onnx.load("imported.onnx")


def import_stage(path, stage_index=-1):
    """Returns the model, the stage's label, and the number of stages."""
    graph, description = ctypes.c_void_p(), _abi.ModelDescription()
    description.size = ctypes.sizeof(description)
    with create_context() as context:
        status = lib.formats_open_model(
            context, os.fsencode(path), stage_index, ctypes.byref(description), ctypes.byref(graph)
        )
        model = save_graph(context, status, graph)
    return model, description.stage_label.decode(), description.stage_count


def import_reading(path, readings, stage_index=-1):
    """`readings` maps layer names or types to reading indices."""
    graph, count = ctypes.c_void_p(), len(readings)
    selectors = (ctypes.c_char_p * count)(*(name.encode() for name in readings))
    indices = (ctypes.c_size_t * count)(*readings.values())
    with create_context() as context:
        status = lib.formats_open_hailo_reading(
            context, os.fsencode(path), stage_index, count, selectors, indices, ctypes.byref(graph)
        )
        return save_graph(context, status, graph)


def get_attributes(node):
    def decode(value):
        if isinstance(value, list):
            return [decode(item) for item in value]
        return value.decode() if isinstance(value, bytes) else value

    return {a.name: decode(onnx.helper.get_attribute_value(a)) for a in node.attribute}


def get_final_nodes(model):
    """Maps each layer's output tensor to the node that produces it."""
    return {
        output: node
        for node in model.graph.node
        if _abi.LAYER_HELPER not in get_attributes(node)
        for output in node.output
    }


def get_layer_attributes(model, tensor_name):
    return get_attributes(get_final_nodes(model)[tensor_name])


def run_layers(model, feed):
    """Returns the output of each layer, from `nnparity run --dump`. `model` may be a path."""
    run_cli("run", save_model(model), *save_inputs(feed), "--dump", "layers.npz")
    return load_tensors("layers.npz")


def get_scales(model):
    """Maps each quantized layer's output to its scale and zero point."""
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    return {
        name: [onnx.numpy_helper.to_array(constants[operand]) for operand in node.input[1:]]
        for name, node in get_final_nodes(model).items()
        if node.op_type == "QuantizeLinear"
    }


def dequantize_layers(model, layers):
    real_values = dict(layers)
    for name, (scale, zero_point) in get_scales(model).items():
        real_values[name] = (layers[name].astype(np.float32) - zero_point) * scale
    return real_values
