import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.v1.support import (
    OURS,
    REAL,
    as_dataset,
    each_way,
    few,
    in_session,
    numbers,
    rows,
    same_multiset,
    same_sequence,
)

pytestmark = pytest.mark.slow
FORMS = {
    "list": lambda n: [n, tf.as_string(n), tf.fill([2], tf.cast(n, tf.float64))],
    "one": lambda n: [n],
    "dict": lambda n: {"b": n > 3, "a": tf.stack([n, -n])},
    "dict of one": lambda n: {"a": n},
    "sparse": lambda n: [n, tf.SparseTensor(tf.range(tf.cast(n % 3, tf.int64))[:, None], tf.range(n % 3), [5])],
}


@given(
    form=st.sampled_from(sorted(FORMS)),
    count=st.integers(1, 12),
    epochs=st.integers(1, 2),
    size=st.integers(1, 7),
    short=st.booleans(),
    maybe=st.booleans(),
)
def test_one_thread_gives_tf1s_sequence(tf1_behaviour, form, count, epochs, size, short, maybe):
    def build(api):
        n = numbers(api, count, epochs)
        if maybe:
            return api.maybe_batch(FORMS[form](n), tf.not_equal(n % 3, 1), size, allow_smaller_final_batch=short)
        return api.batch(FORMS[form](n), size, allow_smaller_final_batch=short)

    same_sequence(build)


@few
@given(st.sampled_from(["all", "scalar", "vector"]), st.booleans(), st.integers(1, 5))
def test_enqueue_many(keep, ragged, size):
    def build(api):
        n = numbers(api, 7)
        many = tf.range(n % 4) + 10 * n
        second = tf.ones([n % 4, n]) if ragged else tf.as_string(many)
        kept = {"all": True, "scalar": n > 1, "vector": many % 3 > 0}[keep]
        return api.maybe_batch(
            [many, second], kept, size, enqueue_many=True, dynamic_pad=ragged, allow_smaller_final_batch=True
        )

    same_sequence(build)


def test_many_sparse_rows():
    def build(api):
        n = numbers(api, 5)
        return api.batch({"s": tf.SparseTensor([[0, 1], [2, 0]], tf.stack([n, -n]), [3, 4])}, 2, enqueue_many=True)

    assert len(same_sequence(build)) == 7


def test_shapes_and_padding():
    def build(api):
        n = numbers(api, 7)
        return api.batch([tf.range(n), tf.fill([n % 2, 2], "x"), tf.range(n) > 1], 3, dynamic_pad=True)

    assert same_sequence(build)[0][0] == [[0, 0], [0, 0], [0, 1]]
    same_sequence(lambda api: api.batch([tf.range(numbers(api, 4) * 0 + 3)], 2, shapes=[[3]]))


def test_an_example_that_is_not_kept_may_have_any_shape():
    def build(api):
        raw = tf.decode_raw(api.string_input_producer(["ab", "c", "de", "fgh"], 2, False).dequeue(), tf.uint8)
        return api.maybe_batch([raw], tf.equal(tf.size(raw), 2), 1, shapes=[[2]])

    assert len(same_sequence(build)) == 4


@few
@given(
    kind=st.sampled_from(["shuffle_batch", "batch_join", "shuffle_batch_join"]),
    maybe=st.booleans(),
    count=st.sampled_from([1, 30, 1500]),
    least=st.sampled_from([0, 20, 600]),
    size=st.integers(7, 50),
)
def test_the_same_examples_in_the_same_number_of_steps(kind, maybe, count, least, size):
    def build(api):
        source = api.range_input_producer(count, 2)
        first = source.dequeue()
        call = {"batch_size": size, "allow_smaller_final_batch": True}
        if "join" in kind:
            others = [first] * 2 if maybe else [first, source.dequeue(), source.dequeue()]
            call["tensors_list"] = [[n, tf.as_string(n)] for n in others]
        else:
            call.update(tensors=[first, tf.as_string(first)], num_threads=3)
        if "shuffle" in kind:
            call.update(capacity=least + 2 * size, min_after_dequeue=least)
        if maybe:
            call["keep_input"] = first % 5 > 0
        return getattr(api, "maybe_" * maybe + kind)(**call)

    same_multiset(build)


@pytest.mark.parametrize("least", [100, 1000])
def test_the_pool_mixes_as_a_queue_of_its_size_does(least):
    def build(api):
        return api.shuffle_batch([numbers(api, 20 * least)], 50, least + 50, least)

    expected, ours = each_way(build)
    delays = [np.arange(20 * least) - np.ravel(found) for found in (expected, *ours)]
    for delay in delays[1:]:
        assert -(least + 50) <= delay.min() <= -least * 0.9
        assert 0.8 * delays[0].std() < delay.std() < 1.2 * (least + 50)


@few
@given(st.integers(1, 40), st.integers(0, 600), st.integers(0, 2**31 - 2))
def test_a_seeded_shuffle_that_holds_everything_gives_tf1s_order(count, spare, seed):
    def build(api):
        n = numbers(api, count)
        return api.shuffle_batch([n, tf.as_string(n)], 3, count + spare + 5, count + spare, seed=seed)

    same_sequence(build)


def test_a_seed_repeats_a_shuffle():
    def build(api):
        return api.shuffle_batch([numbers(api, 2000)], 500, 1500, 600, seed=3)

    assert in_session(build, OURS) == in_session(build, OURS)
    assert as_dataset(build, REAL) == as_dataset(build, REAL)


def test_a_pool_that_does_not_fit_is_cut_down_aloud(monkeypatch):
    def build(api):
        n = numbers(api, 300)
        return api.shuffle_batch([n, tf.fill([25_000], n)], 4, 300, 250)[:1]

    monkeypatch.setenv("TFLOAD_MEMORY_BUDGET", "20MB")
    with pytest.warns(UserWarning, match=r"min_after_dequeue=250 .* holds \d+\. No example is lost") as caught:
        assert sorted(rows(in_session(build, OURS)[0])) == [(n,) for n in range(300)]
    monkeypatch.setenv("TFLOAD_MEMORY_BUDGET", str(caught[0].message).rpartition("=")[2].split()[0])
    in_session(build, OURS)


@few
@given(st.lists(st.integers(0, 9), min_size=1, max_size=25), st.sampled_from([2, [1, 3, 2]]), st.booleans())
def test_buckets(lengths, sizes, short):
    def build(api):
        length, number = api.slice_input_producer([lengths, list(range(len(lengths)))], 1, shuffle=False)
        tensors = {"words": tf.fill([length], number + 1), "number": number}
        options = {"dynamic_pad": True, "allow_smaller_final_batch": short, "keep_input": tf.not_equal(number, 2)}
        found, batch = api.bucket_by_sequence_length(length, tensors, sizes, [3, 6], **options)
        assert found.shape.as_list() == [2 if sizes == 2 and not short else None]
        return [batch["number"], found, batch["words"]]

    expected = []
    for bucket, size in enumerate(np.broadcast_to(sizes, 3)):
        members = [n for n, length in enumerate(lengths) if min(length // 3, 2) == bucket and n != 2]
        for group in (members[start : start + size] for start in range(0, len(members), size)):
            if short or len(group) == size:
                own = [lengths[n] for n in group]
                expected.append([group, own, [[n + 1] * lengths[n] + [0] * (max(own) - lengths[n]) for n in group]])
    assert sorted(in_session(build, OURS)[0]) == sorted(as_dataset(build, OURS)) == sorted(expected)
