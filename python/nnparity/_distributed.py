"""Runs compare() on an executor by transporting the library's messages; see samples.h."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from ctypes import byref, c_size_t, c_void_p, string_at
from itertools import count, groupby, takewhile
from typing import Any, NamedTuple

from . import _abi, _feeds
from ._dumps import NameMapping, _is_model, open_dump
from ._errors import InvalidArgumentError
from ._executor import Cluster, Worker, annotate_errors, get_labeled_sample
from ._job import Job
from ._library import lib
from ._samples import SampleSet
from ._tasks import (
    TaskArguments,
    build_task_options,
    load_baseline,
    open_labels,
    read_sample_labels,
)
from ._types import decode, encode, encode_path, is_path

# Each replay task repeats the cause search on the proving sample, so amortize that cost.
_MIN_REPLAYS_PER_TASK = 4
_CONVERTED_SUFFIXES = (".har", ".hn", ".onnx", ".tflite")


class Case(NamedTuple):
    """One sample of one stage, as it is sent to a worker."""

    label: str
    name: bytes | None
    stage: str | None
    inputs: Any
    dump: Any
    labels: Any = None  # SampleLabels by output


class CaseSequence(NamedTuple):
    """A lazily constructed sequence of cases."""

    total: int
    sample_count: int
    get_case: Callable[[int], Case]


class CompareSettings(NamedTuple):
    name_mapping: NameMapping
    option_fields: Mapping[str, Any]  # a struct with a pointer cannot be pickled
    task_arguments: TaskArguments

    def build_options(self, worker: Worker, case: Case) -> Any:
        tasks = build_task_options(*worker, self.task_arguments._replace(labels=case.labels))
        return byref(_abi.CompareOptions(**self.option_fields, tasks=tasks))


class Request(NamedTuple):
    proving: int
    tried: int
    message: bytes


def _list_file_stages(job: Job, source: Any) -> list[str]:
    """Returns the label of each stage in a converted model, or [] if `source` is a dump."""
    if _is_model(source):
        return [""]
    if not is_path(source) or not os.fspath(source).lower().endswith(_CONVERTED_SUFFIXES):
        return []
    labels: list[str] = []
    description = _abi.ModelDescription(stage_count=1)
    while len(labels) < description.stage_count:
        with job.scope():
            arguments = (encode_path(source), len(labels), byref(description))
            job.create_object("graph", "formats_open_model", *arguments)
        labels.append(decode(description.stage_label))
    return labels


def _expand_converted_models(
    job: Job, sample_count: int, stages: Mapping[str | None, list[Any]]
) -> dict[str | None, list[Any]]:
    """A converted model serves all samples, once for each of its stages."""
    expanded = {}
    for label, dumps in stages.items():
        file_stages = _list_file_stages(job, dumps[0]) if len(dumps) == 1 else []
        if len(file_stages) < 2:
            expanded[label] = dumps * sample_count if file_stages else dumps
            continue
        for stage in file_stages:
            is_taken = stage in stages or stage in expanded
            expanded[f"{label} {stage}" if is_taken else stage] = dumps * sample_count
    return expanded


def pair_cases(
    job: Job, samples: SampleSet | None, stages: Mapping[str | None, list[Any]]
) -> CaseSequence:
    """`stages` maps labels to dumps. If `samples` is None, the dumps contain the inputs."""
    if samples is not None:
        stages = _expand_converted_models(job, len(samples), stages)
    labels = list(stages)
    if samples is None and len(labels) > 1:
        raise InvalidArgumentError(
            f"with executor=, several stages require inputs=, got {len(labels)} stages and "
            "inputs=None"
        )
    sample_count = len(stages[labels[0]] if samples is None else samples)
    for dumps in stages.values():
        if len(dumps) != sample_count:
            raise InvalidArgumentError(
                f"there are inputs for {sample_count} samples, but dumps for {len(dumps)}; with "
                "executor=, pass a list or a directory with one dump per sample, since stacks are "
                "not split"
            )

    def get_case(position: int) -> Case:
        stage, index = labels[position // sample_count], position % sample_count
        label, inputs = (
            (f"sample {index}", None) if samples is None else get_labeled_sample(samples, index)
        )
        label += f" of the stage {stage}" if len(labels) > 1 else ""
        name = None if samples is None else samples.get_name(index)
        return Case(label, name, stage, inputs, stages[stage][index])

    return CaseSequence(sample_count * len(labels), sample_count, get_case)


def _open_case(worker: Worker, case: Case, settings: CompareSettings) -> _abi.Sample:
    job, graph = worker
    feed = _feeds.new_feed(job, graph, case.inputs)
    dump = open_dump(job, graph, feed, case.dump, settings.name_mapping)
    job.call("feed_fill_from_dump", feed, dump)
    _feeds.require_inputs(feed)
    stage = None if case.stage is None else encode(case.stage)
    return _abi.Sample(feed=feed, dump=dump, name=case.name, stage=stage)


def _call_for_message(job: Job, function: str, *arguments: Any) -> bytes:
    message, size = c_void_p(), c_size_t()
    try:
        job.call(function, *arguments, byref(message), byref(size))
        return string_at(message, size.value)
    finally:
        lib.memory_free(message)


def _summarize_cases(
    worker: Worker, settings: CompareSettings, cases: list[Case]
) -> list[tuple[str, bytes]]:
    summaries = []
    for case in cases:
        with annotate_errors(case.label), worker.job.scope():
            sample = _open_case(worker, case, settings)
            summary = _call_for_message(
                worker.job, "sample_summarize", byref(sample), settings.build_options(worker, case)
            )
            summaries.append((case.label, summary))
    return summaries


def _replay_requests(
    worker: Worker, settings: CompareSettings, proving: Case, requests: list[tuple[Case, bytes]]
) -> list[tuple[str, bytes]]:
    job = worker.job
    with annotate_errors(proving.label):
        sample = _open_case(worker, proving, settings)
        proof = job.create_object(
            "comparison",
            "compare",
            sample.feed,
            sample.dump,
            settings.build_options(worker, proving),
        )
    responses = []
    for case, request in requests:
        with annotate_errors(case.label), job.scope():
            sample = _open_case(worker, case, settings)
            arguments = (
                byref(sample),
                settings.build_options(worker, case),
                proof,
                request,
                len(request),
            )
            responses.append((case.label, _call_for_message(job, "sample_replay", *arguments)))
    return responses


def _get_pending_requests(merger: int) -> Sequence[Request]:
    pointers = takewhile(bool, (lib.merger_request(merger, index) for index in count()))
    return [
        Request(
            request.proving_sample,
            request.tried_sample,
            string_at(request.message, request.message_size),
        )
        for request in (pointer.contents for pointer in pointers)
    ]


def _generate_replay_tasks(
    cluster: Cluster, merger: int, cases: CaseSequence, settings: CompareSettings
) -> Iterator[tuple[Any, ...]]:
    for batch in cluster.split_into_batches(
        _get_pending_requests(merger), "replaying causes", _MIN_REPLAYS_PER_TASK
    ):
        for proving, requests in groupby(batch, lambda request: request.proving):
            tried = [(cases.get_case(request.tried), request.message) for request in requests]
            yield settings, cases.get_case(proving), tried


def compare_on_cluster(
    cluster: Cluster,
    cases: CaseSequence,
    name_mapping: NameMapping,
    option_fields: Mapping[str, Any],
    task_arguments: TaskArguments,
    order: int | None,
) -> int:
    """Returns the merged comparison."""
    job = cluster.job
    worker_arguments = TaskArguments(task_arguments.task, task_arguments.min_agreement)
    settings = CompareSettings(name_mapping, option_fields, worker_arguments)
    baseline = load_baseline(job, cluster.graph, task_arguments.baseline)
    merger = job.create_object("merger", "merger_new", cluster.graph)
    lib.merger_set_baseline(merger, baseline)
    label_readers = [
        read_sample_labels(job, labels, cases.sample_count)
        for labels in open_labels(job, task_arguments.labels, order)
    ]

    def get_labeled_case(position: int) -> Case:
        labels = [read_labels(position % cases.sample_count) for read_labels in label_readers]
        return cases.get_case(position)._replace(labels={item.output: item for item in labels})

    def add_messages(messages: list[tuple[str, bytes]]) -> None:
        for label, message in messages:
            with annotate_errors(label):
                job.call("merger_add", merger, message, len(message))

    split_into_batches = cluster.split_into_batches(range(cases.total), "comparing samples")
    cluster.map(
        _summarize_cases,
        ((settings, [*map(get_labeled_case, batch)]) for batch in split_into_batches),
        add_messages,
    )
    _feeds.reject_unused_image_options(job)
    while not (comparison := job.create_object("comparison", "merger_finish", merger)):
        cluster.map(
            _replay_requests, _generate_replay_tasks(cluster, merger, cases, settings), add_messages
        )
    return comparison
