"""Rows of fixed size on a disk, found by an int64 key. It is only for speed, so whatever fails is a miss."""

import contextlib
import dataclasses
import glob
import hashlib
import json
import math
import mmap
import os
import threading
import zlib
from collections.abc import Callable, Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from tfload import atomic
from tfload.engine.cache import disk
from tfload.errors import cause, warn

SUFFIX, FORMAT_VERSION = ".tfload-cache", 1
# A kept file has a line of JSON, the keys, and then each column. Each of them is padded to a multiple of this.
_ALIGNMENT = 4096
# What finding a row costs in memory, by its number and by its fingerprint.
NUMBER_BYTES, FINGERPRINT_BYTES = 4, 160
Array = NDArray[Any]


@dataclasses.dataclass(frozen=True)
class CachePlan:
    # The dtype and the shape of one row, for each column.
    columns: tuple[tuple[str, tuple[int, ...]], ...]
    capacity: int
    folder: str
    # The keys are row numbers below this. With None, they are fingerprints.
    numbers: int | None
    # The rows of a pass, if known.
    expected: int | None = None
    # The start of a kept file's name, which says what was computed, and the end, which says from which files.
    kept_as: tuple[str, str] | None = None

    def regions(self, rows: int) -> list[tuple[int, np.dtype[Any], tuple[int, ...]]]:
        """The offset, dtype and shape of the keys and of each column, and last the offset of the file's end."""
        regions, offset = [], _ALIGNMENT
        for name, shape in (("int64", ()), *self.columns, ("uint8", (0,))):
            regions.append((offset, np.dtype(name), (rows, *shape)))
            offset += -(-rows * math.prod(shape) * np.dtype(name).itemsize // _ALIGNMENT) * _ALIGNMENT
        return regions


def short_hash(value: object) -> str:
    """For a part of `kept_as`."""
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]


class _SlotsByNumber:
    def __init__(self, numbers: int) -> None:
        self._slots = np.zeros(numbers, np.int32)

    def find(self, keys: Array) -> Array:
        return self._slots[keys] - 1

    def add(self, keys: Array, first: int) -> None:
        self._slots[keys] = np.arange(first + 1, first + 1 + len(keys))


class _SlotsByFingerprint:
    def __init__(self) -> None:
        self._slots: dict[int, int] = {}

    def find(self, keys: Array) -> Array:
        return np.array([self._slots.get(key, -1) for key in keys.tolist()], np.int64)

    def add(self, keys: Array, first: int) -> None:
        self._slots.update(zip(keys.tolist(), range(first, first + len(keys)), strict=True))


