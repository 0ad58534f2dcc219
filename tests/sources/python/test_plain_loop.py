"""Under default settings a source gives what a plain loop gives, also once it has moved to workers."""

import itertools
import os
import random
import sqlite3
import sys
import threading
import time
import types

import absl.flags
import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tfload
from tests.sources.python.sources import Items
from tests.sources.python.support import STRICT, listed
from tests.support import joined, linux_only
from tfload.sources.python.read import placement, runner
from tfload.sources.python.state import snapshot

pytestmark = STRICT
LENGTH, LATE = 70, 50
served = []


@pytest.fixture
def eager_for_workers(monkeypatch):
    """So that a tenth of a second of work is enough."""
    monkeypatch.setattr(placement, "available_cpus", lambda: 2)
    monkeypatch.setattr(placement, "_EVIDENCE_SECONDS", 0.005)
    monkeypatch.setattr(placement, "_WORK_SECONDS", 0.005)
    monkeypatch.setattr(runner, "_LEAST_TASK_SECONDS", 0.01)


class Slow:
    """Gives `read(self, index)`, and the process that ran it."""

    def __init__(self, read, **attributes):
        self.read, self.length = read, LENGTH
        vars(self).update(attributes)

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        time.sleep(0.003)
        return self.read(self, index), os.getpid()


def values_and_workers(dataset):
    values, pids = zip(*listed(dataset), strict=True)
    return list(values), set(pids) - {os.getpid()}


def test_a_quick_source_stays_here():
    assert set(joined(tfload.from_sequence(Items(3000, lambda _: os.getpid()), batch_size=10))) == {os.getpid()}


@linux_only
@pytest.mark.slow
@pytest.mark.usefixtures("eager_for_workers")
def test_workers_keep_the_order_of_a_set_and_the_seeded_draws():
    def source():
        names = {f"class {number}" for number in range(LENGTH)}
        return Slow(lambda _, index: list(names).index(f"class {index}") + np.random.rand())

    values, workers = values_and_workers(tfload.from_sequence(source(), seed=1))
    assert len(workers) == 2
    assert values == values_and_workers(tfload.from_sequence(source(), seed=1, workers=0))[0]
    assert list(map(int, values)) == [int(value) for value, _ in map(source().__getitem__, range(LENGTH))]


def write_array(self, index):
    self.large[50_000 + index] = index
    return float(self.large.sum())


def write_array_and_hide_errors(self, index):
    try:
        return write_array(self, index)
    except BaseException:
        return -1.0


def append_to_global(_, index):
    served.append(index)
    return float(len(served))


def count_on_the_class(self, _):
    type(self).reads = getattr(self, "reads", 0) + 1
    return float(self.reads)


CHANGES = {
    "a large array": write_array,
    "with errors hidden": write_array_and_hide_errors,
    "a global": append_to_global,
    "a class attribute": count_on_the_class,
    "a nested dict": lambda self, index: float(len(self.nested.table.setdefault(index, self.nested.table.copy()))),
    "an iterator": lambda self, _: float(next(self.numbers)),
    "a generator": lambda self, _: next(self.floats),
}


@linux_only
@pytest.mark.slow
@pytest.mark.usefixtures("eager_for_workers")
@pytest.mark.parametrize("change", CHANGES)
def test_state_that_reading_first_changes_late(change):
    def source():
        served.clear()
        return type("Fresh", (Slow,), {})(
            lambda self, index, read=CHANGES[change]: read(self, index) if index >= LATE else 0.0,
            large=np.zeros(100_000),
            nested=types.SimpleNamespace(table={}),
            numbers=itertools.count(),
            floats=(float(number) for number in range(1000)),
        )

    def state(sequence):
        return CHANGES[change](sequence, LENGTH)

    plain = source()
    expected = [plain[index][0] for index in range(LENGTH)], state(plain)
    values, workers = values_and_workers(tfload.from_sequence(sequence := source()))
    assert workers
    assert (values, state(sequence)) == expected


@linux_only
@pytest.mark.slow
@pytest.mark.usefixtures("eager_for_workers")
@pytest.mark.parametrize("where", ["attribute", "array", "environment", "flag"])
def test_what_a_callback_changes_is_seen_within_the_read_ahead(where, monkeypatch):
    def read(self, _):
        return self.scale * self.large[3_000_001] * int(os.getenv("TFLOAD_TEST_SCALE", "1")) * flags.scale

    flags = absl.flags.FlagValues()
    absl.flags.DEFINE_integer("scale", 1, "", flag_values=flags)
    flags.mark_as_parsed()
    source, seen, changed_at = Slow(read, scale=1, large=np.ones(4 * 10**6), length=200), [], None
    change = {
        "attribute": lambda: setattr(source, "scale", 2),
        "array": lambda: source.large.put(3_000_001, 2),
        "environment": lambda: monkeypatch.setenv("TFLOAD_TEST_SCALE", "2"),
        "flag": lambda: setattr(flags, "scale", 2),
    }[where]
    for value, pid in tfload.from_sequence(source).as_numpy_iterator():
        seen.append(value)
        if pid != os.getpid() and changed_at is None:
            changed_at = len(seen)
            change()
    assert seen[0] == 1 and changed_at < 90 and set(seen[changed_at + 100 :]) == {2}


