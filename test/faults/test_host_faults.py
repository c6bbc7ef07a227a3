"""Faults of the host application and of the calibration. NumPy and ONNX Runtime imitate them."""

from pathlib import Path

import numpy as np
import pytest

from support import (
    get_relative_error,
    make_model,
    make_node,
    make_noise,
    run_cli,
    run_compare,
    run_json_report,
    run_ort,
    save_model,
    save_tensors,
)

pytestmark = pytest.mark.usefixtures("enter_temporary_directory")

MEAN = np.float32([0.485, 0.456, 0.406]).reshape(3, 1, 1)
STDDEV = np.float32([0.229, 0.224, 0.225]).reshape(3, 1, 1)
NORMALIZATIONS = {
    "unit": lambda pixels: pixels / 255,
    "symmetric": lambda pixels: pixels / 127.5 - 1,
    "imagenet": lambda pixels: (pixels / 255 - MEAN) / STDDEV,
}


def resize_image(image, height, width, mode="linear"):
    feed = {"x": np.float32(image)}
    node = make_node("Resize", ["x", "", "", "sizes"], "y", mode=mode)
    return run_ort(make_model([node], feed, {"sizes": np.int64([1, 3, height, width])}), feed)["y"]


def make_pixels(height=24, width=20, seed=0):
    smooth = resize_image(make_noise(1, 3, 4, 4, seed=seed), height, width, "cubic")
    detail = make_noise(1, 3, height, width, seed=seed)
    return np.clip(np.rint(128 + 60 * smooth + 8 * detail), 0, 255)


def make_network(x):
    nodes = [
        make_node("Conv", "x w1 b1", "c1", pads=[1] * 4),
        make_node("Relu", "c1", "r1"),
        make_node("Conv", "r1 w2", "c2", pads=[1] * 4),
        make_node("Relu", "c2", "r2"),
        make_node("Conv", "r2 w3", "y"),
    ]
    weights = {
        "w1": make_noise(8, 3, 3, 3) / 5,
        "b1": make_noise(8) / 10,
        "w2": make_noise(8, 8, 3, 3) / 6,
        "w3": make_noise(4, 8, 1, 1) / 2,
    }
    return make_model(nodes, {"x": x}, weights)


def compare_fed(given, fed, *options, all_tensors=False):
    given, fed = np.float32(given), np.float32(fed)
    model = make_network(given)
    dump = run_ort(model, {"x": fed}, all_tensors=all_tensors)
    return run_compare(model, {"x": given}, dump, *options)


def assert_proven(report, kind, text, culprit="x"):
    cause = report["cause"]
    assert (cause["kind"], cause["proven"], report["culprit"]["output"]) == (kind, True, culprit)
    assert text in cause["detail"]
    assert report["findings"][0]["advice"]


def convert_color(pixels, frame, decoder, order=(0, 1, 2)):
    """A format is (Kr, Kb, is_limited), as ITU-R BT.601 and BT.709 define them."""

    def get_matrix(kr, kb, is_limited):
        luma = np.array([kr, 1 - kr - kb, kb])
        rows = [luma, ([0, 0, 1] - luma) / (2 - 2 * kb), ([1, 0, 0] - luma) / (2 - 2 * kr)]
        gains = np.array([219, 224, 224]) / 255 if is_limited else np.ones(3)
        return np.array(rows) * gains[:, None], np.array([16 * is_limited, 128, 128])

    (encoding, offset), (decoding, other_offset) = get_matrix(*frame), get_matrix(*decoder)
    yuv = (pixels.transpose(0, 2, 3, 1) @ encoding.T + offset)[..., order]
    rgb = (yuv - other_offset) @ np.linalg.inv(decoding).T
    return np.clip(rgb, 0, 255).transpose(0, 3, 1, 2)


def pad_image(image, rows, columns, value):
    return np.pad(image, [(0, 0), (0, 0), rows, columns], constant_values=value)


def write_padded_rows(pixels, stride):
    rows = pixels.transpose(0, 2, 3, 1).reshape(24, 60)
    buffer = np.pad(rows, [(0, 0), (0, stride - 60)]).ravel()
    return buffer[: pixels.size].reshape(1, 24, 20, 3).transpose(0, 3, 1, 2)


def read_padded_planes(pixels, stride):
    buffer = np.pad(pixels.ravel(), (0, 72 * (stride - 20)))
    return buffer.reshape(1, 3, 24, stride)[..., :20]


