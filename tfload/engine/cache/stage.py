"""The cache as a stage of a pipeline."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from tfload.engine.cache.store import RowStore
from tfload.engine.error_handling import Block, Stage
from tfload.runtime import dataset_ops, py_dataset
from tfload.runtime.dataset_ops import INT64, ProfileName


def cached_map(
    blocks: tf.data.Dataset,
    keys_of: Callable[..., tf.data.Dataset],
    compute: Stage,
    store: RowStore,
    specs: Sequence[tf.TensorSpec],
    threads: int,
    name: ProfileName,
) -> tf.data.Dataset:
    """Add the results of `compute` to each block as further columns. It gets only the rows that the store lacks.

    `keys_of(*block)` is a Dataset of one vector of keys. `compute` gives one block, of rows that have these `specs`.
    """
    block_specs = dataset_ops.block_specs(specs)

    def complete(block: Block, keys: tf.Tensor) -> tf.data.Dataset:
        ticket, is_hit, *hits = py_dataset.call(
            store.lookup, [keys], INT64, tf.TensorSpec([None], tf.bool), *block_specs
        )
        missing = tf.where(~is_hit)[:, 0]

        def keep(*results: tf.Tensor) -> Block:
            with tf.control_dependencies(
                [py_dataset.run_on_views(store.add, ticket, tf.gather(keys, missing), *results)]
            ):
                return tuple(map(tf.identity, results))

        def merge(*results: tf.Tensor) -> Block:
            places = [tf.cast(tf.where(is_hit)[:, 0], tf.int32), tf.cast(missing, tf.int32)]
            return tuple(tf.dynamic_stitch(places, list(pair)) for pair in zip(hits, results, strict=True))

        lacking = tf.data.Dataset.from_tensors(tuple(tf.gather(column, missing) for column in block))
        computed = dataset_ops.apply(compute(lacking), keep)
        # The first of these that applies. Merging is a copy, which a block of only hits or only misses is spared.
        columns = dataset_ops.only_if(tf.reduce_all(is_hit), tf.data.Dataset.from_tensors(tuple(hits)))
        columns = columns.concatenate(dataset_ops.only_if(~tf.reduce_any(is_hit), computed))
        columns = columns.concatenate(dataset_ops.apply(computed, merge)).take(1)
        return dataset_ops.apply(columns, lambda *results: (*block, *map(tf.ensure_shape, results, shapes)))

    def look_up(*block: tf.Tensor) -> tf.data.Dataset:
        return dataset_ops.flat_map(keys_of(*block), lambda keys: complete(block, keys))

    shapes = [spec.shape for spec in block_specs]
    return dataset_ops.flat_map(blocks, look_up, threads, longest=1, name=name)
