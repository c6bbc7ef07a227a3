"""A reproducer keeps only the constants that conditions, shapes or indices are computed from."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

from support import (
    load_tensors,
    make_noise,
    run_cli,
    run_ort,
    save_inputs,
    save_model,
    save_tensors,
)

LOOP = """g (float[6,6] x, int64 start) => (float[6,6] y) {
    true = Constant<value = bool {1}>()
    y, last = Loop("", true, x, start) <body = body (int64 i, bool c, float[6,6] a, int64 n)
            => (bool continues, float[6,6] b, int64 next) {
        step = Constant<value = int64 {7}>()
        limit = Constant<value = int64 {23}>()
        secret = Constant<value = int64 {987654321}>()
        next = Add(n, step)
        continues = Less(n, limit)
        offset = Cast<to = 1>(secret)
        b = Add(a, offset)
    }>
}"""

BRANCHES = """g (float[6,6] x, bool flag) => (float[N,M] y) {
    y = If(flag) <then_branch = t () => (float[N,M] a) {
        k = Constant<value = int64[1] {5}>()
        zero = Constant<value = int64[1] {0}>()
        end = Neg(k)
        a = Slice(x, zero, end)
    }, else_branch = e () => (float[N,M] b) {
        k = Constant<value = int64 {987654321}>()
        offset = Cast<to = 1>(k)
        b = Add(x, offset)
    }>
}"""


def reduce_model(text, feed):
    model = parser.parse_model('<ir_version: 10, opset_import: ["" : 17]>\n' + text)
    y = run_ort(model, feed)["y"]
    dump = save_tensors({"y": (y * make_noise(*y.shape, seed=5) * 3).astype(y.dtype)}, "dump.npz")
    run_cli("reduce", save_model(model), *save_inputs(feed), "--against", dump, "-o", "bug")
    return onnx.load("bug/model.onnx").graph


def list_constants(graph):
    values = [x for tensor in graph.initializer for x in numpy_helper.to_array(tensor).flat]
    bodies = [a.g for node in graph.node for a in node.attribute if a.HasField("g")]
    return values + [value for body in bodies for value in list_constants(body)]


@pytest.mark.parametrize(
    ("text", "inputs", "expected"),
    [(LOOP, {"start": np.array(0)}, {7, 23}), (BRANCHES, {"flag": np.array(True)}, {5})],
    ids=["Loop", "If"],
)
def test_a_subgraph_keeps_only_its_counters(text, inputs, expected):
    graph = reduce_model(text, {"x": make_noise(6, 6)} | inputs)
    assert {value for value in list_constants(graph) if value > 2} == expected


@pytest.mark.parametrize("dtype", ["float", "int64"])
def test_the_values_of_one_hot_are_replaced(dtype):
    text = f"""g (int64[6] x) => ({dtype}[6,9] y)
            <int64 depth = {{9}}, {dtype}[2] v = {{123, 777}}> {{
        y = OneHot(x, depth, v)
    }}"""
    graph = reduce_model(text, {"x": np.arange(6)})
    assert not {123, 777} & set(list_constants(graph))
    (output,) = load_tensors("bug/expected.npz").values()
    assert len(np.unique(output)) == 2
