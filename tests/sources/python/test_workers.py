"""What a worker is, what reaches it, and what happens when it fails."""

import functools
import gc
import itertools
import os
import sys
import threading
import time

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfload
from tests.sources.python.sources import Items, die, die_once
from tests.sources.python.support import STRICT, fails, listed, survivors
from tests.support import joined
from tfload.sources.python.workers import placement, worker_pool

pytestmark = STRICT


@pytest.mark.slow
def test_a_worker_has_no_tensorflow_no_gpu_and_one_thread():
    class Report(keras.utils.PyDataset):
        def __len__(self):
            return 4

        def __getitem__(self, index):
            names = ("CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
            return os.getpid(), "tensorflow" in sys.modules, " ".join(os.environ.get(name, "") for name in names)

    with pytest.warns(UserWarning, match="index 0 has other values in a worker"):
        reports = set(listed(tfload.from_sequence(Report(), workers=2)))
    assert {report[1:] for report in reports} == {(False, b"-1 1 1 1")}
    assert len({report[0] for report in reports} - {os.getpid()}) == 2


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


@pytest.mark.parametrize(
    ("make", "words"), [(threading.Lock, "cannot be pickled"), (lambda: tf.Variable(0), "this process's TensorFlow")]
)
def test_what_cannot_be_sent_runs_here_with_a_warning(make, words):
    source = Items(5, int)
    source.held = make()
    with pytest.warns(UserWarning, match=words):
        assert listed(tfload.from_sequence(source, workers=2)) == list(range(5))


@pytest.mark.slow
def test_what_a_worker_cannot_load_runs_here_with_a_warning():
    class Unloadable(Items):
        def __setstate__(self, _):
            raise OSError("no licence")

    with pytest.warns(UserWarning, match="a worker cannot load it .OSError: no licence"):
        assert listed(tfload.from_sequence(Unloadable(40, int), workers=2)) == list(range(40))


@pytest.mark.slow
@pytest.mark.parametrize("batch_size", [None, 3])
@pytest.mark.parametrize("has_memfd", [True, False])
def test_large_batches_stay_intact_while_they_are_kept(batch_size, has_memfd, monkeypatch):
    if not has_memfd:
        monkeypatch.setattr("tfload.runtime.memory_file._in_memory", lambda label: -1)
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
    source = Items(40, lambda index: np.full(3 * 10**6 if index == 17 else index + 1, index, np.uint8))
    rows = tfload.from_sequence(source, workers=2).as_numpy_iterator()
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
def test_workers_last_from_epoch_to_epoch_and_go_with_the_dataset():
    dataset = tfload.from_generator(lambda _: [os.getpid()], shards=4, workers=2)
    pids = {pid for _ in range(3) for pid in listed(dataset)}
    assert len(pids) == 2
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
def test_a_stalled_worker_is_reported_with_its_line(monkeypatch, tmp_path):
    def source():
        yield from range(20)
        time.sleep(2.5)
        yield 20

    iterator = tfload.from_generator(source, workers=1).as_numpy_iterator()
    assert next(iterator) == 0
    monkeypatch.setattr(worker_pool, "STALL_SECONDS", 0.7)
    with pytest.warns(UserWarning, match=f"index 20: .* is at {__file__}:{source.__code__.co_firstlineno + 2}"):
        assert list(iterator) == list(range(1, 21))


@pytest.fixture
def two_cpus(monkeypatch):
    monkeypatch.setattr(placement, "available_cpus", lambda: 2)


def noting(folder, seconds):
    """A function that takes a while, and leaves a file with the number of its process."""

    def read(index):
        time.sleep(seconds)
        (folder / str(os.getpid())).touch()
        return index, np.random.rand()

    return read


@pytest.mark.slow
@pytest.mark.usefixtures("two_cpus")
def test_auto_leaves_a_quick_source_here():
    pids = joined(tfload.from_sequence(Items(3000, lambda _: os.getpid()), batch_size=10))
    assert set(pids) == {os.getpid()}


@pytest.mark.slow
@pytest.mark.usefixtures("two_cpus")
@pytest.mark.parametrize(("kind", "workers"), [("sequence", 2), ("function", 1)])
def test_auto_moves_a_slow_source_with_no_change_in_the_batches(kind, workers, tmp_path):
    def batches(seconds, workers):
        read = noting(tmp_path, seconds)
        source = Items(30, read) if kind == "sequence" else lambda: map(read, range(30))
        return tfload.from_generator(source, workers=workers, batch_size=3, seed=1, repeat=None).as_numpy_iterator()

    for slow, quick in itertools.islice(zip(batches(0.01, "auto"), batches(0, 0), strict=True), 1000):
        np.testing.assert_array_equal(slow, quick)
        if len(list(tmp_path.iterdir())) == 1 + workers:
            return
    pytest.fail("No worker was used.")


@pytest.mark.slow
@pytest.mark.parametrize(("order", "rows"), [("C", 2), ("F", 2000)])
def test_views_of_one_buffer_stay_views(order, rows):
    buffer = np.zeros((rows, 3), order=order)
    x, y = buffer[::-1, :2], buffer[:, 2]

    def read(index):
        buffer[:] = [index, 2 * index, 3 * index]
        return x[0], y[-1]

    assert listed(tfload.from_sequence(Items(50, read), workers=2)) == [([i, 2 * i], 3 * i) for i in range(50)]


@pytest.mark.slow
def test_the_environment_reaches_workers_by_the_next_epoch(monkeypatch):
    dataset = tfload.from_sequence(Items(2, lambda _: os.environ.get("TFLOAD_TEST_STAGE", "none")), workers=1)
    assert listed(dataset) == [b"none"] * 2
    monkeypatch.setenv("TFLOAD_TEST_STAGE", "late")
    assert listed(dataset) == [b"late"] * 2
    monkeypatch.delenv("TFLOAD_TEST_STAGE")
    assert listed(dataset) == [b"none"] * 2


@pytest.mark.slow
@pytest.mark.usefixtures("two_cpus")
def test_pipelines_that_run_together_divide_the_automatic_workers(tmp_path):
    folders = [tmp_path / name for name in "ab"]
    for folder in folders:
        folder.mkdir()
    pair = [tfload.from_sequence(Items(120, noting(folder, 0.02))).as_numpy_iterator() for folder in folders]
    assert len(list(zip(*pair, strict=True))) == 120
    workers = [{int(path.name) for path in folder.iterdir()} - {os.getpid()} for folder in folders]
    assert list(map(len, workers)) == [1, 1]
