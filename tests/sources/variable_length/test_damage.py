"""A damaged file is an error with its name and the offset, or is counted and skipped."""

import contextlib
import os
import struct

import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tfload
from tests.sources.support import PACK, loaded, stream_large_files, tfrecord_bytes, values, written
from tfload.sources import compression
from tfload.sources.tfrecord import framing


def flipped(data, place):
    return data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]


@pytest.fixture
def hundred(tmp_path):
    """Records of 19 bytes with their frames, which hold 100 to 199."""
    path = tmp_path / "data"
    path.write_bytes(tfrecord_bytes(tmp_path, [b"%d" % one for one in range(100, 200)]))
    return path


@pytest.mark.parametrize(
    ("damage", "message", "left"),
    [
        (lambda data: flipped(data, 19 * 50 + 13), "the record at byte 950 is corrupt", [*range(50), *range(51, 100)]),
        (lambda data: flipped(data, 19 * 50), "the length of the record at byte 950", range(50)),
        (lambda data: data[: 19 * 50 + 5], "cut off inside the record at byte 950", range(50)),
    ],
)
def test_a_damaged_tfrecord_file(hundred, damage, message, left):
    hundred.write_bytes(damage(hundred.read_bytes()))
    with pytest.raises(tfload.DataError, match=f"{hundred}: .*{message}"):
        loaded("tfrecords", hundred, shuffle=True)
    with pytest.warns(UserWarning) as caught:
        assert values(loaded("tfrecords", hundred, on_error="skip")) == [100 + one for one in left]
    assert message in str(caught[0].message)
    total = f"1 records (1 in {hundred})." if len(left) == 99 else "0 records, and the rest of 1"
    assert total in str(caught[-1].message)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "count"), [("text", 100), ("text", 40_000), ("fixed", 100), ("fixed", 40_000)])
def test_a_compressed_file_that_grows_is_not_cut_to_its_old_size(tmp_path, kind, count):
    path, data = tmp_path / "data.gz", b"1234567\n" * count
    path.write_bytes(PACK["gz"](data))
    dataset = tfload.from_text_lines(path, batch_size=100)
    if kind == "fixed":
        dataset = tfload.from_fixed_records(path, 8, batch_size=100)
    assert len(values(dataset)) == count
    for grown in (b"00" + data, data + data, data + bytes(2**18)):
        path.write_bytes(PACK["gz"](grown))
        with pytest.raises(tf.errors.OpError, match=f"DataError: {path}: reading failed"):
            # As Keras, which asks for no more than the length.
            list(dataset.take(len(dataset)))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tfrecords", "text", "files"])
@pytest.mark.parametrize("change", [os.remove, lambda path: os.truncate(path, 0)], ids=["removed", "emptied"])
def test_a_file_that_changes_after_the_call(tmp_path, kind, change):
    dataset = loaded(kind, written(kind, tmp_path, [10, 10]), parse=tf.identity)
    change(tmp_path / "00001")
    with pytest.raises(tf.errors.OpError, match="00001"):
        values(dataset)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "pack"), [("tfrecords", "gz"), ("text", "gz"), ("text", "zst"), ("fixed", "bz2"), ("fixed", "xz")]
)
def test_a_compressed_file_that_is_cut_after_the_call(tmp_path, kind, pack):
    dataset = loaded(kind, written(kind, tmp_path, [50_000], pack), batch_size=1000)
    os.truncate(tmp_path / "00000", os.path.getsize(tmp_path / "00000") - 20)
    with pytest.raises(tf.errors.OpError, match=r"DataError: .*00000: .*byte \d"):
        values(dataset)


@pytest.mark.slow
def test_skipping_a_cut_stream_gives_no_part_of_a_line(tmp_path):
    written("text", tmp_path, [200_000], "gz")
    os.truncate(tmp_path / "00000", 300_000)
    with pytest.warns(UserWarning, match="cut off at byte 300,000|the rest of 1 files"):
        got = values(loaded("text", tmp_path, on_error="skip", batch_size=10_000))
    assert got == list(range(len(got))) and len(got) > 100_000


