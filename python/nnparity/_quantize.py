"""quantize(): measures the quantization error of a model, finds its causes, and repairs it."""

from __future__ import annotations

from collections.abc import Callable
from ctypes import byref, c_size_t, pointer
from typing import TYPE_CHECKING, Any

from . import _abi
from ._backend_bridge import open_backend, require_calibration
from ._errors import Error, InvalidArgumentError, NotEquivalentError, UnsupportedError
from ._feeds import reject_unused_image_options
from ._job import Job
from ._library import lib
from ._model import Model, open_model_job, wrap_graph
from ._reports import Diagnosis, Record, render_report
from ._samples import SampleSet
from ._statistics import collect_statistics, parse_calibration_method
from ._tasks import TaskArguments, build_task_options
from ._types import (
    Options,
    decode,
    encode_path,
    look_up_choice,
    reject_unused_options,
    require_booleans,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._backend import Backend
    from ._model import ModelSource
    from ._statistics import StatisticsSource
    from ._tasks import Baseline, Labels, Metrics, Task
    from ._types import Path, Samples


class Quantization(Diagnosis):
    """The result of quantize(). docs/json.md lists the fields.

    The verdict and the findings describe the original model, even after a repair.
    """

    outputs: list[Record]
    _made: dict[str, Any]
    _is_equivalent = True

    @property
    def ok(self) -> bool:
        """Whether every output passes, or with `repair`, whether its goal is met.

        The goal applies to the model that `repair.evaluated_model` names.
        """
        return bool(self.repair.met) if "model" in self._made else super().ok

    def _get_artifact(self, name: str, option: str) -> Any:
        if name not in self._made:
            raise InvalidArgumentError(f"the result has no {name}: call quantize() with {option}")
        if not self._is_equivalent:
            raise NotEquivalentError(
                "the repaired model could not be verified as equivalent to the model"
            )
        if isinstance(self._made[name], Error):
            raise self._made[name]
        return self._made[name]

    @property
    def model(self) -> Model:
        """The repaired float model, which is equivalent to the original."""
        return Model(self._get_artifact("model", "repair=True"))

    @property
    def adjusted_model(self) -> Model:
        """The repaired float model with corrected biases and rounded weights, for the toolchain."""
        return Model(self._get_artifact("adjusted_model", "repair=True"))

    @property
    def remainder(self) -> Model | None:
        """The model that the host runs on the repaired model's outputs, if they were split."""
        remainder: Model | None = self._get_artifact("remainder", "repair=True")
        return remainder

    @property
    def qdq(self) -> Model:
        """The quantized model, with QuantizeLinear and DequantizeLinear."""
        return Model(self._get_artifact("qdq", "qdq=True"))

    @property
    def script(self) -> str:
        """The repair as Hailo's .alls lines, or as TIDL's options in JSON."""
        return str(self._get_artifact("script", "script='hailo' or 'tidl'"))


def _build_repair_options(
    method: tuple[int, float],
    agreement: float | None,
    sqnr_db: float | None,
    max_16bit: float | None,
) -> _abi.RepairOptions:
    if agreement is not None and not 0 < agreement <= 1:
        raise InvalidArgumentError(f"goal_agreement= must be in (0, 1], got {agreement}")
    if sqnr_db is not None and not 0 < sqnr_db <= 200:
        raise InvalidArgumentError(f"goal_db= must be an SQNR in (0, 200], got {sqnr_db}")
    if max_16bit is not None and not 0 <= max_16bit <= 1:
        raise InvalidArgumentError(f"max_16bit= must be a fraction in [0, 1], got {max_16bit}")
    return _abi.RepairOptions(
        calibration=method[0],
        percentile=method[1],
        goal_agreement=agreement or 0,
        goal_db=sqnr_db or 0,
        max_16bit=0 if max_16bit is None else max_16bit or -1,
    )


def _build_script_arguments(
    job: Job, backend: int, script: str, hn: Path | None
) -> tuple[Any, ...]:
    """Returns the arguments of nnpar_repair_script(), validated before the repair runs."""
    kind = look_up_choice(_abi.SCRIPTS, script, "script=")
    name = decode(lib.backend_name(backend))
    if name.startswith(tuple(_abi.SCRIPTS.keys() - {script})):
        raise InvalidArgumentError(
            f"script={script!r} conflicts with the backend {name!r}; expected the script format "
            "of the backend's toolchain"
        )
    if hn is None:
        return kind, None, 0
    count = c_size_t()
    names = job.create_object("memory", "formats_load_layer_names", encode_path(hn), byref(count))
    return kind, names, count.value


def _create_model(job: Job, function: str, *arguments: Any) -> Model:
    graph = job.create_object("graph", function, *arguments)
    return wrap_graph(job.detach(graph), graph)


def _try_create_artifact(
    job: Job, description: str, create: Callable[..., Any], *arguments: Any
) -> Any:
    """Defers an error until the artifact is accessed, so that the report is still returned."""
    try:
        return create(*arguments)
    except (InvalidArgumentError, UnsupportedError) as error:
        job.warnings.append(f"there is no {description}: {error}")
        return type(error)(str(error))


def _report_repair(
    job: Job, quantization: int, repair: int, qdq: bool, script: tuple[Any, ...] | None
) -> Quantization:
    result = render_report(job, Quantization, "report_repair", quantization, repair)
    result._is_equivalent = lib.repair_equivalence(repair) == _abi.EQUIVALENT
    owner = job.detach(repair)
    remainder = lib.repair_remainder(repair)
    result._made = {
        "model": wrap_graph(owner, lib.repair_graph(repair)),
        "adjusted_model": wrap_graph(owner, lib.repair_adjusted_graph(repair)),
        "remainder": wrap_graph(owner, remainder) if remainder else None,
    }
    if qdq:
        result._made["qdq"] = _try_create_artifact(
            job, "qdq", _create_model, job, "repair_qdq", repair
        )
    if script:
        result._made["script"] = _try_create_artifact(
            job, "script", job.call_for_text, "repair_script", repair, *script
        )
        if "<the layer of " in str(result._made["script"]):
            job.warnings.append(
                "lines of the script lack Hailo's layer names, and are commented out. Fill them "
                "in, or pass hn= the .har of the repaired model"
            )
    return result


def _validate_data_options(calib: object, inputs: object, statistics: object, repair: bool) -> None:
    if calib is None and inputs is None:
        raise InvalidArgumentError(
            "quantize requires representative input data: add calib=, or inputs= to evaluate on"
        )
    if repair and (calib is None or statistics is not None):
        raise InvalidArgumentError(
            "repair= changes the ranges, so it requires calib=, and cannot use statistics="
        )


def quantize(
    model: ModelSource,
    calib: Samples | None = None,
    *,
    backend: Backend | Path,
    inputs: Samples | None = None,
    statistics: StatisticsSource | None = None,
    calibration: str | None = None,
    percentile: float | None = None,
    qdq: bool = False,
    repair: bool = False,
    goal_agreement: float | None = None,
    goal_db: float | None = None,
    max_16bit: float | None = None,
    script: str | None = None,
    hn: Path | None = None,
    task: Task | None = None,
    min_agreement: float | None = None,
    labels: Labels | None = None,
    metrics: Metrics | None = None,
    baseline: Baseline | None = None,
    **options: Unpack[Options],
) -> Quantization:
    """Simulates a device. If the outputs degrade, finds the faulty layers and proves the cause.

    calib: calibration samples: a list, stack, directory or dataset. `statistics` adds to them.
    backend: a name such as "int8", "w8a16", "fp16" or "hailo"; a Backend; or a shared object.
    inputs: evaluation samples; defaults to `calib`.
    calibration: "minmax", "mse", or "percentile" with `percentile`.
    qdq: also create the quantized model.
    repair: repair the model until it meets `goal_agreement` (0.99) and `goal_db` (20). The goal
        applies to the better of `model` and `adjusted_model`; with `qdq`, to that model instead,
        or with `script` too, to both.
    max_16bit: the max fraction of tensors, and of weights, that a repair widens (0.1).
    task, min_agreement, labels, metrics, baseline: as in compare(), for the evaluated samples.
    script: also create the repair's script for "tidl", or for "hailo" with the names in `hn`.
    """
    require_booleans(qdq=qdq, repair=repair)
    _validate_data_options(calib, inputs, statistics, repair)
    if not repair:
        reject_unused_options(
            "repair=True",
            goal_agreement=goal_agreement,
            goal_db=goal_db,
            max_16bit=max_16bit,
            script=script,
        )
    else:
        reject_unused_options("repair=False", baseline=baseline)
    if script != "hailo":
        reject_unused_options("script='hailo'", hn=hn)
    method = parse_calibration_method(calibration, percentile)
    goals = _build_repair_options(method, goal_agreement, goal_db, max_16bit)
    goals.deployable_models = (_abi.REPAIR_MODEL_QDQ if qdq else 0) | (
        _abi.REPAIR_MODEL_EQUIVALENT | _abi.REPAIR_MODEL_ADJUSTED if script or not qdq else 0
    )
    native_options = _abi.QuantizeOptions(
        calibration=method[0], percentile=method[1], keep_pictures=True, precedes_repair=repair
    )
    with open_model_job(model, options) as (job, graph):
        backend_handle = open_backend(job, backend)
        require_calibration(backend_handle, calib, statistics)
        if not lib.backend_needs_calibration(backend_handle):
            reject_unused_options(
                "a backend with ranges", calibration=calibration, percentile=percentile
            )
        script_arguments = (
            None if script is None else _build_script_arguments(job, backend_handle, script, hn)
        )
        samples = None if calib is None else SampleSet(job, graph, calib, calibration=True)
        source = None if samples is None else samples.create_source()
        if inputs is not None:
            samples = SampleSet(job, graph, inputs)
            native_options.test_samples = goals.test_samples = pointer(samples.create_source())
        native_options.tasks = goals.tasks = build_task_options(
            job,
            graph,
            TaskArguments(task, min_agreement, labels, metrics, baseline),
            None if samples is None else samples.order,
        )
        native_options.sample_names = None if samples is None else samples.order
        reject_unused_image_options(job)
        if statistics is not None or (qdq and not repair):
            native_options.statistics = collect_statistics(job, graph, source, statistics)

        arguments = (graph, None if source is None else byref(source), backend_handle)
        quantization = job.create_object(
            "quantization", "quantize", *arguments, byref(native_options)
        )
        if repair:
            repaired = job.create_object("repair", "repair", *arguments, byref(goals))
            return _report_repair(job, quantization, repaired, qdq, script_arguments)
        result = render_report(job, Quantization, "report_quantization", quantization)
        device = _abi.Device(
            backend=backend_handle,
            statistics=native_options.statistics,
            calibration=method[0],
            percentile=method[1],
        )
        qdq_arguments = (_create_model, job, "pass_qdq", graph, byref(device))
        result._made = {"qdq": _try_create_artifact(job, "qdq", *qdq_arguments)} if qdq else {}
        return result
