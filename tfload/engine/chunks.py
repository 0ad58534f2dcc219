"""Chunks: many batches fetched and decoded by one call, because tf.data's cost is per element."""

import dataclasses
import os
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.engine.budget import Budget
from tfload.engine.options import Options
from tfload.runtime import dataset_ops
from tfload.runtime.cpus import available_cpus
from tfload.runtime.memory import MIB, format_bytes

# Large enough to hide the call, small enough to be decoded while still in the CPU's cache.
CHUNK_BYTES = 5 * MIB // 4
_MOST_ROWS = 2**16
# Faster by a third, as threads wake less often, but only if malloc keeps their memory: see `roomy_chunk_bytes`.
_ROOMY_BYTES = 9 * MIB // 2
# Copying is bound by memory bandwidth, which a few threads use up.
_MOST_THREADS = 8
# A thread holds its chunk as fetched, as rearranged and as decoded.
_HELD_BY_THREAD = 3
# One chunk is prefetched, one is being cut into batches, and the consumer's last batch can pin a third.
_HELD_AFTER = 3
# With more than one prefetched, the threads seldom sleep, and waking one costs a tenth of a chunk's time.
_MOST_AHEAD = 3


@dataclasses.dataclass(frozen=True)
class Chunking:
    rows: int
    threads: int
    ahead: int

    def fetch(self, blocks: tf.data.Dataset, gather: Callable[..., Any]) -> tf.data.Dataset:
        """`gather` over a stream of blocks, of indices or of rows, recut into chunks."""
        # Prefetching chunks, not batches, saves a switch of threads on every step.
        return dataset_ops.apply(dataset_ops.rebatch(blocks, self.rows), gather, self.threads).prefetch(self.ahead)


def roomy_chunk_bytes(row_bytes: int, budget: Budget) -> int:
    """A larger chunk, if the budget can pay for what each of TensorFlow's threads will then keep."""
    # One for each core, and about a dozen of the iterator's own (measured).
    kept = 4 * _ROOMY_BYTES * ((os.cpu_count() or 1) + 12)
    if row_bytes * _MOST_ROWS < _ROOMY_BYTES or kept > budget.left // 2:
        return CHUNK_BYTES
    budget.reserve(kept, "freed chunks")
    # glibc keeps up to twice the largest block that was ever freed. It would hand more back, to be faulted in again.
    np.empty(2 * _ROOMY_BYTES, np.uint8)
    return _ROOMY_BYTES


def plan_chunks(
    total: int, row_bytes: int, options: Options, budget: Budget, wanted_bytes: int = CHUNK_BYTES
) -> Chunking:
    """The largest useful chunk and thread count that fit. A chunk is whole batches, and about a pass at most."""
    batch_bytes = row_bytes * options.step_size
    threads = budget.affordable(
        min(available_cpus(), _MOST_THREADS), _HELD_BY_THREAD * batch_bytes, _HELD_AFTER * batch_bytes
    )
    held = _HELD_BY_THREAD * threads + _HELD_AFTER
    most_rows = min(_MOST_ROWS, len(options.share(total)))
    wanted = min(round(wanted_bytes / batch_bytes), -(-most_rows // options.step_size))
    batches = budget.affordable(wanted, held * batch_bytes)
    budget.reserve(held * batches * batch_bytes, f"{held} batches of {format_bytes(batch_bytes)} in flight")
    ahead = budget.affordable(_MOST_AHEAD, batches * batch_bytes)
    budget.reserve((ahead - 1) * batches * batch_bytes, "prefetching")
    return Chunking(batches * options.step_size, threads, ahead)
