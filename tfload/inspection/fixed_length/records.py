"""Files of fixed-length records."""

import contextlib
import dataclasses
import shlex

import numpy as np

from tfload import progress
from tfload.errors import DataError, LayoutError
from tfload.inspection.fixed_length.columns import FieldScan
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
    options: InspectOptions, content: Content, description: Description, report: FileReport, gallery: Gallery
) -> RecordFile:
    layout, header_bytes, record = description.layout, description.header_bytes, description.layout.record_bytes
    body = max(0, content.size - header_bytes - options.footer_bytes)
    count = body // record
    if description.records is not None:
        count = min(count, description.records)
    file = RecordFile(content.path, content.compression, content.size, layout, header_bytes, record, count)
    file = dataclasses.replace(file, by_column=description.by_column, status=content.status)
    if file.by_column and file.is_sequential:
        file = dataclasses.replace(file, local_copy=local_copy(content))
    report.format, report.records, report.leftover_bytes = description.format, count, body - count * record
    report.details = {"record_bytes": record, "header_bytes": header_bytes, "footer_bytes": options.footer_bytes}
    if not report.has("damage"):
        _check_size(options, content, description, report)
    if options.layout is not None and not options.header_bytes:
        _check_own_format(options, content, report)
    if record > MOST_RECORD_BYTES:
        report.advise("not-read", f"the values are not examined, since a record has over {MOST_RECORD_BYTES:,} bytes.")
    elif count and not (description.by_column and count != description.records):
        columns = [FieldScan(field, layout, count) for field in layout.fields]
        # Wrongly ordered bytes hold signalling NaNs.
        with np.errstate(all="ignore"):
            _scan(file, columns, report, gallery)
            _check_byte_order(options, file, columns, report)
        for column in columns:
            column.add_to(report)
    if not report.has("own-format"):
        report.call = options.call(
            "from_fixed_records",
            *([] if options.layout is None else [repr(options.layout)]),
            header_bytes=options.header_bytes,
            footer_bytes=options.footer_bytes,
            tail="drop" if report.leftover_bytes else None,
            shuffle=report.has("sorted-labels"),
        )
    return file


def _check_size(options: InspectOptions, content: Content, description: Description, report: FileReport) -> None:
    record, left = description.layout.record_bytes, report.leftover_bytes
    outside = description.header_bytes + options.footer_bytes
    if description.size is not None and description.size != content.size:
        ending = "is cut off at byte" if content.size < description.size else "goes on to"
        report.problem(
            "damage",
            f"its {description.format} header describes {description.records:,} records, which end at byte "
            f"{description.size:,}, but the file {ending} {content.size:,}. Fetch or write it again, or if it is not "
            f"{description.format} at all, give --layout.",
        )
    elif content.size < outside:
        report.problem(
            "empty",
            f"{content.size:,} bytes is less than the header and footer ({outside:,} bytes). "
            "Check --header-bytes and --footer-bytes, and whether the file is cut off.",
        )
    elif left:
        remedy = "To"
        if options.layout is not None:
            remedy = f"If the file has a header, pass --header-bytes {description.header_bytes + left}; to"
        report.problem(
            "leftover",
            f"{content.size - outside:,} bytes is not a whole number of {record:,}-byte records ({left:,} left over, "
            f"from byte {content.size - options.footer_bytes - left:,}). "
            f'{remedy} ignore a cut last record, load it with tail="drop".',
        )
    elif not report.records:
        report.problem("empty", "there are no records in it. Check that the data was written.")


def _check_own_format(options: InspectOptions, content: Content, report: FileReport) -> None:
    description, kind = formats.proven_by_header(content), other_kinds.kind_of(content)
    if description or kind is file_types.TFRECORD:
        name = description.format if description else "TFRecord"
        report.problem("own-format", f"this file is {name}, and its header is read as records. Leave out --layout.")
    elif kind and kind is not file_types.IDX and parse_compression(options.compression):
        report.problem(
            "own-format",
            f"this is {kind.name}. {kind.remedy} If these bytes really are records, pass --compression none.",
        )


def _scan(file: RecordFile, columns: list[FieldScan], report: FileReport, gallery: Gallery) -> None:
    # From all over the file, so that sorted data shows every class.
    picture_count = MOST_PICTURES if gallery.wanted else 0
    pictured = np.unique(np.linspace(0, file.count - 1, picture_count).astype(np.int64))
    labels = [column for column in columns if column.is_label]
    label = min(labels, key=lambda column: column.field.name != "label", default=None)
    done = 0
    try:
        for rows in ranges.blocks(file, max(1, BLOCK_BYTES // file.hop_bytes)):
            _check_markers(file, rows, done)
            values = {column: column.values(rows) for column in columns}
            for column in columns:
                column.add(values[column])
            for row in range(min(len(rows), FIRST_RECORDS - done)):
                report.first_records.append({column.field.name: glimpse(values[column][row]) for column in columns})
            for row in pictured[(pictured >= done) & (pictured < done + len(rows))] - done:
                caption = glimpse(label.classes(values[label][row : row + 1]))[0] if label else None
                for column in columns:
                    gallery.add_array(column.field.name, values[column][row], column.shape, done + row, caption)
            done += len(rows)
            if file.by_column:  # Any other file reports its progress as it is read.
                progress.report("Reading the records", done, file.count)
    except DataError as error:
        report.problem("damage", error)
        report.details["records_examined"] = done


def _check_markers(file: RecordFile, rows: ranges.Rows, done: int) -> None:
    marker = np.frombuffer(file.layout.marker, np.uint8)
    if marker.size and (wrong := (rows[:, : marker.size] != marker).any(1)).any():
        offset = file.header_bytes + (done + int(wrong.argmax())) * file.hop_bytes
        raise DataError(f"the vector at byte {offset:,} is not as long as the first. Pad them to one length.")


def _check_byte_order(options: InspectOptions, file: RecordFile, columns: list[FieldScan], report: FileReport) -> None:
    samples = {column.field: sample for column in columns if (sample := column.reversed_sample()) is not None}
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
            framing = {"--header-bytes": file.header_bytes, "--footer-bytes": options.footer_bytes}
            flags = "".join(f" {flag} {count}" for flag, count in framing.items() if count)
            remedy = f"Try --layout {shlex.quote(str(mended))}{flags}"
    for field, sample in samples.items():
        seen = Range()
        seen.add(sample)
        order = "big" if field.dtype.isnative else "little"
        report.problem(
            "byte-order",
            f"the byte order of {field.name!r} is probably wrong. Read as {order}-endian, "
            f"a sample of it runs from {seen.low:.6g} to {seen.high:.6g}. {remedy}",
        )
