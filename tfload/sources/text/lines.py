"""A text file's lines, in blocks. TextLineDataset will not do: it drops a carriage return inside a line."""

import tensorflow as tf

from tfload.runtime import dataset_ops

# A file up to this size is read at once.
WHOLE_BYTES = 2**19
_LARGEST_FILE = 2**44


def blocks(name: tf.Tensor, piece_bytes: int, skipped: int = 0) -> tf.data.Dataset:
    """Vectors of lines, each from about `piece_bytes` of the file. A line loses its LF and one CR before that."""
    lines = split(_pieces(name, piece_bytes))
    if skipped:
        lines = dataset_ops.scan(lines, tf.constant(skipped), _skip)
    return dataset_ops.restructured(
        dataset_ops.keep(dataset_ops.restructured(lines, (lines.element_spec,)), lambda block: tf.size(block) > 0),
        lines.element_spec,
    )


def split(pieces: tf.data.Dataset) -> tf.data.Dataset:
    """For each piece of a text, the lines that end in it."""
    # An empty piece marks the end, where a last line may lack its LF.
    return dataset_ops.scan(pieces.concatenate(tf.data.Dataset.from_tensors(tf.constant(""))), tf.constant(""), _split)


def _split(unfinished: tf.Tensor, piece: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    closes = tf.equal(piece, "") & tf.not_equal(unfinished, "") & tf.not_equal(unfinished, "\r")
    text = tf.strings.join([unfinished, piece, tf.where(closes, "\n", "")])
    parts = tf.raw_ops.StringSplitV2(input=[tf.strings.regex_replace(text, "\r\n", "\n")], sep="\n").values
    return tf.concat([[""], parts], 0)[-1], parts[:-1]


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
    return whole.concatenate(streamed.take(-tf.cast(large, tf.int64)))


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
