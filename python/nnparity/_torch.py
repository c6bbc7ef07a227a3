"""PyTorch as a target: the outputs of a module's layers, under the names of its ONNX export.

Neither exporter names tensors after modules, but both record the source module of each node: the
TorchScript exporter in the node's name, and the torch.export one in its metadata.
"""

from __future__ import annotations

import ast
import importlib
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any

from ._errors import InvalidArgumentError
from ._job import issue_warning
from ._model import Model
from ._tensors import as_array

if TYPE_CHECKING:
    from ._model import ModelSource
    from ._types import NDArray

_FOLDING_OP_TYPES = ("Conv", "ConvTranspose", "Gemm")  # exporters fold normalizations into these


@dataclass
class _Call:
    """One call of a module that called no other. Tensors are identified by their id()."""

    module: str
    source: int | None
    result: int
    array: NDArray


def _get_scope_name(module: str) -> str:
    """Returns the name from its last non-numeric component, like the TorchScript exporter."""
    parts = module.split(".")
    named = [index for index, part in enumerate(parts) if not part.isnumeric()]
    return ".".join(parts[named[-1] if named else 0 :])


class _Recorder:
    def __init__(self, torch: Any) -> None:
        self.calls: list[_Call] = []
        self.modules: dict[tuple[str, ...], str] = {}  # keyed by the path of scope names
        self._torch = torch
        self._stack: list[str] = []
        self._latest = ""
        self._references: list[object] = []  # prevents the reuse of id() values

    def record_entry(self, name: str, _module: object, _arguments: object) -> None:
        self._stack.append(_get_scope_name(name))
        self.modules[tuple(self._stack)] = self._latest = name

    def record_exit(
        self, name: str, _module: object, arguments: tuple[Any, ...], result: Any
    ) -> None:
        self._stack.pop()
        if name == self._latest and self._torch.is_tensor(result):
            self._references.append(result)
            source = id(arguments[0]) if arguments else None
            # Copy, since the next layer may operate in place.
            self.calls.append(_Call(name, source, id(result), as_array(result).copy()))


def _find_source_module(
    node: Any, modules: Mapping[tuple[str, ...], str]
) -> tuple[str | None, str]:
    """Returns the source module of `node`, and a key that distinguishes its calls."""
    for entry in getattr(node, "metadata_props", ()):
        if entry.key == "pkg.torch.onnx.name_scopes":
            scopes = ast.literal_eval(entry.value)
            return (scopes[-2] if len(scopes) > 1 else None), ""
    scope = node.name.split("/")[1:-1]
    path: tuple[str, ...] = ()
    for part in scope:
        path += (part if (*path, part) in modules else re.sub(r"_\d+$", "", part),)
    return modules.get(path), "/".join(scope)


def _find_last_nodes(
    graph: Any, modules: Mapping[tuple[str, ...], str]
) -> dict[str | None, list[Any]]:
    """Returns the last node of each call, by module."""
    compute_nodes = [node for node in graph.node if node.op_type != "Constant"]
    last_nodes = defaultdict(list)
    for (module, _), nodes in groupby(
        compute_nodes, lambda node: _find_source_module(node, modules)
    ):
        last_nodes[module].append(list(nodes)[-1])
    return dict(last_nodes)


def _name_calls(calls: list[_Call], last_nodes: dict[str | None, list[Any]]) -> dict[str, NDArray]:
    """Omits a module whose calls cannot be distinguished in the export."""
    calls_by_module = defaultdict(list)
    for call in calls:
        calls_by_module[call.module].append(call)
    nodes = {
        id(call): node
        for module, module_calls in calls_by_module.items()
        if len(module_calls) == len(last_nodes.get(module, ()))
        for call, node in zip(module_calls, last_nodes[module])
    }
    layers: dict[str, NDArray] = {}
    producers: dict[int | None, Any] = {}
    for call in calls:
        node = nodes.get(id(call))
        producer = producers.get(call.source)
        if (
            call.module not in last_nodes
            and producer is not None
            and producer.op_type in _FOLDING_OP_TYPES
        ):
            node = producer if layers[producer.output[0]].shape == call.array.shape else None
        producers[call.result] = node
        if node is not None:
            layers[node.output[0]] = call.array
    return layers


def _flatten_tensors(result: Any) -> list[Any]:
    if isinstance(result, Mapping):
        result = list(result.values())
    if isinstance(result, (tuple, list)):
        return [tensor for part in result for tensor in _flatten_tensors(part)]
    return [result] if hasattr(result, "detach") else []


def _record_calls(torch: Any, module: Any, inputs: Any) -> tuple[_Recorder, Any]:
    def to_tensor(value: Any) -> Any:
        if torch.is_tensor(value):
            return value.clone()  # the module may operate in place
        return torch.tensor(as_array(value).copy()) if hasattr(value, "__array__") else value

    recorder = _Recorder(torch)
    hooks = []
    try:
        for name, child in module.named_modules():
            if name:
                hooks.append(child.register_forward_pre_hook(partial(recorder.record_entry, name)))
                hooks.append(child.register_forward_hook(partial(recorder.record_exit, name)))
        with torch.no_grad():
            if isinstance(inputs, Mapping):
                return recorder, module(**{key: to_tensor(value) for key, value in inputs.items()})
            return recorder, module(
                *map(to_tensor, inputs if isinstance(inputs, tuple) else [inputs])
            )
    finally:
        for hook in hooks:
            hook.remove()


def dump_torch(module: Any, inputs: Any, model: ModelSource) -> dict[str, NDArray]:
    """The outputs of a torch.nn.Module and of its innermost modules, by their names in `model`.

    `model` is the module's ONNX export. `inputs` is a tensor or array, a tuple of them, or a dict
    of keyword arguments. Requires the torch and onnx packages.
    """
    if module.training:
        raise InvalidArgumentError(
            "the module is in training mode; expected module.training to be False, so call "
            "module.eval() first"
        )
    graph = Model(model).to_onnx().graph
    recorder, result = _record_calls(importlib.import_module("torch"), module, inputs)
    layers = _name_calls(recorder.calls, _find_last_nodes(graph, recorder.modules))
    outputs = _flatten_tensors(result)
    if recorder.calls and not layers:
        issue_warning(
            "the model's nodes do not name this module's submodules, so the dump has no inner "
            "layers; pass the model as torch.onnx.export() wrote it"
        )
    if len(outputs) == len(graph.output):
        layers.update((output.name, as_array(y)) for output, y in zip(graph.output, outputs))
    else:
        issue_warning(
            f"the module returns {len(outputs)} tensors and the model {len(graph.output)}, "
            "so they are omitted"
        )
    return layers
