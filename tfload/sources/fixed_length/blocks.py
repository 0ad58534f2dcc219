"""Read one record file from front to back, as blocks of many records."""

import operator
import os
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from tfload.engine import error_handling
from tfload.errors import DataError
from tfload.runtime import dataset_ops, py_dataset
from tfload.runtime.memory import KIB, MIB
from tfload.sources.compression import held_bytes
from tfload.sources.fixed_length import ranges
from tfload.sources.fixed_length.decode import as_strings
from tfload.sources.fixed_length.measuring import RecordFile

# A read buffer is as large as a block, within these bounds.
_BUFFER_BYTES = (4 * KIB, 128 * KIB)
# An open file has some 30 KiB of iterators, and malloc keeps those of earlier files for each thread (measured).
_OPEN_BYTES = 256 * KIB
# Python reads in larger pieces.
_PYTHON_OPEN_BYTES = 3 * MIB
_CHANGED = (
    ". The file was whole when the dataset was made, and has been cut, changed, moved or made "
    "unreadable since. Restore it, and make the dataset again."
)


class BlockReader:
    """Reads any of a list of like files, chosen by a tensor, as uint8 blocks of one row a record."""

    def __init__(self, files: Sequence[RecordFile]) -> None:
        self.record = files[0].layout.record_bytes
        self.hop = files[0].hop_bytes
        self.span = max(self.record, self.hop)
        self.files, self.is_native = files, all(file.is_native for file in files)
        self.open_bytes = _OPEN_BYTES if self.is_native else _PYTHON_OPEN_BYTES
        self.open_bytes += max(held_bytes(file.state_bytes, file.size) for file in files)
        self.names = np.array([(os.fsencode(file.path), file.compression.encode()) for file in files], object)
        self.numbers = np.array([(file.header_bytes, file.count, file.size, file.end) for file in files], np.int64)

    def blocks(self, number: tf.Tensor, rows: tf.Tensor | int) -> tf.data.Dataset:
        """The records of a file that has some, `rows` to a block. The first block takes the odd ones."""
        if not self.is_native:
            spec = tf.TensorSpec([None, self.record], tf.uint8)
            return py_dataset.stream(
                lambda file, size: ranges.blocks(self.files[file], size),
                lambda: [number, rows],
                spec,
                pack=operator.itemgetter(0),
            )
        if self.hop == self.record:
            return dataset_ops.apply(self.pieces(number, rows), self._as_rows)
        return self._cut(self.pieces(number, rows), self._as_rows)

    def strings(self, number: tf.Tensor, rows: int) -> tf.data.Dataset:
        """`blocks`, with a string for each record."""
        if not self.is_native:
            return dataset_ops.apply(self.blocks(number, rows), as_strings)
        return self.strings_of(tf.gather(self.names, number), tf.gather(self.numbers, number), rows)

    def strings_of(self, names: tf.Tensor, numbers: tf.Tensor, rows: int) -> tf.data.Dataset:
        """The same for a file that is not in the list, given as rows like those of `names` and `numbers`."""
        pieces = self._pieces_of(names, numbers, rows)
        if self.hop == self.record:
            return dataset_ops.apply(pieces, self._records)
        return self._cut(pieces, tf.identity)

    def pieces(self, number: tf.Tensor, rows: tf.Tensor | int) -> tf.data.Dataset:
        """`blocks`, each as one string."""
        return self._pieces_of(tf.gather(self.names, number), tf.gather(self.numbers, number), rows)

    def _pieces_of(self, names: tf.Tensor, numbers: tf.Tensor, rows: tf.Tensor | int) -> tf.data.Dataset:
        (path, compression), (header, count, size, end) = tf.unstack(names), tf.unstack(numbers)
        full = (count - 1) // rows
        odd = count - full * rows
        body = header + (odd - 1) * self.hop + self.record

        buffer = tf.clip_by_value(tf.cast(rows, tf.int64) * self.hop, *_BUFFER_BYTES)

        def pieces(start: tf.Tensor, length: tf.Tensor, stop: tf.Tensor) -> tf.data.Dataset:
            # A compressed footer is held in memory. Some is read, to reach the checksum at the end.
            ahead = tf.where(tf.equal(stop, end), tf.minimum(size - stop, buffer), 0)
            footer = tf.where(tf.equal(compression, ""), size - stop, ahead)
            return dataset_ops.fixed_pieces(path, start, length, footer, buffer, compression)

        def verify(arrived: tf.Tensor, due: tf.Tensor) -> tf.Operation:
            done = tf.maximum(odd + (due - 1) * rows, 0)
            records = (" record ", tf.as_string(done), " of ", tf.as_string(count), ", at") if self.record > 1 else ()
            offset = (" byte ", tf.as_string(header + done * self.hop))
            return error_handling.require(
                arrived, DataError, path, ": reading failed after", *records, *offset, _CHANGED
            )

        # TensorFlow's reader takes one length, so the odd records and the full blocks need one each. The last of them
        # goes on to the end, which shows whether the file has grown, unless a long compressed footer is in the way.
        sees_end, everything = tf.equal(compression, "") | (size - end <= buffer), tf.constant(-1, tf.int64)
        first = pieces(header, body - header, body).take(tf.where(sees_end & tf.equal(full, 0), everything, 1))
        rest = pieces(body, rows * self.hop, end).take(tf.where(sees_end & (full > 0), everything, full))
        return error_handling.require_count(full + 1, first.concatenate(rest), verify)

    def whole(self, number: tf.Tensor) -> tf.Tensor:
        """All records of an uncompressed file as one block, at a tenth of the cost of opening it for `blocks`."""
        return self._as_rows(self.whole_text(number))

    def whole_text(self, number: tf.Tensor) -> tf.Tensor:
        path = tf.gather(self.names[:, 0], number)
        header, count, size, end = tf.unstack(tf.gather(self.numbers, number))
        text = tf.io.read_file(path)
        is_unchanged = tf.equal(tf.cast(tf.strings.length(text), tf.int64), size)
        with tf.control_dependencies(
            [error_handling.require(is_unchanged, DataError, path, ": its size has changed", _CHANGED)]
        ):
            if self.hop != self.record:
                text = tf.strings.substr(
                    text, header + tf.range(count) * self.hop, tf.fill([count], np.int64(self.record))
                )
            elif (self.numbers[:, 1] * self.record != self.numbers[:, 2]).any():
                text = tf.strings.substr(text, header, end - header)
            return tf.identity(text)

    def _as_rows(self, text: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.io.decode_raw(text, tf.uint8), [-1, self.record])

    def _records(self, text: tf.Tensor) -> tf.Tensor:
        """`text` ends where a record ends."""
        last = tf.strings.length(text) - self.record
        starts = tf.range(last % self.hop, last + 1, self.hop)
        return tf.ensure_shape(tf.strings.substr(text, starts, tf.fill(tf.shape(starts), self.record)), [None])

    def _cut(self, pieces: tf.data.Dataset, finish: Callable[[tf.Tensor], tf.Tensor]) -> tf.data.Dataset:
        """`finish` of the records of each piece. Overlapping records share their last bytes with the next piece."""
        overlap = max(self.record - self.hop, 0)

        def cut(shared: tf.Tensor, piece: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            text = tf.strings.join([shared, piece])
            return tf.strings.substr(text, tf.strings.length(text) - overlap, overlap), finish(self._records(text))

        return dataset_ops.scan(pieces, tf.constant(b""), cut)
