"""Tests the data movement, axis, matrix product and activation rewrites against ONNX Runtime."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import (
    BUILD,
    CASES,
    assert_all_close,
    make_model,
    make_node,
    make_noise,
    run_cli,
    run_command,
    run_compare,
    run_ort,
    save_model,
)

CASE_COUNT = 15
TOOL = BUILD / "tools" / "apply_rewrite"


def apply_rewrite(model, name, *options):
    """Return the rewritten model and the tool's stdout."""
    result = run_command(TOOL, save_model(model), name, "new.onnx", *options)
    rewritten = onnx.load("new.onnx")
    if all(output.type.tensor_type.HasField("shape") for output in model.graph.output):
        onnx.checker.check_model(rewritten, full_check=True)
    return rewritten, result.stdout


class Case:
    """A random node with input "x", whose operands are attributes or inputs per its opset."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.opset = self.pick_one(9, 11, 13, 18, 20)
        self.dtype = self.pick_one(np.float32, np.float32, np.float16)
        self.shape = [self.pick_one(2, 3, 4, 5) for _ in range(self.pick_one(2, 3, 4, 4))]
        self.is_dynamic = self.pick_one(False, True)
        self.weights, self.attributes, self.prefix_nodes = {}, {}, []

    def pick_one(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def draw_axes(self, min_axis=0, rank=None):
        rank = rank or len(self.shape)
        chosen = self.rng.permutation(range(min_axis, rank))[: self.pick_one(1, 2)]
        return [int(a) - rank * (self.opset >= 11) * self.pick_one(0, 1) for a in chosen]

    def draw_floats(self, *shape):
        return self.rng.standard_normal(shape).astype(self.dtype)

    def set_list_operand(self, name, values, input_opset):
        if self.opset < input_opset:
            self.attributes[name] = values
        else:
            self.weights[name] = np.int64(values)

    def build_model(self, op):
        x = self.draw_floats(*self.shape) * self.dtype(3)
        source = self.prefix_nodes[-1].output[0] if self.prefix_nodes else "x"
        nodes = [*self.prefix_nodes, make_node(op, [source, *self.weights], "y", **self.attributes)]
        model = make_model(nodes, {"x": x}, self.weights, opset=self.opset)
        if self.is_dynamic:
            model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
            del model.graph.value_info[:]
            for dim in model.graph.output[0].type.tensor_type.shape.dim:
                dim.Clear()
        return model, {"x": x}


def draw_roll(case):
    axis = case.draw_axes(int(case.is_dynamic))[0]
    case.attributes["axis"], case.weights["i"] = axis, np.roll(np.arange(case.shape[axis]), 1)
    return "Gather"


def draw_gather(case):
    axis = case.draw_axes(int(case.is_dynamic))[0]
    size = case.pick_one((), (4,), (2, 3))
    case.attributes["axis"] = axis
    case.weights["i"] = np.int32(case.rng.integers(-case.shape[axis], case.shape[axis], size))
    case.dtype = case.pick_one(np.float32, np.int32)
    return "Gather"


def draw_tile(case):
    case.weights["r"] = np.int64(
        [case.pick_one(1, 2, 3) for _ in case.shape[1:]] + [case.pick_one(2, 16, 35)]
    )
    return "Tile"


def draw_expand(case):
    target_shape = [1, *case.shape[1:]]
    case.shape[-1] = 1
    case.weights["s"] = np.int64(case.pick_one(target_shape, target_shape[1:], [2, *target_shape]))
    return "Expand"


def draw_squeeze(case):
    op = case.pick_one("Squeeze", "Unsqueeze")
    axes = case.draw_axes(1)
    for axis in axes * (op == "Squeeze"):
        case.shape[axis] = 1
    case.set_list_operand("axes", [a % len(case.shape) for a in axes], 13)
    return op


def draw_softmax(case, ops=("Softmax", "LogSoftmax", "Hardmax")):
    case.shape = [*case.shape, 3]
    if case.pick_one(True, True, False):
        case.attributes["axis"] = case.pick_one(
            *range(case.is_dynamic, len(case.shape) - 1), *[-1] * (case.opset >= 11)
        )
    op = case.pick_one(*ops)
    case.dtype = np.float32
    return op


def draw_reduction(case, ops, min_axis):
    op = "Reduce" + case.pick_one(*ops.split())
    case.shape = [*case.shape[:3], 3]
    case.dtype = np.float32
    axes = case.draw_axes(min_axis)
    case.set_list_operand("axes", axes, 13 if op == "ReduceSum" else 18)
    case.attributes["keepdims"] = case.pick_one(0, 1) if len(axes) > 1 else 0
    return op


def draw_gemm(case):
    case.dtype, trans_a = np.float32, case.pick_one(0, 0, 1)
    case.is_dynamic &= not trans_a
    case.shape = case.shape[:2] if trans_a else case.shape
    rows, inputs = case.shape[::-1] if trans_a else (case.shape[0], int(np.prod(case.shape[1:])))
    case.prefix_nodes = [make_node("Flatten", "x", "f")] * (len(case.shape) > 2)
    case.attributes = {
        "transA": trans_a,
        "transB": case.pick_one(0, 1),
        "alpha": 0.5,
        "beta": case.pick_one(1.0, -2.0),
    }
    case.weights["w"] = case.draw_floats(*[inputs, 3][:: 1 - 2 * case.attributes["transB"]])
    if case.opset < 11 or case.pick_one(True, True, False):
        case.weights["c"] = case.draw_floats(
            *case.pick_one((3,), (1, 3), (1,), (1, 1) if case.is_dynamic else (rows, 3))
        )
    return "Gemm"


def draw_slice(case):
    case.set_list_operand("starts", [case.pick_one(1, -2), 1], 10)
    case.set_list_operand("ends", [99, case.pick_one(2, 2**31)], 10)
    case.set_list_operand("axes", [len(case.shape) - 1, 0], 10)
    if case.opset >= 10:
        case.weights["steps"] = np.int64([case.pick_one(1, 2), 1])
    return "Slice"


def draw_depth_to_space(case):
    case.opset, size = max(case.opset, 11), case.pick_one(2, 3)
    case.dtype, case.shape = np.float32, [2, size * size * case.pick_one(1, 2, 3), 3, 2]
    case.attributes = {"blocksize": size, "mode": case.pick_one("DCR", "CRD")}
    return "DepthToSpace"


def draw_flatten(case):
    case.shape = [*case.shape, 3]
    if case.pick_one(True, False):
        case.attributes["axis"] = case.pick_one(0, 1, 2)
        return "Flatten"
    case.weights["s"] = np.int64(case.pick_one([0, -1], [0, case.shape[1], -1], [-1]))
    return "Reshape"


ALL_REDUCTIONS = "L1 L2 LogSumExp Max Mean Min Prod Sum SumSquare"
GENERATORS = {
    "roll-as-slices": draw_roll,
    "gather-as-slices": draw_gather,
    "tile-as-concat": draw_tile,
    "expand-as-concat": draw_expand,
    "squeeze-as-reshape": draw_squeeze,
    "softmax-last-axis": draw_softmax,
    "softmax-channel-axis": draw_softmax,
    "softmax-decomposed": lambda case: draw_softmax(case, ("Softmax", "LogSoftmax")),
    "reduce-as-pool": lambda case: draw_reduction(case, "Max Mean Min Sum", 2),
    "reduce-as-matmul": lambda case: draw_reduction(case, "Mean Sum", 1),
    "reduce-moved-axis": lambda case: draw_reduction(case, ALL_REDUCTIONS, 0),
    "reduce-height-axis": lambda case: draw_reduction(case, ALL_REDUCTIONS, 0),
    "gemm-as-conv": draw_gemm,
    "gemm-plain-weights": draw_gemm,
    "slice-per-axis": draw_slice,
    "depth-to-space-other-mode": draw_depth_to_space,
    "flatten-explicit-order": draw_flatten,
}


def assert_rewritten(name, op, case):
    model, feed = case.build_model(op)
    rewritten, output_text = apply_rewrite(model, name)
    assert f"({name})" in output_text, onnx.printer.to_text(model) + output_text
    assert_all_close(run_ort(rewritten, feed), run_ort(model, feed))
    return [n.op_type for n in rewritten.graph.node]


@pytest.mark.parametrize("name", GENERATORS)
def test_rewrite_preserves_values_of_random_nodes(name):
    for seed in range(CASE_COUNT):
        case = Case([seed, len(name)])
        assert_rewritten(name, GENERATORS[name](case), case)


ACTIVATIONS = [
    ("Relu", {}), ("Sigmoid", {}), ("Tanh", {}), ("Softplus", {}), ("Softsign", {}), ("Mish", {}),
    ("HardSwish", {}), ("HardSigmoid", {"alpha": 0.3, "beta": 0.4}), ("LeakyRelu", {"alpha": 1.5}),
    ("Elu", {"alpha": 0.7}), ("Celu", {"alpha": 2.0}), ("Selu", {}), ("Gelu", {}), ("PRelu", {}),
    ("Gelu", {"approximate": "tanh"}), ("Clip", {}), ("Clip", {"min": -1.0, "max": 2.0}),
]  # fmt: skip


@pytest.mark.parametrize(("op", "attributes"), ACTIVATIONS)
def test_activations(op, attributes):
    case = Case(0)
    case.dtype, case.attributes, case.opset = (
        np.float32,
        attributes,
        9 if "min" in attributes else 20,
    )
    if op in ("PRelu", "Clip") and not attributes:
        case.weights["k"] = case.draw_floats(case.shape[-1]) if op == "PRelu" else np.float32(-0.5)
    assert op not in assert_rewritten("activation-decomposed", op, case)


@pytest.mark.parametrize("options", [[], ["nhwc"]])
def test_output_keeps_the_axis_that_was_squeezed(options):
    model = onnx.load(CASES / "squeeze_heads.onnx")
    rewritten, output_text = apply_rewrite(model, "squeeze-to-host", *options)
    assert not {"Squeeze", "Unsqueeze"} & {n.op_type for n in rewritten.graph.node}
    assert "the host reshapes it to <batch_size>x16x16" in output_text
    if "nhwc" not in options:
        feed = {"input": make_noise(3, 1, 64, 64)}
        expected = run_ort(model, feed)
        assert_all_close(run_ort(rewritten, feed), expected | {"a": expected["a"][:, None]})


def test_axis_is_kept_through_other_operators():
    nodes = [
        make_node("Squeeze", "x one", "a"),
        make_node("Squeeze", "z one", "b"),
        make_node("Mul", "a k", "c"),
        make_node("Add", "c b", "d"),
        make_node("Concat", "d a", "e", axis=1),
        make_node("Softmax", "e", "y", axis=-2),
        make_node("Unsqueeze", "w one", "v"),
    ]
    feed = {"x": make_noise(2, 1, 3, 4), "z": make_noise(2, 1, 3, 4, seed=1), "w": make_noise(2, 3)}
    model = make_model(nodes, feed, {"one": np.int64([1]), "k": make_noise(2, 1, 4)})
    rewritten, _ = apply_rewrite(model, "squeeze-to-host")
    expected = run_ort(model, feed)
    assert_all_close(
        run_ort(rewritten, feed), {"y": expected["y"][:, None], "v": expected["v"][:, 0]}
    )


@pytest.mark.parametrize(
    ("name", "nodes", "reason"),
    [
        ("roll-as-slices", [make_node("Gather", "x i", "y", axis=2)], "not a cyclic shift"),
        ("gather-as-slices", [make_node("Gather", "x n", "y")], "not constant"),
        ("tile-as-concat", [make_node("Tile", "x n", "y")], "is data-dependent"),
        (
            "squeeze-to-host",
            [make_node("Squeeze", "x", "s"), make_node("Transpose", "s", "y")],
            "Transpose",
        ),
        ("reduce-as-pool", [make_node("ReduceMax", "x", "y", axes=[1])], "only spatial axes"),
    ],
)
def test_skipped_rewrite_reports_reason(name, nodes, reason):
    feed = {"x": make_noise(1, 3, 4), "n": np.int64([0, 0, 0])}
    model = make_model(nodes, feed, {"i": np.int64([3, 1, 0])})
    _, output_text = apply_rewrite(model, name)
    assert reason in output_text


MEAN, STD = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
INPUT_TRANSFORMS = {
    "exchanged": lambda x: x[:, ::-1],
    "normalized": lambda x: (x - MEAN) / STD,
    "scaled": lambda x: x * np.float32(255),
    "fitted": lambda x: x[:, ::-1] * STD * np.float32(7) + MEAN / np.float32(3),
    "channels-last": lambda x: x.transpose(0, 2, 3, 1).reshape(x.shape),
    "misread": lambda x: x.reshape(-1, 12, 10, 3).transpose(0, 3, 1, 2),
}


@pytest.mark.parametrize("first", ["plain", "padded", "pooled"])
@pytest.mark.parametrize("transform", INPUT_TRANSFORMS)
def test_input_fault_is_compensated(transform, first):
    def make_target_feed(x):
        return {"x": np.ascontiguousarray(INPUT_TRANSFORMS[transform](x))}

    nodes = [make_node("AveragePool", "x", "p", kernel_shape=[2, 2])] * (first == "pooled")
    nodes += [
        make_node("Conv", ["p" if nodes else "x", "w"], "y", pads=[int(first == "padded")] * 4)
    ]
    model = make_model(nodes, {"x": ["batch", 3, 12, 10]}, {"w": make_noise(4, 3, 3, 3)})
    x = make_noise(1, 3, 12, 10)
    report = run_compare(
        model, {"x": x}, make_target_feed(x) | run_ort(model, make_target_feed(x), all_tensors=True)
    )
    Path("report.json").write_text(json.dumps(report))
    run_cli("convert", "model.onnx", "--fix", "report.json", "-o", "new.onnx")
    other = make_noise(2, 3, 12, 10)
    assert_all_close(run_ort("new.onnx", make_target_feed(other)), run_ort(model, {"x": other}))
    if first != "pooled" and report["cause"]["kind"] != "input.layout":
        shifts = first == "padded" and transform in ("normalized", "fitted")
        assert [n.op_type for n in onnx.load("new.onnx").graph.node] == ["Add"] * shifts + ["Conv"]


@pytest.mark.parametrize(("side", "op_type"), [(255, "AveragePool"), (256, "ReduceSum")])
def test_float16_sum_becomes_a_pool_only_if_its_count_fits(side, op_type):
    x = np.zeros((1, 1, side, side), np.float16)
    model = make_model(
        [make_node("ReduceSum", "x axes", "y")], {"x": x}, {"axes": np.array([2, 3])}
    )
    rewritten, output_text = apply_rewrite(model, "reduce-as-pool")
    assert rewritten.graph.node[0].op_type == op_type
    assert ("overflows float16" in output_text) == (op_type == "ReduceSum")
