import bz2
import gzip
import lzma
import shlex
import tracemalloc

import numpy as np
import pytest

from tests.inspection.support import POINTS, kinds, look, npy_bytes, points, run_call
from tests.support import FASHION, idx_bytes, joined, needs_fashion


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr("tfload.inspection.fixed_length.records.BLOCK_BYTES", 1000)
    return tmp_path / "it's a \\ 数据.dat"


@pytest.mark.parametrize("dtype", ["u1", "i1", ">i2", "<u4", "<i8", ">u8", "<f2", ">f4", "<f8", "?"])
@pytest.mark.parametrize("order", "CF")
def test_ranges_are_numpys(path, dtype, order):
    array = np.random.default_rng(1).uniform(0, 100, (300, 2, 3)).astype(dtype, order=order)
    report = look(path, npy_bytes(array))
    (field,) = report.fields
    assert (report.format, report.records, report.leftover_bytes, report.findings) == (".npy", 300, 0, [])
    assert (field.shape, field.min, field.max) == ((2, 3), array.min(), array.max())
    assert [record["value"] for record in report.first_records] == array[:3].reshape(3, -1).tolist()


def test_padded_structs_strings_and_complex_numbers(path):
    array = np.array([(b"a\x1b", 1 - 7j), (b"abc", 9j)], np.dtype([("s", "S3"), ("z", "c8")], align=True))
    report = look(path, npy_bytes(array))
    assert [(field.min, field.max) for field in report.fields] == [(2, 3), (-7, 9)]
    assert report.first_records[0] == {"s": [r"b'a\x1b'"], "z": ["1-7j"]}


def test_nan_and_infinity_are_counted_and_kept_out_of_the_range(path):
    records = points()
    records["x"][::7, 0], records["x"][3, 1] = np.nan, -np.inf
    report, x = look(path, records, POINTS), records["x"]
    field = report.fields[0]
    assert (field.nan, field.infinite) == (np.isnan(x).sum(), 1)
    assert (field.min, field.max) == (x[np.isfinite(x)].min(), np.nanmax(x))
    assert (kinds(report), report.needs_a_person) == (["not-finite"], False)


@pytest.mark.parametrize(("name", "pack"), [("gzip", gzip.compress), ("bz2", bz2.compress), ("xz", lzma.compress)])
def test_compression_changes_nothing(path, name, pack):
    plain, packed = (look(path, data, POINTS) for data in (points(), pack(points().tobytes())))
    assert (packed.compression, packed.bytes, packed.fields, packed.findings) == (name, 6000, plain.fields, [])


def test_the_call_loads_the_file_with_its_header_footer_and_leftover(path):
    report = look(path, b"head" + points().tobytes() + b"12345" + b"ft", POINTS, 4, 2)
    assert (report.records, report.leftover_bytes, kinds(report)) == (500, 5, ["leftover"])
    assert "from byte 6,004" in report.findings[0].message
    x, label = joined(run_call(report.call))
    assert (x.tolist(), label.tolist()) == (points()["x"].tolist(), points()["label"].tolist())


def test_cifar_is_shown_as_it_is_served(tmp_path):
    rows = np.random.default_rng(0).integers(10, size=(5, 3073), dtype=np.uint8)
    report = look(tmp_path / "data_batch_1.bin", rows)
    images, _ = joined(run_call(report.call))
    assert (report.format, report.fields[1].shape) == ("CIFAR-10", images.shape[1:])
    assert report.first_records[1]["image"] == [*images[1].ravel()[:8], "..."]


@needs_fashion
@pytest.mark.parametrize(("name", "high"), [("images-idx3", 255), ("labels-idx1", 9)])
def test_fashion_mnist(name, high):
    report = look(FASHION / f"t10k-{name}-ubyte.gz")
    assert (report.format, report.records, report.fields[0].max, report.findings) == ("IDX", 10_000, high, [])


def vectors():
    rows = np.full((20_000, 3), 2, "<i4")
    rows[19_000, 0] = 3
    return rows.tobytes()


@pytest.mark.parametrize(
    ("name", "data", "layout", "place"),
    [
        ("a", idx_bytes(np.ones((10, 4), "u1"))[:-3], None, "cut off at byte 49"),
        ("a", npy_bytes(np.ones(4)) + b"more", None, "end at byte 160"),
        ("a", npy_bytes(np.ones((4, 4), order="F"))[:-40], None, "cut off at byte 216"),
        ("a", gzip.compress(points().tobytes())[:3000], POINTS, "cut off at byte 3,000"),
        ("a.ivecs", vectors(), None, "vector at byte 228,000"),
    ],
    ids=["IDX", "npy", "Fortran", "gzip", "ivecs"],
)
def test_damage_is_reported_once_with_its_offset(tmp_path, name, data, layout, place):
    report = look(tmp_path / name, data, layout)
    assert (kinds(report), report.call) == (["damage"], None)
    assert place in report.findings[0].message


def test_a_layout_for_a_file_with_a_header_of_its_own(path):
    report = look(path, npy_bytes(np.zeros(8, "u1")), "uint8")
    assert ("own-format" in kinds(report), report.call) == (True, None)


def test_the_layout_suggested_for_a_wrong_byte_order_is_right(path):
    report = look(path, b"head" + points(order=">").tobytes(), POINTS, 4)
    assert kinds(report).count("byte-order") == 2
    _, layout, _, header = shlex.split(report.findings[0].message.partition("Try ")[2])
    assert look(path, None, layout, int(header)).findings == []


@pytest.mark.parametrize(
    ("labels", "warned"),
    [
        (np.arange(1000) // 100, True),
        (np.arange(1000)[::-1] // 5, True),
        (np.arange(1000) // 100 % 2, True),
        (np.eye(4, dtype="f4")[np.arange(100) // 25], True),
        (np.array([b"cat", b"dog"]).repeat(50), True),
        (np.arange(1000) % 10, False),
        (np.arange(1000), False),
        (np.zeros(1000, int), False),
        (np.arange(1000) // 998, False),
        (np.random.default_rng(0).random(1000) < 0.03, False),
    ],
)
def test_sorted_labels(path, labels, warned):
    records = np.zeros(len(labels), [("x", "u1"), ("label", labels.dtype, labels.shape[1:])])
    records["label"] = labels
    report = look(path, npy_bytes(records))
    assert (kinds(report), "shuffle=True" in report.call) == (["sorted-labels"] * warned, warned)
    assert not report.needs_a_person


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "layout"), [(bytes(range(64)), "x:float32[15],label:int32"), (b"a" * 64, None)], ids=["fixed", "text"]
)
def test_memory_is_bounded(tmp_path, line, layout):
    (tmp_path / "large").write_bytes(gzip.compress(b"\n" * 64 + line * 2**14) * 64)
    tracemalloc.start()
    try:
        assert look(tmp_path / "large", None, layout).bytes > 2**26
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()
