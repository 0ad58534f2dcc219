"""What a worker is, what reaches it, and what happens when it fails."""

import concurrent.futures
import contextlib
import functools
import gc
import itertools
import json
import os
import socket
import sys
import threading
import time
import warnings

import numpy as np
import pytest
import tensorflow as tf
import threadpoolctl

import tfload
from tests.sources.python.sources import Items, die, die_once
from tests.sources.python.support import STRICT, fails, listed, survivors
from tests.support import joined
from tfload.runtime.process import fork
from tfload.sources.python.read import runner
from tfload.sources.python.workers import objections

pytestmark = STRICT


def hidden(name):
    """A global of a library, where a snapshot does not see it."""
    return vars(json)[name]


@pytest.mark.slow
def test_a_worker_has_no_gpu_and_one_thread():
    def report(_):
        threads = max(pool["num_threads"] for pool in threadpoolctl.threadpool_info())
        return os.getpid(), os.environ.get("CUDA_VISIBLE_DEVICES", ""), threads

    reports = {
        report for report in listed(tfload.from_sequence(Items(12, report), workers=2)) if report[0] != os.getpid()
    }
    assert len(reports) == 2 and {report[1:] for report in reports} == {(b"-1", 1)}


@pytest.mark.slow
def test_a_fork_finalises_none_of_the_programs_garbage(tmp_path):
    class Garbage:
        def __del__(self):
            (tmp_path / str(os.getpid())).touch()

    garbage = Garbage()
    garbage.cycle, thresholds = garbage, gc.get_threshold()
    # A handler that starts a collection before `fork` has returned.
    armed = [True]
    os.register_at_fork(after_in_child=lambda: armed and (gc.set_threshold(1, 1, 1), [[] for _ in range(10**5)]))
    gc.set_threshold(10**9)
    del garbage
    try:
        with contextlib.closing(fork.Fork(lambda connection: (gc.collect(), connection.send(b".")))) as child:
            assert child.connection.recv(1) == b"."
    finally:
        armed.clear()
        gc.set_threshold(*thresholds)
    gc.collect()
    assert [path.name for path in tmp_path.iterdir()] == [str(os.getpid())]


@pytest.mark.slow
def test_local_classes_as_shards_and_cached_functions():
    class Part:
        def __init__(self, number):
            self.number = number

    @functools.cache
    def factorial(number):
        return number * factorial(number - 1) if number else 1

    dataset = tfload.from_generator(lambda part: [factorial(part.number)], shards=map(Part, range(5)), workers=2)
    assert listed(dataset) == [1, 1, 2, 6, 24]


@pytest.mark.slow
def test_a_mapped_file_is_mapped_again(tmp_path):
    np.save(tmp_path / "rows.npy", np.arange(4000).reshape(-1, 4))
    rows = np.load(tmp_path / "rows.npy", mmap_mode="r")[900:100:-3, 1:]
    np.testing.assert_array_equal(joined(tfload.from_sequence(rows, workers=2, batch_size=50)), rows)


@pytest.mark.slow
def test_each_worker_has_its_own_position_in_an_open_file(tmp_path):
    (tmp_path / "bytes").write_bytes(bytes(range(100)))
    with open(tmp_path / "bytes", "rb", buffering=0) as file:

        def read(index):
            file.seek(index)
            time.sleep(0.002)
            return file.read(1)[0], os.getpid()

        values, pids = zip(*listed(tfload.from_sequence(Items(100, read), workers=3)), strict=True)
    assert values == tuple(range(100)) and len(set(pids)) == 4


