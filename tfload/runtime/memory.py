"""Memory sizes: what the container allows, and what the user asked for."""

import contextlib
import contextvars
import numbers
import os
import re
from collections.abc import Iterator
from pathlib import Path

import psutil

from tfload.errors import MemoryBudgetError
from tfload.runtime import cgroups

KIB, MIB, GIB = 2**10, 2**20, 2**30
# The drop-ins have TF1's signatures, so their budget cannot be an argument.
BUDGET_VARIABLE = "TFLOAD_MEMORY_BUDGET"

_default: contextvars.ContextVar[object] = contextvars.ContextVar("default_budget", default=None)
_SIZE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)


def memory_limit(root: Path = Path("/")) -> int:
    limits = [limit for group in cgroups.folders(root, "memory") for limit in _limits(group)]
    return min([psutil.virtual_memory().total, *limits])


def memory_left(root: Path = Path("/")) -> int:
    """What can still be allocated before the machine or the container has to kill or stall something."""
    left = [psutil.virtual_memory().available]
    for group in cgroups.folders(root, "memory"):
        if limits := _limits(group):
            left.append(min(limits) - _used(group))
    return max(0, min(left))


def _limits(group: Path) -> list[int]:
    """Past memory.high, the kernel stalls a process for as long as it takes to get below."""
    names = "memory.max", "memory.high", "memory.limit_in_bytes"
    limits = [limit for name in names for limit in cgroups.numbers(group / name)]
    # Version 1 also tells the least limit of the groups above, which a container cannot see.
    if limits and (inherited := cgroups.table(group / "memory.stat").get("hierarchical_memory_limit")):
        limits.append(inherited)
    return limits


def _used(group: Path) -> int:
    """Without the caches that the kernel would give up."""
    stat = cgroups.table(group / "memory.stat")
    if used := cgroups.numbers(group / "memory.usage_in_bytes"):
        caches = ["total_active_file", "total_inactive_file"]
    else:
        used = cgroups.numbers(group / "memory.current")
        caches = ["active_file", "inactive_file", "slab_reclaimable"]
    return max(0, sum(used) - sum(stat.get(name, 0) for name in caches))


def is_running_out(step: int) -> bool:
    """Whether a few more steps of this size, or a little other work, could use up the memory."""
    return memory_left() < min(GIB, memory_limit() // 16) + 3 * step


@contextlib.contextmanager
def default_budget(budget: object) -> Iterator[None]:
    """The budget of loaders that are made inside, unless they have their own."""
    token = _default.set(budget)
    try:
        yield
    finally:
        _default.reset(token)


def budget_bytes(budget: object) -> int:
    """The `memory_budget` option in bytes. "MB" is 10**6 bytes and "MiB" is 2**20."""
    budget = _default.get() if budget is None else budget
    name = "memory_budget" if budget is not None else BUDGET_VARIABLE
    if budget is None and not (budget := os.environ.get(BUDGET_VARIABLE)):
        return min(GIB, memory_limit() // 4)
    size = 0.0
    if isinstance(budget, str) and (match := _SIZE.fullmatch(budget)):
        number, prefix, binary = match.groups()
        power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
        size = float(number) * (1024 if binary else 1000) ** power
    elif isinstance(budget, numbers.Real) and not isinstance(budget, bool):
        size = float(budget)
    if not 1 <= size < float("inf"):
        raise MemoryBudgetError(
            f'{name}={budget!r} is not a size. Give a number of bytes, or text such as "512MB" or "2GiB".'
        )
    return int(size)


def format_bytes(size: int) -> str:
    for unit, name in ((GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if size >= unit:
            return f"{size / unit:.1f} {name}"
    return f"{size} bytes"
