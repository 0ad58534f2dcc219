"""The memory that this process and its descendants use, cheaply enough to ask a thousand times a second."""

import contextlib
import ctypes
import gc
import mmap
import os
import time
from collections.abc import Container, Iterator

import psutil

# Finding descendants, and what they share, can be slow, so it gets no more than this part of the time.
_DESCENDANTS_SHARE = 0.01


class Gauge:
    """Reads the memory of this process and its descendants, apart from the `ignored` processes and theirs."""

    def __init__(self, ignored: Container[int] = ()) -> None:
        self._ignored = ignored
        self.descendants = 0
        self._due = 0.0
        # For each descendant, how much of its anonymous memory it shares with the process that forked it.
        self._inherited: dict[int, int] = {}

    def read(self, exact: bool = False) -> int:
        """Bytes that the system cannot take back: not mapped files, and not what is shared with our parent."""
        if exact or time.monotonic() >= self._due:
            start = time.thread_time()
            pids = _descendants(os.getpid(), self._ignored)
            self._inherited = {pid: anonymous_bytes(pid) - _private_bytes(pid) for pid in pids}
            self._due = time.monotonic() + min(1.0, (time.thread_time() - start) / _DESCENDANTS_SHARE)
        self.descendants = sum(max(0, anonymous_bytes(pid) - size) for pid, size in self._inherited.items())
        return anonymous_bytes() + self.descendants


def release_freed() -> None:
    """Hand back to the system what is garbage or free already, so that it does not count as growth."""
    gc.collect()
    trim()


@contextlib.contextmanager
def without_garbage_collection() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def trim() -> None:
    """Have malloc return its free memory to the system. Only glibc can be asked to."""
    with contextlib.suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)


def keep_freed_blocks(end_bytes: int) -> None:
    """Have glibc reuse freed blocks of up to 32 MiB, as it does by itself once a program has freed one so large.

    Up to `end_bytes` stay free at the end of each thread's heap. This thread's is cut to that at once.
    """
    with contextlib.suppress(AttributeError, OSError, TypeError):
        mmap_threshold, trim_threshold = -3, -1
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)
        ctypes.CDLL(None).mallopt(trim_threshold, end_bytes)
    large_block()


def large_block() -> bytearray:
    """The least at whose freeing glibc cuts the end of its heap."""
    return bytearray(2**16)


def anonymous_bytes(pid: int | None = None) -> int:
    with contextlib.suppress(OSError):
        _, resident, shared = _read(f"/proc/{pid or 'self'}/statm")[:3]
        return (resident - shared) * mmap.PAGESIZE
    try:
        return psutil.Process(pid).memory_info().rss
    except psutil.Error:
        return 0


def _private_bytes(pid: int) -> int:
    try:
        return psutil.Process(pid).memory_full_info().uss
    except psutil.Error:
        return 0


def _descendants(pid: int, ignored: Container[int]) -> list[int]:
    try:
        tasks = os.listdir(f"/proc/{pid}/task")
        children = [child for task in tasks for child in _read(f"/proc/{pid}/task/{task}/children")]
    except OSError:
        try:
            children = [child.pid for child in psutil.Process(pid).children()]
        except psutil.Error:
            return []
    descendants = []
    for child in children:
        if child not in ignored:
            descendants += [child, *_descendants(child, ignored)]
    return descendants


def _read(path: str) -> list[int]:
    with open(path, "rb", buffering=0) as file:
        return list(map(int, file.read(2**16).split()))
