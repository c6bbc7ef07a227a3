"""Terminating signals end the command and its runner, and leave no files.

The jobs here would run for minutes or forever, so the timeout only detects a hang.
"""

import contextlib
import os
import resource
import shlex
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from support import (
    CLI,
    get_error_message,
    make_model,
    make_node,
    make_noise,
    make_single_node_model,
    save_model,
)

TIMEOUT_SECONDS = 20
SLEEPING_RUNNER = "sleep 100 & echo $! > new; mv new child; wait"
NAMES = "HUP INT QUIT PIPE ALRM TERM USR1 USR2 XCPU VTALRM PROF IO PWR RTMIN"
SIGNALS = [signal.Signals[f"SIG{name}"] for name in NAMES.split()]


@pytest.fixture(autouse=True)
def set_tmpdir(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def read_process_status(pid):
    """The fields of /proc/PID/stat from the state on. A reaped process counts as a zombie."""
    try:
        return Path(f"/proc/{int(pid)}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return ["Z"]


@contextlib.contextmanager
def start_command(*arguments, ignored=(), stdout=subprocess.DEVNULL):
    def prepare_child():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for number in SIGNALS:
            signal.signal(number, signal.SIG_IGN if number in ignored else signal.SIG_DFL)

    argv = [CLI, *map(str, arguments)]
    options = {"stdout": stdout, "stderr": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(argv, preexec_fn=prepare_child, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def make_runner_arguments(script):
    runner = shlex.join(["sh", "-c", script, "sh"]) + " {model} {input} {output}"
    return [
        "compare",
        save_model(make_single_node_model("Neg", {"x": make_noise(2, 3)})),
        "--runner",
        runner,
    ]


@pytest.mark.parametrize("number", [*SIGNALS, signal.SIGKILL], ids=lambda number: number.name)
def test_a_signal_ends_the_runner_and_removes_its_files(number):
    with start_command(*make_runner_arguments(SLEEPING_RUNNER)) as process:
        wait_until(Path("child").exists)
        assert os.listdir("tmp")
        os.killpg(process.pid, number)
        assert process.wait(TIMEOUT_SECONDS) == -number
    assert number == signal.SIGKILL or not os.listdir("tmp")
    wait_until(lambda: not os.listdir("tmp"))
    wait_until(lambda: read_process_status(Path("child").read_text())[0] == "Z")


def test_an_ignored_signal_stays_ignored():
    arguments = make_runner_arguments("kill -HUP $PPID; kill -INT $PPID; sleep 0.1; exit 7")
    with start_command(*arguments, ignored=[signal.SIGHUP, signal.SIGINT]) as process:
        assert process.wait(TIMEOUT_SECONDS) == 2
        assert b"exited with status 7" in process.stderr.read()


def test_the_runners_log_is_bounded():
    script = "yes | head -c 30000000; du -sk tmp > size; echo the last line; exit 1"
    message = get_error_message(*make_runner_arguments(script))
    assert message.endswith("y\nthe last line\n")
    assert int(Path("size").read_text().split()[0]) < 1000


def test_a_runner_that_never_stops_writing_times_out():
    assert "timed out after 0.2 s" in get_error_message(
        *make_runner_arguments("yes"), "--timeout", 0.2
    )


def make_long_model(op_type, shapes, **attributes):
    """A small first layer, which --dump stages, and then one node that takes very long."""
    names = [f"operand{index}" for index in range(len(shapes))]
    nodes = [make_node("Neg", "x", "first")]
    nodes += [make_node("Expand", ["first", f"{name}_shape"], name) for name in names]
    weights = {f"{name}_shape": np.int64(shape) for name, shape in zip(names, shapes, strict=True)}
    return make_model(
        [*nodes, make_node(op_type, names, "y", **attributes)], {"x": make_noise(1)}, weights
    )


LONG_JOBS = {
    "MatMul": ("MatMul", [(6000, 6000)] * 2, ["--exact"]),
    "Conv": ("Conv", [(1, 1, 2000, 2000), (16, 1, 200, 200)], []),
    "exact Conv": ("Conv", [(1, 1, 1000, 1000), (64, 1, 100, 100)], ["--exact"]),
    "ConvTranspose": ("ConvTranspose", [(1, 1, 2000, 2000), (1, 1, 200, 200)], []),
    "DFT": ("DFT", [(1, 500009, 1)], []),
}


@pytest.mark.parametrize("name", LONG_JOBS)
def test_sigint_ends_one_long_layer_and_leaves_no_partial_file(name):
    op_type, shapes, options = LONG_JOBS[name]
    model = save_model(make_long_model(op_type, shapes))
    with start_command("run", model, "--dump", "dump.npz", "--threads", 2, *options) as process:
        ticks = 0.6 * os.sysconf("SC_CLK_TCK")
        wait_until(lambda: int(read_process_status(process.pid)[11]) > ticks)
        process.send_signal(signal.SIGINT)
        process.send_signal(signal.SIGTERM)  # a second signal at once must not skip the cleanup
        assert process.wait(TIMEOUT_SECONDS) == -signal.SIGINT
    assert sorted(os.listdir()) == ["model.onnx", "tmp"]


def test_sigint_ends_a_write_to_a_full_pipe():
    nodes = [make_node("Neg", "x", f"output_{index:0100}") for index in range(2000)]
    model = save_model(make_model(nodes, {"x": make_noise(1)}))
    with start_command("info", model, "--json", "-", stdout=subprocess.PIPE) as process:
        assert process.stdout.read(1)
        wait_until(lambda: read_process_status(process.pid)[0] == "S")
        process.send_signal(signal.SIGINT)
        assert process.wait(TIMEOUT_SECONDS) == -signal.SIGINT
