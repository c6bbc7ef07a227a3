"""A repair's goal, status and script are those of the model that the user deploys."""

import json
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest

import nnparity
from pages import read_page_data
from repairs import SHAPE
from support import make_model, make_node, make_noise, run_cli, run_next_command, save_model

SAMPLES = make_noise(18, *SHAPE[1:]) + np.float32(2)
GOAL_DB = 30.0


def make_deep_model(activation="Relu"):
    """One large weight in each layer makes rounding matter, which only the fitted steps repair."""
    nodes, weights, source = [], {}, "x"
    for index, (rows, columns) in enumerate([(16, 3), (16, 16), (16, 16), (1, 16)]):
        weights[f"w{index}"] = make_noise(rows, columns, 3, 3, seed=index) / columns
        weights[f"w{index}"][:, :, 0, 0] *= 8
        weights[f"b{index}"] = make_noise(rows, seed=index)
        nodes.append(make_node("Conv", f"{source} w{index} b{index}", f"c{index}"))
        source = f"r{index}"
        nodes.append(make_node(activation if index < 3 else "Neg", f"c{index}", source))
    return make_model(nodes, {"x": SHAPE}, weights)


def run_repair(*options, target="int8", goal_db=GOAL_DB, max_16bit="0"):
    """Returns the process, and the report's `repair`."""
    np.save("samples.npy", SAMPLES)
    data = [save_model(make_deep_model()), "--calib", "samples.npy", "--target", target]
    goal = ["--goal", "99%", f"{goal_db}dB", "--max-16bit", max_16bit]
    process = run_cli("quantize", *data, "--repair", *goal, *options, "--json=r.json", status=None)
    assert process.returncode in (0, 1), process.stderr
    return process, json.loads(Path("r.json").read_text())["repair"]


def test_status_is_that_of_the_written_model():
    process, repair = run_repair("-o", "out.onnx", "--html=r.html")
    assert repair["equivalent_model"]["sqnr_db"] < GOAL_DB < repair["qdq_model"]["sqnr_db"]
    assert (process.returncode, repair["met"]) == (1, False)
    assert process.stdout.startswith(
        "Repair: the goal of 30 dB is missed on 6 held-out samples, in simulation of the "
        "equivalent model.\n"
    )
    assert f"SQNR {repair['equivalent_model']['sqnr_db']:.1f} dB" in process.stdout
    assert "Calibrated on 12 samples" in process.stdout
    assert "Evaluated on" not in process.stdout
    assert read_page_data(Path("r.html"))["repair"]["evaluated_model"] == "equivalent_model"
    process, repair = run_repair("--qdq", "qdq.onnx")
    assert (process.returncode, repair["evaluated_model"]) == (0, "qdq_model")
    assert run_repair("--qdq", "qdq.onnx", "-o", "out.onnx")[0].returncode == 1


def test_better_float_model_is_recommended():
    process, repair = run_repair("-o", "out.onnx", "--save-adjusted-model", "adjusted.onnx")
    assert repair["adjusted_model"]["sqnr_db"] > repair["equivalent_model"]["sqnr_db"]
    assert repair["evaluated_model"] == "adjusted_model"
    assert process.stdout.splitlines()[-1].startswith("Give your toolchain adjusted.onnx")


def test_suggested_16bit_limit_makes_the_written_model_meet_the_goal():
    process, repair = run_repair("-o", "out.onnx", goal_db=38)
    limit = f"{100 * repair['required_16bit']:g}%"
    assert f"pass --max-16bit {limit}" in process.stdout
    process, repair = run_repair("-o", "out.onnx", goal_db=38, max_16bit=limit)
    assert process.returncode == 0
    assert repair["equivalent_model"]["sqnr_db"] >= 38


def test_search_continues_after_the_qdq_model_meets_the_goal():
    _, qdq_repair = run_repair("--qdq", "qdq.onnx", goal_db=29, max_16bit="100%")
    assert not qdq_repair["equivalent_model"]["met"]
    process, repair = run_repair("-o", "out.onnx", goal_db=29, max_16bit="100%")
    assert (process.returncode, repair["equivalent_model"]["met"]) == (0, True)


@pytest.mark.parametrize(("qdq", "model"), [(False, "adjusted_model"), (True, "qdq_model")])
def test_python_result_describes_a_created_model(qdq, model):
    options = {"repair": True, "qdq": qdq, "goal_db": GOAL_DB, "max_16bit": 0}
    result = nnparity.quantize(make_deep_model(), SAMPLES, backend="int8", **options)
    assert result.repair.evaluated_model == model
    assert result.ok == (getattr(result.repair, model).sqnr_db >= GOAL_DB)


@pytest.mark.parametrize(("target", "script"), [("hailo", "repair.alls"), ("tidl", "tidl.json")])
def test_suggested_repair_writes_the_script(target, script):
    Path("samples").mkdir()
    for index, sample in enumerate(SAMPLES[:6]):
        np.save(f"samples/frame_{index}.npy", sample[None] * np.float32(1000 if index == 0 else 1))
    arguments = [save_model(make_deep_model()), "--calib", "samples", "--target", target]
    output = run_cli("quantize", *arguments, status=1).stdout
    assert "Worst samples: samples/frame_" in output
    run_next_command(output, status=None)
    assert Path(script).exists()


def test_hailo_script_names_its_model_and_explains_its_16bit_layers():
    options = ["-o", "out.onnx", "--script", "model.alls"]
    process, _ = run_repair(*options, target="hailo", goal_db=60, max_16bit="100%")
    assert "--hn" in process.stderr
    script = Path("model.alls").read_text()
    assert "for the equivalent float model" in script
    assert script.index("write or read a 16-bit tensor") < script.index("a16_w16")


def test_layer_names_without_the_added_layers_cause_a_warning():
    factors = np.float32([100, 1, 0.05, 1])[:, None, None, None]
    weights = {"a": make_noise(4, 3, 1, 1) * factors}
    weights["b"] = make_noise(1, 4, 1, 1) / factors.reshape(1, 4, 1, 1)
    nodes = [make_node("Conv", "x a", "c"), make_node("HardSwish", "c", "h")]
    model = make_model([*nodes, make_node("Conv", "h b", "y")], {"x": SHAPE}, weights)

    def repair_with_names(graph):
        layers = {f"net/l{i}": {"original_names": [n.name]} for i, n in enumerate(graph.node)}
        Path("model.hn").write_text(json.dumps({"name": "net", "layers": layers}))
        options = {"backend": "hailo", "repair": True, "script": "hailo", "hn": "model.hn"}
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            result = nnparity.quantize(model, SAMPLES, **options)
        messages = [*result.warnings, *(str(warning.message) for warning in caught)]
        return result, any("that the repair added" in message for message in messages)

    result, has_warning = repair_with_names(model.graph)
    assert has_warning
    is_adjusted = result.repair.evaluated_model == "adjusted_model"
    (result.adjusted_model if is_adjusted else result.model).save("repaired.onnx")
    assert not repair_with_names(onnx.load("repaired.onnx").graph)[1]
