import json
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT
from tools.try_project import OFFLINE, judge

needs_namespaces = pytest.mark.skipif(
    not shutil.which("unshare") or subprocess.run([*OFFLINE, "true"], capture_output=True).returncode != 0,
    reason="needs unshare, ip and user namespaces",
)

SESSION = """
import sys
import tensorflow as tf
weight = tf.Variable(1.0)
loss = tf.square(weight)
train = tf.train.AdamOptimizer().minimize(loss)
session = tf.Session()
session.run(tf.global_variables_initializer())
for step in xrange(int(sys.argv[1])):
    print session.run(loss)
    session.run({"train": [train]})
raise IOError, "no room for the checkpoint"
"""

KERAS = """
import keras, numpy, tf_keras
data = numpy.ones((4, 1))
for library in (keras, tf_keras):
    model = library.Sequential([library.Input((1,)), library.layers.Dense(1)])
    model.compile("sgd", "mse")
    model.fit(data, data, batch_size=2)
    model.train_on_batch(data, data)
    model.evaluate(data, data)
"""


def try_project(folder, *flags):
    command = [sys.executable, ROOT / "tools/try_project.py", folder, *flags]
    process = subprocess.run(command, capture_output=True, text=True)
    return process.returncode, json.loads(process.stdout)


@pytest.mark.slow
@needs_namespaces
def test_a_long_run_is_stopped_and_a_late_crash_is_reported(tmp_path):
    (tmp_path / "train.py").write_text(SESSION)
    commands = ["--train", "python train.py 1000", "--resume", "python train.py 2"]
    status, report = try_project(tmp_path, *commands, "--steps", "5")
    train, resume = report["commands"].values()
    assert (status, report["migrate"]["status"]) == (0, 0)
    assert (train["outcome"], train["steps"], train["status"]) == ("trained", 5, None)
    assert (resume["outcome"], resume["steps"]) == ("crashed", 2)
    assert resume["exception"] == "OSError: no room for the checkpoint"
    assert (tmp_path / "train.py").read_text() == SESSION


@pytest.mark.slow
@needs_namespaces
def test_keras_steps_are_counted_once(tmp_path):
    (tmp_path / "train.py").write_text(KERAS)
    _, report = try_project(tmp_path, "--no-migrate", "--train", "python train.py")
    assert report["commands"]["train"]["steps"] == 6


@needs_namespaces
@pytest.mark.parametrize(("command", "status"), [("true", 0), ("sleep 60", None)])
def test_a_run_without_an_error_has_not_always_trained(tmp_path, command, status):
    exit_status, report = try_project(tmp_path, "--no-migrate", "--train", command, "--seconds", "1")
    train = report["commands"]["train"]
    assert (exit_status, train["outcome"], train["status"]) == (1, "no step", status)


@needs_namespaces
def test_loopback_is_the_only_network(tmp_path):
    only_loopback = """test "$(ip -o link show up | cut -d: -f2)" = ' lo'"""
    _, report = try_project(tmp_path, "--no-migrate", "--prepare", only_loopback, "--train", "true")
    assert report["commands"]["prepare"]["outcome"] == "ran"


def test_a_run_that_hangs_after_some_steps_has_not_trained():
    assert judge("train", None, steps=3, stalled=True) == "stalled"
