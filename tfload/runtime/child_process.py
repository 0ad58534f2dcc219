"""A child process with all that it has started."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable

import psutil


def family(child: subprocess.Popen[bytes]) -> list[psutil.Process]:
    """The child and then its descendants. Nothing once it has ended, since its id may then be another's."""
    with contextlib.suppress(psutil.Error):
        if child.poll() is None:
            head = psutil.Process(child.pid)
            return [head, *head.children(recursive=True)]
    return []


def each(processes: Iterable[psutil.Process], action: Callable[[psutil.Process], None]) -> None:
    """Any of them may have ended meanwhile."""
    for process in processes:
        with contextlib.suppress(psutil.Error):
            action(process)


def kill(child: subprocess.Popen[bytes], *, leads_group: bool = False) -> None:
    """With its descendants, and without waiting. Only its group, which Windows lacks, reaches those left orphans."""
    members = family(child)
    if leads_group and sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.killpg(child.pid, signal.SIGKILL)
    # psutil cannot see it where /proc is hidden.
    with contextlib.suppress(OSError):
        child.kill()
    each(members, psutil.Process.kill)
