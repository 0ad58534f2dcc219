"""Hand-built queues, and slim's."""

import contextlib
import threading

import pytest
import tensorflow.compat.v1 as tf
import tf_slim as slim
from hypothesis import given
from hypothesis import strategies as st

import tfload
from tests.v1.support import (
    OURS,
    REAL,
    as_dataset,
    drain,
    example,
    few,
    in_session,
    numbers,
    read_number,
    same_multiset,
    same_sequence,
    write_lines,
    write_tfrecords,
)


def filled(api, queue, *ops):
    api.add_queue_runner(api.QueueRunner(queue, list(ops)))
    return queue


@pytest.mark.slow
def test_a_fifo_queue_with_names():
    def build(api):
        queue = api.FIFOQueue(5, [tf.int32, tf.string], [[], []], names=["n", "text"])
        n = numbers(api, 7)
        return filled(api, queue, queue.enqueue({"n": n, "text": tf.as_string(n)})).dequeue_up_to(3)

    assert len(same_sequence(build, hand_built=True)) == 3


@pytest.mark.slow
def test_a_padding_queue_whose_runner_comes_after_its_dequeue():
    def build(api):
        queue = api.PaddingFIFOQueue(5, [tf.int32], [[None]])
        batch = queue.dequeue_many(2)
        filled(api, queue, queue.enqueue([tf.range(numbers(api, 5))]))
        return batch

    assert same_sequence(build, hand_built=True) == [[[0], [0]], [[0, 1, 0], [0, 1, 2]]]


@pytest.mark.slow
def test_a_chain_of_queues(tmp_path):
    paths = [write_lines(tmp_path / f"{n}", range(50 * n, 50 * n + 50)) for n in range(4)]

    def build(api):
        names = api.FIFOQueue(9, tf.string)
        filled(api, names, names.enqueue_many([api.limit_epochs(tf.constant(paths), 2)]))
        pool = api.RandomShuffleQueue(60, 30, [tf.int32])
        filled(api, pool, *(pool.enqueue([read_number(api, names)]) for _ in range(2)))
        examples = [[n, -n] for n in (tf.reshape(pool.dequeue(), []) for _ in range(3))]
        return api.prefetch_queue(api.batch_join(examples, 16), capacity=2).dequeue()

    same_multiset(build, hand_built=True)


def test_towers_that_dequeue_from_one_queue_get_different_batches():
    with tf.Graph().as_default(), tf.Session() as session:
        queue = OURS.prefetch_queue({"n": OURS.batch([numbers(OURS, 8)], 2)})
        steps = drain(session, [queue.dequeue()["n"] for _ in range(2)])
        assert list(map(sorted, steps)) == [[[0, 1], [2, 3]], [[4, 5], [6, 7]]]


def test_a_converted_queue_starts_no_thread():
    with tf.Graph().as_default(), tf.Session() as session:
        queue = OURS.FIFOQueue(5, tf.int32, [[]])
        runner = OURS.QueueRunner(queue, [queue.enqueue(numbers(OURS, 3))] * 2)
        item = queue.dequeue()
        assert runner.create_threads(session, start=True) == []
        assert drain(session, item) == [0, 1, 2]
        with pytest.warns(UserWarning, match="close.* does nothing"):
            session.run(queue.close(cancel_pending_enqueues=True))
        with pytest.raises(tfload.ConversionError, match="its size is asked for"):
            queue.size()


@contextlib.contextmanager
def says_once(words):
    with pytest.warns(UserWarning, match="real TensorFlow queue") as caught:
        yield
    assert sum(words in str(warning.message) for warning in caught) == 1


def test_a_queue_that_a_thread_feeds_stays_real():
    with tf.Graph().as_default(), tf.Session() as session, says_once("placeholder"):
        queue, given = OURS.FIFOQueue(2, tf.int32, [[]]), tf.placeholder(tf.int32, [])
        put, close = queue.enqueue(given), queue.close()
        batch = OURS.batch([queue.dequeue() * 2], 2)
        OURS.start_queue_runners(session)
        feeder = threading.Thread(
            target=lambda: [*(session.run(put, {given: n}) for n in range(6)), session.run(close)]
        )
        feeder.start()
        assert drain(session, batch) == [[0, 2], [4, 6], [8, 10]]
        feeder.join()


