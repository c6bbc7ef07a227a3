"""info() describes a model or a dump, and run() runs a model."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator
from ctypes import byref, c_double
from typing import TYPE_CHECKING, Any, Mapping

from . import _abi, _feeds, _tensors
from ._compare import get_tier
from ._dumps import NameMapping, open_dump, save_tensors
from ._errors import InvalidArgumentError
from ._job import Job
from ._library import lib
from ._model import get_output_names, open_model_job
from ._nodes import get_value_name
from ._reports import Report, render_report
from ._types import (
    Options,
    encode,
    encode_path,
    is_path,
    look_up_choice,
    reject_unused_options,
    require_booleans,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._model import ModelSource
    from ._types import Inputs, NDArray, Path, Tensor

_LAYOUTS = {"nchw": _abi.CHANNELS_FIRST, "nhwc": _abi.CHANNELS_LAST}


def parse_layout(layout: str) -> int:
    return look_up_choice(_LAYOUTS, layout.lower(), "layout=")


def _is_dump(subject: Any) -> bool:
    if is_path(subject):
        return bool(lib.formats_has_dump_extension(encode_path(subject))) or os.path.isdir(subject)
    return isinstance(subject, Mapping)


def info(
    subject: ModelSource | Mapping[str, Tensor],
    *,
    layout: str | None = None,
    sidecars: Path | Iterable[Path] | None = None,
    **options: Unpack[Options],
) -> Report:
    """Describes a model (inputs, outputs, operators, shapes) or a dump.

    With `layout`, "nhwc" or "nchw", it shows each axis before and after that change.
    """
    if _is_dump(subject):
        reject_unused_options("a model", layout=layout, shape=options.get("shape"))
        with Job(options) as job:
            _feeds.reject_unused_image_options(job)
            dump = open_dump(job, None, None, subject, NameMapping(sidecars=sidecars))
            return render_report(job, Report, "report_dump", dump)
    reject_unused_options("a dump", sidecars=sidecars)
    with open_model_job(subject, options, maps_weights=layout is None) as (job, graph):  # type: ignore[arg-type]
        _feeds.reject_unused_image_options(job)
        feed = _feeds.new_feed(job, graph)
        if layout is None:
            shapes = job.create_object("shapes", "shapes_infer", graph, feed)
            return render_report(job, Report, "report_graph", shapes)
        if options.get("shape") is not None:
            graph = job.create_object("graph", "pass_set_shapes", feed)
        translated = job.create_object("graph", "pass_layout", graph, parse_layout(layout))
        return render_report(job, Report, "report_layout", translated)


class Run(Report, Mapping[str, "NDArray"]):
    """The outputs of run() by name, as a mapping. Its JSON describes them."""

    inputs: dict[str, NDArray]
    """The inputs as they were fed: decoded, converted or synthesized."""
    outputs: dict[str, NDArray]
    layers: dict[str, NDArray]
    """Empty unless run() was called with layers=True."""
    seconds: list[float]

    def __getitem__(self, name: str) -> NDArray:
        return self.outputs[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.outputs)

    def __len__(self) -> int:
        return len(self.outputs)

    def save(self, path: Path, *, data: bool = True, include_input_data: bool = False) -> None:
        """Writes the outputs to .npz or .npy, or else the report."""
        if data and not include_input_data and os.fspath(path).lower().endswith((".npz", ".npy")):
            save_tensors(self.outputs, path)
        else:
            super().save(path, data=data, include_input_data=include_input_data)


def _feed_in_either_layout(
    job: Job, feed: int, translated_feed: int, argument: _feeds.InputArgument
) -> None:
    """If the input matches neither layout, raises the error for the original layout."""
    try:
        _feeds.feed_argument(job, feed, argument)
    except InvalidArgumentError as original_error:
        job.call("feed_carry", feed, translated_feed)
        try:
            _feeds.feed_argument(job, translated_feed, argument)
        except InvalidArgumentError:
            raise original_error from None
        job.call("feed_carry", translated_feed, feed)


def _attach_layer_observer(
    job: Job, options: _abi.SessionOptions, translated: int | None, layers: dict[str, NDArray]
) -> None:
    """A translated model's layers are stored under the original names, each exactly once."""

    def should_observe(value: int) -> bool:
        layer = lib.value_source(value) if translated else value
        producer = layer and lib.value_producer(layer)
        if producer and lib.node_find_attribute(producer, encode(_abi.LAYER_HELPER)):
            return False
        return not translated or bool(
            producer and lib.graph_find_holder(translated, layer) == value
        )

    def record_layer(value: int, tensor: int) -> None:
        name = get_value_name(lib.value_source(value) if translated else value)
        if name not in layers:
            layers[name] = _tensors.read_tensor(
                job.create_object("tensor", "value_arrange_for_dump", value, tensor)
            )

    job.attach_callback(options, "wants", should_observe)
    job.attach_callback(options, "observe", record_layer)


def _time_pass(job: Job, session: int, feed: int) -> float:
    start = time.perf_counter()
    job.call("session_run", session, feed)
    return time.perf_counter() - start


def run(
    model: ModelSource,
    inputs: Inputs | None = None,
    *,
    layers: bool = False,
    layout: str | None = None,
    seed: int | None = None,
    repeat: int = 1,
    exact: bool = False,
    **options: Unpack[Options],
) -> Run:
    """Runs the model. Without `inputs`, they are synthesized from `seed`.

    `layers` keeps the output of every layer too. `layout="nhwc"` runs the model channels-last.
    `repeat` times several passes, and `exact` uses naive loops that accumulate in double.
    """
    require_booleans(layers=layers)
    if inputs is not None:
        reject_unused_options("generated inputs", seed=seed)
    if seed is not None and not 0 <= seed < 2**64:
        raise InvalidArgumentError(f"seed= must be in [0, 2**64), got {seed}")
    if repeat < 1:
        raise InvalidArgumentError(f"repeat= must be at least 1, got {repeat}")
    with open_model_job(model, options) as (job, graph):
        run_graph = graph
        feed = run_feed = _feeds.new_feed(job, graph, None if layout else inputs)
        if layout is not None:
            run_graph = job.create_object("graph", "pass_layout", graph, parse_layout(layout))
            run_feed = job.create_object("feed", "feed_new", run_graph)
            for argument in _feeds.split_inputs(_feeds.resolve_lists(job, graph, inputs)):
                _feed_in_either_layout(job, feed, run_feed, argument)
        _feeds.reject_unused_image_options(job)
        if inputs is None:
            job.call("feed_synthesize", feed, seed or 0)
        _feeds.require_inputs(feed)
        if layout:
            job.call("feed_carry", feed, run_feed)

        layer_outputs: dict[str, NDArray] = {}
        native_options = _abi.SessionOptions(tier=get_tier(exact))
        if layers:
            _attach_layer_observer(
                job, native_options, run_graph if layout else None, layer_outputs
            )
        session = job.create_object("session", "session_new", run_graph, byref(native_options))
        seconds = (c_double * repeat)(*[_time_pass(job, session, run_feed) for _ in range(repeat)])
        result = render_report(job, Run, "report_run", session, seconds, repeat)
        result.inputs = _feeds.read_feed(graph, feed)
        result.layers = layer_outputs
        result.outputs = {
            name: _tensors.read_tensor(lib.session_result(session, encode(name)))
            for name in get_output_names(graph)
        }
        return result
