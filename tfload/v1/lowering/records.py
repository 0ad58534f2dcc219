"""What each of TF1's readers gives for a stream of file names, keys included."""

import dataclasses
import os
from collections.abc import Callable

import tensorflow as tf

from tfload.engine import checks
from tfload.engine.budget import Budget
from tfload.engine.read import order
from tfload.errors import DataError
from tfload.runtime import dataset_ops
from tfload.runtime.memory import KIB, MIB
from tfload.sources.text import lines
from tfload.sources.tfrecord import framing
from tfload.v1.graph import fallback, plan
from tfload.v1.graph.names import Names
from tfload.v1.lowering import fixed_length, joined_gzip, sampling
from tfload.v1.lowering.fixed_length import Opener
from tfload.v1.lowering.stream import Stream

_BLOCK_BYTES, _BUFFER_BYTES, _MOST_ROWS = MIB, 256 * KIB, 2048
_TEXT_PIECE_BYTES = 64 * KIB
# Guesses for files that cannot be seen before the graph runs.
_UNSEEN_RECORD_BYTES, _UNSEEN_FILE_BYTES = 16 * KIB, MIB


def read(node: plan.Records, source: Stream, names: Names, budget: Budget) -> Stream:
    files = source.examples()
    key_bytes = max(map(len, names.likely), default=100)
    if not node.reader.has_position:
        whole = node.reader.kind == "WholeFile"
        size = (sampling.file_bytes(names.likely) or _UNSEEN_FILE_BYTES) if whole else key_bytes
        records = dataset_ops.apply(files, lambda name: (name, tf.io.read_file(name) if whole else name))
        records = records if node.count is None else records.batch(1)
        return dataclasses.replace(
            source.of(records), loose_bytes=key_bytes + size, origin=0 if node.count is None else None
        )
    size, first, values = _KINDS[node.reader.kind](node.reader, names, budget)
    by_offset = node.reader.kind == "TFRecord"

    def open_file(name: tf.Tensor) -> tf.data.Dataset:
        def keyed(start: tf.Tensor, block: tf.Tensor) -> tuple[tf.Tensor, tuple[tf.Tensor, tf.Tensor]]:
            steps = tf.cast(
                tf.strings.length(block) + framing.FRAME_BYTES if by_offset else tf.ones(tf.shape(block)), tf.int64
            )
            places = start + tf.cumsum(steps, exclusive=True)
            return start + tf.reduce_sum(steps), (tf.strings.join([name, ":", tf.as_string(places)]), block)

        blocks = dataset_ops.scan(values(name), tf.constant(first, tf.int64), keyed)
        blocks = blocks if node.count is None else dataset_ops.apply(dataset_ops.rebatch(blocks, node.count), _own)
        ending = tf.data.Dataset.from_tensors((tf.constant([], tf.string),) * 2)
        return blocks.concatenate(ending) if source.endless else blocks

    blocks = dataset_ops.flat_map(files, open_file)
    if source.endless:
        blocks = _never_idle(blocks, names)
    if node.count is None:
        return dataclasses.replace(source.of(blocks, blocks=True), loose_bytes=key_bytes + size, origin=0)
    loose_bytes = (key_bytes + size) * node.count
    return dataclasses.replace(source.of(blocks), loose_bytes=loose_bytes, origin=None, records=node.count)


def _own(*block: tf.Tensor) -> tuple[tf.Tensor, ...]:
    return tuple(dataset_ops.copied(*block))


def _never_idle(blocks: tf.data.Dataset, names: Names) -> tf.data.Dataset:
    """Fail where TF1 would read empty files for ever, deaf to Ctrl-C. An empty block marks the end of a file."""
    most = 3 * len(names.likely) + (0 if names.certain else 1000)
    place = os.fsencode(names.likely[0]) if names.likely else b"The file queue"

    def count(idle: tf.Tensor, block: tuple[tf.Tensor, ...]) -> tuple[tf.Tensor, tuple[tf.Tensor, ...]]:
        idle = (idle + 1) * tf.cast(tf.equal(tf.size(block[0]), 0), tf.int32)
        text = ": there is no whole record in any of the producer's files. Check that the data was written."
        with tf.control_dependencies([checks.require(idle <= most, DataError, place, text)]):
            return tf.identity(idle), block

    return dataset_ops.keep(dataset_ops.scan(blocks, tf.constant(0), count), lambda keys, _: tf.size(keys) > 0)


def _rows(size: int, budget: Budget) -> int:
    each = 4 * (size + 256)
    rows = budget.affordable(min(_MOST_ROWS, _BLOCK_BYTES // max(size, 1)), each, share=8)
    budget.reserve(2 * _BUFFER_BYTES + rows * each, "reading the files", "make the records smaller")
    return rows


def _strings(variant: tf.Tensor) -> tf.data.Dataset:
    return tf.data.experimental.from_variant(variant, tf.TensorSpec([], tf.string))


def _fixed_length(reader: plan.Reader, names: Names, budget: Budget) -> tuple[int, int, Opener]:
    return reader.settings["record_bytes"], 0, fixed_length.opener(reader.settings, names, budget)


def _text_lines(reader: plan.Reader, names: Names, budget: Budget) -> tuple[int, int, Opener]:
    size, skipped = sampling.line_bytes(names.likely) or _UNSEEN_RECORD_BYTES, reader.settings["skip_header_lines"]
    # Lines may be far shorter than the guess, and each is an object.
    piece = min(_rows(size, budget) * size, max(size, _TEXT_PIECE_BYTES))
    return size, skipped + 1, lambda name: lines.blocks(name, piece, skipped)


def _tfrecords(reader: plan.Reader, names: Names, budget: Budget) -> tuple[int, int, Opener]:
    compression = reader.settings["compression_type"].decode()
    with fallback.without_deprecation_notices():
        size = sampling.tfrecord_bytes(names.likely, compression) or _UNSEEN_RECORD_BYTES
    rows = _rows(size, budget)
    cause = (
        ". The file is cut or corrupt, or is not a TFRecord file with "
        f"{compression or 'no'} compression. Write it again, or give the reader the right options."
    )

    def values(name: tf.Tensor) -> tf.data.Dataset:
        def verify(number: tf.Tensor, arrival: tuple[tf.Tensor, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
            text = (name, ": data loss after record ", tf.as_string(number * rows), cause)
            with tf.control_dependencies([checks.require(tf.equal(number, arrival[0]), DataError, *text)]):
                return number + 1, tf.identity(arrival[1])

        records = tf.raw_ops.TFRecordDataset(filenames=name, compression_type=compression, buffer_size=_BUFFER_BYTES)
        blocks = _strings(records).batch(rows).concatenate(tf.data.Dataset.from_tensors(tf.constant([], tf.string)))
        # TensorFlow's error does not name the file. So it is dropped, and the gap that it leaves is raised.
        checked = dataset_ops.scan(
            tf.data.Dataset.zip(order.counting(), blocks).ignore_errors(), tf.constant(0, tf.int64), verify
        )
        return checks.opened(name).batch(1).skip(1).concatenate(checked)

    if compression == "GZIP":
        return size, 0, joined_gzip.opener(values, names.likely, names.certain, rows)
    return size, 0, values


# For each kind: the size of a record, the number in the first key, and the way from a name to blocks of records.
_KINDS: dict[str, Callable[[plan.Reader, Names, Budget], tuple[int, int, Opener]]] = {
    "FixedLengthRecord": _fixed_length,
    "TextLine": _text_lines,
    "TFRecord": _tfrecords,
}
