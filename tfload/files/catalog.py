"""Everything that is known about a set of record files before any is read, and the faults found then."""

import concurrent.futures
import dataclasses
import itertools
import re
from collections.abc import Callable
from typing import Any

from tfload.errors import DataError, LayoutError, warn
from tfload.files import formats
from tfload.files.compression import Content, examine
from tfload.files.layout import EXAMPLE, Layout
from tfload.resources.cpus import available_cpus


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
    def row_bytes(self) -> int:
        return sum(file.layout.record_bytes for file in self.parts[0])


def survey(paths: list[str], framing: Framing, label_paths: list[str] | None = None) -> Catalog:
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
    catalog = Catalog([tuple(filter(None, part)) for part in parts if part[0] and part[0].count])
    if not catalog.parts:
        others = f" or in the other {len(paths) - 1:,} files" if len(paths) > 1 else ""
        raise DataError(f"{paths[0]}: there are no records in it{others}. Check that the data was written.")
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
        content = examine(path, framing.compression)
        if content.size == 0:
            if framing.layout is None:
                formats.describe(content)  # A sidecar may know that it should not be empty.
            return None
        if framing.layout is None:
            return _self_described(content, framing, labels)
        if framing.check_header:
            _refuse_known_header(content, framing)
        return _measure(content, framing.layout, framing)

    # zlib releases the GIL, so compressed files are checked on all cores.
    with concurrent.futures.ThreadPoolExecutor(min(available_cpus(), 16)) as pool:
        return list(pool.map(one, paths))


def _self_described(content: Content, framing: Framing, labels: bool) -> RecordFile:
    found = formats.describe(content)
    remedy = (
        "Save raw labels with np.save or tfload.write_fixed_records."
        if labels
        else f"Say what a record holds, as in layout={EXAMPLE}, or give its size in bytes, as in layout=12."
    )
    if found is None:
        raise LayoutError(
            f"{content.path}: not an IDX, .npy or CIFAR binary file, and it has no layout sidecar, "
            f"so the meaning of its {content.size:,} bytes is unknown. {remedy}"
        )
    if found.size is not None and found.size != content.size:
        cut = content.size < found.size
        if not (cut and framing.drop_tail and found.format == ".npy"):
            raise DataError(
                f"{content.path}: its {found.format} header describes {found.records:,} records of "
                f"{found.layout.record_bytes:,} bytes ({found.size:,} bytes with the header), but it holds "
                f"{content.size:,}. {'It is cut off: fetch' if cut else 'Fetch'} or write it again. "
                f"If it is not {found.format} at all: {remedy[0].lower()}{remedy[1:]}"
            )
    return _measure(content, found.layout, dataclasses.replace(framing, header_bytes=found.header_bytes))


def _refuse_known_header(content: Content, framing: Framing) -> None:
    """A header whose size happens to be a whole number of records would be read as data."""
    if framing.header_bytes:
        return
    try:
        found = formats.npy(content) or formats.idx(content)
    except LayoutError:
        return
    if found and found.records and found.size == content.size:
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
    return RecordFile(content.path, content.compression, content.size, layout, framing.header_bytes, hop, count)
