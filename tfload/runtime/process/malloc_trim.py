"""Hand back what the buffers of an earlier epoch have left in malloc.

Strings and chunks are blocks small enough for glibc to keep for the thread that made them. Each iterator has new
threads, so each epoch would add a buffer's worth, up to a dozen or more. No TensorFlow op can release them, and a
Python call inside the Dataset would keep it from running on a server. So a thread watches from outside.
"""

import collections
import contextlib
import os
import sys
import threading
import time
import weakref

from tfload.runtime.memory import MIB
from tfload.runtime.process.memory_usage import anonymous_bytes, keep_freed_blocks, large_block, trim

_INTERVAL = 0.05
# How many epochs' buffers malloc may keep, and how much of that is allowed beyond any budget.
_KEPT, _ALLOWED_BYTES = 16, 24 * MIB
_STEP_BYTES = 8 * MIB
# The growth that each can bear.
_owners: "weakref.WeakKeyDictionary[object, int]" = weakref.WeakKeyDictionary()
_lock = threading.Lock()
# The process that has the thread, since a fork does not.
_watched: int | None = None
_largest_budget = 0
# Below this budget, memory counts for more than the time to fault blocks in. Above it, a heap's end may keep a share.
_WORTH_REUSING, _END_SHARE = 256 * MIB, 32
# What may stay free at the end of each thread's heap, once we have set that.
_end_bytes: int | None = None
_heap_handles: collections.deque[bytearray] = collections.deque(maxlen=64)


def note_budget(total: int) -> None:
    global _largest_budget
    _largest_budget = max(_largest_budget, total)


def reuse_blocks() -> None:
    """On Python 3.11, TensorFlow's first generator makes glibc map each block over 128 KiB anew, in the whole process.

    Faulting those pages in takes longer than filling them, for each batch and for each tensor of a model.
    """
    global _end_bytes
    if _largest_budget >= _WORTH_REUSING and "MALLOC_MMAP_THRESHOLD_" not in os.environ:
        _end_bytes = min(32 * MIB, _largest_budget // _END_SHARE)
        keep_freed_blocks(_end_bytes)


def note_thread() -> None:
    """Call it on a thread that makes batches. Trimming reaches its heap's end only by freeing a block of that heap."""
    if _end_bytes is not None:
        _heap_handles.append(large_block())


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
            _trim_heaps()
            least, is_due = anonymous_bytes(), False


def _trim_heaps() -> None:
    if _end_bytes is not None:
        keep_freed_blocks(0)
        _heap_handles.clear()
        keep_freed_blocks(_end_bytes)
    trim()
