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
from tfload.resources import cgroups

KIB, MIB, GIB = 2**10, 2**20, 2**30
# The drop-ins have TF1's signatures, so their budget cannot be an argument.
BUDGET_VARIABLE = "TFLOAD_MEMORY_BUDGET"

_default: contextvars.ContextVar[object] = contextvars.ContextVar("default_budget", default=None)
_SIZE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)


def memory_limit(root: Path = Path("/")) -> int:
    limits = [psutil.virtual_memory().total]
    for name in ("memory.max", "memory.limit_in_bytes"):
        limits += [int(word) for (word,) in cgroups.settings(root, "memory", name) if word.isdigit()]
    return min(limits)


def memory_left(root: Path = Path("/")) -> int:
    """What can still be allocated before the machine or the container has to kill something."""
    left = [psutil.virtual_memory().available]
    for names, caches in (
        (("memory.max", "memory.current"), ("active_file", "inactive_file")),
        (("memory.limit_in_bytes", "memory.usage_in_bytes"), ("total_active_file", "total_inactive_file")),
    ):
        for limit, used, *words in cgroups.settings(root, "memory", *names, "memory.stat"):
            if limit.isdigit():
                cached = sum(int(size) for name, size in zip(words[::2], words[1::2], strict=False) if name in caches)
                left.append(int(limit) - int(used) + cached)
    return max(0, min(left))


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
