"""`bucket=`: batches of examples of similar length, cut from windows of many batches.

A window has a RaggedTensor for each field whose length varies, so only the batches are padded.
"""

from typing import Any

import tensorflow as tf

from tfload.engine.budget import Budget
from tfload.engine.options import Options
from tfload.errors import OptionError
from tfload.runtime import dataset_ops

# Sorting this many batches together leaves about 2% of padding.
WINDOW_BATCHES = 64
NO_LENGTH = "bucket= needs examples whose length varies, and these have none. Drop it."


def plan_window(example_bytes: int, options: Options, budget: Budget) -> int:
    """Its rows. It is held as it is collected, prefetched, joined with what was left over, and cut."""
    batch_bytes = example_bytes * options.step_size
    if isinstance(options.bucket, tuple):
        budget.reserve(2 * len(options.bucket) * batch_bytes, "the buckets", "give fewer lengths")
    return options.step_size * budget.take(WINDOW_BATCHES, 5 * batch_bytes, "the window of the buckets", share=3)


def windows_of(examples: tf.data.Dataset, rows: int) -> tf.data.Dataset:
    specs = tf.nest.flatten(examples.element_spec)
    for spec in specs:
        if not isinstance(spec, tf.TensorSpec) or spec.shape.rank is None or not spec.shape[1:].is_fully_defined():
            raise OptionError(
                f"bucket= needs dense tensors of which only the first size varies, and parse gives a {spec}. "
                "Use tf.sparse.to_dense or tf.ensure_shape."
            )
    return examples.ragged_batch(rows)


def padded_batches(windows: tf.data.Dataset, options: Options) -> tf.data.Dataset:
    """With no `bucket`, the rows keep their order, and each window has to be whole batches."""
    if options.batch_size is None:
        return windows.unbatch()
    if not options.bucket:
        cuts = windows.map(dataset_ops.plain(lambda *window: _cut_in_order(_unpacked(window, windows), options)))
    elif any(isinstance(spec, tf.RaggedTensorSpec) for spec in tf.nest.flatten(windows.element_spec)):
        cuts = _cut_by_length(windows, options)
    else:
        raise OptionError(NO_LENGTH)
    rows = options.batch_size if options.drop_remainder else None

    def batches(window: Any, order: tf.Tensor, starts: tf.Tensor, stops: tf.Tensor) -> tf.data.Dataset:
        def batch(start: tf.Tensor, stop: tf.Tensor) -> Any:
            places = tf.gather(order, tf.range(start, stop))
            return tf.nest.map_structure(lambda field: _padded_rows(field, places, rows), window)

        return dataset_ops.apply(tf.data.Dataset.from_tensor_slices((starts, stops)), batch)

    return cuts.prefetch(1).flat_map(dataset_ops.plain(batches))


def _unpacked(arguments: tuple[Any, ...], windows: tf.data.Dataset) -> Any:
    """tf.data passes a tuple as several arguments."""
    return arguments if type(windows.element_spec) is tuple else arguments[0]


def _count(window: Any) -> tf.Tensor:
    first = tf.nest.flatten(window)[0]
    return first.nrows(tf.int64) if isinstance(first, tf.RaggedTensor) else tf.shape(first, tf.int64)[0]


def _cut_in_order(window: Any, options: Options) -> tuple[Any, ...]:
    count, size = _count(window), options.step_size
    starts = tf.range(0, count - count % size * options.drop_remainder, size, tf.int64)
    return window, tf.range(count), starts, tf.minimum(starts + size, count)


