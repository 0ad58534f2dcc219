"""Hand back what the buffers of an earlier epoch have left in malloc.

Strings and chunks are blocks small enough for glibc to keep for the thread that made them. Each iterator has new
threads, so each epoch would add a buffer's worth, up to a dozen or more. No TensorFlow op can release them, and a
Python call inside the Dataset would keep it from running on a server. So a thread watches from outside.
"""

import contextlib
import os
import sys
import threading
import time
import weakref

from tfload.runtime.memory import MIB
from tfload.runtime.memory_usage import anonymous_bytes, trim

_INTERVAL = 0.05
# How many epochs' buffers malloc may keep, and how much of that is allowed beyond any budget.
_KEPT, _ALLOWED_BYTES = 16, 24 * MIB
_STEP_BYTES = 8 * MIB
# The growth that each can bear.
_owners: "weakref.WeakKeyDictionary[object, int]" = weakref.WeakKeyDictionary()
_lock = threading.Lock()
# The process that has the thread, since a fork does not.
_watched: int | None = None


def between_epochs(owner: object, buffer_bytes: int, spare: int) -> None:
    """For as long as `owner` lives. Growth by `spare` is left alone, as what is handed back is faulted in again.

    No thread is started for buffers that cannot outgrow that.
    """
    global _watched
    if sys.platform == "linux" and _KEPT * buffer_bytes > spare + _ALLOWED_BYTES:
        with _lock:
            _owners[owner] = max(_STEP_BYTES, min(spare, _owners.get(owner, spare)))
            if _watched != os.getpid():
                _watched = os.getpid()
                threading.Thread(target=_watch, name="tfload-trimming", daemon=True).start()


def _step() -> int:
    """0 when the thread is no longer needed."""
    global _watched
    with _lock:
        step = min(_owners.values(), default=0)
        _watched = _watched if step else None
        return step


def _threads() -> set[str]:
    with contextlib.suppress(OSError):
        return set(os.listdir("/proc/self/task"))
    return set()


def _watch() -> None:
    """Only growth that follows a thread's end counts. A model's own buffers would be faulted in again at every step."""
    least, known, is_due = anonymous_bytes(), _threads(), False
    while step := _step():
        time.sleep(_INTERVAL)
        before, known, used = known, _threads(), anonymous_bytes()
        is_due = is_due or not before <= known
        least = min(least, used) if is_due else used
        if used > least + step:
            trim()
            least, is_due = anonymous_bytes(), False
