"""Tests operators added or changed in opsets 28 and 29 against onnx.reference or NumPy."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

from support import (
    assert_all_close,
    assert_close,
    get_error_message,
    make_model,
    make_node,
    make_noise,
    make_single_node_model,
    run_compare,
    run_json_report,
    run_nnparity,
    run_ort,
    save_inputs,
    save_model,
)

OPSET = 29
INF, NAN = np.inf, np.nan
INTEGER_TYPES = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint64]


def assert_outputs(model, feed, expected, **limits):
    """Check the outputs in both tiers, and the inferred shapes."""
    for options in ([], ["--exact"]):
        assert_all_close(run_nnparity(model, feed, *options), expected, **limits)
    for output in model.graph.output:
        output.ClearField("type")
    shapes = [output["shape"] for output in run_json_report("info", save_model(model))["outputs"]]
    assert shapes == [list(array.shape) for array in expected.values()]


def assert_matches_reference(op_type, feed, weights=None, **attributes):
    model = make_single_node_model(op_type, feed, weights, opset=OPSET, **attributes)
    evaluator = ReferenceEvaluator(model)
    with np.errstate(all="ignore"):
        outputs = map(np.asarray, evaluator.run(None, feed))
    expected = dict(zip(evaluator.output_names, outputs, strict=True))
    assert_outputs(model, feed, expected)
    return expected


def get_error(op_type, feed, weights=None, opset=OPSET, **attributes):
    model = make_single_node_model(op_type, feed, weights, opset=opset, **attributes)
    return " ".join(get_error_message("run", save_model(model), *save_inputs(feed)).split())


def draw_integers(limit, *shape, dtype=np.uint8):
    return np.random.default_rng(shape).integers(0, limit, shape, dtype)


def test_newest_onnx_opset_is_tested():
    """On failure, compare the new opset's schemas with their previous versions."""
    assert onnx.defs.onnx_opset_version() == OPSET


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("op_type", "function"), [("Log1p", np.log1p), ("Expm1", np.expm1)])
def test_log1p_and_expm1_keep_small_values(op_type, function, dtype):
    feed = {"x": np.array([1e-8, -1e-30, -0.0, -1, -2, 3, INF, -INF, NAN], dtype)}
    actual = run_nnparity(make_single_node_model(op_type, feed, opset=OPSET), feed)["y"]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(actual, function(feed["x"]), rtol=1e-6)
    assert np.signbit(actual[2])


@pytest.mark.parametrize("axis", [0, -1])
def test_log_cum_sum_exp_is_stable(axis):
    x = np.float32([[-INF, -INF, 1000, 1000], [INF, INF, -INF, 1], [1, NAN, INF, 2], [-900] * 4])
    with np.errstate(all="ignore"):
        expected = np.logaddexp.accumulate(x, axis)
    model = make_single_node_model("LogCumSumExp", {"x": x}, opset=OPSET, axis=axis)
    assert_outputs(model, {"x": x}, {"y": expected}, relative=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [("SwiGLU", {}), ("SwiGLU", {"alpha": 1.7}), ("GeGLU", {}), ("GeGLU", {"approximate": "tanh"})],
)
def test_gated_activations(op_type, attributes, dtype):
    feed = {"a": 3 * make_noise(3, 70).astype(dtype), "b": make_noise(3, 70, seed=1).astype(dtype)}
    assert_matches_reference(op_type, feed, **attributes)


@pytest.mark.parametrize("dtype", INTEGER_TYPES[:4])
@pytest.mark.parametrize("direction", ["LEFT", "RIGHT"])
def test_signed_bit_shift(direction, dtype):
    limits = np.iinfo(dtype)
    x = np.array([[limits.min], [-5], [0], [5], [limits.max]], dtype)
    counts = np.array([limits.min, -1, 0, 1, limits.bits - 1, limits.bits, 64, 127], dtype)
    assert_matches_reference("BitShift", {"x": x, "counts": counts}, direction=direction)


