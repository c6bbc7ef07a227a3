"""Converts a target's tensors, in memory or in files, to library dumps."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from ctypes import byref, c_void_p
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from . import _abi, _tensors
from ._errors import InvalidArgumentError, NothingComparedError
from ._job import Job
from ._library import lib
from ._model import Model, get_output_names, load_graph
from ._types import decode, encode, encode_path, is_path, to_string_array

if TYPE_CHECKING:
    from ._types import NDArray, Path, Tensor


@dataclass
class NameMapping:
    """The options that map dumped tensor names to those of the model."""

    names: Mapping[str, str] | Path | None = None
    sidecars: Path | Iterable[Path] | None = None
    is_live: bool = False
    """A runner returns a subset of the tensors on each run, so missing names are expected."""

    def __post_init__(self) -> None:
        if isinstance(self.sidecars, Iterator):  # it is iterated once per dump
            self.sidecars = list(self.sidecars)


def _to_named_tensors(graph: int | None, tensors: Any, is_live: bool) -> Mapping[str, Any]:
    """Unnamed tensors are assigned to the model's outputs, in order."""
    if tensors is None or (isinstance(tensors, Mapping) and not tensors):
        raise NothingComparedError(
            f"the target returned {tensors!r} instead of tensors; expected an array, a list of "
            "arrays or a non-empty dict of arrays"
        )
    if isinstance(tensors, Mapping):
        return tensors
    if isinstance(tensors, Iterator):
        raise TypeError(
            "a target's tensors or dumps cannot be an iterator; pass a list, got "
            f"{type(tensors).__name__}"
        )
    tensor_list = tensors if isinstance(tensors, (list, tuple)) else [tensors]
    names = get_output_names(graph) if graph else []
    if len(tensor_list) != len(names):
        hint = (
            "a runner must run the model that it receives, which changes from call to call; "
            "pass the outputs of a fixed engine as against="
            if is_live
            else "pass one per output, or a dict by name"
        )
        raise InvalidArgumentError(
            f"the model has {len(names)} outputs, but got {len(tensor_list)} unnamed tensors; "
            f"{hint}"
        )
    return dict(zip(names, tensor_list))


def _map_names(job: Job, dump: int, names: Mapping[str, str], is_live: bool) -> None:
    """Skips missing keys, so that one map serves stages and runs with different tensors."""
    dump_names = set(_get_tensor_names(dump) or names)  # a converted model lists no tensors
    for dump_name, model_name in names.items():
        if dump_name in dump_names:
            job.call("dump_map_name", dump, encode(dump_name), encode(model_name))
    missing = [dump_name for dump_name in names if dump_name not in dump_names]
    if missing and not is_live:
        message = (
            f"the dump lacks {len(missing)} of the keys of names=, such as {missing[0]!r}; keys "
            "must be dump names, and values model names"
        )
        job.call("dump_add_warning", dump, encode(message))


def _get_tensor_names(dump: int) -> list[str]:
    return [decode(lib.dump_entry_at(dump, i).contents.name) for i in range(lib.dump_count(dump))]


def _is_model(source: Any) -> bool:
    return isinstance(source, Model) or hasattr(source, "SerializeToString")


def _open_converted_model(job: Job, source: Any) -> int:
    graphs = (c_void_p * 1)(load_graph(job, source))
    model = _abi.ConvertedModel(stage_count=1, graphs=graphs)
    return job.create_object("dump", "dump_open_converted", byref(model))


def open_dump(
    job: Job,
    graph: int | None,
    feed: int | None,
    source: Any,
    name_mapping: NameMapping,
    to_tensor: Callable[..., int] = _tensors.wrap_array,
    order: int | None = None,
) -> int:
    """`source` is a path, a model, or one dump's tensors. `to_tensor` converts an array. `order` is
    that of the SampleSet."""
    if callable(source):  # the callable may reuse its arrays
        source, to_tensor = source(), _tensors.copy_array
    if name_mapping.sidecars is not None and not is_path(source) and not _is_model(source):
        tensors, source = (
            _to_named_tensors(graph, source, name_mapping.is_live),
            job.create_temporary_path("tensors.npz"),
        )
        save_tensors(tensors, source)
    if is_path(source):
        sidecars = to_string_array(name_mapping.sidecars)
        options = _abi.DumpOptions(
            graph=graph, feed=feed, sidecars=sidecars, sidecar_count=len(sidecars), samples=order
        )
        dump = job.create_object("dump", "formats_open_dump", encode_path(source), byref(options))
    elif _is_model(source):
        dump = _open_converted_model(job, source)
    else:
        dump = job.create_object("dump", "dump_new", None)
        with job.scope():
            for name, array in _to_named_tensors(graph, source, name_mapping.is_live).items():
                tensor = to_tensor(job, array, f"the tensor {name!r}")
                job.call("dump_add_tensor", dump, encode(name), tensor)
    if isinstance(name_mapping.names, Mapping):
        _map_names(job, dump, name_mapping.names, name_mapping.is_live)
    elif name_mapping.names is not None:
        job.call("dump_load_names", dump, encode_path(name_mapping.names))
    return dump


