"""Which files a folder, glob or list names, in every store, and which label file each has."""

import contextlib
import glob
import os
import re

import fsspec
import numpy as np
import pytest
import tensorflow as tf

import tfload
from tests.sources.support import values
from tests.sources.web_server import served
from tests.support import joined
from tfload.sources.filesystem.paths import FolderRule, expand, select
from tfload.sources.fixed_length.pairing import paired

EVERYTHING = FolderRule(has_subfolders=True, note_endings=())


def write_all(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


@pytest.fixture(params=["disk", "memory", "ram", "http"])
def stored(request, tmp_path, monkeypatch):
    """A function from a dict of files to the name of a folder that holds them."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def store(files):
        write_all(tmp_path, files)
        if request.param == "disk":
            return str(tmp_path)
        if request.param == "http":
            return stack.enter_context(served(tmp_path, "http.server")).url
        folder = f"{request.param}://bucket/{tmp_path.name}"
        for name, data in files.items():
            if request.param == "ram":
                tf.io.write_file(f"{folder}/{name}", data)
            else:
                fsspec.filesystem("memory").pipe(f"{folder}/{name}", data)
        return folder

    with contextlib.ExitStack() as stack:
        yield store


def test_wildcards_mean_what_they_do_to_pythons_glob(tmp_path, stored):
    names = ["a.jpg", "b.png", ".c.jpg", "cats/d.jpg", "cats/old/e.jpg", "cats2/f.jpg", ".git/g.jpg", "dogs/old/h.jpg"]
    folder = stored(dict.fromkeys(names, b"x"))
    for pattern in (
        "**/*.jpg",
        "**",
        "*",
        "*/*.jpg",
        "*/old/*",
        "[ab].*",
        "[!a].png",
        "cats/**/e.jpg",
        ".*/*",
        "**/**/*",
    ):
        expected = {os.path.relpath(path, tmp_path) for path in glob.glob(f"{tmp_path}/{pattern}", recursive=True)}
        found = [path.removeprefix(f"{folder}/") for path in expand(f"{folder}/{pattern}", EVERYTHING)]
        assert found == sorted(expected.intersection(names)), pattern
    with pytest.raises(tfload.DataError, match="no file matches"):
        expand(f"{folder}/absent/*", EVERYTHING)
    with pytest.raises(tfload.DataError, match=r"matches the folder .*cats"):
        expand(f"{folder}/[ac]*", EVERYTHING)


@pytest.mark.slow
def test_data_in_a_subfolder_is_an_error_whose_globs_work(stored):
    folder = stored({"a": b"\1", "README.md": b"no", "more/test/b": b"\2", "docs/LICENSE": b"no"})
    with pytest.raises(tfload.DataError, match=r"the subfolder .*more/test holds b") as caught:
        tfload.from_fixed_records(folder, "uint8")
    globs = re.findall("give '(.*?)'", str(caught.value))
    assert [values(tfload.from_fixed_records(pattern, "uint8")) for pattern in globs] == [[1], [1, 2]]


@pytest.mark.slow
def test_notes_are_left_out_only_if_they_cannot_be_records(stored):
    notes = {"batches.meta.txt": b"airplane\nautomobile\n", "readme.html": b"<meta>", "docs/more.md": b"# More"}
    folder = stored({"data_batch_1.bin": bytes(2 * 3073), "test_batch.bin": bytes(3073), **notes})
    for layout in (None, 3073):
        assert len(tfload.from_fixed_records(folder, layout, batch_size=None)) == 3
    with pytest.raises(tfload.DataError, match=r"batches.meta.txt could be data.*'\*.bin'"):
        tfload.from_fixed_records(folder, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "names", [("a.txt", "b.txt"), ("license.dat", "readme.jpg"), ("a.dat", "binary.txt"), ("a.md", "b.md")]
)
def test_records_under_any_name(tmp_path, names):
    files = {name: bytes(4) if "binary" in name else b"1234" for name in names}
    assert len(tfload.from_fixed_records(write_all(tmp_path, files), "S4", batch_size=None)) == 2


def test_text_of_any_ending_is_data_unless_it_may_be_notes(tmp_path):
    write_all(tmp_path, {"a.md": b"one", "b.md": b"two", "README.md": b"no"})
    assert values(tfload.from_text_lines(tmp_path)) == [b"one", b"two"]
    with pytest.raises(tfload.DataError, match=r"a.md could be data, or notes on c.csv"):
        tfload.from_text_lines(write_all(tmp_path, {"c.csv": b"three"}))


def test_linked_folders(tmp_path):
    write_all(tmp_path, {"data/a": b"", "outside/b": b""})
    (tmp_path / "data/linked").symlink_to(tmp_path / "outside")
    (tmp_path / "data/loop").symlink_to(tmp_path / "data")
    for name in ("data", "data/**"):
        assert expand(tmp_path / name, EVERYTHING) == [f"{tmp_path}/data/a", f"{tmp_path}/data/linked/b"]
    with pytest.raises(tfload.DataError, match=r"subfolder .*linked"):
        expand(tmp_path / "data", FolderRule())
    (tmp_path / "data/again").symlink_to(tmp_path / "outside")
    with pytest.raises(tfload.DataError, match="through a linked folder"):
        expand(tmp_path / "data", EVERYTHING)


def test_a_folder_that_cannot_be_listed_is_an_error(tmp_path, monkeypatch):
    write_all(tmp_path, {"a/1.jpg": b"", "b/2.jpg": b""})
    scandir = os.scandir

    def guarded(folder):
        if str(folder).endswith("/b"):
            raise PermissionError(13, "Permission denied")
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", guarded)
    with pytest.raises(tfload.DataError, match=r"b: cannot be read \(Permission"):
        expand(tmp_path / "**/*.jpg", EVERYTHING)


def test_patterns_that_overlap(tmp_path):
    write_all(tmp_path, {"a1": b"", "b1": b""})
    for second in ("*1", "a1", ""):
        with pytest.raises(tfload.DataError, match=r"a1: both .* twice"):
            expand([tmp_path / "a*", tmp_path / second], EVERYTHING)
    assert len(expand([tmp_path / "a*", tmp_path / "a*", tmp_path / "b1", tmp_path / "b1"], EVERYTHING)) == 4


def test_file_urls_and_brackets(tmp_path, monkeypatch):
    path = write_all(tmp_path, {"v[1] é/a::b.dat": b"", "v1 é/other.dat": b""}) / "v[1] é/a::b.dat"
    monkeypatch.chdir(path.parent)
    for name in (path.as_uri(), f"file://{path}", f"FILE://localhost{path}", f"file:{path}", "*.dat", "../v[1] é/*"):
        assert list(map(os.path.realpath, expand(name, EVERYTHING))) == [os.path.realpath(path)]


def numbered_pairs(folder, data, labels):
    for names in (data, labels):
        for number, name in enumerate(names):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with open(folder / name, "wb") as file:
                np.save(file, [number])
    return [folder / name for name in data], [folder / name for name in labels]


def pairs_of(data, labels):
    return np.transpose(joined(tfload.from_fixed_records(data, label_files=labels))).tolist()


@pytest.mark.slow
def test_two_lists_pair_by_their_order(tmp_path):
    assert pairs_of(*numbered_pairs(tmp_path, ["cats", "birds"], ["l1", "l2"])) == [[0, 0], [1, 1]]
    with pytest.warns(UserWarning, match="x2 is paired with .*y1.*glob.glob"):
        assert pairs_of(*numbered_pairs(tmp_path, ["x2", "x1"], ["y1", "y2"])) == [[0, 0], [1, 1]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "labels"),
    [
        ("x_1.npy x_2.npy x_10.npy", "y_1.npy y_2.npy y_10.npy"),
        ("x_0.npy x_1.npy", "y_000.npy y_001.npy"),
        ("train-images-idx3-ubyte t10k-images-idx3-ubyte", "train-labels-idx1-ubyte t10k-labels-idx1-ubyte"),
        ("cats.npy birds.npy", "cats.npy birds.npy"),
        ("trainX.npy testX.npy", "trainY.npy testY.npy"),
        ("a/x_1 b/x_2", "a/y_1 b/y_2"),
        ("anything", "else"),
    ],
)
def test_names_that_agree_are_paired(tmp_path, data, labels):
    paths, label_paths = numbered_pairs(
        tmp_path,
        *([f"{side}/{name}" for name in names.split()] for side, names in zip("xy", (data, labels), strict=True)),
    )
    expected = [[number, number] for number in range(len(paths))]
    assert sorted(pairs_of(tmp_path / "x/**", tmp_path / "y/**")) == expected
    for labels in (tmp_path / "y/**", reversed(label_paths)):
        selections = select(paths, FolderRule(), "path"), select(labels, FolderRule(), "label_files")
        assert paired(*selections) == list(map(str, label_paths))


@pytest.mark.parametrize(
    ("data", "labels"),
    [
        ("x1 x2 x10", "y01 y02 y10"),
        ("x_1 x_2", "y_2 y_3"),
        ("x_10 x_11", "y_20 y_21"),
        ("x_cats x_birds", "y_1 y_2"),
        ("x_train x_val", "y_train y_test"),
    ],
)
def test_names_that_leave_doubt_are_refused(tmp_path, data, labels):
    paths, label_paths = numbered_pairs(tmp_path, data.split(), labels.split())
    for arguments in ((tmp_path / "x*", tmp_path / "y*"), (paths, tmp_path / "y*"), (set(paths), set(label_paths))):
        with pytest.raises(tfload.DataError, match="two lists"):
            pairs_of(*arguments)


@pytest.mark.slow
def test_wildcards_on_a_server(server, tmp_path):
    write_all(tmp_path, {"a.txt": b"1", "v[1]/b.txt": b"2", "v[1]/old/c.txt": b"3", ".git/d.txt": b"4"})
    with tfload.remote(server.address) as remote:
        assert values(remote.dataset(lambda: tfload.from_text_lines(tmp_path / "**/*.txt"))) == [b"1", b"2", b"3"]
        with pytest.raises(tfload.DataError, match="subfolder"):
            remote.dataset(lambda: tfload.from_text_lines(tmp_path / "v[1]"))
        relative = os.path.relpath(tmp_path)
        assert values(remote.dataset(lambda: tfload.from_text_lines(f"{relative}/*.txt"))) == [b"1"]
