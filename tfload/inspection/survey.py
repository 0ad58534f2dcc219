"""Find out which kind of file this is, and hand it to the module that reads that kind."""

import dataclasses
import os
import warnings

from tfload.errors import DataError, LayoutError
from tfload.files import compression, formats, tfrecord
from tfload.files.compression import HEAD_BYTES, Content
from tfload.files.layout import parse_layout
from tfload.files.measuring import RecordFile
from tfload.inspection import fixed, text, tfrecords, unknown
from tfload.inspection.pictures import Gallery
from tfload.inspection.report import Report
from tfload.inspection.request import Request


@dataclasses.dataclass(frozen=True)
class Inspection:
    report: Report
    gallery: Gallery
    # If its records have a fixed length.
    file: RecordFile | None


def inspect(request: Request) -> Inspection:
    """A fault in the file is a finding. Only a file that cannot be opened is a `tfload.Error`."""
    path = request.path
    if os.path.exists(path) and not os.path.isfile(path):
        folder = os.path.isdir(path)
        raise DataError(
            f"{path}: "
            + ("this is a folder. Name one file in it." if folder else "not a regular file. Save it to one.")
        )
    stored = compression.peek(path, "")
    report, gallery, file = Report(path, stored.size, stored.size), Gallery(request.wants_pictures), None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.filterwarnings("always", category=UserWarning)
        try:
            file = _read(request, _content(request, report), report, gallery)
        except (DataError, LayoutError) as error:
            report.problem("unreadable", error)
    for warning in caught:
        report.advise("warning", warning.message)
    if report.has("damage") or not report.records:
        report.call = None
    return Inspection(report, gallery, file)


def _content(request: Request, report: Report) -> Content:
    """Like `compression.examine`, but with progress, and keeping what comes before any damage."""

    def fits(stored: Content) -> bool:
        body = stored.size - request.header_bytes - request.footer_bytes
        return request.layout is not None and body >= 0 and body % parse_layout(request.layout).record_bytes == 0

    content = compression.peek(request.path, compression.parse_compression(request.compression), fits)
    if not content.compression:
        return content
    head, size = b"", 0
    try:
        for piece in compression.pieces(content.path, content.compression):
            head += piece[: HEAD_BYTES - len(head)]
            size += len(piece)
            request.progress("Inflating", size, None)
    except DataError as error:
        report.problem("damage", error)
    report.compression, report.bytes = content.compression.lower(), size
    return dataclasses.replace(content, size=size, head=head)


def _read(request: Request, content: Content, report: Report, gallery: Gallery) -> RecordFile | None:
    if request.layout is not None:
        given = formats.Description("fixed-length", parse_layout(request.layout), request.header_bytes)
        return fixed.read(request, content, given, report, gallery)
    found, is_tfrecord = formats.describe(content), tfrecord.starts_with_record(content.head)
    # A checksum outweighs the few bytes by which IDX and CIFAR are known.
    if found and (found.format == "sidecar" or not is_tfrecord):
        return fixed.read(request, content, found, report, gallery)
    if not content.size:
        if not report.has("damage"):
            report.format, report.records = "empty", 0
            report.problem("empty", "the file is empty. Check that the data was written.")
    elif is_tfrecord:
        tfrecords.read(request, content, report, gallery)
    elif text.is_text(content):
        text.read(request, content, report)
    elif ".tfrec" in os.path.basename(content.path).lower():
        tfrecords.read(request, content, report, gallery)
    else:
        unknown.read(content, report)
    return None
