"""assert_parity(), for pytest and unittest."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from ._compare import Comparison, compare
from ._errors import Error
from ._job import issue_warning
from ._types import require_booleans

if TYPE_CHECKING:
    from ._model import ModelSource
    from ._types import Against, Path, Samples


class ParityError(AssertionError):
    """Raised by assert_parity(). `report` is the comparison."""

    def __init__(self, message: str, report: Comparison) -> None:
        super().__init__(message, report)
        self.report = report

    def __str__(self) -> str:
        return str(self.args[0])


def _has_ambiguous_output(report: Comparison) -> bool:
    """Whether tensors were paired by value while others, possibly wrong outputs, are unpaired."""
    last = report.layers[-1]
    return bool(report.unpaired) and last.dump_name != last.output


def _list_failure_reasons(
    report: Comparison, allow_noise: bool, allow_unchecked: bool
) -> list[str]:
    """Returns the reasons to fail a comparison that found no fault."""
    reasons = []
    if report.verdict == "noise" and not allow_noise:
        reasons.append("The assertion fails because allow_noise is False.")
    if report.ok and not allow_unchecked and _has_ambiguous_output(report):
        reasons.append(
            f"The assertion fails because {report.unpaired[0]!r} is unpaired, and no tensor is "
            "named after the model's output; pass names=, or each stage as a tuple. "
            "allow_unchecked=True accepts that."
        )
    return reasons


def assert_parity(
    model: ModelSource,
    inputs: Samples | None = None,
    against: Against | None = None,
    *,
    allow_noise: bool = True,
    allow_unchecked: bool = False,
    save: Path | None = None,
    **options: Any,
) -> Comparison:
    """Calls compare(), and fails with the diagnosis unless the target is verified.

    Without `allow_noise`, the rounding of a lower precision fails too. `allow_unchecked` implies
    `allow_missing_outputs`, and accepts an output that was paired by value among unpaired tensors.
    On a failure, the report is written to `save`, as Report.save() does. On a pass, its warnings
    are issued.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line
    require_booleans(allow_noise=allow_noise, allow_unchecked=allow_unchecked)
    if allow_unchecked:
        options["allow_missing_outputs"] = True
    report = compare(model, inputs, against, **options)
    reasons = _list_failure_reasons(report, allow_noise, allow_unchecked)
    if report.ok and not reasons:
        for message in report.warnings:
            issue_warning(message)
        return report
    lines = [str(report), *reasons]
    if save is not None:
        try:
            report.save(save)
            lines.append(f"The full report is in {os.fspath(save)}.")
        except Error as error:
            lines.append(f"The report could not be saved: {error}")
    raise ParityError("\n".join(lines), report)
