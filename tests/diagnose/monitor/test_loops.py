import gc
import time

import numpy as np
import pytest
import tensorflow as tf

import tfload
from tests.diagnose.monitor.support import charts, loop, sleeping
from tfload.diagnose.monitor.clock import examples_in
from tfload.diagnose.monitor.cpu_contention import CpuContention
from tfload.diagnose.monitor.verdict import Measured, judge
from tfload.engine import budget

v1 = tf.compat.v1


@pytest.mark.slow
def test_the_share_is_that_of_a_stopwatch():
    waits, works = [], []

    def timed(seconds, times):
        start = time.perf_counter()
        time.sleep(seconds)
        times.append(time.perf_counter() - start)
        return np.zeros((5, 2))

    with tfload.Monitor() as monitor:
        for _ in range(2):
            for _ in monitor.watch(timed(0.02, waits) for _ in range(10)):
                timed(0.01, works)
            time.sleep(0.2)
    seconds = sum(waits[1:] + works[1:])
    assert monitor.verdict.wait_share == pytest.approx(sum(waits[1:]) / seconds, abs=0.05)
    assert monitor.verdict.examples_per_second == pytest.approx(19 * 5 / seconds, rel=0.1)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(tf.data.experimental, "get_model_proto"), reason="this TensorFlow keeps no count")
@pytest.mark.parametrize(("input_seconds", "step_seconds", "fill"), [(0.01, 0, 0), (0, 0.02, 1)])
def test_the_fill_of_a_prefetch_buffer(tmp_path, input_seconds, step_seconds, fill):
    loop(tf.data.Dataset.range(10**6).map(sleeping(input_seconds)).prefetch(8), step_seconds, 0.3, tmp_path)
    assert charts(tmp_path)["input/buffer_fill/prefetch"].values[0] == pytest.approx(fill, abs=0.3)


@pytest.mark.parametrize(
    ("batch", "count"),
    [
        (({"a": np.zeros((3, 2))}, np.zeros(3)), 3),
        ([np.zeros((3, 2)), np.zeros(3)], 3),
        (["a", "b"], 2),
        (7, 1),
        (np.float32(1), 1),
        (lambda: tf.ragged.constant([[1], [2, 3]]), 2),
        (lambda: tf.sparse.eye(4), 4),
        (lambda: tf.constant(1), 1),
    ],
)
def test_examples_in_a_batch(batch, count):
    assert examples_in(batch() if callable(batch) else batch) == count


def test_a_budget_counts_while_its_pipeline_lives(tmp_path):
    (tmp_path / "a").write_bytes(bytes(8))
    gc.collect()
    before = budget.in_use()
    data = tfload.from_fixed_records(tmp_path / "a", 1, memory_budget=10**8).take(1)
    assert budget.in_use() == before + 10**8
    del data
    gc.collect()
    assert budget.in_use() == before


def session_run(inputs, model_seconds, steps, log_dir=None, threads=0):
    """Under a MonitoredSession, which finalises the graph and counts its runs."""

    class Counter(v1.train.SessionRunHook):
        runs = 0

        def before_run(self, _):
            self.runs += 1

    with tf.Graph().as_default(), tfload.Monitor(log_dir) as monitor:
        batch = monitor.watch({"x": inputs()})["x"]
        train, counter = sleeping(model_seconds)(batch), Counter()
        creator = v1.train.ChiefSessionCreator(config=v1.ConfigProto(inter_op_parallelism_threads=threads))
        with v1.train.MonitoredSession(creator, [counter]) as session:
            for _ in range(steps):
                session.run(train)
                monitor.step(session)
    assert counter.runs == steps
    return monitor.verdict


def queues(library, first, second):
    def inputs():
        number = library.range_input_producer(1000, name="numbers").dequeue()
        pair = library.batch([sleeping(first)(number)], 2, capacity=8, name="pairs")
        return library.shuffle_batch([sleeping(second)(pair)], 2, 8, 2, name="batches")

    return inputs


