"""Decide which examples each worker of a synchronous strategy reads, and keep the workers in step."""

import collections
import dataclasses
import itertools
import time
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.distribute.remote import remote_dataset
from tfload.distribute.remote.variable_mirror import op_types
from tfload.distribute.steps import packing
from tfload.distribute.strategy.worker_group import WorkerGroup
from tfload.engine.dataset import recipes
from tfload.engine.options import WorkerSlice
from tfload.errors import DataError, RemoteError, caller, warn
from tfload.runtime.memory import MIB

# The workers confer once for this much.
_MOST_STEPS, _MOST_BYTES, _MOST_SECONDS = 64, 4 * MIB, 0.25
_SAMPLED_ROWS = 64


@dataclasses.dataclass(frozen=True)
class Sharding:
    # What Keras is given.
    data: Any
    # Each worker reads its own shard. Otherwise the chief reads, and sends every worker its rows.
    each_reads_own: bool
    # A step with fewer examples in all is left out.
    least_rows: int = 1


def plan_sharding(workers: WorkerGroup, data: Any) -> Sharding:
    """Agree with the other workers on how `data` is divided. A loader's Dataset is rebuilt as this worker's shard."""
    if workers.size == 1:
        return Sharding(data, True)
    recipe = recipes.of(data)
    is_dataset = isinstance(data, tf.data.Dataset)
    is_sharded = is_dataset and _is_sharded(data)
    can_shard = bool(recipe and recipe.options.step_size >= workers.size)
    length = int(data.cardinality()) if is_dataset else None
    own_seeds = [recipe.options.seed or 0, recipe.options.epochs.global_seed] if recipe else None
    reports = workers.all_gather([[is_sharded, can_shard], length, own_seeds, _fingerprint(data)])
    kinds, lengths, seeds, fingerprints = zip(*reports, strict=True)

    lengths_differ = len(set(lengths)) > 1
    if kinds.count(kinds[0]) < workers.size or (lengths_differ and not is_sharded):
        difference = f"lengths ({', '.join(map(str, lengths))} batches)" if lengths_differ else "kinds"
        raise DataError(
            f"{caller()}: the workers were given data of different {difference}. Give all of them the whole "
            "data, or give each its own with shard=(index, count)."
        )
    if is_sharded:
        return Sharding(_with_longest_length(workers, data), True)
    if recipe and can_shard:
        shard = recipe.share(workers.index, workers.size, *seeds[0])
        if not recipe.has_one_order:
            return Sharding(_with_longest_length(workers, shard), True)
        least_rows = recipe.options.step_size if recipe.options.drop_remainder else 1
        return Sharding(_with_length(shard, lengths[0]), True, least_rows)
    if len(set(fingerprints)) > 1:
        warn("The workers were given different arrays. Only the chief's are used, and are divided among all.")
    return Sharding(data, False)


def declines_sharding(dataset: tf.data.Dataset) -> bool:
    """Whether auto-sharding is off, as for a loader with shard= or data that the user has divided."""
    return dataset.options().experimental_distribute.auto_shard_policy == tf.data.experimental.AutoShardPolicy.OFF


def _is_sharded(dataset: tf.data.Dataset) -> bool:
    if declines_sharding(dataset):
        return True
    if recipes.of(dataset):
        return False
    try:
        return "ShardDataset" in op_types(tf.compat.v1.GraphDef.FromString(remote_dataset.serialize(dataset)))
    except (tf.errors.OpError, ValueError):
        return False


