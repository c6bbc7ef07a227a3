"""Tests causes that are inferred from values. ONNX Runtime computes the layers and NumPy the fault,
and the fault model must predict the faulty target on a second input."""

import numpy as np
import pytest

from support import get_relative_error, make_model, make_node, make_noise, run_compare, run_ort

SHAPE = (1, 8, 12, 18)
WEIGHTS = {
    "w0": make_noise(12, 8, 3, 3) / 8,
    "w1": make_noise(12, 12, 3, 3) / 10,
    "b1": make_noise(12) / 4,
    "w2": make_noise(8, 12, 3, 3) / 10,
}
NODES = [
    make_node("Conv", "x w0", "a", pads=[1] * 4),
    make_node("Conv", "a w1 b1", "conv", pads=[1] * 4),
    make_node("Relu", "conv", "relu"),
    make_node("AveragePool", "relu", "pool", kernel_shape=[3, 3], pads=[1] * 4),
    make_node("Tanh", "pool", "tanh"),
    make_node("Conv", "tanh w2", "y", pads=[1] * 4),
]
MODEL = make_model(NODES, {"x": SHAPE}, WEIGHTS)


def run_node(node, x, weights=WEIGHTS):
    constants = {name: weights[name] for name in node.input[1:]}
    feed = {node.input[0]: np.ascontiguousarray(x, np.float32)}
    return run_ort(make_model([node], feed, constants), feed)[node.output[0]]


def quantize(x):
    scale = (x.max(initial=0) - x.min(initial=0)) / 255
    return np.rint(x / scale) * scale


def run_target(x, site, compute, is_quantized=False):
    """Returns all tensors. `compute(node, x)` replaces the node whose output is `site`."""
    tensors = {}
    for node in NODES:
        name = node.output[0]
        x = np.float32((compute if name == site else run_node)(node, x))
        x = tensors[name] = quantize(x) if is_quantized and name != "conv" else x
    return tensors


def rewrite(function):
    return lambda node, x: function(run_node(node, x))


def fill(index, value):
    def compute(node, x):
        y = run_node(node, x)
        y[index] = value
        return y

    return compute


def mask_weights(index):
    weights = WEIGHTS["w1"].copy()
    weights[index] = 0
    return lambda node, x: run_node(node, x, {**WEIGHTS, "w1": weights})


def convolve_tiles(rows, columns):
    return lambda node, x: np.block(
        [[run_node(node, t) for t in np.split(strip, columns, 3)] for strip in np.split(x, rows, 2)]
    )


def pad_channel_blocks(y):
    blocks = np.pad(y, [(0, 0), (0, 4), (0, 0), (0, 0)]).reshape(2, 8, -1)
    return blocks.transpose(0, 2, 1).ravel()[: y.size].reshape(y.shape)


def pad_rows(y):
    return np.pad(y, [(0, 0)] * 3 + [(0, 2)]).ravel()[: y.size].reshape(y.shape)


def clear_tail(y):
    return np.where(np.arange(y.size).reshape(y.shape) < 2000, y, 0)


GAINS = np.linspace(0.5, 1.7, 12).reshape(12, 1, 1)
PERMUTATION, FILL, POINTWISE = "tensor.permutation", "tensor.constant_fill", "tensor.pointwise"
# name: (site, fault, kind, part of the description)
CASES = {
    "blocks": (
        "conv",
        rewrite(lambda y: y.reshape(3, 4, -1).transpose(0, 2, 1).reshape(y.shape)),
        PERMUTATION,
        "channels (axis 1) in blocks of 4",
    ),
    "padded_blocks": ("pool", rewrite(pad_channel_blocks), PERMUTATION, "in blocks of 8"),
    "row_stride": ("pool", rewrite(pad_rows), PERMUTATION, "of 20 elements instead of 18"),
    "split_axes": (
        "pool",
        rewrite(lambda y: y.reshape(12, 6, 2, 6, 3).transpose(2, 4, 0, 1, 3).reshape(y.shape)),
        PERMUTATION,
        "transposed by",
    ),
    "mirror": ("pool", rewrite(lambda y: y[..., ::-1]), PERMUTATION, "mirrors the columns"),
    "roll": (
        "pool",
        rewrite(lambda y: np.roll(y, (-2, 5), (2, 3))),
        PERMUTATION,
        "rolls the rows (axis 2) by -2 and rolls the columns (axis 3) by 5",
    ),
    "exchange": (
        "conv",
        rewrite(lambda y: y[:, [0, 7, 2, 3, 4, 5, 6, 1, 8, 9, 10, 11]]),
        PERMUTATION,
        "channel 1 holds 7, channel 7 holds 1",
    ),
    "zero_channels": ("conv", fill(np.s_[:, 9:], 0), FILL, "zeros in channels 9 to 11"),
    "stripe": ("pool", fill(np.s_[:, :, 4:6], 1.5), FILL, "rows 4 to 5"),
    "box": ("pool", fill(np.s_[..., 2:8, 3:9], 2), FILL, "rows 2 to 7 (axis 2) of columns 3 to 8"),
    "tail": ("pool", rewrite(clear_tail), FILL, "tail, from element 2000"),
    "activation": ("pool", rewrite(lambda y: 1 / (1 + np.exp(-y))), POINTWISE, "a Sigmoid"),
    "knee": ("pool", rewrite(lambda y: np.minimum(y, 0.4 + 0.3 * (y - 0.4))), POINTWISE, "knee"),
    "jump": ("pool", rewrite(lambda y: np.where(y < 0.5, y, 2 * y + 1)), POINTWISE, "2 y + 1 from"),
    "table": (
        "tanh",
        lambda node, x: run_node(node, np.floor(x / 0.21) * 0.21),
        POINTWISE,
        "lookup table",
    ),
    "gains": ("tanh", rewrite(lambda y: y * GAINS), "tensor.affine", "for each channel"),
    "offsets": ("pool", rewrite(lambda y: y + GAINS), "tensor.affine", "shifts the result"),
    "last_channels": ("conv", mask_weights(np.s_[:, 10:]), "conv.partial_sum", "10 to 11 of 12"),
    "some_channels": ("conv", mask_weights(np.s_[:, [3, 8]]), "conv.partial_sum", "3, 8 of 12"),
    "taps": ("conv", mask_weights(np.s_[:, :, 2]), "conv.partial_sum", "taps 6 to 8 of 9"),
    "strips": ("conv", convolve_tiles([4, 8], []), "conv.tile_boundary", "rows 0, 4, 8"),
    "tiles": ("conv", convolve_tiles([6], [8, 16]), "conv.tile_boundary", "columns 0, 8, 16"),
}
FEED, SECOND_FEED = ({"x": make_noise(*SHAPE, seed=seed)} for seed in (1, 2))


