"""Start a program, capture its output, pause it, and end it with everything that it started."""

import contextlib
import dataclasses
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

import psutil

# A process that is stuck in a driver cannot die, and must not take us with it.
_KILL_WAIT_SECONDS = 5.0


class ChildProcess(subprocess.Popen[bytes]):
    """A `Popen` whose `close` leaves none of its descendants running. It takes `Popen`'s options.

    `isolation` gives the child its own process group or session. Ctrl-C then does not reach it, and `close` also
    reaches descendants whose parent has died. Use "group" for a child that may be paused: if this process is killed
    meanwhile, the system hangs the child up.
    """

    def __init__(
        self, command: Sequence[str], isolation: Literal["group", "session"] | None = None, **options: Any
    ) -> None:
        self._has_own_group = isolation is not None and sys.platform != "win32"
        self._parent_pid = os.getpid()
        self.paused: list[psutil.Process] = []
        options.setdefault("stdin", subprocess.DEVNULL)
        if isolation == "group":
            options["preexec_fn"] = getattr(os, "setpgrp", None)
        super().__init__(command, start_new_session=isolation == "session", **options)

    def wait_for(self, seconds: float) -> int | None:
        """The exit status, or None if the child still runs after `seconds`."""
        try:
            return self.wait(seconds)
        except subprocess.TimeoutExpired:
            return None

    def pause(self) -> None:
        self.paused = self._tree()
        _signal_all(self.paused, psutil.Process.suspend)

    def resume(self) -> None:
        _signal_all(self.paused, psutil.Process.resume)

    @contextlib.contextmanager
    def time_limit(self, seconds: float) -> Iterator[threading.Event]:
        """Kill the child if the block takes longer than `seconds`. The event tells whether that happened."""
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            self._kill_tree()

        timer = threading.Timer(seconds, expire)
        timer.daemon = True
        timer.start()
        try:
            yield expired
        finally:
            timer.cancel()

    def close(self) -> None:
        """Kill the child and its descendants, and close its pipes. In a fork of the parent, do nothing."""
        if os.getpid() != self._parent_pid:
            return
        self._kill_tree()
        self.wait_for(_KILL_WAIT_SECONDS)
        for pipe in filter(None, (self.stdin, self.stdout, self.stderr)):
            with contextlib.suppress(OSError):
                pipe.close()

    def _tree(self) -> list[psutil.Process]:
        """The child and its descendants. Empty once it has ended, since its id may then be reused."""
        with contextlib.suppress(psutil.Error):
            if self.poll() is None:
                child = psutil.Process(self.pid)
                return [child, *child.children(recursive=True)]
        return []

    def _kill_tree(self) -> None:
        processes = self._tree() + self.paused
        if self._has_own_group:
            with contextlib.suppress(OSError):
                os.killpg(self.pid, signal.SIGKILL)
        # psutil cannot see the child where /proc is hidden.
        with contextlib.suppress(OSError):
            self.kill()
        _signal_all(processes, psutil.Process.kill)


def _signal_all(processes: Iterable[psutil.Process], send: Callable[[psutil.Process], None]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):  # It has ended meanwhile.
            send(process)


class CapturedOutput:
    """A temporary `file` for a child's output. Unlike a pipe, it never blocks, and no grandchild can hold it open."""

    def __init__(self) -> None:
        descriptor, self._path = tempfile.mkstemp(prefix="tfload-")
        self.file = os.fdopen(descriptor, "wb")
        # Opened again, so that reading does not move the position at which the child writes.
        self._reader = open(self._path, "rb")  # noqa: SIM115
        if os.name == "posix":
            os.unlink(self._path)

    def text(self) -> str:
        self._reader.seek(0)
        return self._reader.read().decode(errors="replace").replace("\r\n", "\n")

    def last_lines(self, count: int) -> list[str]:
        size = self._reader.seek(0, os.SEEK_END)
        self._reader.seek(max(0, size - 4096))
        return self._reader.read().decode(errors="replace").rstrip().splitlines()[-count:]

    def close(self) -> None:
        self.file.close()
        self._reader.close()
        if os.name != "posix":
            with contextlib.suppress(OSError):
                os.unlink(self._path)


@dataclasses.dataclass(frozen=True)
class Completed:
    # None if it ran out of time.
    status: int | None
    stdout: str
    stderr: str

    @property
    def last_error_line(self) -> str:
        lines = self.stderr.strip().splitlines() or [""]
        return lines[-1].strip()[:300]


def run(
    command: Sequence[str],
    seconds: float,
    environment: Mapping[str, str] | None = None,
    on_output: Callable[[str], None] | None = None,
) -> Completed:
    """Run `command` for at most `seconds`, and leave nothing of it behind. Raises OSError if it cannot start.

    `on_output` is given all of its standard output so far, ten times a second.
    """
    with contextlib.ExitStack() as stack:
        stack.enter_context(exit_on_termination())
        stdout = stack.enter_context(contextlib.closing(CapturedOutput()))
        stderr = stack.enter_context(contextlib.closing(CapturedOutput()))
        child = ChildProcess(command, "session", env=environment, stdout=stdout.file, stderr=stderr.file)
        with contextlib.closing(child):
            deadline = time.monotonic() + seconds
            status = None
            while status is None and time.monotonic() < deadline:
                status = child.wait_for(min(deadline - time.monotonic(), 0.1))
                if on_output:
                    on_output(stdout.text())
        return Completed(status, stdout.text(), stderr.text())


@contextlib.contextmanager
def exit_on_termination() -> Iterator[None]:
    """Turn SIGTERM and SIGHUP into SystemExit, so that `finally` clauses can close isolated children."""
    signals = []
    if threading.current_thread() is threading.main_thread():
        signals = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    unhandled = [number for number in signals if signal.getsignal(number) == signal.SIG_DFL]
    for number in unhandled:
        signal.signal(number, lambda number, frame: sys.exit(128 + number))
    try:
        yield
    finally:
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)
