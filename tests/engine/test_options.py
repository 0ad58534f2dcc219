"""The shared options, on mapped and on streamed files."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tfload
from tests.support import WAYS, joined, numbered, read_plain_files, write


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*the dataset is empty")
@given(
    counts=st.lists(st.integers(1, 40), min_size=1, max_size=3),
    compression=st.sampled_from(["", "GZIP"]),
    batch_size=st.none() | st.integers(1, 50),
    drop_remainder=st.booleans(),
    repeat=st.integers(1, 3),
    shard=st.none() | st.sampled_from([(0, 1), (1, 2), (2, 3), (6, 7)]),
    start_step=st.sampled_from([0, 0, 1, 4]),
    way=st.sampled_from(WAYS),
)
def test_batches_are_those_of_a_plain_loop(tmp_path, monkeypatch, counts, compression, way, **options):
    read_plain_files(monkeypatch, way)
    dataset = tfload.from_fixed_records(numbered(tmp_path, counts, compression), "int64", **options)
    index, count = options["shard"] or (0, 1)
    expected = list(range(sum(counts)))[index::count] * options["repeat"]
    if size := options["batch_size"]:
        expected = [expected[start : start + size] for start in range(0, len(expected), size)]
        expected = [batch for batch in expected if len(batch) == size or not options["drop_remainder"]]
    # One pass is an epoch, and a later one may be resumed too.
    start = options["start_step"] % len(expected) if options["repeat"] == 1 and expected else options["start_step"]
    whole, expected = expected, expected[start:]
    assert len(dataset) == len(expected)
    assert [batch.tolist() for batch in dataset.as_numpy_iterator()] == expected
    assert [batch.tolist() for batch in dataset.as_numpy_iterator()] == whole


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_endless(tmp_path, compression):
    dataset = tfload.from_fixed_records(numbered(tmp_path, [3], compression), "i8", repeat=None, batch_size=5)
    assert dataset.cardinality() == tf.data.INFINITE_CARDINALITY
    assert joined(dataset.take(3)).tolist() == [0, 1, 2] * 5


@pytest.mark.slow
@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_an_empty_result_warns_and_ends(tmp_path, compression):
    paths = numbered(tmp_path, [3], compression)
    with pytest.warns(UserWarning, match="the dataset is empty") as caught:
        assert not list(tfload.from_fixed_records(paths, "i8", repeat=None, shuffle=True, shard=(3, 4)))
    assert caught[0].filename == __file__


def test_transform_gets_batches_in_order(tmp_path):
    path = write(tmp_path / "data", np.arange(200, dtype="u1"))

    def transform(x, label):
        return {"sum": tf.reduce_sum(tf.cast(x, tf.int32))}, label[0]

    dataset = tfload.from_fixed_records(path, "x:u1,label:u1", batch_size=2, transform=transform)
    assert [(x["sum"], y) for x, y in dataset.as_numpy_iterator()] == [(2 * n + 2, n + 1) for n in range(0, 200, 4)]


@pytest.mark.slow
def test_parse_gets_a_raw_record_or_a_decoded_example(tmp_path):
    path = write(tmp_path / "data", b"\x01ab\x00\x02cd\x00\x03\xff\x00\x00")
    raw = tfload.from_fixed_records(path, 4, parse=lambda record: record)
    assert joined(raw).tolist() == [b"\x01ab\x00", b"\x02cd\x00", b"\x03\xff\x00\x00"]
    cut = tfload.from_fixed_records(path, "label:u1,x:u1[3]", parse=lambda x, n: x[: tf.cast(n, tf.int32)], pad=True)
    assert joined(cut).tolist() == [[97, 0, 0], [99, 100, 0], [255, 0, 0]]
    assert len(cut) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batchsize": 4}, "Did you mean batch_size"),
        ({"batch_size": 0}, "batch_size=0"),
        ({"batch_size": 2.5}, "whole number"),
        ({"repeat": True}, "repeat=True"),
        ({"shuffle": 10000}, "True or False"),
        ({"shard": (2, 2)}, "from 0 to 1"),
        ({"shard": 3}, "index, count"),
        ({"transform": "scale"}, "Give a function"),
        ({"on_error": "ignore"}, "on_error='ignore'"),
        ({"tail": "keep"}, "tail='keep'"),
        ({"compression": "lz4"}, "compression='lz4'"),
        ({"header_bytes": -1}, "0 or more"),
    ],
)
def test_bad_options(tmp_path, options, message):
    with pytest.raises(tfload.Error, match=message):
        tfload.from_fixed_records(numbered(tmp_path, [3]), "int64", **options)


@pytest.mark.slow
@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_cutting_and_joining_blocks_logs_nothing(tmp_path, capfd, compression):
    paths = numbered(tmp_path, [200_000], compression)
    dataset = tfload.from_fixed_records(paths, "int64", batch_size=1001, start_step=8, memory_budget="2MB", repeat=2)
    assert len(joined(dataset)) == 400_000 - 8 * 1001
    assert "SubBuffer" not in capfd.readouterr().err
