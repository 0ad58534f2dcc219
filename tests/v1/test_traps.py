"""Conversions that would run, and be silently wrong."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import tfload
from tests.v1.support import (
    OURS,
    REAL,
    as_dataset,
    drain,
    in_session,
    numbers,
    read_number,
    rows,
    same_multiset,
    same_sequence,
    write_lines,
)


def all_ours(build, steps=10**5):
    return [in_session(build, OURS, steps)[0], as_dataset(build, OURS, steps), as_dataset(build, REAL, steps)]


@pytest.fixture
def files(tmp_path):
    return [write_lines(tmp_path / f"{n}", range(100 * n, 100 * n + 100)) for n in range(6)]


@pytest.mark.slow
@pytest.mark.parametrize("threads", [1, 16])
def test_random_ops_that_share_a_seed_stay_paired(threads):
    def build(api):
        image = tf.reshape(tf.range(4096) + numbers(api, 1500), [64, 64])
        return api.batch([tf.random_crop(image, [2, 2], seed=7), tf.random_crop(-image, [2, 2], seed=7)], 100, threads)

    for batches in all_ours(build):
        inputs, targets = np.swapaxes(batches, 0, 1)
        assert np.array_equal(inputs, -targets)
        assert len(np.unique(inputs[..., 0, 0].ravel() - np.arange(1500))) > 1000


@pytest.mark.slow
def test_producers_that_share_a_seed_stay_aligned(tmp_path, files):
    labels = [
        write_lines(tmp_path / f"label-{n}", [f"{-i:040}" for i in range(100 * n, 100 * n + 100)]) for n in range(6)
    ]

    def build(api):
        return api.batch(
            [read_number(api, api.string_input_producer(names, 3, seed=5)) for names in (files, labels)], 50
        )

    assert all(x == -y for x, y in rows(same_sequence(build)))


@pytest.mark.slow
def test_batch_calls_that_share_a_seed_stay_aligned():
    def build(api):
        small = api.shuffle_batch([numbers(api, 3000)], 50, 900, 600, seed=5)
        return [small, api.shuffle_batch([tf.fill([9000], numbers(api, 3000))], 50, 900, 600, seed=5)[:, 0]]

    for batches in all_ours(build):
        assert all(x == y for x, y in rows(batches))


@pytest.mark.slow
@pytest.mark.parametrize("widths", [(20000, 1, 1), (1, 1, 20000)])
def test_they_stay_aligned_if_only_one_pool_fits_the_budget(widths, monkeypatch):
    def build(api):
        examples = [tf.fill([width], numbers(api, 600)) for width in widths]
        return [api.shuffle_batch([example], 8, 600, 500, seed=5)[:, 0] for example in examples]

    monkeypatch.setenv("TFLOAD_MEMORY_BUDGET", "64MB")
    with pytest.warns(UserWarning, match="mixed less"):
        ways = [in_session(build, OURS, steps=1)[0], as_dataset(build, OURS, steps=1)]
    for ((first, second, third),) in ways:
        assert first == second == third != sorted(first)


@pytest.mark.slow
@pytest.mark.parametrize("step", [1, -1], ids=["made first", "made after the batch call"])
def test_a_summary_of_one_example_takes_one_example_as_in_tf1(files, step):
    with tf.Graph().as_default(), tf.Session() as session:
        number = read_number(OURS, OURS.string_input_producer(files, 1))
        calls = [
            lambda: tf.summary.scalar("n", number),
            lambda: OURS.batch([number], 7, allow_smaller_final_batch=True),
        ]
        summary, batch = [call() for call in calls[::step]][::step]
        seen = []
        for _ in range(5):
            numbers, text = session.run([batch, summary])
            seen += [*numbers, tf.Summary.FromString(text).value[0].simple_value]
        assert sorted([*seen, *np.concatenate(drain(session, batch))]) == list(range(600))


@pytest.mark.slow
def test_a_tensor_from_before_the_batch_call_never_repeats_the_stream(files):
    with tf.Graph().as_default():
        number = read_number(OURS, OURS.string_input_producer(files, 1, shuffle=False))
        batch = OURS.batch([number], 2)
        for first, value, second in ((number, 0, batch), (batch, [0, 1], number)):
            with tf.Session() as session:
                assert session.run(first).tolist() == value
                with pytest.raises(
                    tf.errors.InvalidArgumentError, match=r"ConversionError.*test_traps.py.*second consumer"
                ):
                    session.run(second)


@pytest.mark.slow
@pytest.mark.parametrize("own_readers", [False, True])
def test_each_branch_of_a_join_runs(files, own_readers):
    def build(api):
        names = api.string_input_producer(files, 1)
        shared = None if own_readers else read_number(api, names)
        examples = [[read_number(api, names) if own_readers else shared, tf.constant(branch)] for branch in range(3)]
        return api.batch_join(examples, 30)

    for batches in all_ours(build):
        assert sorted(number for number, _ in rows(batches)) == list(range(600))
        assert sorted(batches[0][1]) == [0] * 10 + [1] * 10 + [2] * 10


@pytest.mark.slow
@pytest.mark.parametrize("what", ["a reader", "a file queue", "a reader read twice"])
def test_two_batch_calls_split_a_stream(files, what):
    def build(api):
        names = api.string_input_producer(files, 1)
        reader, outputs = api.TextLineReader(), []
        line = reader.read(names)[1]
        for _ in range(2):
            outputs.append(api.batch([tf.string_to_number(line, tf.int32)], 10, allow_smaller_final_batch=True))
            if what != "a reader" and len(outputs) == 1:
                line = (reader if what == "a reader read twice" else api.TextLineReader()).read(names)[1]
        return outputs

    with tf.Graph().as_default(), tf.Session() as session:
        outputs = build(OURS)
        together = [session.run(outputs) for _ in range(15)]
        rest = [number for output in outputs for batch in drain(session, output) for number in batch]
        assert sorted([*np.ravel(together), *rest]) == list(range(600))
    for api in (OURS, REAL):
        seen = np.ravel(as_dataset(build, api, 15))
        assert len(set(seen)) == len(seen) == 300


@pytest.mark.slow
def test_readers_of_one_file_queue_split_its_files(files):
    def build(api):
        names = api.string_input_producer(files, 2)
        examples = [[number, -number] for number in (read_number(api, names) for _ in range(4))]
        return api.shuffle_batch_join(examples, 50, 700, 600)

    same_multiset(build)


def test_a_consumer_that_is_added_after_the_session_ran_is_refused(files):
    with tf.Graph().as_default(), tf.Session() as session:
        number = read_number(OURS, OURS.string_input_producer(files))
        session.run(OURS.batch([number], 2))
        with pytest.raises(tf.errors.InvalidArgumentError, match="second consumer"):
            session.run(OURS.batch([number], 2))


@pytest.mark.slow
@pytest.mark.parametrize("seeded", ["no", "op", "graph"])
@pytest.mark.parametrize("summary", [False, True])
def test_each_example_of_each_epoch_has_its_own_draw(files, seeded, summary):
    def build(api):
        if seeded == "graph":
            tf.set_random_seed(1)
        number = read_number(api, api.string_input_producer(files, 2, shuffle=False))
        if summary:
            tf.summary.scalar("number", number)
        noise = tf.random_uniform([], 0, 2**62, tf.int64, seed=1 if seeded == "op" else None)
        return api.batch([tf.cast(number, tf.int64) + noise], 100, num_threads=4)

    for batches in all_ours(build):
        assert len(np.unique(batches)) == 1200


@pytest.mark.slow
def test_each_iterator_of_a_seeded_dataset_is_a_new_epoch(files):
    def build():
        number = read_number(REAL, REAL.string_input_producer(files, 1, seed=1))
        pair = [tf.random_uniform([], seed=2) for _ in range(2)]
        return REAL.batch([number, *pair], 600), REAL.shuffle_batch([numbers(REAL, 600)], 600, 700, 50, seed=3)

    def three_epochs():
        dataset = tfload.from_queue_pipeline(build)
        return np.array([tf.nest.flatten(next(iter(dataset))) for _ in range(3)])

    epochs = three_epochs()
    assert np.array_equal(epochs, three_epochs())
    assert np.array_equal(epochs[:, 1], epochs[:, 2])
    assert (np.sort(epochs[:, 0]) == np.arange(600)).all()
    for one, other in ((0, 1), (1, 2), (0, 2)):
        assert (epochs[one] != epochs[other]).any(axis=1).all()
