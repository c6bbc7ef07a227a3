"""Tests `nnparity quantize`: its metrics against NumPy, and its diagnosis of injected faults."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from support import (
    CASES,
    get_error_message,
    make_model,
    make_node,
    make_noise,
    parse_json,
    run_cli,
    run_json_report,
    run_ort,
    save_model,
)

SCENES = ("--calib", CASES / "unpool_scenes", "--std", 255)


def run_quantize(model, samples, *options, target="int8"):
    np.save("calib.npy", samples)
    return run_json_report(
        "quantize", save_model(model), "--calib", "calib.npy", "--target", target, *options
    )


def list_causes(report):
    return [
        (f["culprit"]["output"], f["cause"]["kind"], f["cause"]["proven"])
        for f in report["findings"]
    ]


def compute_sqnr_db(exact, rounded):
    return 10 * np.log10(np.sum(exact**2.0) / np.sum((rounded - exact) ** 2.0))


def fake_quantize(x, calibration=None):
    scale = np.abs(x if calibration is None else calibration).max() / 127
    return np.clip(np.round(x / scale), -128, 127) * scale


def make_conv_chain(*weights, biases=None):
    """Return a chain of pointwise convolutions from x to t0, t1 and so on."""
    names = ["x", *(f"t{i}" for i in range(len(weights)))]
    constants = {f"w{i}": np.float32(w)[:, :, None, None] for i, w in enumerate(weights)}
    constants |= {f"b{i}": np.float32(b) for i, b in (biases or {}).items()}
    nodes = [
        make_node("Conv", [names[i], f"w{i}", *({f"b{i}"} & set(constants))], names[i + 1])
        for i in range(len(weights))
    ]
    return make_model(nodes, {"x": [1, weights[0].shape[1], 16, 16]}, constants)


def save_wide_range_model(branch, factor):
    """Save unpool_seg with one Concat input scaled, and its consumers' weights inversely scaled."""
    model = onnx.load(CASES / "unpool_seg.onnx")
    graph = model.graph
    tensors = {t.name: t for t in graph.initializer}
    producers = {n.output[0]: n for n in graph.node}
    concat = next(n for n in graph.node if n.op_type == "Concat")

    def find_upstream_conv(name):
        return (
            producers[name]
            if producers[name].op_type == "Conv"
            else find_upstream_conv(producers[name].input[0])
        )

    def scale_initializer(name, multiplier, index=...):
        values = numpy_helper.to_array(tensors[name]).copy()
        values[index] *= multiplier
        tensors[name].CopyFrom(numpy_helper.from_array(values, name))

    convs = [find_upstream_conv(name) for name in concat.input]
    channel_offsets = np.cumsum([0, *(tensors[conv.input[1]].dims[0] for conv in convs)])
    for name in convs[branch].input[1:]:
        scale_initializer(name, factor)
    for consumer in (n for n in graph.node if n.op_type == "Conv"):
        if consumer.input[0] == concat.output[0]:
            scale_initializer(
                consumer.input[1],
                1 / factor,
                np.s_[:, channel_offsets[branch] : channel_offsets[branch + 1]],
            )
        elif consumer.input[0] == concat.input[branch]:
            scale_initializer(consumer.input[1], 1 / factor)
    return save_model(model)


def test_wide_range_concat_is_reported_and_resize_is_excluded():
    command = ("quantize", CASES / "unpool_seg_wide_range.onnx", *SCENES, "--target", "tidl")
    text = run_cli(*command, "--all", "--json", "r.json", status=1).stdout
    report = parse_json(Path("r.json").read_text())
    assert "Resize is not at fault" in text
    assert "Concat is not at fault" not in text
    assert list_causes(report) == [("/Concat_output_0", "quant.shared_scale", True)]
    assert report["culprit"]["op"] == "Concat"
    assert report["outputs"][0]["collapse"]
    assert report["outputs"][0]["agreement"] < 0.5 < 0.99 < report["restored"]["agreement"]
    concat = next(layer for layer in report["layers"] if layer["op"] == "Concat")
    assert concat["isolated_sqnr_db"] > 30
    assert sorted(branch["zeroed"] > 0.9 for branch in concat["branches"]) == [False, True, True]


@pytest.mark.parametrize("target", ["tidl", "hailo", "int8", "int16", "fp16"])
def test_well_conditioned_model_has_only_noise(target):
    report = run_json_report("quantize", CASES / "unpool_seg.onnx", *SCENES, "--target", target)
    assert (report["verdict"], report["culprit"], report["findings"]) == ("noise", None, [])
    assert report["outputs"][0]["agreement"] > 0.99


