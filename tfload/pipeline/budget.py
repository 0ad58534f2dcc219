"""The accounting behind `memory_budget`: each stage reserves its buffers before it is built."""

import dataclasses
import math
from typing import Any

import tensorflow as tf

from tfload.errors import MemoryBudgetError
from tfload.resources.memory import format_bytes


@dataclasses.dataclass
class Budget:
    total: int
    used: int = 0

    @property
    def left(self) -> int:
        return self.total - self.used

    def reserve(self, size: int, purpose: str, remedy: str = "lower batch_size") -> None:
        if size > self.left:
            # Earlier stages take a share of whatever is given, so the total must grow in proportion.
            enough = math.ceil(size * self.total / max(self.left, 1) / 1e6)
            raise MemoryBudgetError(
                f"memory_budget is {format_bytes(self.total)}, of which {format_bytes(self.left)} is free "
                f"for {purpose}, and that needs {format_bytes(size)}. "
                f'Pass memory_budget="{enough}MB" or more, or {remedy}.'
            )
        self.used += size

    def affordable(self, wanted: int, each: int, fixed: int = 0) -> int:
        """How many of `wanted` things fit in half of what is left. At least one: `reserve` refuses that."""
        return max(1, min(wanted, (self.left // 2 - fixed) // max(each, 1)))


def element_bytes(spec: Any, *, rows: int | None = None, otherwise: int) -> int:
    """The size of one element whose open first dimensions are `rows` long.

    A string, or a tensor with another open dimension, has no static size and counts as `otherwise`.
    """
    total = 0
    for part in tf.nest.flatten(spec):
        if not isinstance(part, tf.TensorSpec) or part.dtype == tf.string or part.shape.rank is None:
            total += otherwise
            continue
        sizes = part.shape.as_list()
        if sizes[:1] == [None]:
            sizes[0] = rows
        total += otherwise if None in sizes else math.prod(sizes) * part.dtype.size
    return total
