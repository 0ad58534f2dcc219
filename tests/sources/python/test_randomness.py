"""The same batches for any number of workers, no draw twice, and the user's own random state left alone."""

import ctypes
import importlib
import itertools
import os
import random
import sys
import threading
import time
import warnings

import numpy as np
import pytest
import tensorflow as tf

import tfload
from tests.sources.python import sources
from tests.sources.python.sources import Augmenting, Items
from tests.sources.python.support import STRICT, fails, listed
from tests.support import joined
from tfload.sources.python.state import seeding

pytestmark = STRICT


def is_distinct(draws):
    return len(np.unique(draws)) == np.size(draws)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sequence", "shards"])
def test_any_number_of_workers_gives_the_same_batches(kind):
    def epochs(workers):
        source, shards = (Augmenting(), None) if kind == "sequence" else (Augmenting().shard, 8)
        dataset = tfload.from_generator(source, shards=shards, workers=workers, batch_size=2, shuffle=True, seed=5)
        return listed(dataset), listed(dataset)

    first, second = epochs(0)
    for epoch in (first, second):
        assert sorted(index for indices, _ in epoch for index in indices) == list(range(24))
    assert is_distinct([draws for _, draws in first + second])
    for workers in (1, 2, 8):
        assert epochs(workers) == (first, second)


@pytest.mark.slow
def test_a_buffer_of_ragged_rows_gives_the_same_order_in_workers():
    def order(workers):
        dataset = tfload.from_generator(
            lambda shard: (np.full(40_000 + number, number) for number in range(shard, 150, 3)),
            shards=3,
            workers=workers,
            signature=tf.TensorSpec([None], tf.int64),
            shuffle=True,
            seed=1,
            memory_budget="50MB",
        )
        return [row[0] for row in dataset.as_numpy_iterator()]

    assert order(0) == order(2)


@pytest.mark.slow
def test_a_source_that_seldom_draws():
    def values(**options):
        source = Items(400, lambda index: np.random.rand() if index % 100 in (71, 72) else -1.0)
        return joined(tfload.from_sequence(source, seed=1, batch_size=7, **options)).tolist()

    here = values(workers=0, signature=tf.TensorSpec([], tf.float64))
    assert len(set(here)) == 9
    assert values(workers=0) == values(workers=2) == here
    assert values(workers=2, start_step=10) == here[70:]


@pytest.mark.slow
def test_searching_for_generators_leaves_another_threads_tuple_alone():
    class Hashing(type):
        def __hash__(cls):
            time.sleep(0.01)
            return 0

    instance = Hashing("Hashed", (), {})()
    search = threading.Thread(target=seeding.all_generators)

    def numbers():
        search.start()
        while search.is_alive():
            yield instance

    assert set(map(id, tuple(numbers()))) <= {id(instance)}


@pytest.fixture
def library(tmp_path, monkeypatch):
    """The name of an installed module that has a seeded generator."""
    (tmp_path / "site-packages").mkdir()
    name = f"library_{tmp_path.name}"
    text = "import numpy as np\nrng = np.random.default_rng(0)\ndef noise():\n    return rng.random()\n"
    (tmp_path / "site-packages" / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    yield name
    sys.modules.pop(name, None)


@pytest.mark.slow
@pytest.mark.parametrize("place", ["a late import", "a library", "a long list"])
def test_no_draw_repeats_wherever_the_generator_lives(place, library):
    many = [np.random.default_rng(seed) for seed in range(300)]
    if place == "a library":
        importlib.import_module(library)

    def read(index):
        if index < 20:
            return -1.0, os.getpid()
        return many[-1].random() if place == "a long list" else importlib.import_module(library).noise(), os.getpid()

    dataset = tfload.from_sequence(Items(60, read), workers=2)
    draws, pids = zip(*listed(dataset)[20:], *listed(dataset)[20:], strict=True)
    assert is_distinct(draws)
    assert len(set(pids[-40:]) - {os.getpid()}) == 2


@pytest.mark.slow
def test_a_seed_reaches_a_librarys_generator(library):
    noise = importlib.import_module(library).noise
    here = listed(tfload.from_sequence(Items(30, lambda _: noise()), workers=0, seed=1))
    unrelated = [np.random.default_rng(seed) for seed in range(50)]
    there = listed(tfload.from_sequence(Items(30, lambda _: noise()), workers=2, seed=1))
    assert unrelated[7].random() == np.random.default_rng(7).random()
    assert here == there and is_distinct(here)


@pytest.mark.slow
def test_a_generator_that_a_seed_has_missed_ends_the_workers(library):
    noise = importlib.import_module(library).noise
    with pytest.warns(UserWarning, match="a generator that `seed` does not reach"):
        draws = listed(tfload.from_sequence(Items(60, lambda at: noise() if at >= 20 else 0.0), workers=2, seed=1))
    assert draws[20:] == np.random.default_rng(0).random(40).tolist()


@pytest.mark.slow
@pytest.mark.parametrize("seconds", [0, 0.01])
def test_state_that_no_seed_reaches_is_not_copied(seconds):
    source = Items(20, lambda _: time.sleep(seconds) or ctypes.CDLL(None).rand())
    with pytest.warns(UserWarning, match="depends on what was read before"):
        assert is_distinct(listed(tfload.from_sequence(source, workers=2)))


@pytest.mark.slow
def test_new_entropy_is_no_obstacle():
    source = Items(30, lambda index: (index, np.random.default_rng().random(), os.getpid()))
    indices, draws, pids = zip(*listed(tfload.from_sequence(source, workers=2)), strict=True)
    assert indices == tuple(range(30)) and is_distinct(draws) and len(set(pids)) == 3


def test_a_script_that_seeds_numpy_repeats_though_it_draws_between_batches():
    def run():
        np.random.seed(0)
        source = ((time.sleep(0.001), np.random.rand())[1] for _ in range(40))
        return [(float(value), np.random.rand()) for value in tfload.from_generator(source)]

    assert run() == run()


@pytest.mark.slow
def test_generators_that_are_in_step_stay_in_step():
    images, masks = np.random.default_rng(3), np.random.default_rng(3)
    pairs = listed(tfload.from_sequence(Items(10, lambda _: (images.random(), masks.random())), workers=2))
    assert all(image == mask for image, mask in pairs)
    assert len(set(pairs)) == 10


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 3])
def test_a_restartable_generator_never_repeats(workers):
    dataset = tfload.from_generator(Augmenting().endless, restart=True, workers=workers, batch_size=4)
    assert dataset.cardinality() == tf.data.INFINITE_CARDINALITY
    assert is_distinct([joined(dataset.take(30))[1] for _ in range(2)])