BT601, BT709 = (0.299, 0.114), (0.2126, 0.0722)
PIXEL_FAULTS = {
    "cast": (lambda p: np.uint8(p).view(np.int8) + 128.0, "input.signedness", "halves"),
    "signed": (lambda p: 1.0 * np.uint8(p).view(np.int8), "input.signedness", "negative"),
    "range": (
        lambda p: convert_color(p, (*BT709, True), (*BT709, False)),
        "input.color_space",
        "limited-range (16..235) YUV to RGB as if it were full-range",
    ),
    "matrix": (
        lambda p: convert_color(p, (*BT709, True), (*BT601, True)),
        "input.color_space",
        "BT.709 YUV to RGB as if it were",
    ),
    "nv21": (
        lambda p: convert_color(p, (*BT601, True), (*BT601, True), (0, 2, 1)),
        "input.color_space",
        "U and V exchanged",
    ),
    "letterbox": (
        lambda p: pad_image(resize_image(p, 14, 20), (5, 5), (0, 0), 37),
        "input.geometry",
        "14 rows and 20 columns at row 5 and column 0, with the pixel value 37",
    ),
    "crop": (lambda p: resize_image(p[..., 4:16], 24, 20), "input.geometry", "60% of its width"),
    "mirror": (lambda p: p[..., ::-1], "input.geometry", "left to right"),
    "host_stride": (lambda p: write_padded_rows(p, 64), "tensor.permutation", "stride of 64"),
    "target_stride": (lambda p: read_padded_planes(p, 32), "tensor.permutation", "stride of 32"),
    "bgr_and_cast": (
        lambda p: np.uint8(p[:, ::-1]).view(np.int8) + 128.0,
        "input.signedness",
        "R and B exchanged",
    ),
}


@pytest.mark.parametrize(
    ("name", "normalization"),
    [(name, "unit") for name in PIXEL_FAULTS]
    + [(name, "imagenet") for name in ("cast", "range", "letterbox", "host_stride")]
    + [("cast", "symmetric")],
)
def test_pixel_fault_is_proven_and_its_fault_model_predicts_another_image(name, normalization):
    apply_fault, kind, text = PIXEL_FAULTS[name]
    normalize = NORMALIZATIONS[normalization]
    pixels, other = make_pixels(), make_pixels(seed=1)
    report = compare_fed(
        normalize(pixels), normalize(apply_fault(pixels)), "--save-fault-model", "fault.onnx"
    )
    assert_proven(report, kind, text)
    assert not report["fixable"]
    expected = run_ort("model.onnx", {"x": np.float32(normalize(apply_fault(other)))})["y"]
    predicted = run_ort("fault.onnx", {"x": np.float32(normalize(other))})["y"]
    assert get_relative_error(predicted, expected) < 1e-4


@pytest.mark.parametrize(
    ("fit_frame", "text"),
    [
        (lambda frame: resize_image(frame, 24, 24), "stretches"),
        (lambda frame: resize_image(frame[..., 4:20], 24, 24, "nearest"), "crops"),
        (lambda frame: pad_image(frame, (0, 8), (0, 0), 114), "at row 0 and column 0, with"),
        (lambda frame: pad_image(frame, (4, 4), (0, 0), 0), "pixel value 0"),
    ],
)
def test_letterboxed_input_is_fitted_otherwise(fit_frame, text):
    frame = make_pixels(16, 24)
    given = pad_image(frame, (4, 4), (0, 0), 114)
    assert_proven(compare_fed(given / 255, fit_frame(frame) / 255), "input.geometry", text)


def test_stretched_frame_is_proven_although_the_given_input_lacks_its_detail():
    frame = resize_image(make_pixels(18, 32), 90, 160) + make_noise(1, 3, 90, 160)
    given = pad_image(np.rint(resize_image(frame, 18, 32)), (7, 7), (0, 0), 114)
    report = compare_fed(given / 255, np.rint(resize_image(frame, 32, 32)) / 255)
    assert_proven(report, "input.geometry", "stretches")
    assert report["cause"]["replayed_error"] > 1e-3


def test_stretched_frame_does_not_explain_a_second_fault():
    frame = make_pixels(16, 24)
    fed = resize_image(frame, 24, 24)
    fed[..., :2, :2] = 255
    report = compare_fed(pad_image(frame, (4, 4), (0, 0), 114) / 255, fed / 255)
    assert not report["cause"]["proven"]
    assert report["cause"]["near_misses"][0]["kind"] == "input.geometry"


def test_yuv_range_is_proven_although_both_conversions_round():
    exact = 0.9 * make_pixels() + 12.3
    fed = np.rint(convert_color(exact, (*BT601, True), (*BT601, False)))
    assert_proven(
        compare_fed(np.rint(exact) / 255, fed / 255), "input.color_space", "limited-range"
    )


