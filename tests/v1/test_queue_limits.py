"""Real queues keep to the budget, and nothing that ran on TensorFlow's own waits for ever."""

import threading
import time
import types
import warnings

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tests.v1.support import OURS, drain
from tfload.v1 import queue_limits

pytestmark = pytest.mark.filterwarnings("ignore:.*real TensorFlow queue")
# A quarter of the budget holds 20 rows.
ROW_BYTES, FITTING, COUNT, CAPACITY = 100_000, 20, 90, 2**20


@pytest.fixture
def session(monkeypatch):
    monkeypatch.setenv("TFLOAD_MEMORY_BUDGET", "8MB")
    # With one thread, a wait inside the graph would hang.
    config = tf.ConfigProto(inter_op_parallelism_threads=1, use_per_session_threads=True)
    with tf.Graph().as_default(), tf.Session(config=config) as session:
        yield session


@pytest.fixture
def waiting(monkeypatch):
    """The threads that have had to wait for room."""
    threads = set()

    def sleep(seconds):
        threads.add(threading.current_thread())
        time.sleep(seconds)

    clock = types.SimpleNamespace(sleep=sleep, monotonic=time.monotonic, process_time=time.process_time)
    monkeypatch.setattr(queue_limits, "time", clock)
    return threads


class Feeder(threading.Thread):
    """Puts in (number, row) for each number below COUNT, and then closes the queue."""

    def __init__(self, session, queue, rows=1, grouped=False):
        super().__init__(daemon=True)
        self.session, self.rows, self.error = session, rows, None
        self.given = [tf.placeholder(dtype) for dtype in queue.dtypes]
        self.put = queue.enqueue(self.given) if rows == 1 else queue.enqueue_many(self.given)
        self.put = tf.group(self.put, tf.no_op()) if grouped else self.put
        self.close = queue.close()

    def run(self):
        row = b"x" * ROW_BYTES if self.given[1].dtype == tf.string else np.zeros(ROW_BYTES, np.uint8)
        try:
            for first in range(0, COUNT, self.rows):
                values = (first, row) if self.rows == 1 else (range(first, first + self.rows), [row] * self.rows)
                self.session.run(self.put, dict(zip(self.given, values, strict=True)))
            self.session.run(self.close)
        except tf.errors.OpError as error:
            self.error = error


def until_waiting(thread, waiting):
    while thread.is_alive() and thread not in waiting:
        time.sleep(0.002)


def static_fifo():
    return OURS.FIFOQueue(CAPACITY, [tf.int32, tf.uint8], [[], [ROW_BYTES]])


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (static_fifo, {}),
        (static_fifo, {"rows": 3}),
        (static_fifo, {"grouped": True}),
        (lambda: OURS.FIFOQueue(-1, [tf.int32, tf.uint8]), {}),
        (lambda: OURS.FIFOQueue(CAPACITY, [tf.int32, tf.string], [[], []]), {"rows": 3}),
        (lambda: OURS.PaddingFIFOQueue(CAPACITY, [tf.int32, tf.uint8], [[], [None]]), {}),
    ],
)
def test_a_feeder_waits_at_the_limit_and_loses_nothing(session, waiting, make, options):
    queue = make()
    feeder, size, number = Feeder(session, queue, **options), queue.size(), queue.dequeue()[0]
    feeder.start()
    until_waiting(feeder, waiting)
    assert FITTING <= session.run(size) <= FITTING + 2
    taken = []
    for _ in range(COUNT):
        taken.append(session.run(number))
        assert session.run(size) <= FITTING + 2
    assert taken == list(range(COUNT))


def test_a_dequeue_many_may_be_larger_than_the_limit(session):
    queue = static_fifo()
    feeder, numbers = Feeder(session, queue), queue.dequeue_many(COUNT)[0]
    feeder.start()
    assert session.run(numbers).tolist() == list(range(COUNT))


def test_min_after_dequeue_shrinks(session, waiting):
    with pytest.warns(UserWarning, match=r"min_after_dequeue=1,000 examples of 97.7 KiB .* holds 16\. .*TFLOAD_MEM"):
        queue = OURS.RandomShuffleQueue(CAPACITY, 1000, [tf.int32, tf.uint8], [[], [ROW_BYTES]])
        feeder, size, numbers = Feeder(session, queue), queue.size(), queue.dequeue_many(30)[0]
    feeder.start()
    until_waiting(feeder, waiting)
    assert session.run(size) == FITTING
    taken = np.concatenate(drain(session, numbers)).tolist()
    assert taken != sorted(taken) == list(range(COUNT))


