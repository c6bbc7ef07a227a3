"""Tests equalization, weight fitting and the 16-bit limit against ONNX Runtime."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from repairs import (
    SHAPE,
    compute_sqnr_db,
    list_kept_steps,
    make_conv_weights,
    make_head_weights,
    make_offset_case,
    run_ort_quantized,
    run_repair,
    run_single_output,
)
from support import (
    get_error_message,
    make_model,
    make_node,
    make_noise,
    run_cli,
    run_json_report,
    save_model,
)

SIZES = np.array([1, 100, 0.5, 30])
SAMPLES = make_noise(9, *SHAPE[1:])
FILES = ("--save-adjusted-model", "adjusted.onnx", "--qdq", "qdq.onnx")


def measure_sqnr_db(path, samples=SAMPLES):
    return compute_sqnr_db(
        run_single_output("model.onnx", samples), run_single_output(path, samples)
    )


def measure_ort_quantized_sqnr_db(path):
    return compute_sqnr_db(
        run_single_output("model.onnx", SAMPLES), run_ort_quantized(path, SAMPLES)
    )


def make_block(kind):
    """Return nodes from `p` to `q`, their constants, and the sizes of the channels of `q`."""
    hard_swish = [
        make_node("Add", "p three", "t"),
        make_node("Clip", "t zero six", "u"),
        make_node("Mul", "p u", "v"),
        make_node("Div", "v six", "q"),
    ]
    shuffle = [
        make_node("Reshape", "p groups", "t"),
        make_node("Transpose", "t", "u", perm=[0, 2, 1, 3, 4]),
        make_node("Reshape", "u image", "q"),
    ]
    channels_last = [
        make_node("Transpose", "p", "t", perm=[0, 2, 3, 1]),
        make_node("ReduceMean", "t", "mean", axes=[1, 2]),
        make_node("Sub", "t mean", "u"),
        make_node("Relu", "u", "v"),
        make_node("Transpose", "v", "q", perm=[0, 3, 1, 2]),
    ]
    excite = [
        make_node("Relu", "p", "t"),
        make_node("GlobalAveragePool", "t", "u"),
        make_node("Conv", "u squeeze", "v"),
        make_node("Sigmoid", "v", "gate"),
        make_node("Mul", "gate t", "q"),
    ]
    bounds = {"zero": np.float32(0), "three": np.float32(3), "six": np.float32(6)}
    return {
        "silu": ([make_node("Sigmoid", "p", "t"), make_node("Mul", "p t", "q")], {}, SIZES),
        "hard swish": ([make_node("HardSwish", "p", "q")], {}, SIZES),
        "spelled hard swish": (hard_swish, bounds, SIZES),
        "shuffle": (
            shuffle,
            {"groups": [1, 2, 2, 16, 16], "image": [1, 4, 16, 16]},
            SIZES[[0, 2, 1, 3]],
        ),
        "channels last": (channels_last, {}, SIZES),
        "squeeze-excite": (excite, {"squeeze": make_head_weights(SIZES)}, SIZES),
    }[kind]


def make_block_model(kind):
    nodes, constants, sizes = make_block(kind)
    weights = {"a": make_conv_weights(SIZES, 1), "h": make_head_weights(sizes), **constants}
    nodes = [make_node("Conv", "x a", "p"), *nodes, make_node("Conv", "q h", "y")]
    return make_model(nodes, {"x": SHAPE}, weights, opset=17)


@pytest.mark.parametrize(
    ("kind", "added_op_types"),
    [
        ("silu", ["Conv"]),
        ("hard swish", ["Conv", "HardSigmoid"]),
        ("spelled hard swish", ["Conv"]),
        ("shuffle", []),
        ("channels last", []),
        ("squeeze-excite", []),
    ],
)
def test_equalization_passes_each_block(kind, added_op_types):
    result = run_repair(make_block_model(kind), SAMPLES, *FILES, "--max-16bit", "0")
    assert [layer["op"] for layer in result["added_layers"]] == added_op_types
    assert measure_sqnr_db("out.onnx", 10 * SAMPLES) > 100
    original_db = measure_ort_quantized_sqnr_db("model.onnx")
    assert measure_ort_quantized_sqnr_db("adjusted.onnx") > original_db + 12
    assert measure_sqnr_db("qdq.onnx") > original_db + 12


@pytest.mark.parametrize("target", ["tidl", "hailo"])
def test_target_accepts_the_added_layers(target):
    result = run_repair(make_block_model("silu"), SAMPLES, target=target)
    (layer,) = result["added_layers"]
    (conv,) = (
        n for n in onnx.load("out.onnx").graph.node if n.op_type == "Conv" and "p" in n.input
    )
    (kernel,) = (a.ints for a in conv.attribute if a.name == "kernel_shape")
    # The model has 4 * 3 and 4 * 4 multiplications for each pixel.
    assert layer["cost"] == pytest.approx(4 * np.prod(kernel) / 28)
    run_cli("check", "out.onnx", "--target", target)


@pytest.mark.parametrize("target", ["int8", "tidl"])
def test_relu6_stays_exact_for_inputs_that_saturate_it(target):
    sizes = np.array([3, 0.01, 0.02, 0.005])
    nodes = [
        make_node("Conv", "x a", "p"),
        make_node("Clip", "p zero six", "q"),
        make_node("Conv", "q h", "y"),
    ]
    weights = {"a": make_conv_weights(sizes, 1), "h": make_head_weights(sizes)}
    weights |= {"zero": np.float32(0), "six": np.float32(6)}
    run_repair(make_model(nodes, {"x": SHAPE}, weights), SAMPLES, *FILES, target=target)
    assert measure_sqnr_db("out.onnx", 1000 * SAMPLES) > 100
    assert measure_sqnr_db("qdq.onnx") > measure_ort_quantized_sqnr_db("model.onnx") + 12
    if target == "tidl":
        run_cli("check", "out.onnx", "--target", target)


def make_correlated_case():
    """The weights' error dominates, and the inputs span few dimensions, so rounding can hide it."""
    mixing = make_noise(32, 3)
    samples = np.einsum("ck,nkhw->nchw", mixing / abs(mixing).sum(1, keepdims=True), SAMPLES)
    weights = make_noise(8, 32, 3, 3, seed=1)
    weights[0, 0, 0, 0] = 40
    nodes = [make_node("Conv", "x w b", "y", pads=[1] * 4)]
    return make_model(nodes, {"x": (1, 32, 16, 16)}, {"w": weights, "b": make_noise(8)}), samples


