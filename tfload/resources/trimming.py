"""Hand back what the shuffle buffer of an earlier epoch has left in malloc.

A buffer of strings is many small blocks, which glibc keeps for the thread that made them. Each iterator has new
threads, so each epoch would add a buffer's worth, up to a dozen or more. No TensorFlow op can release them, and a
Python call inside the Dataset would keep it from running on a server. So a thread watches from outside.
"""

import contextlib
import os
import sys
import threading
import time
import weakref

from tfload.resources.memory import MIB
from tfload.resources.usage import anonymous_bytes, trim

_INTERVAL = 0.05
# A dozen buffers of less than this are not worth a thread.
_LEAST_BYTES, _STEP_BYTES = 2 * MIB, 8 * MIB
_owners: "weakref.WeakSet[object]" = weakref.WeakSet()
_lock = threading.Lock()
# The process that has the thread, since a fork does not.
_watched: int | None = None


def between_epochs(owner: object, buffer_bytes: int) -> None:
    """For as long as `owner` lives."""
    global _watched
    if sys.platform == "linux" and buffer_bytes >= _LEAST_BYTES:
        with _lock:
            _owners.add(owner)
            if _watched != os.getpid():
                _watched = os.getpid()
                threading.Thread(target=_watch, name="tfload-trimming", daemon=True).start()


def _is_needed() -> bool:
    global _watched
    with _lock:
        _watched = _watched if _owners else None
        return _watched is not None


def _threads() -> set[str]:
    with contextlib.suppress(OSError):
        return set(os.listdir("/proc/self/task"))
    return set()


def _watch() -> None:
    """Only growth that follows a thread's end counts. A model's own buffers would be faulted in again at every step."""
    least, known, is_due = anonymous_bytes(), _threads(), False
    while _is_needed():
        time.sleep(_INTERVAL)
        before, known, used = known, _threads(), anonymous_bytes()
        is_due = is_due or not before <= known
        least = min(least, used) if is_due else used
        if used > least + _STEP_BYTES:
            trim()
            least, is_due = anonymous_bytes(), False
