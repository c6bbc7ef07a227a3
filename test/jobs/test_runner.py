"""Tests `nnparity compare --runner` with ONNX Runtime and with scripted faulty engines."""

import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from lane_network import BODY, BODY_RELU, FEED, MODEL, POOL, STEM, UP
from scripted_engine import start_scripted_engine
from support import (
    CLI,
    ROOT,
    get_error_message,
    make_noise,
    make_single_node_model,
    run_cli,
    run_json_report,
    save_inputs,
    save_model,
)

PLACEHOLDERS = " {model} {input} {output}"
ORT = shlex.join([sys.executable, str(ROOT / "examples/runners/run_onnxruntime.py")]) + PLACEHOLDERS


@pytest.fixture(autouse=True)
def assert_no_temporary_files(tmp_path, monkeypatch):
    directory = tmp_path / "temporary files"
    directory.mkdir()
    monkeypatch.setenv("TMPDIR", str(directory))
    yield
    assert not list(directory.glob("nnparity*"))


def make_command(runner):
    return ["compare", save_model(MODEL), *save_inputs(FEED), "--runner", runner]


def compare_scripted_engine(traits, *options):
    with start_scripted_engine(traits) as runner:
        return run_json_report(*make_command(runner), *options)


def make_shell_command(script):
    return make_command(shlex.join(["sh", "-c", script, "sh"]) + PLACEHOLDERS)


def list_causes(report):
    return [(f["culprit"]["output"], f["cause"]["kind"]) for f in report["findings"]]


def wait_until(condition):
    for _ in range(3000):
        if condition():
            return True
        time.sleep(0.01)
    return False


