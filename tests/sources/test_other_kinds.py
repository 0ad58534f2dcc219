"""A sound file that was given to the wrong loader is called what it is."""

import gzip
import io
import lzma
import pickle
import tarfile
import wave
import zipfile

import h5py
import numpy as np
import pytest
from PIL import Image

import tfload
from tests.sources.support import tfrecord_bytes, values
from tests.support import idx_bytes
from tfload.inspection.dispatch import inspect
from tfload.inspection.request import InspectOptions

ARRAY = np.arange(64, dtype="uint8").reshape(8, 8)


def write_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.csv", "1,2\n" * 999)


def write_tar_gz(path):
    with tarfile.open(path, "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a"), io.BytesIO())


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file["x"] = ARRAY


def write_npy(path):
    with open(path, "wb") as file:
        np.save(file, ARRAY)


def holding(data):
    return lambda path: path.write_bytes(data)


WRITERS = [
    ("zip", write_zip),
    ("tar", write_tar_gz),
    ("HDF5", write_hdf5),
    ("npy", write_npy),
    ("IDX", holding(idx_bytes(ARRAY))),
    ("TFRecord", lambda path: path.write_bytes(tfrecord_bytes(path.parent, [b"text\n" * 999]))),
    ("PNG", lambda path: Image.fromarray(ARRAY).save(path, "PNG")),
    ("JPEG", lambda path: Image.fromarray(ARRAY).save(path, "JPEG")),
    ("Parquet", holding(b"PAR1\x15\x04\x15\x10PAR1")),
    ("HTML", holding(b"\n<!DOCTYPE html>\n<title>Quota exceeded</title>\n")),
    ("Git LFS", holding(b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n")),
    ("lzma", holding(lzma.compress(b"1,2\n", lzma.FORMAT_ALONE))),
    ("compressed twice", holding(gzip.compress(gzip.compress(idx_bytes(ARRAY))))),
    ("compressed twice", holding(gzip.compress(lzma.compress(b"1,2\n")))),
    *(("pickle", holding(pickle.dumps(value, number))) for number in (0, 2, 4) for value in ({"x": ARRAY}, ARRAY)),
]


@pytest.mark.parametrize("name", ["data", "data.gz"])
@pytest.mark.parametrize(("kind", "write"), WRITERS, ids=[kind for kind, _ in WRITERS])
def test_it_is_named(tmp_path, kind, write, name):
    write(path := tmp_path / name)
    calls = [tfload.from_text_lines, lambda path: tfload.from_fixed_records(path, 1)]
    if kind != "TFRecord":
        calls.append(tfload.from_tfrecords)
    if kind not in ("npy", "IDX"):
        calls.append(tfload.from_fixed_records)
    for call in calls:
        with pytest.raises(tfload.Error, match=f": this (file )?is [^,]*{kind}"):
            call(path)
    if kind == "HDF5":
        assert inspect(InspectOptions(str(path))).report.format == "hdf5"
    elif kind not in ("npy", "IDX", "TFRecord"):
        assert kind in inspect(InspectOptions(str(path))).report.findings[0].message


def test_bytes_that_are_asked_for_are_given(tmp_path):
    with wave.open(str(tmp_path / "a.wav"), "wb") as sound:
        sound.setparams((1, 1, 8000, 0, "NONE", ""))
        sound.writeframes(b"\1\2\3")
    assert values(tfload.from_fixed_records(tmp_path / "a.wav", "uint8", header_bytes=44))[:3] == [1, 2, 3]
    everything = tfload.from_fixed_records(tmp_path / "a.wav", "uint8", compression=None)
    assert bytes(values(everything)) == (tmp_path / "a.wav").read_bytes()
    (tmp_path / "a.html").write_text("<html>\n")
    assert values(tfload.from_text_lines(tmp_path / "a.html")) == [b"<html>"]


def test_text_is_not_numbers_and_numbers_are_not_text(tmp_path):
    (tmp_path / "text").write_bytes(b"1\x012\n" * 300)
    assert values(tfload.from_text_lines(tmp_path / "text")) == [b"1\x012"] * 300
    (tmp_path / "text").write_bytes(b"1,2\n" * 300)
    with pytest.raises(tfload.DataError, match="this is text"):
        tfload.from_fixed_records(tmp_path / "text", "float32")
    np.random.default_rng(0).normal(size=5000).astype("float32").tofile(tmp_path / "numbers")
    with pytest.raises(tfload.DataError, match="not text"):
        tfload.from_text_lines(tmp_path / "numbers")
