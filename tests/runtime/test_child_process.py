import contextlib
import subprocess
import sys

import pytest

from tfload.runtime import child_process

# Both hold standard output open, so it ends only when both have.
PARENT = """\
import subprocess, sys, time
subprocess.Popen([sys.executable, "-c", "import time; time.sleep(40)"], start_new_session={escapes})
print(flush=True)
time.sleep({seconds})
"""


@contextlib.contextmanager
def started(leads_group, escapes, seconds):
    command = [sys.executable, "-c", PARENT.format(escapes=escapes, seconds=seconds)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=leads_group) as child:
        child.stdout.readline()
        yield child


@pytest.mark.parametrize("leads_group", [False, True])
def test_a_descendant_in_another_group_is_killed(leads_group):
    with started(leads_group, escapes=True, seconds=40) as child:
        child_process.kill(child, leads_group=leads_group)
        child.communicate(timeout=20)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no process groups")
def test_the_group_reaches_an_orphan():
    with started(leads_group=True, escapes=False, seconds=0) as child:
        child.wait(20)
        assert child_process.family(child) == []
        child_process.kill(child, leads_group=True)
        child.communicate(timeout=20)
