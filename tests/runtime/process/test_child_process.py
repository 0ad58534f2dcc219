import contextlib
import os
import subprocess
import sys
import time

import psutil
import pytest

from tests.support import linux_only
from tfload.runtime.process import child_process
from tfload.runtime.process.child_process import ChildProcess

PARENT = """\
import subprocess, sys, time
child = subprocess.Popen([sys.executable, "-ISc", "import time; time.sleep(40)"], start_new_session={escapes})
print(child.pid, flush=True)
time.sleep({seconds})
"""


@contextlib.contextmanager
def started(isolation, escapes, seconds=40):
    """Yields the child and the grandchild."""
    command = [sys.executable, "-ISc", PARENT.format(escapes=escapes, seconds=seconds)]
    with contextlib.closing(ChildProcess(command, isolation, stdout=subprocess.PIPE)) as child:
        yield child, psutil.Process(int(child.stdout.readline()))


def reaches(process, *states):
    deadline = time.monotonic() + 20
    while time.monotonic() < deadline:
        try:
            if process.status() in states:
                return True
        except psutil.NoSuchProcess:
            return psutil.STATUS_ZOMBIE in states
        time.sleep(0.005)
    return False


@pytest.mark.parametrize("isolation", [None, "group", "session"])
def test_a_descendant_in_another_group_is_killed(isolation):
    with started(isolation, escapes=True) as (child, grandchild):
        pass
    assert child.returncode is not None
    assert reaches(grandchild, psutil.STATUS_ZOMBIE)


@linux_only
@pytest.mark.parametrize("isolation", ["group", "session"])
def test_the_group_reaches_an_orphan(isolation):
    with started(isolation, escapes=False, seconds=0) as (child, grandchild):
        assert child.wait_for(20) == 0
        assert reaches(grandchild, psutil.STATUS_SLEEPING)
    assert reaches(grandchild, psutil.STATUS_ZOMBIE)


def test_descendants_are_paused_and_resumed():
    with started("group", escapes=False) as (child, grandchild):
        child.pause()
        assert reaches(grandchild, psutil.STATUS_STOPPED)
        child.resume()
        assert reaches(grandchild, psutil.STATUS_SLEEPING, psutil.STATUS_RUNNING)


def test_a_time_limit_ends_a_blocked_read():
    with started(None, escapes=False) as (child, _):
        with child.time_limit(30) as expired:
            assert child.wait_for(0.01) is None
        assert not expired.is_set()
        with child.time_limit(0.05) as expired:
            assert child.stdout.read() == b""
        assert expired.is_set()


def test_a_fork_of_the_parent_leaves_the_child_alone(monkeypatch):
    with started("session", escapes=False) as (child, _), monkeypatch.context() as patch:
        patch.setattr(os, "getpid", lambda: -1)
        child.close()
        assert child.wait_for(0.05) is None


def test_output_can_be_read_while_the_program_writes():
    program = "import sys, time\nfor n in range(30): print(n, flush=True); time.sleep(0.01)\nsys.exit('failed')"
    seen = []
    done = child_process.run([sys.executable, "-ISc", program], 30, on_output=seen.append)
    assert (done.status, done.stdout.split(), done.last_error_line) == (1, list(map(str, range(30))), "failed")
    assert len(seen) > 1
    assert all(done.stdout.startswith(text) for text in seen)
