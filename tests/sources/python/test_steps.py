import itertools

import numpy as np
import pytest
import tensorflow as tf

import tfload


def keras_1_steps(sizes, samples):
    return next(step for step, seen in enumerate(itertools.accumulate(itertools.cycle(sizes)), 1) if seen >= samples)


@pytest.mark.parametrize("sizes", [[32, 1], [4, 4, 4], [5], [8] * 9 + [3]])
def test_a_sequence_takes_the_steps_that_keras_1_took(sizes):
    batches = [([np.zeros((size, 2)), np.zeros((size, 3))], np.zeros(size)) for size in sizes]
    dataset = tfload.from_sequence(batches, workers=0, repeat=None)
    for samples in range(1, 200):
        assert tfload.steps_for(dataset, samples) == keras_1_steps(sizes, samples)


def test_no_batch_is_taken_from_a_generator():
    dataset = tfload.from_generator({"x": np.full(6, number)} for number in itertools.count())
    assert tfload.steps_for(dataset, 13) == 3
    assert next(iter(dataset))["x"][0] == 0


def test_uneven_batches_are_warned_of():
    dataset = tfload.from_generator(np.zeros(size) for size in [2, 4, 6])
    with pytest.warns(UserWarning, match="from 2 to 6 samples"):
        assert tfload.steps_for(dataset, 40) == 10


def test_other_datasets_need_a_static_batch_size():
    assert tfload.steps_for(tf.data.Dataset.range(9).batch(4, drop_remainder=True), 9) == 3
    with pytest.raises(tfload.Error, match="cannot tell the batch size"):
        tfload.steps_for(tf.data.Dataset.range(9).batch(4), 9)
