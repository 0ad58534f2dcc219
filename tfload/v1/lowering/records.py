"""What each of TF1's readers gives for a stream of file names, keys included."""

import dataclasses
import os

import tensorflow as tf

from tfload.engine import error_handling
from tfload.engine.budget import Budget
from tfload.engine.error_handling import Block
from tfload.errors import DataError
from tfload.runtime import dataset_ops
from tfload.runtime.memory import KIB, MIB
from tfload.sources.text import lines
from tfload.sources.tfrecord import format as tfrecords
from tfload.sources.tfrecord import framing
from tfload.v1.graph import plan
from tfload.v1.graph.names import FileNames
from tfload.v1.lowering import fixed_length, joined_gzip, sampling
from tfload.v1.lowering.stream import Opener, Stream

_BLOCK_BYTES, _MOST_ROWS = MIB, 2048
_TEXT_PIECE_BYTES, _MOST_FILES_AT_ONCE = 64 * KIB, 64
# Guesses for files that cannot be seen before the graph runs.
_UNSEEN_RECORD_BYTES, _UNSEEN_FILE_BYTES = 16 * KIB, MIB


@dataclasses.dataclass(frozen=True)
class _FileFormat:
    record_bytes: int
    blocks: Opener
    # The number in the first key. It then counts records, or bytes.
    first_key: int = 0
    counts_bytes: bool = False


def read(node: plan.Read, source: Stream, names: FileNames, budget: Budget) -> Stream:
    key_bytes = max(map(len, names.likely), default=100)
    if not node.reader.has_position:
        return _one_record_a_file(node, source, names, key_bytes)
    file_format = _FORMATS[node.reader.kind](node.reader, names, budget)
    if files_at_once := _small_files_at_once(node, source, names):
        blocks = _lines_of_small_files(source, files_at_once, node.reader.settings["skip_header_lines"])
    else:
        blocks = _keyed_blocks(node, source, file_format)
    if source.endless:
        blocks = _never_idle(blocks, names)
    loose_bytes = key_bytes + file_format.record_bytes
    if node.count is None:
        return dataclasses.replace(source.of(blocks, blocks=True), loose_bytes=loose_bytes, origin=0)
    return dataclasses.replace(source.of(blocks), loose_bytes=loose_bytes * node.count, origin=None, records=node.count)


def _one_record_a_file(node: plan.Read, source: Stream, names: FileNames, key_bytes: int) -> Stream:
    value_of, value_bytes = tf.identity, key_bytes
    if node.reader.kind == "WholeFile":
        value_of, value_bytes = tf.io.read_file, sampling.file_bytes(names.likely) or _UNSEEN_FILE_BYTES
    records = dataset_ops.apply(source.examples(), lambda name: (name, value_of(name)))
    if node.count is not None:
        return dataclasses.replace(source.of(records.batch(1)), loose_bytes=key_bytes + value_bytes, origin=None)
    return dataclasses.replace(source.of(records), loose_bytes=key_bytes + value_bytes, origin=0)


def _keyed_blocks(node: plan.Read, source: Stream, file_format: _FileFormat) -> tf.data.Dataset:
    """Blocks of (keys, records). In an endless stream, a file that has no record gives an empty block."""

    def with_keys(name: tf.Tensor, start: tf.Tensor, records: tf.Tensor) -> tuple[tf.Tensor, Block]:
        steps = tf.ones(tf.shape(records), tf.int64)
        if file_format.counts_bytes:
            steps = tf.cast(tf.strings.length(records), tf.int64) + framing.FRAME_BYTES
        places = start + tf.cumsum(steps, exclusive=True)
        return start + tf.reduce_sum(steps), (tf.strings.join([name, ":", tf.as_string(places)]), records)

    def open_file(name: tf.Tensor) -> tf.data.Dataset:
        first = tf.constant(file_format.first_key, tf.int64)
        blocks = dataset_ops.scan(file_format.blocks(name), first, lambda start, block: with_keys(name, start, block))
        if node.count is not None:
            blocks = dataset_ops.apply(dataset_ops.rebatch(blocks, node.count), dataset_ops.copied)
        blocks = dataset_ops.non_empty(blocks)
        if source.endless:
            blocks = blocks.concatenate(tf.data.Dataset.from_tensors((tf.constant([], tf.string),) * 2))
        return blocks

    return dataset_ops.flat_map(source.examples(), open_file)