def test_a_queue_that_is_model_state_stays_real():
    with tf.Graph().as_default(), tf.Session() as session, says_once("Queue"):
        queue = OURS.FIFOQueue(3, tf.float32)
        start, oldest = queue.enqueue_many([[0.0, 10.0]]), queue.dequeue()
        step = queue.enqueue([oldest + 1])
        session.run(start)
        for _ in range(3):
            session.run(step)
        assert [session.run(oldest) for _ in range(2)] == [11, 2]


def test_a_loop_that_enqueues_file_names(tmp_path):
    with tf.Graph().as_default(), tf.Session() as session, says_once("placeholder"):
        names, name = OURS.FIFOQueue(9, tf.string), tf.placeholder(tf.string, [])
        put, batch = names.enqueue(name), OURS.batch([read_number(OURS, names)], 2)
        coordinator = tf.train.Coordinator()
        OURS.start_queue_runners(session, coordinator)
        for n in range(3):
            session.run(put, {name: write_lines(tmp_path / f"{n}", [n, -n])})
            assert session.run(batch).tolist() == [n, -n]
        session.run(names.close())
        coordinator.request_stop()
        coordinator.join()


def sized(api):
    queue = api.FIFOQueue(4, tf.int32, [[]])
    item = filled(api, queue, queue.enqueue(numbers(api, 6))).dequeue()
    tf.summary.scalar("fraction_of_4_full", queue.size() / 4)
    return item


def more_than_enqueuing(api):
    queue = api.FIFOQueue(4, tf.int32, [[]])
    return filled(api, queue, tf.group(queue.enqueue(numbers(api, 6)), tf.no_op())).dequeue()


def under_a_dependency(api):
    n = numbers(api, 6)
    with tf.control_dependencies([tf.assert_less(1, 2), tf.timestamp()]):
        return api.batch([n], 2)


def conditional(api):
    queue = api.range_input_producer(6, 1, False)
    return api.batch([tf.cond(tf.constant(True), queue.dequeue, lambda: -1)], 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "words"),
    [
        (sized, "its size is asked for"),
        (more_than_enqueuing, "does more than enqueue"),
        (conditional, "under a condition"),
        (under_a_dependency, "control dependency"),
        (lambda api: api.batch([numbers(api, 6)], tf.placeholder_with_default(2, [])), "batch size"),
        (lambda api: api.batch([numbers(api, 6)], 2, shared_name="b"), "shared_name"),
        (lambda api: api.batch([tf.data.make_one_shot_iterator(tf.data.Dataset.range(6)).get_next()], 2), "Iterator"),
        (lambda api: tf.IdentityReader().read(api.string_input_producer(["a", "b"], 1, False))[0], "other than"),
    ],
)
def test_what_cannot_be_converted_gives_the_same_on_real_queues(tf1_behaviour, build, words):
    with says_once(words):
        assert in_session(build, OURS, threads=True) == in_session(build, REAL)


def test_a_real_batch_call_beside_a_converted_one_shares_the_stream():
    with tf.Graph().as_default(), tf.Session() as session, says_once("shared_name"):
        n = numbers(OURS, 200)
        batches = [OURS.batch([n], 1), OURS.batch([n], 1, shared_name="real")]
        OURS.start_queue_runners(session)
        assert sorted(item for batch in batches for item in drain(session, batch)) == [[n] for n in range(200)]


def test_a_queue_of_an_eager_program_is_tensorflows():
    queue = OURS.FIFOQueue(2, tf.int32)
    queue.enqueue(5)
    assert (queue.size().numpy(), queue.dequeue().numpy()) == (1, 5)


