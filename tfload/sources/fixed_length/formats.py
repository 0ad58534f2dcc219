"""The formats that describe themselves. Each function returns None for a file that is not its own."""

import ast
import dataclasses
import os
import re
import struct
from typing import Any

import numpy as np

from tfload.errors import LayoutError
from tfload.sources.compression import Content, first_bytes, plain_name
from tfload.sources.filesystem import storage
from tfload.sources.fixed_length import sidecar
from tfload.sources.fixed_length.layout import Field, Layout, from_dtype, parse_layout

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
# Parsing takes about a hundred times as much memory.
_MOST_NPY_HEADER_BYTES = 2**20
_VECTOR_TYPES = {".fvecs": "<f4", ".ivecs": "<i4", ".bvecs": "u1"}
_CIFAR_NAME = re.compile(r"(data_batch_\d+|test_batch|train|test|.*cifar.*)\.bin(\.\w+)?", re.IGNORECASE)
# The fields before the image, with the number of classes in each.
_CIFAR_LABELS = {"CIFAR-10": {"label": 10}, "CIFAR-100": {"coarse_label": 20, "label": 100}}


@dataclasses.dataclass(frozen=True)
class Description:
    format: str
    layout: Layout
    header_bytes: int = 0
    records: int | None = None  # where the header states it
    by_column: bool = False  # an array in Fortran order

    @property
    def size(self) -> int | None:
        return None if self.records is None else self.header_bytes + self.records * self.layout.record_bytes


def describe(content: Content) -> Description | None:
    """The layout that a file's sidecar, header or name gives, or None if nothing does."""
    try:
        return _sidecar(content) or _by_itself(content)
    except sidecar.RefusedError:
        if description := _by_itself(content):
            return description
        raise


def _by_itself(content: Content) -> Description | None:
    try:
        # CIFAR before IDX: a dark image with label 0 can start like an IDX header.
        return npy(content) or _vectors(content) or _cifar(content) or idx(content)
    except LayoutError as error:
        if str(error).startswith(content.path):
            raise
        raise LayoutError(f"{content.path}: {error}") from error


def proven_by_header(content: Content) -> Description | None:
    """An .npy or IDX header that accounts for the file's size exactly."""
    try:
        description = npy(content) or idx(content)
    except LayoutError:
        return None
    if description and description.records and description.size == content.size:
        return description
    return None


def _sidecar(content: Content) -> Description | None:
    layout = None if content.compression else sidecar.read(content.path, content.status)
    return Description("sidecar", layout) if layout else None


def idx(content: Content) -> Description | None:
    head = content.head
    if len(head) < 8 or head[:2] != b"\0\0" or head[2] not in _IDX_TYPES or not 0 < 4 * head[3] <= len(head) - 4:
        return None
    records, *shape = struct.unpack_from(f">{head[3]}I", head, 4)
    try:
        layout = from_dtype(np.dtype(_IDX_TYPES[head[2]]), tuple(shape))
    except LayoutError:
        return None
    return Description("IDX", layout, 4 + 4 * head[3], records)


def npy(content: Content) -> Description | None:
    head = content.head
    if not head.startswith(b"\x93NUMPY"):
        return None
    # NumPy's public readers of this header do not cover version 3, which has UTF-8 field names.
    try:
        start = {1: 10, 2: 12, 3: 12}[head[6]]
        end = start + int.from_bytes(head[8:start], "little")
        if _MOST_NPY_HEADER_BYTES < end <= content.size:
            raise LayoutError(
                f"{content.path}: the .npy header has {end:,} bytes, and at most {_MOST_NPY_HEADER_BYTES:,} are read. "
                "Save fewer fields, or a plain matrix."
            )
        if len(head) < end <= content.size:
            head = first_bytes(content, end)
        text = head[start:end].decode("utf-8" if head[6] == 3 else "latin-1")
        header = _literal(text)
        dtype = np.lib.format.descr_to_dtype(header["descr"])
        records, *shape = header["shape"]
        if not isinstance(records, int) or records < 0:
            raise ValueError(f"it claims {records!r} rows")
        by_column = header["fortran_order"] and sum(count > 1 for count in header["shape"]) > 1
    except (LookupError, ValueError, TypeError, SyntaxError, RecursionError, MemoryError) as error:
        raise LayoutError(
            f"{content.path}: the .npy header is damaged or describes no rows ({error}). Save the array again."
        ) from error
    if by_column and content.compression:
        raise LayoutError(
            f"{content.path}: the array is in Fortran order, so a row's bytes are not together, and a compressed "
            "file can only be read from front to back. Decompress it."
        )
    return Description(".npy", from_dtype(dtype, tuple(shape)), end, records, bool(by_column))


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except SyntaxError:
        return ast.literal_eval(re.sub(r"(?<=\d)L(?=[,)])", "", text))  # Python 2 wrote 3L.


def _vectors(content: Content) -> Description | None:
    """fvecs, ivecs and bvecs, in which each vector follows its length."""
    ending = os.path.splitext(plain_name(content.path))[1].lower()
    if ending not in _VECTOR_TYPES:
        return None
    marker, dtype = content.head[:4], np.dtype(_VECTOR_TYPES[ending])
    length = int.from_bytes(marker, "little", signed=True)
    step = 4 + length * dtype.itemsize
    if length <= 0 or step > content.size:
        raise LayoutError(
            f"the first vector claims {length:,} values, which its {content.size:,} bytes cannot hold. "
            f"It is cut off, or is not {ending[1:]}."
        )
    for offset in range(0, len(content.head) - 3, step):
        if content.head[offset : offset + 4] != marker:
            raise LayoutError(f"the vector at byte {offset:,} is not as long as the first. Pad them to one length.")
    return Description(ending[1:], Layout((Field("value", dtype, (length,), 4),), step, marker=marker))


def _cifar(content: Content) -> Description | None:
    """CIFAR has no header, so the name and the first labels must both agree with it."""
    if not _CIFAR_NAME.fullmatch(storage.file_name(content.path)):
        return None
    matches = []
    for name, classes in _CIFAR_LABELS.items():
        layout = parse_layout({**dict.fromkeys(classes, "uint8"), "image": ("uint8", (3, 32, 32))})
        step = layout.record_bytes
        valid = all(max(content.head[offset::step], default=0) < count for offset, count in enumerate(classes.values()))
        # Only CIFAR-10's own names are distinctive enough to report a file of the wrong size as a cut one.
        fits = content.size % step == 0 or (len(classes) == 1 and "_batch" in storage.file_name(content.path))
        if valid and fits:
            matches.append(Description(name, dataclasses.replace(layout, labels=tuple(classes), planar=("image",))))
    return matches[0] if len(matches) == 1 else None
