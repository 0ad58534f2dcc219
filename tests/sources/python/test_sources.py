"""Each kind of source gives what a plain loop over it gives."""

import collections
import functools
import gc
import itertools
import warnings
import weakref

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tfload
from tests.sources.python.sources import Items
from tests.sources.python.support import STRICT, fails, listed

pytestmark = STRICT


def count(stop=50):
    yield from range(stop)


class Iterable:
    def __iter__(self):
        return count()


class Locked:
    """The thread-safe wrapper of many Keras 2 programs."""

    def __init__(self, inner):
        self.inner = inner

    def __iter__(self):
        return self

    def __next__(self):
        return next(self.inner)


class Python2:
    def __init__(self, inner):
        self.inner = inner

    def next(self):
        return next(self.inner)


@pytest.mark.slow
@pytest.mark.parametrize(
    "source",
    [count, lambda: count(), functools.partial(count, 50), Iterable(), range(50), np.arange(50), Items(50, int)],
    ids=lambda source: type(source).__name__,
)
def test_sources_that_can_be_read_again(source):
    dataset = tfload.from_generator(source)
    assert listed(dataset) == listed(dataset) == list(range(50))


ITERATORS = pytest.mark.parametrize("wrap", [iter, functools.partial(map, int), Locked, Python2])


@pytest.mark.slow
@ITERATORS
@pytest.mark.parametrize("length", [3, 50])
def test_a_spent_iterator_is_an_error(wrap, length):
    source = wrap(count(length))
    dataset = tfload.from_generator(source)
    assert listed(dataset) == list(range(length))
    fails(dataset, "DataError: .* is spent")
    with pytest.raises(tfload.DataError, match="is spent"):
        tfload.from_generator(source)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"batch_size": 3}, {"transform": lambda x: x}, {"repeat": None}])
def test_an_endless_iterator_loses_nothing_between_iterators(options):
    dataset = tfload.from_generator(count(10**9), **options)
    seen = np.ravel([listed(dataset.take(5)) for _ in range(6)]).tolist()
    assert seen == list(range(30 * options.get("batch_size", 1)))


@pytest.mark.slow
@ITERATORS
def test_an_iterator_loses_nothing_between_datasets(wrap):
    source, seen = wrap(count()), []
    for _ in range(4):
        seen += listed(tfload.from_generator(source).take(3))
        gc.collect(0)
    assert seen == list(range(12))


def test_an_iterator_that_is_reset_starts_again():
    class Resettable(Locked):
        def reset(self):
            self.inner = count()

    source = Resettable(count())
    listed(tfload.from_generator(source).take(2))
    source.reset()
    assert listed(tfload.from_generator(source)) == list(range(50))


@pytest.mark.slow
@given(
    kind=st.sampled_from(["function", "sequence", "shards", "dataset"]),
    length=st.integers(4, 70),
    batch_size=st.none() | st.integers(1, 9),
    drop_remainder=st.booleans(),
    repeat=st.integers(1, 3),
    start_step=st.integers(0, 12),
    shard=st.sampled_from([(0, 1), (0, 2), (2, 3)]),
)
def test_options_mean_what_slicing_means(kind, length, **options):
    source, shards = {
        "function": (lambda: count(length), None),
        "sequence": (range(length), None),
        "shards": (lambda number: [number], length),
        "dataset": (tf.data.Dataset.range(length), None),
    }[kind]
    expected = list(range(length))[options["shard"][0] :: options["shard"][1]] * options["repeat"]
    if size := options["batch_size"]:
        batches = (expected[start : start + size] for start in range(0, len(expected), size))
        expected = [batch for batch in batches if len(batch) == size or not options["drop_remainder"]]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*the dataset is empty")
        dataset = tfload.from_generator(source, shards=shards, **options)
    # One pass is an epoch, and a later one may be resumed too.
    start = options["start_step"] % len(expected) if options["repeat"] == 1 and expected else options["start_step"]
    if kind == "sequence":
        assert len(dataset) == len(expected[start:])
    assert [listed(dataset), listed(dataset)] == [expected[start:], expected]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sequence", "function"])
def test_shards_of_a_source_that_shuffles_itself_are_disjoint(kind):
    class Shuffling(Items):
        def on_epoch_begin(self):
            self.function = np.random.permutation(self.length).__getitem__

    def part(index):
        source = Shuffling(30, int) if kind == "sequence" else lambda: np.random.permutation(30)
        return listed(tfload.from_generator(source, shard=(index, 3)))

    assert sorted(part(0) + part(1) + part(2)) == list(range(30))


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("batch_size", [None, 4])
def test_a_buffer_that_is_reused(workers, batch_size):
    def source():
        buffer = np.zeros(3)
        for number in range(100):
            buffer[:] = number
            yield buffer

    rows = listed(tfload.from_generator(source, workers=workers, batch_size=batch_size))
    assert np.reshape(rows, (100, 3)).tolist() == [[number] * 3 for number in range(100)]


