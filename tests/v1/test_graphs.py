"""Whatever lies between a reader and a batch call."""

import threading

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tests.support import write
from tests.v1.support import (
    OURS,
    as_dataset,
    example,
    in_session,
    numbers,
    op_types,
    same_sequence,
    write_lines,
    write_tfrecords,
)


def table(n):
    words = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["1", "2"], [10, 20]), -1)
    return words.lookup(tf.as_string(n))


def asserted(n):
    with tf.control_dependencies([tf.assert_less(n, 100)]):
        return tf.identity(n)


def counted(n):
    return n + 100 * tf.assign_add(tf.Variable(0, collections=[tf.GraphKeys.GLOBAL_VARIABLES]), 1)


GRAPHS = {
    "cond": lambda n: tf.cond(n % 2 > 0, lambda: asserted(n) * 2, lambda: tf.constant(-1)),
    "while": lambda n: tf.while_loop(lambda i, _: i < n, lambda i, total: (i + 1, total + i), (0, 0))[1],
    "map_fn": lambda n: tf.reduce_sum(tf.map_fn(lambda i: i * n, tf.range(n))),
    "py_func": lambda n: tf.reshape(tf.py_func(lambda value: np.int32(value * 3), [n], tf.int32), []),
    "py_func in cond": lambda n: tf.reshape(tf.cond(n > 2, lambda: tf.py_func(abs, [-n], tf.int32), lambda: n), []),
    "assert": asserted,
    "table": table,
    "variable": lambda n: n * tf.get_variable("scale", initializer=3),
    "counter": counted,
    "default": lambda n: n + tf.placeholder_with_default(5, []),
    "seeded random": lambda n: tf.random_uniform([2], seed=4) + tf.cast(n * 2, tf.float32),
    "constant": lambda n: tf.constant([1, 2]),
    "function": lambda n: tf.function(lambda x: x * x + 1)(n),
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The input reads the variable")
@pytest.mark.parametrize("name", GRAPHS)
def test_any_graph(both_behaviours, name):
    def build(api):
        n = numbers(api, 5, 2)
        return api.batch([n, GRAPHS[name](n)], 3)

    assert len(same_sequence(build)) == 3


@pytest.mark.slow
def test_python_keeps_its_one_thread_and_can_end_the_stream():
    active = threading.Lock()

    def stop_at_seven(n):
        assert active.acquire(blocking=False)
        threading.Event().wait(0.002)
        active.release()
        if n == 7:
            raise StopIteration
        return n

    def build(api):
        return api.batch([tf.reshape(tf.py_func(stop_at_seven, [numbers(api, 20, None)], tf.int32), [])], 2)

    assert same_sequence(build) == [[0, 1], [2, 3], [4, 5]]


def test_a_variable_is_read_when_the_example_is_made():
    with tf.Graph().as_default(), tf.Session() as session:
        level = tf.Variable(0)
        batch = OURS.batch([numbers(OURS, 10**5) * 0 + level], 10)
        session.run(level.initializer)
        assert not session.run(batch).any()
        level.load(1, session)
        assert [session.run(batch) for _ in range(5)][-1].all()


@pytest.mark.slow
def test_a_failed_assert_reaches_the_caller():
    for run in (in_session, as_dataset):
        with pytest.raises(tf.errors.InvalidArgumentError, match="assertion failed"):
            run(lambda api: api.batch([asserted(numbers(api, 200))], 2), OURS)


def cifar(value):
    raw = tf.decode_raw(value, tf.uint8)
    label = tf.cast(tf.strided_slice(raw, [0], [1]), tf.int32)
    label.set_shape([1])
    return [tf.cast(tf.transpose(tf.reshape(tf.slice(raw, [1], [12]), [3, 2, 2]), [1, 2, 0]), tf.float32) / 255, label]


@pytest.mark.slow
def test_usual_parsers_run_on_blocks_and_give_the_same_bits(tmp_path):
    features = {"x": tf.FixedLenFeature([2], tf.float32), "y": tf.FixedLenFeature([], tf.int64, default_value=7)}
    cases = [
        (
            write(tmp_path / "a", np.random.default_rng(0).bytes(13 * 50)),
            lambda api: api.FixedLengthRecordReader(13),
            cifar,
        ),
        (
            write_lines(tmp_path / "b", [f'{n / 7},{n % 3 or "NA"},"a,{n}"' for n in range(50)]),
            lambda api: api.TextLineReader(),
            lambda line: tf.decode_csv(line, [[0.0], [9], [""]], na_value="NA"),
        ),
        (
            write_tfrecords(tmp_path / "c", [example(x=[n / 3, 1.0], y=[n] * (n % 2)) for n in range(50)]),
            lambda api: api.TFRecordReader(),
            lambda record: tf.parse_single_example(record, features),
        ),
    ]
    for path, reader, parse in cases:

        def build(api, path=path, reader=reader, parse=parse):
            return api.batch(parse(reader(api).read(api.string_input_producer([path], 1))[1]), 8)

        assert len(same_sequence(build)) == 6
        with tf.Graph().as_default() as graph:
            build(OURS)
        assert "ParallelInterleaveDatasetV4" not in op_types(graph)


@pytest.mark.slow
def test_blocks_first_and_then_each_example(tmp_path, both_behaviours):
    path = write(tmp_path / "data", np.random.default_rng(0).bytes(13 * 600))

    def build(api):
        image, label = cifar(api.FixedLengthRecordReader(13).read(api.string_input_producer([path], 2))[1])
        image = tf.image.random_flip_left_right(tf.random_crop(image, [1, 2, 3], seed=1), seed=2)
        return api.batch([image, label], 100)

    assert len(same_sequence(build)) == 12


@pytest.mark.slow
def test_records_of_different_lengths(tmp_path):
    records = [example(raw=[bytes(range(n + 2))], ids=list(range(n % 3))) for n in range(9)]
    path = write_tfrecords(tmp_path / "data", records)
    features = {"raw": tf.FixedLenFeature([], tf.string), "ids": tf.VarLenFeature(tf.int64)}

    def parsed(api, features):
        return tf.parse_single_example(api.TFRecordReader().read(api.string_input_producer([path], 1))[1], features)

    def lied_about(api):
        raw = tf.decode_raw(parsed(api, {"raw": features["raw"]})["raw"], tf.uint8)
        raw.set_shape([2])
        return api.batch([tf.reduce_max(raw)], 3)

    same_sequence(lambda api: api.batch(parsed(api, features), 4))
    same_sequence(lambda api: api.batch([tf.decode_raw(parsed(api, {"raw": features["raw"]})["raw"], tf.uint8)[-1]], 3))
    same_sequence(lied_about)


@pytest.mark.slow
def test_read_up_to_with_parse_example(tmp_path):
    path = write_tfrecords(tmp_path / "data", [example(x=[n]) for n in range(25)])

    def build(api):
        _, records = api.TFRecordReader().read_up_to(api.string_input_producer([path], 2), 10)
        return api.batch(tf.parse_example(records, {"x": tf.FixedLenFeature([], tf.int64)}), 4, enqueue_many=True)

    assert len(same_sequence(build)) == 12
