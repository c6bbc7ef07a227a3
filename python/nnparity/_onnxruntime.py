"""ONNX Runtime as a target. It is imported on first use."""

from __future__ import annotations

import importlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _feeds
from ._errors import InvalidArgumentError, ModelRefusedError
from ._model import open_model_job, serialize_graph
from ._types import Options, reject_unused_options

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._model import ModelSource
    from ._types import Inputs, NDArray, Runner


def _require_providers(requested: Sequence[Any], available: Sequence[str], failure: str) -> None:
    """ONNX Runtime would fall back to the CPU, which would be reported as the device."""
    for provider in requested:
        name = provider if isinstance(provider, str) else provider[0]
        if name not in available:
            raise InvalidArgumentError(
                f"ONNX Runtime {failure} the provider {name!r}; providers= expects one of "
                f"{', '.join(available)}"
            )


def _run_session(
    model: bytes,
    inputs: Mapping[str, NDArray],
    providers: Sequence[Any] | None,
    optimize: bool,
    threads: int | None = None,
) -> dict[str, NDArray]:
    onnxruntime = importlib.import_module("onnxruntime")
    requested = [providers] if isinstance(providers, str) else providers or ["CPUExecutionProvider"]
    _require_providers(requested, onnxruntime.get_available_providers(), "lacks")
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads or 0
    if not optimize:
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, settings, providers=list(requested))
    _require_providers(requested, session.get_providers(), "could not start")
    session.disable_fallback()
    names = [output.name for output in session.get_outputs()]
    results = zip(names, session.run(names, dict(inputs)))
    return {name: result for name, result in results if hasattr(result, "dtype")}


def dump_onnxruntime(
    model: ModelSource,
    inputs: Inputs,
    *,
    providers: Sequence[Any] | None = None,
    optimize: bool = False,
    **options: Unpack[Options],
) -> dict[str, NDArray]:
    """Returns the output of every layer in ONNX Runtime, by name.

    Layers that are outputs cannot be fused. To test fusions too, use onnxruntime_runner().
    """
    reject_unused_options("nnparity's own runs", operators=options.get("operators"))
    with open_model_job(model, options) as (job, graph):
        feed = _feeds.new_feed(job, graph, inputs)
        _feeds.reject_unused_image_options(job)
        _feeds.require_inputs(feed)
        exposed = serialize_graph(job, job.create_object("graph", "pass_expose", graph, None, 0))
        input_arrays = _feeds.read_feed(graph, feed)
    return _run_session(exposed, input_arrays, providers, optimize, options.get("threads"))


def onnxruntime_runner(providers: Sequence[Any] | None = None, *, optimize: bool = True) -> Runner:
    """Returns a `runner` for compare() and reduce() that uses `providers`, or else the CPU."""

    def onnxruntime(model: bytes, inputs: dict[str, NDArray]) -> dict[str, NDArray]:
        try:
            return _run_session(model, inputs, providers, optimize)
        except Exception as error:
            if type(error).__module__.startswith("onnxruntime."):  # they share no base class
                raise ModelRefusedError(error) from error
            raise

    return onnxruntime
