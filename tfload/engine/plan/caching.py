"""How many rows a cache may hold, and where."""

from collections.abc import Sequence

import tensorflow as tf

from tfload.engine.budget import Budget, element_bytes
from tfload.engine.cache import disk
from tfload.engine.cache.store import FINGERPRINT_BYTES, NUMBER_BYTES, CachePlan
from tfload.runtime.memory import memory_limit

CACHE_INDEX = "the cache's index"


def plan_cache(
    specs: Sequence[tf.TensorSpec],
    numbers: int | None,
    expected: int | None,
    kept_in: str | None,
    budget: Budget,
    least: int = 1,
) -> CachePlan | None:
    """Rows are found by their numbers, which are below `numbers`, or else by fingerprint.

    None if there is no room for `least` of them.
    """
    folder = kept_in or disk.default_folder()
    if folder is None or (numbers or 0) * NUMBER_BYTES > budget.left // 4:
        return None
    room = disk.free_bytes(folder) // 2
    if kept_in is None:
        # Random reads are only quick while the file stays in the page cache.
        room = min(room, memory_limit() // 2)
    capacity = min(room // (element_bytes(specs, otherwise=0) + 8), 2**31 - 1)
    if expected is not None:
        # A file that changes has another fingerprint.
        capacity = min(capacity, expected if numbers else 2 * expected)
    if not numbers:
        capacity = min(capacity, budget.left // 16 // FINGERPRINT_BYTES)
    if capacity < least:
        return None
    budget.reserve(numbers * NUMBER_BYTES if numbers else capacity * FINGERPRINT_BYTES, CACHE_INDEX)
    columns = tuple((spec.dtype.name, tuple(spec.shape.as_list())) for spec in specs)
    return CachePlan(columns, capacity, folder, numbers, expected)
