"""Run a program under a time limit, and leave nothing of it behind."""

import contextlib
import dataclasses
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tfload.diagnose import signals
from tfload.runtime import child_process

_MARK = "tfload:"


@dataclasses.dataclass(frozen=True)
class Completed:
    # None if it ran out of time.
    status: int | None
    stdout: str
    stderr: str

    @property
    def last_words(self) -> str:
        return next((line.strip()[:300] for line in reversed(self.stderr.splitlines()) if line.strip()), "")


def script(name: str) -> str:
    return str(Path(__file__).parent / "scripts" / f"{name}.py")


def messages(stdout: str) -> list[dict[str, Any]]:
    """What one of our scripts said, apart from what start-up hooks and libraries print."""
    found = []
    for line in stdout.splitlines():
        with contextlib.suppress(ValueError):
            found += [json.loads(line.removeprefix(_MARK))] if line.startswith(_MARK) else []
    return found


def run(
    command: list[str],
    seconds: float,
    variables: dict[str, str] | None = None,
    watch: Callable[[str], None] | None = None,
) -> Completed:
    """`watch` is given the output so far, again and again. Raises OSError if the program cannot start."""
    # Files and not pipes, which a grandchild could hold open.
    with signals.raising(), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        out, err = Path(folder, "out"), Path(folder, "err")
        with out.open("wb") as stdout, err.open("wb") as stderr:
            child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                env=_environment() | (variables or {}),
                start_new_session=True,
            )
        try:
            deadline, status = time.monotonic() + seconds, None
            while status is None and (left := deadline - time.monotonic()) > 0:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    status = child.wait(min(left, 0.1))
                if watch:
                    watch(_text(out))
        finally:
            child_process.kill(child, leads_group=True)
            # A process that is stuck in a driver cannot die, and must not take us with it.
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(2)
        return Completed(status, _text(out), _text(err))


def _text(path: Path) -> str:
    return path.read_text("utf-8", "replace")


def _environment() -> dict[str, str]:
    """Without the current folder on PYTHONPATH, where a user's random.py would replace Python's."""
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    kept = [entry for entry in entries if os.path.realpath(entry) != os.path.realpath(os.curdir)]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(kept), "PYTHONDONTWRITEBYTECODE": "1"}
