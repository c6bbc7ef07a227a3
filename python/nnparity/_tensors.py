"""Converts between arrays and library tensors."""

from __future__ import annotations

from ctypes import Array, c_int64, memmove
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _abi
from ._job import Job
from ._library import lib

if TYPE_CHECKING:
    from ._types import NDArray

# NumPy lacks these dtypes, so arrays use the library's storage dtype.
_STORED_AS = {"bfloat16": "uint16", "int4": "int8", "uint4": "uint8"}
_DTYPE_NAMES = {number: name for name, number in _abi.DTYPES.items()}


def as_array(value: Any) -> NDArray:
    """Avoids a copy if the object allows it."""
    if hasattr(value, "detach") and hasattr(value, "is_quantized"):
        value = _to_plain_torch_tensor(value)
    return np.asarray(value)


def _to_plain_torch_tensor(tensor: Any) -> Any:
    tensor = tensor.detach().cpu()
    if tensor.is_quantized:
        return tensor.dequantize()
    is_unsupported_dtype = str(tensor.dtype).startswith(("torch.bfloat", "torch.float8"))
    return tensor.float() if is_unsupported_dtype else tensor


def to_dense_array(value: Any, description: str) -> tuple[int, NDArray]:
    """Returns the library dtype, and a contiguous and aligned array."""
    array = as_array(value)
    name = array.dtype.name
    if name not in _abi.DTYPES:
        if array.dtype.kind != "f" and not np.can_cast(array.dtype, np.float32):
            raise TypeError(
                f"{description} must be an array of real numbers; this {type(value).__name__} has "
                f"the dtype {array.dtype}"
            )
        name = "float64" if array.dtype.itemsize > 4 else "float32"
    dtype = array.dtype if name == "bfloat16" else np.dtype(_STORED_AS.get(name, name))
    return _abi.DTYPES[name], np.require(array, dtype, ["C", "A"])


def to_dims_array(shape: Any) -> Array[c_int64]:
    return (c_int64 * len(shape))(*shape)


def wrap_array(job: Job, value: Any, description: str) -> int:
    """Creates a tensor that shares the array's memory, which the job keeps alive."""
    dtype, array = to_dense_array(value, description)
    job.keep_alive(array)
    layout = (dtype, array.ndim, to_dims_array(array.shape), array.ctypes.data)
    return job.create_object("tensor", "tensor_wrap", *layout, None, None)


def copy_array(job: Job, value: Any, description: str) -> int:
    """For callback results, whose arrays may be reused and must not accumulate in the job."""
    dtype, array = to_dense_array(value, description)
    layout = (dtype, array.ndim, to_dims_array(array.shape), array.ctypes.data)
    return job.create_object("tensor", "tensor_new", *layout)


def get_shape(tensor: int) -> tuple[int, ...]:
    rank = lib.tensor_rank(tensor)
    return tuple(lib.tensor_dims(tensor)[:rank]) if rank else ()


def read_memory(address: Any, shape: tuple[int, ...], dtype: str) -> NDArray:
    array = np.empty(shape, dtype)
    if array.size:
        memmove(array.ctypes.data, address, array.nbytes)
    return array


def write_memory(address: Any, array: NDArray, dtype: str) -> None:
    source = np.require(array, dtype, ["C", "A"])
    if source.size:
        memmove(address, source.ctypes.data, source.nbytes)


def read_tensor(tensor: int) -> NDArray:
    """Returns a copy that the caller owns. bfloat16 is converted to float32."""
    name = _DTYPE_NAMES[lib.tensor_dtype(tensor)]
    array = read_memory(lib.tensor_data(tensor), get_shape(tensor), _STORED_AS.get(name, name))
    if name == "bfloat16":
        return np.asarray(array.astype(np.uint32) << np.uint32(16)).view(np.float32)
    return array
