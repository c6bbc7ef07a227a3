"""Exposes graph nodes to Python, and runs Python functions as operators."""

from __future__ import annotations

from collections.abc import Callable
from ctypes import byref, c_size_t, string_at
from dataclasses import dataclass
from functools import partial
from typing import Any

from . import _abi, _tensors
from ._errors import CallbackError
from ._job import Job
from ._library import lib
from ._types import decode, encode


@dataclass(frozen=True, eq=False)
class Node:
    """A node of the model. An omitted input or output has the name ""."""

    name: str
    op_type: str
    domain: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]
    """Numbers, strings, lists of them, and arrays. A subgraph is None."""
    constant_shapes: dict[str, tuple[int, ...]]
    """The inputs that are initializers."""


def list_members(owner: int, kind: str) -> list[int]:
    """Returns nnpar_`kind`() for each index, as in list_members(node, "node_input")."""
    count = getattr(lib, f"{kind}_count")(owner)
    return [getattr(lib, kind)(owner, index) for index in range(count)]


def get_value_name(value: int | None) -> str:
    return decode(lib.value_name(value)) if value else ""


def _read_attribute_string(attribute: int, index: int) -> str:
    length = c_size_t()
    address = lib.attribute_string(attribute, index, byref(length))
    return decode(string_at(address, length.value))


def _read_attribute_value(attribute: int) -> Any:
    kind = lib.attribute_kind(attribute)
    indices = range(lib.attribute_count(attribute))
    if kind in (_abi.ATTRIBUTE_INT, _abi.ATTRIBUTE_INTS):
        values = [lib.attribute_ints(attribute)[i] for i in indices]
    elif kind in (_abi.ATTRIBUTE_FLOAT, _abi.ATTRIBUTE_FLOATS):
        values = [lib.attribute_floats(attribute)[i] for i in indices]
    elif kind in (_abi.ATTRIBUTE_STRING, _abi.ATTRIBUTE_STRINGS):
        values = [_read_attribute_string(attribute, i) for i in indices]
    else:
        tensor = lib.attribute_tensor(attribute)
        return _tensors.read_tensor(tensor) if tensor else None
    is_single = kind in (_abi.ATTRIBUTE_INT, _abi.ATTRIBUTE_FLOAT, _abi.ATTRIBUTE_STRING)
    return values[0] if is_single else values


def read_node(node: int) -> Node:
    inputs = list_members(node, "node_input")
    constants = {get_value_name(value): lib.value_initializer(value) for value in inputs if value}
    return Node(
        name=decode(lib.node_name(node)),
        op_type=decode(lib.node_op_type(node)),
        domain=decode(lib.node_domain(node)),
        inputs=tuple(map(get_value_name, inputs)),
        outputs=tuple(map(get_value_name, list_members(node, "node_output"))),
        attributes={
            decode(lib.attribute_name(attribute)): _read_attribute_value(attribute)
            for attribute in list_members(node, "node_attribute")
        },
        constant_shapes={
            name: _tensors.get_shape(tensor) for name, tensor in constants.items() if tensor
        },
    )


def read_inputs(node: int, tensors: Any) -> list[Any]:
    """Returns an array, or None, for each input of the node."""
    handles = [tensors[index] for index in range(lib.node_input_count(node))]
    return [_tensors.read_tensor(tensor) if tensor else None for tensor in handles]


def compute_node(
    job: Job, function: Callable[..., Any], node: int, inputs: Any, outputs: Any
) -> None:
    """Calls `function` with the node's inputs, and stores its results in `outputs`."""
    returned = function(*read_inputs(node, inputs))
    results = returned if isinstance(returned, (tuple, list)) else [returned]
    values = list_members(node, "node_output")
    if len(results) != len(values):
        raise CallbackError(
            f"the function for the {decode(lib.node_op_type(node))} that produces "
            f"{get_value_name(values[0])!r} returned {len(results)} arrays, expected {len(values)}"
        )
    for index, value in enumerate(values):
        if value:
            tensor = _tensors.copy_array(
                job, results[index], f"the result for {get_value_name(value)!r}"
            )
            outputs[index] = lib.tensor_retain(tensor)


def _run_operator(
    job: Job, function: Callable[..., Any], _context: int, node: int, inputs: Any, outputs: Any
) -> None:
    compute_node(job, partial(function, read_node(node)), node, inputs, outputs)


def add_operators(job: Job) -> None:
    for name, function in (job.options.get("operators") or {}).items():
        domain, _, op_type = name.rpartition("::")
        operator = _abi.Operator(domain=encode(domain), op_type=encode(op_type))
        job.attach_callback(operator, "run", partial(_run_operator, job, function))
        job.call("context_add_operator", byref(operator))
