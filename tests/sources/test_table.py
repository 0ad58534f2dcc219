"""tfload.from_table gives a clean file's result however the table was saved, or says what is wrong and where."""

import csv
import gzip
import io

import fsspec
import numpy as np
import pandas
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tfload
from tests.support import joined, linux_only, run_forked
from tfload.sources.table import convert
from tfload.sources.table.rows import Storage
from tfload.sources.table.settings import TableSettings

NAMES = ["width", "count", "note", "label"]
ROWS = [["1.5", "3", "a, b", "1"], ["", "-4", 'a "c"', "0"], ["2e3", "5", "", "1"], ["-0.25", "0", "two\nlines", "2"]]
CLEAN = {
    "width": np.float32([1.5, np.nan, 2000, -0.25]),
    "count": np.int64([3, -4, 5, 0]),
    "note": np.array([b"a, b", b'a "c"', b"", b"two\nlines"], object),
    "label": np.int32([1, 0, 1, 2]),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table.csv"


def converted(path, text, block_bytes=2**20, **options):
    """Without the Dataset, which takes longer to build than all else."""
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    chosen = TableSettings(**options)
    storage = Storage(str(path), 2**20, False, None)
    table = convert.Conversion([convert.open_file(str(path), chosen)], chosen, storage, block_bytes).run()
    return dict(zip(table.names, table.take(np.arange(len(table.rows))), strict=True))


def assert_columns(actual, expected):
    assert list(actual) == list(expected)
    for name, values in expected.items():
        np.testing.assert_array_equal(actual[name], values, name, strict=True)


def saved(separator, end, habits):
    rows = [list(NAMES), *map(list, ROWS)]
    if "capitals" in habits:
        rows[0] = [name.upper() for name in NAMES]
    for row in rows[1:]:
        row[3] += ".0" * ("1.0" in habits)
        if "decimal comma" in habits:
            row[0], row[3] = row[0].replace(".", ","), row[3].replace(".", ",")
        row[0] = row[0] or "NA" * ("NA" in habits)

    def cell(text):
        needs_quotes = "all quoted" in habits or any(sign in text for sign in f'"\n{separator}')
        return '"' + text.replace('"', '""') + '"' if needs_quotes else text

    lines = [(separator + " " * ("spaces" in habits)).join(map(cell, row)) for row in rows]
    for place in {"trailing": range(5), "trailing in rows": range(1, 5), "trailing in header": [0], "some": [2]}.get(
        next((habit for habit in habits if habit.startswith(("trailing", "some"))), ""), ()
    ):
        lines[place] += separator
    if "empty rows" in habits:
        lines[2:2], lines[-1] = ["", separator * 3, "  "], f"{lines[-1]}\n{separator * 3}\n"
    lines[:0] = ["Results, spring"] * ("title" in habits) + [f"Lab 4{separator * 3}", ""] * ("padded title" in habits)
    lines[:0] = [f"sep={separator}"] * ("sep=" in habits)
    return "\ufeff" * ("BOM" in habits) + "\n".join(lines).replace("\n", end) + end * ("no last end" not in habits)


HABITS = ["capitals", "1.0", "decimal comma", "NA", "all quoted", "spaces", "empty rows", "title", "padded title"]
HABITS += ["sep=", "BOM", "no last end", "trailing", "trailing in rows", "trailing in header", "some"]


@pytest.mark.slow
@settings(max_examples=400)
@given(
    separator=st.sampled_from(",;\t|"),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    habits=st.lists(st.sampled_from(HABITS), unique=True),
    block_bytes=st.sampled_from([1, 30, 2**20]),
)
def test_any_way_of_saving_gives_the_clean_result(tmp_path_factory, separator, end, habits, block_bytes):
    path, text = tmp_path_factory.getbasetemp() / "saved.csv", saved(separator, end, habits)
    assert_columns(converted(path, text, block_bytes, label="label", columns=NAMES[:3]), CLEAN)


@settings(max_examples=100)
@given(st.lists(st.lists(st.text('ab,"\n;é ', max_size=5), min_size=3, max_size=3), max_size=9), st.integers(1, 60))
def test_text_comes_back_as_pythons_csv_wrote_it(tmp_path_factory, rows, block_bytes):
    rows = [["x", "y", "z"], *rows]
    csv.writer(text := io.StringIO()).writerows([["a", "b", "c"], *rows])
    table = converted(tmp_path_factory.getbasetemp() / "text.csv", text.getvalue(), block_bytes, separator=",")
    expected = [[cell.strip(" ").encode() for cell in row] for row in rows]
    assert np.stack(list(table.values()), 1).tolist() == list(filter(any, expected))


@pytest.mark.parametrize("block_bytes", [8, 2**20])
@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1", "2", "2.5"], {}, np.float32([1, 2, 2.5])),
        (["1", "2", ""], {}, np.float32([1, 2, np.nan])),
        (["1700000001", "null"], {}, np.float64([1700000001, np.nan])),
        (["9007199254740993"], {}, np.int64([9007199254740993])),
        (["1", "1e300", "-inf"], {}, np.float64([1, 1e300, -np.inf])),
        (["TRUE", "false", "True"], {}, np.int64([1, 0, 1])),
        (["01", "2.50", "a", "b", "NA", "c"], {}, np.array([b"01", b"2.50", b"a", b"b", b"NA", b"c"], object)),
        (["1", "?", "-999"], {"missing": ["?", "-999"]}, np.float32([1, np.nan, np.nan])),
        (["-999.0", "3.5"], {"missing": ["-999"]}, np.float32([np.nan, 3.5])),
        (["1700000000.25"], {}, np.float64([1700000000.25])),
        (["0x10", "0xFF"], {}, np.array([b"0x10", b"0xFF"], object)),
        (["007", "1"], {"columns": {"x": "string"}}, np.array([b"007", b"1"], object)),
        (["0.1", "1"], {"columns": {"x": "float64"}}, np.float64([0.1, 1])),
        (['"1,234"', '"5,678"'], {"decimal": ","}, np.float32([1.234, 5.678])),
    ],
)
def test_types_are_those_of_the_whole_column(path, cells, options, expected, block_bytes):
    text = "".join(f"{cell},1\n" for cell in ["x", *cells]).replace("1", "y", 1)
    np.testing.assert_array_equal(converted(path, text, block_bytes, **options)["x"], expected, strict=True)