@linux_only
@pytest.mark.slow
@pytest.mark.usefixtures("eager_for_workers")
@pytest.mark.parametrize("first", [0, LATE])
def test_a_scratch_file_is_not_shared(first, tmp_path):
    def read(_, index):
        if index < first:
            return index
        with open(f"{tmp_path}/scratch", "w") as file:
            file.write(f"{index:4}")
        time.sleep(0.003)
        with open(f"{tmp_path}/scratch") as file:
            return int(file.read() or -1)

    values, workers = values_and_workers(tfload.from_sequence(Slow(read)))
    assert values == list(range(LENGTH)) and bool(workers) == bool(first)


@pytest.mark.parametrize("library", [np.random, random], ids=["numpy", "python"])
def test_the_programs_draws_do_not_come_between_a_seed_and_its_use(library):
    def pairs():
        for seed in itertools.count():
            pair = []
            for _ in range(2):
                library.seed(seed)
                time.sleep(0.001)
                pair.append(library.random())
            yield tuple(pair)

    for step, (image, mask) in enumerate(tfload.from_generator(pairs()).take(60)):
        assert image == mask
        for _ in range(5 * (step % 10 == 9)):
            time.sleep(0.0005)
            library.random()


def test_what_opencv_and_torch_keep_for_each_thread(monkeypatch):
    """With stand-ins that keep it as they do."""
    local = threading.local()
    opencv = types.SimpleNamespace(setRNGSeed=lambda seed: setattr(local, "rng", random.Random(seed)))
    torch = types.SimpleNamespace(
        is_grad_enabled=lambda: getattr(local, "grad", True), set_grad_enabled=lambda on: setattr(local, "grad", on)
    )
    torch.set_grad_enabled(False)

    def read(_):
        time.sleep(0.001)
        return vars(local).setdefault("rng", random.Random(0)).random(), torch.is_grad_enabled()

    monkeypatch.setitem(sys.modules, "cv2", opencv)
    monkeypatch.setitem(sys.modules, "torch", torch)
    draws, modes = zip(*listed(tfload.from_sequence(Items(20, read), workers=0, repeat=3)), strict=True)
    assert len(set(draws)) == 60 and not any(modes)


@pytest.mark.parametrize("kind", ["sequence", "shards", "function", "iterator"])
@pytest.mark.parametrize("batch_size", [None, 3])
def test_no_element_is_read_twice(kind, batch_size):
    data = np.full((50, 2), 255.0)

    def read(index):
        data[index] /= 255
        return data[index]

    source, shards = {
        "sequence": (Items(50, read), None),
        "shards": (lambda start: map(read, range(start, start + 10)), range(0, 50, 10)),
        "function": (lambda: map(read, range(50)), None),
        "iterator": (map(read, range(50)), None),
    }[kind]
    dataset = tfload.from_generator(source, shards=shards, batch_size=batch_size, workers="auto", shuffle=True)
    assert np.concatenate(listed(dataset), None).tolist() == [1.0] * 100


def test_a_change_after_the_call_is_seen():
    source = Items(9, int)
    dataset = tfload.from_sequence(source)
    source.function = lambda index: -index
    assert listed(dataset) == [-index for index in range(9)]


class Counting:
    def __init__(self, ballast):
        self.ballast, self.order, self.calls, self.epoch = ballast, np.arange(20), 0, 0

    def __len__(self):
        return 20

    def __getitem__(self, index):
        self.calls += 1
        return self.order[index], self.calls


@pytest.mark.parametrize("ballast", [0, 2**25])
@pytest.mark.parametrize("change", ["reorder", "rewind", "set"])
def test_a_change_after_the_call_to_a_sequence_that_changes_itself(change, ballast):
    source = Counting(bytes(ballast))
    dataset = tfload.from_sequence(source)
    if change == "reorder":
        np.random.default_rng(0).shuffle(source.order)
    elif change == "rewind":
        source.calls = 100
    else:
        source.epoch = 1
    values, calls = zip(*listed(dataset), strict=True)
    assert list(values) == source.order.tolist()
    if change != "reorder":
        assert calls[0] == {"rewind": 101, "set": 1}[change]


