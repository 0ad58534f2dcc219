"""From what the user gave `from_arrays` to nested fields."""

import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.engine.options import Options
from tfload.errors import DataError, OptionError
from tfload.sources.arrays.fields import ArrayField, field_of
from tfload.sources.arrays.hdf5 import hdf5_field
from tfload.sources.python.elements.signature import tuple_like

# A list of so few arrays of one length is more likely a model's inputs than examples.
_MOST_INPUTS = 8


def fields_of(arrays: Any, options: Options) -> Any:
    """Tuples and dicts, with an ArrayField for each array."""
    if isinstance(arrays, str | bytes | os.PathLike):
        raise OptionError(f"{arrays!r} is a name, and no array. Open it with np.load or h5py.File, and give that.")
    named: dict[str, Any] = {}
    names = _named(arrays, "arrays", named)
    _check_lengths(named)
    return tf.nest.map_structure(lambda name: _field(named[name], name, options), names)


def _is_a(value: Any, module: str, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def _named(value: Any, name: str, named: dict[str, Any]) -> Any:
    """The structure, with a name in place of each array, which `named` gets."""
    if (isinstance(value, np.ndarray) or _is_a(value, "h5py", "Dataset")) and value.dtype.names:
        value = {key: value[key] for key in value.dtype.names}
    is_frame = _is_a(value, "pandas", "DataFrame")
    if is_frame and not value.columns.is_unique:
        raise OptionError(f"{name} has several columns of one name. Rename them.")
    if is_frame or isinstance(value, Mapping):
        structure: Any = {str(key): _named(part, f"{name}[{key!r}]", named) for key, part in value.items()}
    elif isinstance(value, tuple):
        structure = tuple_like(value, [_named(part, f"{name}[{at}]", named) for at, part in enumerate(value)])
    else:
        named[name] = _plain(value, name)
        return name
    if not structure:
        raise OptionError(f"{name} is empty. Give arrays.")
    return structure


def _plain(value: Any, name: str) -> Any:
    if _is_a(value, "pandas", "Series"):
        return _of_series(value)
    if isinstance(value, tf.RaggedTensor):
        return list(value.numpy())
    if isinstance(value, tf.SparseTensor) or hasattr(value, "nnz"):
        raise OptionError(f"{name} is sparse. Make it dense, or give its batches to tfload.from_sequence.")
    if isinstance(value, list) and 0 < len(value) <= _MOST_INPUTS:
        lengths = {tuple(getattr(item, "shape", ()))[:1] for item in value}
        if len(lengths) == 1 and lengths != {()}:
            raise OptionError(
                f"{name} is a list of {len(value)} arrays of one length, which could be inputs or examples. "
                "Give a tuple for inputs, or np.stack for examples."
            )
    return value


def _of_series(series: Any) -> Any:
    """A gap is NaN among numbers, and empty among text."""
    if series.dtype.name == "category":
        series = series.astype(object).infer_objects()
    if series.dtype.kind in "biuf":
        if isinstance(series.dtype, np.dtype):
            return series.to_numpy()
        return series.to_numpy(float, na_value=np.nan) if series.hasnans else series.to_numpy(series.dtype.numpy_dtype)
    is_text = series.dtype.kind in "OU" and all(isinstance(item, str) for item in series.dropna())
    return series.to_numpy(object, na_value="") if is_text else series.to_numpy()


def _check_lengths(named: dict[str, Any]) -> None:
    lengths = {}
    for name, value in named.items():
        if _is_a(value, "h5py", "Dataset") and not value.id.valid:
            raise DataError(f"{name}: its HDF5 file is closed. Keep it open.")
        try:
            lengths[name] = len(value)
        except TypeError:
            raise OptionError(f"{name} is a single {type(value).__name__}, and has no rows. Leave it out.") from None
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name} has {length:,}" for name, length in lengths.items())
        raise DataError(f"The arrays need as many rows each, and {listed}. Give those that belong together.")
    if not any(lengths.values()):
        raise DataError("The arrays have no rows. Check that the data was loaded.")


def _field(value: Any, name: str, options: Options) -> ArrayField:
    if _is_a(value, "h5py", "Dataset"):
        return hdf5_field(value, name, options)
    return field_of(value, name, options.pad)
