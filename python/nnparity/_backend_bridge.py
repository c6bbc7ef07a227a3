"""Opens a backend: a built-in one, a shared object, or a Python object wrapped in a vtable."""

from __future__ import annotations

import ctypes
import difflib
import itertools
import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _abi, _nodes, _tensors
from ._backend import Activation, Backend, Grid, KernelSetup, Weights
from ._errors import CallbackError, FileError, InvalidArgumentError
from ._job import Job
from ._library import lib
from ._nodes import get_value_name, read_node
from ._statistics import parse_calibration_method
from ._tensors import read_memory, write_memory
from ._types import decode, encode, encode_path, is_path

if TYPE_CHECKING:
    from ._types import Path

_METHODS = (
    "accepts",
    "fuses",
    "shares_scale",
    "choose_grid",
    "quantize_weights",
    "round_trip",
    "prepare",
)


def _read_qparams(pointer: Any) -> Grid | None:
    if not pointer or pointer.contents.count == 0:
        return None
    grid = pointer.contents
    bounds = (grid.lowest, grid.highest, grid.axis)
    if grid.count == 1:
        return Grid(grid.scales[0], grid.zero_points[0], *bounds)
    scales = read_memory(grid.scales, (grid.count,), "float32")
    return Grid(scales, read_memory(grid.zero_points, (grid.count,), "int32"), *bounds)


def _write_qparams(grid: Grid | None, target: _abi.Grid, channel_count: int, subject: str) -> None:
    if grid is None:
        return
    if not isinstance(grid, Grid):
        raise TypeError(f"the grid of {subject} must be a Grid or None, not {grid!r}")
    scales, zero_points = np.ravel(grid.scale), np.ravel(grid.zero_point)
    if not {scales.size, zero_points.size} <= {1, channel_count or 1}:
        raise CallbackError(
            f"the grid of {subject} has {scales.size} scales and {zero_points.size} zero points, "
            f"expected 1{f' or {channel_count}' if channel_count > 1 else ''}"
        )
    if max(scales.size, zero_points.size) > 1 and grid.axis not in (None, target.axis):
        raise CallbackError(
            f"the grid of {subject} has axis {grid.axis}, but per-channel scales must be on "
            f"axis {target.axis}"
        )
    integers = np.append(zero_points, [grid.lowest, grid.highest]).astype(np.float64)
    if not np.all((integers == np.rint(integers)) & (integers >= -(2**31)) & (integers < 2**31)):
        raise CallbackError(
            f"the zero point and bounds of the grid of {subject} must be 32-bit integers, got "
            f"zero_point={grid.zero_point}, lowest={grid.lowest} and highest={grid.highest}"
        )
    target.count = max(scales.size, zero_points.size)
    target.lowest, target.highest = int(grid.lowest), int(grid.highest)
    write_memory(target.scales, np.resize(scales, target.count), "float32")
    write_memory(target.zero_points, np.resize(zero_points, target.count), "int32")


class _Bridge:
    """The callbacks of nnpar_backend_ops."""

    def __init__(self, job: Job, backend: Backend) -> None:
        self._job = job
        self._backend = backend
        self._kernels: dict[int, Callable[..., Any]] = {}
        self._keys = itertools.count(1)

    def accepts(self, node: int, result: Any) -> None:
        result[0] = bool(self._backend.accepts(read_node(node)))

    def fuses(self, producer: int, consumer: int, result: Any) -> None:
        result[0] = bool(self._backend.fuses(read_node(producer), read_node(consumer)))

    def shares_scale(self, node: int, index: int, result: Any) -> None:
        result[0] = bool(self._backend.shares_scale(read_node(node), index))

    def choose_grid(self, pointer: Any, grid: Any) -> None:
        native = pointer.contents
        activation = Activation(
            name=get_value_name(native.value),
            bits=native.bits or None,
            lowest=native.lowest,
            highest=native.highest,
            channel_lowest=read_memory(native.channel_lowest, (native.channel_count,), "float32"),
            channel_highest=read_memory(native.channel_highest, (native.channel_count,), "float32"),
        )
        qparams = self._backend.choose_grid(activation)
        _write_qparams(qparams, grid.contents, native.channel_count, repr(activation.name))

    def quantize_weights(self, pointer: Any, grid: Any, values: Any) -> None:
        native = pointer.contents
        shape = _tensors.get_shape(native.tensor)
        weights = Weights(
            node=read_node(native.node),
            values=read_memory(values, shape, "float32"),
            axis=grid.contents.axis,
            bits=native.bits or None,
            input_grid=_read_qparams(native.input_grid),
            weight_grid=_read_qparams(native.weight_grid),
            is_bias=bool(native.weight_grid),
        )
        qparams = self._backend.quantize_weights(weights)
        subject = f"the {'bias' if weights.is_bias else 'weights'} for {weights.node.outputs[0]!r}"
        _write_qparams(qparams, grid.contents, native.channel_count, subject)
        write_memory(values, weights.values.reshape(shape), "float32")

    def round_trip(self, value: int, grid: Any, x: int, y: Any) -> None:
        name = get_value_name(value)
        result = self._backend.round_trip(name, _read_qparams(grid), _tensors.read_tensor(x))
        _, rounded = _tensors.to_dense_array(result, f"the result of round_trip for {name!r}")
        if rounded.shape != _tensors.get_shape(x):
            raise CallbackError(
                f"round_trip returned the shape {rounded.shape} for {name!r}, expected "
                f"{_tensors.get_shape(x)}"
            )
        write_memory(y, rounded, "float32")

    def prepare(self, pointer: Any, key: Any) -> None:
        native = pointer.contents
        node = read_node(native.node)
        setup = KernelSetup(
            node=node,
            constants=_nodes.read_inputs(native.node, native.constants),
            input_grids=[_read_qparams(native.input_grids[i]) for i in range(len(node.inputs))],
            output_grid=_read_qparams(native.output_grid),
        )
        kernel = self._backend.prepare(setup)
        if kernel is not None:
            key[0] = next(self._keys)
            self._kernels[key[0]] = kernel

    def run(self, key: int, _context: int, node: int, inputs: Any, outputs: Any) -> None:
        _nodes.compute_node(self._job, self._kernels[key], node, inputs, outputs)

    def release(self, _user: object, key: int) -> None:
        self._kernels.pop(key, None)