@pytest.mark.parametrize("target", ["tidl", "hailo"])
@pytest.mark.parametrize(
    ("branch", "factor"), [(0, 500), (1, 300), (1, 1e5), (2, 5000), (0, 1e-3), (1, 1e-4), (2, 1e-3)]
)
def test_shared_scale_is_proven_for_each_branch_and_factor(branch, factor, target):
    report = run_json_report(
        "quantize", save_wide_range_model(branch, factor), *SCENES, "--target", target
    )
    assert list_causes(report) == [("/Concat_output_0", "quant.shared_scale", True)]


def test_metrics_match_numpy():
    x, w0, w1 = make_noise(2, 4, 16, 16), make_noise(6, 4), make_noise(3, 6)

    def apply_pointwise_conv(w, t):
        return np.einsum("oi,nihw->nohw", w, t)

    t0 = apply_pointwise_conv(w0, x)
    t1 = apply_pointwise_conv(w1, t0)
    q1 = fake_quantize(
        apply_pointwise_conv(
            fake_quantize(w1),
            fake_quantize(apply_pointwise_conv(fake_quantize(w0), fake_quantize(x)), t0),
        ),
        t1,
    )
    isolated = fake_quantize(apply_pointwise_conv(fake_quantize(w0), x), t0)
    report = run_quantize(make_conv_chain(w0, w1), x)
    first, middle, last = report["layers"]
    assert first["levels_used"] == len(np.unique(fake_quantize(x)))
    assert (first["levels"], first["clipped"]) == (256, 0)
    assert middle["isolated_sqnr_db"] == pytest.approx(compute_sqnr_db(t0, isolated), abs=0.05)
    assert middle["alone_sqnr_db"] == pytest.approx(
        compute_sqnr_db(t1, apply_pointwise_conv(w1, isolated)), abs=0.05
    )
    assert middle["weights"]["input_channel_sqnr_db"] == pytest.approx(
        [compute_sqnr_db(w0[:, c], fake_quantize(w0)[:, c]) for c in range(4)], abs=0.06
    )
    assert last["accumulated_sqnr_db"] == pytest.approx(compute_sqnr_db(t1, q1), abs=0.05)
    output = report["outputs"][0]
    expected, actual = t1.argmax(1), q1.argmax(1)
    ious = [
        np.sum((expected == c) & (actual == c)) / np.sum((expected == c) | (actual == c))
        for c in range(3)
    ]
    assert output["agreement"] == pytest.approx(np.mean(expected == actual))
    assert output["mean_iou"] == pytest.approx(np.mean(ious))
    assert [c["float"] for c in output["classes"]] == list(np.bincount(expected.ravel()))


def test_outlier_in_the_calibration_data():
    x = make_noise(12, 4, 16, 16)
    np.save("test.npy", x[:4])
    x[7, 1, 3, 3] = 2000
    model = make_conv_chain(make_noise(6, 4), make_noise(3, 6))
    assert list_causes(run_quantize(model, x, "--input", "test.npy")) == [
        ("x", "quant.outlier", True)
    ]
    percentile_report = run_quantize(
        model, x, "--input", "test.npy", "--calibration", "percentile=99.9"
    )
    assert percentile_report["verdict"] == "noise"


def test_calibration_in_too_small_a_range():
    x = make_noise(12, 4, 16, 16)
    np.save("test.npy", x[:2] * 255)
    report = run_quantize(
        make_conv_chain(make_noise(6, 4), make_noise(3, 6)), x, "--input", "test.npy"
    )
    assert list_causes(report) == [("x", "quant.clipping", True)]
    assert any("normalize both" in line for line in report["warnings"])
    scale = np.abs(x).max() / 127
    is_clipped = (x[:2] * 255 > 127.5 * scale) | (x[:2] * 255 < -128.5 * scale)
    assert report["layers"][0]["clipped"] == pytest.approx(is_clipped.mean(), abs=1e-3)


def make_dead_channel_model(*layers):
    """Give each of `layers` one huge weight on a channel that is always zero."""
    weights = [make_noise(6, 6, seed=seed) for seed in range(4)]
    for layer in layers:
        weights[layer - 1][0] = 0
        weights[layer][1, 0] = 5000
    return make_conv_chain(*weights)


@pytest.mark.parametrize("layers", [(1,), (3,), (1, 3)])
def test_weights_that_round_to_zero(layers):
    report = run_quantize(make_dead_channel_model(*layers), make_noise(12, 6, 16, 16))
    assert list_causes(report) == [(f"t{layer}", "quant.weights", True) for layer in layers]


def test_bias_that_overflows():
    model = make_conv_chain(make_noise(6, 4) * 1e-8, make_noise(3, 6), biases={0: make_noise(6)})
    assert list_causes(run_quantize(model, make_noise(12, 4, 16, 16))) == [
        ("t0", "quant.bias", True)
    ]


