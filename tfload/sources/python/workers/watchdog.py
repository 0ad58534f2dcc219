"""Ends a worker, and all that it has started, when the main process is gone or the machine's memory nearly is."""

import fcntl
import os
import signal
import sys
import threading
import time
from collections.abc import Callable

from tfload.runtime import memory
from tfload.runtime.memory_usage import Gauge
from tfload.sources.python.reachable_state import is_users_file
from tfload.sources.python.workers.arena import OUT_OF_MEMORY, Arena

_INTERVAL = 0.1


def tie(pipe: int, parent: int, arena: Arena, ceiling: Callable[[], int | None]) -> None:
    """`pipe` is never written to, and closes with `parent`. `ceiling` gives the memory that is within the budget."""
    if hasattr(fcntl, "F_SETSIG"):
        # The kernel does it, so it works even while C code holds the interpreter's lock.
        fcntl.fcntl(pipe, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)
    threading.Thread(target=_watch, args=(parent, arena, ceiling), daemon=True).start()


def end() -> None:
    os.killpg(os.getpid(), signal.SIGKILL)


def _watch(parent: int, arena: Arena, ceiling: Callable[[], int | None]) -> None:
    """Covers what the checks between elements cannot see: one element that never ends, or never stops growing."""
    gauge, used = Gauge(), None
    while os.getppid() == parent:
        arena.line = _current_line()
        before, used = used, gauge.read()
        step = max(0, used - (before or used))
        if step and used > (ceiling() or used) and memory.is_running_out(step):
            arena.numbers[OUT_OF_MEMORY] = used
            break
        time.sleep(_INTERVAL)
    end()


def _current_line() -> str:
    frame = innermost = sys._current_frames()[threading.main_thread().ident or 0]
    while frame.f_back and not is_users_file(frame.f_code.co_filename):
        frame = frame.f_back
    frame = frame if frame.f_back else innermost
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"
