"""Tests unusual operands: ONNX Runtime deviations, invalid nodes and matching cases.

The expected values of deviations are computed by hand from the specification.
"""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from support import (
    assert_close,
    assert_matches_ort,
    get_error_message,
    make_model,
    make_node,
    make_noise,
    run_compare,
    run_nnparity,
    run_ort,
    save_inputs,
    save_model,
)

MS = {"domain": "com.microsoft"}
f32, u8, i8, i64 = np.float32, np.uint8, np.int8, np.int64


def make_case(op, *operands, outputs="y", version=21, **attributes):
    """Return a one-node model and its feed. Operands after the first are weights or None."""
    names = ["" if operand is None else f"x{i}" for i, operand in enumerate(operands)]
    weights = {name: w for name, w in zip(names, operands, strict=True) if name}
    feed = {"x0": np.asarray(weights.pop("x0"))}
    return make_model(
        [make_node(op, names, outputs, **attributes)], feed, weights, opset=version
    ), feed


def make_chain_case(x, *nodes, **weights):
    return make_model(nodes, {"x": x}, weights), {"x": x}


def make_body(nodes, inputs, outputs):
    """`inputs` maps the names of scalars to their types. Outputs are undeclared."""
    inputs = [helper.make_tensor_value_info(name, dtype, []) for name, dtype in inputs.items()]
    return helper.make_graph(nodes, "body", inputs, [onnx.ValueInfoProto(name=n) for n in outputs])


def make_zero_trip_loop(*nodes):
    """Return a zero-trip Loop with scan output `o`. Its body bypasses ONNX shape inference."""
    model, feed = make_chain_case(
        make_noise(2, 3), make_node("Loop", "n yes", "y"), n=i64(0), yes=np.array(True)
    )
    graph = make_body([*nodes, make_node("Identity", "c", "go")], LOOP_INPUTS, ["go", "o"])
    model.graph.node[0].attribute.append(helper.make_attribute("body", graph))
    return model, feed


LOOP_INPUTS = {"i": TensorProto.INT64, "c": TensorProto.BOOL}
STOPPING_BODY = make_body(
    [make_node("Less", "i i", "go"), make_node("Identity", "i", "o")], LOOP_INPUTS, ["go", "o"]
)
QPARAMS = f32(0.1), u8(3)
QUERY, KEYS = np.zeros((1, 1, 1, 1), f32), np.zeros((1, 1, 3, 1), f32)
VALUES = f32([3, 6, 12]).reshape(KEYS.shape)
ONE = np.ones((1, 1, 1), f32)

DEVIATIONS = {
    "no condition": (i64([0, 1, 2]), make_case("Loop", i64(3), None, body=STOPPING_BODY)),
    "negative index": (
        f32([[0, 0, 0]]),
        make_case("OneHot", i64([-1]), i64(3), f32([0, 1]), version=9),
    ),
    "no alpha": (
        ONE[None] * 2,
        make_case("RNN", ONE * 2, ONE, ONE, hidden_size=1, activations=["Affine"]),
    ),
    "axis of length 1": (
        f32([[[[-1, -1], [1, -1]]]]),
        make_case("AffineGrid", np.eye(2, 3, dtype=f32)[None], i64([1, 1, 1, 2]), align_corners=1),
    ),
    "mask of zeros": (
        np.ones(3, bool),
        make_case("Dropout", make_noise(3), outputs="y mask", version=11),
    ),
    "one coordinate for a scalar": (np.zeros((0, 1), i64), make_case("NonZero", f32(1))),
    "keepdims": (
        i64([1, 3]),
        make_chain_case(
            make_noise(2, 3),
            make_node("SplitToSequence", "x one", "parts", keepdims=0),
            make_node("SequenceAt", "parts one", "part"),
            make_node("Shape", "part", "y"),
            one=i64(1),
        ),
    ),
    "output_shape": (
        f32([[[[0, 0, 0, 0], [0, 7, 0, 0]]]]),
        make_case(
            "MaxUnpool", ONE[None] * 7, i64([[[[3]]]]), i64([1, 1, 2, 4]), kernel_shape=[2, 2]
        ),
    ),
    "zero variance": (
        f32([[[[-1, 1]], [[0, 0]]]]),
        make_case("MeanVarianceNormalization", f32([[[[1, 3]], [[5, 5]]]]), version=13),
    ),
    "negative pad": (
        ONE[None] * 3,
        make_case(
            "FusedConv",
            f32([[[[1, 2, 3, 4, 5]]]]),
            ONE[None] * 3,
            strides=[1, 5],
            auto_pad="SAME_UPPER",
            activation="Relu",
            **MS,
        ),
    ),
}