def test_floating_mod_has_the_sign_of_the_divisor():
    values = np.float32([0, -0.0, 2, -2, 5.5, -5.5, INF, -INF, NAN])
    feed = {"a": values[:, None], "b": values}
    actual = run_nnparity(make_single_node_model("Mod", feed, opset=28), feed)["y"]
    with np.errstate(all="ignore"):
        expected = np.mod(feed["a"], feed["b"])
    np.testing.assert_array_equal(actual, expected)
    assert (np.signbit(actual) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.parametrize("attributes", [{}, {"mode": "DCR"}, {"mode": "CRD"}])
def test_space_to_depth_modes(attributes):
    assert_matches_reference(
        "SpaceToDepth", {"x": make_noise(2, 3, 4, 6)}, blocksize=2, **attributes
    )


@pytest.mark.parametrize("shape", [(4,), (3, 4), (2, 3, 4), (2, 0, 4), (2, 1, 3, 4)])
@pytest.mark.parametrize(("trans_a", "trans_b"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_gemm_takes_any_rank(shape, trans_a, trans_b):
    a, b, c = make_noise(*shape), make_noise(4, 5), make_noise(*shape[-2:-1], 5)
    feed = {"a": a.swapaxes(-1, -2).copy() if trans_a and a.ndim > 1 else a}
    weights = {"b": b.T.copy() if trans_b else b, "c": c}
    attributes = {"transA": trans_a, "transB": trans_b, "alpha": 0.5, "beta": 2.0}
    model = make_single_node_model("Gemm", feed, weights, opset=OPSET, **attributes)
    assert_outputs(model, feed, {"y": 0.5 * a @ b + 2 * c})


def test_gemm_takes_only_matrices_before_opset_29():
    assert "2x3x4" in get_error("Gemm", {"a": make_noise(2, 3, 4), "b": make_noise(4, 5)}, opset=28)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("trans_b", [0, 1])
@pytest.mark.parametrize(("row_count", "k"), [(9, 4), (0, 4), (3, 0)])
def test_grouped_matmul(row_count, k, trans_b, dtype):
    x, weights, bias = (
        make_noise(*shape).astype(dtype) for shape in [(row_count, k), (5, k, 6), (5, 6)]
    )
    indices = draw_integers(4, row_count, 3, dtype=np.int32)
    feed = {"x": x, "w": weights.swapaxes(1, 2).copy() if trans_b else weights}
    feed |= {"indices": indices, "bias": bias}
    expected = np.einsum("mk,mskn->msn", x, weights[indices]) + bias[indices]
    model = make_single_node_model("GroupedMatMul", feed, opset=OPSET, transB=trans_b)
    assert_outputs(model, feed, {"y": expected})


@pytest.mark.parametrize("dtype", INTEGER_TYPES)
def test_scatter_mean_of_integers_is_exact_and_rounds_down(dtype):
    min_value, max_value = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    groups = [
        [max_value, max_value, max_value - 1],
        [min_value, min_value + 1, min_value + 1],
        [min_value, max_value, 1],
    ]
    feed = {
        "x": np.array([group[0] for group in groups] + [7], dtype),
        "indices": np.int32([0, 0, 1, -3, 2, 2]),
        "updates": np.array([value for group in groups for value in group[1:]], dtype),
    }
    expected = np.array([sum(group) // 3 for group in groups] + [7], dtype)
    model = make_single_node_model("ScatterElements", feed, opset=OPSET, reduction="mean")
    assert_outputs(model, feed, {"y": expected})


def test_scatter_mean_of_floats():
    feed = {
        "x": make_noise(4, 3),
        "indices": np.int32([[0], [2], [-4]]),
        "updates": make_noise(3, 3),
    }
    feed["updates"][:, :2] = [[INF, INF], [1, NAN], [-INF, 1]]
    assert_matches_reference("ScatterND", feed, reduction="mean")


def test_gather_nd_takes_int32_indices():
    assert_matches_reference(
        "GatherND", {"x": make_noise(3, 4, 2), "i": np.int32([[0, -1], [2, 1]])}
    )


@pytest.mark.parametrize("attributes", [{}, {"epsilon": 0.5}, {"epsilon": 0.1, "axes": [-1]}])
def test_mean_variance_normalization_adds_epsilon_to_the_deviation(attributes):
    x, axes = make_noise(2, 3, 4, 5), tuple(attributes.get("axes", (0, 2, 3)))
    deviation = x.std(axes, keepdims=True) + attributes.get("epsilon", 1e-9)
    model = make_single_node_model("MeanVarianceNormalization", {"x": x}, opset=OPSET, **attributes)
    assert_outputs(model, {"x": x}, {"y": (x - x.mean(axes, keepdims=True)) / deviation})


@pytest.mark.parametrize(("dilation", "length"), [(1, 5), (3, 9), (3, 2), (2, 0)])
def test_causal_conv_dilation(dilation, length):
    feed = {"x": make_noise(2, 3, length), "w": make_noise(3, 1, 3), "b": make_noise(3)}
    feed["past"] = make_noise(2, 3, 2 * dilation, seed=1)
    assert_matches_reference("CausalConvWithState", feed, outputs="y state", dilation=dilation)


@pytest.mark.parametrize(
    ("opset", "attributes", "alpha", "beta"),
    [
        (17, {}, 25 / 46, 21 / 46),
        (28, {}, 25 / 46, 21 / 46),
        (29, {}, 0.54, 0.46),
        (29, {"alpha": 0.75}, 0.75, 0.46),
        (29, {"beta": 0.25}, 0.54, 0.25),
    ],
)
def test_hamming_window_follows_the_opset(opset, attributes, alpha, beta):
    feed = {"size": np.array(8)}
    actual = run_nnparity(
        make_single_node_model("HammingWindow", feed, opset=opset, **attributes), feed
    )["y"]
    assert_close(actual, np.float32(alpha - beta * np.cos(np.pi * np.arange(8) / 4)), relative=1e-6)


@pytest.mark.parametrize("word_type", [TensorProto.UINT8, TensorProto.UINT32])
@pytest.mark.parametrize(
    ("attributes", "shape"),
    [
        ({"bits": 1}, (33,)),
        ({"bits": 3, "axis": 1}, (2, 13, 3)),
        ({"bits": 8, "axis": 0}, (4, 2)),
        ({"bits": 5}, (2, 0)),
        ({"radix": 3, "group_size": 5}, (2, 17)),
        ({"radix": 3, "group_size": 39, "axis": 0}, (100, 2)),
    ],
)
def test_pack_and_unpack(attributes, shape, word_type):
    codes = draw_integers(attributes.get("radix") or 2 ** attributes["bits"], *shape)
    packed = assert_matches_reference("Pack", {"x": codes}, output_type=word_type, **attributes)
    feed, count = {"x": packed["y"]}, {"count": np.array(shape[attributes.get("axis", -1)])}
    assert_outputs(
        make_single_node_model("Unpack", feed, count, opset=OPSET, **attributes), feed, {"y": codes}
    )


@pytest.mark.parametrize("name", GGUF_FORMATS)
def test_dequantize_packed_is_exact_or_rejected_by_name(name):
    element_count, byte_count = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    feed = {"x": draw_integers(256, 64 * byte_count)}
    attributes = {"format": name, "shape": [32, 2 * element_count]}
    if name.startswith(("gguf:iq1", "gguf:iq2", "gguf:iq3")):
        assert f"'{name}' is not supported" in get_error("DequantizePacked", feed, **attributes)
        return
    for dtype in (TensorProto.FLOAT, TensorProto.FLOAT16):
        model = make_single_node_model(
            "DequantizePacked", feed, opset=OPSET, output_dtype=dtype, **attributes
        )
        with np.errstate(all="ignore"):
            (expected,) = ReferenceEvaluator(model).run(None, feed)
        np.testing.assert_array_equal(run_nnparity(model, feed)["y"], expected)


BYTES = {"x": np.uint8([1, 255])}
GROUPED = {"x": make_noise(1, 2), "w": make_noise(3, 2, 2)}
MASK = np.array([True])
INVALID_NODES = {
    "either attribute 'bits'": ("Pack", BYTES, {"bits": 2, "radix": 3}),
    "or both": ("Pack", BYTES, {"radix": 3}),
    "'bits' is 9": ("Pack", BYTES, {"bits": 9}),
    "'group_size' is 63": ("Pack", BYTES, {"radix": 2, "group_size": 63}),
    "the code 255": ("Pack", BYTES, {"bits": 2}),
    "packed dtype is int8": ("Pack", BYTES, {"bits": 8, "output_type": TensorProto.INT8}),
    "expected 3 for a count of 8": ("Unpack", BYTES | {"n": np.array(8)}, {"bits": 3}),
    "group index 255": ("Unpack", BYTES | {"n": np.array(9)}, {"radix": 3, "group_size": 5}),
    "18": ("DequantizePacked", BYTES, {"format": "gguf:q4_0", "shape": [32]}),
    "multiple of 32": ("DequantizePacked", BYTES, {"format": "gguf:q4_0", "shape": [32, 2]}),
    "contains -1": ("GroupedMatMul", GROUPED | {"i": np.int64([[-1]])}, {}),
    "contains 3": ("GroupedMatMul", GROUPED | {"i": np.int64([[3]])}, {}),
    "2x1": ("SwiGLU", {"a": make_noise(2, 3), "b": make_noise(2, 1)}, {}),
    "dilation must be at least 1, got 0": (
        "CausalConvWithState",
        {"x": make_noise(1, 2, 3), "w": make_noise(2, 1, 2)},
        {"dilation": 0},
    ),
    "bool": ("ScatterElements", {"x": MASK, "i": np.int64([0]), "u": MASK}, {"reduction": "mean"}),
    "float6e2m3": ("Cast", {"x": make_noise(2)}, {"to": TensorProto.FLOAT6E2M3}),
    "float6e3m2": ("Cast", {"x": make_noise(2)}, {"to": TensorProto.FLOAT6E3M2}),
}


@pytest.mark.parametrize("message", INVALID_NODES)
def test_invalid_or_unsupported_node_is_rejected(message):
    op_type, feed, attributes = INVALID_NODES[message]
    assert message in get_error(op_type, feed, **attributes)


@pytest.mark.parametrize(
    ("to", "expected"),
    [
        (TensorProto.INT4, [0, -8, -1, 0, 0, 7, 0, 0, 0, 0]),
        (TensorProto.UINT4, [0, 0, 0, 0, 0, 7, 8, 15, 0, 0]),
    ],
)
def test_cast_to_4_bits_follows_the_reference_and_notes_onnx_runtime(to, expected):
    feed = {"x": np.float32([-9, -8.5, -1, -0.5, 0.6, 7.6, 8, 15.5, 16, 17])}
    nodes = [make_node("Cast", "x", "a", to=to), make_node("Cast", "a", "y", to=TensorProto.FLOAT)]
    model = make_model(nodes, feed, opset=21)
    assert_close(run_nnparity(model, feed)["y"], np.float32(expected))
    (finding,) = run_compare(model, feed, run_ort(model, feed))["findings"]
    assert "4 bits" in finding["runtime_note"]