@pytest.mark.parametrize("block_bytes", [8, 2**20])
@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("x,y\n1,1\n\n2,1\noops,1\n4,1\n", {}, r"line 5: 'oops' is in the column 'x', which has 3 numbers.*missing="),
        ("x,y\n?,1\n?,1\n?,1\n4,1\n", {}, r"line 2: '\?' is in the column 'x'"),
        ("x,y\ncm,kg\n1,1\n2,1\n", {}, "line 2: 'cm' is in the column 'x'"),
        ("x,y\na,b\nx,y\nc,d\n", {}, "line 3: this is a second header row"),
        ('x,y\n"a\nb",1\nc,\n', {"label": "Y"}, "line 4: the label 'Y' is missing"),
        ("x,y\n1,cat\n2,NA\n", {"label": "y"}, "line 3: the label 'y' is missing"),
        ("x,y\n1,cat\n2,cow\n", {"label": "y", "class_names": ["cat"]}, "line 3: the label 'cow' is not among"),
        ("x,y\n1,cat\n2,Cat.\n", {"label": "y"}, "'Cat.' and 'cat' look like one class"),
        ("x,y\n1,\xe9\n2,e\u0301\n", {"label": "y"}, "look like one class.*class_names="),
        ("x,y,z\n1,2,3\n4,5\n6,7,8\n", {}, "line 3: it has 2 cells, and the header names 3"),
        ("x,y\n1,2\n3,4\n5,6,7\n", {}, "line 4: it has 3 cells"),
        ("x,y\n1,2,3\n4,5,6\n", {"header_line": 1}, "line 2: cell 3 has a value, and its column has no name"),
        ('y\tx\n1\t"open\n2\tplain\n', {}, "line 2: a quote does not close.*quote=None"),
        ("1,2,a\n3,4,b\n", {}, r"line 1: this looks like data.*names=.*header_line=1"),
        ("x;y\n1,5;1\n1.234;1\n", {}, r"line 3: '1.234' has a point, and .*line 2 has '1,5'"),
        ("x\ty\n1,234\t1\n", {}, "line 2: the comma in '1,234' may mark decimals or thousands"),
        ("x,y\n1,2\n2,é\n".encode("cp1252"), {}, "line 3: this is not utf-8 text. Pass its encoding="),
        ("x,y\n1,2\n".encode("utf-16"), {}, "line 1: this is not utf-8 text"),
        ("size,y\n1,2\n", {"columns": ["sise"]}, "no column 'sise'. Did you mean 'size'"),
        ("x,,y\n1,2,3\n", {}, "line 2: cell 2 has a value, and its column has no name"),
        ('x,y\n"1,234.50",1\n"2,000.00",2\n', {}, "line 2: '1,234.50' in the column 'x' marks its thousands"),
        ("x,y\n9007199254740993,1\n,2\n", {}, "line 2: '9007199254740993' in the column 'x' would lose digits"),
        ("text,label\nr1,hello,pos\nr2,bad,neg\n", {}, "line 1: this may be a title, or a header with one name"),
        ("Customers, all\nname,city\nAnn,Paris\n", {}, "line 1: this may be a title with a comma.*header_line=2"),
        ("name age\nAnn 31\nBo 4\n", {}, 'spaces may divide its rows into 2 columns. If so, pass separator=" "'),
        ("My sensor data\na b c\n1 2 3\n4 5 6\n", {}, "spaces may divide its rows into 3 columns"),
        ("a b\nm kg\n1 2\n3 4\n", {}, "spaces may divide"),
        ("a\tb\n1 2\n3 4\n", {}, "spaces may divide"),
        ("     a  b\n0  1.5  2\n1  3.5  4\n", {}, "spaces may divide"),
        ("a b c\n" + "10 20 30\n" * 19 + " 1 20\n", {}, "line 21: it has 2 cells"),
        ("a b c\n10 20 30\n1 20 \n", {"separator": " "}, "line 3: it has 2 cells"),
        ("1 2 3\n4 5 6\n", {}, "line 1: this looks like data, and not like the names of the 3 columns"),
        ("x,x,y\n1,2,3\n", {}, "several columns are called 'x'"),
        ("x,y\n1.5,2\n", {"columns": {"x": "int64"}}, "line 2: '1.5' in the column 'x' is no whole number"),
        ("x,y\n", {}, "no row to load"),
        ("\n,,\n", {}, "it has no rows"),
        (b"PK\x03\x04 and so on", {}, "zip.*Save Excel's as CSV"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(path, text, options, message, block_bytes):
    with pytest.raises(tfload.DataError, match=f"table.csv.*{message}"):
        converted(path, text, block_bytes, **options)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("1,é\n2,b\n", {"names": ["x", "y"]}),
        ("2019,2020\n1,é\n2,b\n", {"names": ["x", "y"], "header_line": 1}),
        (",x,y\n0,1,é\n1,2,b\n", {}),
        ("x\ty\n1\té\n2\tb\n".encode("utf-16"), {"encoding": "utf-16"}),
        ("x:y\n1:é\n2:b\n".encode("cp1252"), {"encoding": "cp1252", "separator": ":"}),
    ],
)
def test_what_the_user_says_of_the_file(path, text, options):
    expected = {"x": np.int64([1, 2]), "y": np.array(["é".encode(), b"b"], object)}
    assert_columns(converted(path, text, **options), expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x y\n1 2.5\n3 NA\n", {"x": np.int64([1, 3]), "y": np.float32([2.5, np.nan])}),
        ("  x    y \n  1  2.5 \n 30  4.0 \n", {"x": np.int64([1, 30]), "y": np.float32([2.5, 4])}),
        ("home town\nNew York\nLas Vegas\n", {"home town": np.array([b"New York", b"Las Vegas"], object)}),
        ("tokens\n1 2\n3 4\n5 6\n", {"tokens": np.array([b"1 2", b"3 4", b"5 6"], object)}),
    ],
)
def test_spaces_divide_only_numbers(path, text, expected):
    assert_columns(converted(path, text), expected)


