"""Runners: those that this package has by name, and the wrapper of a Python function."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path as FilePath
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _abi, _tensors
from ._dumps import NameMapping, open_dump, save_tensors
from ._errors import InvalidArgumentError, ModelRefusedError, UnsupportedError
from ._feeds import read_feed
from ._job import Job
from ._library import lib
from ._model import Model, serialize_graph
from ._types import encode

if TYPE_CHECKING:
    from ._types import NDArray, Path, Runner

_SCRIPT_DIRECTORY = FilePath(__file__).with_name("runners")
_MAX_LOG_LINES = 12
_MISSING_MODULE_STATUS = 3  # of runner_packages.py


def list_runners() -> list[str]:
    """Returns the names that create_runner() and `runner=` take."""
    return sorted(path.stem[len("run_") :] for path in _SCRIPT_DIRECTORY.glob("run_*.py"))


def _run_command(command: list[str], timeout: float) -> None:
    """Also ends the processes that the command started, such as a compiler."""
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
        try:
            reason = process.wait(timeout) and f"exited with status {process.returncode}"
        except subprocess.TimeoutExpired:
            reason = f"timed out after {timeout:g} s"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        if reason:
            log.seek(max(0, log.seek(0, os.SEEK_END) - 1500))
            lines = log.read().decode("utf-8", "replace").strip().splitlines()
            raise ModelRefusedError("\n".join([f"it {reason}", *lines[-_MAX_LOG_LINES:]]))


def _identify_engine(program: str, name: str, timeout: float) -> str | None:
    """Returns the engine's packages and versions. The first run reports any other failure."""
    command = [program, str(_SCRIPT_DIRECTORY / "runner_packages.py"), name]
    try:
        process = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout, check=False
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    line = process.stdout.decode("utf-8", "replace").strip().rpartition("\n")[2]
    if process.returncode == _MISSING_MODULE_STATUS:
        raise UnsupportedError(f"{line}, or pass create_runner() a python= that has it")
    return line if process.returncode == 0 else None


def create_runner(
    name: str, *, python: Path | None = None, precision: str | None = None, timeout: float = 300
) -> Runner:
    """Returns a `runner` that starts an engine in the Python of its own environment.

    `name` is one of list_runners(), optionally followed by ":DEVICE". `python` defaults to
    $NNPARITY_RUNNER_PYTHON, or else this interpreter. `timeout` is in seconds, for each run.
    """
    engine = name.partition(":")[0]
    if engine not in list_runners():
        raise InvalidArgumentError(
            f"unknown runner {name!r}; expected one of {', '.join(list_runners())}"
        )
    if not timeout > 0:
        raise InvalidArgumentError(f"timeout= must be greater than 0 seconds, got {timeout}")
    program = os.fspath(python or os.environ.get("NNPARITY_RUNNER_PYTHON") or sys.executable)
    options = ["--runner", name, *(["--precision", precision] if precision else [])]

    def run_engine(model: bytes, inputs: dict[str, NDArray]) -> Any:
        with tempfile.TemporaryDirectory(prefix="nnparity-") as directory:
            paths = [FilePath(directory, file) for file in ("model.onnx", "in.npz", "out.npz")]
            paths[0].write_bytes(model)
            save_tensors(inputs, paths[1])
            script = _SCRIPT_DIRECTORY / f"run_{engine}.py"
            _run_command([program, str(script), *map(str, paths), *options], timeout)
            if not paths[2].exists():
                converted = list(FilePath(directory).glob("out.*"))
                if not converted:
                    raise ModelRefusedError("it wrote no output")
                return Model(converted[0])
            with np.load(paths[2]) as archive:
                return dict(archive)

    run_engine.__name__ = f"{name}{f' at {precision}' if precision else ''} in {program}"
    run_engine.__dict__["_engine"] = _identify_engine(program, name, timeout)
    return run_engine


def open_runner(
    job: Job, runner: Runner | str, name_mapping: NameMapping, precision: str | None = None
) -> _abi.Runner:
    function = create_runner(runner, precision=precision) if isinstance(runner, str) else runner
    if not callable(function):
        raise TypeError(
            f"runner= expects a name or a function of (model, inputs), got {function!r}"
        )
    name_mapping = replace(name_mapping, is_live=True)

    def run_model(context: int, graph: int, feed: int, outputs: Any) -> int:
        try:
            result = function(serialize_graph(job, graph), read_feed(graph, feed))
        except ModelRefusedError as error:
            message = f"the runner rejected the model: {error}"
            lib.context_set_message(context, message.encode("utf-8", "replace"))
            return _abi.CALLBACK_FAILED
        dump = open_dump(job, graph, feed, result, name_mapping, _tensors.copy_array)
        job.release_ownership(dump)
        outputs[0] = dump
        return _abi.OK

    native_runner = _abi.Runner(name=encode(getattr(function, "__name__", type(function).__name__)))
    engine = getattr(function, "__dict__", {}).get("_engine")
    if isinstance(engine, str):
        native_runner.engine = encode(engine)
    job.attach_callback(native_runner, "run", run_model)
    return native_runner