def read_conv_weights(path):
    (tensor,) = (t for t in onnx.load(path).graph.initializer if len(t.dims) == 4)
    return numpy_helper.to_array(tensor)


def round_weights(weights, level_count):
    scale = abs(weights).max() / level_count
    return scale * np.rint(weights / scale).clip(-128, 127)


def test_adjusted_weights_are_levels():
    result = run_repair(*make_correlated_case(), *FILES, "--max-16bit", "0")
    weights = read_conv_weights("adjusted.onnx")
    assert "round" in list_kept_steps(result)
    np.testing.assert_allclose(round_weights(weights, 127), weights, atol=1e-5)
    np.testing.assert_array_equal(read_conv_weights("out.onnx"), read_conv_weights("model.onnx"))


@pytest.mark.parametrize(("target", "level_count"), [("int8", 127), ("tidl", 128), ("tidl", 127)])
def test_covariance_rounding_beats_nearest_rounding(target, level_count):
    model, samples = make_correlated_case()
    run_repair(model, samples, *FILES, "--max-16bit", "0", target=target)
    original = read_conv_weights("model.onnx")
    patches = np.lib.stride_tricks.sliding_window_view(samples[2::3], (3, 3), (2, 3))

    def measure_noise(weights):
        error = round_weights(weights, level_count) - original
        error[0, 0, 0, 0] = 0  # TIDL saturates the largest weight
        return np.mean(np.einsum("nchwij,ocij->nohw", patches, error)[:, 1:] ** 2)

    assert measure_noise(read_conv_weights("adjusted.onnx")) < measure_noise(original) / 2


def test_goal_above_the_limit_reports_the_required_fraction():
    result = run_repair(*make_offset_case(), "--goal", "22dB")
    assert (result["met"], result["max_16bit"], result["wide_tensors"]) == (False, 0.1, [])
    fractions = [point["max_16bit"] for point in result["curve"]]
    assert (fractions[0], fractions[-1], sorted(fractions)) == (0, 1, fractions)
    for point in result["curve"]:
        assert point["wide_tensor_count"] <= point["max_16bit"] * result["tensor_count"]
    limit = f"{result['required_16bit']:.0%}"
    assert run_repair(*make_offset_case(), "--goal", "22dB", "--max-16bit", limit)["met"]


@pytest.mark.parametrize(
    ("target", "scale_type"),
    [("tidl", 0), ("tidl,power-of-two", 1), ("tidl,asymmetric,per-channel", 4)],
)
def test_tidl_script_sets_every_simulated_option(target, scale_type):
    result = run_repair(*make_offset_case(), "--script", "tidl.json", target=target)
    script = json.loads(Path("tidl.json").read_text())
    options = {key.removeprefix("advanced_options:"): value for key, value in script.items()}
    assert (options["quantization_scale_type"], options["weight_clipping"]) == (scale_type, 0)
    assert options["bias_calibration"] == bool({"bias", "round"} & set(list_kept_steps(result)))


def make_deep_chain(layer_count, offset_index):
    """One tensor has an offset, which leaves its signal few levels."""
    nodes, weights = [], {}
    for i in range(layer_count):
        weights[f"w{i}"] = np.linalg.qr(make_noise(4, 4, seed=i))[0][..., None, None]
        weights[f"b{i}"] = np.zeros(4, np.float32)
        nodes.append(make_node("Conv", [f"t{i}", f"w{i}", f"b{i}"], f"t{i + 1}"))
    weights[f"b{offset_index}"] += 400
    weights[f"b{offset_index + 1}"] -= 400 * weights[f"w{offset_index + 1}"].sum((1, 2, 3))
    return make_model(nodes, {"t0": (1, 4, 16, 16)}, weights)


