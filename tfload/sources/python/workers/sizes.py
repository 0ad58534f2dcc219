"""How a source's part of the budget is divided among its workers."""

import dataclasses

from tfload.runtime.memory import MIB

# A worker holds its block as made and as collected, malloc keeps as much again, and Python needs some room.
_BLOCKS_HELD, _LEAST_GROWTH = 4, 8 * MIB
# The pages of the program that a worker writes to, if only to count references.
_COPIED_BYTES = 20 * MIB


@dataclasses.dataclass(frozen=True)
class Sizes:
    workers: int
    arena_bytes: int
    # For all workers together.
    growth_bytes: int
    # What each worker fewer adds to that.
    spared_bytes: int

    def share(self, count: int) -> int:
        """What each of `count` workers may grow by."""
        return (self.growth_bytes + (self.workers - count) * self.spared_bytes) // count


def least_bytes(block_bytes: int) -> int:
    """For one worker."""
    return (2 + _BLOCKS_HELD) * block_bytes + _LEAST_GROWTH + MIB


def divide(size: int, workers: int, block_bytes: int, spent: int) -> Sizes:
    """`spent` is what the source has grown by in this process."""
    size = max(size, least_bytes(block_bytes))
    workers = max(1, min(workers, size // least_bytes(block_bytes)))
    # Where the budget allows, it pays for these too.
    charged = min(spent + workers * _COPIED_BYTES, (size - workers * least_bytes(block_bytes)) * 3 // 4)
    size, copied = size - charged, max(0, charged - spent) // workers
    arena = max(size // 3 // workers, 2 * block_bytes + MIB // 2)
    # A tenth is for what a worker grows by between two looks, and while a leak is traced.
    return Sizes(workers, arena, (size - workers * arena) * 9 // 10, (arena + copied) * 9 // 10)