def test_channels_that_share_a_scale():
    w0, w1 = make_noise(8, 8), make_noise(3, 8)
    w0[2] *= 1000
    w1[:, 2] /= 1000
    report = run_quantize(
        make_conv_chain(w0, w1), make_noise(12, 8, 16, 16), target="int8,per-channel"
    )
    assert list_causes(report) == [("t0", "quant.shared_scale", True)]


def test_half_precision_overflows():
    model = make_conv_chain(make_noise(6, 4) * 3e4 / 2, make_noise(3, 6) / 1e4)
    report = run_quantize(model, make_noise(4, 4, 16, 16) * 4, target="fp16")
    assert list_causes(report) == [("t0", "precision.overflow", True)]


def test_cancellation_stays_unexplained():
    w0 = make_noise(4, 4)
    near_duplicates = np.concatenate([w0, w0 + make_noise(4, 4, seed=1) / 500])
    report = run_quantize(
        make_conv_chain(near_duplicates, np.hstack([np.eye(4), -np.eye(4)])),
        make_noise(12, 4, 16, 16),
    )
    assert set(list_causes(report)) == {("t0", "unexplained", False)}


def make_detector(max_coordinate):
    """Return a model whose rows have box coordinates up to `max_coordinate` and three scores."""
    nodes = [
        make_node("MatMul", "x wb", "offsets"),
        make_node("Sigmoid", "offsets", "unit"),
        make_node("Mul", "unit reach", "boxes"),
        make_node("MatMul", "x ws", "logits"),
        make_node("Sigmoid", "logits", "scores"),
        make_node("Concat", "boxes scores", "rows", axis=2),
    ]
    weights = {
        "wb": make_noise(8, 4) / 4,
        "ws": make_noise(8, 3) / 3,
        "reach": np.float32(max_coordinate),
    }
    return make_model(nodes, {"x": [1, 64, 8]}, weights)


def test_box_range_zeroes_scores_despite_high_sqnr():
    report = run_quantize(make_detector(640), make_noise(12, 64, 8))
    output = report["outputs"][0]
    assert (output["task"], output["quantized_boxes"], output["matched_boxes"]) == ("boxes", 0, 0)
    assert output["sqnr_db"] > 30
    assert list_causes(report) == [("rows", "quant.shared_scale", True)]
    assert run_quantize(make_detector(640), make_noise(12, 64, 8), target="int16")["outputs"][0][
        "matched_boxes"
    ] == pytest.approx(1, abs=0.02)


def test_classifier_gets_top_5():
    model = make_model([make_node("MatMul", "x w", "y")], {"x": [1, 32]}, {"w": make_noise(32, 10)})
    output = run_quantize(model, make_noise(12, 32))["outputs"][0]
    assert (output["task"], output["top_5"], output["mean_iou"]) == ("classes", 1, None)


def test_low_sqnr_warning_names_most_sensitive_layer():
    weights = [make_noise(6, 6, seed=seed) for seed in range(3)]
    weights[0][0] = 0
    weights[1][1, 0] = 70
    report = run_quantize(make_conv_chain(*weights), make_noise(12, 6, 16, 16))
    assert report["verdict"] == "noise"
    assert "t1_node" in next(line for line in report["warnings"] if "is marginal" in line)


def test_saved_statistics_replace_calibration_data():
    model, x = make_conv_chain(make_noise(6, 4), make_noise(3, 6)), make_noise(12, 4, 16, 16)
    np.save("test.npy", x[:3] / 2)
    direct = run_quantize(model, x, "--input", "test.npy", "--save-statistics", "s.npz")
    saved = ("quantize", "model.onnx", "--target", "int8", "--statistics", "s.npz")
    assert run_json_report(*saved, "--input", "test.npy") == direct
    assert "--calib" in get_error_message(*saved, "--input", "test.npy", "--repair")


def test_qdq_model_has_the_reported_noise():
    model, x = make_conv_chain(make_noise(6, 4), make_noise(3, 6)), make_noise(1, 4, 16, 16)
    report = run_quantize(model, x, "--qdq", "q.onnx")
    expected, actual = (run_ort(m, {"x": x})["t1"] for m in (model, onnx.load("q.onnx")))
    assert report["outputs"][0]["sqnr_db"] == pytest.approx(
        compute_sqnr_db(expected, actual), abs=0.1
    )


