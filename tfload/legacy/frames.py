"""Methods that pandas has removed."""

import importlib
import numbers
from typing import Any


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
