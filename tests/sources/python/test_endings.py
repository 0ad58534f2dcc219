"""Nothing outlives the program, however it ends."""

import signal
from pathlib import Path

import pytest

from tests.sources.python.support import survivors
from tests.support import linux_only, run_python

STATUSES = {"exit": 0, "exception": 1, "interrupt": -signal.SIGINT, "kill": -signal.SIGKILL}


@pytest.mark.slow
@linux_only
@pytest.mark.timeout(50)  # Survivors would keep the output open for longer.
def test_each_ending(tmp_path):
    done = run_python(Path(__file__).with_name("endings.py"), tmp_path, *STATUSES)
    assert done.stdout.splitlines() == [f"{ending} {status}" for ending, status in STATUSES.items()], done.stderr
    assert (tmp_path / "runs").read_text() == "run\n"
    pids = [int(path.suffix[1:]) for path in tmp_path.glob("*.*")]
    assert len(pids) == 14
    assert survivors(pids, 2) == []
    assert done.stderr.count("Traceback") == 2, done.stderr
