"""Share work between forks of this process. A fork has the syntax trees already, which would be slow to send."""

import contextlib
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import BinaryIO, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
# Each fork copies the memory that it touches, and parsing is not shared, so more would gain little.
_MOST_PROCESSES = 4


def available_processes() -> int:
    """How many processes to use. To fork is safe only on Linux, and with no other thread."""
    if sys.platform != "linux" or not hasattr(os, "fork") or threading.active_count() > 1:
        return 1
    return min(len(os.sched_getaffinity(0)), _MOST_PROCESSES)


def forked_map(function: Callable[[_Item], _Result], items: Sequence[_Item], processes: int) -> Iterator[_Result]:
    """Like `map`. This process does the first share of the items, and that of any fork which fails."""
    shares = [items[len(items) * n // processes : len(items) * (n + 1) // processes] for n in range(processes)]
    with contextlib.ExitStack() as stack:
        pipes = [_start(function, share, stack) for share in shares[1:]]
        yield from map(function, shares[0])
        for share, pipe in zip(shares[1:], pipes, strict=True):
            yield from _results(pipe) or map(function, share)


def _start(function: Callable[[_Item], object], share: Sequence[_Item], stack: contextlib.ExitStack) -> BinaryIO | None:
    """Fork, and return the pipe that the results will come through. `stack` ends the fork."""
    try:
        reading, writing = os.pipe()
        pipe = stack.enter_context(open(reading, "rb"))  # noqa: SIM115
        with open(writing, "wb") as output:
            pid = os.fork()
            if not pid:
                try:
                    pipe.close()
                    pickle.dump(list(map(function, share)), output)
                    output.flush()
                finally:
                    os._exit(0)
    except OSError:
        return None
    stack.callback(_end, pid)
    return pipe


def _results(pipe: BinaryIO | None) -> list[_Result]:
    with contextlib.suppress(EOFError, pickle.UnpicklingError):
        return pickle.load(pipe) if pipe else []
    return []


def _end(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError, ChildProcessError):
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
