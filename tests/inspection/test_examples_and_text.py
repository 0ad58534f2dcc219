import gzip

import numpy as np
import pytest

from tests.inspection.support import example, framed, kinds, look, points, run_call
from tests.support import joined


@pytest.fixture
def path(tmp_path):
    return tmp_path / "it's data"


@pytest.fixture
def examples():
    return [
        example(x=x.tolist(), label=[int(label)], **{"it's": [b"ab" * (number % 3)]}, ids=[-(2**62)] * (1 + number % 4))
        for number, (x, label) in enumerate(points(50).tolist())
    ]


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_what_tensorflow_wrote(path, examples, compression, monkeypatch):
    import tensorflow as tf

    monkeypatch.setattr("tfload.inspection.tfrecord.features._HELD_VALUES", 3)
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in examples:
            writer.write(record)
    report, x, label = look(path), points(50)["x"], points(50)["label"]
    assert (report.format, report.records, report.leftover_bytes, report.findings) == ("TFRecord", 50, 0, [])
    assert [(field.name, field.dtype, field.shape, field.min, field.max) for field in report.fields] == [
        ("ids", "int64", (None,), -(2**62), -(2**62)),
        ("it's", "bytes", (), 0, 4),
        ("label", "int64", (), label.min(), label.max()),
        ("x", "float32", (2,), x.min(), x.max()),
    ]


@pytest.mark.slow
def test_the_call_parses_the_examples(path, examples):
    batch = next(run_call(look(path, framed(examples)).call).as_numpy_iterator())
    assert (batch["x"].tolist(), batch["ids"].shape) == (points(50)["x"][:32].tolist(), (32, 4))


def test_corrupt_and_cut_records(path):
    data = bytearray(framed([b"0123"] * 10)[:-3])
    data[52] ^= 1
    report = look(path, bytes(data))
    assert (report.records, report.details["checksums_failed"], report.leftover_bytes, report.call) == (8, 1, 17, None)
    assert ["byte 40 " in report.findings[0].message, "byte 180." in report.findings[1].message] == [True, True]


def test_a_corrupt_first_length_is_known_by_the_name(tmp_path):
    report = look(tmp_path / "a.tfrecord", b"\xff" + framed([b"0123"])[1:])
    assert (report.format, kinds(report)) == ("TFRecord", ["damage"])


def test_records_that_are_not_examples(path):
    report = look(path, framed([b"plain words", b"\x18\x01"]))
    assert (report.details["examples"], report.fields[0].min, report.fields[0].max) == (0, 2, 11)
    assert (report.call, report.findings) == (f"data = tfload.from_tfrecords({str(path)!r})", [])


def test_faults_in_features(path):
    records = [example(label=[n // 20], a=[1], b=[np.nan]) for n in range(40)] + [example(label=[1], a=[1.0])]
    report = look(path, framed(records))
    assert kinds(report) == ["mixed-types", "not-finite", "missing-feature", "sorted-labels"]
    assert "'a'" not in report.call


@pytest.mark.slow
def test_the_call_invents_no_value_for_a_missing_feature(path):
    report = look(path, framed([example(label=[7], words=[1, 2]), example(words=[3])]))
    (batch,) = run_call(report.call)
    assert (batch["label"].indices.numpy().tolist(), batch["label"].values.numpy().tolist()) == ([[0, 0]], [7])
    assert batch["words"].values.numpy().tolist() == [1, 2, 3]


TEXTS = [
    b"a\nb\n",
    b"a\nb",
    b"one line",
    b"\xef\xbb\xbf\r\na\r\n\r\n\nb\rc\r\n",
    b"\n\n\xe4\xb8\xad\n\n\r",
    b"a\n\r\r\n",
    # As Python's csv module writes on Windows.
    b"a\r\r\n\r\r\nb\r\r\n",
]


@pytest.mark.parametrize("step", [1, 2, 1000])
@pytest.mark.parametrize("data", TEXTS)
def test_lines_are_counted_across_pieces(path, data, step, monkeypatch):
    pieces = [data[at : at + step] for at in range(0, len(data), step)]
    monkeypatch.setattr("tfload.sources.compression.pieces", lambda *_, **__: pieces)
    lines = [line.rstrip("\r") for line in data.decode("utf-8-sig").split("\n")]
    lines, report = lines if lines[-1] else lines[:-1], look(path, data)
    assert (report.details["lines"], report.details["blank_lines"]) == (len(lines), lines.count(""))
    assert (report.first_records, report.findings) == (list(filter(None, lines)), [])
    assert report.details["line_ends"]["CRLF"] == data.count(b"\r\n")
    assert bool(report.details["bom"]) == data.startswith(b"\xef")


@pytest.mark.parametrize(
    ("data", "skipped"),
    [
        (b"x,y\n1,2\n", 1),
        (b'name\tage\n"a\tb"\t3\n', 1),
        (b"\n \r\nx,y\n1,2\n", 3),
        (b"1,2\n3,4\n", 0),
        (b"a,b\nc,d\n", 0),
        (b"Title\nwords\n", 0),
    ],
)
def test_header_lines(path, data, skipped):
    assert look(path, data).call.endswith(f", skip_header_lines={skipped})")


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_the_call_loads_the_lines(path, encoding, end):
    report = look(path, gzip.compress(end.join(["One", "line", "", "  ", "more"]).encode(encoding)))
    assert (report.records, joined(run_call(report.call)).tolist()) == (3, [b"One", b"line", b"more"])
    assert not report.needs_a_person


@pytest.mark.parametrize(
    ("data", "words", "serious"),
    [
        (("a,b\n" * 500).encode("utf-16") + b"c", "not UTF-16", True),
        (b"\n\n", "every line is blank", True),
        (b"word\n" * 40_000 + bytes(9), "byte 200,000", True),
        (b"word\n" * 40_000 + b"caf\xe9\n", "byte 200,003", False),
    ],
    ids=range(4),
)
def test_faults_in_text(path, data, words, serious):
    report = look(path, data)
    assert (report.format, words in report.findings[0].message, report.needs_a_person) == ("text", True, serious)