def test_restart_refuses_a_generator_that_would_repeat_or_ends():
    def fixed():
        rng = np.random.default_rng(0)
        while True:
            yield rng.random()

    with pytest.raises(tfload.Error, match="whatever the seed"):
        tfload.from_generator(fixed, restart=True)
    fails(tfload.from_generator(lambda: np.random.rand(20), restart=True), "ended after 20 elements")


@pytest.mark.slow
def test_a_plain_generator_is_not_cloned():
    with pytest.warns(UserWarning, match="runs in 1 worker and not 4"):
        dataset = tfload.from_generator(lambda: ((n, os.getpid(), np.random.rand()) for n in range(50)), workers=4)
    numbers, pids, draws = zip(*listed(dataset), *listed(dataset), strict=True)
    assert numbers == (*range(50), *range(50))
    assert os.getpid() not in pids
    assert is_distinct(draws)
    with pytest.warns(UserWarning, match="copies of an iterator that keeps a position"):
        assert listed(tfload.from_generator(iter(range(50)), workers=4)) == list(range(50))


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("kind", ["sequence", "shards", "function"])
def test_the_users_random_state_is_left_alone(kind, workers):
    class Hooked(Items):
        def on_epoch_end(self):
            np.random.rand(), random.random()

    def draw(_):
        time.sleep(0.001)
        return np.random.randn() + random.random()

    source, shards = {
        "sequence": (Hooked(9, draw), None),
        "shards": (lambda shard: map(draw, range(3)), 3),
        "function": (lambda: map(draw, range(9)), None),
    }[kind]
    np.random.seed(1), random.seed(1)
    dataset = tfload.from_generator(source, shards=shards, workers=workers, shuffle=True)
    seen = [(np.random.randn(), random.random()) for _ in dataset]
    numpy, python = np.random.RandomState(1), random.Random(1)
    assert seen == [(numpy.randn(), python.random()) for _ in range(9)]


def test_a_sequence_that_ignores_its_index_stays_in_this_process():
    class Walking:
        position = 0

        def __len__(self):
            return 10

        def __getitem__(self, _):
            self.position += 1
            return self.position

    with pytest.warns(UserWarning, match="depends on what was read before"):
        assert listed(tfload.from_sequence(Walking(), workers=2)) == list(range(1, 11))


@pytest.mark.slow
@pytest.mark.parametrize("counts", [False, True])
@pytest.mark.parametrize("at", [0, 19])
def test_a_sequence_that_reshuffles_as_it_is_read_gives_each_example_once(counts, at):
    class Reshuffling(Items):
        reads = 0

        def __getitem__(self, index):
            self.reads += counts
            if index == at == 0:
                np.random.shuffle(self.order)
            value = self.order[index]
            if index == at == 19:
                self.order = np.random.permutation(20)
            return value

    source = Reshuffling(20, None)
    source.order = np.arange(20)
    dataset = tfload.from_sequence(source, workers=2, seed=1)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*depends on what was read before")
        first, second = listed(dataset), listed(dataset)
    assert first != second and sorted(first) == sorted(second) == list(range(20))


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"seed": 1, "shuffle": True}])
def test_shards_that_are_used_up_lose_nothing_in_this_process(options):
    def read(shard):
        while shard:
            yield shard.pop()

    shards = [list(range(start, start + 50)) for start in range(0, 400, 50)]
    assert sorted(listed(tfload.from_generator(read, shards=shards, **options))) == list(range(400))


@pytest.mark.slow
def test_shards_that_share_a_count_are_not_copied():
    numbers = itertools.count()
    with pytest.warns(UserWarning, match="depends on what was read before"):
        assert listed(tfload.from_generator(lambda _: [next(numbers)], shards=9, workers=2)) == list(range(9))


@pytest.mark.slow
def test_a_count_that_only_a_worker_advances_is_reported():
    class Counting:
        def __init__(self):
            self.epoch = 0

        def __iter__(self):
            yield from np.random.default_rng(self.epoch).random(100)
            self.epoch += 1

    with pytest.warns(UserWarning, match="What reading changes stays in the workers' copies"):
        listed(tfload.from_generator(Counting(), workers=1))


@pytest.mark.slow
def test_changes_reach_the_workers_by_the_next_epoch(monkeypatch):
    class Changing(Items):
        def __getitem__(self, index):
            return sources.scaled(self.order[index]) + self.offset

        def on_epoch_end(self):
            self.order = self.order[::-1]

    source = Changing(3, None)
    source.order, source.offset = np.arange(3), 0
    dataset = tfload.from_sequence(source, workers=2)
    assert listed(dataset) == [0, 1, 2]
    assert listed(dataset) == [2, 1, 0]
    source.offset = 10
    monkeypatch.setattr(sources, "SCALE", 100)
    assert listed(dataset) == [10, 110, 210]
