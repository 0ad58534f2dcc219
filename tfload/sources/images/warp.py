"""One affine warp for each image of a batch, as a gather that XLA compiles for the CPU.

It is as quick as OpenCV's, and needs no Python, so it also runs on a data worker. Its edges are those of
`scipy.ndimage`, which ImageDataGenerator uses.
"""

import math
from collections.abc import Callable, Sequence

import tensorflow as tf

from tfload.runtime.tf_internals import computed_once

FILLS = ("nearest", "constant", "reflect", "wrap")
_CHUNK_PIXELS, _MOST_CHUNK_ROWS = 2**18, 32


def chunk_rows(height: int, width: int) -> int:
    """XLA compiles for one shape, so a batch of any size goes through it in chunks of this many images."""
    return min(_MOST_CHUNK_ROWS, 2 ** max(0, int(math.log2(_CHUNK_PIXELS / (height * width)))))


def in_chunks(compiled: Callable[..., list[tf.Tensor]], batches: Sequence[tf.Tensor], rows: int) -> list[tf.Tensor]:
    """`compiled(*batches)`, from calls with exactly `rows` rows each. The last is filled up with copies."""
    count = tf.shape(batches[0])[0]
    function = compiled.get_concrete_function(  # type: ignore[attr-defined]
        *(tf.TensorSpec([rows, *batch.shape[1:]], batch.dtype) for batch in batches)
    )

    def one_chunk(start: tf.Tensor) -> list[tf.Tensor]:
        places = tf.minimum(start + tf.range(rows), count - 1)
        return function(*(tf.gather(batch, places) for batch in batches))

    specs = [tf.TensorSpec(output.shape, output.dtype) for output in function.outputs]
    starts = tf.range(0, count, rows)
    chunks = tf.map_fn(tf.autograph.experimental.do_not_convert(one_chunk), starts, fn_output_signature=specs)
    results = []
    for chunk, spec in zip(chunks, specs, strict=True):
        result = tf.reshape(chunk, [-1, *spec.shape[1:]])[:count]
        results.append(tf.ensure_shape(result, [batches[0].shape[0], *spec.shape[1:]]))
    return results


def warp(
    images: tf.Tensor,
    matrices: tf.Tensor,
    size: tuple[int, int],
    fill: str,
    is_nearest: bool,
    constant: float = 0.0,
    adjust: Callable[[tf.Tensor], tf.Tensor] = tf.identity,
) -> tf.Tensor:
    """Call it inside a compiled function. The result is float32, or if it `is_nearest`, of the images' dtype.

    Each 2 x 3 matrix takes a result's (row, column, 1) to its place in the image. `adjust` changes the values that
    come from the image, and not the `constant`.
    """
    count, height, width, channels = images.shape.as_list()
    result_rows = tf.range(size[0], dtype=tf.float32)[:, tf.newaxis]
    result_columns = tf.range(size[1], dtype=tf.float32)
    factors = matrices[..., tf.newaxis, tf.newaxis]
    raw_rows, raw_columns = (
        factors[:, axis, 0] * result_rows + factors[:, axis, 1] * result_columns + factors[:, axis, 2]
        for axis in (0, 1)
    )
    rows, columns = _folded(raw_rows, height, fill), _folded(raw_columns, width, fill)
    pixels, firsts = tf.reshape(images, [-1, channels]), tf.range(count)[:, tf.newaxis, tf.newaxis] * height * width

    def index(row: tf.Tensor, column: tf.Tensor) -> tf.Tensor:
        return firsts + tf.cast(row, tf.int32) * width + tf.cast(column, tf.int32)

    if is_nearest:
        values = tf.gather(pixels, *computed_once(index(rows + 0.5, columns + 0.5)))
    else:
        top = tf.minimum(tf.floor(rows), max(0, height - 2))
        left = tf.minimum(tf.floor(columns), max(0, width - 2))
        corner, below, beside = computed_once(index(top, left), rows - top, columns - left)
        down, right = width * (height > 1), int(width > 1)
        corners = [tf.cast(tf.gather(pixels, corner + step), tf.float32) for step in (0, right, down, down + right)]
        upper, lower = (_between(corners[first], corners[first + 1], beside) for first in (0, 2))
        values = _between(upper, lower, below)
    values = adjust(values)
    if fill != "constant":
        return values
    (is_inside,) = computed_once(tf.equal(rows, raw_rows) & tf.equal(columns, raw_columns))
    return tf.where(is_inside[..., tf.newaxis], values, tf.cast(constant, values.dtype))


def _between(first: tf.Tensor, second: tf.Tensor, share: tf.Tensor) -> tf.Tensor:
    return first + (second - first) * share[..., tf.newaxis]


def _folded(places: tf.Tensor, length: int, fill: str) -> tf.Tensor:
    """The places inside the image that stand for these."""
    last = float(length - 1)
    if fill == "reflect":
        places = length - 0.5 - tf.abs(_remainder(places + 0.5, 2.0 * length) - length)
    elif fill == "wrap" and last:
        places = tf.where((places < 0) | (places > last), _remainder(places, last), places)
    return tf.clip_by_value(places, 0.0, last)


def _remainder(values: tf.Tensor, divisor: float) -> tf.Tensor:
    """XLA's own is a call into the C library."""
    return values - tf.floor(values / divisor) * divisor
