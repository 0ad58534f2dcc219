"""Whole searches, over a stand-in for TensorFlow that starts at once. tests/diagnose/tuning has the real one."""

import contextlib
import json
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.support import linux_only, run_python
from tfload.diagnose.tuning import profile, trial
from tfload.diagnose.tuning.settings import Settings
from tfload.diagnose.tuning.trial_pool import TrialPool

pytestmark = pytest.mark.slow
STAND_IN = """\
import types
class function:
    def __init__(self, body): self.body = body
    def __call__(self): return self.body()
class GradientTape:
    def gradient(self): pass
class Holder: pass
config = types.SimpleNamespace(threading=Holder())
compat = types.SimpleNamespace(v1=types.SimpleNamespace(config=config))
executing_eagerly = lambda: True
"""
TRAIN = """\
import os, time
{}import tensorflow as tf
@tf.function
def step():
    tf.GradientTape().gradient()
    time.sleep(0.001 if os.environ.get("OMP_NUM_THREADS") == "1" else 0.005)
while True:
    step()
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "tensorflow/python/client").mkdir(parents=True)
    (tmp_path / "tensorflow/python/client/session.py").write_text("class BaseSession: pass")
    (tmp_path / "tensorflow/__init__.py").write_text(STAND_IN)
    (tmp_path / "train.py").write_text(TRAIN.format(""))
    monkeypatch.chdir(tmp_path)
    for name in trial.WATCHED:
        monkeypatch.delenv(name, raising=False)
    return tmp_path


def tune(*words, status=0):
    return run_python("-m", "tfload", "tune", "--seconds", 0.1, *words, status=status)


def test_a_search_saves_its_winner_and_stops_a_script_before_its_next_line(folder):
    done = tune("--", "sh", "-c", '"$0" train.py --json; touch uploaded', sys.executable)
    assert "several times" in done.stderr
    assert "Timed the training steps at train.py:8" in done.stdout
    assert "(default)" in done.stdout
    (entry,) = profile.read(folder / profile.NAME)
    assert (entry.program, entry.settings.environment) == ("train.py", {"OMP_NUM_THREADS": "1"})
    assert f"Fastest: {entry.settings}" in done.stdout
    assert not (folder / "uploaded").exists()


def test_a_setting_of_the_script_that_is_in_the_way(folder, monkeypatch):
    monkeypatch.setenv("KMP_BLOCKTIME", "1")
    (folder / "train.py").write_text(TRAIN.format('os.putenv("OMP_NUM_THREADS", "7"); '))
    result = json.loads(tune("--json", "--profile", "kept", sys.executable, "train.py", status=1).stdout)
    assert [list(override.values()) for override in result["overrides"]] == [
        ["KMP_BLOCKTIME", "1", "Your environment"],
        ["OMP_NUM_THREADS", "7", "train.py:2"],
    ]
    assert result["winner"]["times_default"] > 1.5
    assert result["profile"] == "kept"


@linux_only
@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ('import fcntl; fcntl.flock(lock := open("lock", "w"), fcntl.LOCK_EX | fcntl.LOCK_NB); ', "another copy"),
        ('import socket; server = socket.create_server(("127.0.0.1", 0)); ', "a port open"),
    ],
)
def test_a_program_that_must_be_alone(folder, line, reason):
    (folder / "train.py").write_text(TRAIN.format(line))
    said = []
    with contextlib.closing(TrialPool([sys.executable, "train.py"], 0.05, True, said.append)) as copies:
        assert all(copies.turn(settings, 60).trains for settings in (None, Settings(1, 1), None))
    assert not copies.is_paired
    assert reason in said[0]


@linux_only
def test_a_copy_is_paused_between_turns_and_started_again_when_it_ends(folder):
    (folder / "train.py").write_text(
        TRAIN.format('open(f"{os.getpid()}.pid", "w"); ').replace("while True", "for _ in range(40)")
    )
    with contextlib.closing(TrialPool([sys.executable, "train.py"], 0.05, True, print)) as copies:
        copies.turn(None, 60)
        (first,) = (psutil.Process(int(path.stem)) for path in folder.glob("*.pid"))
        while first.status() != psutil.STATUS_STOPPED:
            time.sleep(0.01)
        assert all(copies.turn(None, 60).steps_per_second < 200 for _ in range(8))
    assert not first.is_running()
    assert len(list(folder.glob("*.pid"))) > 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["no-such-program"], "no-such-program cannot be run"),
        # Not a clear-screen, which typer takes out by itself, and not a KeyError, which prints a repr.
        ([sys.executable, "-c", "raise ValueError('\x1b]0;title')"], "exited with 1. Get it to run"),
        ([sys.executable, "-c", "import tensorflow"], "ended after 0 training steps"),
        ([sys.executable, "-I", "-c", ""], "no Python that tfload can watch"),
        (["--time-limit", 2, sys.executable, "-c", "import time; time.sleep(200)"], "Raise --time-limit"),
        (["--profile", "absent/a", "true"], "cannot be written"),
    ],
)
def test_what_cannot_be_timed(folder, words, message):
    errors = tune("--one-at-a-time", *words, status=2).stderr
    assert "Two copies" not in errors
    assert message in errors
    assert "\x1b" not in errors
    assert not (folder / profile.NAME).exists()


def test_the_users_own_sitecustomize_still_runs(folder, monkeypatch):
    (folder / "site").mkdir()
    (folder / "site/sitecustomize.py").write_text("import sys; sys.customised = 'yes, it did'")
    monkeypatch.setenv("PYTHONPATH", str(folder / "site"))
    assert "yes, it did" in tune(sys.executable, "-c", "import sys; print(sys.customised)", status=2).stderr


@linux_only
def test_a_tuner_that_is_killed_leaves_no_copy(folder):
    (folder / "train.py").write_text(TRAIN.format('open(f"{os.getpid()}.pid", "w"); '))
    with subprocess.Popen([sys.executable, "-m", "tfload", "tune", sys.executable, "train.py"]) as process:
        while len(list(folder.glob("*.pid"))) < 3:
            time.sleep(0.05)
        copies = psutil.Process(process.pid).children()
        process.kill()
    assert len(copies) == 2
    for copy in copies:
        with contextlib.suppress(psutil.NoSuchProcess):
            deadline = time.monotonic() + 20
            while copy.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline
                time.sleep(0.05)


@linux_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_process(folder, number):
    program = "import os, time; open(f'{os.getpid()}.pid', 'w'); time.sleep(200)"
    command = [sys.executable, "-m", "tfload", "tune", sys.executable, "-c", program]
    # A test run in the background inherits an ignored SIGINT.
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        while not (started := list(folder.glob("*.pid"))):
            time.sleep(0.05)
        process.send_signal(number)
        assert process.wait(30) == 128 + number
    assert not psutil.pid_exists(int(started[0].stem))
