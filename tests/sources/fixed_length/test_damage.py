"""Bad files are errors that name the file: at the call if they can be, and never a short epoch."""

import bz2
import os
import signal
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfload
from tests.support import PACK, WAYS, idx_bytes, linux_only, numbered, read_plain_files, run_python, write

ROWS = np.random.default_rng(0).random((30_000, 3), "f4")
LAYOUT = "x:f4[2],label:f4[1]"


def flip(data, place):
    damaged = bytearray(data)
    damaged[place] ^= 4
    return bytes(damaged)


DAMAGE = {
    "cut in half": lambda data: data[: len(data) // 2],
    "last record cut": lambda data: data[:-12],
    "bit flipped": lambda data: flip(data, len(data) // 2),
    "bit flipped near the end": lambda data: flip(data, -30),
    "emptied": lambda data: data[:11],
}


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent.dat", "no such file"), ("*.nothing", "no file matches"), ("", "holds no data files")],
)
def test_nothing_to_read(tmp_path, name, message):
    with pytest.raises(tfload.DataError, match=message) as caught:
        tfload.from_fixed_records(tmp_path / name, 4)
    assert str(tmp_path / name) in str(caught.value)


@pytest.mark.parametrize("compression", PACK)
def test_a_size_that_does_not_fit(tmp_path, compression):
    path = write(tmp_path / "train.dat", bytes(600_004), compression)
    with pytest.raises(tfload.LayoutError, match=r"(?s)train.dat: 600,004 bytes.*12-byte.*4 left over.*header_bytes=4"):
        tfload.from_fixed_records(path, LAYOUT)
    assert len(tfload.from_fixed_records(path, LAYOUT, tail="drop", batch_size=None)) == 50_000


def test_counts_are_checked_pair_by_pair(tmp_path):
    for name, count in (("x1", 1200), ("x2", 5), ("y1", 5), ("y2", 1200)):
        np.save(tmp_path / name, np.zeros(count))
    with pytest.raises(tfload.DataError, match=r"x1.npy has 1,200 records, but .*y1.npy has 5"):
        tfload.from_fixed_records(tmp_path / "x*", label_files=tmp_path / "y*")
    with pytest.raises(tfload.DataError, match=r"names 2 files .* names 1 "):
        tfload.from_fixed_records(tmp_path / "x*", label_files=tmp_path / "y1.npy")


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({"a": idx_bytes(np.zeros((10, 3), "u1"))[:-3]}, {}, "10 records of 3 bytes .42 bytes.* holds 39"),
        ({"a": idx_bytes(np.zeros(4, "u1")), "b": idx_bytes(np.zeros(4, "i1"))}, {}, "b has the layout"),
        ({"a": b""}, {"layout": 4}, "no records"),
        ({"a": b"abc"}, {"layout": 1, "header_bytes": 8}, "less than its header"),
        ({"a": b"abc"}, {"header_bytes": 1}, "need a layout"),
        ({"a.gz": b"plain bytes!"}, {"layout": 4}, "compression=None"),
        ({"a": bz2.compress(b"abcd")[:-2]}, {"layout": 1}, "bz2 stream is cut off at byte"),
        ({"a.npz": b"PK\3\4...."}, {}, "zip"),
        ({"a": PACK["GZIP"](b"abcd") + b"more"}, {"layout": 1}, "other data follows"),
    ],
)
def test_other_faults_found_at_the_call(tmp_path, files, options, message):
    with pytest.raises(tfload.Error, match=message):
        tfload.from_fixed_records([write(tmp_path / name, data) for name, data in files.items()], **options)


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_stream_fails_at_the_call(tmp_path, compression, damage):
    path = write(tmp_path / f"data.{compression.lower()}", DAMAGE[damage](PACK[compression](ROWS.tobytes())))
    with pytest.raises(tfload.DataError, match=r"data\.\w+: the \w+ stream is (cut|corrupt)"):
        tfload.from_fixed_records(path, LAYOUT)


@pytest.fixture(scope="module")
def model():
    model = keras.Sequential([keras.Input([2]), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    return model


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"shuffle": True}, {"drop_remainder": True}], ids=str)
@pytest.mark.parametrize(("compression", "damage"), [*(("GZIP", name) for name in DAMAGE), ("ZLIB", "bit flipped")])
def test_fit_sees_a_stream_that_is_damaged_after_the_call(tmp_path, model, compression, damage, options):
    path = write(tmp_path / "data", ROWS, compression)
    dataset = tfload.from_fixed_records(path, LAYOUT, batch_size=7000, memory_budget="4MB", **options)
    write(path, DAMAGE[damage](Path(path).read_bytes()))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"DataError: .*data: reading failed after record \d+"):
        model.fit(dataset, verbose=0, shuffle=False)


