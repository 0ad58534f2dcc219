"""Sessions of every kind, checkpoints, summaries and signals."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import tfload
from tests.support import linux_only, run_python, write
from tests.v1.support import OURS, REAL, drain, numbers, read_number, write_lines

DRIVERS = {
    "Session": lambda _: tf.Session(),
    "one thread": lambda _: tf.Session(
        config=tf.ConfigProto(inter_op_parallelism_threads=1, intra_op_parallelism_threads=1)
    ),
    "Supervisor": lambda _: tf.train.Supervisor().managed_session(),
    "MonitoredTrainingSession": lambda folder: tf.train.MonitoredTrainingSession(checkpoint_dir=folder),
}


@pytest.mark.slow
@pytest.mark.parametrize("driver", DRIVERS)
def test_each_driver_runs_to_the_end_with_no_initialiser(tmp_path, both_behaviours, driver):
    path = write_lines(tmp_path / "data", range(10))
    with tf.Graph().as_default():
        tf.train.get_or_create_global_step()
        number = read_number(OURS, OURS.string_input_producer([path], num_epochs=2))
        batch = OURS.batch([tf.cond(number > 4, lambda: number, lambda: -number)], 3)
        with DRIVERS[driver](str(tmp_path / "log")) as session:
            results = drain(session, batch)
    assert np.abs(results).ravel().tolist() == [*range(10), *range(8)]


def test_each_session_starts_afresh():
    with tf.Graph().as_default():
        batch = OURS.batch([numbers(OURS, 4)], 2)
        for _ in range(2):
            session = tf.InteractiveSession()
            assert OURS.start_queue_runners() == []
            assert batch.eval().tolist() == [0, 1]
            session.close()


def test_a_checkpoint_of_the_original_restores_and_the_graph_exports(tmp_path, tf1_behaviour):
    def model(api):
        tf.Variable(1.0)
        batch = api.shuffle_batch([numbers(api, 4, 2)], 2, 9, 3)
        return batch, tf.Variable(tf.random_uniform([3]))

    with tf.Graph().as_default(), tf.Session() as session:
        _, weights = model(REAL)
        session.run(tf.global_variables_initializer())
        saved, checkpoint = session.run(weights), tf.train.Saver().save(session, f"{tmp_path}/old")
    with tf.Graph().as_default(), tf.Session() as session:
        batch, weights = model(OURS)
        saver = tf.train.Saver()
        saver.restore(session, checkpoint)
        assert np.array_equal(session.run(weights), saved)
        saver.save(session, f"{tmp_path}/new")
    with tf.Graph().as_default(), tf.Session() as session:
        tf.train.import_meta_graph(f"{tmp_path}/new.meta").restore(session, f"{tmp_path}/new")
        assert sorted(np.ravel(drain(session, batch.name))) == [0, 0, 1, 1, 2, 2, 3, 3]


@pytest.mark.slow
def test_the_batch_has_its_old_name_and_can_be_fed():
    for api in (REAL, OURS):
        with tf.Graph().as_default(), tf.Session() as session:
            with tf.name_scope("train"):
                batches = [api.batch([numbers(api, 4)], 2, name=name) for name in (None, None, "images")]
            assert [batch.name for batch in batches] == ["train/batch:0", "train/batch_1:0", "train/images:0"]
            assert session.run(-batches[2], {"train/images:0": [5, 6]}).tolist() == [-5, -6]


def test_nothing_of_the_input_goes_to_a_parameter_server():
    with tf.Graph().as_default() as graph, tf.device(tf.train.replica_device_setter(1, worker_device="/job:worker")):
        OURS.batch(OURS.slice_input_producer([np.arange(10**5)], 1), 2)
    assert {tf.DeviceSpec.from_string(op.device).job for op in graph.get_operations()} == {"worker"}


def test_the_summary_is_the_measured_wait_and_takes_no_batch():
    def slow(n):
        time.sleep(0.2 * (n == 0))
        return n

    with tf.Graph().as_default(), tf.Session() as session:
        batch = OURS.batch([tf.reshape(tf.py_func(slow, [numbers(OURS, 6)], tf.int32), [])], 2)
        summaries = tf.summary.merge_all()
        assert session.run(batch).tolist() == [0, 1]
        (value,) = tf.Summary.FromString(session.run(summaries)).value
        assert (value.tag, value.simple_value >= 0.2) == ("batch/input_wait_seconds", True)
        assert drain(session, batch) == [[2, 3], [4, 5]]


def test_a_real_queue_keeps_its_fill_summary():
    with tf.Graph().as_default(), pytest.warns(UserWarning, match="shared_name"):
        OURS.shuffle_batch([numbers(OURS, 6)], 2, 30, 10, shared_name="real")
        assert "shuffle_batch/fraction_over_10_of_20_full" in [one.op.name for one in tf.get_collection("summaries")]


LOOP = """
import sys, tensorflow.compat.v1 as tf, tfload
tf.disable_v2_behavior()
_, record = tfload.v1.FixedLengthRecordReader(4).read(tfload.v1.string_input_producer([sys.argv[1]]))
number = tf.reshape(tf.py_func(len, [record], tf.int64), [])
batch, session = tfload.v1.shuffle_batch([number], 32, 2000, 1000, num_threads=4), tf.Session()
session.run(batch)
print("running", flush=True)
while True:
    session.run(batch)
"""


@pytest.mark.slow
@linux_only
def test_ctrl_c_ends_the_program(tmp_path):
    command = [sys.executable, "-c", LOOP, write(tmp_path / "data", os.urandom(400))]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert process.stdout.readline() == "running\n"
            process.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in process.communicate(timeout=30)[1]
            assert process.returncode == -signal.SIGINT
        finally:
            process.kill()


ENDING = """
import time, tensorflow.compat.v1 as tf, tfload
def build():
    number = tfload.v1.range_input_producer(99).dequeue()
    slow = tf.py_func(lambda n: time.sleep(DELAY[0]) or n, [number], tf.int32)
    return tfload.v1.batch([tf.reshape(slow, [])], 100, num_threads=2)
DELAY = [0]
batches = iter(tfload.from_queue_pipeline(build))
with tf.Graph().as_default():
    batch, session = build(), tf.Session()
session.run(batch), next(batches)
DELAY[0] = 0.2
"""


@pytest.mark.slow
def test_a_program_ends_while_python_is_being_read_ahead():
    run_python("-c", ENDING)


def test_a_reader_with_no_batch_call_reports_its_wait(tmp_path):
    (tmp_path / "a").write_text("one\ntwo\n")
    with tf.Graph().as_default(), tf.Session() as session:
        name = tf.py_func(lambda: time.sleep(0.3) or str(tmp_path / "a").encode(), [], tf.string)
        files = tfload.v1.string_input_producer(tf.reshape(name, [1]), num_epochs=1)
        _, line = tfload.v1.TextLineReader().read(files)
        summary = tf.summary.merge_all()
        assert session.run(line) == b"one"
        (value,) = tf.Summary.FromString(session.run(summary)).value
        assert (value.tag, value.simple_value >= 0.2) == ("ReaderRead/input_wait_seconds", True)
        assert session.run(line) == b"two"
