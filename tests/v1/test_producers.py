import inspect

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from hypothesis import given
from hypothesis import strategies as st

import tfload
from tests.v1.support import OURS, REAL, drain, each_way, few, in_session, numbers, same_sequence, write_lines

PRODUCERS = {
    "string": lambda api, n, **more: api.string_input_producer([f"f{i}" for i in range(n)], **more).dequeue(),
    "range": lambda api, n, **more: api.range_input_producer(n, **more).dequeue_many(2),
    "rows": lambda api, n, **more: api.input_producer(np.arange(2.0 * n).reshape(n, 2), **more).dequeue_up_to(3),
    "slice": lambda api, n, **more: api.slice_input_producer([np.arange(n), [f"f{i}" for i in range(n)]], **more),
}


@pytest.mark.parametrize("name", sorted(vars(REAL)))
def test_signatures_are_tensorflows(name):
    def parameters(function):
        return [(p.name, p.default) for p in inspect.signature(function).parameters.values() if p.name != "self"]

    assert parameters(getattr(OURS, name)) == parameters(getattr(REAL, name))


@pytest.mark.slow
@few
@given(
    st.sampled_from(sorted(PRODUCERS)),
    st.integers(1, 9),
    st.none() | st.integers(1, 3),
    st.booleans(),
    st.integers(0, 9),
)
def test_the_order_is_tf1s(kind, count, epochs, shuffle, seed):
    same_sequence(lambda api: PRODUCERS[kind](api, count, num_epochs=epochs, shuffle=shuffle, seed=seed), steps=30)


@pytest.mark.slow
def test_without_a_seed_each_epoch_is_a_new_permutation():
    for found in each_way(lambda api: api.range_input_producer(50).dequeue_many(50), steps=3)[1]:
        assert [sorted(epoch) for epoch in found] == [list(range(50))] * 3
        assert len(set(map(tuple, found))) == 3


@pytest.mark.slow
def test_limit_epochs():
    assert same_sequence(lambda api: api.batch([api.limit_epochs(tf.constant(7), 5)], 2)) == [[7, 7]] * 2
    assert in_session(lambda api: api.limit_epochs(tf.constant("a"), 2), OURS)[0] == [b"a", b"a"]


@pytest.mark.slow
def test_files_are_matched_once(tmp_path, tf1_behaviour):
    write_lines(tmp_path / "a.csv", [1, 2])

    def build(api):
        files = api.string_input_producer(api.match_filenames_once(f"{tmp_path}/*.csv"), 300, shuffle=False)
        return api.TextLineReader().read(files)[1]

    assert same_sequence(build) == [b"1", b"2"] * 300
    with tf.Graph().as_default(), tf.Session() as session:
        line = build(OURS)
        session.run(line)
        write_lines(tmp_path / "b.csv", [3])
        assert set(drain(session, line)) == {b"1", b"2"}


@pytest.mark.slow
def test_large_arrays_are_in_the_graph_once():
    images = np.random.default_rng(0).integers(0, 256, (500, 2000), "uint8")

    def build(api):
        return api.batch(api.slice_input_producer([tf.cast(images, tf.int16), np.arange(500)], 1, seed=1), 100)

    same_sequence(build)
    with tf.Graph().as_default() as graph:
        build(OURS)
    assert graph.as_graph_def().ByteSize() < 1.2 * images.nbytes


def test_data_in_a_variable_that_the_program_fills():
    with tf.Graph().as_default(), tf.Session() as session:
        given = tf.placeholder(tf.int32, [4])
        data = tf.Variable(given, trainable=False, collections=[], use_resource=False)
        batch = OURS.batch(OURS.slice_input_producer([data], 1, shuffle=False), 2)
        session.run(data.initializer, {given: [5, 6, 7, 8]})
        assert drain(session, batch) == [[5, 6], [7, 8]]


@pytest.mark.parametrize(
    "build",
    [
        lambda api: api.string_input_producer([]),
        lambda api: api.string_input_producer(["a"], num_epochs=0),
        lambda api: api.slice_input_producer([]),
        lambda api: api.input_producer(tf.placeholder_with_default([[1]], [None, None])),
        lambda api: api.batch([], 2),
        lambda api: api.batch([tf.range(numbers(api, 3))], 2),
        lambda api: api.shuffle_batch([numbers(api, 3)], 2, 10, 10),
        lambda api: api.batch_join([{"a": numbers(api, 3)}, {"b": numbers(api, 3)}], 2),
        lambda api: api.maybe_batch([numbers(api, 3)], [True], 2),
    ],
)
def test_what_tensorflow_refuses_is_refused_in_its_words(build):
    messages = []
    for api in (REAL, OURS):
        with tf.Graph().as_default(), pytest.raises(ValueError) as caught:
            build(api)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


@pytest.mark.parametrize(
    "call",
    [
        lambda: OURS.string_input_producer(["a"]),
        OURS.TFRecordReader,
        lambda: OURS.batch([1], 2),
        OURS.start_queue_runners,
    ],
)
def test_eager_mode_points_to_from_queue_pipeline(call):
    with pytest.raises(tfload.ConversionError, match=r"test_producers.py:\d+: .*from_queue_pipeline"):
        call()