def test_fit_sees_a_bad_checksum_that_lies_beyond_the_last_batch(tmp_path, model, monkeypatch):
    monkeypatch.setattr("tfload.engine.plan.streams.BLOCK_BYTES", 1200)
    path = write(tmp_path / "data", ROWS, "GZIP")
    dataset = tfload.from_fixed_records(path, LAYOUT, batch_size=11_000, drop_remainder=True, memory_budget="2MB")
    write(path, flip(Path(path).read_bytes(), -6))
    with pytest.raises(tf.errors.InvalidArgumentError, match="DataError"):
        model.fit(dataset, verbose=0, shuffle=False)


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("change", [os.remove, lambda path: os.truncate(path, 16)], ids=["removed", "cut"])
def test_a_plain_file_that_is_damaged_after_the_call(tmp_path, monkeypatch, way, change):
    read_plain_files(monkeypatch, way)
    paths = numbered(tmp_path, [5] * 3)
    dataset = tfload.from_fixed_records(paths, "int64")
    change(paths[1])
    faults = (tf.errors.InvalidArgumentError, tf.errors.NotFoundError)
    with pytest.raises(faults, match=r"DataError: .*part-0001|part-0001; No such file"):
        list(dataset)


TRUNCATE = """
import faulthandler, mmap, os, sys, numpy as np, tensorflow as tf, tfload
os.chdir(sys.argv[1])
when = sys.argv[2]
if when == "first":
    faulthandler.enable()
vars(os).pop("memfd_create", None)  # as in conda's Python
for attempt, keep in enumerate([0, 4096, 10_000_000, 40_000_000 - 8] * 3):
    if attempt == 8:  # as where the C library lacks it too
        sys.modules["tfload.runtime.process.memory_file"]._in_memory = lambda label: -1
    path = f"data{attempt}"
    rows = np.ones((5_000_000, 1), "i8")
    rows[-9000:] = attempt % 3  # a file that ends in zeros must not pass for a blank mapping
    rows.tofile(path)
    if keep > 10_000_000 and not attempt % 3:
        continue
    data = tfload.from_fixed_records(path, "i8", shuffle=True, batch_size=50_000)
    if when == "after each call":
        faulthandler.disable()
        faulthandler.enable()
    try:
        for step, batch in enumerate(data):
            if when == "in an epoch" and (step, attempt) == (0, 1):
                faulthandler.enable(all_threads=False)
            assert np.count_nonzero(batch == 1) > 49_000
            if step == attempt:
                os.truncate(path, keep)
    except tf.errors.InvalidArgumentError as error:
        assert f"DataError: {os.path.abspath(path)}: the file has been cut" in error.message, error.message
    else:
        sys.exit("no error")
    os.remove(path)
print("survived", file=sys.stderr, flush=True)
with open("other", "w+b") as file:
    file.truncate(8192)
    other = mmap.mmap(file.fileno(), 0)
    file.truncate(0)
    other[5000]
"""


@pytest.mark.slow
@linux_only
@pytest.mark.parametrize("when", ["first", "after each call", "in an epoch"])
def test_truncation_during_an_epoch_is_an_error_and_other_bus_errors_still_kill(tmp_path, when):
    """`when` the program installs a handler of its own."""
    done = run_python("-c", TRUNCATE, tmp_path, when, status=-signal.SIGBUS)
    before, survived, after = done.stderr.partition("survived")
    assert survived
    # A handler that is installed during the epoch gets the signal first, and hands it on.
    assert "Fatal Python error: Bus error" in (before if when == "in an epoch" else after)
    assert "Fatal" not in before or when == "in an epoch"


SMALL_FILES = """
import os, re, sys, threading, numpy as np, tensorflow as tf, tfload
os.chdir(sys.argv[1])
def caught():
    return int(re.search(r"SigCgt:\\s*(\\w+)", open("/proc/self/status").read())[1], 16) & (2**31 - 1)
before = caught()
np.zeros((100_000, 3), "f4").tofile("train.dat")
np.savetxt("train.txt", np.arange(1000))
for data in (
    tfload.from_fixed_records("train.dat", "x:f4[2],label:f4[1]", batch_size=256, shuffle=True),
    tfload.from_text_lines("train.txt", tf.strings.to_number, shuffle=True),
    tfload.from_text_lines("train.txt", shuffle=True, memory_budget="16MB"),
    tfload.from_files("train.*"),
):
    assert list(data) and caught() == before
    assert threading.enumerate() == [threading.main_thread()], threading.enumerate()
"""


@pytest.mark.slow
@linux_only
def test_small_files_need_no_signal_handler_and_no_thread(tmp_path):
    run_python("-c", SMALL_FILES, tmp_path)
