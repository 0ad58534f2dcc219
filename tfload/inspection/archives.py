"""The arrays in an .npz or HDF5 file."""

import collections
import dataclasses
import math
import re
import zipfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tfload import progress
from tfload.errors import DataError, cause
from tfload.inspection import labels
from tfload.inspection.report import FieldSummary, FileReport
from tfload.inspection.values import Range
from tfload.runtime.memory import MIB

_BLOCK_BYTES, _MOST_ROW_BYTES, _MOST_ARRAYS = 16 * MIB, 256 * MIB, 1000
_MOST_NAMED = 10
_PART = re.compile("(?<![a-z])(train|test|val(?!ue))")


@dataclasses.dataclass(frozen=True)
class _StoredArray:
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    blocks: Callable[[], Iterator[Any]]

    @property
    def can_be_loaded(self) -> bool:
        return bool(self.shape and self.shape[0] and self.dtype.kind in "biufSU")


def is_npz(path: str) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return bool(names := archive.namelist()) and all(name.endswith(".npy") for name in names)
    except zipfile.BadZipFile:
        return False


def read_npz(report: FileReport) -> None:
    report.format = "npz"
    try:
        with zipfile.ZipFile(report.path) as archive:
            arrays = [_in_zip(archive, name) for name in archive.namelist()[:_MOST_ARRAYS]]
            _describe(arrays, report, f"import numpy as np\nfile = np.load({report.path!r})")
    except Exception as error:  # zipfile, zlib and NumPy each have their own.
        raise DataError(f"the file is damaged ({cause(error)}). Write it again.") from None


def _in_zip(archive: zipfile.ZipFile, name: str) -> _StoredArray:
    with archive.open(name) as file:
        is_first_version = np.lib.format.read_magic(file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        shape, _, dtype = read_header(file)
        start = file.tell()

    def blocks() -> Iterator[Any]:
        with archive.open(name) as file:
            file.seek(start)
            while data := file.read(_BLOCK_BYTES // dtype.itemsize * dtype.itemsize):
                yield np.frombuffer(data, dtype)

    return _StoredArray(name.removesuffix(".npy"), shape, dtype, blocks)


def read_hdf5(report: FileReport) -> None:
    import h5py

    report.format, arrays = "hdf5", list[_StoredArray]()

    def visit(name: str, item: Any) -> bool | None:
        if isinstance(item, h5py.Dataset):
            arrays.append(_StoredArray(name, item.shape or (), item.dtype, lambda: _slabs(item)))
        return len(arrays) >= _MOST_ARRAYS or None

    try:
        with h5py.File(report.path, "r") as file:
            file.visititems(visit)
            _describe(arrays, report, f"import h5py\nfile = h5py.File({report.path!r})")
    except (OSError, RuntimeError, TypeError, KeyError) as error:
        raise DataError(f"the file cannot be read ({cause(error)}). Write it again, or close it elsewhere.") from None


def _slabs(dataset: Any) -> Iterator[Any]:
    if dataset.chunks:
        yield from (dataset[chunk] for chunk in dataset.iter_chunks())
    elif (row_bytes := math.prod(dataset.shape[1:]) * dataset.dtype.itemsize) <= _MOST_ROW_BYTES:
        rows = max(1, _BLOCK_BYTES // max(row_bytes, 1))
        yield from (dataset[start : start + rows] for start in range(0, len(dataset), rows))


def _describe(arrays: list[_StoredArray], report: FileReport, opening: str) -> None:
    groups, done = collections.defaultdict(list), 0
    for array in arrays:
        if array.can_be_loaded:
            length_and_part = array.shape[0], *_PART.findall(array.name.lower())
            groups[length_and_part].append(array)
        if not array.can_be_loaded or array.dtype.kind == "U" or not math.prod(array.shape):
            report.fields.append(FieldSummary(array.name, array.dtype.name, array.shape, None, None, 0, 0))
            continue
        values = Range()
        for block in array.blocks():
            values.add(block)
            done += block.nbytes
            progress.report("Reading the arrays", done, None)
        values.add_to(report, array.name, array.dtype.name, array.shape)
    report.details["arrays"] = len(arrays)
    if not groups:
        report.problem("empty", "it has no array of plain numbers or text with rows. Check that the data was written.")
        return
    largest = max(groups, key=lambda key: (sum(math.prod(array.shape) for array in groups[key]), "train" in key))
    report.records, names = largest[0], [array.name for array in groups[largest]]
    if left_out := [array.name for array in arrays if array.name not in names]:
        listed = ", ".join(map(repr, left_out[:_MOST_NAMED]))
        report.advise(
            "lengths",
            f"the call takes the largest arrays that belong together, and leaves out {len(left_out):,} of another "
            f"length, part or kind: {listed}.",
        )
    report.call = f"{opening}\ndata = tfload.from_arrays({_arguments(names)})"


def _arguments(names: list[str]) -> str:
    words = {name: re.sub(r"[/_.]?(?:train|test|val)[a-z]*_?", "", name.lower()).rpartition("/")[2] for name in names}
    label = None
    if len(names) > 1:
        label_word = labels.likeliest(words.values())
        label = next((name for name in names if words[name] == label_word), None)
    features = [name for name in names if name != label]
    source = f"file[{features[0]!r}]"
    if len(features) > 1:
        source = f"{{name: file[name] for name in {features!r}}}"
    return f"({source}, file[{label!r}]), shuffle=True" if label else source