@pytest.mark.slow
@pytest.mark.parametrize("reader", [tf.TFRecordReader, None])
@pytest.mark.parametrize(("readers", "shuffle"), [(1, False), (3, True)])
def test_slims_provider(tmp_path, tf1_behaviour, reader, readers, shuffle):
    for n in range(3):
        write_tfrecords(tmp_path / f"train-{n}", [example(label=[i]) for i in range(40 * n, 40 * n + 40)])
    decoder = slim.tfexample_decoder.TFExampleDecoder(
        {"label": tf.FixedLenFeature([], tf.int64)}, {"label": slim.tfexample_decoder.Tensor("label")}
    )

    def build(api):
        dataset = slim.dataset.Dataset(f"{tmp_path}/train-*", reader or api.TFRecordReader, decoder, 120, {})
        provider = api.DatasetDataProvider(dataset, readers, shuffle=shuffle, num_epochs=2)
        assert (sorted(provider.list_items()), provider.num_samples()) == (["label", "record_key"], 120)
        label, key = provider.get(["label", "record_key"])
        return api.prefetch_queue(api.batch([label, tf.reshape(key, [])], 10)).dequeue()

    (same_multiset if shuffle else same_sequence)(build)


def test_what_a_dataset_cannot_do_is_refused_by_name():
    def fed(api):
        queue = api.FIFOQueue(2, tf.int32)
        queue.enqueue(tf.placeholder(tf.int32))
        return queue.dequeue()

    for api in (OURS, REAL):
        for build, words in (
            (fed, "no QueueRunner"),
            (more_than_enqueuing, "more than enqueue"),
            (conditional, "condition"),
        ):
            with pytest.raises(tfload.ConversionError, match=words):
                as_dataset(build, api)


def test_dequeues_of_different_sizes_keep_the_order():
    with tf.Graph().as_default(), tf.Session() as session:
        queue = OURS.range_input_producer(100, shuffle=False)
        pair, one = queue.dequeue_many(2), queue.dequeue()
        assert [session.run(take).tolist() for take in (pair, one, pair, one)] == [[0, 1], 2, [3, 4], 5]


def turns(api, build, order):
    """What each of the takes gives in its turn, or None for OutOfRangeError."""
    with tf.Graph().as_default(), tf.Session() as session:
        takes = build(api)
        if api is REAL:
            session.run(tf.local_variables_initializer())
            api.start_queue_runners(session)
        return [next(iter(drain(session, takes[turn], 1)), None) for turn in order]


@pytest.mark.slow
@few
@given(st.integers(1, 9), st.permutations([0, 2, 3, 5]), st.lists(st.integers(0, 3), min_size=6, max_size=10))
def test_what_a_short_dequeue_many_leaves_behind_is_never_lost(count, sizes, order):
    def build(api):
        queue = api.string_input_producer(list("abcdefghi"[:count]), 2, shuffle=False)
        return [queue.dequeue_many(size) if size else queue.dequeue() for size in sizes]

    order += [sizes.index(5)] * 4 + [sizes.index(0)] * 5
    assert turns(OURS, build, order) == turns(REAL, build, order)


@pytest.mark.slow
def test_leftovers_of_a_hand_built_queue_and_in_a_dataset():
    def build(api):
        queue, number = api.FIFOQueue(20, [tf.int32, tf.float32], [[], [2]]), numbers(api, 10)
        return filled(api, queue, queue.enqueue([number, tf.ones(2)])).dequeue_many(4), queue.dequeue()

    assert turns(OURS, build, [0, 0, 0, 1, 1, 1]) == turns(REAL, build, [0, 0, 0, 1, 1, 1])
    steps = as_dataset(build, OURS)
    assert sorted(number for many, one in steps for number in [*many[0], one[0]]) == list(range(10))


def test_a_dequeue_many_beside_a_consumer_that_runs_ahead_is_refused():
    with tf.Graph().as_default():
        queue = OURS.range_input_producer(10, 1)
        OURS.batch([queue.dequeue()], 1)
        with pytest.raises(tfload.ConversionError, match="dequeue_many beside"):
            queue.dequeue_many(4)


def test_a_dequeue_in_a_branch_takes_only_when_chosen(both_behaviours):
    with tf.Graph().as_default(), tf.Session() as session:
        first, second = (OURS.input_producer(rows, shuffle=False) for rows in ([1, 2, 3], [7, 8, 9]))
        choice = tf.placeholder(tf.bool, [])
        item = tf.cond(choice, first.dequeue, second.dequeue)
        assert [session.run(item, {choice: chosen}) for chosen in (True, False, False, True)] == [1, 7, 8, 2]