def make_fused_dump(tensors):
    return {name: y.transpose(0, 2, 3, 1) for name, y in tensors.items() if name != "conv"}


def assert_explains(name, dump, max_error):
    site, compute, kind, description = CASES[name]
    report = run_compare(MODEL, FEED, dump, "--save-fault-model", "fault.onnx")
    assert (report["cause"]["kind"], report["cause"]["proven"]) == (kind, True)
    alternatives = [other["output"] for other in report["cause"]["alternatives"]]
    assert site in [report["culprit"]["output"], *alternatives * (len(dump) == 1)]
    assert description in report["cause"]["detail"]
    expected = run_target(SECOND_FEED["x"], site, compute)["y"]
    fault_size = get_relative_error(run_ort(MODEL, SECOND_FEED)["y"], expected)
    error = get_relative_error(run_ort("fault.onnx", SECOND_FEED)["y"], expected)
    assert error < max_error * fault_size


@pytest.mark.parametrize("name", CASES)
def test_fused_channels_last_dump(name):
    # A jump is located only to the gap between two values, where another input may have one.
    max_error = 0.15 if name == "jump" else 0.05
    assert_explains(name, make_fused_dump(run_target(FEED["x"], *CASES[name][:2])), max_error)


@pytest.mark.parametrize(
    "name", ["blocks", "exchange", "zero_channels", "knee", "table", "gains", "strips"]
)
def test_8_bit_dump(name):
    tensors = run_target(FEED["x"], *CASES[name][:2], is_quantized=True)
    assert_explains(name, make_fused_dump(tensors), 0.3)


@pytest.mark.parametrize(
    "name", ["mirror", "exchange", "stripe", "knee", "table", "gains", "strips"]
)
def test_outputs_only(name):
    assert_explains(name, {"y": run_target(FEED["x"], *CASES[name][:2])["y"]}, 0.05)


def get_proven_kinds(report):
    assert report["verdict"] == "diverged"
    return [f["cause"]["kind"] for f in report["findings"] if f["cause"]["proven"]]


@pytest.mark.parametrize("names", [["a", "relu", "pool", "tanh", "y"], ["y"]])
def test_random_corruption_is_not_proven(names):
    tensors = run_target(FEED["x"], "pool", rewrite(lambda y: y * (1 + make_noise(*y.shape) / 2)))
    assert get_proven_kinds(run_compare(MODEL, FEED, {name: tensors[name] for name in names})) == []


def test_tensor_that_its_consumer_did_not_read_is_not_proven():
    tensors = run_target(FEED["x"], None, None)
    tensors["pool"] = tensors["pool"][..., ::-1]
    report = run_compare(MODEL, FEED, tensors)
    assert PERMUTATION not in [f["cause"]["kind"] for f in report["findings"]]


def test_lost_signal_is_not_located_from_outputs():
    y = run_target(FEED["x"], "pool", fill(..., 0.5))["y"]
    assert get_proven_kinds(run_compare(MODEL, FEED, {"y": y})) == []


