"""The call that `inspect` prints loads the file."""

import h5py
import numpy as np
import pandas
import pytest

import tfload
from tests.inspection.support import kinds, look
from tests.support import joined


def loaded_by(report):
    names = {"tfload": tfload}
    exec(report.call, names)
    return joined(names["data"])


def described(report):
    return {field.name: (field.dtype, field.min, field.max, field.nan) for field in report.fields}


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_table(tmp_path, name):
    (tmp_path / "a.csv").write_bytes(b"sep=;\r\nwidth;town;Label\r\n1,5;Oslo;cat\r\n;Bern;dog\r\n-2;Rome;cat\r\n")
    pandas.read_csv(tmp_path / "a.csv", sep=";", decimal=",", skiprows=1).to_parquet(tmp_path / "a.parquet")
    report = look(tmp_path / name)
    text = ("string", None, None, 0)
    assert described(report) == {"width": ("float32", -2, 1.5, 1), "town": text, "Label": text}
    assert "not-finite" in kinds(report) and not report.needs_a_person
    assert ("skip_header_lines=2" in report.call) == name.endswith("csv")
    features, labels = loaded_by(report)
    assert list(labels) == [0, 1, 0] and sorted(features) == ["town", "width"]


def test_a_table_that_would_be_refused_is_read_by_lines(tmp_path):
    report = look(tmp_path / "a.csv", b"x,y\n1,2\n2,3\noops,4\n")
    assert "line 4: 'oops'" in report.findings[-1].message and len(loaded_by(report)) == 3
    gapped = look(tmp_path / "b.csv", b"x,y\n1,2\n2,\n")
    assert "the label 'y' is missing" in gapped.findings[-1].message and list(loaded_by(gapped)) == ["x", "y"]


@pytest.mark.parametrize("name", ["a.npz", "a.h5"])
def test_arrays(tmp_path, name):
    arrays = {"x": np.float32([[1, np.nan], [3, 4], [5, 6]]), "y'": np.int8([7, 8, 9]), "test": np.ones(2), "one": 1.0}
    np.savez_compressed(tmp_path / "a.npz", **arrays, things=np.array([{}, {}, {}]))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update({name: values for name, values in arrays.items() if name != "x"})
        file.create_dataset("x", data=arrays["x"], chunks=(2, 1))
    report = look(tmp_path / name)
    assert (report.records, sorted(kinds(report))) == (3, ["lengths", "not-finite"])
    assert (described(report)["x"], described(report)["y'"]) == (("float32", 1, 6, 1), ("int8", 7, 9, 0))
    np.testing.assert_equal(loaded_by(report), {"x": arrays["x"], "y'": arrays["y'"]})


def test_a_damaged_archive(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.zeros(1000))
    data = (tmp_path / "a.npz").read_bytes()
    report = look(tmp_path / "a.npz", data[:5000] + b"x" + data[5001:])
    assert (kinds(report), report.call) == (["unreadable"], None)


def test_the_likeliest_label_and_the_largest_arrays_are_taken(tmp_path):
    assert "label='target'" in look(tmp_path / "a.csv", b"category,y,target\n1,2,3\n").call
    x, y, small = np.arange(40).reshape(10, 4), np.arange(10), dict.fromkeys("abc", np.ones(4))
    np.savez(tmp_path / "a.npz", X_test=-x, y_test=-y, X_train=x, y_train=y, **small)
    report = look(tmp_path / "a.npz")
    features, labels = loaded_by(report)
    np.testing.assert_array_equal(features, x[labels])
    assert sorted(labels) == list(y) and "leaves out 5" in report.findings[-1].message