def has_exited(pid_file):
    try:
        return ") Z" in Path(f"/proc/{int(Path(pid_file).read_text())}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_correct_engine_runs_twice_on_synthetic_input():
    report = run_json_report("compare", save_model(MODEL), "--runner", ORT)
    assert report["verdict"] == "match"
    assert (report["runner"]["runs"], report["runner"]["repeatable"]) == (2, True)


def test_engine_gets_each_sample_in_the_models_type():
    x = make_noise(2, 4, 5).astype(np.float16)
    np.save("x.npy", x)
    model = save_model(make_single_node_model("Relu", {"x": x[:1]}))
    report = run_json_report("compare", model, "--input", "x.npy", "--runner", ORT)
    assert [sample["verdict"] != "diverged" for sample in report["samples"]] == [True, True]


def test_exposing_finds_every_fault():
    report = compare_scripted_engine("pool,resize")
    assert list_causes(report) == [(POOL, "pool.padding"), (UP, "resize.coordinates")]
    assert (report["runner"]["method"], report["runner"]["runs"]) == ("exposing", 3)
    assert not report["runner"]["fusion"]


@pytest.mark.parametrize("trait", ["refuses", "ignores"])
def test_cutting_finds_the_fault_in_an_engine_with_one_output(trait):
    report = compare_scripted_engine(f"pool,{trait}", "--budget", "0")
    assert [finding["suspects"] for finding in report["findings"]] == [[POOL]]
    assert (report["runner"]["method"], report["runner"]["fusion"]) == ("cutting", False)
    assert ("only one output" in (report["runner"]["refusal"] or "")) == (trait == "refuses")


def test_fusion_fault_is_located_alongside_another_fault():
    report = compare_scripted_engine("fuses,pool")
    assert list_causes(report) == [(POOL, "pool.padding"), (BODY_RELU, "activation.parameter")]
    assert (report["runner"]["cured_by"], report["runner"]["cure_suffices"]) == (BODY, True)
    assert "fusion fault" in report["findings"][1]["remark"]


def test_first_of_two_fusion_faults_is_named():
    with start_scripted_engine("fuses,fuses_stem") as runner:
        text = run_cli(*make_command(runner), status=1).stdout
    assert text.startswith("DIVERGED at /stem/Conv (Conv)")
    assert f"vanishes when '{STEM}' is made an output" in text
    assert "Later nodes have fusion faults too" in text


def test_fusion_fault_is_reported_when_cutting():
    report = compare_scripted_engine("fuses,refuses")
    assert (report["culprit"]["output"], report["runner"]["fusion"]) == (BODY_RELU, True)


@pytest.mark.parametrize("traits", ["flaky", "flaky,refuses"])
def test_nondeterministic_engine_is_located_and_unexplained(traits):
    report = compare_scripted_engine(traits)
    assert list_causes(report) == [(BODY, "unexplained")]
    assert not report["runner"]["repeatable"]
    assert "different outputs" in report["findings"][0]["remark"]


def test_single_wrong_run_is_a_finding():
    report = compare_scripted_engine("once")
    assert (report["verdict"], report["cause"]["proven"]) == ("diverged", False)
    assert BODY in report["findings"][0]["suspects"]


def test_rounding_differences_between_runs_are_not_a_finding():
    report = compare_scripted_engine("jitters")
    assert report["verdict"] == "match"
    assert 0 < report["runner"]["difference_between_runs"] < 1e-5


@pytest.mark.parametrize(
    ("script", "fragments"),
    [
        ("seq 1000; echo no licence >&2; exit 3", ["status 3", "1000\nno licence"]),
        ("kill -SEGV $$", ["crashed (Segmentation fault)"]),
        ("true", ["wrote nothing to {output}"]),
        ('echo text > "$3"', ["unreadable output"]),
    ],
)
def test_failure_message_includes_engine_log_tail(script, fragments):
    message = get_error_message(*make_shell_command(script))
    assert all(fragment in message for fragment in fragments), message
    assert len(message.splitlines()) < 16


def test_timeout_kills_engine_and_children():
    message = get_error_message(
        *make_shell_command("sleep 100 & echo $! > child; wait"), "--timeout", "1"
    )
    assert "timed out after 1 s" in message
    assert wait_until(lambda: has_exited("child"))


def test_sigterm_kills_engine():
    arguments = [CLI, *make_shell_command("sleep 100 & echo $! > new; mv new child; wait")]
    with subprocess.Popen(arguments, stderr=subprocess.DEVNULL) as process:
        assert wait_until(lambda: os.path.exists("child"))
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM
    assert wait_until(lambda: has_exited("child"))


def test_arguments_are_shell_quoted_but_not_expanded():
    line = r"""sh -c 'printf "%s\n" "$@" > words' sh "a \"b\"" c\ d '' $HOME * --m={model}"""
    get_error_message(*make_command(line + " {input} {output}"))
    arguments = Path("words").read_text().splitlines()
    assert arguments[:5] == ['a "b"', "c d", "", "$HOME", "*"]
    assert arguments[5].startswith(f"--m={os.environ['TMPDIR']}/")


@pytest.mark.parametrize(
    ("line", "expected_text"),
    [
        ("run {model} {input}", "is missing {output}"),
        ("run 'a" + PLACEHOLDERS, "unterminated quote"),
        ("run" + PLACEHOLDERS + " > log", "shell operators"),
        ("./missing" + PLACEHOLDERS, "cannot be started"),
    ],
)
def test_invalid_command_is_rejected(line, expected_text):
    assert expected_text in get_error_message(*make_command(line))


def test_second_run_that_differs_in_low_magnitude_channel_diverges():
    x = make_noise(1, 2, 8, 8) * np.float32([1000, 0.01]).reshape(2, 1, 1)
    np.savez("first.npz", y=-x)
    np.savez("later.npz", y=-x * np.float32([1, 2]).reshape(2, 1, 1))
    script = 'cp first.npz "$3"; cp later.npz first.npz'
    runner = shlex.join(["sh", "-c", script, "sh"]) + PLACEHOLDERS
    model = save_model(make_single_node_model("Neg", {"x": x}))
    report = run_json_report("compare", model, *save_inputs({"x": x}), "--runner", runner)
    assert (report["verdict"], report["runner"]["repeatable"]) == ("diverged", False)
