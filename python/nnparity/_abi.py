"""The constants and structs of the public headers. test/python/test_abi.py holds them to those."""

from __future__ import annotations

from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_char_p,
    c_double,
    c_float,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint,
    c_uint64,
    c_void_p,
    sizeof,
)
from typing import Any

# Each is NNPAR_ and its name in C. In a table, the key is the word that Python's callers use.
VERSION = "1.0.0"
VERSION_NUMBER = 1000000
MAX_RANK = 16

OK = 0
INVALID_ARGUMENT = 1
IO_ERROR = 2
MALFORMED = 3
UNSUPPORTED = 4
OVER_LIMIT = 5
OUT_OF_MEMORY = 6
CANCELLED = 7
CALLBACK_FAILED = 8
NOTHING_COMPARED = 9
FILE_CONFLICT = 10

FILE_INPUT = 0

TIER_FAST = 0
TIER_EXACT = 1

CHANNELS_FIRST = 0
CHANNELS_LAST = 1

ATTRIBUTE_FLOAT = 1
ATTRIBUTE_INT = 2
ATTRIBUTE_STRING = 3
ATTRIBUTE_TENSOR = 4
ATTRIBUTE_FLOATS = 6
ATTRIBUTE_INTS = 7
ATTRIBUTE_STRINGS = 8

REPORT_JSON = 1
REPORT_FULL = 2
REPORT_HTML = 8
REPORT_JUNIT = 16
REPORT_NO_DATA = 32
REPORT_INPUT_DATA = 64

CONVERT_FOLD = 1
CONVERT_LAYOUT = 2
CONVERT_EXPOSE_ALL = 4
CONVERT_REMAINDER = 8
CONVERT_APPROXIMATE = 16

EQUIVALENT = 0

CALIBRATION_DEFAULT = 0
CALIBRATION_MIN_MAX = 1
CALIBRATION_PERCENTILE = 2
CALIBRATION_MSE = 3

DTYPES = {
    "float32": 1,
    "uint8": 2,
    "int8": 3,
    "uint16": 4,
    "int16": 5,
    "int32": 6,
    "int64": 7,
    "bool": 9,
    "float16": 10,
    "float64": 11,
    "uint32": 12,
    "uint64": 13,
    "bfloat16": 16,
    "uint4": 21,
    "int4": 22,
}
LIMITS = {
    "memory": 0,
    "elements": 1,
    "rank": 2,
    "nesting": 3,
    "nodes": 4,
    "loop_trips": 5,
    "decompressed": 6,
    "pixels": 7,
}
SCRIPTS = {"hailo": 0, "tidl": 1}


class Struct(Structure):
    """Zeroed, and with its size set. The subclass FooBar is the struct nnpar_foo_bar."""

    def __init__(self, **fields: Any) -> None:
        super().__init__(size=sizeof(type(self)), **fields)


def _sized(**fields: Any) -> list[tuple[str, Any]]:
    return [("size", c_size_t), *fields.items()]


def _callback(*arguments: Any, result: Any = c_int) -> Any:
    """The type of a callback that takes the user's pointer and then these."""
    return CFUNCTYPE(result, c_void_p, *arguments)


_Pointers = POINTER(c_void_p)
_Strings = POINTER(c_char_p)
_Floats = POINTER(c_float)


class Callbacks(Struct):
    _fields_ = _sized(
        user=c_void_p,
        log=_callback(c_char_p, result=None),
        progress=_callback(c_char_p, c_size_t, c_size_t, result=None),
        cancel=_callback(),
    )


class Operator(Struct):
    _fields_ = _sized(
        user=c_void_p,
        domain=c_char_p,
        op_type=c_char_p,
        run=_callback(c_void_p, c_void_p, _Pointers, _Pointers),
        destroy=_callback(result=None),
    )


class InputSpec(Struct):
    _fields_ = _sized(name=c_char_p, dtype=c_int, rank=c_int, dims=c_int64 * MAX_RANK)


class PictureOptions(Struct):
    _fields_ = _sized(mean=c_double * 3, std=c_double * 3, most_pixels=c_uint64, bgr=c_int)


class DumpEntry(Struct):
    _fields_ = _sized(
        name=c_char_p, dtype=c_int, rank=c_size_t, dims=c_int64 * MAX_RANK, sign_unknown=c_int
    )


class DumpOptions(Struct):
    _fields_ = _sized(graph=c_void_p, feed=c_void_p, sidecar_count=c_size_t, sidecars=_Strings)