def test_hooks_come_around_each_pass():
    calls = []

    class Hooked(keras.utils.PyDataset):
        epoch = 0

        def __len__(self):
            return 2

        def __getitem__(self, index):
            return 10 * self.epoch + index

        def on_epoch_begin(self):
            calls.append("begin")

        def on_epoch_end(self):
            calls.append("end")
            self.epoch += 1

    dataset = tfload.from_sequence(Hooked(), repeat=2)
    # As Keras reads it: never past the promised length.
    assert listed(dataset.take(4)) + listed(dataset.take(4)) == [0, 1, 10, 11, 20, 21, 30, 31]
    assert calls == ["begin", "end"] * 4


def test_an_endless_py_dataset():
    class Endless(keras.utils.PyDataset):
        num_batches = None

        def __getitem__(self, index):
            return index

    dataset = tfload.from_sequence(Endless(), shuffle="auto")
    assert dataset.cardinality() == tf.data.INFINITE_CARDINALITY
    assert listed(dataset.take(20)) == list(range(20))


def test_a_length_that_is_wrong_is_an_error():
    class Wrong(Iterable):
        def __len__(self):
            return 40

    fails(tfload.from_generator(Wrong()).take(40), "has length 40, but yields more")
    source = Items(5, int)
    dataset, source.length = tfload.from_sequence(source), 6
    assert listed(dataset) == list(range(6)) and len(dataset) == 6
    fails(dataset.map(abs), "has length 6 now, and had 5")
    fails(dataset.take(9), "has length 6 now, and had 5")


def test_an_empty_share_ends():
    with pytest.warns(UserWarning, match="empty"):
        assert listed(tfload.from_sequence([1], shard=(1, 2), repeat=None, on_error="skip")) == []


def test_in_a_session():
    with tf.Graph().as_default():
        batch = tf.compat.v1.data.make_one_shot_iterator(tfload.from_generator(count, batch_size=2)).get_next()
        gc.collect()
        with tf.compat.v1.Session() as session:
            assert [session.run(batch).tolist() for _ in range(2)] == [[0, 1], [2, 3]]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["function", "generator", "zip", "sequence"])
def test_a_dropped_dataset_releases_what_it_captured(kind):
    def started(data):
        source = {
            "function": lambda: iter(data),
            "generator": (row for row in data),
            "zip": zip(data, itertools.count()),
            "sequence": Items(len(data), data.__getitem__),
        }[kind]
        iterator = iter(tfload.from_generator(source))
        next(iterator)
        return iterator, weakref.ref(data)

    iterator, data = started(np.zeros((100, 2)))
    gc.collect()
    assert data() is not None
    del iterator
    gc.collect()
    gc.collect()
    assert data() is None


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        (3, {}, "cannot be read"),
        ((np.zeros(3), np.zeros(3)), {}, "go to Keras as they are"),
        ([], {}, "has no elements"),
        (lambda: 3, {}, "should yield its elements"),
        (count(), {"shards": 2}, "needs a function"),
        (count, {"shards": []}, "shards is empty"),
        (count, {"shards": "abc"}, "is not valid"),
        (list, {"shards": [count()]}, "can be read only once"),
        (count, {"shards": 2, "restart": True}, "exclude each other"),
        (count, {"workers": "many"}, "is not valid"),
        (count, {"batchsize": 2}, "Did you mean batch_size"),
        (count, {"signature": (int,)}, "Give a tf.TensorSpec"),
        (lambda: collections.deque([np.zeros(10**6)]), {"memory_budget": "1MB"}, 'Pass memory_budget="'),
    ],
)
def test_refusals(source, options, words):
    with pytest.raises(tfload.Error, match=words):
        tfload.from_generator(source, **options)


@pytest.mark.parametrize(("batch_size", "steps"), [(1, 5), (2, 3)])
def test_a_source_that_keeps_its_position_resumes_in_a_later_epoch(batch_size, steps):
    def run(start_step, epochs):
        options = {"batch_size": batch_size, "shuffle": True, "seed": 1, "keep_position": True, "workers": 0}
        data = tfload.from_sequence(list(range(5)), start_step=start_step, **options)
        return [batch for _ in range(epochs) for batch in listed(data)]

    whole = run(0, 3)
    assert run(steps, 2) == whole[steps:]
    assert run(steps + 2, 2) == whole[steps + 2 :]


@pytest.mark.parametrize("start_step", [5, 7])
def test_an_endless_iterator_with_a_length_resumes_in_a_later_epoch(start_step):
    class Flow(Items):
        def __next__(self):
            return next(numbers)

    class Doubled(Flow):
        def __next__(self):
            return 2 * super().__next__()

    numbers = iter(range(100))
    data = tfload.from_generator(Doubled(5, int), start_step=start_step)
    assert [listed(data), listed(data)] == [list(range(2 * start_step, 20, 2)), list(range(20, 30, 2))]
