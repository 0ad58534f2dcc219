"""From rows of bytes to typed tensors, for a whole chunk at a time."""

import os
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfload.engine import error_handling
from tfload.errors import DataError, LayoutError
from tfload.sources.fixed_length.catalog import Catalog
from tfload.sources.fixed_length.layout import Field, Layout
from tfload.sources.fixed_length.measuring import RecordFile


class _IfPresent(str):
    """The default label, which a layout may lack. One that the user names has to be there."""


DEFAULT_LABEL = _IfPresent("label")


def decoder(catalog: Catalog, label: str | None, keeps_raw: bool) -> Callable[..., Any]:
    """Return the function from a chunk's rows, and those of its label files if any, to the elements.

    With `keeps_raw`, a record whose layout is only a size stays a string.
    """
    data, label_file = catalog.parts[0][0], catalog.parts[0][-1]
    feature_names, label_names = _field_names(catalog, label)

    def decode(*columns: tf.Tensor) -> Any:
        columns = tuple(map(_require_marker, columns, catalog.parts[0]))
        if keeps_raw and data.layout.opaque:
            features = as_strings(columns[0])
        else:
            features = _decode_fields(columns[0], data.layout, feature_names)
        if not label_names:
            return features
        return features, _decode_fields(columns[-1], label_file.layout, label_names)

    return decode


def _field_names(catalog: Catalog, label: str | None) -> tuple[list[str], list[str]]:
    """Return those of the features, and those of the label."""
    data, label_file = catalog.parts[0][0], catalog.parts[0][-1]
    has_label_files, names = len(catalog.parts[0]) > 1, label_file.layout.names
    if has_label_files and label in data.layout.names:
        raise LayoutError(
            f"{data.path} has a field {label!r}, and label_files gives labels too. "
            "Drop label_files, or pass label=None to keep that field as a feature."
        )
    may_be_absent = label is None or label is DEFAULT_LABEL or (has_label_files and label == DEFAULT_LABEL)
    if label is None or label not in names:
        if not may_be_absent:
            raise LayoutError(
                f"{label_file.path}: label={label!r} is not a field of the layout {label_file.layout}. "
                "Name one of its fields, or pass label=None."
            )
        return data.layout.names, names * has_label_files
    if has_label_files:
        return data.layout.names, [label]
    if features := [name for name in names if name not in (label, *data.layout.labels)]:
        return features, [label]
    return [label], []  # A file of labels alone.


def _require_marker(rows: tf.Tensor, file: RecordFile) -> tf.Tensor:
    """Fail unless each row starts as the format has it."""
    if not (marker := file.layout.marker):
        return rows
    is_sound = tf.reduce_all(tf.equal(rows[:, : len(marker)], tf.constant(list(marker), tf.uint8)))
    text = ", or a file after it: a vector is not as long as the first. Pad them to one length."
    with tf.control_dependencies([error_handling.require(is_sound, DataError, os.fsencode(file.path), text)]):
        return tf.identity(rows)


def _decode_fields(rows: tf.Tensor, layout: Layout, names: list[str]) -> Any:
    """The named fields of uint8 `rows`: a bare tensor for one, else a dict."""
    values = {field.name: _decode(rows, field) for field in layout.fields if field.name in names}
    for name in values.keys() & layout.planar:
        values[name] = tf.transpose(values[name], [0, 2, 3, 1])
    if len(values) == 1:
        return values[names[0]]
    return values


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
        if width > 1:
            raw = tf.reshape(raw, [-1, width])
        values = tf.bitcast(raw, tf.as_dtype(field.dtype.newbyteorder("=").name))
    return tf.reshape(values, [-1, *field.shape])
