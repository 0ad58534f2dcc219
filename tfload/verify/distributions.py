"""Compare random components, whose values cannot be matched one by one.

Each test is set for a false alarm once in a billion, so that hundreds of them together stay negligible.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from tfload.verify.recording import WIDTH, Array, Recording

_LOG_ALARM = math.log(1e-9)
_SIGMAS = 6.5
_ROUNDING = 1e-4
_STATISTICS = ("mean", "spread", "first projection", "second projection", "slope", "minimum", "maximum", "size")


def difference(old: Recording, new: Recording, random: Sequence[int], stride: int) -> str | None:
    """Only every `stride`th example is independent of the others."""
    names = old.opening.components
    for number in random:
        if found := _other_variants(old.digests[::stride, number], new.digests[::stride, number]):
            return f"{names[number]} {found}."
    for what, before, after, scale in _measures(old, new, random):
        if found := _unlike(before[::stride], after[::stride], _ROUNDING * scale):
            return f"{what} {found}."
    for one, other in itertools.permutations(range(min(len(names), 12)), 2):
        if other in random and _has_come_loose(*(part.digests[::stride, [one, other]] for part in (old, new))):
            return (
                f"On the old side {names[one]} decides {names[other]}, and on the new it does not: they are unpaired."
            )
    return None


def _other_variants(old: Array, new: Array) -> str | None:
    """Flips and crops give an example only so many forms, which then come again."""
    (known, times), given = np.unique(old, return_counts=True), np.unique(new)
    noise = math.sqrt(sum(min(len(part), len(old) - len(part)) + 1 for part in (known, given)))
    if abs(len(known) - len(given)) > _SIGMAS * noise + len(known) / 50:
        return f"took {len(known):,} different values, and now takes {len(given):,}"
    # As many new values are expected to be unseen as there are old ones that came just once.
    expected, unseen = np.sum(times == 1) + 1, np.sum(~np.isin(new, known))
    if unseen > 2 * expected + _SIGMAS * math.sqrt(2 * expected) + len(new) / 50:
        return f"has values in {unseen:,} examples that it never had on the old side"
    return None


def _measures(old: Recording, new: Recording, random: Sequence[int]) -> Iterator[tuple[str, Array, Array, float]]:
    names, has_rows = old.opening.components, bool(old.cutting.batch)
    for number in random:
        is_small = math.prod(old.shapes[number][has_rows:]) <= WIDTH
        before, after = old.sketches[:, number], new.sketches[:, number]
        for place, statistic in enumerate(_STATISTICS):
            scale = np.abs(before[:, place] if is_small else before[:, :-1]).mean(0).max()
            what = f"Value {place}" if is_small else f"The {statistic}"
            yield f"{what} of {names[number]}", before[:, place], after[:, place], scale
    likenesses = new.likenesses
    for (one, other), before in old.likenesses.items():
        if {one, other} & {*random} and (one, other) in likenesses:
            yield f"The correlation of {names[one]} with {names[other]}", before, likenesses[one, other], 1.0
    for one, other in itertools.combinations(range(min(len(names), 12)), 2):
        for first, second in itertools.product(range(3), repeat=2) if {one, other} & {*random} else ():
            columns = [side.sketches[:, [one, other], [first, second]] for side in (old, new)]
            centre, width = columns[0].mean(0), columns[0].std(0)
            sizes = [np.abs(old.sketches[:, number, :-1]).mean(0).max() for number in (one, other)]
            if np.all(width > 100 * _ROUNDING * np.array(sizes)):
                before, after = (((part - centre) / width).prod(1) for part in columns)
                yield f"How {names[one]} varies with {names[other]}", before, after, 100.0


def _unlike(old: Array, new: Array, slack: float) -> str | None:
    """Kolmogorov and Smirnov's test, and a count of the values beyond the other side's range."""
    if not len(old) or not len(new):
        return None
    old, new = np.sort(old), np.sort(new)
    most = math.sqrt(-(_LOG_ALARM - math.log(2)) / 2 * (1 / len(old) + 1 / len(new)))
    for one, other in ((old, new), (new, old)):
        gap = np.max(np.arange(1, len(one) + 1) / len(one) - np.searchsorted(other, one + slack, "right") / len(other))
        beyond = max(np.sum(one < other[0] - slack), np.sum(one > other[-1] + slack))
        if gap > most or beyond * math.log(len(one) / (len(one) + len(other))) < _LOG_ALARM:
            before, after = (
                f"{part.mean():.4g} ± {part.std():.3g} ({part[0]:.4g} to {part[-1]:.4g})" for part in (old, new)
            )
            return f"was {before}, and is now {after}"
    return None


def _has_come_loose(old: Array, new: Array) -> bool:
    """Of pairs of digests: a first that comes again always brought the same second, and now often does not."""
    (repeats, lapses), (new_repeats, new_lapses) = (
        (len(pairs) - len(np.unique(pairs[:, 0])), len(np.unique(pairs, axis=0)) - len(np.unique(pairs[:, 0])))
        for pairs in (old, new)
    )
    if lapses or not repeats or not new_lapses:
        return False
    # The chance that all lapses fall to the new side.
    share, seen = new_repeats / (repeats + new_repeats), new_lapses / new_repeats
    return min(new_lapses * math.log(share), repeats * math.log(max(1 - seen, 0.5))) < _LOG_ALARM
