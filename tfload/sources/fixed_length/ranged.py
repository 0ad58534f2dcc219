"""Read uncompressed records at random where they cannot be mapped: from a URL, or from a Fortran-order array.

A window of the shuffled order is a few long runs of records, so it takes few requests.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfload.engine.budget import Budget
from tfload.engine.options import Options
from tfload.engine.read import order
from tfload.runtime import dataset_ops, py_dataset
from tfload.runtime.memory import MIB, format_bytes
from tfload.sources.fixed_length import ranges
from tfload.sources.fixed_length.catalog import Catalog

_WINDOW_BYTES, _IN_ORDER_BYTES = 64 * MIB, 8 * MIB
# A run of a Fortran-order array takes a read for each column.
_RUNS, _COLUMN_RUNS = 100, 16
# Fetched, copied to TensorFlow, decoded, prefetched, being cut into batches, and pinned by the last batch.
_HELD = 6
# The order, and what sorting it takes.
_INDEX_BYTES = 16


def gathered(catalog: Catalog, numbers: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """For each column of files, the rows with these numbers."""
    starts, columns = catalog.starts, catalog.columns
    specs = [tf.TensorSpec([None, column[0].layout.record_bytes], tf.uint8) for column in columns]
    rows = py_dataset.call(
        lambda wanted: [ranges.gather(column, starts, wanted) for column in columns], [numbers], *specs
    )
    return (*rows, numbers) if catalog.is_numbered else rows


def ranged_chunks(catalog: Catalog, decode: Callable[..., Any], options: Options, budget: Budget) -> tf.data.Dataset:
    share, each = options.share(catalog.total), _HELD * (catalog.row_bytes + _INDEX_BYTES)
    count, by_column = max(len(share), 1), any(file.by_column for part in catalog.parts for file in part)
    size = catalog.row_bytes * options.step_size
    budget.reserve(3 * size, f"3 batches of {format_bytes(size)} in flight")
    requests = 3 * (1 if by_column else ranges.THREADS)
    budget.reserve(
        requests * min(ranges.RUN_BYTES + catalog.row_bytes, catalog.total * catalog.row_bytes), "reading the files"
    )
    wanted = (_WINDOW_BYTES if options.shuffle else _IN_ORDER_BYTES) // catalog.row_bytes
    window = budget.affordable(min(count, wanted, order.WINDOW), each)
    budget.reserve(window * each, "the shuffle window" if options.shuffle else "reading ahead")

    def one_pass(key: tf.Tensor) -> tf.data.Dataset:
        if options.shuffle:
            return order.shuffled(count, key, window, min(window, _COLUMN_RUNS if by_column else _RUNS))
        if options.shuffle_files:
            return order.by_file(catalog.starts, share, key, window)
        return order.in_order(count, window)

    def fetch(index: tf.Tensor) -> Any:
        return decode(*dataset_ops.copied(*gathered(catalog, index * share.step + share.start)))

    return dataset_ops.apply(order.resumed(order.each_epoch(options, one_pass), options), fetch).prefetch(1)
