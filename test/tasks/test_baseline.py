"""--baseline as a gate, and the CI example."""

import json
import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml

from support import (
    CLI,
    ROOT,
    get_error_message,
    make_model,
    make_node,
    make_noise,
    run_cli,
    run_command,
    save_model,
    save_tensors,
)
from task_cases import make_passthrough, run_data_set

X = make_noise(1, 4, 8, 8)
MODEL = make_model([make_node("Relu", "x", "a"), make_node("Tanh", "a", "y")], {"x": X})


def create_dump(relu_slope=0.0, tanh_gain=1.0):
    a = np.float32(np.where(X > 0, X, relu_slope * X))
    return {"a": a, "y": np.float32(tanh_gain * np.tanh(a))}


def run_gate(dump, *options, status):
    np.save("x.npy", X)
    arguments = ["--input", "x.npy", "--against", save_tensors(dump, "dump.npz"), *options]
    return run_cli("compare", save_model(MODEL), *arguments, status=status)


def count_failures(path):
    return sum(1 for _ in ElementTree.parse(path).iter("failure"))


@pytest.mark.parametrize(
    ("dump", "status", "line"),
    [
        (create_dump(0.1), 0, "known: "),
        (create_dump(), 0, "resolved: "),
        (create_dump(0.1, 1.05), 1, "new: "),
        (create_dump(0.5), 1, "regression: y: sqnr_db fell"),
        ({"a": create_dump(0.1)["a"]}, 1, "is not measured now"),
    ],
)
def test_only_new_findings_and_regressions_fail(dump, status, line):
    run_gate(create_dump(0.1), "--json", "baseline.json", status=1)
    process = run_gate(dump, "--baseline", "baseline.json", "--junit", "junit.xml", status=status)
    assert line in process.stdout
    assert (count_failures("junit.xml") > 0) == (status == 1)


def test_known_finding_hides_no_fault_of_a_later_stage():
    def run_stages(last, *options, status):
        stages = [f"{name}={save_tensors(dump, f'{name}.npz')}" for name, dump in last.items()]
        run_gate(create_dump(0.1), *stages, *options, status=status)

    run_stages({"device": create_dump(0.1)}, "--json", "baseline.json", status=1)
    run_stages({"device": create_dump(0.1)}, "--baseline", "baseline.json", status=0)
    run_stages({"device": create_dump(0.1, 1.05)}, "--baseline", "baseline.json", status=1)


@pytest.mark.parametrize(("changed_count", "status"), [(14, 0), (25, 1)])
def test_agreement_must_fall_significantly(changed_count, status):
    logits = np.tile(np.float32([4.1, 4, -4, -4]), (500, 1))
    logits[400:, 0] = 9
    model = make_passthrough(4)
    report, _ = run_data_set(model, -logits, np.int64(np.arange(500) < 10), status=0)
    Path("baseline.json").write_text(json.dumps(report))
    classes = np.int64(np.arange(500) < changed_count)
    report, _ = run_data_set(model, -logits, classes, "--baseline=baseline.json", status=status)
    assert report["verdict"] == "noise"
    assert [item["metric"] for item in report["baseline"]["regressions"]] == ["agreement"] * status


@pytest.mark.parametrize(
    ("gain", "count", "metrics"), [(0.45, 8, []), (0, 8, ["sqnr_db"]), (0.45, 4, ["sample_count"])]
)
def test_known_failure_must_not_get_worse_or_lose_samples(gain, count, metrics):
    x, model = 50 + make_noise(8, 64), make_passthrough(64)
    Path("baseline.json").write_text(json.dumps(run_data_set(model, -x, 0.45 * x, status=1)[0]))
    report, _ = run_data_set(model, -x[:count], gain * x[:count], "--baseline=baseline.json")
    assert [item["metric"] for item in report["baseline"]["regressions"]] == metrics


def test_baseline_of_another_model_is_rejected():
    report, _ = run_data_set(make_passthrough(4, name="z"), X[0, 0, :1, :4], -X[0, 0, :1, :4])
    Path("baseline.json").write_text(json.dumps(report))
    assert "another model" in run_gate(create_dump(), "--baseline=baseline.json", status=2).stderr


def test_report_of_release_1_0_0_is_a_baseline():
    resa = ROOT / "examples" / "resa"
    command = ["compare", resa / "model.onnx", "--input", resa / "input.npy"]
    baseline = Path(__file__).parent / "resa-1.0.0.json"
    process = run_cli(*command, "--against", resa / "dump", "--baseline", baseline)
    assert "0 new" in process.stdout
    assert "another model" in get_error_message(
        "compare", save_model(MODEL), "--target", "fp16", "--baseline", baseline
    )


def test_ci_example_passes_until_a_new_fault_appears():
    shutil.copytree(ROOT / "examples", "examples")
    job = yaml.safe_load(Path("examples/ci/gitlab-ci.yml").read_text())["parity"]
    environment = os.environ | {"PATH": f"{CLI.parent}:{os.environ['PATH']}"}
    junit = job["artifacts"]["reports"]["junit"]
    run_command("sh", "-ec", "\n".join(job["script"]), env=environment)
    assert count_failures(junit) == 0
    np.save("examples/resa/dump/exist.npy", 1 - np.load("examples/resa/dump/exist.npy"))
    run_command("sh", "-ec", "\n".join(job["script"]), env=environment, status=1)
    assert count_failures(junit) > 0
