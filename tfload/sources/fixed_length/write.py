"""`write_fixed_records`."""

import os
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tfload import atomic
from tfload.errors import DataError, LayoutError
from tfload.runtime.memory import MIB
from tfload.sources import compression
from tfload.sources.fixed_length import sidecar
from tfload.sources.fixed_length.layout import packed


def write_fixed_records(path: str | os.PathLike[str], arrays: Mapping[str, ArrayLike]) -> None:
    """Write one record for each row of `arrays`, and a sidecar from which `from_fixed_records` reads the layout.

    The fields follow one another in the dict's order, each with its array's dtype and byte order.

    >>> write_fixed_records("train.dat", {"x": np.zeros((100, 2), "float32"), "label": np.arange(100)})
    """
    path = os.path.expanduser(os.fspath(path))
    if not isinstance(arrays, Mapping) or not arrays:
        raise LayoutError(f'{path}: arrays must be a dict of at least one array, such as {{"x": x, "label": y}}.')
    if compression.by_name(path) or path.lower().endswith(".npy"):
        raise DataError(f"{path}: the file will hold plain records, not what its name says. Name it .dat or .bin.")
    columns = {name: _column(path, name, array) for name, array in arrays.items()}
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise DataError(f"{path}: the arrays differ in length: {lengths}. Give each one row for each record.")
    count = max(lengths.values())
    layout = packed((name, column.dtype, column.shape[1:]) for name, column in columns.items())
    record = np.dtype([(field.name, field.dtype, field.shape) for field in layout.fields])
    step = max(1, 4 * MIB // layout.record_bytes)
    try:
        # A crash between the two renames leaves a sidecar that does not match, which the reader refuses.
        with atomic.replacing_together(path, path + sidecar.SUFFIX) as (data, description):
            for start in range(0, count, step):
                block = np.empty(min(step, count - start), record)
                for name, column in columns.items():
                    block[name] = column[start : start + step]
                data.write(block.tobytes())
            description.write(sidecar.render(layout, count, data))
    except OSError as error:
        raise DataError(
            f"{path}: cannot be written ({error.strerror}). Check that its folder exists, is writable and has room."
        ) from error


def _column(path: str, name: str, array: ArrayLike) -> NDArray[np.generic]:
    try:
        column = np.asarray(array)
    except ValueError as error:
        raise LayoutError(f"{path}: the rows of {name!r} differ in shape. Pad them to one shape.") from error
    if column.ndim == 0:
        raise LayoutError(f"{path}: {name!r} is a single value. Give an array with one row for each record.")
    return column
