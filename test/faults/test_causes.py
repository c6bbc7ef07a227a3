"""Tests that each cause is proven when injected into a model run by ONNX Runtime or NumPy.

NNPARITY_ALL_VIEWS=1 tests every fault in every dump view; the default is two views per fault.
"""

import json
import os

import numpy as np
import pytest
from onnx import TensorProto, helper

from fault_cases import (
    FAULT_CASES,
    IMAGE,
    B,
    Layers,
    W,
    make_channel_constant,
    make_conv,
    make_int64,
    make_layer,
)
from support import (
    ROOT,
    make_model,
    make_node,
    make_noise,
    round_to_float16,
    run_compare,
    run_json_report,
    run_ort,
)

VIEWS = ["full", "fused", "half", "outputs"]
FIELD_DIRECTORY = ROOT / "test" / "data" / "field"


def get_views(index):
    return VIEWS if os.environ.get("NNPARITY_ALL_VIEWS") else VIEWS[index % 2 :: 2]


def make_random_conv(source, to, channels, rank, seed):
    """`channels` is (output channel count, input channel count)."""
    weights = make_noise(*channels, *[3] * (rank - 2), seed=seed)
    weights /= np.sqrt(weights[0].size, dtype=np.float32)
    return make_layer(
        "Conv", source, weights, make_noise(channels[0]) / 4, pads=[1] * (2 * rank - 4), to=to
    )


def build_model(layers, feed, opset=19):
    weights = {name: np.array(array, order="C") for name, array in layers.weights.items()}
    return make_model(layers.nodes, feed, weights, opset=opset)


def make_head(shape):
    rank = len(shape)
    first = make_random_conv("x", "h0", (4, 3), rank, 1) + make_layer("Elu", "h0", to="h1")
    return first + make_random_conv("h1", "a", (shape[1], 4), rank, 2)


def make_tail(source, channels, rank, deep):
    """Return a Relu or, with `deep`, enough layers that the search must rank candidates."""
    layers = make_layer("Relu", source, to="r0") if not deep else Layers([])
    for i in range(3 * deep):
        layers += make_random_conv(source, f"c{i}", (4, channels), rank, 3 + i)
        layers += make_layer("LeakyRelu", f"c{i}", alpha=0.3, to=f"r{i}")
        source, channels = f"r{i}", 4
    return layers


def select_view(view, tensors, hidden, output):
    """Return the tensors that a dump in `view` contains."""
    if view == "outputs":
        return {output: tensors[output]}
    if view == "half":
        return {name: np.float16(array) for name, array in tensors.items()}
    if view == "fused":
        kept = {name: array for name, array in tensors.items() if name not in hidden}
        return {n: np.moveaxis(a, 1, -1) if a.ndim == 4 else a for n, a in kept.items()}
    return tensors


def assert_proven(report, kind, output, expected_text=""):
    cause = report["cause"]
    assert cause, (report["verdict"], report["warnings"])
    assert (cause["kind"], cause["proven"]) == (kind, True), cause
    assert report["culprit"]["output"] in output.split(), cause
    assert expected_text in cause["detail"]
    assert len(report["findings"]) == 1


def assert_unexplained(report, expected_text=""):
    cause = report["cause"]
    assert (cause["kind"], cause["proven"]) == ("unexplained", False), cause
    assert expected_text in cause["detail"]


def get_alternative_kinds(report):
    return {other["kind"] for other in report["cause"]["alternatives"]}


@pytest.mark.parametrize(
    ("name", "view"), [(name, v) for i, name in enumerate(FAULT_CASES) for v in get_views(i)]
)
def test_layer_fault_is_proven(name, view):
    fault = FAULT_CASES[name]
    rank = len(fault.shape)
    feed = {"x": make_noise(1, 3, *fault.shape[2:])}
    last = fault.correct.nodes[-1].output[0]
    deep = view == "outputs" and not fault.shallow
    models = []
    for layers in (fault.correct, fault.faulty):
        body = make_head(fault.shape) + layers
        channels = run_ort(build_model(body, feed), feed)[last].shape[1]
        has_relu = view != "outputs" or deep
        tail_layers = (
            make_tail(last, channels, rank, deep) if has_relu else make_layer("Neg", last, to="r0")
        )
        if view == "fused" and name in ("zero-fill", "slope", "bounds"):  # a Relu would hide them
            tail_layers = make_layer("Tanh", last, to="r0")
        models.append(build_model(body + tail_layers, feed))
    model, target = models
    shared = {n.output[0] for n in model.graph.node} - (
        {"tail", "head"} if "sliced" in name else set()
    )
    tensors = {n: a for n, a in run_ort(target, feed, all_tensors=True).items() if n in shared}
    report = run_compare(
        model, feed, select_view(view, tensors, {"t", last}, model.graph.output[0].name)
    )
    expected_text = fault.detail_text if view == "full" else ""
    assert_proven(report, fault.kind, f"t {last}", expected_text)


