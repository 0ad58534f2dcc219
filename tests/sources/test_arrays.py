"""tfload.from_arrays, against indexing the arrays."""

import collections
import gc
import weakref

import h5py
import numpy as np
import pandas
import pytest
import scipy.sparse
import tensorflow as tf

import tfload
from tests.support import joined

X, Y = np.random.default_rng(0).random((100, 3, 2), np.float32), np.arange(100)


def test_structure_and_kinds_of_array(tmp_path):
    np.savez(tmp_path / "a.npz", x=X, y=Y)
    np.save(tmp_path / "x.npy", X)
    frame = pandas.DataFrame({"n": Y, 5: pandas.array([None, *Y[1:]], "Int64"), "text": [None, *map(str, Y[1:])]})
    arrays = {
        "npz": np.load(tmp_path / "a.npz"),
        "frame": frame.assign(kind=pandas.Categorical(["a", "b"] * 50)),
        "mapped": np.load(tmp_path / "x.npy", "r"),
        "views": collections.namedtuple("Views", "turned swapped")(X[::-1, :, 0], X.astype(">f4")),
        "others": (tf.constant(X), Y.astype(str), Y.tolist(), np.rec.fromarrays([Y, -Y], names="a,b")),
    }
    data = tfload.from_arrays((arrays, frame["n"]), shuffle=True, batch_size=16)
    actual, rows = joined(data)
    assert sorted(rows) == list(Y) != list(rows) and len(data) == 7
    texts = np.array([b"%d" % row for row in rows], object)
    columns = {"n": rows, "5": np.where(rows, rows, np.nan), "text": np.where(rows, texts, b"")}
    expected = {
        "npz": {"x": X[rows], "y": rows},
        "frame": {**columns, "kind": np.array([b"a", b"b"], object)[rows % 2]},
        "mapped": X[rows],
        "views": type(arrays["views"])(X[::-1, :, 0][rows], X[rows]),
        "others": (X[rows], texts, rows, {"a": rows, "b": -rows}),
    }
    tf.nest.map_structure(lambda *pair: np.testing.assert_array_equal(*pair, strict=True), actual, expected)


@pytest.mark.parametrize("storage", [{}, {"chunks": (7, 2, 2), "compression": "gzip"}, {"dtype": ">f4"}])
@pytest.mark.parametrize("options", [{}, {"shuffle": True}, {"shuffle": True, "cache": False}])
def test_hdf5(tmp_path, storage, options):
    with h5py.File(tmp_path / "a.h5", "w", userblock_size=512) as file:
        file.create_dataset("group/x", data=X, **storage)
        file["y"], file["text"] = Y, list(map(str, Y))
        actual = joined(tfload.from_arrays(file, **options))
    assert sorted(actual["y"]) == list(Y) and (list(actual["y"]) != list(Y)) == bool(options)
    np.testing.assert_array_equal(actual["group"]["x"], X[actual["y"]], strict=True)
    assert list(actual["text"]) == [b"%d" % row for row in actual["y"]]


@pytest.mark.parametrize("options", [{}, {"shuffle": True, "repeat": 3}])
def test_each_chunk_of_hdf5_is_read_once(tmp_path, monkeypatch, options):
    reads, read = [], h5py.Dataset.__getitem__
    monkeypatch.setattr(h5py.Dataset, "__getitem__", lambda dataset, rows: reads.append(rows) or read(dataset, rows))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        stored = file.create_dataset("x", data=np.zeros((1000, 1000)), chunks=(100, 500))
        data = tfload.from_arrays(stored, **options)
        assert len(joined(data)) == 1000 * options.get("repeat", 1)
    assert reads == [slice(start, start + 100) for start in range(0, 1000, 100)]
    if not options:
        with pytest.raises(tf.errors.OpError, match="the file has been closed"):
            joined(data)


def test_data_above_two_gigabytes_is_not_copied_or_kept(tmp_path):
    large = np.memmap(tmp_path / "large", np.uint8, "w+", shape=(3 * 2**10, 2**20))
    large[-1, -1] = 7
    data = tfload.from_arrays(large, batch_size=2, start_step=3 * 2**9 - 1)
    assert [batch[:, -1].numpy().tolist() for batch in data] == [[0, 7]]
    reference = weakref.ref(large)
    del data, large
    gc.collect()
    assert reference() is None


def test_rows_of_different_lengths_are_padded():
    rows = np.array([[1, 2], [], [3], [4, 5, 6], [7]], object)
    data = tfload.from_arrays((rows, np.arange(5)), pad=True, batch_size=2, start_step=1)
    for expected in ([[[3, 0, 0], [4, 5, 6]], [[7]]], [[[1, 2], [0, 0]], [[3, 0, 0], [4, 5, 6]], [[7]]]):
        assert [batch.tolist() for batch, _ in data.as_numpy_iterator()] == expected
    singles = tfload.from_arrays(list(rows), pad=True, batch_size=None)
    assert [row.numpy().tolist() for row in singles] == list(rows)


def test_a_split_is_by_class():
    labels = np.random.default_rng(0).permutation(np.repeat([0, 1], [10, 90]))
    assert list(np.bincount(joined(tfload.from_arrays((X, labels), split=(0, 0.3)))[1])) == [3, 27]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (({"x": X, "z": X}, Y[:99]), r"arrays\[0\]\['x'\] has 100, .* arrays\[1\] has 99"),
        ([X, X], "could be inputs or examples"),
        ([[1], [1, 2]], "from 1 to 2 values. Pass pad=True"),
        ((X, 3), r"arrays\[1\] is a single int"),
        (X[:0], "no rows"),
        ({}, "is empty"),
        ("data.npz", "Open it with np.load"),
        (scipy.sparse.eye(3), "is sparse"),
        (np.ma.masked_equal(Y, 3), "masked values"),
        (pandas.DataFrame({"day": pandas.date_range("2020", periods=3)}), r"arrays\['day'\] .* Give numbers or text"),
        ([1, None], "Give numbers or text"),
    ],
)
def test_what_is_refused(arrays, message):
    with pytest.raises(tfload.Error, match=message):
        tfload.from_arrays(arrays)
