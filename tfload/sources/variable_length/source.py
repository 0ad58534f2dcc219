"""Look at a format's files, and choose between an index and a stream."""

import dataclasses
import itertools

from tfload.engine.map.skip_counter import SkipCounter
from tfload.engine.options import Options
from tfload.engine.source import Source
from tfload.errors import DataError
from tfload.runtime.memory import GIB, KIB, budget_bytes
from tfload.sources import compression
from tfload.sources.compression import Content
from tfload.sources.filesystem import checking, storage
from tfload.sources.variable_length.files import RecordFiles
from tfload.sources.variable_length.format import RecordFormat
from tfload.sources.variable_length.indexed import ENTRY, can_read_in_place
from tfload.sources.variable_length.records import LengthHistogram
from tfload.sources.variable_length.streamed import StreamedRecords, can_use_ops, estimate_counts

# Data up to this size is read at the call, in some ten seconds at most. A compressed byte counts as several.
MOST_SCANNED_BYTES, MOST_SCANNED_RECORDS = 4 * GIB, 50_000_000
_SCAN_COST = {"": 1, "GZIP": 8, "ZLIB": 8, "ZSTD": 8, "XZ": 100, "BZ2": 100}
_SAMPLED_FILES = 4


def open_source(record_format: RecordFormat, paths: list[str], options: Options) -> Source:
    def look(path: str) -> Content:
        file = record_format.look(path)
        # All of each head would add up, over thousands of files.
        return dataclasses.replace(file, head=file.head[: 4 * KIB])

    looks = checking.sound(look, paths, options.skips_errors)
    contents = [looks[path] for path in paths if path in looks and looks[path].head]
    if not contents:
        raise DataError(f"{next(iter(looks))}: it is empty, as are any others. Check that the data was written.")
    skipped = SkipCounter() if options.skips_errors else None
    files = RecordFiles(record_format, contents, budget_bytes(options.memory_budget), skipped, options.repeat != 1)
    samples = list(map(files.first_records, _spread(contents)))
    if (
        not skipped
        and not any(samples)
        and not any(len(block.starts) for file in contents for block in files.scan(file))
    ):
        raise DataError(
            f"{contents[0].path}: there is no {record_format.unit} to load in it or in any other file. "
            "Check the files, and any skip_header_lines=."
        )
    records = sum(estimate_counts(files, samples))
    is_quick = records <= MOST_SCANNED_RECORDS and _scan_cost(contents) <= MOST_SCANNED_BYTES
    has_room = options.cache or records * ENTRY.itemsize <= files.budget_bytes // 4
    if is_quick and has_room and all(can_read_in_place(files, file) for file in contents):
        indexed = StreamedRecords(files, samples).indexed(options.cache_folder)
        assert indexed is not None
        return indexed
    # Under on_error="skip", each pass of a stream may leave out other records.
    source = _streamed(files, samples, is_counted=is_quick and not skipped)
    source.may_deal_files = not is_quick
    return source


def _spread(contents: list[Content]) -> list[Content]:
    return contents[:: -(-len(contents) // _SAMPLED_FILES)]


def _scan_cost(contents: list[Content]) -> float:
    if any(storage.is_remote(file.path) for file in contents):
        return float("inf")
    return sum(file.size * _SCAN_COST[file.compression] for file in contents)


def _streamed(files: RecordFiles, samples: list[list[bytes]], is_counted: bool) -> StreamedRecords:
    """TensorFlow's ops can end a damaged stream in silence, so they need its size, which takes inflating it."""
    uses_ops = can_use_ops(files)

    def measure(_: str, file: Content) -> tuple[Content, LengthHistogram]:
        if is_counted or (uses_ops and file.compression):
            return _scanned(files, file)
        return file, LengthHistogram()

    contents, histograms = zip(*checking.in_parallel(measure, files.paths, files.contents), strict=True)
    files, lengths = dataclasses.replace(files, contents=list(contents)), LengthHistogram()
    for histogram in histograms:
        lengths.merge(histogram)
    if is_counted:
        return StreamedRecords(files, samples, [histogram.count for histogram in histograms], lengths)
    stretches = [lengths.bound(files.budget_bytes // 64)[0]]
    if uses_ops:
        stretches += [files.format.longest_stretch(file) for file in _spread(files.contents) if not file.compression]
    return StreamedRecords(files, samples, longest_stretch=max(stretches))


def _scanned(files: RecordFiles, file: Content) -> tuple[Content, LengthHistogram]:
    sizes, joins, lengths = [], itertools.count(), LengthHistogram()

    def counted(piece: bytes) -> bytes:
        sizes.append(len(piece))
        return piece

    for block in files.scan(
        file, map(counted, compression.pieces(file.path, file.compression, joins.__next__, file.status))
    ):
        lengths.add(block.lengths)
    return dataclasses.replace(file, size=sum(sizes), is_joined=next(joins) > 0, is_measured=True), lengths
