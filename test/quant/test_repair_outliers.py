"""The repair clips what the outputs hardly need, ignores pruned channels, and refits weights."""

import numpy as np
import onnx
import pytest

from quantizers import list_causes
from repairs import (
    compute_sqnr_db,
    list_op_types,
    make_conv_weights,
    make_head_weights,
    run_repair,
    run_single_output,
)
from support import make_model, make_node, make_noise, run_cli, run_json_report, save_model

OPTIONS = ("--goal", "60dB", "--max-16bit", "0", "--qdq", "qdq.onnx")


def measure_sqnr_db(path, samples):
    return compute_sqnr_db(
        run_single_output("model.onnx", samples), run_single_output(path, samples)
    )


def test_pruned_channel_does_not_prevent_equalization():
    sizes = np.array([1, 300, 1, 1 / 300, 1, 1])
    head = make_head_weights(sizes)
    sizes[4] = head[:, 4] = 1e-30
    nodes = [
        make_node("Conv", "x a", "p"),
        make_node("Relu", "p", "q"),
        make_node("Conv", "q h", "y"),
    ]
    model = make_model(nodes, {"x": (1, 3, 12, 12)}, {"a": make_conv_weights(sizes, 1), "h": head})
    run_repair(model, make_noise(9, 3, 12, 12), *OPTIONS)
    assert measure_sqnr_db("qdq.onnx", make_noise(4, 3, 12, 12, seed=1)) > 28


@pytest.mark.parametrize("activation", ["Relu", "LeakyRelu"])
def test_adjusted_model_clips_rare_outliers(activation):
    """One pixel of all samples has 16 times the others' range, and its output saturates."""
    nodes = [
        make_node("Conv", "x a", "p"),
        make_node(activation, "p", "q"),
        make_node("Conv", "q h", "s"),
        make_node("Tanh", "s", "y"),
    ]
    sizes = np.array([1, 30, 1 / 30])
    weights = {"a": np.float32(sizes).reshape(3, 1, 1, 1), "h": np.float32(0.3 / sizes)}
    weights["h"] = weights["h"].reshape(1, 3, 1, 1)
    samples = np.random.default_rng(0).integers(0, 16, (6, 1, 384, 384)).astype("f") / 16
    samples[0, 0, 0, 0] = 255 / 16  # every input is a level
    model = make_model(nodes, {"x": (1, *samples.shape[1:])}, weights)
    result = run_repair(model, samples, *OPTIONS, "--save-adjusted-model", "adjusted.onnx")
    assert "Clip" not in list_op_types("out.onnx")
    clip_count = list_op_types("adjusted.onnx").count("Clip")
    assert clip_count == result["adjusted_model"]["added_clips"] > 0
    assert result["adjusted_model"]["unfused_activations"] == (activation == "LeakyRelu")
    onnx.checker.check_model("adjusted.onnx", full_check=True)
    assert measure_sqnr_db("adjusted.onnx", samples[1:2]) > 30


def test_repair_omits_the_warnings_that_it_treats():
    weights = {"a": make_conv_weights([1, 1, 1, 170], 1), "h": make_head_weights([1, 1, 1, 170])}
    nodes = [make_node("Conv", "x a", "p"), make_node("Conv", "p h", "y")]
    weights["h"] = weights["h"][:1]
    np.save("samples.npy", make_noise(12, 3, 4, 4))
    model = save_model(make_model(nodes, {"x": (1, 3, 4, 4)}, weights))
    command = ["quantize", model, "--calib", "samples.npy", "--target", "int8"]
    process = run_cli(*command)
    assert "is marginal" in process.stderr
    assert " --repair " in process.stdout.splitlines()[-1]
    assert "warning" not in run_cli(*command, "--repair").stderr


def test_outliers_that_the_outputs_need_are_a_cause():
    """The normalization depends on the outliers, and the Tanh on the small values."""
    samples = make_noise(16, 64, 64)
    samples[np.arange(64) % 16, np.arange(64), 0] = 400  # once in each channel
    nodes = [make_node("LayerNormalization", "x gain", "n", axis=1), make_node("Tanh", "x", "t")]
    nodes.append(make_node("Add", "n t", "y"))
    model = make_model(nodes, {"x": (1, 64, 64)}, {"gain": np.ones((64, 64), "f")}, opset=17)
    np.save("samples.npy", samples)
    report = run_json_report(
        "quantize", save_model(model), "--calib", "samples.npy", "--target", "int8"
    )
    assert list_causes(report)[0] == ("x", "quant.outlier", True)
    assert "does not restore" in report["findings"][0]["cause"]["detail"]


def test_equalization_is_compared_with_corrected_biases():
    """The mean of `q` turns weight errors into a bias, which equalization raises for this seed."""
    sizes = np.float32(5 ** np.linspace(-0.5, 0.5, 16))
    nodes = [
        make_node("Conv", "x a b", "p"),
        make_node("Relu", "p", "q"),
        make_node("Conv", "q h c", "y"),
    ]
    head = make_noise(1, 16, 1, 1, seed=9) / sizes[:, None, None]
    weights = {"a": make_conv_weights(sizes, 9), "b": 20 * sizes, "h": head}
    weights["c"] = -head[:, :, 0, 0] @ weights["b"]
    model = make_model(nodes, {"x": (1, 3, 16, 16)}, weights)
    result = run_repair(model, make_noise(12, 3, 16, 16), *OPTIONS, target="tidl")
    (step,) = (step for step in result["steps"] if step["step"] == "equalize")
    assert step["outcome"] == "kept"
    assert step["after"]["sqnr_db"] < result["before"]["sqnr_db"]
    assert measure_sqnr_db("qdq.onnx", make_noise(4, 3, 16, 16, seed=1)) > 32
