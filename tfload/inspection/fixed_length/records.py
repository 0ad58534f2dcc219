"""Files of fixed-length records."""

import contextlib
import dataclasses
import shlex

import numpy as np

from tfload.errors import DataError, LayoutError
from tfload.inspection.fixed_length.columns import Column
from tfload.inspection.pictures import MOST_PICTURES, Gallery
from tfload.inspection.report import FIRST_RECORDS, FileReport
from tfload.inspection.request import InspectOptions
from tfload.inspection.values import Range, glimpse
from tfload.runtime.memory import MIB
from tfload.sources import file_types, other_kinds
from tfload.sources.compression import Content, parse_compression
from tfload.sources.fixed_length import formats, ranges
from tfload.sources.fixed_length.formats import Description
from tfload.sources.fixed_length.layout import parse_layout
from tfload.sources.fixed_length.measuring import RecordFile, local_copy

BLOCK_BYTES = 2 * MIB
MOST_RECORD_BYTES = 64 * MIB


def read(
    request: InspectOptions, content: Content, found: Description, report: FileReport, gallery: Gallery
) -> RecordFile:
    layout, record = found.layout, found.layout.record_bytes
    body = max(0, content.size - found.header_bytes - request.footer_bytes)
    count = body // record if found.records is None else min(body // record, found.records)
    file = RecordFile(
        content.path, content.compression, content.size, layout, found.header_bytes, record, count, found.by_column
    )
    file = dataclasses.replace(file, status=content.status)
    if file.by_column and file.is_sequential:
        file = dataclasses.replace(file, local_copy=local_copy(content))
    report.format, report.records, report.leftover_bytes = found.format, count, body - count * record
    report.details = {"record_bytes": record, "header_bytes": found.header_bytes, "footer_bytes": request.footer_bytes}
    if not report.has("damage"):
        _check_size(request, content, found, report)
    if request.layout is not None and not request.header_bytes:
        _check_own_format(request, content, report)
    if record > MOST_RECORD_BYTES:
        report.advise("not-read", f"the values are not examined, since a record has over {MOST_RECORD_BYTES:,} bytes.")
    elif count and not (found.by_column and count != found.records):
        columns = [Column(field, layout, count) for field in layout.fields]
        # Wrongly ordered bytes hold signalling NaNs.
        with np.errstate(all="ignore"):
            _scan(request, file, columns, report, gallery)
            _check_byte_order(request, file, columns, report)
        for column in columns:
            column.tell(report)
    if not report.has("own-format"):
        report.call = request.call(
            "from_fixed_records",
            *([] if request.layout is None else [repr(request.layout)]),
            header_bytes=request.header_bytes,
            footer_bytes=request.footer_bytes,
            tail="drop" if report.leftover_bytes else None,
            shuffle=report.has("sorted-labels"),
        )
    return file


def _check_size(request: InspectOptions, content: Content, found: Description, report: FileReport) -> None:
    record, left, outside = found.layout.record_bytes, report.leftover_bytes, found.header_bytes + request.footer_bytes
    if found.size is not None and found.size != content.size:
        how = f"is cut off at byte {content.size:,}" if content.size < found.size else f"goes on to {content.size:,}"
        report.problem(
            "damage",
            f"its {found.format} header describes {found.records:,} records, which end at byte {found.size:,}, but "
            f"the file {how}. Fetch or write it again, or if it is not {found.format} at all, give --layout.",
        )
    elif content.size < outside:
        report.problem(
            "empty",
            f"{content.size:,} bytes is less than the header and footer ({outside:,} bytes). "
            "Check --header-bytes and --footer-bytes, and whether the file is cut off.",
        )
    elif left:
        header = f"If the file has a header, pass --header-bytes {found.header_bytes + left}; to"
        report.problem(
            "leftover",
            f"{content.size - outside:,} bytes is not a whole number of {record:,}-byte records ({left:,} left over, "
            f"from byte {content.size - request.footer_bytes - left:,}). "
            f'{"To" if request.layout is None else header} ignore a cut last record, load it with tail="drop".',
        )
    elif not report.records:
        report.problem("empty", "there are no records in it. Check that the data was written.")


