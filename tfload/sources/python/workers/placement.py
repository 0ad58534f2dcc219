"""How many workers a source gets, and how its part of the budget is divided among them."""

import dataclasses
import os
import sys

from tfload.runtime.cpus import available_cpus
from tfload.runtime.memory import GIB, MIB, memory_left
from tfload.sources.python.reading import Job
from tfload.sources.python.sampling import Sample
from tfload.sources.python.sources import Access
from tfload.sources.python.workers import snapshot
from tfload.sources.python.workers.worker_pool import Sizes

_MOST_AUTOMATIC = 16
_DEPTH = 6
# A worker holds its block as made and as collected, malloc keeps as much again, and Python needs some room.
_BLOCKS_HELD, _LEAST_GROWTH = 4, 8 * MIB
_INTERPRETER_BYTES = 20 * MIB
# Sending a block costs a message each way. Its size matters little, since a large one is not copied again.
_SECONDS_A_BLOCK = 5e-4
# Less work than this does not pay for starting workers, and is too little to measure.
_EVIDENCE_SECONDS = 0.5


def obstacle(job: Job, sample: Sample, thorough: bool) -> str | None:
    """Why the source cannot run in workers, if it cannot."""
    if job.source.kind is Access.ONE_SHOT:
        return "an iterator cannot move to another process; pass the function that makes it, with shards="
    if os.name != "posix" or not sys.executable or getattr(sys, "frozen", False):
        return "workers need Linux or macOS, and a Python interpreter"
    if sample.stateful or not thorough:
        return sample.stateful
    try:
        snapshot.check(job)
    except snapshot.Unsendable as reason:
        return str(reason)
    return None


def automatic_workers() -> int:
    # A worker whose source imports TensorFlow takes half a gigabyte before it has read anything.
    return max(1, min(available_cpus(), _MOST_AUTOMATIC, memory_left() // GIB))


def least_bytes(block_bytes: int) -> int:
    """For one worker."""
    return (2 + _BLOCKS_HELD) * block_bytes + _LEAST_GROWTH + MIB


def divide(size: int, workers: int, block_bytes: int, kind: Access, spent: int) -> Sizes:
    """`spent` is what the source has grown by in this process."""
    size = max(size, least_bytes(block_bytes))
    workers = max(1, min(workers, size // least_bytes(block_bytes)))
    # Where the budget allows, it pays for these too.
    charged = min(spent + workers * _INTERPRETER_BYTES, (size - workers * least_bytes(block_bytes)) * 3 // 4)
    size, interpreter = size - charged, max(0, charged - spent) // workers
    arena = max(size // 3 // workers, 2 * block_bytes + MIB // 2)
    if kind is not Access.SHARDED or workers == 1:
        # Only a worker that is a whole shard ahead has use for more.
        arena = min(arena, (_DEPTH + 1) * block_bytes + MIB // 2)
    # A tenth is for what a worker grows by between two looks, and while a leak is traced.
    return Sizes(workers, arena, _DEPTH, (size - workers * arena) * 9 // 10, (arena + interpreter) * 9 // 10)


@dataclasses.dataclass
class WaitTimer:
    """How long the consumer has waited for blocks."""

    seconds: float = 0.0
    elements: int = 0
    blocks: int = 0

    def is_worth_workers(self, is_guess: bool = False) -> bool:
        """A guess needs a tenth of the evidence."""
        sending = self.blocks * _SECONDS_A_BLOCK
        evidence = _EVIDENCE_SECONDS / 10 if is_guess else _EVIDENCE_SECONDS
        return self.seconds > max(evidence, 2 * sending) and available_cpus() > 1

    def is_slower_than(self, timer: "WaitTimer") -> bool:
        return self.seconds > 2 * _EVIDENCE_SECONDS and self.seconds * timer.elements > timer.seconds * self.elements