def test_float_buffer_is_read_as_bytes():
    pixels = np.float32(make_pixels())
    buffer = np.ascontiguousarray(pixels.transpose(0, 2, 3, 1)).view(np.uint8).ravel()
    fed = buffer[: pixels.size].reshape(1, 24, 20, 3).transpose(0, 3, 1, 2)
    assert_proven(compare_fed(pixels / 255, fed / 255), "tensor.reinterpret", "as uint8")


def test_swapped_channels_with_another_normalization_are_fixable():
    x = make_pixels() / 255
    report = compare_fed(x, 2 * x[:, ::-1] - 1)
    assert_proven(report, "input.normalization", "-1..1, and has R and B exchanged")
    assert report["fixable"]


def test_wrong_layout_with_another_normalization_is_not_fixable():
    x = make_pixels() / 255
    report = compare_fed(x, (255 * x).transpose(0, 2, 3, 1).reshape(x.shape))
    assert_proven(report, "input.layout", "two faults at once")
    assert not report["fixable"]
    text = run_cli(
        "compare", "model.onnx", "--input", "input0.npy", "--against", "dump.npz", status=1
    )
    assert "in the application" in text.stdout
    assert "A rewrite avoids" not in text.stdout


@pytest.mark.parametrize("all_tensors", [False, True])
def test_another_image_is_not_proven(all_tensors):
    report = compare_fed(make_pixels() / 255, make_pixels(seed=1) / 255, all_tensors=all_tensors)
    assert not any(finding["cause"]["proven"] for finding in report["findings"])


def make_attention(feed):
    nodes = [
        make_node("Gather", "embeddings ids", "tokens"),
        make_node("MatMul", "tokens wq", "queries"),
        make_node("Transpose", "tokens", "keys", perm=[0, 2, 1]),
        make_node("MatMul", "queries keys", "scores"),
    ]
    weights = {"embeddings": make_noise(50, 16), "wq": make_noise(16, 16) / 16}
    if "mask" in feed:
        weights |= {"axis": np.int64([1]), "one": np.float32(1), "large": np.float32(1e4)}
        nodes += [
            make_node("Unsqueeze", "mask axis", "mask_row"),
            make_node("Sub", "mask_row one", "excluded"),
            make_node("Mul", "excluded large", "bias"),
            make_node("Add", "scores bias", "masked"),
        ]
    nodes += [
        make_node("Softmax", nodes[-1].output, "attention"),
        make_node("MatMul", "attention tokens", "y"),
        make_node("Tanh", "y", "z"),
    ]
    return make_model(nodes, feed, weights, outputs=["y", "z"])


@pytest.mark.parametrize(
    ("before", "after", "value", "has_mask", "text"),
    [
        (0, 21, 0, False, "from length 11 to 32 with zeros at its end"),
        (0, 9, 1, False, "from length 11 to 20 with ones"),
        (0, 53, 0, True, "to 64 with zeros at its end, and sets the mask to 1"),
    ],
)
def test_unmasked_padding_is_proven_from_cropped_outputs(before, after, value, has_mask, text):
    feed = {"ids": np.random.default_rng(0).integers(2, 50, (1, 11))}
    padded = {"ids": np.pad(feed["ids"], [(0, 0), (before, after)], constant_values=value)}
    for tensors in (feed, padded) if has_mask else ():
        tensors["mask"] = np.ones(tensors["ids"].shape, np.float32)
    outputs = run_ort(make_attention(padded), padded)
    dump = {name: output[:, before : before + 11] for name, output in outputs.items()}
    report = run_compare(make_attention(feed), feed, dump)
    assert_proven(report, "input.padding", text, "ids")
    assert len(report["findings"]) == 1


def quantize_tensor(tensor, low, high):
    step = np.float32((high - low) / 255)
    zero_point = np.rint(-low / step)
    return np.float32((np.clip(np.rint(tensor / step) + zero_point, 0, 255) - zero_point) * step)


def run_quantized(model, x, range_gains):
    """Dumps each tensor at 8 bits, with its own range times its gain."""
    weights = {
        w.name: np.frombuffer(w.raw_data, np.float32).reshape(w.dims)
        for w in model.graph.initializer
    }

    def store_tensor(name, tensor):
        gain = range_gains.get(name, 1)
        dump[name] = quantize_tensor(tensor, gain * min(tensor.min(), 0), gain * tensor.max())

    dump = {}
    store_tensor("x", x)
    for node in model.graph.node:
        feed = {node.input[0]: dump[node.input[0]]}
        constants = {name: weights[name] for name in node.input[1:]}
        store_tensor(
            node.output[0], run_ort(make_model([node], feed, constants), feed)[node.output[0]]
        )
    return dump