def _fingerprint(data: Any) -> int:
    arrays = [part for part in tf.nest.flatten(data) if isinstance(part, np.ndarray) and part.ndim]
    samples = [(part.shape, part[:: len(part) // _SAMPLED_ROWS + 1].flat[:4096].tolist()) for part in arrays]
    return zlib.crc32(repr(samples).encode())


def _with_longest_length(workers: WorkerGroup, shard: tf.data.Dataset) -> tf.data.Dataset:
    lengths = workers.all_gather(int(shard.cardinality()))
    return _with_length(shard, max(lengths) if min(lengths) >= 0 else min(lengths))


def _with_length(shard: tf.data.Dataset, length: int) -> tf.data.Dataset:
    """Make `shard` report `length`: Keras has to count the same steps on all workers, even on a derived dataset."""
    dataset = shard.filter(tf.autograph.experimental.do_not_convert(lambda *_: True))
    dataset.cardinality = lambda: tf.constant(length, tf.int64)
    return dataset


def rows_in(batch: Any) -> int:
    for part in tf.nest.flatten(batch):
        if part is not None and part.shape.rank:
            return int(part.nrows() if isinstance(part, tf.RaggedTensor) else part.shape[0])
    raise DataError(f"{caller()}: the data has no batch dimension to divide among the devices. Batch it.")


def slice_rows(batch: Any, start: Any, stop: Any) -> Any:
    def cut(part: Any) -> Any:
        if part is None or part.shape.rank == 0:
            return part
        if not isinstance(part, tf.SparseTensor):
            return part[start:stop]
        first, size = tf.cast(start, tf.int64), tf.cast(stop - start, tf.int64)
        inner = part.dense_shape[1:]
        piece = tf.sparse.slice(part, tf.concat([[first], inner * 0], 0), tf.concat([[size], inner], 0))
        piece.set_shape([None, *part.shape[1:]])
        return piece

    return tf.nest.map_structure(cut, batch)


def steps(workers: WorkerGroup, sharding: Sharding, iterator: Any) -> Iterator[tuple[Any, int]]:
    """For each step, this worker's batch or None, and the rows of all workers. It ends on all of them at once."""
    read = _steps_of_own_shard if sharding.each_reads_own else _steps_from_chief
    return ((batch, rows) for batch, rows in read(workers, iterator) if rows >= sharding.least_rows)


def _steps_of_own_shard(workers: WorkerGroup, iterator: Any) -> Iterator[tuple[Any, int]]:
    if workers.size == 1:
        yield from ((batch, rows_in(batch)) for batch in map(packing.as_tensors, iterator))
        return
    batches: collections.deque[Any] = collections.deque()
    for number in itertools.count():
        has_ended = _read_together(workers, iterator, batches)
        if number == 0:
            _warn_if_same_data(workers, batches)
        reports = workers.all_gather([list(map(rows_in, batches)), has_ended])
        unfinished = [len(rows) for rows, ended in reports if not ended]
        ready = min(unfinished, default=max(len(rows) for rows, _ in reports))
        for step in range(ready):
            total_rows = sum(rows[step] for rows, _ in reports if step < len(rows))
            batch = batches.popleft() if batches else None
            yield batch, total_rows
        if not unfinished:
            return


def _warn_if_same_data(workers: WorkerGroup, batches: collections.deque[Any]) -> None:
    first = packing.arrays(batches[0]) if batches else []
    fingerprints = workers.all_gather(_fingerprint(first) if first else None)
    if fingerprints[0] is not None and len(set(fingerprints)) == 1:
        warn(
            "All workers began with the same batch, though each should have data of its own. Give each its own index "
            "in shard=, or give all the whole data and leave the auto-shard policy alone."
        )


def _steps_from_chief(workers: WorkerGroup, iterator: Any) -> Iterator[tuple[Any, int]]:
    spec = packing.as_tensors(iterator.element_spec)
    dtypes = [leaf.dtype for leaf in packing.tensors(spec)]
    while True:
        batches: collections.deque[Any] = collections.deque()
        _read_together(workers, iter(()) if workers.index else iterator, batches)
        parts = [tf.io.serialize_tensor(part).numpy() for batch in batches for part in packing.tensors(batch)]
        message = workers.all_gather_bytes(tf.train.BytesList(value=parts).SerializeToString())[0]
        if not (parts := list(tf.train.BytesList.FromString(message).value)):
            return
        for first in range(0, len(parts), len(dtypes)):
            batch = packing.unflatten(spec, list(map(tf.io.parse_tensor, parts[first : first + len(dtypes)], dtypes)))
            start, stop, rows = WorkerSlice.of(workers.index, workers.size, rows_in(batch))
            own_rows = slice_rows(batch, start, stop) if stop > start else None
            yield own_rows, rows


def _read_together(workers: WorkerGroup, iterator: Any, batches: collections.deque[Any]) -> bool:
    """Top up `batches`, and return whether the data has ended. If one worker fails, all raise, so none hangs."""
    size = sum(packing.byte_size(packing.arrays(batch)) for batch in batches)
    deadline = time.monotonic() + _MOST_SECONDS
    failure = None
    has_ended = False
    try:
        while not batches or (len(batches) < _MOST_STEPS and size < _MOST_BYTES and time.monotonic() < deadline):
            batch = next(iterator, None)
            if batch is None:
                has_ended = True
                break
            batches.append(packing.as_tensors(batch))
            size += packing.byte_size(packing.arrays(batches[-1]))
    except tf.errors.OpError as error:
        failure = error
    for index, message in enumerate(workers.all_gather(failure and failure.message)):
        if message:
            raise failure or RemoteError(f"Worker {index} could not read its data: {message}")
    return has_ended