@pytest.mark.slow
def test_a_connection_that_a_library_holds_is_not_shared(monkeypatch):
    ours, theirs = socket.socketpair()
    monkeypatch.setattr(json, "connection", ours, raising=False)

    def read(index):
        return index * hidden("connection").send(b".") if index >= 20 else index

    with ours, theirs, pytest.warns(UserWarning, match="it fails in a worker, and not here"):
        assert listed(tfload.from_sequence(Items(40, read), workers=2, on_error="skip")) == list(range(40))
        assert theirs.recv(100) == b"." * 20


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sequence", "shards"])
@pytest.mark.parametrize("first", [0, 25])
def test_a_source_that_runs_ops_never_hangs(kind, first):
    def read(index):
        try:
            return (
                int(tf.reduce_sum(tf.ones((300, 300)) @ tf.ones((300, 300))) * 0) + index if index >= first else index
            )
        except Exception:
            return -1

    source, shards = (
        (Items(30, read), None) if kind == "sequence" else (lambda at: map(read, range(at, at + 15)), [0, 15])
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*it runs TensorFlow")
        assert listed(tfload.from_generator(source, shards=shards, workers=2)) == list(range(30))


@pytest.mark.slow
def test_a_source_that_needs_a_thread_of_this_process_never_hangs(monkeypatch):
    monkeypatch.setattr(objections, "_DEADLOCK_SECONDS", 0.2)
    with concurrent.futures.ThreadPoolExecutor(1) as executor:
        monkeypatch.setattr(json, "executor", executor, raising=False)
        source = Items(20, lambda index: hidden("executor").submit(int, index).result())
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*waits for ever")
            assert listed(tfload.from_sequence(source, workers=2)) == list(range(20))


@pytest.mark.slow
@pytest.mark.parametrize("why", ["no fork", "a variable", "declared"])
def test_threads_take_the_place_of_processes(why, monkeypatch):
    monkeypatch.setattr(json, "barrier", threading.Barrier(3, timeout=30), raising=False)
    served = []

    def read(index):
        time.sleep(0.001)
        if 10 <= index < 13:
            hidden("barrier").wait()
        if why == "declared":
            served.append(index)
        return index

    source = Items(30, read)
    if why == "no fork":
        monkeypatch.setattr(sys, "platform", "win32")
    source.held = tf.Variable(0) if why == "a variable" else None
    assert listed(tfload.from_sequence(source, workers=3, thread_safe=why == "declared")) == list(range(30))
    assert sorted(served) == list(range(30 * (why == "declared")))


@pytest.mark.slow
def test_threads_do_not_share_a_buffer_or_seeded_draws(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    buffer = np.zeros(1)

    def through_buffer(index):
        buffer[0] = index
        time.sleep(0.001)
        return buffer[0]

    def draws(workers):
        source = Items(30, lambda _: (time.sleep(0.001), np.random.rand())[1])
        return listed(tfload.from_sequence(source, workers=workers, thread_safe=True, seed=1))

    with pytest.warns(UserWarning, match="read by one thread"):
        assert listed(tfload.from_sequence(Items(30, through_buffer), workers=3)) == list(range(30))
        assert draws(3) == draws(0)


@pytest.mark.slow
def test_an_iterator_with_a_lock_is_read_by_threads_in_order():
    barrier = threading.Barrier(4, timeout=30)

    class Locked:
        def __init__(self):
            self.lock, self.numbers = threading.Lock(), itertools.count()

        def __next__(self):
            with self.lock:
                number = next(self.numbers)
            if 20 <= number < 24:
                barrier.wait()
            time.sleep(0.001 * (number * 7 % 5))
            return number

    source = Locked()
    passes = [listed(tfload.from_generator(source, workers=4).take(30)) for _ in range(2)]
    assert passes == [list(range(30)), list(range(30, 60))]


@pytest.mark.slow
@pytest.mark.parametrize("batch_size", [None, 3])
def test_large_batches_stay_intact_while_they_are_kept(batch_size):
    source = Items(60, lambda index: (np.full((300, 300), index, np.float32), np.full((2, 70_000), -index).T))
    dataset = tfload.from_sequence(source, workers=2, batch_size=batch_size)
    # Every third is kept, so the memory of the others is used again around them.
    kept = list(itertools.islice(dataset, 0, None, 3))
    listed(dataset.take(4))
    for step, (first, second) in enumerate(kept):
        indices = np.arange(batch_size or 1) + 3 * step * (batch_size or 1)
        assert (np.reshape(first, (len(indices), -1)) == indices[:, None]).all()
        assert (np.reshape(second, (len(indices), -1)) == -indices[:, None]).all()


@pytest.mark.slow
def test_an_element_larger_than_the_shared_memory():
    source = Items(40, lambda index: np.full(5 * 10**6 if index == 17 else index + 1, index, np.uint8))
    rows = tfload.from_sequence(source, workers=1, memory_budget="12MB").as_numpy_iterator()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*before a worker can be replaced")
        assert all(np.array_equal(row, source[index]) for index, row in zip(range(40), rows, strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sequence", "shards"])
def test_dropped_and_simultaneous_iterators(kind):
    source, shards = (range(90), None) if kind == "sequence" else (lambda at: range(at, at + 30), [0, 30, 60])
    dataset = tfload.from_generator(source, shards=shards, workers=2)
    for steps in (1, 35, 2):
        assert listed(dataset.take(steps)) == list(range(steps))
    assert listed(tf.data.Dataset.zip(dataset, dataset)) == [(number, number) for number in range(90)]


@pytest.mark.slow
def test_workers_go_with_their_pass_or_their_dataset():
    dataset = tfload.from_generator(lambda _: [os.getpid()] * 50, shards=4, workers=2)
    assert survivors(set(listed(dataset)) | set(listed(dataset.take(60)))) == []
    dataset = tfload.from_generator(lambda _: [os.getpid()] * 50, shards=4, workers=2, keep_position=True)
    pids = set(listed(dataset.take(60)))
    assert len(survivors(pids, 0)) == 2
    del dataset
    gc.collect()
    assert survivors(pids) == []


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize(
    ("kind", "place"), [("sequence", "index 45"), ("shards", "shard 'b', index 45"), ("function", "index 45")]
)
def test_an_exception_has_the_sources_traceback(kind, place, workers):
    def decode(index):
        if index == 45:
            raise KeyError("no such label")
        return index

    source, shards = {
        "sequence": (Items(900, decode), None),
        "shards": (lambda name: map(decode, range(40 if name == "a" else 50)), ["a", "b"]),
        "function": (lambda: map(decode, range(50)), None),
    }[kind]
    dataset = tfload.from_generator(source, shards=shards, workers=workers, batch_size=4)
    message = fails(dataset, f"DataError: .*, {place}: the source raised KeyError")
    line = decode.__code__.co_firstlineno + 2
    assert f'File "{__file__}", line {line}, in decode\n    raise KeyError("no such label")' in message


def test_a_failed_iterator_does_not_pass_for_a_finished_one():
    iterator = iter(tfload.from_generator(lambda: (1 // (20 - number) for number in range(30))))
    for _ in range(2):
        with pytest.raises(tf.errors.UnknownError, match="ZeroDivisionError"):
            list(iterator)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sequence", "shards", "function"])
def test_a_killed_workers_work_is_redone(kind, tmp_path):
    parent = os.getpid()

    def read(index):
        if index == 145 and os.getpid() != parent:
            die_once(tmp_path / "died")
        return index, np.random.rand()

    def epoch(workers):
        source, shards = {
            "sequence": (Items(300, read), None),
            "shards": (lambda start: map(read, range(start, start + 100)), [0, 100, 200]),
            "function": (lambda: map(read, range(300)), None),
        }[kind]
        return listed(tfload.from_generator(source, shards=shards, workers=workers, batch_size=4, seed=1))

    with pytest.warns(UserWarning, match="45: a worker was ended by signal 9 .* redone once"):
        assert epoch(1 if kind == "function" else 2) == epoch(0)


@pytest.mark.slow
def test_a_second_death_is_an_error_that_names_the_index():
    parent = os.getpid()
    source = Items(100, lambda index: die() if index == 45 and os.getpid() != parent else index)
    with pytest.warns(UserWarning, match="redone once"):
        fails(tfload.from_sequence(source, workers=2, batch_size=4), "WorkerError: Items, index 45: a worker was ended")


@pytest.mark.slow
def test_a_generator_that_runs_differently_is_not_taken_up(tmp_path):
    def source():
        for index in range(50):
            if index == 45:
                die_once(tmp_path / "died")
            yield os.urandom(8)

    with pytest.warns(UserWarning, match="redone once"):
        fails(tfload.from_generator(source, workers=1), "WorkerError: .* gave other elements the second time")


@pytest.mark.slow
def test_a_stalled_workers_generator_goes_on_here(monkeypatch):
    parent = os.getpid()

    def source():
        yield from range(20)
        time.sleep(100 * (os.getpid() != parent))
        yield 20

    monkeypatch.setattr(runner, "STALL_SECONDS", 1)
    assert listed(tfload.from_generator(source, workers=1)) == list(range(21))


@pytest.mark.slow
@pytest.mark.parametrize(("order", "rows"), [("C", 2), ("F", 2000)])
def test_views_of_one_buffer_stay_views(order, rows):
    buffer = np.zeros((rows, 3), order=order)
    x, y = buffer[::-1, :2], buffer[:, 2]

    def read(index):
        buffer[:] = [index, 2 * index, 3 * index]
        return x[0], y[-1]

    with pytest.warns(UserWarning, match="stays in the workers' copies"):
        assert listed(tfload.from_sequence(Items(50, read), workers=2)) == [([i, 2 * i], 3 * i) for i in range(50)]


@pytest.mark.slow
def test_the_environment_reaches_workers_by_the_next_epoch(monkeypatch):
    dataset = tfload.from_sequence(Items(2, lambda _: os.environ.get("TFLOAD_TEST_STAGE", "none")), workers=1)
    assert listed(dataset) == [b"none"] * 2
    monkeypatch.setenv("TFLOAD_TEST_STAGE", "late")
    assert listed(dataset) == [b"late"] * 2
    monkeypatch.delenv("TFLOAD_TEST_STAGE")
    assert listed(dataset) == [b"none"] * 2
