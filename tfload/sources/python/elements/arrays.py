"""One value of an element as a NumPy array, without a change of meaning."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
STRING = np.dtype(object)
# TensorFlow adopts an array that starts at a multiple of this, and copies any other.
ALIGNMENT = 64
_WORTH_ALIGNING = 2**16


class SignatureMismatch(Exception):
    """A value is not what the signature says. The text continues a sentence whose subject is the field."""


def as_array(value: Any, pad: bool = False) -> Array:
    """Numbers keep their dtype, and text becomes an array of bytes objects. The result may share `value`'s memory."""
    try:
        array = np.asarray(value)
    except ValueError:
        if not pad or not isinstance(value, list | tuple):
            raise SignatureMismatch("is a list whose items differ in shape, which needs pad=True") from None
        return padded([as_array(item, pad) for item in value])
    if array.dtype.kind in "biufc" or array.dtype.name == "bfloat16":
        return array
    if array.dtype.kind in "USOT":
        # From the value, since NumPy's own strings drop trailing zero bytes and turn numbers into text.
        items = np.asarray(value, STRING)
        if all(isinstance(item, str | bytes) for item in items.flat):
            texts = [item.encode() if isinstance(item, str) else bytes(item) for item in items.flat]
            return np.array(texts, STRING).reshape(items.shape)
        if items.ndim and not isinstance(value, list | tuple):
            return as_array(items.tolist(), pad)
    what = "None" if value is None else f"a {type(value).__name__}"
    raise SignatureMismatch(f"is {what}, and not an array of numbers or one of strings")


def converted(array: Array, dtype: np.dtype[Any]) -> Array:
    """Floats may be rounded to fewer bits. Any other conversion has to keep every value."""
    if array.dtype == dtype:
        return array
    if not array.size:
        return np.empty(array.shape, dtype)
    if STRING not in (array.dtype, dtype) and (array.dtype.kind != "c" or dtype.kind == "c"):
        with np.errstate(all="ignore"):
            result = array.astype(dtype)
            if array.dtype.kind in "fc" and dtype.kind not in "biu":
                if np.array_equal(np.isinf(result), np.isinf(array)):
                    return result
            elif np.array_equal(result, array) and np.array_equal(result.astype(array.dtype), array):
                return result
    raise SignatureMismatch(f"holds {dtype_name(array.dtype)} values that {dtype_name(dtype)} cannot hold")


def dtype_name(dtype: np.dtype[Any]) -> str:
    return "string" if dtype == STRING else dtype.name


def empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    size = math.prod(shape) * dtype.itemsize
    if size < _WORTH_ALIGNING or dtype == STRING:
        return np.empty(shape, dtype)
    room = np.empty(size + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, room, -room.ctypes.data % ALIGNMENT)


def copied(array: Array) -> Array:
    if array.nbytes < _WORTH_ALIGNING:
        return array.copy()
    result = empty(array.shape, array.dtype)
    result[...] = array
    return result


def taken(array: Array, numbers: Array) -> Array:
    """`array[numbers]` for numbers that are in range, in memory that TensorFlow can use as it is."""
    # `take` would first copy all of any other.
    if not (array.flags.c_contiguous and array.flags.aligned) or array.dtype.kind in "OSU":
        return array[numbers]
    return array.take(numbers, 0, empty((len(numbers), *array.shape[1:]), array.dtype), "clip")


def padded(arrays: Sequence[Array]) -> Array:
    """The arrays as rows of one, each filled up with zeros or empty strings."""
    filled = [array for array in arrays if array.size] or arrays
    if len({(array.ndim, array.dtype == STRING) for array in filled}) > 1:
        raise SignatureMismatch("is a list whose items differ in rank or kind")
    shapes = [array.shape for array in arrays if array.ndim == filled[0].ndim]
    dtype = np.result_type(*{array.dtype for array in filled})
    result = empty((len(arrays), *map(max, zip(*shapes, strict=True))), dtype)
    result[...] = b"" if dtype == STRING else 0
    for row, array in enumerate(arrays):
        if array.size:
            result[row, ...][tuple(map(slice, array.shape))] = array
    return result


def size_of(array: Array) -> int:
    return array.nbytes + (sum(map(len, array.flat)) if array.dtype == STRING else 0)
