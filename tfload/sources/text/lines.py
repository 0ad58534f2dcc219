"""A text file's lines, in blocks. TextLineDataset will not do: it drops a carriage return inside a line."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfload.engine import error_handling
from tfload.errors import DataError
from tfload.runtime import dataset_ops
from tfload.runtime.memory import format_bytes
from tfload.sources.variable_length.records import MOST_RECORD_BYTES

# A file up to this size is read at once.
WHOLE_BYTES = 2**19
_LARGEST_FILE = 2**44
_SCALAR = np.zeros(0, np.int32)


def blocks(name: tf.Tensor, piece_bytes: int, skipped: int = 0) -> tf.data.Dataset:
    """Vectors of lines, each from about `piece_bytes` of the file. A line loses its LF and one CR before that."""
    lines = split(_pieces(name, piece_bytes), name)
    if skipped:
        lines = dataset_ops.scan(lines, tf.constant(skipped), _skip)
    return dataset_ops.non_empty(lines)


def of_texts(texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the lines of a vector of whole texts, and for each the number of its text and its place in that.

    For small files this is far cheaper than opening each for `blocks`.
    """
    parts = tf.raw_ops.StringSplitV2(input=tf.strings.regex_replace(texts, r"\r(\n|\z)", r"\1"), sep="\n")
    # What follows the last LF is a line only if it is not empty.
    is_followed = tf.concat([parts.indices[1:, 1] > 0, [False]], 0)[: tf.size(parts.values)]
    kept = tf.where(is_followed | tf.not_equal(parts.values, ""))[:, 0]
    return tf.gather(parts.values, kept), tf.gather(parts.indices, kept)


def split(pieces: tf.data.Dataset, name: tf.Tensor) -> tf.data.Dataset:
    """For each piece of the named text, the lines that end in it."""
    too_long = f": a line has more than {format_bytes(MOST_RECORD_BYTES)}, the most for a record. Check the file."

    def finish_lines(state: tuple[tf.Tensor, tf.Tensor], piece: tf.Tensor) -> tuple[Any, tf.Tensor]:
        # The start of a line waits as a list of its pieces, since joining them each time would take quadratic time.
        waiting, waiting_bytes = state
        parts = tf.raw_ops.StringSplitV2(input=[tf.strings.regex_replace(piece, "\r\n", "\n")], sep="\n").values
        is_end = tf.equal(piece, "")
        ends_line = (tf.size(parts) > 1) | is_end
        count = tf.raw_ops.TensorListLength(input_handle=waiting)
        start = tf.raw_ops.TensorListGather(
            input_handle=waiting,
            indices=tf.range(tf.where(ends_line, count, 0)),
            element_shape=_SCALAR,
            element_dtype=tf.string,
        )
        first = tf.strings.reduce_join(tf.concat([start, parts[:1]], 0))
        # A CR at the end of the last piece belongs to an LF at the start of this one, or to the end of the text.
        has_cr = tf.equal(tf.strings.substr(tf.strings.join([" ", first]), -1, 1), "\r")
        loses_cr = has_cr & (is_end | tf.equal(tf.strings.substr(piece, 0, 1), "\n"))
        first = tf.strings.substr(first, 0, tf.strings.length(first) - tf.cast(loses_cr, tf.int32))
        ended = tf.where(is_end, tf.cast(tf.not_equal(first, ""), tf.int32), tf.size(parts) - 1)
        last = tf.concat([[""], parts[-1:]], 0)[-1]
        waiting = tf.raw_ops.TensorListResize(input_handle=waiting, size=tf.where(ends_line, 0, count))
        waiting_bytes = tf.where(ends_line, 0, waiting_bytes) + tf.strings.length(last)
        with tf.control_dependencies(
            [error_handling.require(waiting_bytes <= MOST_RECORD_BYTES, DataError, name, too_long)]
        ):
            waiting = tf.raw_ops.TensorListPushBack(input_handle=waiting, tensor=last)
        return (waiting, waiting_bytes), tf.concat([[first], parts[1:]], 0)[:ended]

    empty = tf.raw_ops.EmptyTensorList(element_shape=_SCALAR, max_num_elements=-1, element_dtype=tf.string)
    # An empty piece marks the end, where a last line may lack its LF.
    pieces = pieces.concatenate(tf.data.Dataset.from_tensors(tf.constant("")))
    return dataset_ops.scan(pieces, (empty, tf.constant(0)), finish_lines)


def _skip(left: tf.Tensor, block: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return tf.maximum(left - tf.size(block), 0), tf.gather(block, tf.range(tf.size(block))[left:])


def _pieces(name: tf.Tensor, length: int) -> tf.data.Dataset:
    large = _is_longer(name, tf.constant(WHOLE_BYTES, tf.int64))
    size = _size(name, tf.where(large, tf.constant(_LARGEST_FILE, tf.int64), 0))

    def cut(path: tf.Tensor) -> tf.data.Dataset:
        text = tf.io.read_file(path)
        starts = tf.range(0, tf.strings.length(text), length)
        return tf.data.Dataset.from_tensor_slices(tf.strings.substr(text, starts, tf.fill(tf.shape(starts), length)))

    whole = dataset_ops.flat_map(tf.data.Dataset.from_tensors(name).take(tf.cast(~large, tf.int64)), cut)
    # The odd piece goes first, because a reader gets to an offset by reading all that comes before.
    first = (size - 1) % length + 1
    streamed = dataset_ops.fixed_pieces(name, 0, first, tf.maximum(size - first, 0), length)
    streamed = streamed.concatenate(dataset_ops.fixed_pieces(name, first, length, 0, length))
    return whole.concatenate(dataset_ops.only_if(large, streamed))


def _size(name: tf.Tensor, most: tf.Tensor) -> tf.Tensor:
    """Found by halving. No op tells a file's size, and asking Python would tie the graph to this process."""

    def halve(low: tf.Tensor, high: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        middle = (low + high) // 2
        longer = _is_longer(name, middle)
        return tf.where(longer, middle + 1, low), tf.where(longer, high, middle)

    return tf.while_loop(tf.less, halve, (tf.zeros_like(most), most))[0]


def _is_longer(name: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    """Whether a byte is left before a footer of that length. A missing file has none, and fails when it is read."""
    first = tf.data.Dataset.zip(
        tf.data.Dataset.range(1), dataset_ops.fixed_pieces(name, 0, 1, length, 1)
    ).ignore_errors()
    otherwise = tf.data.Dataset.from_tensors((tf.constant(-1, tf.int64), ""))
    return tf.equal(first.concatenate(otherwise).take(1).get_single_element()[0], 0)
