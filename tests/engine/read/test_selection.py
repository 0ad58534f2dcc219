"""`split=` and `shard=`, in every way of reading."""

import gzip
import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tfload
from tests.sources.support import loaded, stream_large_files, values, written
from tfload.engine.read.selection import in_split


def test_the_rule_never_changes():
    assert np.flatnonzero(in_split(np.arange(50), (0.8, 1))).tolist() == [3, 6, 11, 14, 22, 29, 30, 37, 45, 48]
    assert np.flatnonzero(in_split(np.arange(10**6), (0.5, 0.500003))).tolist() == [5, 427799, 794140]


@given(st.lists(st.integers(1, 999), min_size=1, max_size=4, unique=True), st.integers(0, 2**40))
def test_splits_are_disjoint_complete_and_exact(cuts, group):
    numbers, edges = np.arange(1000) + 1000 * group, [0, *sorted(cuts), 1000]
    masks = [in_split(numbers, (start / 1000, stop / 1000)) for start, stop in itertools.pairwise(edges)]
    assert (sum(masks) == 1).all() and [mask.sum() for mask in masks] == np.diff(edges).tolist()
    assert (in_split(tf.constant(numbers), (0, edges[1] / 1000)).numpy() == masks[0]).all()


@pytest.mark.parametrize("classes", [2, 3, 10, 100])
def test_sorted_and_alternating_labels_split_evenly(classes):
    numbers = np.arange(1003 * classes)
    held_out = in_split(numbers, (0.8, 1))
    assert np.abs(np.bincount(numbers[held_out] // 1003) - 200.6).max() <= 3
    assert np.abs(np.bincount(numbers[held_out] % classes) - 200.6).max() <= 20


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "pack"), [("fixed", ""), ("fixed", "gz"), ("text", ""), ("files", "")])
def test_a_split_with_shards(tmp_path, kind, pack):
    written(kind, tmp_path, [70, 30], pack)
    held_out = loaded(kind, tmp_path, split=(0.8, 1), batch_size=8)
    shards = [values(loaded(kind, tmp_path, split=(0, 0.8), shard=(index, 2), shuffle=True)) for index in range(2)]
    assert len(held_out) == 3 and list(map(len, shards)) == [40, 40]
    assert sorted(values(held_out) + shards[0] + shards[1]) == list(range(100))
    assert values(held_out) == sorted(values(held_out))


@pytest.mark.slow
def test_a_split_is_the_same_however_the_files_are_read(tmp_path, monkeypatch):
    plain, packed = written("tfrecords", tmp_path / "a", [73, 30]), written("tfrecords", tmp_path / "b", [73, 30], "gz")
    expected = values(loaded("tfrecords", plain, split=(0.1, 0.35)))
    assert values(loaded("tfrecords", packed, split=(0.1, 0.35))) == expected
    stream_large_files(monkeypatch)
    assert sorted(values(loaded("tfrecords", plain, split=(0.1, 0.35), shuffle=True))) == expected


def test_a_sequence_splits_by_its_index():
    parts = [tfload.from_sequence(list(range(50)), split=split, workers=0) for split in ((0, 0.8), (0.8, 1))]
    assert list(map(len, parts)) == [40, 10] and sorted(values(parts[0]) + values(parts[1])) == list(range(50))


def test_a_source_that_may_reorder_itself_cannot_be_split():
    class Reshuffling(keras.utils.PyDataset):
        __len__, __getitem__ = lambda self: 10, lambda self, index: index

        def on_epoch_end(self):
            pass

    for source in (Reshuffling(), lambda: iter(range(9)), tf.data.Dataset.range(9)):
        with pytest.raises(tfload.OptionError, match="the splits would overlap"):
            tfload.from_generator(source, split=(0, 0.5))


@pytest.mark.parametrize("split", [0.8, (0, 80), (0.8, 0.2), (0.5, 0.5), ("0", "1"), (0, float("nan"))])
def test_a_split_that_means_nothing(split):
    with pytest.raises(tfload.OptionError, match="split="):
        tfload.from_text_lines("absent", split=split)


@pytest.mark.slow
@pytest.mark.parametrize(("counts", "is_large"), [([1000, 100], False), ([1000, 100], True), ([50] * 16, True)])
def test_shards_are_equal_whatever_the_files(tmp_path, monkeypatch, counts, is_large):
    if is_large:
        stream_large_files(monkeypatch)
    written("tfrecords", tmp_path, counts)
    shards = [values(loaded("tfrecords", tmp_path, shard=(index, 2), batch_size=500)) for index in range(2)]
    assert sorted(shards[0] + shards[1]) == list(range(sum(counts))) and len(shards[0]) == len(shards[1])


def test_skipping_does_not_deal_whole_files(tmp_path):
    """These files are alike in size, and not in their number of lines."""
    rng = np.random.default_rng(0)
    for file, count in enumerate([2000, 10] * 8):
        lines = (rng.bytes(40_000 // count - 1).hex() for _ in range(count))
        (tmp_path / f"{file:02}.gz").write_bytes(gzip.compress("\n".join(lines).encode().ljust(80_000, b"x"), 0))
    shards = [tfload.from_text_lines(tmp_path, shard=(index, 2), on_error="skip", batch_size=999) for index in range(2)]
    assert [sum(map(len, shard)) for shard in shards] == [8040, 8040]