INVALID_NODES = {
    "'directions' is not supported at opset 21": make_case(
        "Scan",
        make_noise(3),
        num_scan_inputs=1,
        directions=[1],
        body=make_body([make_node("Neg", "a", "b")], {"a": TensorProto.FLOAT}, "b"),
    ),
    "requires input y_scale": make_case(
        "QGemm", u8([[1]]), *QPARAMS, u8([[1]]), *QPARAMS, None, None, u8(3), **MS
    ),
    "requires 2": make_case(
        "QuantizeLinear", make_noise(4), f32([1]), u8([0]), axis=0, block_size=2
    ),
    "same bit width": make_case("BitCast", u8([255]), version=26, to=TensorProto.INT4),
    "float32": make_chain_case(
        i64([1]),
        make_node("SequenceConstruct", "x", "s"),
        make_node("SequenceAt", "s at", "y"),
        at=f32(0.7),
    ),
    "int64; expected the dtype of input_sequence, float32": make_chain_case(
        i64([1]),
        make_node("SequenceEmpty", "", "e", dtype=TensorProto.FLOAT),
        make_node("SequenceInsert", "e x", "s"),
        make_node("SequenceLength", "s", "y"),
    ),
    "int64; expected the dtype of input_sequence, uint8": make_chain_case(
        i64([1]),
        make_node("SequenceConstruct", "w", "e"),
        make_node("SequenceInsert", "e x", "s"),
        make_node("SequenceLength", "s", "y"),
        w=u8([1]),
    ),
    "declare the dtype on the corresponding output": make_zero_trip_loop(
        make_node("SequenceConstruct", "i", "s"), make_node("SequenceAt", "s i", "o")
    ),
    "AttributeType 1, expected 2 The model is not valid ONNX": make_case(
        "Softmax", make_noise(2, 3), axis=1.0
    ),
}

QUANTIZED_IMAGE = np.random.default_rng(0).integers(0, 256, (1, 2, 5, 5), u8)
MATCHING_CASES = {
    "is_causal with nonpad_kv_seqlen": make_case(
        "Attention", QUERY, KEYS, VALUES, None, None, None, i64([3]), version=24, is_causal=1
    ),
    "softcap with a mask": make_case(
        "Attention", QUERY, KEYS, VALUES, version=23, is_causal=1, softcap=2.0
    ),
    "a fully masked query": make_case(
        "Attention", QUERY, KEYS, VALUES, np.zeros((1, 3), bool), version=23
    ),
    "a shift by more than the width": make_case(
        "BitShift", np.uint32([1]), np.uint32([33]), direction="LEFT"
    ),
    "softmax's default axis": make_case(
        "QLinearSoftmax",
        u8([[[10, 20], [30, 40]]]),
        f32(0.02),
        u8(3),
        f32(1 / 256),
        u8(0),
        opset=11,
        **MS,
    ),
    "an overhanging window": make_case(
        "QLinearAveragePool",
        QUANTIZED_IMAGE,
        *QPARAMS,
        f32(0.1013),
        u8(3),
        kernel_shape=[2, 2],
        strides=[2, 2],
        ceil_mode=1,
        count_include_pad=1,
        **MS,
    ),
    "one flag for all keys": make_case(
        "Attention",
        make_noise(2, 3, 4),
        make_noise(4, 12),
        make_noise(12),
        np.int32([[1], [0]]),
        num_heads=2,
        **MS,
    ),
    "ScaledTanh": make_case(
        "FusedGemm",
        make_noise(2, 3),
        make_noise(3, 2),
        activation="ScaledTanh",
        activation_alpha=3.0,
        activation_beta=0.5,
        **MS,
    ),
}


@pytest.mark.parametrize("expected_text", DEVIATIONS)
def test_onnx_runtime_deviation_has_note(expected_text):
    expected, (model, feed) = DEVIATIONS[expected_text]
    assert_close(run_nnparity(model, feed)[model.graph.output[-1].name], expected)
    (finding,) = run_compare(model, feed, run_ort(model, feed))["findings"]
    assert expected_text in finding["runtime_note"]


@pytest.mark.parametrize("expected_text", INVALID_NODES)
def test_invalid_node_is_rejected(expected_text):
    model, feed = INVALID_NODES[expected_text]
    assert expected_text in " ".join(
        get_error_message("run", save_model(model), *save_inputs(feed)).split()
    )


@pytest.mark.parametrize("name", MATCHING_CASES)
def test_edge_case_matches_onnx_runtime(name):
    assert_matches_ort(*MATCHING_CASES[name])


@pytest.mark.parametrize(
    ("weight", "has_note"), [(i8(127), True), (i8(-65), True), (i8(-64), False), (u8(127), False)]
)
@pytest.mark.parametrize(
    "op", ["ConvInteger", "MatMulInteger", "QLinearConv", "QLinearMatMul", "QGemm"]
)
def test_products_that_can_saturate_get_a_note(op, weight, has_note):
    """ONNX Runtime's saturation depends on the CPU, so the dump is synthetic."""
    shapes = ((1, 2, 1), (1, 2, 1)) if "Conv" in op else ((1, 2), (2, 1))
    x, w = np.full(shapes[0], 255, u8), np.full(shapes[1], weight)
    operands, expected = [x, w], 2 * 255 * int(weight)
    if op.startswith("Q"):
        bias = [None] if op == "QGemm" else []
        operands = [x, f32(1), u8(0), w, f32(1), weight.dtype.type(0), *bias, f32(1024), u8(128)]
        expected = round(expected / 1024) + 128
    model, feed = make_case(op, *operands, **(MS if op == "QGemm" else {}))
    y = run_nnparity(model, feed)["y"]
    assert y.item() == expected
    (finding,) = run_compare(model, feed, {"y": y // 2})["findings"]
    assert ("VNNI" in (finding["runtime_note"] or "")) == has_note


@pytest.mark.parametrize(("source", "expected"), [("i", i64([])), ("x", np.zeros((0, 2, 3), f32))])
def test_zero_trip_loop_infers_undeclared_body_outputs(source, expected):
    assert_close(
        run_nnparity(*make_zero_trip_loop(make_node("Identity", source, "o")))["y"], expected
    )
