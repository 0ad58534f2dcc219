"""The TFRecord format, and reading it with TensorFlow's op."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from tfload.engine import error_handling
from tfload.errors import DataError
from tfload.runtime import dataset_ops
from tfload.runtime.memory import KIB, MIB
from tfload.sources import compression, other_kinds
from tfload.sources.compression import Content
from tfload.sources.filesystem import storage
from tfload.sources.tfrecord import framing
from tfload.sources.variable_length.format import OnCorrupt, RecordFormat
from tfload.sources.variable_length.records import MOST_RECORD_BYTES, RecordBlock, too_large

BUFFER_BYTES = 256 * KIB
_SAMPLED_PLACES, _SAMPLED_BYTES = 8, 64 * KIB


@dataclasses.dataclass(frozen=True)
class TFRecordFormat(RecordFormat):
    name = "TFRecords"
    frame_bytes, reads_by_count = framing.FRAME_BYTES, True

    def look(self, path: str) -> Content:
        # A record's length may look like the start of a compressed stream, but then its checksum follows.
        file = compression.peek(path, "")
        if not framing.starts_with_record(file.head):
            file = compression.with_inflated_head(compression.recognised(file))
        if file.head and not framing.starts_with_record(file.head):
            other_kinds.refuse(file, "a TFRecord file")
            raise DataError(
                f"{path}: this is not a TFRecord file, or it is damaged at byte 0. Name only TFRecord files, as with "
                "a glob. `tfload inspect` shows what a file is."
            )
        # TensorFlow would make room for it before it found that the file is shorter.
        if (length := int.from_bytes(file.head[:8], "little")) > MOST_RECORD_BYTES:
            raise too_large(path, f"the record at byte 0 claims {length:,} bytes", MOST_RECORD_BYTES)
        return file

    def scan(
        self, file: Content, pieces: Iterable[bytes], most_bytes: int, on_corrupt: OnCorrupt
    ) -> Iterator[RecordBlock]:
        return framing.blocks(file.path, pieces, on_corrupt, most_bytes)

    def ops_reader(self, files: Sequence[Content]) -> Callable[[tf.Tensor, tf.Tensor, int], tf.data.Dataset]:
        names = np.array([(os.fsencode(file.path), file.compression.encode()) for file in files], object)
        sizes = np.array([file.size for file in files], np.int64)
        remedy = "The file is cut or corrupt, or has changed since the dataset was made. Fetch or write it again."

        def read(file: tf.Tensor, rows: tf.Tensor, _: int) -> tf.data.Dataset:
            name, codec = tf.unstack(tf.gather(names, file))
            return read_blocks(name, codec, rows, remedy, tf.gather(sizes, file))

        return read

    def longest_stretch(self, file: Content) -> int:
        means = [0]
        with storage.reading(file.path), storage.open_file(file.path, file.status) as stream:
            for place in range(_SAMPLED_PLACES):
                start = file.size * place // _SAMPLED_PLACES
                for size in (_SAMPLED_BYTES, 4 * MIB):
                    stream.seek(start)
                    piece = stream.read(size)
                    if lengths := framing.lengths_within(piece):
                        break
                means.append(min(sum(lengths) // len(lengths), file.size) if lengths else len(piece))
        return max(means)


def read_blocks(
    name: tf.Tensor, codec: tf.Tensor | str, rows: tf.Tensor | int, remedy: str, size: tf.Tensor | None = None
) -> tf.data.Dataset:
    """A file's records as vectors of `rows` strings, of which the last is empty. `size` is that after inflating.

    TensorFlow's errors name no file, so they are dropped, and the gap that they leave is raised. Some damage just
    ends the stream, which only `size` can show.
    """

    def verify(state: tuple[tf.Tensor, tf.Tensor], arrival: tuple[tf.Tensor, tf.Tensor]) -> tuple[object, tf.Tensor]:
        (due, offset), (number, block) = state, arrival
        is_sound = tf.equal(due, number)
        if size is not None:
            is_sound &= (tf.size(block) > 0) | tf.equal(offset, size)
        place = (": data loss after record ", tf.as_string(due * rows), ", at byte ", tf.as_string(offset), ". ")
        with tf.control_dependencies([error_handling.require(is_sound, DataError, name, *place, remedy)]):
            frames = tf.cast(tf.strings.length(block), tf.int64) + framing.FRAME_BYTES
            return (due + 1, offset + tf.reduce_sum(frames)), tf.identity(block)

    buffer_bytes = BUFFER_BYTES if size is None else tf.minimum(size + 1, BUFFER_BYTES)
    variant = tf.raw_ops.TFRecordDataset(filenames=name, compression_type=codec, buffer_size=buffer_bytes)
    blocks = tf.data.experimental.from_variant(variant, dataset_ops.STRING).batch(rows)
    blocks = blocks.concatenate(tf.data.Dataset.from_tensors(tf.constant([], tf.string)))
    zero = tf.constant(0, tf.int64)
    checked = dataset_ops.scan(
        tf.data.Dataset.zip(dataset_ops.counting(), blocks).ignore_errors(), (zero, zero), verify
    )
    # A file that cannot be opened would fail for ever.
    return error_handling.require_file(name).batch(1).skip(1).concatenate(checked)
