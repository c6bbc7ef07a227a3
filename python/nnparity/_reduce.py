"""reduce(): reduces a fault to a small model for a bug report."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from ctypes import byref
from typing import TYPE_CHECKING

from . import _abi, _feeds
from ._compare import build_numerics_fields, get_tier
from ._dumps import NameMapping, open_dump
from ._errors import FileError, InvalidArgumentError
from ._library import lib
from ._model import Model, open_model_job, wrap_graph
from ._reports import Cause, Culprit, Report, render_report
from ._runner import open_runner
from ._types import Options, encode_path, require_booleans

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._model import ModelSource
    from ._types import Dump, Inputs, Path, Runner


class Reproducer(Report):
    """The result of reduce(). Unlike its files, it names the original node. See docs/start.md."""

    culprit: Culprit
    cause: Cause
    confirmed: bool
    model: Model


def _require_absent_or_empty(directory: Path) -> None:
    """Called before the reduction, so that an invalid output directory fails early."""
    if os.path.lexists(directory) and (not os.path.isdir(directory) or os.listdir(directory)):
        raise FileError(f"{os.fspath(directory)} already exists; expected a new or empty directory")


def reduce(
    model: ModelSource,
    inputs: Inputs | None = None,
    against: Dump | None = None,
    *,
    runner: Runner | str | None = None,
    folder: Path | None = None,
    keep_data: bool = False,
    names: Mapping[str, str] | Path | None = None,
    sidecars: Path | Iterable[Path] | None = None,
    precision: str | None = None,
    min_sqnr: float | None = None,
    budget: float | None = None,
    exact: bool = False,
    **options: Unpack[Options],
) -> Reproducer:
    """Compares like compare(), and reduces the first fault to a model with random weights.

    `folder` is a new or empty directory for the model, its tensors and the text of a bug report.
    `keep_data` allows the original values if the fault requires them. `budget` is the timeout of
    the reduction, in seconds (120).
    """
    require_booleans(keep_data=keep_data)
    if (against is None) == (runner is None):
        raise InvalidArgumentError(
            "reduce requires exactly one target: against= or runner=, got "
            f"{'neither' if runner is None else 'both'}"
        )
    if budget is not None and not budget > 0:
        raise InvalidArgumentError(f"budget= must be greater than 0 seconds, got {budget}")
    if folder is not None:
        _require_absent_or_empty(folder)
    name_mapping = NameMapping(names, sidecars)
    native_options = _abi.ReduceOptions(
        tier=get_tier(exact),
        seconds=budget or 0,
        may_keep_data=bool(keep_data),
        **build_numerics_fields(precision, min_sqnr),
    )
    with open_model_job(model, options) as (job, graph):
        feed = _feeds.new_feed(job, graph, inputs)
        _feeds.reject_unused_image_options(job)
        dump = engine = None
        if runner is None:
            dump = open_dump(job, graph, feed, against, name_mapping)
            job.call("feed_fill_from_dump", feed, dump)
        else:
            engine = byref(open_runner(job, runner, name_mapping, precision))
            if inputs is None:
                job.call("feed_synthesize", feed, 0)
        # A converted model has no entries, and the library generates its input.
        if dump is None or lib.dump_count(dump) > 0:
            _feeds.require_inputs(feed)
        reproducer = job.create_object(
            "reproducer", "reduce", feed, dump, engine, byref(native_options)
        )
        if folder is not None:
            job.call("reproducer_save", reproducer, encode_path(folder))
        result = render_report(job, Reproducer, "report_reproducer", reproducer)
        result.model = wrap_graph(job.detach(reproducer), lib.reproducer_graph(reproducer))
        return result
