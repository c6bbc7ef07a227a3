"""Tests causes that come from a target's number formats. NumPy computes each faulty target."""

import numpy as np
import pytest

from support import (
    assert_close,
    make_model,
    make_node,
    make_noise,
    round_to_float16,
    run_compare,
    run_ort,
)


def quantize(x, bits=8):
    scale = (x.max(initial=0) - x.min(initial=0)) / (2**bits - 1)
    return np.float32(np.rint(x / scale) * scale)


def get_proven_cause(report, kind, output):
    cause = report["cause"]
    assert (cause["kind"], cause["proven"], report["culprit"]["output"]) == (kind, True, output)
    return cause


@pytest.mark.parametrize("names", [["shifted", "norm", "guarded", "y"], ["guarded", "y"]])
def test_underflow_within_tolerance_causes_nan(names):
    nodes = [
        make_node("Relu", "x", "shifted"),
        make_node("ReduceL2", "shifted", "norm", axes=[1]),
        make_node("Add", "norm epsilon", "guarded"),
        make_node("Div", "shifted guarded", "y"),
    ]
    x = round_to_float16(make_noise(1, 3, 16, 16))
    model = make_model(nodes, {"x": x}, {"epsilon": np.float32(1e-12)})
    shifted = np.maximum(x, 0)
    norm = round_to_float16(np.linalg.norm(shifted, axis=1, keepdims=True))
    with np.errstate(invalid="ignore"):
        y = round_to_float16(shifted / norm)
    tensors = {"shifted": shifted, "norm": norm, "guarded": norm, "y": y}
    report = run_compare(model, {"x": x}, {n: tensors[n] for n in names}, "--precision", "fp16")
    assert (report["cause"]["kind"], report["cause"]["proven"]) == ("precision.overflow", True)
    assert report["culprit"]["output"] in ("guarded", "y")
    assert "underflow" in report["cause"]["detail"]


@pytest.mark.parametrize("names", [["boxes", "scores", "joined", "y"], ["y"]])
def test_concat_shares_one_scale(names):
    nodes = [
        make_node("Mul", "a size", "boxes"),
        make_node("Sigmoid", "b", "scores"),
        make_node("Concat", "boxes scores", "joined", axis=1),
        make_node("Transpose", "joined", "y", perm=[0, 2, 1]),
    ]
    feed = {"a": np.float32(np.abs(make_noise(1, 4, 400)) / 4), "b": 2 * make_noise(1, 20, 400)}
    model = make_model(nodes, feed, {"size": np.float32(640)})
    tensors = {"boxes": quantize(640 * feed["a"]), "scores": quantize(1 / (1 + np.exp(-feed["b"])))}
    tensors["joined"] = quantize(np.concatenate(list(tensors.values()), 1))
    tensors["y"] = tensors["joined"].transpose(0, 2, 1)
    options = ("--precision", "int8")
    report = run_compare(model, feed, {name: tensors[name] for name in names}, *options)
    assert "'scores' lies in" in get_proven_cause(report, "quant.shared_scale", "joined")["detail"]
    assert "before this Concat" in report["findings"][0]["advice"]


def get_int32_limit(x, weights, bits):
    input_scale = (x.max() - x.min()) / (2**bits - 1)
    return 2**31 * input_scale * np.abs(weights).max() / (2 ** (bits - 1) - 1)


def test_bias_saturates_in_int32_and_is_not_a_calibrated_range():
    x = quantize(20 * make_noise(1, 8, 12, 12))
    weights, bias = 4e-8 * make_noise(8, 8, 1, 1), np.float32([5, -4, 3, 0.3, -0.2, 2, -3, 0.1])
    model = make_model([make_node("Conv", "x w b", "y")], {"x": x}, {"w": weights, "b": bias})
    limit = get_int32_limit(x, weights, 8)
    assert 0.3 < limit < 2
    y = np.einsum("oi,nihw->nohw", weights[..., 0, 0], x) + bias.clip(-limit, limit)[:, None, None]
    scale = np.ptp(bias) / 255
    dump = {"y": np.float32(np.rint(y / scale) * scale)}
    report = run_compare(model, {"x": x}, dump, "--precision", "int8")
    assert "bias in int32" in get_proven_cause(report, "quant.bias", "y")["detail"]