def _is_dump(value: Any) -> bool:
    """Distinguishes a dump from a single tensor."""
    if isinstance(value, list):
        return bool(value) and _is_dump(value[0])
    return is_path(value) or isinstance(value, Mapping) or callable(value) or _is_model(value)


def _is_stage_mapping(graph: int, against: Any, name_mapping: NameMapping) -> bool:
    if not isinstance(against, Mapping) or not against:
        return False
    if any(map(_is_dump, against.values())):
        return True
    # A tuple under a model tensor's name is that tensor, as a module hook may return it.
    if any(lib.graph_find_value(graph, encode(label)) for label in against):
        return False
    if any(isinstance(source, tuple) for source in against.values()):
        return True
    # Plain arrays are either the output of each stage, or layers with vendor-specific names.
    if len(against) == 1 or name_mapping.names is not None or name_mapping.sidecars is not None:
        return False
    labeled = [lib.is_stage_label(encode(label)) for label in against]
    shapes = {tuple(getattr(source, "shape", ())) for source in against.values()}
    return any(labeled) and len(shapes) == 1


def split_stages(graph: int, against: Any, name_mapping: NameMapping) -> dict[str | None, Any]:
    """Returns the dumps of each stage by label. A dict whose values are dumps defines stages."""
    if not _is_stage_mapping(graph, against, name_mapping):
        return {os.fspath(against) if is_path(against) else None: against}
    for label, source in against.items():
        if is_path(source) and lib.graph_find_value(graph, encode(label)):
            raise InvalidArgumentError(
                f"a dict of paths defines stages, but {label!r} is a tensor of the model; pass its "
                "array, or the directory that contains the files"
            )
    return dict(against)


def guard_against_path_reuse(source: Any, paths: dict[str, object]) -> Any:
    """Files are read lazily, so two callables must not return one path."""
    token = object()

    def call_and_check_path() -> Any:
        dump = source()
        real_path = os.path.realpath(dump) if is_path(dump) else None
        if real_path and paths.setdefault(real_path, token) is not token:
            raise InvalidArgumentError(
                f"two functions returned {os.fspath(dump)} as their dump; return a distinct "
                "path from each, or the result of nnparity.load_tensors()"
            )
        return dump

    return call_and_check_path if callable(source) else source


def get_dump_list(graph: int, source: Any) -> list[Any]:
    """Returns the dump of each sample, or [] if `source` is not a list of dumps."""
    if not isinstance(source, list):
        return []
    if not source:
        raise InvalidArgumentError("the list of dumps is empty; against= expects at least 1 dump")
    is_outputs = not _is_dump(source[0]) and not isinstance(source[0], (list, tuple))
    return [] if is_outputs and lib.graph_output_count(graph) > 1 else source


def _read_tensors(job: Job, dump: int) -> dict[str, NDArray]:
    tensors = {}
    for index, name in enumerate(_get_tensor_names(dump)):
        with job.scope():
            tensor = job.create_object("tensor", "dump_read", dump, index)
            tensors[name] = _tensors.read_tensor(tensor)
    return tensors


def read_iterations(job: Job, path: Path) -> list[dict[str, NDArray]]:
    """Returns the tensors of each iteration, or [] unless a Polygraphy file has several."""
    with job.scope():
        iterations = job.create_object("iterations", "iterations_open", encode_path(path))
        return [
            _read_tensors(job, job.create_object("dump", "iterations_read", iterations, index))
            for index in range(lib.iterations_count(iterations))
        ]


def load_tensors(
    path: Path, *, sidecars: Path | Iterable[Path] | None = None
) -> dict[str, NDArray]:
    """Reads a dump in any format that `compare` accepts."""
    with Job({"threads": 1}) as job:
        dump = open_dump(job, None, None, os.fspath(path), NameMapping(sidecars=sidecars))
        return _read_tensors(job, dump)


def save_tensors(tensors: Mapping[str, Tensor], path: Path) -> None:
    """Atomically writes an .npz, an .npy (one tensor), or else a directory of .npy files."""
    with Job({"threads": 1}) as job:
        writer = job.create_object("dump_writer", "dump_writer_new", encode_path(path))
        for name, array in tensors.items():
            tensor = _tensors.wrap_array(job, array, f"the tensor {name!r}")
            job.call("dump_writer_add", writer, encode(name), tensor)
        job.call("dump_writer_commit", writer)
