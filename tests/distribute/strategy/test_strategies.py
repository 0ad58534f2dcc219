import contextlib
import json
import os
import signal

import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import tfload
from tests.distribute.support import QUIET, Served, X, Y, assert_same, model_of
from tests.support import Forked, linux_only
from tfload.distribute.network.ports import free_port

pytestmark = linux_only
PROGRAM = "tests.distribute.programs.synchronous"
EXACT = "shuffled_records", "arrays", "own_loss_and_steps", "moving_statistics"


@pytest.fixture
def folder(records):
    tfload.write_fixed_records(records.parent / "numbers.dat", {"x": X, "label": np.arange(203)})
    for name, rows in (("a", slice(150)), ("b", slice(150, None))):
        np.savetxt(records.parent / f"{name}.csv", np.hstack([X, Y])[rows], delimiter=",")
        np.savetxt(records.parent / f"{name}.txt", np.arange(203)[rows], "%d")
    return records.parent


@contextlib.contextmanager
def two_workers(folder, *cases):
    """One is told its place by a spec, and the other by TF_CONFIG."""
    addresses = [f"localhost:{free_port()}" for _ in range(2)]
    config = {"TF_CONFIG": json.dumps({"cluster": {"worker": addresses}, "task": {"type": "worker", "index": 1}})}
    with (
        Forked(PROGRAM, folder, f"worker={','.join(addresses)}", "worker:0", *cases) as first,
        Forked(PROGRAM, folder, "", "", *cases, environment=config) as second,
    ):
        yield first, second


@pytest.mark.slow
def test_mirrored_matches_one_device(folder):
    with Forked(PROGRAM, folder, "cpu:3", "", *EXACT, "tf_keras_uneven_batches") as process:
        assert process.finish().stdout.count("passed") == len(EXACT) + 1


@pytest.mark.slow
def test_workers_match_one_device_and_see_each_example_once(folder):
    cases = *EXACT, "each_example_once", "stock_distribution", "faults"
    with two_workers(folder, *cases, "until_stopped") as (first, second):
        for worker in (first, second):
            worker.expect(r"(?s)(passed.*){7}training", 200)
        os.kill(second.pid, signal.SIGKILL)
        assert "RemoteError: Another worker was lost" in first.finish(1, 60).stderr


@pytest.mark.slow
def test_parameter_servers_lose_no_update():
    with Served("--role", "ps") as ps, Served() as first, Served("--role", "worker") as second:
        spec = f"worker={first.address},{second.address} ps={ps.address}"
        with Forked("tests.distribute.programs.chief", spec, first.pid, second.pid) as chief:
            assert chief.finish(seconds=120).stdout.split() == ["counted", "noticed"]


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"library": tf_keras}])
def test_one_device_is_keras_own_fit(options, monkeypatch):
    monkeypatch.delenv("TF_CONFIG", raising=False)
    monkeypatch.delattr("tfload.distribute.steps.keras_override.override_step")
    with tfload.strategy().scope():
        model = model_of(optimizer="sgd", **options)
    alone = model_of(optimizer="sgd", **options)
    assert_same(model, alone, tfload.fit(model, X, Y, 203, 2, **QUIET), alone.fit(X, Y, 203, 2, **QUIET))


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [
        ("mirored", {}, "is not a strategy"),
        ("cpu:2", {"task": "worker:0"}, "is not a strategy"),
        ("gpu:64", {}, "too few"),
        ("cpu:2", {}, "top of the program"),
        ("workers=localhost:1", {}, "is not a job"),
        ("worker=localhost:1,localhost:1", {}, "twice"),
        ("worker=localhost:1,localhost:2", {}, "say which it is"),
        ("worker=localhost:1, localhost:2", {"task": "worker:2"}, "no task worker:2. It has 2 worker"),
        ({"worker": ["a.invalid:1", "b.invalid:1"]}, {"task": "worker:0"}, "pass listen="),
        ("worker=localhost:1 ps=localhost:2", {"task": "ps:0"}, "run `tfload serve`"),
        ("ps=localhost:2", {}, "has no worker"),
    ],
)
def test_what_is_no_strategy(spec, options, message):
    tf.constant(0)
    with pytest.raises(tfload.Error, match=message):
        tfload.strategy(spec, **options)


def test_a_broken_tf_config(monkeypatch):
    monkeypatch.setenv("TF_CONFIG", '{"cluster": ["a:1"]}')
    with pytest.raises(tfload.Error, match="TF_CONFIG cannot be read"):
        tfload.strategy()