IMAGE_FEED = {"x": np.random.default_rng(0).random((1, 3, 18, 20), np.float32)}
MEAN, STD = (
    make_channel_constant(0.485, 0.456, 0.406),
    make_channel_constant(0.229, 0.224, 0.225),
)
CUSTOM_SCALES, CUSTOM_OFFSETS = (
    make_channel_constant(1.9, 0.7, 3.1),
    make_channel_constant(-0.3, 0.45, -1.2),
)
INPUT_FAULTS = {
    "bgr": ("input.channel_order", lambda x: x[:, ::-1], "R and B"),
    "read-as-nhwc": (
        "input.layout",
        lambda x: x.reshape(1, 18, 20, 3).transpose(0, 3, 1, 2),
        "NHWC",
    ),
    "given-as-nhwc": ("input.layout", lambda x: x.transpose(0, 2, 3, 1).reshape(x.shape), "NHWC"),
    "pixels": ("input.normalization", lambda x: x * 255, "255"),
    "imagenet": ("input.normalization", lambda x: (x - MEAN) / STD, "ImageNet"),
    "odd": ("input.normalization", lambda x: x * 1.37 - 0.21, "1.37 x - 0.21"),
    "odd-channels": (
        "input.normalization",
        lambda x: x * CUSTOM_SCALES + CUSTOM_OFFSETS,
        "0.7 x + 0.45",
    ),
}


def make_network():
    return make_head(IMAGE) + make_tail("a", 4, 4, deep=True)


@pytest.mark.parametrize(
    ("name", "view"), [(name, v) for i, name in enumerate(INPUT_FAULTS) for v in get_views(i)]
)
def test_input_fault_is_proven(name, view):
    kind, corrupt_tensor, expected_text = INPUT_FAULTS[name]
    model = build_model(make_network(), IMAGE_FEED)
    tensors = run_ort(
        model, {"x": np.ascontiguousarray(corrupt_tensor(IMAGE_FEED["x"]))}, all_tensors=True
    )
    report = run_compare(
        model, IMAGE_FEED, select_view(view, tensors, {"h0", "c0", "c1", "c2"}, "r2")
    )
    assert_proven(report, kind, "x", expected_text if view == "full" else "")


def apply_row_pitch(y, pitch):
    buffer = np.zeros((*y.shape[:-1], pitch), y.dtype)
    buffer[..., : y.shape[-1]] = y
    return buffer.ravel()[: y.size].reshape(y.shape)


def read_as_unsigned(y):
    """Simulate signed integers read as unsigned, with a scale too small to detect."""
    return np.where(y < 0, y + np.float32(2.01) * np.abs(y).max(), y)


OUTPUT_FAULTS = {
    "scale": ("output.dequantization", lambda y: y * np.float32(3.7), "3.7 y"),
    "zero-point": ("output.dequantization", lambda y: y - np.float32(0.83), "- 0.83"),
    "negated": ("output.dequantization", lambda y: -y, "-1 y"),
    "sign": ("output.dequantization", read_as_unsigned, "wrong sign"),
    "rows": ("output.stride", lambda y: apply_row_pitch(y, 32), "20 elements to 32"),
    "odd-rows": ("output.stride", lambda y: apply_row_pitch(y, 23), "20 elements to 23"),
}


@pytest.mark.parametrize("view", ["full", "half", "outputs"])
@pytest.mark.parametrize("name", OUTPUT_FAULTS)
def test_output_decoding_fault_is_proven(name, view):
    kind, corrupt_tensor, expected_text = OUTPUT_FAULTS[name]
    model = build_model(make_network(), IMAGE_FEED)
    tensors = run_ort(model, IMAGE_FEED, all_tensors=True)
    tensors["r2"] = corrupt_tensor(tensors["r2"])
    report = run_compare(model, IMAGE_FEED, select_view(view, tensors, (), "r2"))
    assert_proven(report, kind, "r2", expected_text if view == "full" else "")


def test_swapped_outputs():
    model = build_model(
        make_head(IMAGE) + make_layer("Sin", to="p") + make_layer("Tanh", to="q"), IMAGE_FEED
    )
    tensors = run_ort(model, IMAGE_FEED)
    report = run_compare(model, IMAGE_FEED, {"p": tensors["q"], "q": tensors["p"]})
    assert [f["cause"]["kind"] for f in report["findings"]] == ["output.order"] * 2


