"""Shard, shuffle and repeat for a source that can fetch any example by its number."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfload.engine.chunks import Chunking
from tfload.engine.options import Options
from tfload.engine.read import order
from tfload.runtime import dataset_ops

Gather = Callable[[tf.Tensor], Any]


def indexed_chunks(
    starts: Sequence[int],
    opening: tf.data.Dataset,
    open_source: Callable[[Any], Gather],
    chunking: Chunking,
    options: Options,
) -> tf.data.Dataset:
    """Chunks of examples for all passes. `opening` has one element, which `open_source` gets per iterator.

    `starts` holds the number of each file's first example, and then the total.
    """
    share = options.share(starts[-1])
    count = max(len(share), 1)

    def epoch(key: tf.Tensor) -> tf.data.Dataset:
        if options.shuffle_files:
            return order.by_file(starts, share, key)
        return order.shuffled(count, key) if options.shuffle else order.in_order(count)

    indices = order.resumed(order.each_epoch(options, epoch), options)

    def read(opened: Any) -> tf.data.Dataset:
        gather = open_source(opened)
        if options.shard is None:
            return chunking.fetch(indices, gather)
        return chunking.fetch(indices, lambda index: gather(index * share.step + share.start))

    return dataset_ops.flat_map(opening, read)
