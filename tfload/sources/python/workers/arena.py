"""Shared memory through which a worker's blocks travel. It has no name, so it cannot outlive its processes.

The worker builds a large batch in place, and TensorFlow is lent that same memory, so it is never copied.
"""

import bisect
import collections
import contextlib
import math
import mmap
import pickle
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfload.sources.python.elements import arrays
from tfload.sources.python.elements.arrays import ALIGNMENT, STRING, Array

# The header holds the index that the worker is at.
_HEADER = mmap.PAGESIZE
_LARGE_BYTES = 2**18
# For each piece of a pickle, its start and length in the arena, or the piece itself if it found no room there.
Parcel = Sequence[tuple[int, int] | bytearray]


class Arena:
    def __init__(self, memory: mmap.mmap) -> None:
        self.memory = memory
        self._bytes = np.frombuffer(memory, np.uint8)
        self.progress = self._bytes[:8].view(np.int64).data


class Sender(Arena):
    """The worker's side. `wait` returns when the main process has sent word."""

    def __init__(self, memory: mmap.mmap, wait: Callable[[], None]) -> None:
        super().__init__(memory)
        self._wait = wait
        self._gaps, self._ends = [(_HEADER, len(self._bytes))], dict[int, int]()
        # The starts of the regions of each parcel on its way, and of the arrays of the block being built.
        self._sent: collections.deque[list[int]] = collections.deque()
        self._building: dict[int, int] = {}

    def empties(self, specs: Sequence[tuple[tuple[int, ...], np.dtype[Any]]]) -> list[Array]:
        """The arrays for the next block."""
        self._drop_unsent()
        allocated = []
        for shape, dtype in specs:
            size = math.prod(shape) * dtype.itemsize
            if size < _LARGE_BYTES or dtype == STRING or (start := self._take(size)) is None:
                allocated.append(np.empty(shape, dtype))
            else:
                allocated.append(np.ndarray(shape, dtype, self._bytes, start))
                self._building[allocated[-1].ctypes.data] = start
        return allocated

    def pack(self, value: Any) -> Parcel:
        buffers: list[pickle.PickleBuffer] = []
        first = pickle.dumps(value, 5, buffer_callback=buffers.append)
        parcel: list[tuple[int, int] | bytearray] = []
        for piece in (memoryview(first), *(buffer.raw() for buffer in buffers)):
            address = np.frombuffer(piece, np.uint8).ctypes.data if self._building else 0
            if piece and (start := self._building.get(address)) is not None:
                parcel.append((start, len(piece)))
            elif piece and (start := self._take(len(piece))) is not None:
                self._bytes.data[start : start + len(piece)] = piece
                self._building[-start] = start
                parcel.append((start, len(piece)))
            else:
                parcel.append(bytearray(piece))
        self._sent.append([piece[0] for piece in parcel if isinstance(piece, tuple)])
        self._building = {at: start for at, start in self._building.items() if start not in self._sent[-1]}
        return parcel

    def received(self, lent: Sequence[int], returned: Sequence[int]) -> None:
        """The oldest parcel has arrived. Its `lent` regions stay in use until they are among the `returned`."""
        for start in (*(offset for offset in self._sent.popleft() if offset not in lent), *returned):
            self._free(start)

    def _drop_unsent(self) -> None:
        while self._building:
            self._free(self._building.popitem()[1])

    def _take(self, size: int) -> int | None:
        """The lowest gap that fits, which keeps few pages in use. None if no amount of waiting would give one."""
        size += -size % ALIGNMENT
        while True:
            for number, (start, stop) in enumerate(self._gaps):
                if start + size <= stop:
                    self._gaps[number : number + 1] = [(start + size, stop)] * (start + size < stop)
                    self._ends[start] = start + size
                    return start
            if not self._sent:
                return None
            self._wait()

    def _free(self, start: int) -> None:
        stop = self._ends.pop(start)
        first = last = bisect.bisect(self._gaps, (start, stop))
        if last < len(self._gaps) and self._gaps[last][0] == stop:
            stop, last = self._gaps[last][1], last + 1
        if first and self._gaps[first - 1][1] == start:
            start, first = self._gaps[first - 1][0], first - 1
        self._gaps[first:last] = [(start, stop)]


class Receiver(Arena):
    """The main process's side."""

    def __init__(self, size: int) -> None:
        super().__init__(mmap.mmap(-1, _HEADER + size))
        self._lent: dict[int, int] = {}
        self._returned: collections.deque[int] = collections.deque()

    def unpack(self, parcel: Parcel) -> tuple[Any, list[int], list[int]]:
        """The value, and the arguments for `Sender.received`."""
        returned = [self._returned.popleft() for _ in range(len(self._returned))]
        for start in returned:
            del self._lent[start]
        pieces: list[Any] = []
        lent = []
        for piece in parcel:
            if isinstance(piece, bytearray):
                pieces.append(piece)
                continue
            start, size = piece
            view = self._bytes[start : start + size]
            # A consumer that keeps its batches gets copies, or the worker would soon have no room.
            if pieces and size >= _LARGE_BYTES and sum(self._lent.values()) + size <= len(self._bytes) // 2:
                self._lent[start] = size
                lent.append(start)
                weakref.finalize(view, self._returned.append, start)
                pieces.append(view.data)
            else:
                pieces.append(arrays.copied(view).data)
        return pickle.loads(pieces[0], buffers=pieces[1:]), lent, returned

    def shrink(self) -> None:
        """Once the worker is dead. A batch that is still lent would otherwise keep all of the arena."""
        start, page = _HEADER, mmap.PAGESIZE
        for stop, size in [*sorted(self._lent.items()), (len(self._bytes), 0)]:
            first = start + -start % page
            if (length := (stop - first) // page * page) > 0:
                with contextlib.suppress(AttributeError, OSError):
                    self.memory.madvise(mmap.MADV_REMOVE, first, length)
            start = stop + size