def test_ten_scores_prove_a_scale():
    feed = {"a": make_noise(1, 10)}
    report = run_compare(
        build_model(make_layer("Sin"), feed), feed, {"t": np.sin(feed["a"]) * np.float32(0.3)}
    )
    assert_proven(report, "output.dequantization", "t")


def normalize_float16(x, epsilon=1e-5, accumulator_dtype=np.float32):
    """Normalize with float16 squares, accumulated in `accumulator_dtype`."""
    centered = x - x.mean(-1, keepdims=True)
    squares = np.float16(centered**2).astype(np.float32)
    variance = np.float32(squares.sum(-1, keepdims=True).astype(accumulator_dtype)) / x.shape[-1]
    return centered / np.sqrt(variance + np.float32(np.float16(epsilon)))


def compute_softmax_float16(x):
    powers = np.float32(np.float16(np.exp(x)))
    return powers / np.float32(np.float16(powers.sum(-1, keepdims=True)))


def accumulate_float16(terms):
    return np.add.accumulate(np.float16(terms), -1, np.float16)[..., -1]


ROWS = make_noise(1, 4, 8, 32) * np.float32([1, 2, 4, 8, 16, 32, 64, 128]).reshape(8, 1)
ONES, LARGE_WEIGHTS = np.ones(32, np.float32), make_noise(32, 8) * 40
CANCELLING = np.repeat(np.float32([[1] * 8, [-1] * 8]), 16, 0) * (1 + make_noise(32, 8) / 50)
# fmt: off
OVERFLOWS = {
    "inf": (make_layer("Mul", "a", "a"), ROWS * 3, lambda a: a * a),
    "saturated": (make_layer("MatMul", LARGE_WEIGHTS), ROWS * 3,
                  lambda a: np.clip(a @ LARGE_WEIGHTS, -65504, 65504)),
    "rounded-weights": (make_layer("MatMul", LARGE_WEIGHTS), ROWS * 3,
                        lambda a: a @ round_to_float16(LARGE_WEIGHTS)),
    "hidden": (make_layer("Mul", "a", "a", to="p") + make_layer("Sqrt", "p"), ROWS * 3,
               lambda a: np.sqrt(round_to_float16(a * a))),
    "flushed": (make_layer("Mul", np.float32(1e-5), to="p") + make_layer("Mul", "p",
                                                                         np.float32(1e4)), ROWS,
                lambda a: np.where(np.abs(a * 1e-5) < 2**-14, 0, a * 0.1)),
    "vanished": (make_layer("Mul", "a", "a", to="p") + make_layer("Sqrt", "p"),
                 make_noise(4, 64) / 4000,
                 lambda a: np.sqrt(round_to_float16(a * a))),
    "squares": (make_layer("LayerNormalization", ONES, ONES), ROWS * 2,
                lambda a: normalize_float16(a) + 1),
    "sum-of-squares": (make_layer("LayerNormalization", ONES), ROWS / 2,
                       lambda a: normalize_float16(a, accumulator_dtype=np.float16)),
    "tiny-squares": (make_layer("LayerNormalization", ONES, epsilon=1e-12), ROWS * 2e-5,
                     lambda a: normalize_float16(a, 1e-12)),
    "instance": (make_layer("InstanceNormalization", ONES[:4], B[:4]),
                 ROWS * make_channel_constant(1, 0.1, 3, 0.2),
                 lambda a: normalize_float16(a.reshape(4, -1), accumulator_dtype=np.float16)
                 .reshape(a.shape)
                 + make_channel_constant(*B[:4])),
    "length": (make_layer("ReduceL2", make_int64(3), keepdims=0), ROWS,
               lambda a: np.sqrt(round_to_float16(round_to_float16(a * a).sum(-1)))),
    "mean": (make_layer("GlobalAveragePool"), np.abs(ROWS) * make_channel_constant(1, 30, 2, 50),
             lambda a: round_to_float16(a.sum((2, 3), keepdims=True)) / 256),
    "stalled": (make_layer("ReduceMean", make_int64(1), keepdims=0), 1 + make_noise(8, 6000) / 9,
                lambda a: np.float32(accumulate_float16(a)) / 6000),
    "window": (make_layer("AveragePool", kernel_shape=[1, 8], strides=[1, 8]), np.abs(ROWS) * 100,
               lambda a: round_to_float16(a.reshape(1, 4, 8, 4, 8).sum(-1)) / 8),
    "softmax": (make_layer("Softmax"), ROWS / 16, compute_softmax_float16),
    "partial-sums": (make_layer("MatMul", CANCELLING), np.abs(ROWS) * 60,
                     lambda a: accumulate_float16(a[..., None, :] * CANCELLING.T)),
    "before-alpha": (make_layer("Gemm", LARGE_WEIGHTS, alpha=0.01), ROWS.reshape(32, 32) * 3,
                     lambda a: round_to_float16(a @ LARGE_WEIGHTS) * 0.01),
}
# fmt: on