class RowStore:
    """Rows are appended to a file with no name, and read through a mapping of it.

    A kept cache is a copy of that file, which takes its name in one step and never changes. So any number of
    processes can share it, also over a network.
    """

    def __init__(self, plan: CachePlan, version: Callable[[], object] = tuple) -> None:
        """All rows are dropped when `version()` changes."""
        self.plan, self._version, self._lock = plan, version, threading.RLock()
        self._file: BinaryIO | None = None
        self._generation, self._known_version = 0, version()
        self._kept_path = plan.kept_as and os.path.join(plan.folder, "-".join(plan.kept_as) + SUFFIX)
        self._clear()
        if self._kept_path:
            atomic.remove_leftovers(plan.folder)
            self._open_kept(self._kept_path)

    def lookup(self, keys: Array) -> list[Any]:
        """Return a ticket for `add`, whether each row is here, and the columns of those that are."""
        with self._lock:
            if (version := self._version()) != self._known_version:
                self._known_version, self._kept_path = version, None
                self._clear()
            # The garbage collector may call `close` at any moment.
            table, arrays = self._slots, self._arrays
            slots = table.find(keys)
            is_hit = slots >= 0
            return [
                np.int64(self._generation),
                is_hit,
                *(_take_aligned(column, slots[is_hit]) for column in arrays[1:]),
            ]

    def add(self, ticket: int, keys: Array, *columns: Array) -> None:
        with self._lock:
            if ticket != self._generation or self._is_full:
                return
            self._computed += len(keys)
            # Two threads may have computed the same row.
            ascending = np.sort(keys)
            if (ascending[1:] == ascending[:-1]).any() or (self._slots.find(keys) >= 0).any():
                new = np.unique(keys, return_index=True)[1]
                new = new[self._slots.find(keys[new]) < 0]
                keys, columns = keys[new], tuple(column[new] for column in columns)
            self._append([keys, *columns])
            if self._is_full or self._kept_rows + self._computed >= (self.plan.expected or math.inf):
                self._keep()

    def close(self) -> None:
        """Keep what there is, and free the rest. After that, every lookup is a miss."""
        with self._lock:
            self._keep()
            self._clear()
            self._is_full = True

    def _clear(self) -> None:
        if self._file:
            self._file.close()
        self._file, self._is_full, self._generation = None, False, self._generation + 1
        self._rows = self._kept_rows = self._computed = 0
        self._arrays = [np.zeros(shape, dtype) for _, dtype, shape in self.plan.regions(0)[:-1]]
        self._slots = _SlotsByFingerprint() if self.plan.numbers is None else _SlotsByNumber(self.plan.numbers)

    def _mapped(self, file: BinaryIO, rows: int) -> list[Array]:
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return [np.ndarray(shape, dtype, mapping, offset) for offset, dtype, shape in self.plan.regions(rows)[:-1]]

    def _append(self, arrays: Sequence[Array]) -> None:
        count = max(0, min(len(arrays[0]), self.plan.capacity - self._rows))
        row_bytes = sum(array[:1].nbytes for array in arrays)
        self._is_full = count < len(arrays[0])
        try:
            if not disk.has_room(self.plan.folder, self._rows * row_bytes, count * row_bytes):
                self._is_full = True
            elif count:
                self._write([array[:count] for array in arrays], self._rows)
                self._slots.add(arrays[0][:count], self._rows)
                self._rows += count
        except (OSError, ValueError):
            self._is_full = True

    def _write(self, arrays: Sequence[Array], first: int) -> None:
        """Through `write`, since a full disk would end the process if it were through the mapping."""
        regions = self.plan.regions(self.plan.capacity)
        if self._file is None:
            # The file has holes until it is filled. It starts with the rows of a kept cache that was not complete.
            earlier, self._file = [array[:first] for array in self._arrays], disk.new_file(self.plan.folder)
            self._file.truncate(regions[-1][0])
            self._write(earlier, 0)
            self._arrays = self._mapped(self._file, self.plan.capacity)
        for (offset, _, _), array in zip(regions, arrays, strict=False):
            self._file.seek(offset + first * array[:1].nbytes)
            disk.write_all(self._file, _as_bytes(array))

    def _header(self, arrays: Sequence[Array]) -> dict[str, Any]:
        checksum = 0
        for array in arrays:
            checksum = zlib.crc32(_as_bytes(array), checksum)
        return {"format": "tfload cache", "version": FORMAT_VERSION, "rows": len(arrays[0]), "crc32": checksum}

    def _open_kept(self, path: str) -> None:
        """A file that is missing, damaged or of another version is passed over, and replaced in time."""
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError), open(path, "rb") as file:
            header = json.loads(file.readline(_ALIGNMENT))
            rows, arrays = header["rows"], self._mapped(file, header["rows"])
            if header == self._header(arrays):
                self._slots.add(arrays[0], 0)
                self._arrays, self._rows, self._kept_rows = arrays, rows, rows

    def _keep(self) -> None:
        if not self._kept_path or self._rows == self._kept_rows:
            return
        assert self.plan.kept_as is not None
        path, regions = self._kept_path, self.plan.regions(self._rows)
        arrays = [array[: self._rows] for array in self._arrays]
        try:
            with atomic.replacing(path) as file:
                file.write(json.dumps(self._header(arrays)).encode() + b"\n")
                for (offset, _, _), array in zip(regions, arrays, strict=False):
                    file.seek(offset)
                    file.write(_as_bytes(array))
                file.truncate(regions[-1][0])
        except OSError as error:
            self._kept_path = None
            warn(f"{path}: the cache cannot be kept ({cause(error)}), so the next run does this work again.")
            return
        for outdated in glob.glob(os.path.join(glob.escape(self.plan.folder), f"{self.plan.kept_as[0]}-*{SUFFIX}")):
            if outdated != path:
                with contextlib.suppress(OSError):
                    os.unlink(outdated)
        self._kept_rows, self._computed = self._rows, 0


def _take_aligned(column: Array, slots: Array) -> Array:
    """TensorFlow would copy an array that does not start at a multiple of 64 bytes."""
    shape = (len(slots), *column.shape[1:])
    room = np.empty(math.prod(shape) * column.itemsize + 64, np.uint8)
    rows: Array = np.ndarray(shape, column.dtype, room, -room.ctypes.data % 64)
    return column.take(slots, 0, rows, "clip") if len(slots) else rows


def _as_bytes(array: Array) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
