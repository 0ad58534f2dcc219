"""The user's own stages behave as behind any Dataset, and errors start with our sentence."""

import threading

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfload
from tests.support import numbered
from tfload.engine.dataset import wrapper


def from_queues():
    return tfload.from_queue_pipeline(lambda: tfload.v1.batch([tfload.v1.range_input_producer(9).dequeue()], 1))


def noting(dataset):
    """With a plain map, and an event for when that has been run twice."""
    calls, is_ahead = [], threading.Event()

    def note(x):
        calls.append(x)
        if len(calls) > 1:
            is_ahead.set()
        return x

    return dataset.map(lambda x: tf.numpy_function(note, [x], x.dtype)), is_ahead


@pytest.mark.parametrize("kind", ["records", "sequence", "queues"])
def test_a_plain_map_behind_a_loader_runs_ahead(tmp_path, kind):
    data = {
        "records": lambda: tfload.from_fixed_records(numbered(tmp_path, [9]), "i8", batch_size=1),
        "sequence": lambda: tfload.from_sequence(np.arange(9), workers=0, batch_size=1),
        "queues": from_queues,
    }[kind]()
    mapped, is_ahead = noting(data)
    iterator = iter(mapped)
    next(iterator)
    assert is_ahead.wait(60)
    assert mapped.options().autotune.enabled is None


def test_also_in_a_session(tmp_path):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        mapped, is_ahead = noting(tfload.from_fixed_records(numbered(tmp_path, [9]), "i8", batch_size=1))
        session.run(tfload.get_next(mapped))
        assert is_ahead.wait(60)


def test_nothing_is_read_ahead_of_an_iterator_that_cannot_start_again():
    data = tfload.from_generator(iter(range(10**6)), batch_size=1).map(lambda x: x + 1)
    assert [int(next(iter(data))[0]) for _ in range(20)] == list(range(1, 21))


@pytest.mark.skipif(not hasattr(tf.data.experimental, "get_model_proto"), reason="TensorFlow cannot show its tuning")
def test_the_autotuner_has_none_of_our_stages(tmp_path):
    data = tfload.from_fixed_records(numbered(tmp_path, [999]), "i8", shuffle=True, transform=tf.negative)
    iterator = iter(data.map(tf.negative, tf.data.AUTOTUNE))
    next(iterator)
    nodes = tf.data.experimental.get_model_proto(iterator).nodes.values()
    assert len([node for node in nodes if any(parameter.tunable for parameter in node.parameters)]) == 1


@pytest.mark.parametrize("length", [5, tf.data.INFINITE_CARDINALITY, tf.data.UNKNOWN_CARDINALITY])
def test_a_dataset_may_end_before_the_length_that_it_is_said_to_have(length):
    data = wrapper.with_claimed_length(tf.data.Dataset.range(3).filter(lambda _: True), length)
    assert (data.cardinality(), list(data.as_numpy_iterator())) == (length, [0, 1, 2])


@pytest.mark.slow
def test_the_result_goes_wherever_a_dataset_does(tmp_path):
    data = tfload.from_fixed_records(numbered(tmp_path, [6]), "i8", batch_size=3, shuffle=True, seed=1)

    @tf.function
    def total(dataset):
        result = tf.constant(0, tf.int64)
        for batch in dataset.map(tf.abs):
            result += tf.reduce_sum(batch)
        return result

    assert total(data) == 15
    data.save(str(tmp_path / "saved"))
    assert total(tf.data.Dataset.load(str(tmp_path / "saved"))) == 15
    assert sum(map(len, tf.distribute.MirroredStrategy(["CPU:0"]).experimental_distribute_dataset(data))) == 6


def fails_late():
    yield from [(np.zeros((1, 1)), np.zeros((1, 1)))] * 40
    raise KeyError("gone")


@pytest.mark.slow
def test_an_error_starts_with_our_sentence(tmp_path):
    (path := tmp_path / "größe [1].csv").write_text("1\nx\n")
    lines = tfload.from_text_lines(path, lambda line: (tf.strings.to_number([line]),) * 2)
    for data in (lines, lines.map(lambda x, y: (x, y))):
        with pytest.raises(tf.errors.InvalidArgumentError) as caught:
            list(data.as_numpy_iterator())
        assert str(caught.value).startswith(f"tfload.DataError: {path}, line 2: ")
        assert str(caught.value).endswith('pass on_error="skip".')
    with pytest.raises(tf.errors.OpError, match=r"(?s)^tfload.DataError: fails_late, index 40.*KeyError: 'gone'\s*$"):
        list(tfload.from_generator(fails_late))
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"tfload.DataError: .*line 2"):
        model.fit(lines, verbose=0, shuffle=False)


def test_any_other_error_is_left_as_it_is(tmp_path):
    data = tfload.from_fixed_records(numbered(tmp_path, [3]), "i8").map(lambda x: tf.ensure_shape(x, [7]))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)IteratorGetNext.*not compatible"):
        list(data)
