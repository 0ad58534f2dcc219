"""Pickles arrays so that they stay views: of a mapped file, or of one another."""

import collections
import contextlib
import itertools
import os
from typing import Any

import numpy as np


class Views:
    """Pickle once, call `link`, and if that finds arrays that overlap, pickle again."""

    def __init__(self) -> None:
        self._families: dict[int, list[Any]] = collections.defaultdict(list)
        self._linked: set[int] = set()

    def reduce(self, array: Any) -> Any:
        root = owner = array
        # A sliding window has another kind of object between itself and its array.
        while (owner := getattr(owner, "base", None)) is not None:
            root = owner if isinstance(owner, np.ndarray) else root
        if not array.size or array.dtype.hasobject:
            return NotImplemented
        start, layout = array.ctypes.data - root.ctypes.data, (array.shape, array.dtype, array.strides)
        with contextlib.suppress(TypeError):  # A file without a name.
            # Pickle would read all of it.
            if isinstance(root, np.memmap) and root.mode != "c" and os.path.isfile(root.filename):  # type: ignore[arg-type]
                return _reopened, (root.filename, root.mode == "r", root.offset + start, *layout)
        if type(array) is type(root) is np.ndarray and root.flags.writeable and root.flags.forc:
            if id(root) not in self._linked:
                self._families[id(root)].append(array)
            elif array is not root:
                return _view, (root, start, *layout)
        return NotImplemented

    def link(self) -> bool:
        """As copies, a write to one of them would no longer show in the others."""
        for root, arrays in self._families.items():
            if any(earlier[1] > later[0] for earlier, later in itertools.pairwise(sorted(map(_bounds, arrays)))):
                self._linked.add(root)
        return bool(self._linked)


def _bounds(array: Any) -> tuple[int, int]:
    spans = [(size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True)]
    start = array.ctypes.data
    return start + sum(min(span, 0) for span in spans), start + sum(max(span, 0) for span in spans) + array.itemsize


def _view(root: Any, start: int, shape: Any, dtype: Any, strides: Any) -> Any:
    return np.ndarray(shape, dtype, root.reshape(-1, order="A").view(np.uint8), start, strides)


def _reopened(path: str, read_only: bool, start: int, shape: Any, dtype: Any, strides: Any) -> Any:
    return np.ndarray(shape, dtype, np.memmap(path, np.uint8, "r" if read_only else "r+"), start, strides)