def _lines_of_small_files(source: Stream, files_at_once: int, skipped: int) -> tf.data.Dataset:
    """Like `_keyed_blocks`, with one block for several files."""

    def split(names: tf.Tensor, texts: tf.Tensor) -> Block:
        records, places = lines.of_texts(texts)
        kept = tf.where(places[:, 1] >= skipped)[:, 0]
        files, numbers = tf.unstack(tf.gather(places, kept), 2, axis=1)
        return tf.strings.join([tf.gather(names, files), ":", tf.as_string(numbers + 1)]), tf.gather(records, kept)

    texts = dataset_ops.apply(source.examples(), lambda name: (name, tf.io.read_file(name)))
    return dataset_ops.apply(texts.batch(files_at_once), split)


def _small_files_at_once(node: plan.Read, source: Stream, names: FileNames) -> int:
    """How many of a text reader's files make one block. 0 unless all are known to be small."""
    is_plain = node.reader.kind == "TextLine" and node.count is None and not source.no_prefetch
    if not (is_plain and names.certain and all(map(os.path.isfile, names.likely))):
        return 0
    return min(_TEXT_PIECE_BYTES // (max(map(os.path.getsize, names.likely), default=0) + 1), _MOST_FILES_AT_ONCE)


def _never_idle(blocks: tf.data.Dataset, names: FileNames) -> tf.data.Dataset:
    """Fail where TF1 would read empty files for ever, deaf to Ctrl-C."""
    most = 3 * names.count + 1000 * (not names.certain)
    place = os.fsencode(next(iter(names.likely), "The file queue"))

    def count(idle: tf.Tensor, block: Block) -> tuple[tf.Tensor, Block]:
        idle = (idle + 1) * tf.cast(tf.equal(tf.size(block[0]), 0), tf.int32)
        text = ": there is no whole record in any of the producer's files. Check that the data was written."
        with tf.control_dependencies([error_handling.require(idle <= most, DataError, place, text)]):
            return tf.identity(idle), block

    return dataset_ops.non_empty(dataset_ops.scan(blocks, tf.constant(0), count))


def _block_rows(record_bytes: int, budget: Budget) -> int:
    budget.reserve(2 * tfrecords.BUFFER_BYTES, "reading the files")
    wanted = min(_MOST_ROWS, _BLOCK_BYTES // max(record_bytes, 1))
    return budget.take(wanted, 4 * (record_bytes + 256), "reading the files", "make the records smaller", share=8)


def _fixed_length(reader: plan.Reader, names: FileNames, budget: Budget) -> _FileFormat:
    return _FileFormat(reader.settings["record_bytes"], fixed_length.opener(reader.settings, names, budget))


def _text_lines(reader: plan.Reader, names: FileNames, budget: Budget) -> _FileFormat:
    line_bytes, skipped = (
        sampling.line_bytes(names.likely) or _UNSEEN_RECORD_BYTES,
        reader.settings["skip_header_lines"],
    )
    # Lines may be far shorter than the guess, and each is an object.
    piece_bytes = min(_block_rows(line_bytes, budget) * line_bytes, max(line_bytes, _TEXT_PIECE_BYTES))
    return _FileFormat(line_bytes, lambda name: lines.blocks(name, piece_bytes, skipped), first_key=skipped + 1)


def _tfrecords(reader: plan.Reader, names: FileNames, budget: Budget) -> _FileFormat:
    codec = reader.settings["compression_type"].decode()
    record_bytes = sampling.tfrecord_bytes(names.likely, codec) or _UNSEEN_RECORD_BYTES
    rows = _block_rows(record_bytes, budget)
    remedy = (
        f"The file is cut or corrupt, or is not a TFRecord file with {codec or 'no'} compression. "
        "Write it again, or give the reader the right options."
    )

    def blocks(name: tf.Tensor) -> tf.data.Dataset:
        return tfrecords.read_blocks(name, codec, rows, remedy)

    if codec == "GZIP":
        return _FileFormat(
            record_bytes, joined_gzip.opener(blocks, names.likely, names.certain, rows), counts_bytes=True
        )
    return _FileFormat(record_bytes, blocks, counts_bytes=True)


_FORMATS = {"FixedLengthRecord": _fixed_length, "TextLine": _text_lines, "TFRecord": _tfrecords}