@pytest.mark.parametrize("dims", [["batch", 8], [12, 8]])
def test_tensor_used_only_for_its_shape_is_not_quantized(dims):
    nodes = [
        make_node("Tanh", "x", "bent"),
        make_node("Transpose", "bent", "turned"),
        make_node("Shape", "turned", "dims"),
        make_node("Reshape", "x dims", "y"),
    ]
    x = make_noise(12, 8)
    model = make_model(nodes, {"x": dims})
    for options in ([], ["--qdq", "q.onnx"]):
        report = run_quantize(model, x, *options)
        assert report["outputs"][0]["sqnr_db"] == pytest.approx(
            compute_sqnr_db(x, fake_quantize(x)), abs=0.05
        )
        assert [layer["output"] for layer in report["layers"]] == ["x", "y"]
    exported = run_ort(onnx.load("q.onnx"), {"x": x})["y"]
    np.testing.assert_allclose(exported, fake_quantize(x).reshape(8, 12), atol=1e-5)
    options = ("--input", "calib.npy", "--calib", "calib.npy", "--target", "int8")
    assert run_json_report("compare", "model.onnx", *options)["findings"] == []


def test_layers_of_unknown_type_are_rejected_and_workaround_succeeds():
    model, x = make_conv_chain(make_noise(6, 4), make_noise(3, 6)), make_noise(1, 4, 16, 16)
    expected = run_quantize(model, x)["outputs"][0]["sqnr_db"]
    model.graph.input[0].type.tensor_type.ClearField("shape")
    path, options = save_model(model), ("--calib", "calib.npy", "--target", "int8")
    assert "--shape and --fold" in get_error_message("quantize", path, *options)
    assert "--shape and --fold options of convert" in get_error_message(
        "compare", path, "--input", "calib.npy", *options
    )
    run_cli("convert", path, "--shape", "1x4x16x16", "--fold", "-o", "fixed.onnx")
    assert run_json_report("quantize", "fixed.onnx", *options)["outputs"][0]["sqnr_db"] == expected


def test_tensor_that_determines_output_shape_is_quantized():
    nodes = [
        make_node("Tanh", "x", "bent"),
        make_node("NonZero", "bent", "places"),
        make_node("Size", "places", "count"),
        make_node("Relu", "x", "y"),
    ]
    model = make_model(nodes, {"x": [12, 8]})
    report = run_quantize(model, make_noise(12, 8))
    assert "bent" in [layer["output"] for layer in report["layers"]]


def test_incompatible_options_are_rejected():
    np.save("calib.npy", make_noise(4, 4, 16, 16))
    Path("empty").mkdir()
    command = ("quantize", save_model(make_conv_chain(make_noise(6, 4))), "--target")
    data = ("--calib", "calib.npy")
    run_cli(*command, "int8", *data, "--save-statistics", "s.npz")
    assert "add --input" in get_error_message(*command, "int8", "--statistics", "s.npz")
    assert "empty: directory is empty" in get_error_message(*command, "int8", "--calib", "empty")
    assert "no ranges to calibrate" in get_error_message(
        *command, "fp16", *data, "--calibration", "mse"
    )
    assert ".alls" in get_error_message(*command, "hailo", *data, "--repair", "--script", "h.json")


def test_script_without_layer_names_warns():
    np.save("calib.npy", make_noise(6, 4, 16, 16))
    command = (
        "quantize",
        save_model(make_conv_chain(make_noise(6, 4))),
        "--calib",
        "calib.npy",
        "--repair",
        "--max-16bit",
        "100%",
    )
    for goal, widens in (("10dB", False), ("70dB", True)):
        result = run_cli(
            *command, "--target", "hailo", "--goal", goal, "--script", "h.alls", status=None
        )
        assert ("a16_w16" in Path("h.alls").read_text()) == widens
        assert ("--hn" in result.stderr) == widens


def test_unsupported_models_and_missing_options_are_rejected():
    np.save("calib.npy", make_noise(4, 8))
    options = ("--calib", "calib.npy", "--target", "int8")
    pair = [make_node("QuantizeLinear", "x s", "q"), make_node("DequantizeLinear", "q s", "y")]
    model = save_model(make_model(pair, {"x": [1, 8]}, {"s": np.float32(0.1)}))
    assert "quantized already" in get_error_message("quantize", model, *options)
    top = [make_node("TopK", "x k", "best places")]
    model = save_model(make_model(top, {"x": [1, 8]}, {"k": np.int64([2])}))
    assert "--end option of convert" in get_error_message("quantize", model, *options)
    assert "--calib" in get_error_message("quantize", model, "--target", "int8")
    assert "--target" in get_error_message("quantize", model, "--calib", "calib.npy")
    for method in ("entropy", "percentile=5", "percentile=99x"):
        assert method in get_error_message("quantize", model, *options, "--calibration", method)