@pytest.mark.slow
@pytest.mark.parametrize(("first", "second", "queue"), [(0.005, 0, "pairs"), (0, 0.01, "batches")])
def test_the_queue_that_runs_empty(tmp_path, first, second, queue):
    verdict = session_run(queues(v1.train, first, second), 0, 40, tmp_path)
    assert verdict.bound == "input"
    assert verdict.stage.startswith(f"the 1 thread filling the queue {queue}/")
    assert 10 < verdict.examples_per_second < 2 / 0.02 * 1.3
    fills = {tag.split("/")[2]: chart.values for tag, chart in charts(tmp_path).items() if "buffer_fill" in tag}
    assert max(fills[queue]) < 0.5 < min(fills["numbers"])


@pytest.mark.slow
@pytest.mark.parametrize("library", [v1.train, tfload.v1], ids=["queues", "drop-ins"])
def test_a_slow_model_on_one_thread_is_not_taken_for_input(library):
    verdict = session_run(lambda: library.batch([tf.random.uniform([2])], 2), 0.02, 35, threads=-1)
    assert verdict.bound == "model"


@pytest.mark.slow
@pytest.mark.parametrize("library", [v1.train, tfload.v1], ids=["queues", "drop-ins"])
def test_slow_ops_after_the_batch_call(library):
    verdict = session_run(lambda: sleeping(0.02)(queues(library, 0, 0)()), 0, 40)
    assert verdict.stage.startswith("what comes after")


def test_a_few_quick_steps_are_too_short_to_tell():
    verdict = session_run(lambda: tfload.v1.batch([tf.random.uniform([2])], 2), 0, 4)
    assert verdict.bound is None and "too short to tell. It timed" in verdict.text


@pytest.mark.slow
def test_slow_code_among_the_drop_ins():
    verdict = session_run(queues(tfload.v1, 0.004, 0), 0, 60)
    assert (verdict.bound, verdict.stage) == ("input", "the code between the reader and the batch call")


@pytest.mark.slow
def test_sessions_that_are_closed_before_the_end():
    with tf.Graph().as_default(), tfload.Monitor() as monitor:
        data = tf.data.Dataset.range(10**6).batch(3).map(sleeping(0.01))
        batch = monitor.watch(v1.data.make_one_shot_iterator(data).get_next())
        for _ in range(2):
            with v1.Session() as session:
                for _ in range(40):
                    session.run(batch)
                    monitor.step(session)
        time.sleep(1)
    assert monitor.verdict.wait_share > 0.5
    assert monitor._clock.read().batches > 40


@pytest.mark.slow
def test_epochs_of_two_steps_are_not_blamed_for_being_epochs():
    with tfload.Monitor() as monitor:
        for _ in range(6):
            list(monitor.watch(time.sleep(seconds) for seconds in (0.06, 0.04)))
    assert monitor.verdict.stage == "the Python code that makes the batches"


@pytest.mark.slow
def test_the_cpu_time_of_an_iterators_threads_is_the_inputs():
    tf.ones(1) + 1
    contention = CpuContention()
    iterator = iter(tf.data.Dataset.range(10**6).map(lambda _: tf.sort(tf.random.uniform([200_000]))).prefetch(1))
    end = time.process_time() + 0.6
    while time.process_time() < end:
        next(iterator), sum(range(10**5))
    assert 0.6 < contention.shares()[0] < 1


@pytest.mark.parametrize(("cpus", "has_gpu", "gain"), [(2, False, 4), (64, False, 1.25), (2, True, 1.25)])
def test_input_that_takes_cpus_from_the_model_could_gain_more_than_its_wait(cpus, has_gpu, gain):
    run = Measured(10, 100, 100, 2, 0, None, None, 5, 15, cpus, has_gpu, [], 0)
    assert judge(run).most_gain == pytest.approx(gain)


def test_misuse():
    monitor = tfload.Monitor()
    with pytest.raises(tfload.Error, match="for session code"):
        monitor.step(None)
    with pytest.raises(tfload.Error, match="int has no batches"):
        monitor.watch(3)
    with tf.Graph().as_default():
        with pytest.raises(tfload.Error, match="no queue or iterator"):
            monitor.watch(v1.placeholder(tf.float32))
        with pytest.raises(tfload.Error, match="cannot loop in a graph"):
            monitor.watch(tf.data.Dataset.range(3))
        with monitor:
            monitor.watch(v1.data.make_one_shot_iterator(tf.data.Dataset.range(3)).get_next())
    assert "never called" in monitor.verdict.text
