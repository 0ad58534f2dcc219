"""Everything that is known about a set of record files before any is read, and the faults found then."""

import concurrent.futures
import dataclasses
import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from tfload.errors import DataError, Error, LayoutError, warn
from tfload.files import formats, storage
from tfload.files.compression import Content, examine, is_native
from tfload.files.layout import EXAMPLE, Layout
from tfload.resources.cpus import available_cpus

_Result = TypeVar("_Result")


@dataclasses.dataclass(frozen=True)
class Framing:
    """How the user says that records sit in a file. With no layout, the file has to say it."""

    layout: Layout | None = None
    header_bytes: int = 0
    footer_bytes: int = 0
    hop_bytes: int | None = None
    compression: str = "AUTO"
    drop_tail: bool = False
    check_header: bool = True
    # Leave out a file that is damaged, and a cut last record, and say so.
    skip: bool = False


@dataclasses.dataclass(frozen=True)
class RecordFile:
    """Record k starts at header_bytes + k * hop_bytes. Sizes are those after inflating."""

    path: str
    compression: str
    size: int
    layout: Layout
    header_bytes: int
    hop_bytes: int
    count: int
    by_column: bool = False
    is_joined: bool = False

    @property
    def is_native(self) -> bool:
        """Whether TensorFlow's own ops can read it."""
        return not self.by_column and is_native(self.path, self.compression, self.is_joined)

    @property
    def end(self) -> int:
        return self.header_bytes + (self.count - 1) * self.hop_bytes + self.layout.record_bytes


@dataclasses.dataclass(frozen=True)
class Catalog:
    """Parts in reading order. A part is a data file, followed by its label file if it has one."""

    parts: list[tuple[RecordFile, ...]]

    @property
    def columns(self) -> list[tuple[RecordFile, ...]]:
        return list(zip(*self.parts, strict=True))

    @property
    def counts(self) -> list[int]:
        return [part[0].count for part in self.parts]

    @property
    def starts(self) -> list[int]:
        """The number of each part's first record, and then the total."""
        return [0, *itertools.accumulate(self.counts)]

    @property
    def total(self) -> int:
        return sum(self.counts)

    @property
    def is_compressed(self) -> bool:
        return any(file.compression for part in self.parts for file in part)

    @property
    def is_native(self) -> bool:
        return all(file.is_native for part in self.parts for file in part)

    @property
    def row_bytes(self) -> int:
        return sum(file.layout.record_bytes for file in self.parts[0])


def survey(paths: list[str], framing: Framing, label_paths: list[str] | None = None) -> Catalog:
    if framing.skip:
        return _without_damage(paths, framing, label_paths)
    files = measure_all(paths, framing)
    parts: list[tuple[RecordFile | None, ...]] = [(file,) for file in files]
    if label_paths is not None:
        label_paths = _paired(paths, label_paths)
        labels = measure_all(label_paths, Framing(drop_tail=framing.drop_tail), labels=True)
        parts = list(zip(files, labels, strict=True))
        for path, label_path, part in zip(paths, label_paths, parts, strict=True):
            have, need = (file.count if file else 0 for file in part)
            if have != need:
                raise DataError(
                    f"{path} has {have:,} records, but its label file {label_path} has {need:,}. "
                    "Files are paired in sorted order of their names: check that these two belong together."
                )
    return _of_one_kind(parts, paths)


def _without_damage(paths: list[str], framing: Framing, label_paths: list[str] | None) -> Catalog:
    labels = [None] * len(paths) if label_paths is None else [[path] for path in _paired(paths, label_paths)]

    def one(path: str, label: list[str] | None) -> tuple[list[tuple[RecordFile, ...]], Error | None]:
        fault = None
        for drop_tail in (framing.drop_tail, True):
            try:
                return survey([path], dataclasses.replace(framing, skip=False, drop_tail=drop_tail), label).parts, fault
            except _NoRecords:
                break
            except (DataError, LayoutError) as error:
                fault = fault or error
        return [], fault

    results = in_parallel(one, paths, labels)
    parts, faults = [part for found, _ in results for part in found], [fault for _, fault in results if fault]
    if faults and not parts:
        raise faults[0]
    if faults:
        whole = sum(not found for found, fault in results if fault)
        warn(
            f'on_error="skip" leaves out {whole:,} of {len(paths):,} files, and the cut last record of '
            f"{len(faults) - whole:,}. The first fault is {faults[0]}"
        )
    return _of_one_kind(parts, paths)


class _NoRecords(DataError):
    pass


def _of_one_kind(parts: Sequence[tuple[RecordFile | None, ...]], paths: list[str]) -> Catalog:
    catalog = Catalog([tuple(filter(None, part)) for part in parts if part[0] and part[0].count])
    if not catalog.parts:
        others = f" or in the other {len(paths) - 1:,} files" if len(paths) > 1 else ""
        raise _NoRecords(f"{paths[0]}: there are no records in it{others}. Check that the data was written.")
    for first, *rest in catalog.columns:
        for file in rest:
            if file.layout != first.layout:
                raise LayoutError(
                    f"{file.path} has the layout {file.layout}, but {first.path} has {first.layout}. "
                    "Name only files of one kind, and give files of labels as label_files."
                )
    return catalog


