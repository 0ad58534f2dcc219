"""What the bytes of one record mean, from any of the ways in which a user may say it."""

import collections
import dataclasses
import math
import numbers
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tfload.errors import LayoutError

EXAMPLE = '"x:float32[2],label:float32[1]"'
_UNNAMED = "value"
_MOST_BYTES = 2**31 - 1
_SIZES = {"b": (1,), "i": (1, 2, 4, 8), "u": (1, 2, 4, 8), "f": (2, 4, 8), "c": (8, 16)}
_FIELD = re.compile(r"\s*(?:([^:\[\]]+?)\s*:)?\s*([<>=|]?\w+)\s*(?:\[([\d\s,]*)\])?\s*")
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^\[]*\])")


@dataclasses.dataclass(frozen=True)
class Field:
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    offset: int

    @property
    def size(self) -> int:
        return self.dtype.itemsize * math.prod(self.shape)

    def __str__(self) -> str:
        plain = self.dtype.isnative and self.dtype.kind != "S"
        shape = f"[{','.join(map(str, self.shape))}]" if self.shape else ""
        return f"{self.name}:{self.dtype.name if plain else self.dtype.str}{shape}"


@dataclasses.dataclass(frozen=True)
class Layout:
    fields: tuple[Field, ...]
    record_bytes: int
    # Given as a bare size: `parse` gets the record as a string.
    opaque: bool = False
    # Fields that are labels of another kind, and so never features.
    labels: tuple[str, ...] = ()
    # Fields stored one colour plane after another, which are served with the channels last.
    planar: tuple[str, ...] = ()
    # The bytes with which every record starts.
    marker: bytes = b""

    def __post_init__(self) -> None:
        if not self.fields:
            raise LayoutError(f"The layout has no fields. Give at least one, such as {EXAMPLE}.")
        if not 0 < self.record_bytes <= _MOST_BYTES:
            raise LayoutError(
                f"The layout's record has {self.record_bytes:,} bytes. It must have 1 to {_MOST_BYTES:,}."
            )
        for name, count in collections.Counter(self.names).items():
            if count > 1:
                raise LayoutError(f"The layout has two fields named {name!r}. Rename one.")

    @property
    def names(self) -> list[str]:
        return [field.name for field in self.fields]

    def __str__(self) -> str:
        return ",".join(map(str, self.fields))


def parse_layout(layout: object) -> Layout:
    """A Layout from a size, text such as "x:float32[2]", a dict, a (type, shape) pair or a NumPy dtype."""
    if isinstance(layout, str) and layout.strip().isdecimal():
        layout = int(layout)
    if isinstance(layout, numbers.Integral) and not isinstance(layout, bool):
        return dataclasses.replace(packed([(_UNNAMED, "uint8", int(layout))]), opaque=True)
    if isinstance(layout, str):
        return packed(_text_field(text, layout) for text in _COMMA_OUTSIDE_BRACKETS.split(layout))
    if isinstance(layout, Mapping) and not {"names", "formats"} <= layout.keys():
        return packed(_dict_field(name, value) for name, value in layout.items())
    if isinstance(layout, tuple) and len(layout) == 2:
        return packed([_dict_field(_UNNAMED, layout)])
    return from_dtype(_dtype(layout, "The layout"))


def from_dtype(dtype: np.dtype[Any], shape: tuple[int, ...] = ()) -> Layout:
    """The layout of one row, of the given shape, of an array."""
    if dtype.fields is None:
        return packed([(_UNNAMED, dtype, shape)])
    if shape:
        raise LayoutError(
            f"A record that is an array {shape} of structs cannot be read. Reshape the data to one struct a record."
        )
    members = ((name, *dtype.fields[name][:2]) for name in dtype.names or ())
    return Layout(tuple(_field(name, kind, (), offset) for name, kind, offset in members), dtype.itemsize)


def packed(entries: Iterable[tuple[object, object, object]]) -> Layout:
    """Fields of (name, type, shape), one after another with no padding."""
    fields, offset = [], 0
    for name, kind, shape in entries:
        fields.append(_field(name, kind, shape, offset))
        offset += fields[-1].size
    return Layout(tuple(fields), offset)


def _text_field(text: str, layout: str) -> tuple[object, object, object]:
    match = _FIELD.fullmatch(text)
    counts = match[3].split(",") if match and match[3] is not None else []
    if not match or not all(count.strip().isdecimal() for count in counts):
        raise LayoutError(f"In the layout {layout!r}, {text!r} is not a field. Write fields as in {EXAMPLE}.")
    return match[1] or _UNNAMED, match[2], tuple(map(int, counts))


def _dict_field(name: object, value: object) -> tuple[object, object, object]:
    if isinstance(value, tuple | list) and len(value) == 2:
        return name, value[0], value[1]
    return name, value, ()


def _dtype(kind: Any, place: str) -> np.dtype[Any]:
    if isinstance(kind, str) and (bare := kind.lstrip("<>=|")) in ("float", "int", "uint"):
        raise LayoutError(
            f'{place} has the type {kind!r}, which is 32 bits in C and 64 in NumPy. Say "{bare}32" or "{bare}64".'
        )
    try:
        if isinstance(kind, str) and kind[:1] in ("<", ">") and kind[1:] in np.sctypeDict:
            return np.dtype(kind[1:]).newbyteorder("<" if kind[0] == "<" else ">")
        if kind is not None:
            return np.dtype(getattr(kind, "as_numpy_dtype", kind))
    except (TypeError, ValueError, SyntaxError):
        pass
    raise LayoutError(
        f'{place} has the unknown type {kind!r}. Use a NumPy type such as "uint8", "float32" or, '
        f'for big-endian, ">int32"; a whole layout looks like {EXAMPLE}.'
    )


def _field(name: object, kind: object, shape: Any, offset: int) -> Field:
    if not isinstance(name, str) or not name:
        raise LayoutError(f"The field name {name!r} is not valid. Name each field with text.")
    dtype = _dtype(kind, f"The field {name!r}")
    counts = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    counts += dtype.shape
    if not all(isinstance(count, int | np.integer) and count > 0 for count in counts):
        raise LayoutError(f"The field {name!r} has the size {shape!r}. Give whole numbers, 1 or more.")
    base = dtype.base
    if base.itemsize not in _SIZES.get(base.kind, ()) and not (base.kind == "S" and base.itemsize):
        raise LayoutError(
            f"The field {name!r} has the type {base}, which a tensor cannot hold. "
            'Use an integer, float, complex or bool type, or fixed-width bytes such as "S8".'
        )
    return Field(name, base, tuple(map(int, counts)), offset)
