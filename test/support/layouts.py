"""Calls the layout pass and export through the C API, which exposes each value's source."""

import ctypes as c
import functools
import os
from dataclasses import dataclass, field

import onnx

from support import BUILD, assert_close, run_ort, save_model

LAYOUTS = {"nchw": 0, "nhwc": 1}
POINTER, SIZE, TEXT = c.c_void_p, c.c_size_t, c.c_char_p
SIGNATURES = {
    "context_new": (c.c_int, POINTER, POINTER),
    "context_free": (None, POINTER),
    "context_message": (TEXT, POINTER),
    "graph_load": (c.c_int, POINTER, TEXT, POINTER),
    "graph_save": (c.c_int, POINTER, POINTER, TEXT, POINTER),
    "graph_free": (None, POINTER),
    "pass_layout": (c.c_int, POINTER, POINTER, c.c_int, POINTER),
    "graph_value_count": (SIZE, POINTER),
    "graph_value": (POINTER, POINTER, SIZE),
    "value_name": (TEXT, POINTER),
    "value_source": (POINTER, POINTER),
    "value_source_axis": (SIZE, POINTER, SIZE),
}
MAX_RANK = 8


class SaveOptions(c.Structure):
    _fields_ = (("size", SIZE), ("external_above", c.c_uint64))


@functools.cache
def load_library():
    return c.CDLL(str(BUILD / "lib" / "libnnparity.so"))


def call_api(name, *arguments):
    function = getattr(load_library(), f"nnpar_{name}")
    function.restype, *function.argtypes = SIGNATURES[name]
    return function(*arguments)


@dataclass
class Translation:
    path: str
    # Maps each value name to its source value and its permutation of the source axes.
    sources: dict = field(default_factory=dict)

    def transpose_source(self, name, source_tensors):
        source, axes = self.sources[name]
        return source_tensors[source].transpose(axes[: source_tensors[source].ndim])

    def translate_feed(self, source_feed):
        return {name: self.transpose_source(name, source_feed).copy() for name in source_feed}

    def count_nodes(self, op_type):
        nodes = onnx.load(self.path, load_external_data=False).graph.node
        return sum(n.op_type == op_type for n in nodes)

    def assert_matches_source(self, actual, source_tensors, **tolerances):
        for name in actual.keys() & self.sources.keys():
            if self.sources[name][0] in source_tensors:
                assert_close(
                    actual[name], self.transpose_source(name, source_tensors), name, **tolerances
                )


def get_value_sources(graph):
    values = (
        call_api("graph_value", graph, i) for i in range(call_api("graph_value_count", graph))
    )
    return {
        call_api("value_name", value).decode(): (
            call_api("value_name", source).decode(),
            [call_api("value_source_axis", value, axis) for axis in range(MAX_RANK)],
        )
        for value in values
        if (source := call_api("value_source", value))
    }


def translate_layout(model, layout, path=None, *, external_above=0):
    """If `layout` is None, the model is only loaded and saved."""
    path = str(path or f"{layout}.onnx")
    ctx, source, translated = POINTER(), POINTER(), POINTER()
    assert call_api("context_new", None, c.byref(ctx)) == 0

    def call_checked(name, *arguments):
        if call_api(name, ctx, *arguments) != 0:
            raise ValueError(call_api("context_message", ctx).decode())

    try:
        call_checked("graph_load", os.fsencode(save_model(model)), c.byref(source))
        if layout:
            call_checked("pass_layout", source, LAYOUTS[layout], c.byref(translated))
        options = SaveOptions(c.sizeof(SaveOptions), external_above)
        call_checked("graph_save", translated or source, os.fsencode(path), c.byref(options))
        return Translation(path, get_value_sources(translated or source))
    finally:
        call_api("graph_free", translated)
        call_api("graph_free", source)
        call_api("context_free", ctx)


def translate_and_verify(model, layout, feed):
    """Asserts that the translation passes onnx.checker and computes the same outputs."""
    expected = run_ort(model, feed)
    translated = translate_layout(model, layout)
    # The full check cannot infer shapes in a function that contains a non-standard operator.
    domains = {opset.domain for opset in onnx.load(translated.path).opset_import}
    onnx.checker.check_model(translated.path, full_check="com.microsoft" not in domains)
    actual = run_ort(translated.path, translated.translate_feed(feed))
    assert list(actual) == list(expected)
    assert actual.keys() <= translated.sources.keys()
    translated.assert_matches_source(actual, expected)
    return translated


def list_graph_io(path):
    graph = onnx.load(path, load_external_data=False).graph
    constants = {tensor.name for tensor in graph.initializer}
    return [
        *(value_info for value_info in graph.input if value_info.name not in constants),
        *graph.output,
    ]


def get_io_shapes(path):
    dims = {
        value_info.name: value_info.type.tensor_type.shape.dim for value_info in list_graph_io(path)
    }
    return {name: [d.dim_param or d.dim_value for d in dims[name]] for name in dims}