def test_a_decimal_comma_is_no_separator(path):
    table = converted(path, "1,5 2\n3,5 4\n", names=["a", "b"], decimal=",")
    assert_columns(table, {"a": np.float32([1.5, 3.5]), "b": np.int64([2, 4])})


def test_labels_that_start_as_numbers_and_turn_out_to_be_names(path):
    # The first block ends with the digits, and the second alone shows that the column is text.
    digits, letters = "01230123", "ABCDEFGH"
    text = "x,y\n" + "".join(f"0,{label}\n" for label in digits + letters)
    names = sorted(set(digits + letters))
    assert [names[label] for label in converted(path, text, 32, label="y")["y"]] == list(digits + letters)


def test_a_feature_may_differ_from_the_label_only_in_letter_case(path):
    expected = {"x": np.int64([1]), "T": np.int64([20]), "t": np.int32([0])}
    assert_columns(converted(path, "x,T,t\n1,20,0\n", label="t"), expected)


def test_gaps_as_pandas_writes_them(path, tmp_path):
    frame, expected = pandas.DataFrame({"x": [1, None, -999]}), {"x": np.float32([1, np.nan, np.nan])}
    assert_columns(converted(path, frame.to_csv(index=False), missing=["-999"]), expected)
    assert_columns(converted(path, frame.to_parquet(), missing=["-999"]), expected)
    frame.assign(y=1).to_parquet(tmp_path / "parts", partition_cols=["y"])
    with pytest.raises(tfload.DataError, match="'y' is only in its folder's name"):
        tfload.from_table(f"{tmp_path}/parts/**/*")


