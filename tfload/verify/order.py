"""How much a side shuffles, measured between two of its runs, or between two epochs of one."""

import itertools
import math
from collections.abc import Iterable

import numpy as np

from tfload.verify.recording import Array

_LEAST_EXAMPLES = 30


def _by_appearance(identities: Array) -> Array:
    return identities[np.sort(np.unique(identities, return_index=True)[1])]


def spread(one: Array, other: Array) -> float | None:
    """How far apart, in `other`, are examples that are neighbours in `one`: the median.

    It is 1 if at most the files are shuffled, and about the size of a shuffling pool. None if too few examples differ.
    """
    one, other = _by_appearance(one), _by_appearance(other)
    one, other = one[np.isin(one, other)], other[np.isin(other, one)]
    if len(one) < _LEAST_EXAMPLES:
        return None
    order = np.argsort(other)
    return float(np.median(np.abs(np.diff(order[np.searchsorted(other[order], one)]))))


def spread_between_epochs(identities: Array) -> float | None:
    """The same for each example's first and second appearance. None unless nearly all appear equally often."""
    _, firsts, times = np.unique(identities, return_index=True, return_counts=True)
    usual = np.median(times) if len(times) else 0
    return spread(identities, np.delete(identities, firsts)) if usual > 1 and np.mean(times > usual) < 0.05 else None


def difference(old: list[Array], new: list[Array], may_mix: bool) -> str | None:
    """Each side's identities in two runs. Without `may_mix`, the old graph has neither a pool nor a race."""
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
    """`in_files` is the order of one reader alone. The runs of `old` are drawn until one shows turns."""

    def kept(identities: Array) -> float:
        pairs = set(itertools.pairwise(_by_appearance(identities).tolist()))
        return len(pairs & neighbours) / len(neighbours)

    neighbours = set(itertools.pairwise(_by_appearance(in_files).tolist()))
    if len(neighbours) >= _LEAST_EXAMPLES and kept(new) > 0.95 and any(kept(one) < 0.8 for one in old):
        return "The old side's readers take turns, and the new side reads one file after another."
    return None
