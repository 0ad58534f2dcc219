"""The account behind `memory_budget`. The plan reserves every buffer here before it is built."""

import math
import weakref
from typing import Any, NamedTuple

import tensorflow as tf

from tfload.errors import MemoryBudgetError
from tfload.runtime.memory import format_bytes
from tfload.runtime.process import malloc_trim

# A string costs this much besides its bytes.
STRING_BYTES = 48
_built: "weakref.WeakSet[Budget]" = weakref.WeakSet()


def in_use() -> int:
    """The sum of the budgets whose pipelines are still alive, and keep them."""
    return sum(budget.total for budget in list(_built))


class Reservation(NamedTuple):
    size: int
    purpose: str
    # The part of what was left that its stage would take of a larger budget.
    appetite: float


class Budget:
    """Build a pipeline inside `with Budget(total) as budget:`, which refuses it at the end if it does not fit."""

    def __init__(self, total: int, how_to_raise: str = 'Pass memory_budget="{}"') -> None:
        self.total, self.reservations = total, list[Reservation]()
        # For `tfload.explain`: those of each stage that has some.
        self.threads: dict[str, int] = {}
        self._how_to_raise, self._appetite = how_to_raise, 0.0
        # The first reservation that did not fit, and what the user can do about it.
        self._shortfall: tuple[str, str] | None = None

    @property
    def left(self) -> int:
        return self.total - sum(reservation.size for reservation in self.reservations)

    def reserve(self, size: int, purpose: str, remedy: str = "lower batch_size") -> None:
        if size > self.left and self._shortfall is None:
            free = f"{format_bytes(self.left)} is free for {purpose}, and that needs {format_bytes(size)}"
            self._shortfall = free, remedy
        self.reservations.append(Reservation(size, purpose, self._appetite))
        self._appetite = 0.0

    def affordable(self, wanted: int, unit_bytes: int, fixed_bytes: int = 0, share: int = 2) -> int:
        """How many of `wanted` things fit in a half, or other `share`, of what is left. At least one."""
        count = max(1, min(wanted, (self.left // share - fixed_bytes) // max(unit_bytes, 1)))
        self._appetite = max(self._appetite, (count < wanted) / share)
        return count

    def take(self, wanted: int, unit_bytes: int, purpose: str, remedy: str = "lower batch_size", share: int = 2) -> int:
        """Reserve as many of `wanted` things as are affordable, and return their number."""
        count = self.affordable(wanted, unit_bytes, share=share)
        self.reserve(count * unit_bytes, purpose, remedy)
        return count

    def reserve_batches(self, count: int, batch_bytes: int) -> None:
        self.reserve(count * batch_bytes, f"{count} batches of {format_bytes(batch_bytes)} in flight")

    def __enter__(self) -> "Budget":
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error is not None:
            return
        if self._shortfall is None:
            _built.add(self)
            malloc_trim.note_budget(self.total)
            return
        enough = 0
        for size, _purpose, appetite in reversed(self.reservations):
            enough = max(size + enough, math.ceil(enough / (1 - appetite)))
        free, remedy = self._shortfall
        raise MemoryBudgetError(
            f"memory_budget is {format_bytes(self.total)}, of which {free}. "
            f"{self.raised_to(enough)} or more, or {remedy}."
        )

    def raised_to(self, size: int) -> str:
        """Say how to ask for a budget of this size."""
        return self._how_to_raise.format(f"{math.ceil(size / 1e6)}MB")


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
