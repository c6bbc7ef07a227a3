"""convert(): rewrites, folds or cuts a model, and verifies the result by running it."""

from __future__ import annotations

from collections.abc import Iterable
from ctypes import byref, c_size_t, cast, pointer
from typing import TYPE_CHECKING, Literal

from . import _abi, _feeds
from ._compare import build_numerics_fields, get_tier
from ._dumps import NameMapping
from ._errors import Error, NotEquivalentError
from ._job import Job
from ._library import lib
from ._model import Model, open_model_job, wrap_graph
from ._reports import PassFailReport, Record, Report, render_report
from ._run import parse_layout
from ._runner import open_runner
from ._types import Options, encode_path, reject_unused_options, require_booleans, to_string_array

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._model import ModelSource
    from ._types import Inputs, Path, Runner


class Conversion(PassFailReport):
    """The result of convert(). docs/json.md lists the fields."""

    verdict: Literal["equivalent", "approximate", "unchecked", "different"]
    notes: list[Record]
    errors_left: int
    """The number of errors for the target, and of faults of the runner, that no rewrite removes."""
    _model: Model
    _remainder: Model | None
    _allows_unchecked: bool

    @property
    def _is_usable(self) -> bool:
        is_allowed = self.verdict == "unchecked" and self._allows_unchecked
        return self.verdict in ("equivalent", "approximate") or is_allowed

    @property
    def ok(self) -> bool:
        """Whether the model can be used, and has no error left for the target."""
        return self._is_usable and self.errors_left == 0

    def _require_usable(self) -> None:
        if self._is_usable:
            return
        reason = (
            "could not be fully verified; pass unchecked=True to use it anyway"
            if self.verdict == "unchecked"
            else "is not equivalent to the model"
        )
        raise NotEquivalentError(f"the result {reason}\n{self}")

    @property
    def model(self) -> Model:
        """The result. Raises NotEquivalentError unless it passed verification."""
        self._require_usable()
        return self._model

    @property
    def remainder(self) -> Model | None:
        """The nodes after `end`, if `remainder` was requested."""
        self._require_usable()
        return self._remainder


def _load_fixes(
    job: Job, graph: int, fix: Report | Path, native_options: _abi.ConvertOptions
) -> None:
    if not isinstance(fix, Report):
        count = c_size_t()
        function = "formats_load_findings" if native_options.runner else "formats_load_fixes"
        fixes = job.create_object("memory", function, encode_path(fix), graph, byref(count))
        native_options.fixes = cast(fixes, type(native_options.fixes))
        native_options.fix_count = count.value
        return
    # Use a file, so that the library verifies that the report belongs to this model.
    path = job.create_temporary_path("report.json")
    fix.save(path)
    try:
        _load_fixes(job, graph, path, native_options)
    except Error as error:
        raise type(error)(str(error).replace(path, "fix=")) from None
    job.warnings[:] = [message.replace(path, "fix=") for message in job.warnings]


def _parse_opset(opset: int | None) -> int:
    if opset is None:
        return 0
    if isinstance(opset, bool) or not hasattr(opset, "__index__"):
        raise TypeError(f"opset= expects an integer, got {opset!r}")
    if not 0 < opset < 2**31:
        raise ValueError(f"opset= must be a positive 32-bit integer, got {opset}")
    return int(opset)


def convert(
    model: ModelSource,
    inputs: Inputs | None = None,
    *,
    target: Path | None = None,
    fix: Report | Path | None = None,
    runner: Runner | str | None = None,
    precision: str | None = None,
    min_sqnr: float | None = None,
    approximate: bool = False,
    fold: bool = False,
    opset: int | None = None,
    layout: str | None = None,
    start: str | Iterable[str] | None = None,
    end: str | Iterable[str] | None = None,
    remainder: bool = False,
    expose: bool | str | Iterable[str] = False,
    unchecked: bool = False,
    exact: bool = False,
    **options: Unpack[Options],
) -> Conversion:
    """Creates a new model, and verifies it against the original on generated data and `inputs`.

    target: rewrite for this toolchain, as check() advises.
    fix: work around the causes that this comparison, or its JSON file, has proven.
    runner: with `fix`, test the rewrites of the faulty nodes on this engine, even if no cause is
        proven. It, `precision` and `min_sqnr` are as in compare().
    approximate: allow rewrites that change the values.
    fold: fold constants and shape arithmetic. `shape` fixes dynamic dimensions.
    opset: change the opset, to 11 or later. A target lowers it by itself.
    layout: "nhwc" or "nchw".
    start, end: keep only the nodes between these nodes or tensors. `remainder` builds the rest too.
    expose: add these tensors as outputs, or all layers if True.
    unchecked: return the model even if it cannot be fully verified.
    """
    require_booleans(approximate=approximate, fold=fold, remainder=remainder, unchecked=unchecked)
    starts, ends = to_string_array(start), to_string_array(end)
    exposed = to_string_array(None if isinstance(expose, bool) else expose)
    if not len(ends):
        reject_unused_options("a cut at end=", remainder=remainder)
    if target is None and fix is None:
        reject_unused_options("target= and fix=", approximate=approximate)
    if fix is None:
        reject_unused_options("fix=", runner=runner)
    if runner is None:
        reject_unused_options("runner=", precision=precision, min_sqnr=min_sqnr)
    flags = {
        _abi.CONVERT_FOLD: fold,
        _abi.CONVERT_LAYOUT: layout is not None,
        _abi.CONVERT_EXPOSE_ALL: expose is True,
        _abi.CONVERT_REMAINDER: remainder,
        _abi.CONVERT_APPROXIMATE: approximate,
    }
    native_options = _abi.ConvertOptions(
        flags=sum(flag for flag, is_set in flags.items() if is_set),
        layout=0 if layout is None else parse_layout(layout),
        tier=get_tier(exact),
        starts=starts,
        start_count=len(starts),
        ends=ends,
        end_count=len(ends),
        exposed=exposed,
        exposed_count=len(exposed),
        opset=_parse_opset(opset),
        **build_numerics_fields(precision, min_sqnr),
    )
    with open_model_job(model, options) as (job, graph):
        feed = _feeds.new_feed(job, graph, inputs)
        _feeds.reject_unused_image_options(job)
        if target is not None:
            native_options.profile = job.create_object(
                "profile", "profile_load", encode_path(target)
            )
        if runner is not None:
            native_options.runner = pointer(
                open_runner(job, runner, NameMapping(None, None), precision)
            )
        if fix is not None:
            _load_fixes(job, graph, fix, native_options)
        conversion = job.create_object("conversion", "convert", feed, byref(native_options))
        result = render_report(job, Conversion, "report_conversion", conversion)
        owner = job.detach(conversion)
        remainder_graph = lib.conversion_remainder(conversion)
        result.errors_left = lib.conversion_errors_left(conversion)
        result._model = wrap_graph(owner, lib.conversion_graph(conversion))
        result._remainder = wrap_graph(owner, remainder_graph) if remainder_graph else None
        result._allows_unchecked = unchecked
        return result
