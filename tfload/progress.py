"""A bar on a terminal, for long work at a loader's call."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

from tfload.terminal import shortened, shown

_QUIET_SECONDS = 1.0


class _Bar:
    def __init__(self) -> None:
        self._due, self._lock = time.monotonic() + _QUIET_SECONDS, threading.Lock()
        self._display: Any = None

    def update(self, work: str, done: int, total: int | None) -> None:
        with self._lock:
            if time.monotonic() < self._due:
                return
            if self._display is None:
                # Importing rich would slow every call that is quick.
                from rich import console, progress

                columns = progress.TextColumn("{task.description}", markup=False), progress.BarColumn()
                settings: dict[str, Any] = {"transient": True, "redirect_stdout": False, "redirect_stderr": False}
                terminal = console.Console(stderr=True)
                self._display = progress.Progress(*columns, progress.TaskProgressColumn(), console=terminal, **settings)
                self._task = self._display.add_task("")
                self._display.start()
            self._display.reset(self._task, description=shortened(shown(work), 50), completed=done, total=total)
            self._due = time.monotonic() + 0.1

    def close(self) -> None:
        with self._lock:
            self._due = float("inf")
            if self._display is not None:
                self._display.stop()


# Not one for each thread, since files are read by several.
_bar: _Bar | None = None


@contextlib.contextmanager
def displayed() -> Iterator[None]:
    """Within the block, `report` draws a bar, from the second second on. It also decorates a function."""
    global _bar
    if _bar is not None or sys.stderr is None or not sys.stderr.isatty():
        yield
        return
    _bar = bar = _Bar()
    try:
        yield
    finally:
        _bar = None
        bar.close()


def report(work: str, done: int, total: int | None) -> None:
    if bar := _bar:
        bar.update(work, done, total)