@pytest.mark.parametrize(
    ("range_gains", "kind", "culprit"),
    [
        ({"x": 0.3}, "quant.clipping", "x"),
        ({"c2": 0.1}, "quant.clipping", "c2"),
        ({"c1": 0.97, "c2": 0.1, "y": 0.3}, "quant.clipping", "c2"),
        ({"x": 255}, "quant.range_too_wide", "x"),
        ({"r1": 160}, "quant.range_too_wide", "r1"),
    ],
)
def test_first_harmful_range_is_the_culprit(range_gains, kind, culprit):
    x = np.float32(make_pixels() / 255)
    model = make_network(x)
    report = run_compare(model, {"x": x}, run_quantized(model, x, range_gains))
    assert_proven(report, kind, "calibrated range", culprit)
    assert "Calibrate again" in report["findings"][0]["advice"]


def test_fault_model_has_the_clipped_range():
    x = np.float32(make_pixels() / 255)
    model = make_network(x)
    dump = run_quantized(model, x, {"c2": 0.1})
    run_compare(model, {"x": x}, dump, "--save-fault-model", "fault.onnx")
    assert get_relative_error(run_ort("fault.onnx", {"x": x})["y"], dump["y"]) < 0.02


def test_range_of_an_undumped_input_is_fitted():
    x = np.float32(make_pixels() / 255)
    model = make_network(x)
    dump = run_quantized(model, x, {"x": 0.41})
    report = run_compare(model, {"x": x}, {"y": dump["y"]})
    assert_proven(report, "quant.clipping", f"{0.41 * x.max():.4f}"[:3])


def test_output_under_the_required_sqnr_blames_no_layer():
    x = np.float32(make_pixels() / 255)
    model = make_network(x)
    report = run_compare(model, {"x": x}, run_quantized(model, x, {}), "--min-sqnr", "60")
    assert [finding["is_output_failure"] for finding in report["findings"]] == [True]
    assert not report["cause"]["proven"]
    arguments = "model.onnx", "--input", "input0.npy", "--against", "dump.npz", "--min-sqnr", "60"
    text = run_cli("compare", *arguments, status=1).stdout
    assert "DIVERGED at the output 'y'; no layer is at fault." in text
    for phrase in "own inputs", "same input", "unexplained":
        assert phrase not in text


def compare_samples(model, inputs, fed_inputs, *options):
    Path("inputs").mkdir()
    Path("dumps").mkdir()
    for index, (x, fed) in enumerate(zip(inputs, fed_inputs, strict=True)):
        np.save(f"inputs/s{index}.npy", x)
        save_tensors(run_ort(model, {"x": fed}), f"dumps/s{index}.npz")
    arguments = save_model(model), "--input", "inputs", "--against", "dumps", *options
    return run_json_report("compare", *arguments)


def make_frames(count):
    return [np.float32(make_pixels(seed=seed) / 127.5 - 1) for seed in range(count)]


@pytest.mark.parametrize(
    ("sources", "kind", "text"),
    [
        (
            [4, 0, 1, 2],
            "input.other_sample",
            "3 of 4 samples, the target gives the outputs of the previous",
        ),
        ([4, 4, 0, 1], "input.other_sample", "the sample 2 positions earlier"),
        (
            [0, 3, 2, 1],
            "input.other_sample",
            "2 of 4 samples, the target gives the outputs of another",
        ),
        ([0, 0, 0, 0], "input.ignored", "s0"),
        ([5, 5, 5, 5], "input.ignored", "an input of zeros"),
        ([6, 6, 6, 6], "input.ignored", "a black frame"),
    ],
)
def test_outputs_of_another_input_are_proven(sources, kind, text):
    frames = make_frames(5)
    frames += [np.zeros_like(frames[0]), np.full_like(frames[0], -1)]
    report = compare_samples(make_network(frames[0]), frames[:4], [frames[i] for i in sources])
    assert_proven(report, kind, text)
    assert len(report["findings"]) == 1


@pytest.mark.parametrize(("budget", "is_proven"), [("0.000001", True), ("0", False)])
def test_previous_frame_is_searched_after_a_timeout_unless_disabled(budget, is_proven):
    frames = make_frames(4)
    report = compare_samples(make_network(frames[0]), frames[1:], frames[:3], "--budget", budget)
    assert report["cause"]["proven"] is is_proven


def test_identical_outputs_of_an_unknown_input_are_not_proven():
    frames = make_frames(4)
    report = compare_samples(make_network(frames[0]), frames[:3], [frames[3]] * 3)
    assert not report["cause"]["proven"]
    assert "same outputs for all samples" in report["findings"][0]["remark"]


def test_one_matching_sample_does_not_explain_the_others():
    frames = make_frames(7)
    report = compare_samples(make_network(frames[0]), frames[:4], [frames[i] for i in (4, 5, 1, 6)])
    assert not report["cause"]["proven"]
