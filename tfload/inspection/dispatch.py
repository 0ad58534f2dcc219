"""Find out which kind of file this is, and hand it to the module that reads that kind."""

import dataclasses
import warnings

from tfload.errors import DataError, LayoutError
from tfload.inspection import archives, images, tables, text, unknown
from tfload.inspection.fixed_length import records
from tfload.inspection.pictures import Gallery
from tfload.inspection.report import FileReport
from tfload.inspection.request import InspectOptions
from tfload.inspection.tfrecord import tfrecords
from tfload.sources import compression, file_types, other_kinds
from tfload.sources.compression import HEAD_BYTES, Content
from tfload.sources.filesystem import storage
from tfload.sources.fixed_length import formats
from tfload.sources.fixed_length.layout import parse_layout
from tfload.sources.fixed_length.measuring import RecordFile
from tfload.sources.tfrecord import framing


@dataclasses.dataclass(frozen=True)
class Inspection:
    report: FileReport
    gallery: Gallery
    # If its records have a fixed length.
    file: RecordFile | None


def inspect(options: InspectOptions) -> Inspection:
    """Read a whole file and report on it. A fault in it is a finding; only one that cannot be opened is an error."""
    path = storage.urls.canonical(options.path)
    options = dataclasses.replace(options, path=path)
    with storage.reading(path):
        entry = storage.find(path)
    gallery = Gallery(options.wants_pictures)
    if entry and entry.is_folder:
        if options.layout is not None:
            raise DataError(f"{path}: this is a folder, and --layout is for a file. Name one file in it.")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow's, on odd metadata.
            return Inspection(images.read(options, gallery), gallery, None)
    stored = compression.peek(path, "")
    report = FileReport(path, stored.size, stored.size)
    file = None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.filterwarnings("always", category=UserWarning)
        try:
            file = _read(options, _content(options, report), report, gallery)
        except (DataError, LayoutError) as error:
            report.problem("unreadable", error)
    for warning in caught:
        report.advise("warning", warning.message)
    if report.has("damage") or not report.records:
        report.call = None
    return Inspection(report, gallery, file)


def _content(options: InspectOptions, report: FileReport) -> Content:
    """Like `compression.examine`, but keeping what comes before any damage."""
    content = compression.peek(options.path, compression.parse_compression(options.compression))
    if not content.compression:
        return content
    head, size = b"", 0
    try:
        for piece in compression.pieces(content.path, content.compression, known=content.status):
            head += piece[: HEAD_BYTES - len(head)]
            size += len(piece)
    except DataError as error:
        report.problem("damage", error)
    report.compression, report.bytes = content.compression.lower(), size
    return dataclasses.replace(content, size=size, head=head)


def _read(options: InspectOptions, content: Content, report: FileReport, gallery: Gallery) -> RecordFile | None:
    if options.layout is not None:
        layout = formats.Description("fixed-length", parse_layout(options.layout), options.header_bytes)
        return records.read(options, content, layout, report, gallery)
    description, is_tfrecord = formats.describe(content), framing.starts_with_record(content.head)
    # A checksum outweighs the few bytes by which IDX and CIFAR are known.
    if description and (description.format == "sidecar" or not is_tfrecord):
        return records.read(options, content, description, report, gallery)
    if not content.size:
        if not report.has("damage"):
            report.format, report.records = "empty", 0
            report.problem("empty", "the file is empty. Check that the data was written.")
    elif is_tfrecord:
        tfrecords.read(options, content, report, gallery)
    elif _read_container(options, content, report):
        pass
    elif kind := _other_kind(content):
        unknown.read(content, kind, report)
    elif text.is_text(content):
        text.read(options, content, report)
    elif ".tfrec" in storage.file_name(content.path).lower():
        tfrecords.read(options, content, report, gallery)
    else:
        unknown.read(content, None, report)
    return None


def _read_container(options: InspectOptions, content: Content, report: FileReport) -> bool:
    """Whether it is Parquet, or a local .npz or HDF5 file."""
    kind, is_local = file_types.identify(content.head), not storage.is_url(content.path)
    if content.compression:
        return False
    if kind is file_types.PARQUET:
        report.format, report.call = "parquet", tables.read(options, report)
        report.records = report.details.pop("rows", None)
        if report.call is None:
            report.problem("unreadable", "it cannot be loaded as it is.")
    elif kind is file_types.HDF5 and is_local:
        archives.read_hdf5(report)
    elif kind is file_types.ZIP and is_local and archives.is_npz(content.path):
        archives.read_npz(report)
    else:
        return False
    return True


def _other_kind(content: Content) -> file_types.Kind | None:
    kind = other_kinds.kind_of(content)
    is_page = kind is file_types.HTML and file_types.is_named_as_page(compression.plain_name(content.path))
    if is_page or kind is file_types.IDX:
        return None
    return kind
