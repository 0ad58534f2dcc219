"""One worker, as the main process sees it.

It is a new interpreter and not a fork, so it holds nothing of TensorFlow's, and it never runs the main script.
"""

import contextlib
import json
import os
import signal
import socket
import sys
import weakref
from typing import Any

from tfload.runtime.child_process import ChildProcess
from tfload.runtime.memory_file import nameless_file
from tfload.sources.python.workers.arena import Receiver
from tfload.sources.python.workers.channel import Channel
from tfload.sources.python.workers.snapshot import Snapshot, Unsendable

_PROGRAM = (
    "import json, sys; sys.path[:], given = json.loads(sys.argv[1]); "
    "import tfload.sources.python.workers.worker; tfload.sources.python.workers.worker.main(*given)"
)
_ONE_THREAD = (
    *(f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR")),
    *("VECLIB_MAXIMUM_THREADS", "OPENCV_FOR_THREADS_NUM", "TF_NUM_INTRAOP_THREADS"),
)
_NO_GPU = {"CUDA_VISIBLE_DEVICES": "-1", "HIP_VISIBLE_DEVICES": "-1"}
_DEFAULTS = {
    # So that all workers put a set in the same order.
    "PYTHONHASHSEED": "0",
    # Or glibc returns each example's temporary arrays to the system, and fetching them again takes a fifth of the time.
    **dict.fromkeys(["MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"], str(2**25)),
}

running: set[int] = set()


class WorkerProcess:
    """A pass is a "load", some "task"s and a "stop". The answers are "loaded", and "block"s or "failed".

    Each block is acknowledged as "received". A worker that an abandoned pass has left too large says "spent". One that
    outgrows its share within a shard says "overdrawn", and waits to be told that it is "alone". One whose copy of
    the source has moved on from the original says what has "changed".
    """

    def __init__(self, arena_bytes: int) -> None:
        with contextlib.ExitStack() as child_ends, contextlib.ExitStack() as parent_ends:
            messages, files = socket.socketpair(), socket.socketpair()
            pipe, memory = os.pipe(), nameless_file("tfload")
            for stack, end, numbers in ((parent_ends, 0, [pipe[1]]), (child_ends, 1, [pipe[0], memory])):
                stack.enter_context(messages[end])
                stack.enter_context(files[end])
                for number in numbers:
                    stack.callback(os.close, number)
            self.arena, self.channel, self._files = Receiver(memory, arena_bytes), Channel(messages[0]), files[0]
            passed = [messages[1].fileno(), files[1].fileno(), pipe[0], memory]
            arguments = json.dumps([list(map(str, sys.path)), [os.getpid(), *passed]])
            command = [sys.executable, "-u", "-c", _PROGRAM, arguments]
            self._process = ChildProcess(command, "session", env=_environment(), pass_fds=passed)
            running.add(self._process.pid)
            parent_ends.callback(running.discard, self._process.pid)
            parent_ends.callback(self._process.close)
            self.end = weakref.finalize(self, parent_ends.pop_all().close)
        self._loads = 0
        self.is_loaded = False

    def load(self, snapshot: Snapshot, limit: int, is_alone: bool) -> None:
        self._loads, self.is_loaded = self._loads + 1, False
        with contextlib.suppress(OSError):  # If it has died, `receive` says so.
            socket.send_fds(self._files, [b"."], [snapshot.file])
        setting = os.getcwd(), sys.path, sys.argv, _environment()
        self.channel.send("load", self._loads, snapshot.places, setting, limit, is_alone)

    def receive(self, timeout: float) -> Any:
        """The next message about this pass, or None. Raises EOFError if the worker is dead."""
        while (message := self.channel.receive(timeout)) is not None:
            if self.is_loaded:
                return message
            if message[:2] == ("loaded", self._loads):
                if message[2] is not None:
                    raise Unsendable(f"a worker cannot load it ({message[2]})")
                self.is_loaded = True
                return None
        # A process that the source forked may hold the socket open.
        if self.is_dead:
            raise EOFError
        return None

    @property
    def is_dead(self) -> bool:
        return self._process.poll() is not None

    def cause_of_death(self) -> str:
        self.end()
        status = self._process.returncode or 0
        if status < 0:
            return f"was ended by signal {-status} ({signal.strsignal(-status)})"
        return f"exited with {status}"


def _environment() -> dict[str, str]:
    return {**_DEFAULTS, **os.environ, **_NO_GPU, **dict.fromkeys(_ONE_THREAD, "1")}
