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
    """Describe a difference in the `random` components, if any. Every `stride`th example is independent."""
    names = old.header.components
    for index in random:
        if change := _change_of_variants(old.digests[::stride, index], new.digests[::stride, index]):
            return f"{names[index]} {change}."
    for measure, before, after, scale in _measures(old, new, random):
        if change := _change_of_distribution(before[::stride], after[::stride], _ROUNDING * scale):
            return f"{measure} {change}."
    for cause, effect in itertools.permutations(range(min(len(names), 12)), 2):
        pairs = (side.digests[::stride, [cause, effect]] for side in (old, new))
        if effect in random and _is_unpaired(*pairs):
            relation = f"{names[cause]} decides {names[effect]}"
            return f"On the old side {relation}, and on the new it does not: they are unpaired."
    return None


def _change_of_variants(old: Array, new: Array) -> str | None:
    """Compare the distinct digests. Flips and crops give an example only so many forms, which then repeat."""
    old_values, times = np.unique(old, return_counts=True)
    new_values = np.unique(new)
    noise = math.sqrt(sum(min(len(values), len(old) - len(values)) + 1 for values in (old_values, new_values)))
    if abs(len(old_values) - len(new_values)) > _SIGMAS * noise + len(old_values) / 50:
        return f"took {len(old_values):,} different values, and now takes {len(new_values):,}"
    # As many new values are expected to be unseen as there are old ones that came just once.
    expected, unseen = np.sum(times == 1) + 1, np.sum(~np.isin(new, old_values))
    if unseen > 2 * expected + _SIGMAS * math.sqrt(2 * expected) + len(new) / 50:
        return f"has values in {unseen:,} examples that it never had on the old side"
    return None


def _measures(old: Recording, new: Recording, random: Sequence[int]) -> Iterator[tuple[str, Array, Array, float]]:
    """Numbers to compare: a name, the old and the new side's value for each example, and their usual size."""
    names = old.header.components
    batch_axes = 1 if old.split.batch else 0
    for index in random:
        before, after = old.sketches[:, index], new.sketches[:, index]
        is_small = math.prod(old.shapes[index][batch_axes:]) <= WIDTH
        for column, statistic in enumerate(_STATISTICS):
            if is_small:
                name, scale = f"Value {column}", np.abs(before[:, column]).mean()
            else:
                name, scale = f"The {statistic}", _usual_size(before)
            yield f"{name} of {names[index]}", before[:, column], after[:, column], scale

    new_correlations = new.correlations
    for pair, before in old.correlations.items():
        if set(pair) & set(random) and pair in new_correlations:
            yield f"The correlation of {names[pair[0]]} with {names[pair[1]]}", before, new_correlations[pair], 1.0

    for pair in itertools.combinations(range(min(len(names), 12)), 2):
        if not set(pair) & set(random):
            continue
        sizes = np.array([_usual_size(old.sketches[:, index]) for index in pair])
        for columns in itertools.product(range(3), repeat=2):
            before, after = old.sketches[:, pair, columns], new.sketches[:, pair, columns]
            centre, width = before.mean(0), before.std(0)
            if np.all(width > 100 * _ROUNDING * sizes):
                before, after = (((values - centre) / width).prod(1) for values in (before, after))
                yield f"How {names[pair[0]]} varies with {names[pair[1]]}", before, after, 100.0


def _usual_size(sketches: Array) -> float:
    # The last statistic is a count of values.
    return float(np.abs(sketches[:, :-1]).mean(0).max())


def _change_of_distribution(old: Array, new: Array, slack: float) -> str | None:
    """Apply Kolmogorov and Smirnov's test, and count the values beyond the other side's range."""
    if not len(old) or not len(new):
        return None
    old, new = np.sort(old), np.sort(new)
    threshold = math.sqrt(-(_LOG_ALARM - math.log(2)) / 2 * (1 / len(old) + 1 / len(new)))
    for sample, reference in ((old, new), (new, old)):
        sample_cdf = np.arange(1, len(sample) + 1) / len(sample)
        reference_cdf = np.searchsorted(reference, sample + slack, "right") / len(reference)
        outliers = max(np.sum(sample < reference[0] - slack), np.sum(sample > reference[-1] + slack))
        log_chance = outliers * math.log(len(sample) / (len(old) + len(new)))
        if np.max(sample_cdf - reference_cdf) > threshold or log_chance < _LOG_ALARM:
            return f"was {_summary(old)}, and is now {_summary(new)}"
    return None


def _summary(values: Array) -> str:
    return f"{values.mean():.4g} ± {values.std():.3g} ({values.min():.4g} to {values.max():.4g})"


def _is_unpaired(old: Array, new: Array) -> bool:
    """Whether, in pairs of digests, the first decided the second on the old side, and now often does not."""

    def repeats_and_lapses(pairs: Array) -> tuple[int, int]:
        distinct_firsts = len(np.unique(pairs[:, 0]))
        return len(pairs) - distinct_firsts, len(np.unique(pairs, axis=0)) - distinct_firsts

    repeats, lapses = repeats_and_lapses(old)
    new_repeats, new_lapses = repeats_and_lapses(new)
    if lapses or not repeats or not new_lapses:
        return False
    # The chance that all lapses fall to the new side.
    share, seen = new_repeats / (repeats + new_repeats), new_lapses / new_repeats
    return min(new_lapses * math.log(share), repeats * math.log(max(1 - seen, 0.5))) < _LOG_ALARM