def _check_own_format(request: InspectOptions, content: Content, report: FileReport) -> None:
    found, kind = formats.proven_by_header(content), other_kinds.kind_of(content)
    if found or kind is file_types.TFRECORD:
        name = found.format if found else "TFRecord"
        report.problem("own-format", f"this file is {name}, and its header is read as records. Leave out --layout.")
    elif kind and kind is not file_types.IDX and parse_compression(request.compression):
        report.problem(
            "own-format",
            f"this is {kind.name}. {kind.remedy} If these bytes really are records, pass --compression none.",
        )


def _scan(
    request: InspectOptions, file: RecordFile, columns: list[Column], report: FileReport, gallery: Gallery
) -> None:
    # From all over the file, so that sorted data shows every class.
    pictured = np.unique(np.linspace(0, file.count - 1, MOST_PICTURES if gallery.wanted else 0).astype(np.int64))
    label = min((one for one in columns if one.is_label), key=lambda one: one.field.name != "label", default=None)
    done = 0
    try:
        for rows in ranges.blocks(file, max(1, BLOCK_BYTES // file.hop_bytes)):
            _check_markers(file, rows, done)
            values = {column: column.values(rows) for column in columns}
            for column in columns:
                column.add(values[column])
            for row in range(min(len(rows), FIRST_RECORDS - done)):
                report.first_records.append({one.field.name: glimpse(values[one][row]) for one in columns})
            for row in pictured[(pictured >= done) & (pictured < done + len(rows))] - done:
                caption = glimpse(label.classes(values[label][row : row + 1]))[0] if label else None
                for column in columns:
                    gallery.add_array(column.field.name, values[column][row], column.shape, done + row, caption)
            done += len(rows)
            request.progress("Reading", done * file.hop_bytes, file.count * file.hop_bytes)
    except DataError as error:
        report.problem("damage", error)
        report.details["records_examined"] = done


def _check_markers(file: RecordFile, rows: ranges.Rows, done: int) -> None:
    marker = np.frombuffer(file.layout.marker, np.uint8)
    if marker.size and (wrong := (rows[:, : marker.size] != marker).any(1)).any():
        offset = file.header_bytes + (done + int(wrong.argmax())) * file.hop_bytes
        raise DataError(f"the vector at byte {offset:,} is not as long as the first. Pad them to one length.")


def _check_byte_order(request: InspectOptions, file: RecordFile, columns: list[Column], report: FileReport) -> None:
    samples = {one.field: sample for one in columns if (sample := one.reversed_sample()) is not None}
    if not samples:
        return
    fields = [
        dataclasses.replace(field, dtype=np.dtype(field.dtype.newbyteorder().str)) if field in samples else field
        for field in file.layout.fields
    ]
    mended, remedy = dataclasses.replace(file.layout, fields=tuple(fields)), "Write the file again in the other order."
    # Text cannot say padding, or every name.
    with contextlib.suppress(LayoutError):
        if parse_layout(str(mended)) == mended and not file.by_column:
            framing = {"--header-bytes": file.header_bytes, "--footer-bytes": request.footer_bytes}
            flags = "".join(f" {flag} {count}" for flag, count in framing.items() if count)
            remedy = f"Try --layout {shlex.quote(str(mended))}{flags}"
    for field, sample in samples.items():
        seen = Range()
        seen.add(sample)
        report.problem(
            "byte-order",
            f"the byte order of {field.name!r} is probably wrong. Read as {'big' if field.dtype.isnative else 'little'}"
            f"-endian, a sample of it runs from {seen.low:.6g} to {seen.high:.6g}. {remedy}",
        )
