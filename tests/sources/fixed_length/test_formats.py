"""Files that describe themselves."""

import hashlib
import io
import json
import math
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfload
from tests.support import idx_bytes, joined, write
from tfload.sources.fixed_length.catalog import survey
from tfload.sources.fixed_length.measuring import Framing
from tfload.sources.fixed_length.sidecar import fingerprint

RANDOM = np.random.default_rng(0)


def npy_bytes(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def cifar(*classes):
    labels = [RANDOM.integers(0, count, (30, 1), "u1") for count in classes]
    return np.hstack([*labels, RANDOM.integers(0, 256, (30, 3072), "u1")])


@pytest.mark.slow
@pytest.mark.parametrize("encode", [idx_bytes, npy_bytes])
@pytest.mark.parametrize(
    ("kind", "shape", "compression"),
    [
        ("u1", (9, 28, 28), "GZIP"),
        ("i1", (9,), ""),
        ("i2", (9, 3), ""),
        ("i4", (1, 2), "ZLIB"),
        ("f4", (9, 5), ""),
        ("f8", (9,), ""),
    ],
)
def test_idx_and_npy(tmp_path, encode, kind, shape, compression):
    array = RANDOM.integers(-100, 100, shape).astype(kind)
    got = joined(tfload.from_fixed_records(write(tmp_path / "data", encode(array), compression)))
    np.testing.assert_array_equal(got, array, strict=True)


def test_structured_npy_with_a_name_that_needs_version_3(tmp_path):
    array = np.array([([1, 2], 3), ([4, 5], 6)], [("数", ">f4", (2,)), ("label", "i2")])
    x, y = joined(tfload.from_fixed_records(write(tmp_path / "data.npy", npy_bytes(array, (3, 0)))))
    assert (x.tolist(), y.tolist()) == ([[1, 2], [4, 5]], [3, 6])


@pytest.mark.parametrize(
    ("array", "message"),
    [(np.array([{}]), "cannot hold"), (np.array(1.0), "no rows")],
)
def test_npy_that_has_no_plain_rows(tmp_path, array, message):
    with pytest.raises(tfload.LayoutError, match=f"data.npy.*{message}"):
        tfload.from_fixed_records(write(tmp_path / "data.npy", npy_bytes(array)))


def test_cifar_10_comes_with_channels_last(tmp_path):
    rows = cifar(10)
    rows[0, :12] = [0, 0, 8, 1, 0, 0, 0, 1, 0, 0, 0, 0]  # also an IDX header
    images, labels = joined(tfload.from_fixed_records(write(tmp_path / "data_batch_1.bin", rows)))
    np.testing.assert_array_equal(images, rows[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), strict=True)
    np.testing.assert_array_equal(labels, rows[:, 0], strict=True)


@pytest.mark.parametrize(("options", "column"), [({}, 1), ({"label": "coarse_label"}, 0)])
def test_cifar_100_never_has_a_label_among_its_features(tmp_path, options, column):
    rows = cifar(20, 100)
    images, labels = joined(tfload.from_fixed_records(write(tmp_path / "train.bin", rows), **options))
    assert np.array_equal(images[:, 0, 1, 2], rows[:, 2 + 2 * 1024 + 1])
    assert np.array_equal(labels, rows[:, column])


@pytest.mark.parametrize(
    ("name", "data"),
    [("mystery.bin", cifar(10)), ("train.bin", cifar(256)), ("zeros.dat", bytes(3073)), ("x.dat", np.ones(30, "f4"))],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_nothing_else_is_guessed(tmp_path, name, data):
    with pytest.raises(tfload.LayoutError, match=f'{name}.*layout="x:float32'):
        tfload.from_fixed_records(write(tmp_path / name, data))


@pytest.mark.parametrize(("encode", "header"), [(idx_bytes, 8), (npy_bytes, 128)])
def test_a_known_header_is_never_read_as_records(tmp_path, encode, header):
    path = write(tmp_path / "data", encode(np.arange(5, dtype=">i4")))
    with pytest.raises(tfload.LayoutError, match=f"header_bytes={header}"):
        tfload.from_fixed_records(path, ">i4")
    assert joined(tfload.from_fixed_records(path, ">i4", header_bytes=header)).tolist() == [0, 1, 2, 3, 4]


@pytest.mark.slow
@settings(max_examples=400)
@given(st.sampled_from([idx_bytes, npy_bytes]), st.integers(0, 75), st.binary(max_size=4), st.integers(0, 200))
def test_a_damaged_header_gives_records_inside_the_file_or_our_error(tmp_path, encode, place, junk, length):
    data = bytearray(encode(np.arange(24, dtype="i2").reshape(4, 3, 2)))
    data[place : place + len(junk)] = junk
    try:
        ((file,),) = survey([write(tmp_path / "data", bytes(data[:length]))], Framing()).parts
    except tfload.Error as error:
        assert str(tmp_path) in str(error)
    else:
        assert file.end == len(data[:length])


def test_what_is_written_reads_back_and_is_plain_records(tmp_path):
    arrays = {"a, b:[1]": RANDOM.random((7, 2, 3)).T.copy().T, "n": np.arange(7, dtype=">i2"), "label": [True] * 7}
    tfload.write_fixed_records(tmp_path / "data", arrays)
    features, labels = joined(tfload.from_fixed_records(tmp_path / "data"))
    plain = np.fromfile(tmp_path / "data", [("a, b:[1]", "f8", (2, 3)), ("n", ">i2"), ("label", "?")])
    for name, values in {**features, "label": labels}.items():
        assert np.array_equal(values, arrays[name])
        assert np.array_equal(plain[name], arrays[name])
    assert sorted(os.listdir(tmp_path)) == ["data", "data.layout.json"]


def test_a_version_1_sidecar_still_opens(tmp_path):
    write(tmp_path / "data", b"\x00\x01\x02\x00\x03\x04")
    (tmp_path / "data.layout.json").write_text(
        '{"format": "tfload-layout", "version": 1, "records": 2, "fields": ['
        '{"name": "x", "dtype": ">i2", "shape": [1]}, {"name": "label", "dtype": "|u1", "shape": []}], '
        '"fingerprint": "c1e61f209e7f1f63ad7b1c21e2e50cd07b23c0c14218ed12b6846e20100bc9ae"}'
    )
    assert [part.tolist() for part in joined(tfload.from_fixed_records(tmp_path / "data"))] == [[[1], [3]], [2, 4]]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.arange(101), "808 bytes.*100 records of 8 bytes"),
        (np.ones(200, "f4"), "content has changed"),
        (b"", "has 0 bytes"),
    ],
)
def test_a_sidecar_that_no_longer_matches(tmp_path, data, message):
    tfload.write_fixed_records(tmp_path / "data", {"x": np.arange(100)})
    with pytest.raises(tfload.LayoutError, match=message):
        tfload.from_fixed_records(write(tmp_path / "data", data))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "Upgrade"),
        ({"fields": 3}, "not a valid"),
        ({"records": 10**30}, "describes"),
        (None, "not a valid"),
    ],
)
def test_a_damaged_sidecar(tmp_path, change, message):
    tfload.write_fixed_records(tmp_path / "data", {"x": [1]})
    sidecar = tmp_path / "data.layout.json"
    sidecar.write_text(json.dumps({**json.loads(sidecar.read_text()), **change}) if change else "{")
    with pytest.raises(tfload.Error, match=message):
        tfload.from_fixed_records(tmp_path / "data")