@pytest.mark.parametrize("name", OVERFLOWS)
def test_float16_overflow_is_proven(name):
    layers, values, compute = OVERFLOWS[name]
    feed = {"a": round_to_float16(values)}
    with np.errstate(all="ignore"):
        dump = {"t": np.float16(compute(feed["a"]))}
    assert_proven(run_compare(build_model(layers, feed), feed, dump), "precision.overflow", "p t")


def test_overflow_is_found_from_the_outputs_alone():
    def make_overflow_model(*between):
        upscale = make_layer("Mul", np.float32(4e4), to="p") + sum(between, Layers([]))
        downscale = make_layer("Mul", upscale.nodes[-1].output[0], np.float32(1e-4))
        return build_model(
            make_head(IMAGE) + upscale + downscale + make_tail("t", 4, 4, deep=True), feed
        )

    feed = {"x": make_noise(1, 3, 18, 18) / 1.5}
    casts = make_layer("Cast", "p", to="half"), make_layer("Cast", "half", to="q")
    for cast, dtype in zip(casts, (TensorProto.FLOAT16, TensorProto.FLOAT), strict=True):
        cast.nodes[0].attribute.append(helper.make_attribute("to", dtype))
    dump = {"r2": np.float16(run_ort(make_overflow_model(*casts), feed)["r2"])}
    assert not np.isfinite(dump["r2"]).all()
    assert_proven(run_compare(make_overflow_model(), feed, dump), "precision.overflow", "p")


def make_corruption(index, change):
    def corrupt_tensor(y):
        y[index] = change(y[index])
        return y

    return corrupt_tensor


def perturb_border(y):
    inner = y[..., 1:-1, 1:-1].copy()
    y = add_noise(y)
    y[..., 1:-1, 1:-1] = inner
    return y


def add_noise(y):
    return y + 1 + np.abs(make_noise(*y.shape, seed=9))


def clear_at_random(y):
    return np.where(make_noise(*y.shape, seed=9) < 0.5, 0, y)


def roll_with_noise(y):
    return np.roll(y, (3, -2), (2, 3)) * (1 + make_noise(*y.shape, seed=9) / 50)


