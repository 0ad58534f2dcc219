"""In the main process one source is read at a time, as in a plain loop: two may share a file, a buffer or `random`."""

import contextlib
import threading
from collections.abc import Iterator

_lock = threading.RLock()
_thread = threading.local()


class ReadLock:
    def __init__(self) -> None:
        # The source that has the lock may be waiting for this one, or for the program. Then waiting once is enough.
        self._patience = 5.0

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        if not (is_locked := _lock.acquire(timeout=self._patience)):
            self._patience = 0.0
        was_inside, _thread.is_inside = is_inside_a_source(), True
        try:
            yield
        finally:
            _thread.is_inside = was_inside
            if is_locked:
                _lock.release()


class NoLock(ReadLock):
    """For threads that read one source together."""

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        yield


def is_inside_a_source() -> bool:
    """Whether this thread is reading a source, whose code has called us."""
    return getattr(_thread, "is_inside", False)
