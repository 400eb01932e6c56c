"""Between numpy's arrays and the extension's bytes."""

import sys
from collections.abc import Mapping
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewright._errors import Error

_DTYPES: dict[str, Any] = {
    "bool": np.bool_,
    "i2": ml_dtypes.int2,
    "i4": ml_dtypes.int4,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "u2": ml_dtypes.uint2,
    "u4": ml_dtypes.uint4,
    "u8": np.uint8,
    "u16": np.uint16,
    "u32": np.uint32,
    "u64": np.uint64,
    "f4e2m1": ml_dtypes.float4_e2m1fn,
    "f8e4m3fn": ml_dtypes.float8_e4m3fn,
    "f8e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
    "f8e5m2": ml_dtypes.float8_e5m2,
    "f8e5m2fnuz": ml_dtypes.float8_e5m2fnuz,
    "f8e8m0": ml_dtypes.float8_e8m0fnu,
    "bf16": ml_dtypes.bfloat16,
    "f16": np.float16,
    "f32": np.float32,
    "f64": np.float64,
}
_NAMES = {np.dtype(dtype).name: name for name, dtype in _DTYPES.items()}

# The bits that types under a byte use. An array may hold anything in the others.
_MASKS = {"i2": 0x3, "u2": 0x3, "i4": 0xF, "u4": 0xF, "f4e2m1": 0xF}

Packed = tuple[str, tuple[int, ...], NDArray[np.uint8]]


def _from_python(name: str, array: NDArray[Any], dtype: str) -> NDArray[Any]:
    """Python's numbers have no type of their own, so they take the input's if they fit it."""
    with np.errstate(all="ignore"):
        converted = (array % 2**64 if array.dtype == object else array).astype(_DTYPES[dtype])
        is_float = "f" in dtype
        fits = np.isfinite(converted) == np.isfinite(array) if is_float else converted == array
    if not np.all(fits):
        raise Error(f'the input "{name}" holds {array[~fits].flat[0]}, which is no {dtype}')
    return converted


def pack(name: str, value: ArrayLike, declared: str | None) -> Packed:
    """Makes a feed row-major, in this machine's byte order."""
    if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
        from tilewright._torch.tensors import to_array

        value = to_array(name, value)
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise Error(f'the input "{name}" is not an array: {error}') from error
    is_python = isinstance(value, list | tuple | int | float) and not isinstance(value, np.generic)
    if declared and is_python and array.dtype.kind in "biuf":
        # numpy makes floats of integers that are partly beyond int64.
        is_huge = declared == "u64" and array.dtype.kind == "f" and np.isfinite(array).all()
        array = _from_python(name, np.array(value, object) if is_huge else array, declared)
    dtype = _NAMES.get(array.dtype.name)
    if dtype is None:
        raise Error(f'the input "{name}" is an array of {array.dtype}, which is not supported')
    data: NDArray[Any] = np.ascontiguousarray(array, _DTYPES[dtype]).reshape(-1).view(np.uint8)
    if dtype == "bool":
        data = np.minimum(data, 1)
    elif dtype in _MASKS:
        data = data & np.uint8(_MASKS[dtype])
    return dtype, array.shape, data


def unpack_all(tensors: Mapping[str, tuple[str, list[int], bytearray]]) -> dict[str, NDArray[Any]]:
    return {
        name: np.frombuffer(data, _DTYPES[dtype]).reshape(shape)
        for name, (dtype, shape, data) in tensors.items()
    }