class SessionOptions(Struct):
    _fields_ = _sized(
        tier=c_int,
        results=_Strings,
        result_count=c_size_t,
        observe=_callback(c_void_p, c_void_p),
        wants=_callback(c_void_p),
        user=c_void_p,
    )


class CompareOptions(Struct):
    _fields_ = _sized(tier=c_int, seconds=c_double, keep_pictures=c_int)


class Sample(Struct):
    _fields_ = _sized(feed=c_void_p, dump=c_void_p, name=c_char_p, stage=c_char_p)


class ReplayRequest(Struct):
    _fields_ = _sized(
        proving_sample=c_size_t, tried_sample=c_size_t, message=c_void_p, message_size=c_size_t
    )


class Runner(Struct):
    _fields_ = _sized(
        user=c_void_p,
        name=c_char_p,
        run=_callback(c_void_p, c_void_p, c_void_p, _Pointers),
        destroy=_callback(result=None),
    )


class ReduceOptions(Struct):
    _fields_ = _sized(tier=c_int, seconds=c_double, may_keep_data=c_int)


class CheckOptions(Struct):
    _fields_ = _sized(denied=_Strings, denied_count=c_size_t)


class ConvertOptions(Struct):
    _fields_ = _sized(
        flags=c_uint,
        layout=c_int,
        tier=c_int,
        starts=_Strings,
        start_count=c_size_t,
        ends=_Strings,
        end_count=c_size_t,
        exposed=_Strings,
        exposed_count=c_size_t,
        fixes=c_void_p,
        fix_count=c_size_t,
        profile=c_void_p,
    )


class SampleSource(Struct):
    _fields_ = _sized(user=c_void_p, count=c_size_t, load=_callback(c_void_p, c_size_t, c_void_p))


class TensorStatistics(Struct):
    _fields_ = _sized(
        sample_count=c_uint64,
        finite_count=c_uint64,
        nonfinite_count=c_uint64,
        lowest=c_double,
        highest=c_double,
        axis=c_int,
        channel_count=c_size_t,
        channel_lowest=_Floats,
        channel_highest=_Floats,
    )


class Grid(Struct):
    _fields_ = _sized(
        count=c_size_t,
        lowest=c_int32,
        highest=c_int32,
        scales=_Floats,
        zero_points=POINTER(c_int32),
        axis=c_int,
    )


class Activation(Struct):
    _fields_ = _sized(
        value=c_void_p,
        bits=c_int,
        lowest=c_double,
        highest=c_double,
        channel_count=c_size_t,
        channel_lowest=_Floats,
        channel_highest=_Floats,
    )


class Weights(Struct):
    _fields_ = _sized(
        node=c_void_p,
        tensor=c_void_p,
        bits=c_int,
        channel_count=c_size_t,
        input_grid=POINTER(Grid),
        weight_grid=POINTER(Grid),
    )


class KernelSetup(Struct):
    _fields_ = _sized(
        node=c_void_p,
        constants=_Pointers,
        input_grids=POINTER(POINTER(Grid)),
        output_grid=POINTER(Grid),
    )


class BackendOps(Struct):
    _fields_ = _sized(
        user=c_void_p,
        destroy=_callback(result=None),
        name=c_char_p,
        description=c_char_p,
        calibration=c_int,
        percentile=c_double,
        accepts=_callback(c_void_p, POINTER(c_int)),
        fuses=_callback(c_void_p, c_void_p, POINTER(c_int)),
        shares_scale=_callback(c_void_p, c_size_t, POINTER(c_int)),
        choose_grid=_callback(POINTER(Activation), POINTER(Grid)),
        quantize_weights=_callback(POINTER(Weights), POINTER(Grid), _Floats),
        round_trip=_callback(c_void_p, POINTER(Grid), c_void_p, _Floats),
        prepare=_callback(POINTER(KernelSetup), _Pointers),
        run=_callback(c_void_p, c_void_p, c_void_p, _Pointers, _Pointers),
        release=_callback(c_void_p, result=None),
    )


class Device(Struct):
    _fields_ = _sized(backend=c_void_p, statistics=c_void_p, calibration=c_int, percentile=c_double)


class QuantizeOptions(Struct):
    _fields_ = _sized(
        calibration=c_int,
        percentile=c_double,
        test_samples=POINTER(SampleSource),
        statistics=c_void_p,
        keep_pictures=c_int,
    )


class RepairOptions(Struct):
    _fields_ = _sized(
        calibration=c_int,
        percentile=c_double,
        goal_agreement=c_double,
        goal_db=c_double,
        test_samples=POINTER(SampleSource),
    )
