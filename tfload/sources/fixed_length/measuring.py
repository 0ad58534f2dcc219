"""Where the records of one file are, and the faults that its size and header show."""

import dataclasses
import mmap
import tempfile

from tfload.errors import DataError, LayoutError, cause
from tfload.sources import file_types, other_kinds
from tfload.sources.compression import Content, examine, is_native, unchanged
from tfload.sources.filesystem import storage
from tfload.sources.filesystem.checking import in_parallel
from tfload.sources.filesystem.storage.store import OutageError
from tfload.sources.fixed_length import formats
from tfload.sources.fixed_length.layout import EXAMPLE, Layout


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
    # As in Content.
    status: storage.Status | None = None
    state_bytes: int = 0
    # The inflated bytes of a file that has no random access, where that is needed.
    local_copy: mmap.mmap | memoryview | None = None

    @property
    def content(self) -> Content:
        return Content(self.path, self.compression, self.size, b"", status=self.status, is_measured=True)

    @property
    def is_sequential(self) -> bool:
        """Whether it can only be read from front to back."""
        is_sent_whole = self.status is not None and self.status.is_sequential and self.local_copy is None
        return bool(self.compression) or is_sent_whole

    @property
    def is_native(self) -> bool:
        """Whether TensorFlow's own ops can read it."""
        return not self.by_column and is_native(self.path, self.compression, self.is_joined)

    @property
    def end(self) -> int:
        return self.header_bytes + (self.count - 1) * self.hop_bytes + self.layout.record_bytes


def measure_all(paths: list[str], framing: Framing, labels: bool = False) -> list[RecordFile | None]:
    """Each file's records, or None for a file of no bytes."""

    def measure_file(path: str) -> RecordFile | None:
        content = examine(path, framing.compression)
        if content.size == 0:
            if framing.layout is None:
                formats.describe(content)  # A sidecar may know that it should not be empty.
            return None
        if framing.layout is None:
            return _self_described(content, framing, labels)
        if framing.check_header:
            _refuse_known_header(content, framing)
            _refuse_other_kind(content, framing.layout, framing)
        return _measure(content, framing.layout, framing)

    return in_parallel(measure_file, paths)


def could_be_records(text: Content, framing: Framing) -> bool:
    """Whether a file of text would pass for records."""
    if framing.layout is None:
        return formats.describe(text) is not None
    try:
        return _measure(text, framing.layout, framing).count > 0
    except LayoutError:
        return False


def _self_described(content: Content, framing: Framing, labels: bool) -> RecordFile:
    description = formats.describe(content)
    remedy = (
        "Save raw labels with np.save or tfload.write_fixed_records."
        if labels
        else f"Say what a record holds, as in layout={EXAMPLE}, or give its size in bytes, as in layout=12."
    )
    if description is None:
        other_kinds.refuse(content, "a file of fixed-length records", [file_types.IDX])
        raise LayoutError(
            f"{content.path}: not an IDX, .npy, fvecs or CIFAR binary file, and it has no layout sidecar, "
            f"so the meaning of its {content.size:,} bytes is unknown. {remedy}"
        )
    if description.size is not None and description.size != content.size:
        cut = content.size < description.size
        if not (cut and framing.drop_tail and description.format == ".npy" and not description.by_column):
            advice = "It is cut off: fetch or write it again."
            if not cut:
                advice = "Fetch or write it again. If several arrays were saved in it, give each a file of its own."
            raise DataError(
                f"{content.path}: its {description.format} header describes {description.records:,} records of "
                f"{description.layout.record_bytes:,} bytes ({description.size:,} bytes with the header), but it holds "
                f"{content.size:,}. {advice} If it is not {description.format} at all: {remedy[0].lower()}{remedy[1:]}"
            )
    file = _measure(content, description.layout, dataclasses.replace(framing, header_bytes=description.header_bytes))
    if description.by_column and file.is_sequential:
        file = dataclasses.replace(file, local_copy=local_copy(content))
    return dataclasses.replace(file, by_column=description.by_column)


def local_copy(content: Content) -> mmap.mmap:
    """A row of an array in Fortran order lies all over the file. The copy has no name, and goes with the dataset."""
    try:
        with tempfile.TemporaryFile() as copy:
            copy.writelines(unchanged(content))
            copy.flush()
            return mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise DataError(
            f"{content.path}: an array in Fortran order from a server that sends no ranges needs a copy in "
            f"{tempfile.gettempdir()} ({cause(error)}). Make room there, or set TMPDIR."
        ) from OutageError(cause(error))


def _refuse_known_header(content: Content, framing: Framing) -> None:
    """A header whose size happens to be a whole number of records would be read as data."""
    description = formats.proven_by_header(content)
    if description and description.by_column:
        raise LayoutError(
            f"{content.path}: this file is .npy in Fortran order, so a row's bytes are not together. Leave out layout."
        )
    if description and framing.header_bytes < description.header_bytes:
        raise LayoutError(
            f"{content.path}: this file is {description.format}, and its header would be read as records. "
            f"Leave out layout, or pass header_bytes={description.header_bytes}."
        )


def _refuse_other_kind(content: Content, layout: Layout, framing: Framing) -> None:
    """compression=None asks for the bytes as they are, and header_bytes shows that the user knows the format."""
    kind = other_kinds.kind_of(content)
    if not framing.compression or (framing.header_bytes and (kind is None or kind.may_hold_records)):
        return
    otherwise = "If these bytes really are records, pass compression=None."
    if content.compression:
        otherwise = "If these bytes really are records, decompress the file and pass compression=None."
    other_kinds.refuse(content, "a file of fixed-length records", [file_types.IDX], otherwise)
    has_numbers = any(field.dtype.kind != "S" and field.dtype.itemsize > 1 for field in layout.fields)
    if has_numbers and file_types.is_plain_text(content.head) and content.head.count(b"\n") > 1:
        raise DataError(
            f"{content.path}: this is text, and the layout {layout} holds binary numbers. "
            f"Read it with tfload.from_text_lines. {otherwise}"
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
    return RecordFile(
        content.path,
        content.compression,
        content.size,
        *framed,
        is_joined=content.is_joined,
        status=content.status,
        state_bytes=content.state_bytes,
    )