def test_files_of_all_kinds_make_one_dataset(tmp_path):
    frame = pandas.DataFrame({"x": [0.5, None], "town": ["Oslo", None], "kind": ["dog", "cat"]}, index=[7, 3])
    frame.astype({"kind": "category"}).to_parquet(tmp_path / "a.parquet")
    (tmp_path / "b.tsv.gz").write_bytes(gzip.compress(b"Kind\tX\ttown\nant\t2\tBern\n"))
    fsspec.filesystem("memory").pipe(f"/{tmp_path.name}.csv", b"x;town;kind\n3,5;Rome;dog\n")
    with pytest.raises(tfload.DataError, match="no column 'z'"):
        tfload.from_table(tmp_path, label="z")
    data = tfload.from_table([tmp_path, f"memory://{tmp_path.name}.csv"], label="kind", batch_size=3)
    features, labels = joined(data)
    towns = np.array([b"Oslo", b"", b"Bern", b"Rome"], object)
    assert_columns(features, {"x": np.float32([0.5, np.nan, 2, 3.5]), "town": towns})
    assert (data.class_names, list(labels), len(data)) == (["ant", "cat", "dog"], [2, 1, 0, 2], 2)
    assert data.element_spec[1] == tf.TensorSpec([None], tf.int32)
    test = tfload.from_table(tmp_path / "a.parquet", label="kind", class_names=data.class_names)
    assert list(joined(test)[1]) == [2, 1]


def test_skipping_splitting_and_the_disk(path):
    lines = [f"{number},row {number},{number % 10 == 0}" for number in range(50_000)]
    lines[5:5] = ["oops,a,True", "1,a,", "1,2,3,4"]
    path.write_text("\n".join(["x,text,y", *lines]))
    seen = []
    for split, rare in [((0, 0.8), 4000), ((0.8, 1), 1000)]:
        options = {"split": split, "shuffle": True, "batch_size": 1000, "memory_budget": "8MB"}
        with pytest.warns(UserWarning) as caught:
            features, labels = joined(tfload.from_table(path, label="y", on_error="skip", **options))
        assert "left out 3 rows" in str(caught[-1].message) and labels.sum() == rare
        assert list(features["text"]) == [b"row %d" % x for x in features["x"]]
        np.testing.assert_array_equal(labels, features["x"] % 10 == 0)
        seen += list(features["x"])
    assert sorted(seen) == list(range(50_000)) != seen
    path.write_text("\n".join(["x,text,y", *lines[8:]]))
    with pytest.raises(tfload.MemoryBudgetError, match="with cache=False"):
        tfload.from_table(path, columns=["text"], cache=False, memory_budget="100KB")


def test_without_arrow(monkeypatch, path):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(tfload.Error, match="pip install pyarrow"):
        tfload.from_table(path)


@pytest.mark.parametrize(
    ("text", "remedy"), [("Title\nx,y\n1,2\n", "pass skip_header_lines=2"), ("a;b\nc;d\n", "use tfload.from_table")]
)
def test_from_text_lines_points_here(path, text, remedy):
    path.write_text(text)
    with pytest.raises(tf.errors.OpError, match=remedy) as caught:
        list(tfload.from_text_lines(path, lambda line: tf.io.decode_csv(line, [0.0, 0.0])))
    assert "on_error" not in caught.value.message


@pytest.mark.slow
@linux_only
def test_the_budget_holds_on_a_file_of_ten_times_its_size(path):
    block = "".join(f"{number / 7:.6f},{number},{'word ' * 30}{number},{number % 3}\n" for number in range(10_000))
    with open(path, "w") as file:
        file.writelines(["a,b,text,label\n", *[block] * 140])
    assert path.stat().st_size > 240e6
    assert int(run_forked("tests.sources.table_memory", path, 24 * 10**6).stdout.split()[-1]) < 24e6 + 2**26
