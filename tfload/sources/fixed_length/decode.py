"""From rows of bytes to typed tensors, for a whole chunk at a time."""

from typing import Any

import tensorflow as tf

from tfload.sources.fixed_length.layout import Field, Layout


def decode_fields(rows: tf.Tensor, layout: Layout, names: list[str]) -> Any:
    """The named fields of uint8 `rows`: a bare tensor for one, else a dict."""
    values = {field.name: _decode(rows, field) for field in layout.fields if field.name in names}
    for name in values.keys() & layout.planar:
        values[name] = tf.transpose(values[name], [0, 2, 3, 1])
    return values if len(values) > 1 else values[names[0]]


def as_strings(rows: tf.Tensor) -> tf.Tensor:
    """One string for each row of a uint8 matrix."""
    # No op does this directly, but a serialised tensor ends with its bytes.
    count, width = tf.shape(rows)[0], rows.shape[1]
    text = tf.io.serialize_tensor(rows)
    starts = tf.strings.length(text) - width * tf.range(count, 0, -1)
    return tf.ensure_shape(tf.strings.substr(text, starts, tf.fill([count], width)), [None])


def _decode(rows: tf.Tensor, field: Field) -> tf.Tensor:
    raw = tf.slice(rows, [0, field.offset], [-1, field.size])
    kind, width = field.dtype.kind, field.dtype.itemsize
    if kind == "S":
        values = tf.strings.regex_replace(as_strings(tf.reshape(raw, [-1, width])), r"\x00+$", "")
    elif kind == "b":
        values = tf.not_equal(raw, 0)
    else:
        if not field.dtype.isnative:
            raw = tf.reverse(tf.reshape(raw, [-1, width // 2 if kind == "c" else width]), [1])
        raw = tf.reshape(raw, [-1, width]) if width > 1 else raw
        values = tf.bitcast(raw, tf.as_dtype(field.dtype.newbyteorder("=").name))
    return tf.reshape(values, [-1, *field.shape])
