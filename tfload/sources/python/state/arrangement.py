"""Whether the program has reordered or rewound a sequence, where a snapshot cannot tell.

That is so if the sequence is too large for one, or if reading changes it, since then only such a change is worth
reading its first elements again.
"""

import numbers
from typing import Any

import numpy as np

from tfload.sources.python.state import snapshot

_SAMPLED_ITEMS = 256
Marks = dict[tuple[str, ...], object]


def telling_marks(sequence: Any, before_reading: Marks) -> Marks:
    """A sample of each list and array in a sequence, and the numbers that reading has moved."""
    marks = marks_of(sequence).items()
    return {path: mark for path, mark in marks if isinstance(mark, list) or mark != before_reading.get(path)}


def still_has(sequence: Any, marks: Marks) -> bool:
    return marks.items() <= marks_of(sequence).items()


def marks_of(sequence: Any) -> Marks:
    marks = _marks(sequence, ())
    for name, value in snapshot.named_globals(type(sequence).__getitem__).items():
        marks |= _marks(value, ("globals", name))
    return marks


def _marks(value: Any, path: tuple[str, ...]) -> Marks:
    if isinstance(value, numbers.Real):
        return {path: repr(value)}
    if hasattr(type(value), "iloc"):
        return {path: [id(value), *map(repr, value.index[:_SAMPLED_ITEMS])]}
    if isinstance(value, list | tuple):
        return {path: list(map(id, value[:: len(value) // _SAMPLED_ITEMS + 1]))}
    if isinstance(value, np.ndarray) and value.size:
        return {path: [value.flat[:: value.size // _SAMPLED_ITEMS | 1].tobytes()]}
    marks: Marks = {}
    if not path or (len(path) < 2 and not callable(value)):
        for name, member in list(getattr(value, "__dict__", {}).items()):
            marks |= _marks(member, (*path, name))
    return marks