SPARSE_MASK = np.random.default_rng(0).random((1, 6, 18, 18)) < 0.03
PATTERNS = {
    "only on the borders, 1 deep": perturb_border,
    "only in channels 1, 4": make_corruption(np.s_[:, [1, 4]], add_noise),
    "only in rows 6 to 9, in columns 5 to 11": make_corruption(np.s_[..., 6:10, 5:12], add_noise),
    "unexpectedly zero, only in column 8": make_corruption(np.s_[..., 8], clear_at_random),
    "shifted by 3 in its rows and -2 in its columns": roll_with_noise,
    "same values in a different order": lambda y: np.random.default_rng(0).permuted(y, axis=3),
    "all zeros": np.zeros_like,
    "the constant 2.5": lambda y: np.full_like(y, 2.5),
    "on only one side, only in channel 2": make_corruption(np.s_[:, 2], lambda y: y * np.nan),
    "1944 elements are NaN or Inf on only one side": lambda y: y * np.nan,
    "scattered": make_corruption(SPARSE_MASK, add_noise),
    "throughout the tensor": add_noise,
    "1 of its 1944 elements": make_corruption(np.s_[0, 3, 7, 7], lambda y: y + 5),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("expected_text", PATTERNS)
def test_unknown_fault_stays_unexplained_and_is_described(expected_text, dtype):
    feed = {"a": make_noise(*IMAGE)}
    model = build_model(make_conv(), feed)
    dump = {"t": PATTERNS[expected_text](run_ort(model, feed)["t"]).astype(dtype)}
    assert_unexplained(run_compare(model, feed, dump), expected_text)


def test_scale_and_offset_inside_the_model_are_proven():
    feed = {"x": make_noise(*IMAGE)}
    model = build_model(
        make_layer("Abs", "x", to="a") + make_layer("Sin") + make_layer("Neg", "t", to="y"), feed
    )
    dump = {"a": np.abs(feed["x"]), "t": np.sin(np.abs(feed["x"])) * 1.5 - 0.25}
    report = run_compare(model, feed, dump)
    assert_proven(report, "tensor.affine", "t")
    assert "by 1.5 and shifts it by -0.25" in report["cause"]["detail"]


def test_one_clipped_element_proves_no_bound():
    feed = {"a": make_noise(*IMAGE)}
    top = np.sort(feed["a"].ravel())[-2:].mean()
    dump = {"t": np.clip(feed["a"], 0, top)}
    assert_unexplained(run_compare(build_model(make_layer("Relu"), feed), feed, dump))


def test_one_nonzero_element_proves_no_bias():
    feed = {"a": make_noise(*IMAGE)}
    bias = B.copy()
    bias[2] -= np.sort(run_ort(build_model(make_conv(), feed), feed)["t"][0, 2].ravel())[-2:].mean()
    model = build_model(make_conv(b=bias) + make_layer("Relu", "t", to="y"), feed)
    dump = run_ort(model, feed)
    dump["y"][0, 2] *= np.float32(0.3)
    assert np.count_nonzero(dump["y"][0, 2]) == 1
    assert_unexplained(run_compare(model, feed, dump))


@pytest.mark.parametrize("values", [make_noise(1, 4, 6, 6), np.ones((1, 4, 30, 30), np.float32)])
def test_few_or_repeated_values_prove_no_weights(values):
    feed = {"a": values}
    dump = run_ort(build_model(make_conv(W + make_noise(*W.shape, seed=1) / 9), feed), feed)
    assert_unexplained(run_compare(build_model(make_conv(), feed), feed, dump))


def make_residual_model(start, activation, weights=W[:4]):
    feed = {"a": make_noise(*IMAGE)}
    branch = start + make_conv(weights, B[:4], source="g") + make_layer(activation, "t", to="r")
    return build_model(branch + Layers([make_node("Add", "a r", "y")]), feed), feed


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("activation", ["Relu", "Tanh"])
def test_zeroed_layer_input_proves_no_layer_fault(activation, dtype):
    model, feed = make_residual_model(make_layer("Abs", to="g"), activation)
    target, _ = make_residual_model(Layers([make_node("Sub", "a a", "g")]), activation)
    assert_unexplained(run_compare(model, feed, {"y": dtype(run_ort(target, feed)["y"])}))


def test_attenuated_signal_proves_weight_scale():
    model, feed = make_residual_model(make_layer("Abs", to="g"), "Tanh")
    target, _ = make_residual_model(make_layer("Abs", to="g"), "Tanh", W[:4] / 255)
    assert_proven(run_compare(model, feed, run_ort(target, feed)), "conv.weights", "t", "0.0039")


def test_zero_weights_are_proven_between_dumped_tensors():
    model, feed = make_residual_model(make_layer("Abs", to="g"), "Tanh")
    target, _ = make_residual_model(make_layer("Abs", to="g"), "Tanh", W[:4] * 0)
    assert_proven(
        run_compare(model, feed, run_ort(target, feed, all_tensors=True)), "conv.weights", "t"
    )


def test_input_fault_lists_equivalent_weight_hypothesis():
    model = build_model(make_head(IMAGE), IMAGE_FEED)
    report = run_compare(
        model, IMAGE_FEED, run_ort(model, {"x": IMAGE_FEED["x"] * 255}, all_tensors=True)
    )
    assert_proven(report, "input.normalization", "x")
    assert "conv.weights" in get_alternative_kinds(report)


@pytest.mark.parametrize("deep", [False, True])
def test_scaled_output_lists_equivalent_weight_hypothesis(deep):
    body = make_network() if deep else make_head(IMAGE)
    model = build_model(body + make_conv(source=body.nodes[-1].output[0]), IMAGE_FEED)
    report = run_compare(
        model, IMAGE_FEED, {"t": run_ort(model, IMAGE_FEED)["t"] * np.float32(0.7)}
    )
    assert_proven(report, "output.dequantization", "t")
    assert "conv.weights" in get_alternative_kinds(report)


@pytest.mark.parametrize(
    ("name", "entry"), json.loads((FIELD_DIRECTORY / "manifest.json").read_text()).items()
)
def test_fault_from_real_engine(name, entry):
    case = FIELD_DIRECTORY / name
    files = ("--input", case / "input.npy", "--against", case / "dump")
    cause = run_json_report("compare", case / "model.onnx", *files)["cause"]
    assert (cause["kind"], cause["proven"]) == (entry["kind"], entry["kind"] != "unexplained")
