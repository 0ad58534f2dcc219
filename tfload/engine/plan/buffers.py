"""The sizes of the stages' buffers. Each function reserves what it has decided.

Estimates for buffers that pass between threads are doubled, because malloc keeps what each thread has freed.
"""

import dataclasses
import os

import numpy as np

from tfload.engine.budget import Budget
from tfload.engine.options import Options
from tfload.engine.read import order
from tfload.engine.read.shuffle import Window
from tfload.runtime.cpus import available_cpus
from tfload.runtime.memory import KIB, MIB, format_bytes
from tfload.runtime.process import malloc_trim

# Large enough to hide the cost of a call, small enough to be decoded while still in the CPU's cache.
CHUNK_BYTES = 5 * MIB // 4
_MOST_CHUNK_ROWS = 2**16
# Faster by a third, as threads wake less often, but only if malloc keeps their memory.
_ROOMY_CHUNK_BYTES = 9 * MIB // 2
# A function runs on this much at once if it takes whole blocks, and otherwise on more, since a block costs 1 ms.
_VECTOR_BYTES, _MOST_VECTOR_ROWS = 2 * MIB, 4096
_SINGLES_BYTES, _MOST_SINGLE_ROWS, _LEAST_ROWS = 16 * MIB, 256, 8
# Larger results are not worth copying into a block.
JOINED_BYTES = 128 * KIB
# A batch is being collected, being joined, prefetched, and with the consumer.
BATCHES_HELD = 4


@dataclasses.dataclass(frozen=True)
class Chunks:
    """Many batches, fetched and decoded by one call, because tf.data's cost is for each element."""

    rows: int
    threads: int
    prefetched: int


def plan_chunks(
    most_rows: int, row_bytes: int, wanted_bytes: int, most_threads: int, options: Options, budget: Budget
) -> Chunks:
    """The largest useful chunks and the most threads that fit. A chunk is whole batches."""
    batch_bytes = row_bytes * options.step_size
    # A thread holds its chunk as fetched, as rearranged and as decoded. After the threads, one is prefetched, one is
    # being cut into batches, and the consumer's last batch can pin a third.
    threads = budget.affordable(min(available_cpus(), most_threads), 3 * batch_bytes, 3 * batch_bytes)
    held = 3 * threads + 3
    wanted = min(round(wanted_bytes / batch_bytes), -(-min(most_rows, _MOST_CHUNK_ROWS) // options.step_size))
    batches = budget.take(wanted, held * batch_bytes, f"{held} chunks of batches of {format_bytes(batch_bytes)}")
    # With more than one prefetched, the threads seldom sleep, and waking one costs a tenth of a chunk's time.
    prefetched = budget.affordable(3, batches * batch_bytes)
    budget.reserve((prefetched - 1) * batches * batch_bytes, "prefetching")
    return Chunks(batches * options.step_size, threads, prefetched)


def roomy_chunk_bytes(row_bytes: int, budget: Budget) -> int:
    """A larger chunk, if the budget can pay for what each of TensorFlow's threads will then keep."""
    # One for each core, and about a dozen of the iterator's own (measured).
    kept = 4 * _ROOMY_CHUNK_BYTES * ((os.cpu_count() or 1) + 12)
    if row_bytes * _MOST_CHUNK_ROWS < _ROOMY_CHUNK_BYTES or kept > budget.left // 2:
        return CHUNK_BYTES
    budget.reserve(kept, "freed chunks")
    # glibc keeps up to twice the largest block that was ever freed. It would hand more back, to be faulted in again.
    np.empty(2 * _ROOMY_CHUNK_BYTES, np.uint8)
    return _ROOMY_CHUNK_BYTES


@dataclasses.dataclass(frozen=True)
class MapSizes:
    rows: int
    threads: int


def plan_map(
    row_bytes: int,
    is_vectorized: bool,
    threads: int,
    batch_size: int,
    budget: Budget,
    purpose: str,
    share: int = 3,
    pass_rows: int = 2**31,
) -> MapSizes:
    """For a BlockMap in which a row takes `row_bytes`, with its result and all that is made on the way."""
    if is_vectorized:
        wanted = min(_MOST_VECTOR_ROWS, _VECTOR_BYTES // row_bytes)
    else:
        wanted = min(_MOST_SINGLE_ROWS, max(_SINGLES_BYTES // row_bytes, batch_size))
    # The first batch should not wait for many passes over a tiny file.
    wanted = min(wanted, pass_rows + batch_size)
    # Each thread has a block in hand and one waiting.
    threads = budget.affordable(threads, 4 * _LEAST_ROWS * row_bytes, share=share + 1)
    rows = budget.affordable(max(wanted, _LEAST_ROWS), 4 * threads * row_bytes, share=share)
    if rows > batch_size:
        rows -= rows % batch_size
    budget.reserve(4 * threads * rows * row_bytes, purpose, "make the examples smaller")
    return MapSizes(rows, threads)


def plan_transform(stage: str, input_bytes: int, result_bytes: int, workers: int, budget: Budget) -> int:
    """The threads for a function of whole elements."""
    cpus = available_cpus()
    # Workers that feed it take up to half. Each side rests when it is ahead, so the other can use more than its part.
    cpus -= min(workers, cpus // 2)
    # A thread holds its input, its output and an intermediate; the consumer holds one more output.
    thread_bytes, kept_bytes = input_bytes + 2 * result_bytes, result_bytes
    # Each epoch has new threads, and malloc keeps freed outputs for each of them, unless they are very large.
    if result_bytes <= 32 * MIB:
        kept_bytes *= 12
    threads = budget.affordable(cpus, thread_bytes, kept_bytes)
    budget.reserve(threads * thread_bytes + kept_bytes, f"{stage}, whose result is {format_bytes(result_bytes)}")
    return threads


def plan_window(wanted: int, row_bytes: int, least: int, budget: Budget) -> Window:
    """A window of `wanted` rows, or as many as fit, but `least` in any case."""
    # With oneDNN, TensorFlow keeps the memory of large tensors, and the next pass may not get the same place.
    slot_bytes = 2 * row_bytes
    swap_rows = budget.affordable(min(512 * KIB // row_bytes, order.WINDOW // 4, wanted // 4), 16 * slot_bytes)
    # The rows coming in, as blocks and joined, and those going out.
    swap_bytes = 3 * swap_rows * row_bytes
    rows = min(wanted, max(budget.affordable(wanted, slot_bytes, swap_bytes), least, swap_rows))
    budget.reserve(rows * slot_bytes + swap_bytes, "the shuffle window")
    return Window(rows, swap_rows)


def plan_pool(wanted: int, example_bytes: int, tensors: int, budget: Budget) -> int:
    """How many of `wanted` single examples a Dataset.shuffle may hold."""
    slot_bytes = 2 * example_bytes + tensors * 256
    size = budget.take(wanted, slot_bytes, "the shuffle pool")
    malloc_trim.between_epochs(budget, size * slot_bytes, spare=0)
    return size
