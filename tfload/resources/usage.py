"""The memory that this process and its descendants use, cheaply enough to ask a thousand times a second."""

import contextlib
import ctypes
import gc
import mmap
import os
import time
from collections.abc import Container

import psutil

# Finding descendants can be slow, so it gets no more than this part of the time.
_DESCENDANTS_SHARE = 0.01


class Gauge:
    def __init__(self, ignored: Container[int] = ()) -> None:
        self._ignored = ignored
        self.descendants = 0
        self._due = 0.0

    def read(self, exact: bool = False) -> int:
        """Bytes that the system cannot take back: not mapped files, and not what is shared with our parent."""
        if exact or time.monotonic() >= self._due:
            start = time.thread_time()
            self.descendants = sum(map(_private_bytes, _descendants(os.getpid(), self._ignored)))
            self._due = time.monotonic() + min(1.0, (time.thread_time() - start) / _DESCENDANTS_SHARE)
        return _own_bytes() + self.descendants


def release_freed() -> None:
    """Hand back to the system what is garbage or free already, so that it does not count as growth."""
    gc.collect()
    with contextlib.suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)


def _own_bytes() -> int:
    try:
        _, resident, shared = _read("/proc/self/statm")[:3]
    except OSError:
        return psutil.Process().memory_info().rss
    return (resident - shared) * mmap.PAGESIZE


def _private_bytes(pid: int) -> int:
    try:
        return psutil.Process(pid).memory_full_info().uss
    except psutil.Error:
        return 0


def _descendants(pid: int, ignored: Container[int]) -> list[int]:
    try:
        children = [
            each for task in os.listdir(f"/proc/{pid}/task") for each in _read(f"/proc/{pid}/task/{task}/children")
        ]
    except OSError:
        try:
            children = [child.pid for child in psutil.Process(pid).children()]
        except psutil.Error:
            return []
    return [each for child in children if child not in ignored for each in (child, *_descendants(child, ignored))]


def _read(path: str) -> list[int]:
    with open(path, "rb", buffering=0) as file:
        return list(map(int, file.read(2**16).split()))