def test_a_pool_of_strings_stays_and_says_so(session, waiting):
    queue = OURS.RandomShuffleQueue(CAPACITY, 40, [tf.int32, tf.string])
    feeder, size, number = Feeder(session, queue), queue.size(), queue.dequeue()[0]
    with pytest.warns(UserWarning, match="Lower min_after_dequeue to 17"):
        feeder.start()
        until_waiting(feeder, waiting)
    assert 40 < session.run(size) <= 46
    assert sorted(drain(session, number)) == list(range(COUNT))


def test_a_converted_queue_plans_from_the_pool_that_was_asked_for(session):
    queue = OURS.RandomShuffleQueue(2000, 1000, tf.uint8, [[ROW_BYTES]])
    OURS.add_queue_runner(OURS.QueueRunner(queue, [queue.enqueue(tf.zeros([ROW_BYTES], tf.uint8))]))
    with pytest.warns(UserWarning, match="min_after_dequeue=1,000 examples"):
        queue.dequeue()


@pytest.mark.parametrize("kind", ["shuffle_batch", "maybe_batch", "batch_join"])
def test_a_batch_call_behind_a_fed_queue_keeps_to_the_limit(session, waiting, kind):
    queue = OURS.FIFOQueue(2, [tf.int32, tf.uint8], [[], [ROW_BYTES]])
    feeder, example = Feeder(session, queue), queue.dequeue()
    if kind == "shuffle_batch":
        with pytest.warns(UserWarning, match="min_after_dequeue=1,000 examples"):
            numbers, _ = OURS.shuffle_batch(example, 30, CAPACITY, 1000)
    elif kind == "maybe_batch":
        numbers, _ = OURS.maybe_batch(example, example[0] >= 0, 30, capacity=CAPACITY)
    else:
        numbers, _ = OURS.batch_join([example], 30, CAPACITY, shapes=[[], [None]], dynamic_pad=True)
    size = tf.get_collection(tf.GraphKeys.QUEUE_RUNNERS)[0].queue.size()
    (runner,) = OURS.start_queue_runners(session)
    feeder.start()
    until_waiting(runner, waiting)
    assert session.run(size) == FITTING
    assert sorted(np.concatenate(drain(session, numbers))) == list(range(COUNT))


def test_a_program_may_enqueue_everything_before_it_dequeues(session, waiting):
    queue = static_fifo()
    Feeder(session, queue).run()
    assert not waiting
    assert drain(session, queue.dequeue()[0]) == list(range(COUNT))


@pytest.mark.parametrize("polls", [False, True])
def test_the_limit_gives_way_to_a_program_that_waits_for_the_feeder(session, monkeypatch, polls):
    monkeypatch.setattr(queue_limits, "_IDLE_SECONDS", 0.05)
    queue = static_fifo()
    feeder, size, number = Feeder(session, queue), queue.size(), queue.dequeue()[0]
    with pytest.warns(UserWarning, match="may be waiting for it to fill"):
        feeder.start()
        while polls and session.run(size) < COUNT:
            pass
        feeder.join()
    assert drain(session, number) == list(range(COUNT))


def test_the_limit_holds_while_the_program_works_on_something_else(session, waiting, monkeypatch):
    monkeypatch.setattr(queue_limits, "_IDLE_SECONDS", 0.0)
    queue_limits.time.process_time = time.monotonic
    queue = static_fifo()
    feeder, size = Feeder(session, queue), queue.size() + 0
    feeder.start()
    until_waiting(feeder, waiting)
    assert session.run(size) == FITTING


@pytest.mark.parametrize("closes_session", [False, True])
def test_closing_ends_the_wait(session, waiting, closes_session):
    queue = static_fifo()
    feeder, cancel = Feeder(session, queue), queue.close(cancel_pending_enqueues=True)
    feeder.start()
    until_waiting(feeder, waiting)
    with warnings.catch_warnings(record=True) as caught:
        session.close() if closes_session else session.run(cancel)
        feeder.join()
    assert isinstance(feeder.error, tf.errors.CancelledError) and not caught