def test_gate_that_depends_on_the_input_is_not_a_channel_gain():
    nodes = [
        make_node("GlobalAveragePool", "a", "mean"),
        make_node("Sigmoid", "mean", "gate"),
        make_node("Mul", "a gate", "y"),
    ]
    model = make_model([NODES[0], *nodes], {"x": SHAPE}, {"w0": WEIGHTS["w0"]})
    a = run_node(NODES[0], FEED["x"])
    gate = 1 / (1 + np.exp(-a[:, :, :5, :3].mean((2, 3), keepdims=True)))
    assert get_proven_kinds(run_compare(model, FEED, {"a": a, "y": a * gate})) == []


def test_gains_are_not_proven_if_many_channels_are_zero():
    x = make_noise(1, 12, 8, 8)
    x[:, :3] = 0
    model = make_model([make_node("MaxPool", "x", "y", kernel_shape=[2, 2])], {"x": x})
    y = np.float32(run_ort(model, {"x": x})["y"] * GAINS)
    report = run_compare(model, {"x": x}, {"y": y})
    assert get_proven_kinds(report) == []
    assert "tensor.affine" in str(report["cause"])


def test_dilated_conv_in_strips():
    node = make_node("Conv", "x w0", "y", pads=[3] * 4, dilations=[3, 3])
    x = make_noise(1, 8, 48, 16)
    y = np.concatenate([run_node(node, strip) for strip in np.split(x, 3, 2)], 2)
    model = make_model([node], {"x": x}, {"w0": WEIGHTS["w0"]})
    report = run_compare(model, {"x": x}, {"y": y})
    assert get_proven_kinds(report) == ["conv.tile_boundary"]
    assert "rows 0, 16, 32" in report["cause"]["detail"]


def test_rearranging_node_is_described_from_its_input():
    x = make_noise(1, 12, 5, 7)
    node = make_node("DepthToSpace", "x", "y", blocksize=2, mode="CRD")
    y = x.reshape(1, 2, 2, 3, 5, 7).transpose(0, 1, 4, 2, 5, 3).reshape(1, 3, 10, 14)
    cause = run_compare(make_model([node], {"x": x}), {"x": x}, {"y": y})["cause"]
    assert (cause["kind"], cause["proven"]) == (PERMUTATION, True)
    assert "[1, 2, 2, 3, 5, 7] and transposed by [0, 1, 4, 2, 5, 3]" in cause["detail"]


@pytest.mark.parametrize("dtype", ["int8", "float16"])
def test_bytes_read_as_float32(dtype):
    codes = np.random.default_rng(0).integers(-100, 100, (8, 64))
    x = np.float32(codes - 5) * np.float32(0.03)
    written = (codes if dtype == "int8" else x).astype(dtype).T.tobytes()
    y = np.frombuffer(written.ljust(x.nbytes, b"\0"), np.float32).reshape(64, 8)
    model = make_model([make_node("Transpose", "x", "y")], {"x": x})
    cause = run_compare(model, {"x": x}, {"y": y})["cause"]
    assert (cause["kind"], cause["proven"]) == ("tensor.reinterpret", True)
    assert f"as {dtype}" in cause["detail"]


def test_running_sum_saturates_in_float16():
    x = np.float32(np.float16(120 + 10 * make_noise(1, 128, 6, 6)))
    weights = np.float32(
        np.repeat([16, -16], 64).reshape(128, 1, 1) + np.arange(4)[:, None, None, None]
    )
    y = np.zeros((1, 4, 6, 6), np.float32)
    for c in range(128):
        y = np.float32(np.float16(np.clip(y + x[:, c] * weights[:, c], -65504, 65504)))
    model = make_model([make_node("Conv", "x w", "y")], {"x": x}, {"w": weights})
    cause = run_compare(model, {"x": x}, {"y": y})["cause"]
    assert (cause["kind"], cause["proven"]) == ("precision.accumulator", True)
    assert "saturates" in cause["detail"]


def test_pairs_of_products_saturate_in_int16():
    rng = np.random.default_rng(0)
    weights = rng.integers(-127, 128, (32, 8), np.int8)

    def multiply(a):
        products = a[..., None].astype(np.int32) * weights
        return np.clip(products[:, ::2] + products[:, 1::2], -32768, 32767).sum(1, np.int32)

    a = rng.integers(0, 256, (20, 32), np.uint8)
    model = make_model([make_node("MatMulInteger", "a w", "y")], {"a": a}, {"w": weights})
    cause = run_compare(model, {"a": a}, {"y": multiply(a)})["cause"]
    assert (cause["kind"], cause["proven"]) == ("precision.accumulator", True)
    assert "pair of products" in cause["detail"]


def test_strips_shorter_than_the_kernel():
    node = make_node("Conv", "x w", "y", pads=[4, 0, 4, 0])
    x, weights = make_noise(1, 8, 16, 24), {"w": make_noise(8, 8, 9, 1)}
    y = np.concatenate([run_node(node, strip, weights) for strip in np.array_split(x, 3, 2)], 2)
    report = run_compare(make_model([node], {"x": x}, weights), {"x": x}, {"y": y})
    assert get_proven_kinds(report) == ["conv.tile_boundary"]
    assert "rows 0, 6, 11" in report["cause"]["detail"]