def _is_overridden(backend: Backend, method: str) -> bool:
    return getattr(getattr(backend, method), "__func__", None) is not getattr(Backend, method)


def _find_misnamed_methods(backend: Backend) -> Iterator[str]:
    """Yields a warning for each method that resembles a callback but is never called."""
    owner = type(backend).__name__
    inherited = [method for method in _METHODS if not _is_overridden(backend, method)]
    for name in dir(type(backend)):
        if name.startswith("_") or hasattr(Backend, name):
            continue
        if not callable(getattr(type(backend), name)):
            continue
        if name == "run" and "prepare" in inherited:  # the C vtable has one
            yield f"nnparity never calls {owner}.run; return each node's kernel from prepare()"
        for suggestion in difflib.get_close_matches(name, inherited, n=1, cutoff=0.85):
            yield f"nnparity never calls {owner}.{name}; did you mean {suggestion}?"


def _create_vtable(job: Job, backend: Backend) -> _abi.BackendOps:
    """Leaves inherited methods NULL, which the library distinguishes from a no-op callback."""
    calibration, percentile = parse_calibration_method(backend.calibration, backend.percentile)
    ops = _abi.BackendOps(
        name=encode(backend.name or type(backend).__name__),
        description=encode(backend.description),
        calibration=calibration,
        percentile=percentile,
    )
    job.warnings.extend(_find_misnamed_methods(backend))
    bridge = _Bridge(job, backend)
    for method in _METHODS:
        if _is_overridden(backend, method):
            job.attach_callback(ops, method, getattr(bridge, method))
    if _is_overridden(backend, "prepare"):
        job.attach_callback(ops, "run", bridge.run)
        job.attach_unguarded_callback(ops, "release", bridge.release)
    return ops


def _load_shared_object(path: str) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(path)
    except OSError as error:
        if "nnpar_" not in str(error):
            raise
    lib.share_symbols()  # only on demand, since it exports OpenBLAS's symbols too
    return ctypes.CDLL(path)


def _load_shared_vtable(path: Path) -> int:
    try:
        entry = _load_shared_object(os.path.abspath(path)).nnpar_backend_entry
    except (OSError, AttributeError) as error:
        raise FileError(
            f"cannot load the backend {error}; backend= expects a shared object that exports "
            "nnpar_backend_entry (see docs/backends.md)"
        ) from error
    entry.restype = ctypes.c_void_p
    ops = entry()
    if not ops:
        raise CallbackError(
            f"{os.fspath(path)}: nnpar_backend_entry() returned NULL; expected a pointer to "
            "nnpar_backend_ops"
        )
    return int(ops)


def open_backend(job: Job, backend: Backend | Path) -> int:
    if isinstance(backend, Backend):
        return job.create_object(
            "backend", "backend_new", ctypes.byref(_create_vtable(job, backend))
        )
    if not is_path(backend):
        raise TypeError(
            "backend= expects a name such as 'int8', an instance of nnparity.Backend, or the path "
            f"of a shared object, got {backend!r}"
        )
    if isinstance(backend, str) and not backend.endswith(".so") and os.sep not in backend:
        return job.create_object("backend", "backend_open", encode(backend))
    job.declare_inputs([encode_path(backend)])
    return job.create_object("backend", "backend_new", _load_shared_vtable(backend))


def require_calibration(backend: int, *data: object) -> None:
    if lib.backend_needs_calibration(backend) and all(source is None for source in data):
        raise InvalidArgumentError(
            f"the backend {decode(lib.backend_name(backend))!r} requires calibration: add calib= "
            "with real inputs, or statistics="
        )