@pytest.mark.slow
def test_fixed_records_skip_files_tails_and_what_parse_refuses(tmp_path):
    written("fixed", tmp_path, [4, 4, 4])
    os.truncate(tmp_path / "00000", 31)
    (tmp_path / "00001").write_bytes(PACK["gz"](bytes(8000))[:-3])

    def parse(value):
        return tf.debugging.check_numerics(1 / tf.cast(value - 9, tf.float32), "") * 0 + tf.cast(value, tf.float32)

    with pytest.warns(UserWarning) as caught:
        assert values(loaded("fixed", tmp_path, on_error="skip")) == [0, 1, 2, 8, 9, 10, 11]
        dataset = tfload.from_fixed_records(tmp_path, "<i8", parse=parse, on_error="skip", batch_size=2, start_step=1)
        assert values(dataset) == [2, 8, 10, 11]
    assert "1 of 3 files, and the cut last record of 1" in str(caught[0].message)


@pytest.mark.parametrize(
    ("kind", "data", "message"),
    [("tfrecords", b"name,age\n" * 9, "not a TFRecord file"), ("text", bytes(99), "not text"), ("text", b"", "empty")],
)
def test_a_file_of_another_kind(tmp_path, kind, data, message):
    (tmp_path / "data").write_bytes(data)
    with pytest.raises(tfload.DataError, match=message):
        loaded(kind, tmp_path)


def test_an_absurd_length_is_refused(tmp_path):
    length = struct.pack("<Q", 2**60)
    (tmp_path / "data").write_bytes(length + struct.pack("<I", framing._checksum(length)) + bytes(99))
    with pytest.raises(tfload.DataError, match="claims"):
        tfload.from_tfrecords(tmp_path)


@pytest.mark.slow
def test_repeating_nothing_does_not_hang(tmp_path, monkeypatch):
    (tmp_path / "data").write_text("one\n")
    with pytest.warns(UserWarning, match="the dataset is empty"):
        assert values(tfload.from_text_lines(tmp_path, shard=(1, 2), repeat=None)) == []
    stream_large_files(monkeypatch)
    with pytest.raises(tf.errors.OpError, match="gave no record"):
        next(iter(tfload.from_text_lines(tmp_path, shard=(1, 2), repeat=None)))


@pytest.mark.parametrize("start", [b"\x1f\x8b\x08\0\0\0\0\0\0\3\xff\xff", b"\xfd7zXZ\0", b"\x28\xb5\x2f\xfd\xff"])
def test_a_damaged_stream_is_not_read_as_records_because_its_size_fits(tmp_path, start):
    data = start.ljust(120, b"\xff")
    (tmp_path / "data").write_bytes(data)
    with pytest.raises(tfload.DataError, match=r"corrupt.*compression=None"):
        tfload.from_fixed_records(tmp_path / "data", 4)
    assert bytes(values(tfload.from_fixed_records(tmp_path / "data", "uint8", compression=None))) == data


@given(st.sampled_from(list(PACK)), st.integers(0, 10**6), st.integers(0, 10**6), st.integers(1, 99))
def test_our_readers_give_true_records_or_an_error(hundred, pack, place, length, step):
    sound = [b"%d" % one for one in range(100, 200)]
    data = PACK[pack](tfrecord_bytes(hundred.parent, sound))
    hundred.write_bytes(flipped(data, place % len(data))[: 1 + length % (2 * len(data))])
    got = []
    with contextlib.suppress(tfload.DataError):
        text = b"".join(compression.pieces(str(hundred), compression.peek(str(hundred), "AUTO").compression))
        pieces = (text[start : start + step] for start in range(0, len(text), step))
        got.extend(record for _, record in framing.records("data", pieces))
        assert len(got) == 100 or not pack
    assert got == sound[: len(got)]
