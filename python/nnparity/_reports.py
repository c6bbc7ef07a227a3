"""Reports: the library's rendering of a result in each format. They reference no C object."""

from __future__ import annotations

import contextlib
import html
import json
import os
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Dict, Literal, TypeVar

from . import _abi
from ._errors import InvalidArgumentError, UnsupportedError
from ._job import Job
from ._types import encode_path

if TYPE_CHECKING:
    from ._types import Path

_R = TypeVar("_R", bound="Report")

_FORMATS = {"text": 0, "table": _abi.REPORT_FULL, "json": _abi.REPORT_JSON}
_OPTIONAL_FORMATS = {
    "html": _abi.REPORT_HTML,
    "html without data": _abi.REPORT_HTML | _abi.REPORT_NO_DATA,
    "html with input data": _abi.REPORT_HTML | _abi.REPORT_INPUT_DATA,
    "junit": _abi.REPORT_JUNIT,
}
_FORMAT_BY_EXTENSION = {".txt": "table", ".json": "json", ".html": "html", ".xml": "junit"}


class Record(Dict[str, Any]):
    """An object of a report's JSON: a dict whose keys are attributes too."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"unknown field {name!r}; expected one of {', '.join(self)}")
        return self[name]

    def __dir__(self) -> Iterable[str]:
        return [*super().__dir__(), *self]


class Culprit(Record):
    """`output` is the node's first output, or the name of the faulty model input."""

    node: str
    op: str
    output: str


class Cause(Record):
    """docs/causes.md lists the kinds."""

    kind: str
    proven: bool
    detail: str
    alternatives: list[Record]


class Finding(Record):
    """One of compare() also has `output_error`, the relative output error that it alone causes,
    `advice`, what to change in the application or the calibration, `is_output_failure`,
    and `repeated_nodes`, the first output of each node of a repeated fault."""

    culprit: Culprit
    cause: Cause


def _parse_record(fields: dict[str, Any]) -> Record:
    for kind in (Finding, Cause):
        if fields.keys() >= kind.__annotations__.keys():
            return kind(fields)
    return Culprit(fields) if fields.keys() == Culprit.__annotations__.keys() else Record(fields)


class Report:
    """Prints as the command's text. Each field of the command's JSON is an attribute."""

    def __init__(self, forms: dict[str, str]) -> None:
        self._forms = forms
        self._input_paths: list[bytes] = []

    @cached_property
    def _fields(self) -> Record:
        return Record(json.loads(self.json, object_hook=_parse_record))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or hasattr(type(self), name):
            raise AttributeError(name)
        return getattr(self._fields, name)

    def __dir__(self) -> Iterable[str]:
        return [*super().__dir__(), *self._fields]

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        state.pop("_fields", None)
        return state

    @property
    def warnings(self) -> list[str]:
        return list(self._fields.get("warnings", ()))

    @property
    def text(self) -> str:
        """The command's text output, without the warnings."""
        return self._forms["text"]

    @property
    def table(self) -> str:
        """The text with every layer or node, as --all prints it."""
        return self._forms["table"]

    @property
    def json(self) -> str:
        return self._forms["json"]

    def to_dict(self) -> dict[str, Any]:
        """The JSON, as plain dicts and lists."""
        return dict(json.loads(self.json))

    def save(self, path: Path, *, data: bool = True, include_input_data: bool = False) -> None:
        """Atomically writes .txt, .json, .html or JUnit .xml, selected by the extension.

        Without `data`, the HTML omits all tensor data. It contains the inputs' values and directory
        names only with `include_input_data`.
        """
        extension = os.path.splitext(path)[1].lower()
        format_name = _FORMAT_BY_EXTENSION.get(extension)
        if format_name not in self._forms:
            extensions = [
                suffix for suffix, name in _FORMAT_BY_EXTENSION.items() if name in self._forms
            ]
            hint = "; use `model.save()` for .onnx" if extension == ".onnx" else ""
            kind = UnsupportedError if format_name else InvalidArgumentError
            raise kind(
                f"{os.fspath(path)}: unsupported extension {extension!r}; "
                f"expected one of {', '.join(extensions)}{hint}"
            )
        if include_input_data:
            if format_name != "html" or not data:
                raise InvalidArgumentError(
                    "include_input_data=True requires .html and data=True, got the extension "
                    f"{extension!r} and data={data!r}"
                )
            format_name = "html with input data"
        if not data:
            if format_name != "html":
                raise InvalidArgumentError(
                    f"data=False requires the extension .html, got {extension!r}"
                )
            format_name = "html without data"
        text = (
            self._append_warnings(self.table)
            if format_name == "table"
            else self._forms[format_name]
        )
        with Job({"threads": 1}) as job:
            job.declare_inputs(self._input_paths)
            job.call("report_save", text.encode(), encode_path(path))

    def _append_warnings(self, text: str) -> str:
        return text + "".join(f"warning: {message}\n" for message in self.warnings)

    def __str__(self) -> str:
        return self._append_warnings(self.text).rstrip("\n")

    __repr__ = __str__

    def _repr_html_(self) -> str:
        if "html" not in self._forms:
            return f"<pre>{html.escape(str(self))}</pre>"
        # The iframe isolates the report's styles and scripts from the notebook.
        return (
            f'<iframe title="nnparity report" sandbox="allow-scripts" width="100%" height="720" '
            f'style="border: 0" srcdoc="{html.escape(self._forms["html"])}"></iframe>'
        )


class PassFailReport(Report):
    """A report that has `ok`."""

    def __bool__(self) -> bool:
        """Otherwise `assert nnparity.compare(...)` could never fail."""
        raise TypeError(f"a {type(self).__name__} has no truth value; test the attribute `ok`")


class Diagnosis(PassFailReport):
    """A report with a verdict. `culprit` and `cause` are those of the first finding."""

    verdict: Literal["match", "noise", "diverged", "inconclusive"]
    culprit: Culprit | None
    cause: Cause | None
    findings: list[Finding]
    layers: list[Record]

    @property
    def ok(self) -> bool:
        """Whether the command's exit status would be 0."""
        baseline = self._fields.get("baseline")
        if baseline is not None and not baseline.passes:
            return False
        return self.verdict in ("match", "noise") or (
            baseline is not None and self.verdict == "diverged"
        )


def render_report(job: Job, kind: type[_R], function: str, *arguments: Any) -> _R:
    """Calls nnpar_`function` for each format. Warnings in the report are not issued again."""
    forms = {
        format_name: job.call_for_text(function, *arguments, flags)
        for format_name, flags in _FORMATS.items()
    }
    for format_name, flags in _OPTIONAL_FORMATS.items():
        with contextlib.suppress(UnsupportedError):  # not every report supports every format
            forms[format_name] = job.call_for_text(function, *arguments, flags)
    report = kind(forms)
    report._input_paths = job.get_input_paths()
    reported = set(report.warnings)
    job.warnings[:] = [message for message in job.warnings if message not in reported]
    return report
