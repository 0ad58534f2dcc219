"""What pandas has removed, or does otherwise."""

import contextlib
import importlib
import numbers
from collections.abc import Hashable
from typing import Any

import numpy as np


def append_rows(frame: Any, other: Any, *args: Any, **options: Any) -> Any:
    """`frame.append(other)`. What still has the method, such as an index, is left to it."""
    if hasattr(type(frame), "append"):
        return frame.append(other, *args, **options)
    pandas = importlib.import_module("pandas")
    options.update(zip(("ignore_index", "verify_integrity", "sort"), args, strict=False))
    if isinstance(frame, pandas.DataFrame) and isinstance(other, dict | pandas.Series):
        other = [other]
    parts = list(other) if isinstance(other, list | tuple) else [other]
    if isinstance(frame, pandas.DataFrame) and parts and not isinstance(parts[0], pandas.DataFrame):
        parts = [pandas.DataFrame(parts)]
    # An empty frame had no say in the types.
    if len(frame) == 0 and isinstance(frame, pandas.DataFrame):
        return pandas.concat([frame, *parts], **options).infer_objects()
    return pandas.concat([frame, *parts], **options)


class ix:
    """`frame.ix`: by label, and by position on an axis whose labels are not integers."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame

    def __getitem__(self, key: Any) -> Any:
        if self._is_by_position(key):
            return self._frame.iloc[key]
        return self._frame.loc[self._labels(key)]

    def __setitem__(self, key: Any, value: Any) -> None:
        if self._is_by_position(key):
            self._frame.iloc[key] = value
        else:
            self._frame.loc[self._labels(key)] = value

    def _is_by_position(self, key: Any) -> bool:
        keys = key if isinstance(key, tuple) else (key,)
        return all(map(_is_position, keys, self._frame.axes))

    def _labels(self, key: Any) -> Any:
        if not isinstance(key, tuple) or len(key) > self._frame.ndim:
            return key
        pairs = zip(key, self._frame.axes, strict=False)
        return tuple(axis[part] if _is_position(part, axis) else part for part, axis in pairs)


def _is_position(key: Any, axis: Any) -> bool:
    if axis.dtype.kind in "iuf" or axis.nlevels > 1:
        return False
    if isinstance(key, slice):
        parts = [end for end in (key.start, key.stop) if end is not None]
    else:
        parts = list(key) if hasattr(key, "__len__") and not isinstance(key, str) else [key]
    return bool(parts) and all(isinstance(part, numbers.Integral) and not isinstance(part, bool) for part in parts)


def writable(values: Any) -> Any:
    """What `frame.values` was: a NumPy array that can be changed. Any other value is returned as it is."""
    if isinstance(values, np.ndarray):
        return values if values.flags.writeable else values.copy(order="K")
    if type(values).__name__ in ("StringArray", "ArrowStringArray"):
        return np.array(values, object)
    return values


def columns(frame: Any) -> Any:
    """A frame to assign to as before pandas 3. Any other value is returned as it is.

    `frame["a"][rows] = value` has an effect, and `frame.loc[rows, "a"] = value` takes a value of any type.
    """
    if isinstance(frame, importlib.import_module("pandas").DataFrame):
        return _Columns(frame)
    return frame


class _Columns:
    def __init__(self, frame: Any) -> None:
        self._frame = frame

    def __getitem__(self, key: Any) -> Any:
        # A mask or a list selects a copy, as it always did.
        if isinstance(key, Hashable) and key in self._frame.columns:
            return _FrameColumn(self._frame, key)
        return self._frame[key]

    def __getattr__(self, name: str) -> Any:
        if name in ("loc", "iloc", "at", "iat"):
            return _FrameCells(self._frame, name)
        return self[name] if name in self._frame.columns else getattr(self._frame, name)


class _FrameCells:
    """A frame's `loc` or one of its kin. A column takes the type that a new value needs, as it used to."""

    def __init__(self, frame: Any, indexer: str) -> None:
        self._frame, self._indexer = frame, indexer

    def __getitem__(self, key: Any) -> Any:
        return getattr(self._frame, self._indexer)[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        frame = self._frame
        with contextlib.suppress(TypeError, ValueError):
            getattr(frame, self._indexer)[key] = value
            return
        places = importlib.import_module("pandas").Series(range(frame.shape[1]), frame.columns)
        if isinstance(key, tuple):
            places = getattr(places, self._indexer)[key[1]]
        kinds = {place: frame.dtypes.iloc[place].kind for place in map(int, np.atleast_1d(places))}
        for place in kinds:
            frame.isetitem(place, frame.iloc[:, place].astype(object))
        getattr(frame, self._indexer)[key] = value
        for place, kind in kinds.items():
            if kind != "O":
                frame.isetitem(place, frame.iloc[:, place].infer_objects())


class _FrameColumn:
    """A column, or one of its indexers such as `loc`, that assigns to its frame."""

    def __init__(self, frame: Any, name: Any, indexer: str = "") -> None:
        self._frame, self._name, self._indexer = frame, name, indexer

    def __getattr__(self, indexer: str) -> "_FrameColumn":
        return _FrameColumn(self._frame, self._name, indexer)

    def __getitem__(self, rows: Any) -> Any:
        return self._indexed(self._frame[self._name])[rows]

    def __setitem__(self, rows: Any, value: Any) -> None:
        series = self._frame[self._name].copy()
        try:
            self._indexed(series)[rows] = value
        except TypeError:  # A column used to take the type that the value needed.
            series = series.astype(object)
            self._indexed(series)[rows] = value
            series = series.infer_objects()
        self._frame[self._name] = series

    def _indexed(self, series: Any) -> Any:
        return getattr(series, self._indexer) if self._indexer else series
