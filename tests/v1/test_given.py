import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import tfload
from tests.support import numbered
from tests.v1.support import OURS, as_dataset, in_session

Dataset = tf.data.Dataset


def test_it_is_nested_as_a_batch_call_and_needs_no_initialiser(both_behaviours):
    def build(_):
        pairs = Dataset.from_tensor_slices((np.arange(50_000), np.arange(50_000))).take(2)
        return tfload.get_next(pairs), tfload.get_next(Dataset.zip((Dataset.range(5, 9),)))

    assert in_session(build, OURS)[0] == as_dataset(build, OURS) == [[[0, 0], 5], [[1, 1], 6]]


@pytest.mark.slow
def test_a_table_and_a_later_batch_call(tmp_path):
    def build(api):
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(np.arange(2), [7, 8]), -1)
        data = tfload.from_fixed_records(numbered(tmp_path, [5]), "i8", parse=table.lookup, batch_size=None)
        return api.batch([tfload.get_next(data)], 2)

    assert in_session(build, OURS)[0] == as_dataset(build, OURS) == [[7, 8], [-1, -1]]


@pytest.mark.slow
def test_keras_gets_a_new_order_each_epoch_and_sets_the_budget(tmp_path):
    def build():
        return tfload.get_next(tfload.from_fixed_records(paths, "i8", shuffle=True, seed=1, batch_size=1000))

    paths = numbered(tmp_path, [1000])
    data = tfload.from_queue_pipeline(build)
    first, second = (next(iter(data)).numpy().tolist() for _ in range(2))
    assert sorted(first) == sorted(second) == list(range(1000))
    assert first != second
    with pytest.raises(tfload.MemoryBudgetError):
        tfload.from_queue_pipeline(build, memory_budget=5000)


@pytest.mark.parametrize(
    "make",
    [
        lambda: tf.Variable(1),
        lambda: tf.placeholder(tf.int32),
        lambda: tf.py_func(int, [], tf.int64),
        lambda: tf.random_uniform([]),
        lambda: tf.image.sample_distorted_bounding_box([9, 9, 3], tf.zeros([1, 1, 4]))[0],
        lambda: tf.FIFOQueue(4, tf.int32, [()]).dequeue_up_to(2),
    ],
)
def test_what_changes_between_runs_is_refused(make, both_behaviours):
    with tf.Graph().as_default(), pytest.raises(tfload.ConversionError, match="first value"):
        value = make()
        tfload.get_next(Dataset.range(2).map(lambda _: value + 0))


def test_it_needs_a_graph_and_a_dataset():
    with pytest.raises(tfload.ConversionError, match="pass the Dataset itself"):
        tfload.get_next(Dataset.range(2))
    with pytest.raises(tfload.Error, match=r"Give a tf\.data\.Dataset"):
        tfload.get_next([1])
