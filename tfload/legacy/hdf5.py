"""h5py for a Python 2 program, whose `str` was what h5py stores and returns as bytes today."""

from typing import Any

import h5py
import numpy as np

from tfload.legacy.strings import is_binary, text_or_bytes


def _decoded(data: Any) -> Any:
    if not isinstance(data, np.ndarray):
        return text_or_bytes(data)
    if data.dtype.kind == "S" and not is_binary(b"".join(data.flat[:100])):
        return np.char.decode(data, "utf-8", "surrogateescape")
    if data.dtype.kind == "O":
        return np.frompyfunc(text_or_bytes, 1, 1)(data)
    return data


def _encoded(data: Any) -> Any:
    """h5py has no type for an array of text."""
    strings = np.asarray(data) if isinstance(data, list | tuple) and data and _holds_text(data) else data
    if isinstance(strings, np.ndarray | np.str_) and strings.dtype.kind == "U":
        return np.char.encode(strings, "utf-8", "surrogateescape")
    return data


def _holds_text(items: Any) -> bool:
    while isinstance(items, list | tuple) and items:
        items = items[0]
    return isinstance(items, str)


class _TextAttributes(h5py.AttributeManager):  # type: ignore[misc]
    def __getitem__(self, name: str) -> Any:
        return _decoded(super().__getitem__(name))

    def create(self, name: str, data: Any, *arguments: Any, **keywords: Any) -> None:
        super().create(name, _encoded(data), *arguments, **keywords)


class _TextDataset(h5py.Dataset):  # type: ignore[misc]
    attrs = property(lambda self: _with_text(super().attrs))
    value = property(lambda self: self[()])

    def __getitem__(self, index: Any, *arguments: Any, **keywords: Any) -> Any:
        return _decoded(super().__getitem__(index, *arguments, **keywords))

    def __setitem__(self, index: Any, data: Any) -> None:
        super().__setitem__(index, _encoded(data))

    def __array__(self, *arguments: Any, **keywords: Any) -> Any:
        return _decoded(super().__array__(*arguments, **keywords))


class _TextGroup(h5py.Group):  # type: ignore[misc]
    attrs = property(lambda self: _with_text(super().attrs))

    def __getitem__(self, name: Any) -> Any:
        return _with_text(super().__getitem__(name))

    def get(self, *arguments: Any, **keywords: Any) -> Any:
        member = super().get(*arguments, **keywords)
        return _with_text(member) if type(member) in _WITH_TEXT else member

    def create_group(self, *arguments: Any, **keywords: Any) -> Any:
        return _with_text(super().create_group(*arguments, **keywords))

    def create_dataset(self, name: Any, shape: Any = None, dtype: Any = None, data: Any = None, **keywords: Any) -> Any:
        return _with_text(super().create_dataset(name, shape, dtype, _encoded(data), **keywords))


class HDF5File(_TextGroup, h5py.File):  # type: ignore[misc]
    """An `h5py.File` that takes text, and gives its strings as text unless they hold binary data."""


_WITH_TEXT = {h5py.AttributeManager: _TextAttributes, h5py.Dataset: _TextDataset, h5py.Group: _TextGroup}


def _with_text(member: Any) -> Any:
    member.__class__ = _WITH_TEXT.get(type(member), type(member))
    return member
