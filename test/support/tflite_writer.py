"""Writes small .tflite files with the flatbuffers package, independently of the importer."""

from dataclasses import dataclass, field

import flatbuffers
import numpy as np

TENSOR_TYPES = {
    "float32": 0, "float16": 1, "int32": 2, "uint8": 3, "int64": 4, "string": 5, "bool": 6,
    "int16": 7, "complex64": 8, "int8": 9, "int4": 17,
}  # fmt: skip
CUSTOM, COMPOSITE, COMPOSITE_OPTIONS = 32, 206, 21
VERSIONS = {130: 2}  # LiteRT has no version 1 of BROADCAST_TO


@dataclass(eq=False)
class Tensor:
    """`data` makes it a constant. `fields` adds or replaces fields of its table, by slot."""

    name: str
    shape: tuple
    dtype: str = "float32"
    data: np.ndarray | None = None
    scales: object = None
    zero_points: object = 0
    axis: int = 0
    fields: dict = field(default_factory=dict)


@dataclass
class Operator:
    """`code` is a string for a custom operator. `options` is the union's type and a table."""

    code: int | str
    inputs: list
    outputs: list
    options: tuple = (0, None)
    fields: dict = field(default_factory=dict)


def make_constant(name, data, **quantization):
    data = np.asarray(data)
    return Tensor(name, data.shape, data.dtype.name, data, **quantization)


def write_value(builder, value):
    """A dict is a table by slot, a list a vector of tables, and an array a vector of scalars."""
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        builder.Prep(16, value.nbytes)
        return builder.CreateNumpyVector(value.ravel())
    if isinstance(value, list):
        offsets = [write_value(builder, item) for item in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    return write_table(builder, {slot: item for slot, item in value.items() if item is not None})


def write_table(builder, table):
    """A Python int is an int32, a bool or np.int8 a byte, and an np.int64 eight bytes."""
    scalar_writers = {
        bool: builder.PrependBoolSlot,
        int: builder.PrependInt32Slot,
        float: builder.PrependFloat32Slot,
        np.int8: builder.PrependInt8Slot,
        np.int64: builder.PrependInt64Slot,
    }
    offsets = {
        slot: write_value(builder, item)
        for slot, item in table.items()
        if type(item) not in scalar_writers
    }
    builder.StartObject(max(table, default=0) + 1)
    for slot, item in table.items():
        if slot in offsets:
            builder.PrependUOffsetTRelativeSlot(slot, offsets[slot], 0)
        else:
            scalar_writers[type(item)](slot, item, None)
    return builder.EndObject()


def describe_tensor(tensor, buffers):
    shape = np.int32(tensor.shape).reshape(-1)
    table = {0: np.abs(shape), 1: np.int8(TENSOR_TYPES[tensor.dtype]), 3: tensor.name, 7: shape}
    if tensor.data is not None:
        table[2] = len(buffers)
        buffers.append({0: np.frombuffer(tensor.data.tobytes(), np.uint8)})
    if tensor.scales is not None:
        scales = np.float32(tensor.scales).reshape(-1)
        zero_points = np.full(scales.shape, tensor.zero_points, np.int64)
        table[4] = {2: scales, 3: zero_points, 6: tensor.axis}
    return table | tensor.fields


def describe_subgraph(operators, codes, buffers):
    """The inputs are the tensors that nothing defines, and the outputs those that nothing reads."""
    consumed = [tensor for op in operators for tensor in op.inputs if tensor]
    produced = [tensor for op in operators for tensor in op.outputs]
    tensors = list(dict.fromkeys(consumed + produced))
    is_variable_slot = 5
    inputs = [
        tensor
        for tensor in tensors
        if tensor.data is None and tensor not in produced and is_variable_slot not in tensor.fields
    ]

    def list_indices(items):
        return np.int32([tensors.index(tensor) if tensor else -1 for tensor in items])

    tables = []
    for op in operators:
        table = {0: len(codes), 1: list_indices(op.inputs), 2: list_indices(op.outputs)}
        tables.append(table | {3: np.int8(op.options[0]), 4: op.options[1]} | op.fields)
        code, name = (CUSTOM, op.code) if isinstance(op.code, str) else (op.code, None)
        codes.append({0: np.int8(min(code, 127)), 1: name, 2: VERSIONS.get(code), 3: code})
    return {
        0: [describe_tensor(tensor, buffers) for tensor in tensors],
        1: list_indices(inputs),
        2: list_indices([tensor for tensor in produced if tensor not in consumed]),
        3: tables,
    }


def describe_model(*subgraphs):
    """Each subgraph is a list of operators."""
    codes, buffers = [], [{}]
    tables = [describe_subgraph(operators, codes, buffers) for operators in subgraphs]
    return {0: 3, 1: codes, 2: tables, 4: buffers}


def serialize_model(model):
    builder = flatbuffers.Builder()
    builder.Finish(write_value(builder, model), b"TFL3")
    return bytes(builder.Output())


def make_composite(inputs, outputs, subgraph_index):
    fields = {
        11: np.int8(COMPOSITE_OPTIONS),
        12: {0: "test", 1: subgraph_index, 2: np.uint8([0, 0, 1])},
    }
    return Operator(COMPOSITE, inputs, outputs, fields=fields)
