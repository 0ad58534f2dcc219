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
from tfload.engine.options import Part
from tfload.errors import DataError, RemoteError, caller, warn
from tfload.runtime.memory import MIB

# The workers confer once for this much.
_MOST_STEPS, _MOST_BYTES, _MOST_SECONDS = 64, 4 * MIB, 0.25
_SAMPLED_ROWS = 64


@dataclasses.dataclass(frozen=True)
class Sharding:
    # What Keras is given.
    data: Any
    # Otherwise the chief reads for all.
    is_own: bool
    # A step with fewer examples in all is left out.
    least: int = 1


def plan_sharding(team: WorkerGroup, data: Any) -> Sharding:
    if team.size == 1:
        return Sharding(data, True)
    recipe, is_dataset = recipes.of(data), isinstance(data, tf.data.Dataset)
    is_own = is_dataset and _is_sharded(data)
    length = int(data.cardinality()) if is_dataset else None
    can_share = bool(recipe and recipe.options.step_size >= team.size)
    seed = recipe.options.seed or 0 if recipe else 0
    kinds, lengths, seeds, prints = zip(
        *team.tell([[is_own, can_share], length, seed, _fingerprint(data)]), strict=True
    )
    if kinds.count(kinds[0]) < team.size or (not is_own and len(set(lengths)) > 1):
        sizes = f" of different lengths ({', '.join(map(str, lengths))} batches)" * (len(set(lengths)) > 1)
        raise DataError(
            f"{caller()}: the workers were given data{sizes or ' of different kinds'}. Give all of them the whole "
            "data, or give each its own with shard=(index, count)."
        )
    if is_own:
        return Sharding(_as_long_as_any(team, data), True)
    if recipe and can_share:
        share, options = recipe.share(team.index, team.size, seeds[0]), recipe.options
        if recipe.has_parts:
            return Sharding(_said_to_have(share, lengths[0]), True, options.step_size if options.drop_remainder else 1)
        return Sharding(_as_long_as_any(team, share), True)
    if len(set(prints)) > 1:
        warn("The workers were given different arrays. Only the chief's are used, and are divided among all.")
    return Sharding(data, False)


def declines_sharding(dataset: tf.data.Dataset) -> bool:
    """A loader with shard= does, and so does a user who has divided the data."""
    return dataset.options().experimental_distribute.auto_shard_policy == tf.data.experimental.AutoShardPolicy.OFF


def _is_sharded(dataset: tf.data.Dataset) -> bool:
    if declines_sharding(dataset):
        return True
    if recipes.of(dataset):
        return False
    try:
        return "ShardDataset" in op_types(tf.compat.v1.GraphDef.FromString(remote_dataset.serialised(dataset)))
    except (tf.errors.OpError, ValueError):
        return False


def _fingerprint(data: Any) -> int:
    arrays = [part for part in tf.nest.flatten(data) if isinstance(part, np.ndarray) and part.ndim]
    samples = [(part.shape, part[:: len(part) // _SAMPLED_ROWS + 1].flat[:4096].tolist()) for part in arrays]
    return zlib.crc32(repr(samples).encode())


def _as_long_as_any(team: WorkerGroup, share: tf.data.Dataset) -> tf.data.Dataset:
    lengths = team.tell(int(share.cardinality()))
    return _said_to_have(share, max(lengths) if min(lengths) >= 0 else min(lengths))


def _said_to_have(share: tf.data.Dataset, length: int) -> tf.data.Dataset:
    """Keras has to count the same steps on all workers, also if it derives a dataset from this one."""
    dataset = share.filter(tf.autograph.experimental.do_not_convert(lambda *_: True))
    dataset.cardinality = lambda: tf.constant(length, tf.int64)
    return dataset


def rows_in(batch: Any) -> int:
    for part in tf.nest.flatten(batch):
        if part is not None and part.shape.rank:
            return int(part.nrows() if isinstance(part, tf.RaggedTensor) else part.shape[0])
    raise DataError(f"{caller()}: the data has no batch dimension to divide among the devices. Batch it.")


def sliced(batch: Any, start: Any, stop: Any) -> Any:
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


def steps(team: WorkerGroup, how: Sharding, iterator: Any) -> Iterator[tuple[Any, int]]:
    """For each step, this worker's batch or None, and the rows of all workers. It ends on all of them at once."""
    for batch, rows in (_own if how.is_own else _from_chief)(team, iterator):
        if rows >= how.least:
            yield batch, rows


def _own(team: WorkerGroup, iterator: Any) -> Iterator[tuple[Any, int]]:
    if team.size == 1:
        yield from ((batch, rows_in(batch)) for batch in map(packing.cleaned, iterator))
        return
    waiting: collections.deque[Any] = collections.deque()
    for number in itertools.count():
        has_ended = _read_together(team, iterator, waiting)
        if number == 0:
            _warn_of_twins(team, waiting)
        reports = team.tell([list(map(rows_in, waiting)), has_ended])
        going = [len(rows) for rows, ended in reports if not ended]
        for step in range(min(going) if going else max(len(rows) for rows, _ in reports)):
            yield waiting.popleft() if waiting else None, sum(sum(rows[step : step + 1]) for rows, _ in reports)
        if not going:
            return


def _warn_of_twins(team: WorkerGroup, waiting: collections.deque[Any]) -> None:
    first = packing.arrays(waiting[0]) if waiting else []
    prints = team.tell(_fingerprint(first) if first else None)
    if prints[0] is not None and len(set(prints)) == 1:
        warn(
            "All workers began with the same batch, though each should have data of its own. Give each its own index "
            "in shard=, or give all the whole data and leave the auto-shard policy alone."
        )


def _from_chief(team: WorkerGroup, iterator: Any) -> Iterator[tuple[Any, int]]:
    spec = packing.cleaned(iterator.element_spec)
    kinds = [one.dtype for one in packing.tensors(spec)]
    while True:
        waiting: collections.deque[Any] = collections.deque()
        _read_together(team, iter(()) if team.index else iterator, waiting)
        parts = [tf.io.serialize_tensor(part).numpy() for batch in waiting for part in packing.tensors(batch)]
        message = team.exchange(tf.train.BytesList(value=parts).SerializeToString())[0]
        if not (parts := list(tf.train.BytesList.FromString(message).value)):
            return
        for first in range(0, len(parts), len(kinds)):
            batch = packing.rebuilt(spec, list(map(tf.io.parse_tensor, parts[first : first + len(kinds)], kinds)))
            start, stop, rows = Part.of(team.index, team.size, rows_in(batch))
            yield sliced(batch, start, stop) if stop > start else None, rows


def _read_together(team: WorkerGroup, iterator: Any, waiting: collections.deque[Any]) -> bool:
    """Top up `waiting`, and say whether the data has ended. If one worker fails, all do, and none is left waiting."""
    size, deadline = sum(packing.size(packing.arrays(batch)) for batch in waiting), time.monotonic() + _MOST_SECONDS
    batch = failure = None
    has_ended = False
    try:
        while not waiting or (len(waiting) < _MOST_STEPS and size < _MOST_BYTES and time.monotonic() < deadline):
            if has_ended := (batch := next(iterator, None)) is None:
                break
            waiting.append(packing.cleaned(batch))
            size += packing.size(packing.arrays(waiting[-1]))
    except tf.errors.OpError as error:
        failure = error
    for index, message in enumerate(team.tell(failure and failure.message)):
        if message:
            raise failure or RemoteError(f"Worker {index} could not read its data: {message}")
    return has_ended
