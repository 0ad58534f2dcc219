import os
import signal
from pathlib import Path

import pytest

from tests.support import ROOT, linux_only
from tfload.migrate import parallel, project

pytestmark = [linux_only, pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")]


def test_results_come_in_order_from_each_process():
    numbers, processes = zip(*parallel.forked_map(lambda n: (n, os.getpid()), range(10), 3), strict=True)
    assert (numbers, len(set(processes))) == (tuple(range(10)), 3)
    assert not any(Path(f"/proc/{pid}").exists() for pid in set(processes) - {os.getpid()})


def test_the_share_of_a_killed_fork_is_done_here():
    here = os.getpid()

    def square(number):
        if os.getpid() != here:
            os.kill(os.getpid(), signal.SIGKILL)
        return number**2

    assert list(parallel.forked_map(square, range(4), 2)) == [0, 1, 4, 9]


def test_a_project_is_migrated_as_in_one_process(monkeypatch):
    paths = [*(ROOT / "examples/legacy").rglob("*.py"), *(ROOT / "tests/migrate/oracle/programs").glob("*/*.py")]
    files = {path: path.read_bytes() for path in paths} | {Path("/absent/bad.py"): b"("}
    alone = project.migrate(files)
    monkeypatch.setattr(project, "_BYTES_FOR_A_FORK", 1)
    monkeypatch.setattr(parallel, "available_processes", lambda: 3)
    assert project.migrate(files) == alone
