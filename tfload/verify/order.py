"""How much a side shuffles, measured between two of its runs, or between two epochs of one."""

import itertools
import math
from collections.abc import Iterable

import numpy as np

from tfload.verify.recording import Array

_LEAST_EXAMPLES = 30


def _by_appearance(identities: Array) -> Array:
    """The distinct identities, in the order of their first appearance."""
    return identities[np.sort(np.unique(identities, return_index=True)[1])]


def spread(first: Array, second: Array) -> float | None:
    """The median distance, in `second`, between examples that are neighbours in `first`.

    It is 1 if at most the files are shuffled, and about the size of a shuffling pool. None if too few examples differ.
    """
    first, second = _by_appearance(first), _by_appearance(second)
    first, second = first[np.isin(first, second)], second[np.isin(second, first)]
    if len(first) < _LEAST_EXAMPLES:
        return None
    order = np.argsort(second)
    return float(np.median(np.abs(np.diff(order[np.searchsorted(second[order], first)]))))


def spread_between_epochs(identities: Array) -> float | None:
    """The same for each example's first and second appearance. None unless nearly all appear equally often."""
    _, firsts, times = np.unique(identities, return_index=True, return_counts=True)
    usual = np.median(times) if len(times) else 0
    if usual <= 1 or np.mean(times > usual) >= 0.05:
        return None
    return spread(identities, np.delete(identities, firsts))


def difference(old: list[Array], new: list[Array], may_mix: bool) -> str | None:
    """Say how the new side shuffles otherwise than the old, given each side's identities in two runs.

    `may_mix` is False if the old graph has neither a shuffling queue nor racing threads.
    """
    before, after = spread(*old), spread(*new)
    if before is None or after is None:
        return None
    figures = f"Neighbours in one run are {before:,.0f} apart in the next on the old side, and {after:,.0f} on the new."
    if before >= 3 and after <= 1:
        return f"The old side shuffles the examples, and the new one does not. {figures}"
    # The median of n gaps is good to about 1.2 / sqrt(n).
    if before > 1.3 * math.exp(8.5 / math.sqrt(len(np.unique(old[0])))) * after + 4:
        return f"The new side shuffles far less. {figures}"
    if before <= 1 and after >= 4 and not may_mix:
        return f"The old side keeps each file's records in order, and the new one mixes them. {figures}"
    before, after = spread_between_epochs(old[0]), spread_between_epochs(new[0])
    if before is not None and after is not None and before >= 3 and after <= 1:
        return "The old side shuffles anew for each epoch, and the new one repeats one order."
    return None


def lost_interleaving(in_files: Array, old: Iterable[Array], new: Array) -> str | None:
    """Say so if the old side's readers take turns and the new side reads file after file.

    `in_files` is the order of one reader alone. Runs are taken from `old` until one shows turns.
    """

    def neighbours_kept(identities: Array) -> float:
        pairs = set(itertools.pairwise(_by_appearance(identities).tolist()))
        return len(pairs & neighbours) / len(neighbours)

    neighbours = set(itertools.pairwise(_by_appearance(in_files).tolist()))
    is_sequential = len(neighbours) >= _LEAST_EXAMPLES and neighbours_kept(new) > 0.95
    if is_sequential and any(neighbours_kept(run) < 0.8 for run in old):
        return "The old side's readers take turns, and the new side reads one file after another."
    return None