@pytest.mark.parametrize("behavior", ["saturates", "wraps"])
def test_sum_exceeds_int32(behavior):
    weights = make_noise(256, 16)
    feed, second_feed = ({"x": quantize(make_noise(64, 256, seed=seed), 16)} for seed in (1, 2))
    model = make_model([make_node("MatMul", "x w", "y")], feed, {"w": weights})
    limit = 1.1 * get_int32_limit(feed["x"], weights, 16)

    def compute(x):
        y = x @ weights
        wrapped = (y + limit) % (2 * limit) - limit
        return np.float32(wrapped if behavior == "wraps" else y.clip(-limit, limit))

    options = ("--precision", "int16", "--save-fault-model", "fault.onnx")
    report = run_compare(model, feed, {"y": compute(feed["x"])}, *options)
    assert behavior in get_proven_cause(report, "precision.accumulator", "y")["detail"]
    assert_close(run_ort("fault.onnx", second_feed)["y"], compute(second_feed["x"]), relative=1e-3)


def test_nearest_resize_rounds_ties_in_float32():
    length, size = 20, 6
    x = make_noise(1, 4, 8, length)
    node = make_node("Resize", ["x", "", "", "sizes"], "y", nearest_mode="round_prefer_ceil")
    model = make_model([node], {"x": x}, {"sizes": np.int64([1, 4, 8, size])})
    positions = np.arange(size, dtype=np.float32) + np.float32(0.5)
    coordinates = positions / np.float32(size / length) - np.float32(0.5)
    y = x[..., np.int64(np.floor(np.float64(coordinates) + 0.5))]
    report = run_compare(model, {"x": x}, {"y": y}, "--save-fault-model", "fault.onnx")
    assert "ties" in get_proven_cause(report, "resize.coordinates", "y")["detail"]
    assert_close(run_ort("fault.onnx", {"x": x})["y"], y)


def test_quantizer_has_the_fixed_encoding_of_tanh():
    nodes = [
        make_node("Tanh", "x", "bounded"),
        make_node("QuantizeLinear", "bounded scale zero_point", "codes"),
        make_node("DequantizeLinear", "codes scale zero_point", "y"),
    ]
    x = make_noise(1, 8, 64)
    model = make_model(nodes, {"x": x}, {"scale": np.float32(0.02), "zero_point": np.int8(7)})
    y = np.float32((np.rint(np.tanh(x) * 128).clip(-128, 127) - 7) * 0.02)
    report = run_compare(model, {"x": x}, {"y": y}, "--save-fault-model", "fault.onnx")
    detail = get_proven_cause(report, "node.attribute", "codes")["detail"]
    assert "scale 1/128 and zero point 0" in detail
    assert_close(run_ort("fault.onnx", {"x": x})["y"], y, relative=1e-2)


def test_labels_of_an_8_bit_target_prove_a_nearest_resize():
    nodes = [
        make_node("Conv", "x w", "logits"),
        make_node("Resize", ["logits", "", "scales"], "upsampled", mode="linear"),
        make_node("ArgMax", "upsampled", "y", axis=1, keepdims=0),
    ]
    x, weights = make_noise(1, 8, 24, 24), make_noise(5, 8, 1, 1)
    model = make_model(nodes, {"x": x}, {"w": weights, "scales": np.float32([1, 1, 4, 4])})
    logits = np.einsum("oi,nihw->nohw", weights[..., 0, 0], x)
    labels = quantize(logits).argmax(1)
    assert (labels != logits.argmax(1)).any()
    report = run_compare(model, {"x": x}, {"y": labels.repeat(4, 1).repeat(4, 2)})
    assert "nearest" in get_proven_cause(report, "resize.mode", "upsampled")["detail"]
