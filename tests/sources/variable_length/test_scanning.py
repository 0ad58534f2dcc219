"""Finding records in bytes that arrive in any pieces, and reading them by number."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tfload
from tests.sources.support import PACK, loaded, stream_large_files, tfrecord_bytes, values, written
from tfload.engine.dataset import recipes
from tfload.runtime import dataset_ops
from tfload.sources.text import lines, scanning
from tfload.sources.tfrecord import framing
from tfload.sources.variable_length import indexed
from tfload.sources.variable_length.records import LengthHistogram


def pieces(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def split_by_ops(texts):
    def split(_):
        return lines.split(tf.data.Dataset.from_tensor_slices(tf.constant(texts, tf.string)), "a")

    return values(dataset_ops.flat_map(dataset_ops.counting(1), split))


@pytest.mark.slow
@given(st.lists(st.sampled_from([b"a", b"\r", b"\n", b"\xff"]), max_size=30).map(b"".join), st.integers(1, 9))
def test_all_three_splitters_give_the_lines_of_tf1(data, size):
    *ended, last = (line.removesuffix(b"\r") for line in data.split(b"\n"))
    expected = ended + [last] * bool(last or data.endswith(b"\r\r"))
    blocks = list(scanning.lines("a", pieces(data, size), 0, 99))
    assert [line for block in blocks for line in block.records()] == expected
    assert all(data[block.offset :].startswith(block.data[:-1]) for block in blocks)
    assert split_by_ops(pieces(data, size)) == expected
    twice, places = lines.of_texts([data, b"", data])
    assert twice.numpy().tolist() == expected * 2
    assert places.numpy().tolist() == [[text, line] for text in (0, 2) for line in range(len(expected))]


@pytest.mark.slow
@given(st.integers(0, 2**32), st.integers(1, 4000))
@settings(max_examples=60)
def test_one_checksum_for_many_records_finds_any_flipped_bit(tmp_path, seed, size):
    rng = np.random.default_rng(seed)
    records = [rng.bytes(rng.integers(0, 9)) for _ in range(200)]
    data = bytearray(tfrecord_bytes(tmp_path, records))
    (block,) = framing.blocks("a", [bytes(data)])
    assert block.records() == records and framing._are_all_sound(block)
    assert [record for _, record in framing.records("a", pieces(bytes(data), size))] == records
    data[rng.integers(len(data))] ^= 1 << rng.integers(8)
    with pytest.raises(tfload.DataError, match="corrupt"):
        list(framing.blocks("a", [bytes(data)]))


@given(st.lists(st.integers(0, 10**6), min_size=1, max_size=50), st.integers(0, 10**6))
def test_no_rows_are_larger_than_the_bound(lengths, allowance):
    histogram = LengthHistogram()
    histogram.add(np.array(lengths))
    usual, excess = histogram.bound(allowance)
    assert sum(max(0, length - usual) for length in lengths) <= excess <= max(allowance, 2 * max(lengths))


@pytest.mark.parametrize("longest", [0, 40, 3000])
def test_records_are_fetched_by_number(tmp_path, longest):
    """Short and long ones take different ways. Each file has several spans, and its last record is the shortest."""
    rng = np.random.default_rng(longest)
    count = min(30_000, 2_500_000 // (longest + 1))
    files = [[*map(rng.bytes, rng.integers(0, longest + 1, count)), b""], [bytes(longest)]]
    for name, records in zip("ab", files, strict=True):
        (tmp_path / name).write_bytes(tfrecord_bytes(tmp_path, records))
    source = recipes.of(tfload.from_tfrecords([tmp_path / "a", tmp_path / "b"])).build._source
    records = files[0] + files[1]
    for size in (0, 1, 50, 2000, 2 * count):
        numbers = np.array([count + 1, count, *rng.integers(0, len(records), size)][:size], np.int64)
        (fetched,) = tf.function(source.read, autograph=False)(tf.constant(numbers))
        assert fetched.numpy().tolist() == [records[number] for number in numbers]


def test_resuming_reads_only_what_is_left(tmp_path, monkeypatch):
    fetched, fill = [], indexed.IndexedRecords._fill
    monkeypatch.setattr(indexed.IndexedRecords, "_fill", lambda *call: fetched.extend(call[-1]) or fill(*call))
    dataset = loaded("text", written("text", tmp_path, [1000]), None, shuffle=True, batch_size=100, start_step=9)
    assert sorted(map(int, values(dataset))) == sorted(fetched) and len(fetched) == 100


@pytest.mark.slow
@pytest.mark.parametrize("is_large", [False, True])
def test_one_very_long_line(tmp_path, monkeypatch, is_large):
    if is_large:
        stream_large_files(monkeypatch)
    (tmp_path / "a").write_bytes(b"a\n" * 1000 + b"x" * 20_000_000 + b"\r\nb\n")
    assert values(tfload.from_text_lines(tmp_path, tf.strings.length)) == [1] * 1000 + [20_000_000, 1]


def test_a_record_that_the_budget_cannot_hold_is_refused(tmp_path):
    (tmp_path / "a").write_bytes(b"a\n" * 1000 + b"x" * 5_000_000)
    with pytest.raises(tfload.DataError, match=r"the line at byte 2,000 has more than .* raise memory_budget"):
        tfload.from_text_lines(tmp_path, memory_budget="4MB")
    with pytest.raises(tfload.MemoryBudgetError, match=r"the largest records, of up to 4\.8 MiB"):
        tfload.from_text_lines(tmp_path, memory_budget="10MB")


@pytest.mark.slow
def test_damage_in_a_streamed_file_is_named(tmp_path, monkeypatch):
    stream_large_files(monkeypatch)
    path = written("tfrecords", tmp_path, [5000]) / "00000"
    data = path.read_bytes()
    for damaged in (data[:-3], data[:60_000] + b"?" + data[60_001:]):
        path.write_bytes(damaged)
        with pytest.raises(tf.errors.OpError, match=rf"DataError: {path}: data loss after record \d+, at byte"):
            values(loaded("tfrecords", path, None, batch_size=1000))


@pytest.mark.slow
@pytest.mark.parametrize("pack", ["", "gz"])
def test_a_few_large_records_do_not_shrink_the_blocks_of_all(tmp_path, pack):
    lengths = [2_000_000 if row % 2000 in (7, 8) else row % 30 for row in range(6000)]
    (tmp_path / "a").write_bytes(PACK[pack](tfrecord_bytes(tmp_path, map(bytes, lengths))))
    dataset = tfload.from_tfrecords(tmp_path, tf.strings.length, memory_budget="64MB", batch_size=100, start_step=1)
    assert [values(dataset), values(dataset)] == [lengths[100:], lengths]
    assert recipes.of(dataset).build._source.row_bytes < 4000
