"""TFRecord files."""

from typing import Any

from tfload.errors import DataError
from tfload.inspection import labels
from tfload.inspection.pictures import MOST_PICTURES, Gallery
from tfload.inspection.report import FIRST_RECORDS, FileReport
from tfload.inspection.request import InspectOptions
from tfload.inspection.tfrecord import example_proto
from tfload.inspection.tfrecord.features import MOST_FEATURES, Features, name_of
from tfload.inspection.values import Range, glimpse
from tfload.sources.compression import Content, pieces
from tfload.sources.tfrecord import framing

_NAMED_FAULTS = 5


def read(options: InspectOptions, content: Content, report: FileReport, gallery: Gallery) -> None:
    features, sizes = Features(), Range()
    count = corrupt = end = sequences = 0

    def on_corrupt(error: DataError) -> None:
        nonlocal corrupt
        corrupt += 1
        if corrupt <= _NAMED_FAULTS:
            report.problem("damage", error)

    stream = pieces(content.path, content.compression, known=content.status)
    try:
        for offset, record in framing.records(content.path, stream, on_corrupt):
            size = len(record)
            example, has_lists = example_proto.decode(record) or (None, False)
            sizes.include(size, size)
            if example is None:
                example = {b"record": ("bytes", [record])}
            else:
                features.add(example)
            if count < MOST_PICTURES:
                _show(example, count, report, gallery)
            count += 1
            sequences += has_lists
            end = offset + size + framing.FRAME_BYTES
        end = content.size
    except DataError as error:
        report.problem("damage", error)
    report.format, report.records, report.leftover_bytes = "TFRecord", count, content.size - end
    report.details = {"checksums_passed": count, "checksums_failed": corrupt, "examples": features.examples}
    parser, varies = "", False
    if features.examples == count:
        parser, varies = features.parser()
    else:
        sizes.add_to(report, "record", "bytes", ())
    features.add_to(report)
    if 0 < features.examples < count:
        report.advise(
            "not-examples",
            f"only {features.examples:,} of {count:,} records are tf.train.Example, so the call gives raw records.",
        )
    if sequences:
        report.advise(
            "not-read",
            f"{sequences:,} records look like tf.train.SequenceExample, and only their context is examined. "
            "For their feature lists, use tf.io.parse_single_sequence_example.",
        )
    arguments = ["parse"] if parser else []
    report.call = parser + options.call("from_tfrecords", *arguments, pad=varies, shuffle=report.has("sorted-labels"))


def _show(example: dict[bytes, tuple[str, Any]], number: int, report: FileReport, gallery: Gallery) -> None:
    """Add one of the first records to the report and the gallery."""
    features = {name_of(key): example[key] for key in sorted(example)[:MOST_FEATURES]}
    if number < FIRST_RECORDS:
        report.first_records.append({name: glimpse(values) for name, (_, values) in features.items()})
    captions = (
        glimpse(values)[0] for name, (_, values) in features.items() if labels.is_label(name) and len(values) == 1
    )
    caption = next(captions, None)
    for name, (kind, values) in features.items():
        if kind != "bytes":
            gallery.add_array(name, values, (len(values),), number, caption)
        elif len(values) == 1:
            gallery.add_bytes(name, values[0], number, caption)
