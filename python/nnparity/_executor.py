"""Runs a bounded number of tasks on a concurrent.futures executor, with results in order."""

from __future__ import annotations

import contextlib
import copy
import os
import threading
import uuid
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from ._errors import Error, InvalidArgumentError
from ._job import Handle, Job
from ._model import Model, load_graph, open_model_job
from ._nodes import add_operators
from ._samples import SampleSet
from ._types import Options, is_path

if TYPE_CHECKING:
    from ._model import ModelSource

_T = TypeVar("_T")

_DEFAULT_MAX_PENDING = 32
_MAX_BATCH_SIZE = 8  # a task that another process has started cannot be canceled
_MODEL_CACHE_SIZE = 2

_model_cache: OrderedDict[str, Handle] = OrderedDict()
_model_cache_lock = threading.Lock()


def _reset_lock() -> None:
    """Another thread may have held it when the process forked."""
    global _model_cache_lock
    _model_cache_lock = threading.Lock()


os.register_at_fork(after_in_child=_reset_lock)


@dataclass
class TaskConfig:
    """Shared by all tasks of one call. Worker processes cache the loaded model under `key`."""

    key: str
    model: ModelSource
    options: Options
    is_cancelled: bool = False  # changes are visible only to threads of this process


class Worker(NamedTuple):
    job: Job
    graph: int


class TaskResult(NamedTuple):
    result: Any
    warnings: list[str]
    has_image_input: bool
    input_paths: list[bytes]


def _get_cached_model(job: Job, config: TaskConfig) -> Handle:
    with _model_cache_lock:
        if config.key not in _model_cache:
            graph = load_graph(job, config.model)
            _model_cache[config.key] = Handle(graph, job.release_ownership(graph), None)
        _model_cache.move_to_end(config.key)
        while len(_model_cache) > _MODEL_CACHE_SIZE:
            _model_cache.popitem(last=False)
        return _model_cache[config.key]


def _run_task(config: TaskConfig, function: Callable[..., Any], *arguments: Any) -> TaskResult:
    with Job(config.options, lambda: config.is_cancelled) as job:
        add_operators(job)
        model = _get_cached_model(job, config)
        result = function(Worker(job, model.pointer), *arguments)
        warnings, job.warnings = list(dict.fromkeys(job.warnings)), []
        return TaskResult(result, warnings, job.has_image_input, job.get_input_paths())


@contextlib.contextmanager
def annotate_errors(label: str) -> Iterator[None]:
    """Prefixes errors with `label`. Foreign exceptions get a note, since their args may vary."""
    try:
        yield
    except Error as error:
        error.args = (f"{label}: {error}",)
        raise
    except Exception as error:
        vars(error).setdefault("__notes__", []).append(f"nnparity was processing {label}")
        raise


def get_labeled_sample(samples: SampleSet, index: int) -> tuple[str, Any]:
    """Returns (label, sample). A dataset may reuse its arrays, so its samples are copied."""
    name = samples.get_name(index)
    label = os.fsdecode(name) if name else f"sample {index}"
    with annotate_errors(label):
        sample = samples.items[index]
    return label, sample if isinstance(samples.items, list) else copy.deepcopy(sample)


@dataclass(frozen=True)
class Cluster:
    """An executor, with the job and graph of the coordinating process."""

    executor: Executor
    max_pending: int
    config: TaskConfig
    job: Job
    graph: int

    def split_into_batches(
        self, items: Sequence[_T], task: str, min_size: int = 1
    ) -> Iterator[Sequence[_T]]:
        """Yields one batch per task, and reports the submitted item count to `progress`."""
        size = min(max(len(items) // self.max_pending, min_size), _MAX_BATCH_SIZE)
        progress = self.job.options.get("progress")
        for start in range(0, len(items), size):
            yield items[start : start + size]
            if progress:
                progress(task, min(start + size, len(items)), len(items))

    def map(
        self,
        function: Callable[..., _T],
        tasks: Iterable[tuple[Any, ...]],
        on_result: Callable[[_T], object],
    ) -> None:
        """Workers call `function` with a Worker and each task. `on_result` gets results in order.

        Completed results that are not yet consumed count as pending. An exception cancels the rest.
        """
        pending: deque[Future[TaskResult]] = deque()
        try:
            for arguments in tasks:
                pending.append(self.executor.submit(_run_task, self.config, function, *arguments))
                if len(pending) == self.max_pending:
                    on_result(self._wait_for_next_result(pending))
            while pending:
                on_result(self._wait_for_next_result(pending))
        except BaseException:
            self.config.is_cancelled = True
            raise
        finally:
            for future in reversed(pending):
                future.cancel()

    def _wait_for_next_result(self, pending: deque[Future[TaskResult]]) -> Any:
        """Raises the failure of any pending task immediately, even if the first is unfinished."""
        running = set(pending)
        while pending[0] in running:
            done, running = wait(running, return_when=FIRST_COMPLETED)
            for future in pending:
                if future in done:
                    future.result()
        task_result = pending.popleft().result()
        self.job.warnings += task_result.warnings
        self.job.has_image_input |= task_result.has_image_input
        self.job.declare_inputs(task_result.input_paths)
        return task_result.result


def _to_picklable_model(model: ModelSource) -> Any:
    """Returns a path or bytes, from which every process loads an identical graph."""
    if is_path(model):
        return os.fspath(model)
    if isinstance(model, (Model, bytes, bytearray, memoryview)):
        return bytes(model)
    return model.SerializeToString() if hasattr(model, "SerializeToString") else model


@contextlib.contextmanager
def open_cluster(
    executor: Executor, max_pending: int | None, model: ModelSource, options: Options
) -> Iterator[Cluster]:
    if not isinstance(executor, Executor):
        raise TypeError(
            f"executor= expects a concurrent.futures.Executor, got {type(executor).__name__}; a "
            "Dask client provides one with get_executor()"
        )
    if max_pending is not None and (not isinstance(max_pending, int) or max_pending < 1):
        raise InvalidArgumentError(
            f"max_pending= must be at least 1 and an int, got {max_pending!r}"
        )
    worker_options: Options = {**options, "threads": options.get("threads") or 1, "progress": None}
    config = TaskConfig(uuid.uuid4().hex, _to_picklable_model(model), worker_options)
    try:
        with open_model_job(config.model, options) as (job, graph):
            job.declare_inputs(model._owner.input_paths if isinstance(model, Model) else ())
            yield Cluster(executor, max_pending or _DEFAULT_MAX_PENDING, config, job, graph)
    finally:
        with _model_cache_lock:
            _model_cache.pop(config.key, None)  # if the workers are threads