def _cut_by_length(windows: tf.data.Dataset, options: Options) -> tf.data.Dataset:
    """What does not fill a batch waits for the next window, and is given as it is after the last."""
    nothing = tf.nest.map_structure(_no_rows, windows.element_spec)
    marked = windows.map(dataset_ops.plain(lambda *window: (_unpacked(window, windows), False)))
    marked = marked.concatenate(tf.data.Dataset.from_tensors((nothing, True)))

    def cut(waiting: Any, element: tuple[Any, tf.Tensor]) -> tuple[Any, Any]:
        waiting = tf.nest.pack_sequence_as(marked.element_spec[0], list(waiting), expand_composites=True)
        window = tf.nest.map_structure(lambda *parts: tf.concat(parts, 0), waiting, element[0])
        ragged = [field for field in tf.nest.flatten(window) if isinstance(field, tf.RaggedTensor)]
        lengths = tf.reduce_max([tf.cast(field.row_lengths(), tf.int64) for field in ragged], 0)
        order, starts, stops, rest = _deal(lengths, element[1] & (not options.drop_remainder), options)
        return _flat(tf.nest.map_structure(lambda field: tf.gather(field, rest), window)), (
            window,
            order,
            starts,
            stops,
        )

    return marked.scan(_flat(nothing), dataset_ops.plain(cut))


def _flat(window: Any) -> tuple[tf.Tensor, ...]:
    """The state of a scan cannot be ragged."""
    return tuple(tf.nest.flatten(window, expand_composites=True))


def _deal(lengths: tf.Tensor, is_last: tf.Tensor, options: Options) -> tuple[tf.Tensor, ...]:
    """An order of the rows, where each batch starts and stops in it, and the rows that have to wait."""
    size, edges = options.step_size, options.bucket if isinstance(options.bucket, tuple) else ()
    buckets = tf.searchsorted(tf.constant(edges, tf.int64), lengths, "right", tf.int64)
    order = tf.cast(tf.argsort(buckets, stable=True), tf.int64)
    _, runs, counts = tf.unique_with_counts(tf.gather(buckets, order), tf.int64)
    ranks = tf.range(tf.size(order, tf.int64)) - tf.gather(tf.cumsum(counts, exclusive=True), runs)
    # Those that came last wait, and not the longest, which drop_remainder would then lose in every epoch.
    is_dealt = is_last | (ranks < tf.gather(counts - counts % size, runs))
    rest, order, ranks = (
        tf.boolean_mask(order, ~is_dealt),
        *(tf.boolean_mask(part, is_dealt) for part in (order, ranks)),
    )
    if not edges:
        order = tf.gather(order, tf.argsort(tf.gather(lengths, order), stable=True))
    is_first = tf.equal(ranks % size, 0)
    starts = tf.where(is_first)[:, 0]
    stops = tf.concat([starts, [tf.size(order, tf.int64)]], 0)[1:]
    # In the order of their earliest rows, which is random if the rows' order is.
    turns = tf.argsort(tf.math.segment_min(order, tf.cumsum(tf.cast(is_first, tf.int64)) - 1))
    return order, tf.gather(starts, turns), tf.gather(stops, turns), rest


def _no_rows(spec: Any) -> Any:
    if isinstance(spec, tf.RaggedTensorSpec):
        values = tf.zeros([0, *spec.shape[2:]], spec.dtype)
        return tf.RaggedTensor.from_row_splits(values, tf.zeros([1], spec.row_splits_dtype))
    return tf.zeros([0, *spec.shape[1:]], spec.dtype)


def _padded_rows(field: Any, places: tf.Tensor, rows: int | None) -> tf.Tensor:
    if not isinstance(field, tf.RaggedTensor):
        return tf.ensure_shape(tf.gather(field, places), [rows, *field.shape[1:]])
    starts, stops = (tf.gather(field.row_splits, places + step) for step in (0, 1))
    splits, wanted = tf.raw_ops.RaggedRange(starts=starts, limits=stops, deltas=tf.ones([], starts.dtype))
    padded = tf.RaggedTensor.from_row_splits(tf.gather(field.values, wanted), splits, validate=False).to_tensor()
    return tf.ensure_shape(padded, [rows, None, *field.shape[2:]])