@pytest.mark.parametrize("name", ["a.gz", "a.bz2", "a.XZ", "a.zst", "a.npy"])
def test_a_name_that_claims_another_format_is_not_written(tmp_path, name):
    with pytest.raises(tfload.DataError, match="not what its name says"):
        tfload.write_fixed_records(tmp_path / name, {"x": [1]})


@pytest.mark.parametrize("arrays", [{}, [1], {"x": 1}, {"x": [1], "y": [1, 2]}, {"x": ["text"]}, {"x": [[1], [1, 2]]}])
def test_arrays_that_are_not_records(tmp_path, arrays):
    with pytest.raises(tfload.Error):
        tfload.write_fixed_records(tmp_path / "data", arrays)
    assert not os.listdir(tmp_path)


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    tfload.write_fixed_records(tmp_path / "data", {"x": [1]})
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(tfload.DataError, match="No space"):
        tfload.write_fixed_records(tmp_path / "data", {"x": [2, 3]})
    assert joined(tfload.from_fixed_records(tmp_path / "data")).tolist() == [1]
    assert len(os.listdir(tmp_path)) == 2


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(3,), (2, 3, 4)])
def test_npy_in_fortran_order(tmp_path, shape):
    array = np.asfortranarray(np.arange(500 * np.prod(shape), dtype=">i4").reshape(500, *shape))
    path, labels = write(tmp_path / "x.npy", npy_bytes(array)), npy_bytes(np.arange(500))
    for compression in ("", "GZIP"):
        dataset = tfload.from_fixed_records(path, label_files=write(tmp_path / "y", labels, compression), shuffle=True)
        x, label = joined(dataset)
        assert np.array_equal(x, array[label]) and sorted(label) == list(range(500)) != label.tolist()
    with pytest.raises(tfload.LayoutError, match=r"Fortran order.*Decompress"):
        tfload.from_fixed_records(write(tmp_path / "z", npy_bytes(array), "GZIP"))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "dtype"), [("a.fvecs", "<f4"), ("a.ivecs", "<i4"), ("a.bvecs.gz", "u1")])