def _paired(paths: list[str], label_paths: list[str]) -> list[str]:
    """The label file of each data file: the one in the same place when both lists are sorted."""
    if len(paths) != len(label_paths):
        raise DataError(
            f"path names {len(paths):,} files ({paths[0]} first), but label_files names {len(label_paths):,} "
            f"({label_paths[0]} first). Give one label file for each data file."
        )
    paired = _in_order_of(paths, label_paths, str)
    # Either could be what was meant: the order given, or that of the numbers, as with x2 and y02.
    for other, why in (
        (label_paths, "has its place in the list"),
        (_in_order_of(paths, label_paths, _by_number), "has its number"),
    ):
        for path, meant, chosen in zip(paths, other, paired, strict=True):
            if meant != chosen:
                warn(
                    f"{path} is paired with {chosen}, not with {meant} which {why}, because files are paired "
                    "in sorted order. If that is wrong, rename the files so that they sort alike."
                )
                return paired
    return paired


def _in_order_of(paths: list[str], label_paths: list[str], key: Callable[[str], Any]) -> list[str]:
    places = sorted(range(len(paths)), key=lambda place: key(paths[place]))
    return [label for _, label in sorted(zip(places, sorted(label_paths, key=key), strict=True))]


def _by_number(path: str) -> str:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), path)


def measure_all(paths: list[str], framing: Framing, labels: bool = False) -> list[RecordFile | None]:
    """Each file's records, or None for a file of no bytes."""

    def one(path: str) -> RecordFile | None:
        content = examine(path, framing.compression, lambda stored: _fits(stored, framing))
        if content.size == 0:
            if framing.layout is None:
                formats.describe(content)  # A sidecar may know that it should not be empty.
            return None
        if framing.layout is None:
            return _self_described(content, framing, labels)
        if framing.check_header:
            _refuse_known_header(content, framing)
        return _measure(content, framing.layout, framing)

    return in_parallel(one, paths)


def in_parallel(function: Callable[..., _Result], paths: list[str], *more: Sequence[Any]) -> list[_Result]:
    """Inflating releases the GIL, so compressed files are checked on all cores. Requests mostly wait."""
    threads = 16 if storage.is_far(paths[0]) else min(available_cpus(), 16)
    with concurrent.futures.ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, paths, *more))


def _fits(stored: Content, framing: Framing) -> bool:
    try:
        return bool(framing.layout and _measure(stored, framing.layout, dataclasses.replace(framing, drop_tail=False)))
    except LayoutError:
        return False


def _self_described(content: Content, framing: Framing, labels: bool) -> RecordFile:
    found = formats.describe(content)
    remedy = (
        "Save raw labels with np.save or tfload.write_fixed_records."
        if labels
        else f"Say what a record holds, as in layout={EXAMPLE}, or give its size in bytes, as in layout=12."
    )
    if found is None:
        raise LayoutError(
            f"{content.path}: not an IDX, .npy, fvecs or CIFAR binary file, and it has no layout sidecar, "
            f"so the meaning of its {content.size:,} bytes is unknown. {remedy}"
        )
    if found.size is not None and found.size != content.size:
        cut = content.size < found.size
        if not (cut and framing.drop_tail and found.format == ".npy" and not found.by_column):
            raise DataError(
                f"{content.path}: its {found.format} header describes {found.records:,} records of "
                f"{found.layout.record_bytes:,} bytes ({found.size:,} bytes with the header), but it holds "
                f"{content.size:,}. {'It is cut off: fetch' if cut else 'Fetch'} or write it again. "
                f"If it is not {found.format} at all: {remedy[0].lower()}{remedy[1:]}"
            )
    file = _measure(content, found.layout, dataclasses.replace(framing, header_bytes=found.header_bytes))
    return dataclasses.replace(file, by_column=found.by_column)


def _refuse_known_header(content: Content, framing: Framing) -> None:
    """A header whose size happens to be a whole number of records would be read as data."""
    if not framing.header_bytes and (found := formats.proven_by_header(content)):
        raise LayoutError(
            f"{content.path}: this file is {found.format}, and its header would be read as records. "
            f"Leave out layout, or pass header_bytes={found.header_bytes}."
        )


def _measure(content: Content, layout: Layout, framing: Framing) -> RecordFile:
    """Count the records, and refuse bytes that belong to none unless told to drop them."""
    record, hop = layout.record_bytes, framing.hop_bytes or layout.record_bytes
    outside = framing.header_bytes + framing.footer_bytes
    body = content.size - outside
    count = (body - record) // hop + 1 if body >= record else 0
    left = body - ((count - 1) * hop + record if count else 0)
    # With gaps between the records, the last one may or may not have its own gap.
    gap = max(0, hop - record) if count else 0
    if not framing.drop_tail and not 0 <= left <= gap:
        size = f"{content.size:,} bytes{' after inflating' if content.compression else ''}"
        if body < 0:
            raise LayoutError(
                f"{content.path}: {size} is less than its header and footer ({outside:,} bytes). "
                "Check header_bytes and footer_bytes, and whether the file is cut off."
            )
        less = f", less {outside:,} of header and footer," if outside else ""
        apart = f" {hop:,} bytes apart" if hop != record else ""
        raise LayoutError(
            f"{content.path}: {size}{less} is not a whole number of {record:,}-byte records{apart} "
            f"({left - gap:,} left over).\nIf the file has a header, pass "
            f'header_bytes={framing.header_bytes + left - gap}; to ignore a cut last record, pass tail="drop".'
        )
    framed = layout, framing.header_bytes, hop, count
    return RecordFile(content.path, content.compression, content.size, *framed, is_joined=content.is_joined)
