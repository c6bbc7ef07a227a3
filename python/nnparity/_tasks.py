"""The keyword arguments for task metrics, which compare() and quantize() share."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping
from ctypes import POINTER, byref, cast, pointer
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _abi, _tensors
from ._errors import InvalidArgumentError
from ._job import Job
from ._library import lib
from ._model import get_output_names
from ._reports import Report
from ._types import decode, encode, encode_path, is_path, to_string_array

if TYPE_CHECKING:
    from typing import Protocol

    from typing_extensions import TypeAlias

    from ._types import NDArray, Path, Tensor

    class Accumulator(Protocol):
        def update(self, outputs: dict[str, NDArray], index: int, /) -> object: ...
        def compute(self) -> float: ...

    Task: TypeAlias = str | Mapping[str, str]
    Labels: TypeAlias = Tensor | Path | Mapping[str, Tensor | Path]
    Metrics: TypeAlias = Mapping[str, Callable[[dict[str, NDArray], int], float] | Accumulator]
    Baseline: TypeAlias = Path | Report


class TaskArguments(NamedTuple):
    task: Task | None = None
    min_agreement: float | None = None
    labels: Labels | None = None
    metrics: Metrics | None = None
    baseline: Baseline | None = None


class SampleLabels(NamedTuple):
    """The labels of one output for one sample, as they are sent to a worker."""

    output: str | None
    array: NDArray
    class_count: int


class _Mean:
    """The mean of a function over the samples."""

    def __init__(self, function: Callable[[dict[str, NDArray], int], float]) -> None:
        self._function = function
        self._sum = 0.0
        self._count = 0

    def update(self, outputs: dict[str, NDArray], index: int) -> None:
        self._sum += float(self._function(outputs, index))
        self._count += 1

    def compute(self) -> float:
        return self._sum / self._count if self._count else math.nan


def _create_metric(job: Job, graph: int, name: str, metric: Any) -> _abi.CustomMetric:
    """The reference and the target each get a fresh accumulator for each stage."""
    is_accumulator = hasattr(metric, "update") and hasattr(metric, "compute")
    if not is_accumulator and not callable(metric):
        raise TypeError(
            f"the metric {name!r} must be a function of (outputs, index), or have the methods "
            f"update(outputs, index) and compute(), got {metric!r}"
        )
    output_names = get_output_names(graph)

    def create_accumulators() -> list[Any]:
        if isinstance(metric, type):
            return [metric(), metric()]
        return [copy.deepcopy(metric) if is_accumulator else _Mean(metric) for _ in range(2)]

    accumulators = create_accumulators()

    def update_accumulators(index: int, *sides: Any) -> None:
        for accumulator, tensors in zip(accumulators, sides):
            named = ((key, tensors[i]) for i, key in enumerate(output_names))
            accumulator.update({key: _tensors.read_tensor(t) for key, t in named if t}, index)

    def compute_values(*values: Any) -> None:
        for accumulator, value in zip(accumulators, values):
            value[0] = float(accumulator.compute())
        accumulators[:] = create_accumulators()

    native = _abi.CustomMetric(name=encode(name))
    job.attach_callback(native, "update", update_accumulators)
    job.attach_callback(native, "compute", compute_values)
    return native


def _open_labels(job: Job, output: str | None, source: Any, order: int | None) -> _abi.Labels:
    labels = _abi.Labels(output=None if output is None else encode(output))
    if is_path(source):
        job.call("formats_open_labels", encode_path(source), order, byref(labels))
        job.take_ownership("dump", labels.dump)
        return labels
    if isinstance(source, SampleLabels):
        source, labels.class_count = [source.array], source.class_count
    has_maps = isinstance(source, (list, tuple)) and source and np.ndim(source[0]) > 0
    labels.dump = job.create_object("dump", "dump_new", None)
    for index, array in enumerate(source if has_maps else [source]):
        tensor = _tensors.copy_array(job, array, "labels=")
        job.call("dump_add_tensor", labels.dump, b"labels %d" % index, tensor)
    return labels


def open_labels(job: Job, labels: Any, order: int | None) -> list[_abi.Labels]:
    by_output = labels if isinstance(labels, Mapping) else {} if labels is None else {None: labels}
    return [_open_labels(job, output, source, order) for output, source in by_output.items()]


def read_sample_labels(job: Job, labels: _abi.Labels, count: int) -> Callable[[int], SampleLabels]:
    """Returns a function that reads the labels of one of `count` samples."""
    output = None if labels.output is None else decode(labels.output)

    def read_entry(index: int) -> NDArray:
        with job.scope():
            tensor = job.create_object("tensor", "dump_read", labels.dump, index)
            return _tensors.read_tensor(tensor)

    read_array: Callable[[int], NDArray] = read_entry
    if lib.dump_count(labels.dump) != count:
        stack = np.atleast_1d(read_entry(0))
        if lib.dump_count(labels.dump) > 1 or len(stack) % count:
            label_count = len(stack) if lib.dump_count(labels.dump) == 1 else None
            raise InvalidArgumentError(
                f"there are labels for {label_count or lib.dump_count(labels.dump)} samples, "
                f"expected {count}, the number of samples"
            )
        read_array = np.split(stack, count).__getitem__
    return lambda index: SampleLabels(output, read_array(index), labels.class_count)


def load_baseline(job: Job, graph: int, baseline: Baseline | None) -> int | None:
    if baseline is None:
        return None
    if isinstance(baseline, Report):
        path = job.create_temporary_path("baseline.json")
        with open(path, "w", encoding="utf-8") as file:
            file.write(baseline.json)
        baseline = path
    return job.create_object("memory", "formats_load_baseline", encode_path(baseline), graph)


def _to_pointer_array(struct_type: Any, structs: list[Any]) -> Any:
    return (POINTER(struct_type) * len(structs))(*map(pointer, structs))


def build_task_options(
    job: Job, graph: int, arguments: TaskArguments, order: int | None = None
) -> Any:
    """Returns a pointer to nnpar_task_options. `order` is that of the evaluated SampleSet."""
    task, min_agreement = arguments.task, arguments.min_agreement
    if min_agreement is not None and not 0 < min_agreement <= 1:
        raise InvalidArgumentError(
            f"min_agreement= must be a fraction above 0 and up to 1, got {min_agreement!r}"
        )
    if arguments.metrics is not None and not isinstance(arguments.metrics, Mapping):
        raise TypeError(f"metrics= expects a dict of metrics by name, got {arguments.metrics!r}")
    tasks = to_string_array(
        [f"{name}={kind}" for name, kind in task.items()] if isinstance(task, Mapping) else task
    )
    labels = open_labels(job, arguments.labels, order)
    metrics = [_create_metric(job, graph, *item) for item in (arguments.metrics or {}).items()]
    options = _abi.TaskOptions(
        tasks=tasks,
        task_count=len(tasks),
        min_agreement=min_agreement or 0,
        labels=_to_pointer_array(_abi.Labels, labels),
        label_count=len(labels),
        custom_metrics=_to_pointer_array(_abi.CustomMetric, metrics),
        custom_metric_count=len(metrics),
        baseline=cast(load_baseline(job, graph, arguments.baseline) or 0, POINTER(_abi.Baseline)),
    )
    return pointer(options)