def test_vectors_that_follow_their_length(tmp_path, name, dtype):
    records = np.zeros(20_000, [("length", "<i4"), ("value", dtype, 5)])
    records["length"], records["value"] = 5, np.arange(100_000).reshape(-1, 5) % 251

    def load():
        return joined(
            tfload.from_fixed_records(write(tmp_path / name, records, "GZIP" * ("gz" in name)), batch_size=9999)
        )

    assert np.array_equal(load(), records["value"])
    for row, error, message in (
        (-1, Exception, "not as long"),
        (1, tfload.Error, "at byte"),
        (0, tfload.Error, "claims"),
    ):
        records["length"][row] = 2**30
        with pytest.raises(error, match=message):
            load()


@pytest.mark.parametrize(("step", "left"), [("fsync", [1]), ("replace", [2, 3])])
def test_ctrl_c_between_the_data_and_its_sidecar_leaves_a_pair(tmp_path, monkeypatch, step, left):
    real, calls = getattr(os, step), []

    def interrupted(*arguments):
        calls.append(arguments)
        if len(calls) == 2:
            raise KeyboardInterrupt
        real(*arguments)

    tfload.write_fixed_records(tmp_path / "data", {"x": [1]})
    monkeypatch.setattr(os, step, interrupted)
    with pytest.raises(KeyboardInterrupt):
        tfload.write_fixed_records(tmp_path / "data", {"x": [2, 3]})
    assert joined(tfload.from_fixed_records(tmp_path / "data")).tolist() == left
    assert len(os.listdir(tmp_path)) == 2


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_npy_with_a_header_of_over_64_kib(tmp_path, compression):
    array = np.array([(1, 2), (3, 4)], [("x" * 70_000 + "1L)", "i4"), ("label", "i4")])
    x, y = joined(tfload.from_fixed_records(write(tmp_path / "data", npy_bytes(array, (2, 0)), compression)))
    assert (x.tolist(), y.tolist()) == ([1, 3], [2, 4])
    too_long = npy_bytes(np.zeros(1, [("x" * 2**20, "i4")]), (2, 0))
    with pytest.raises(tfload.LayoutError, match="at most 1,048,576 are read"):
        tfload.from_fixed_records(write(tmp_path / "data", too_long, compression))


def test_a_layout_that_contradicts_an_npy_header(tmp_path):
    array = np.arange(12).reshape(4, 3)
    with pytest.raises(tfload.LayoutError, match="header_bytes=128"):
        tfload.from_fixed_records(write(tmp_path / "data", npy_bytes(array)), "int64[3]", header_bytes=80)
    with pytest.raises(tfload.LayoutError, match="Fortran order"):
        tfload.from_fixed_records(write(tmp_path / "data", npy_bytes(array.T)), "int64[4]", header_bytes=128)


@given(st.integers(0, 2**21))
def test_the_fingerprint_is_as_documented(size):
    data = np.random.default_rng(size).bytes(size)
    last = max(0, size - 16384)
    count = min(64, math.ceil(last / 16384) + 1)
    samples = (data[last * number // max(count - 1, 1) :][:16384] for number in range(count))
    assert fingerprint(io.BytesIO(data)) == hashlib.sha256(b"".join(samples)).hexdigest()