def test_diagnosis_ranks_layers_by_gain():
    np.save("x.npy", make_noise(12, 4, 16, 16))
    model = save_model(make_deep_chain(40, 30))
    report = run_json_report("quantize", model, "--calib", "x.npy", "--target", "int8")
    gains = {layer["output"]: layer["gain_db"] for layer in report["layers"]}
    faulty = {finding["culprit"]["output"] for finding in report["findings"]}
    assert "t31" in faulty <= {"t31", "t32"}
    assert all(finding["gain_db"] >= 0.5 for finding in report["findings"])
    assert gains["t31"] > 6 > 0.5 > max(db for name, db in gains.items() if name not in faulty)
    # Orthogonal layers pass noise unchanged, so gradients must estimate the layer's own SQNR.
    # Each estimate has only 16 degrees of freedom, so their mean is tested.
    errors = [
        layer["alone_sqnr_db"] - layer["isolated_sqnr_db"] for layer in report["layers"][1:30]
    ]
    assert sum(abs(error) > 0.2 for error in errors) > 5
    assert np.mean(errors) == pytest.approx(0, abs=1.5)


def test_goal_that_fits_no_output_is_rejected():
    nodes = [make_node("Conv", "x a", "p"), make_node("ArgMax", "p", "y", axis=1)]
    np.save("x.npy", SAMPLES)
    model = save_model(make_model(nodes, {"x": SHAPE}, {"a": make_conv_weights(SIZES, 1)}))
    options = ["--calib", "x.npy", "--target", "int8", "--repair", "--goal", "150dB"]
    assert "applies to no output" in get_error_message("quantize", model, *options)


def test_axis_of_dynamic_length_gets_no_factors():
    nodes = [
        make_node("Mul", "x gains", "p"),
        make_node("Relu", "p", "q"),
        make_node("Mul", "q three", "r"),
        make_node("MatMul", "r w", "y"),
    ]
    weights = {"gains": np.float32(SIZES), "three": np.float32(3)}
    weights["w"] = make_head_weights(SIZES)[..., 0, 0].T
    result = run_repair(make_model(nodes, {"x": (1, "length", 4)}, weights), make_noise(9, 8, 4))
    assert "equalize" in list_kept_steps(result)
    assert measure_sqnr_db("out.onnx", make_noise(2, 13, 4)) > 100


@pytest.mark.parametrize(
    ("key", "path"), [("equivalent_model", "out.onnx"), ("adjusted_model", "adjusted.onnx")]
)
def test_float_model_figures_equal_a_plain_quantization(key, path):
    result = run_repair(make_block_model("silu"), SAMPLES, *FILES, "--max-16bit", "0")
    np.save("calibration.npy", np.delete(SAMPLES, np.s_[2::3], 0))
    options = ["--target", "int8", "--calibration", result["calibration"], "--qdq", "plain.onnx"]
    run_cli("quantize", path, "--calib", "calibration.npy", *options)
    expected_db = measure_sqnr_db("plain.onnx", SAMPLES[2::3])
    assert result[key]["sqnr_db"] == pytest.approx(expected_db, abs=0.2)
    assert result["adjusted_model"]["float_sqnr_db"] == pytest.approx(
        measure_sqnr_db("adjusted.onnx", SAMPLES[2::3]), abs=0.2
    )


def test_adjusted_model_conveys_the_range_of_small_attention_weights():
    nodes = [
        make_node("Conv", "x a", "p"),
        make_node("Reshape", "p rows", "q"),
        make_node("Softmax", "q", "attention", axis=2),
        make_node("MatMul", "attention w", "y"),
    ]
    weights = {"a": make_conv_weights([0.1] * 4, 1), "rows": [1, 1, 1024], "w": make_noise(1024, 8)}
    result = run_repair(make_model(nodes, {"x": SHAPE}, weights), SAMPLES, *FILES)
    assert result["adjusted_model"]["added_clips"] == 1
    assert measure_ort_quantized_sqnr_db("model.onnx") < 6
    assert measure_ort_quantized_sqnr_db("adjusted.onnx") > 20


def test_sample_with_nan_is_omitted():
    model = make_block_model("shuffle")
    corrupted = np.insert(SAMPLES, 1, SAMPLES[0], axis=0)
    corrupted[1, 0, 0, 0] = np.nan
    assert run_repair(model, corrupted)["after"] == run_repair(model, SAMPLES)["after"]


def test_wide_tensors_are_counted_like_their_total():
    result = run_repair(*make_offset_case(), "--goal", "150dB", "--max-16bit", "100%")
    # The input, and the results of the five nodes.
    assert result["curve"][-1]["wide_tensor_count"] == result["tensor_count"] == 6


def test_changed_classes_are_printed_without_redaction_marks():
    np.save("x.npy", make_noise(200, 32))
    weights = {"w": make_noise(32, 40)}
    model = save_model(make_model([make_node("MatMul", "x w", "y")], {"x": [1, 32]}, weights))
    process = run_cli("quantize", model, "--calib", "x.npy", "--target", "w4a8", status=None)
    assert re.search(r"class \d+ became \d+", process.stdout)