@pytest.mark.slow
@pytest.mark.usefixtures("eager_for_workers")
@pytest.mark.parametrize("held", ["lock", "HDF5", "model", "generator object"])
def test_whatever_it_holds_it_is_read_ahead(held, tmp_path):
    marker = tmp_path / "read"
    with h5py.File(tmp_path / "rows.h5", "w") as file:
        make = {"lock": threading.Lock, "model": lambda: keras.layers.Dense(1)}.get(held, lambda: file)
        source = Slow(lambda _, index: marker.touch() or index if index == 12 else index, held=make())
        if held == "generator object":
            iterator = iter(tfload.from_generator(map(source.__getitem__, range(LENGTH))))
        else:
            iterator = iter(tfload.from_sequence(source))
        values = [int(next(iterator)[0]) for _ in range(6)]
        deadline = time.monotonic() + 30
        while not marker.exists():
            assert time.monotonic() < deadline
            time.sleep(0.01)
        assert values + [int(value) for value, _ in iterator] == list(range(LENGTH))


def test_a_connection_of_sqlite_stays_on_its_thread():
    def rows():
        connection = sqlite3.connect(":memory:")
        for number in range(30):
            time.sleep(0.001)
            yield connection.execute("select ?", [number]).fetchone()[0]
        connection.close()

    assert listed(tfload.from_generator(rows())) == list(range(30))


def test_two_sources_are_not_read_at_once():
    buffer = np.zeros(1)

    def numbers(start):
        for number in range(start, start + 40):
            buffer[0] = number
            time.sleep(0.001)
            yield buffer

    pairs = tf.data.Dataset.zip(tfload.from_generator(numbers(0)), tfload.from_generator(numbers(100)))
    assert listed(pairs) == [([number], [100 + number]) for number in range(40)]


def test_a_source_may_read_another_loader():
    def doubled():
        inner = tfload.from_generator((time.sleep(0.001), number)[1] for number in range(30))
        with np.errstate(all="ignore"):
            yield from (2 * number for number in inner.as_numpy_iterator())

    assert listed(tfload.from_generator(doubled)) == list(range(0, 60, 2))


def test_a_fault_is_raised_in_its_turn():
    dataset = tfload.from_generator((1 // (500 - number) for number in itertools.count()), batch_size=10)
    assert len(listed(dataset.take(50))) == 50
    with pytest.raises(tf.errors.OpError, match="index 500: the source raised ZeroDivisionError"):
        listed(dataset)


class Resettable:
    def __init__(self, length=10**9):
        self.length, self.position, self.epoch = length, 0, 0

    def reset(self):
        self.position = 0

    def __next__(self):
        time.sleep(0.0005)
        number, self.position = self.position, (self.position + 1) % self.length
        return number


@pytest.mark.slow
@settings(max_examples=12)
@given(
    st.sampled_from([3, 8, 13, 10**9]),
    st.lists(st.tuples(st.sampled_from(["same", "new", "reset", "set"]), st.integers(1, 6)), min_size=2, max_size=5),
)
def test_an_iterator_loses_nothing_and_can_be_reset(length, actions):
    source, plain = Resettable(length), Resettable(length)
    dataset, size = tfload.from_generator(source, batch_size=1).prefetch(3), 1
    for action, count in actions:
        if action == "new":
            dataset, size = tfload.from_generator(source, batch_size=count), count
        elif action == "reset":
            source.reset(), plain.reset()
        elif action == "set":
            source.epoch += 1
        assert np.ravel(listed(dataset.take(count))).tolist() == [next(plain) for _ in range(count * size)]


@pytest.mark.parametrize("index", [0, 2])
def test_a_shard_of_an_iterator_goes_on_in_the_next_dataset(index):
    source = Resettable()
    seen = [listed(tfload.from_generator(source, shard=(index, 3), batch_size=2).take(steps)) for steps in (7, 1, 30)]
    assert np.concatenate(seen, None).tolist() == list(range(index, 3 * 76, 3))


def test_live_iterators_over_one_generator_take_turns():
    source = ((time.sleep(0.001), number)[1] for number in itertools.count())
    training, validation = (iter(tfload.from_generator(source)) for _ in range(2))
    seen = [int(next(iterator)) for iterator in (training, validation) * 3 for _ in range(5)]
    assert seen == list(range(30))


def test_a_function_that_draws_on_an_iterator_loses_nothing():
    numbers = itertools.count()
    dataset = tfload.from_generator(lambda: ((time.sleep(0.001), number)[1] for number in numbers))
    assert listed(dataset.take(12)) + listed(dataset.take(12)) == list(range(24))


def test_a_generator_that_waits_for_ever_does_not_hold_up_its_consumer():
    release = threading.Event()

    def source():
        for number in range(12):
            time.sleep(0.001)
            yield number
        release.wait(60)
        yield 12

    dataset = tfload.from_generator(source())
    assert listed(dataset.take(12)) == list(range(12))
    release.set()
    assert listed(dataset) == [12]


def test_a_snapshot_is_steady_and_gives_up_on_much_data():
    source = Slow(write_array, large=np.zeros(10**6), names=["a"] * 1000, rng=np.random.default_rng())
    first = snapshot.checksum(source)
    source.rng.random(), len(source), vars(source)
    assert first == snapshot.checksum(source) is not None
    source.names = [str(number) for number in range(3 * 10**6)]
    assert snapshot.checksum(source) is None
