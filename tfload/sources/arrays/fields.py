"""One array of `from_arrays`, and how its rows are fetched."""

import abc
import itertools
import math
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.engine.budget import STRING_BYTES
from tfload.errors import OptionError
from tfload.sources.python.elements import arrays
from tfload.sources.python.elements.arrays import STRING, Array, SignatureMismatch


class ArrayField(abc.ABC):
    count: int
    # Of a block of rows. A field whose rows differ in length has their values, and then their lengths.
    specs: tuple[tf.TensorSpec, ...]
    row_bytes: int
    # What it holds beside the user's own array.
    resident_bytes = 0
    # If it is read by chunks, their rows.
    chunk_rows: int | None = None

    @abc.abstractmethod
    def take(self, numbers: Array) -> list[Array]:
        """The values for `specs`."""


def block_spec(shape: tuple[int, ...], dtype: np.dtype[Any]) -> tf.TensorSpec:
    return tf.TensorSpec([None, *shape], tf.string if dtype.kind in "OSU" else dtype.newbyteorder("="))


def for_tensorflow(rows: Array) -> Array:
    if rows.dtype.kind in "SU":
        return arrays.as_array(rows)
    return rows if rows.dtype.isnative else rows.astype(rows.dtype.newbyteorder("="))


class DenseField(ArrayField):
    def __init__(self, array: Array) -> None:
        self._array, self.count = array, len(array)
        self.specs = (block_spec(array.shape[1:], array.dtype),)
        item_bytes = array.itemsize + STRING_BYTES * (array.dtype.kind in "OSU")
        if array.dtype == STRING:
            self.resident_bytes = arrays.size_of(array) + STRING_BYTES * array.size
            item_bytes += int(np.percentile(np.fromiter(map(len, array.flat), int), 90)) if array.size else 0
        self.row_bytes = math.prod(array.shape[1:]) * item_bytes

    def take(self, numbers: Array) -> list[Array]:
        return [for_tensorflow(arrays.taken(self._array, numbers))]


class RaggedField(ArrayField):
    """Rows of different lengths, joined into one array."""

    def __init__(self, rows: list[Array]) -> None:
        self._lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        self._starts, self.count = np.cumsum(self._lengths) - self._lengths, len(rows)
        values = np.concatenate([row for row in rows if len(row)])
        self._values = DenseField(values)
        self.specs = (*self._values.specs, tf.TensorSpec([None], tf.int64))
        self.row_bytes = (self._values.row_bytes + 16) * math.ceil(self._lengths.mean()) + 8
        self.longest_bytes = self._values.row_bytes * int(self._lengths.max())
        self.resident_bytes = self._values.resident_bytes

    def take(self, numbers: Array) -> list[Array]:
        lengths = self._lengths[numbers]
        shifts = self._starts[numbers] - (np.cumsum(lengths) - lengths)
        return [*self._values.take(np.repeat(shifts, lengths) + np.arange(lengths.sum())), lengths]


def field_of(value: Any, name: str, pad: bool) -> ArrayField:
    """For anything that NumPy takes."""
    try:
        if (rows := _uneven_rows(value)) is None:
            return DenseField(_as_array(value))
    except SignatureMismatch as mismatch:
        kind = f" (its dtype is {value.dtype})" if hasattr(value, "dtype") else ""
        raise OptionError(f"{name} {mismatch}{kind}. Give numbers or text, with no gaps.") from None
    if not pad:
        lengths = sorted(set(map(len, rows)))
        raise OptionError(
            f"The rows of {name} have from {lengths[0]:,} to {lengths[-1]:,} values. Pass pad=True, or bucket=True."
        )
    if len({(row.shape[1:], row.dtype == STRING) for row in rows if len(row)}) > 1:
        raise OptionError(f"The rows of {name} differ in more than their length. Give them one kind and inner shape.")
    return RaggedField(rows)


def _as_array(value: Any) -> Array:
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise SignatureMismatch("has masked values")
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufcSU":
        array = np.asarray(value)
    else:
        array = arrays.as_array(value)
    if not array.ndim:
        raise SignatureMismatch("is a single value, and has no rows")
    return array


def _uneven_rows(value: Any) -> list[Array] | None:
    is_listed = isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == STRING and value.ndim == 1)
    if not is_listed or not all(isinstance(row, list | tuple | np.ndarray) for row in value):
        return None
    if all(len(first) == len(second) for first, second in itertools.pairwise(value)):
        return None
    return list(map(arrays.as_array, value))
