"""What each compression format's specification allows."""

import gzip
import lzma
import shutil
import struct
import subprocess
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfload
from tests.sources.support import PACK, loaded, values, written
from tfload.sources import compression
from tfload.sources.compression import zstd

DATA = np.arange(40_000).tobytes()
SKIPPABLE = struct.pack("<II", 0x184D2A5E, 3) + b"abc"


def with_window(data, bits):
    packer = zlib.compressobj(wbits=bits)
    return packer.compress(data) + packer.flush()


def with_every_gzip_field(data):
    header = b"\x1f\x8b\x08\x1f" + bytes(5) + b"\x0d" + b"\xff\xff" + bytes(0xFFFF) + b"name\0comment\0"
    checksum = struct.pack("<H", zlib.crc32(header) & 0xFFFF)
    return header + checksum + gzip.compress(data)[10:]


def with_long_zstd_window(data, bits=30):
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: bits})
    return packer.compress(data) + packer.flush()


FORMS = {
    **{f"zlib, window {bits}": lambda data, bits=bits: with_window(data, bits) for bits in range(9, 16)},
    "zlib, padded": lambda data: zlib.compress(data) + bytes(512),
    "gzip, every field": with_every_gzip_field,
    "gzip, padded": lambda data: gzip.compress(data) + bytes(512),
    "gzip, stored": lambda data: gzip.compress(data, 0),
    "bz2, an empty stream first": lambda data: PACK["bz2"](b"") + PACK["bz2"](data),
    "xz, padded": lambda data: lzma.compress(data[:5]) + bytes(2**18) + lzma.compress(data[5:]) + bytes(4),
    "xz, SHA-256": lambda data: lzma.compress(data, check=lzma.CHECK_SHA256),
    "zstd, skippable": lambda data: SKIPPABLE.join([b"", zstd.compress(data[:5]), b"", zstd.compress(data[5:]), b""]),
    "zstd, long window": with_long_zstd_window,
}


def inflated(path):
    return b"".join(compression.unchanged(compression.examine(str(path), "AUTO")))


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_a_valid_stream_under_any_name(tmp_path, form):
    for data in (DATA, b"one\ntwo\n"):
        (tmp_path / "data").write_bytes(FORMS[form](data))
        assert inflated(tmp_path / "data") == data


@pytest.mark.slow
@pytest.mark.parametrize("form", ["zlib, window 9", "gzip, every field", "gzip, padded"])
@pytest.mark.parametrize("kind", ["fixed", "tfrecords", "text"])
def test_tensorflow_gets_only_what_it_can_read(tmp_path, kind, form):
    path = written(kind, tmp_path, [2000]) / "00000"
    path.write_bytes(FORMS[form](path.read_bytes()))
    assert values(loaded(kind, path, batch_size=1000)) == list(range(2000))


@pytest.mark.parametrize("command", ["pzstd -q -c", "zstd -q --long=31", "xz -T2 --block-size=9999", "bzip2 -1"])
def test_what_the_real_tools_write(tmp_path, command):
    if not shutil.which(command.split()[0]):
        pytest.skip(f"needs {command.split()[0]}")
    (tmp_path / "data").write_bytes(subprocess.run(command.split(), input=DATA, capture_output=True, check=True).stdout)
    assert inflated(tmp_path / "data") == DATA


def test_a_large_window_is_charged_to_the_budget(tmp_path):
    (tmp_path / "data").write_bytes(SKIPPABLE + with_long_zstd_window(bytes(2**26), 26))
    with pytest.raises(tfload.MemoryBudgetError):
        tfload.from_fixed_records(tmp_path / "data", 4, memory_budget="40MB")


@pytest.mark.parametrize("pack", list(PACK)[1:])
@given(length=st.integers(10, 600))
def test_a_stream_that_is_cut_near_its_start_is_not_records(tmp_path, pack, length):
    (tmp_path / "data").write_bytes(PACK[pack](DATA[:8000])[:length])
    with pytest.raises(tfload.DataError, match="cut off"):
        tfload.from_fixed_records(tmp_path / "data", 1)


def test_zeros_in_place_of_a_gzip_member_are_damage(tmp_path):
    (tmp_path / "data").write_bytes(gzip.compress(b"a") + bytes(24) + gzip.compress(b"c"))
    with pytest.raises(tfload.DataError, match="other data follows"):
        inflated(tmp_path / "data")


@pytest.mark.parametrize("text", [b"x^2\n", b"HK\n", b"80\n81\n", b"hCard\n", b"BZh"])
def test_text_that_starts_like_a_stream(tmp_path, text):
    (tmp_path / "data").write_bytes(text)
    assert inflated(tmp_path / "data") == text


def test_numbers_that_start_like_zlib(tmp_path):
    # Its header, a last block of one byte, and then the wrong checksum.
    data = zlib.compress(b"a")[:-4] + DATA
    (tmp_path / "data").write_bytes(data)
    assert inflated(tmp_path / "data") == data
    (tmp_path / "data").write_bytes(data[:9])
    with pytest.raises(tfload.DataError, match="incorrect data check"):
        inflated(tmp_path / "data")
