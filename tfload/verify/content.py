"""Compare two recordings example by example, and say where they first differ."""

from collections.abc import Sequence

import numpy as np

from tfload.verify.recording import Array, Component, Recording

# Of a value's own size and its component's usual one: some 30 steps of its type, or 2 of a short one.
_ROUNDING = {"float16": 2e-3, "bfloat16": 2e-2, "float32": 4e-6, "float64": 1e-14}
_MOST_CANDIDATES = 64


def counts(first: Array, second: Array) -> tuple[Array, Array, Array]:
    """The values that either array has, and how often each occurs in the first and in the second."""
    values, indices = np.unique(np.concatenate([first, second]), return_inverse=True)
    in_first = np.bincount(indices[: len(first)], minlength=len(values))
    in_second = np.bincount(indices[len(first) :], minlength=len(values))
    return values, in_first, in_second


def distance(first: Array, second: Array) -> int:
    """How many values would have to go, from either array, to leave the same multiset."""
    _, in_first, in_second = counts(first, second)
    return int(np.abs(in_first - in_second).sum())


def forgive_rounding(old: Recording, new: Recording, also: Sequence[Recording] = ()) -> bool:
    """Give each new float the digest of an old one that it equals but for rounding. Says if any needed that."""
    is_rounded = False
    for index, component in enumerate(old.header.components):
        if component.dtype in _ROUNDING and (twins := _twins(old, new, index)):
            is_rounded = True
            for recording in (new, *also):
                digests = recording.digests[:, index]
                digests[:] = [twins.get(digest, digest) for digest in digests.tolist()]
    return is_rounded


def _twins(old: Recording, new: Recording, index: int) -> dict[int, int]:
    """Map the new digests of component `index` to old ones whose values differ only by rounding."""
    old_digests, old_rows = np.unique(old.digests[:, index], return_index=True)
    new_digests, new_rows = np.unique(new.digests[:, index], return_index=True)
    is_unmatched = ~np.isin(new_digests, old_digests)
    if not is_unmatched.any() or not len(old_digests):
        return {}
    component = old.header.components[index]
    rounding = _ROUNDING[component.dtype]
    sketches = old.sketches[old_rows, index]
    samples = [old.values[digest] for digest in old_digests[:200].tolist() if digest in old.values]
    sketch_scale, value_scale = _usual_sizes(sketches, samples, component.sparse)

    # Candidates are looked up by the statistic that tells most examples apart.
    statistics = (sketches / (sketch_scale + 1e-300)).T
    column = int(np.argmax([len(np.unique(statistic.astype("f2"))) for statistic in statistics]))
    order = np.argsort(sketches[:, column])
    keys = sketches[order, column]
    twins = {}
    misses = 0
    unmatched_sketches = new.sketches[new_rows[is_unmatched], index]
    for digest, sketch in zip(new_digests[is_unmatched].tolist(), unmatched_sketches, strict=True):
        slack = max(rounding, 1e-12) * (np.abs(sketch) + sketch_scale)
        start, stop = np.searchsorted(keys, [sketch[column] - slack[column], sketch[column] + slack[column] + 1e-300])
        near = order[start : max(stop, start + 1)]
        gaps = (np.abs(sketches[near] - sketch) / (slack + 1e-300)).max(1)
        candidates = near[np.argsort(gaps)][: min((gaps <= 1).sum(), _MOST_CANDIDATES)]
        for twin in old_digests[candidates].tolist():
            if _is_close(old.values.get(twin), new.values.get(digest), value_scale, component):
                twins[digest] = twin
                break
        misses += digest not in twins
        if misses > 2000:
            break
    return twins


def _usual_sizes(sketches: Array, samples: list[Array], is_sparse: bool) -> tuple[Array, Array]:
    """The usual magnitude of a component's sketches, and of its values."""
    sizes = np.abs(sketches)
    is_small = all(sample.size <= sketches.shape[1] for sample in samples)
    of_sketches = sizes.mean(0) if is_small else sizes[:, :-1].mean(0).max()
    if is_sparse:
        # The other columns are indices, which may be far larger.
        values = np.concatenate([[0], *(sample[:, -1] for sample in samples)])
        return of_sketches, np.nan_to_num(np.abs(values)).mean()
    if len({sample.shape for sample in samples}) == 1:
        return of_sketches, np.nan_to_num(np.abs(samples)).mean(0)
    return of_sketches, sizes[:, :2].mean()


def _is_close(old: Array | None, new: Array | None, usual: Array, component: Component) -> bool:
    if old is None or new is None:
        return True
    if old.shape != new.shape:
        return False
    if component.sparse and not np.array_equal(old[:, :-1], new[:, :-1]):
        return False
    rounding = _ROUNDING[component.dtype]
    with np.errstate(all="ignore"):
        equal = (old == new) | (np.isnan(old) & np.isnan(new))
        return bool(np.all(equal | (np.abs(old - new) <= rounding * (np.abs(old) + usual)) & np.isfinite(old)))


def first_in_sequence(old: Recording, new: Recording, components: Sequence[int]) -> str | None:
    """Describe the first example at which the recordings differ in these components, if any."""
    length = min(len(old.digests), len(new.digests))
    unequal = np.argwhere(old.digests[:length, components] != new.digests[:length, components])
    if not len(unequal):
        return None
    example, index = int(unequal[0, 0]), components[unequal[0, 1]]
    return f"At {old.place(example)}, {_contrast(old, example, new, example, index)}."


def first_in_multiset(old: Recording, new: Recording, components: Sequence[int], suspects: Array) -> str:
    """Describe one of the `suspects`, which are the identities whose counts differ."""
    old_ids, new_ids = old.identities(components), new.identities(components)
    unmatched = np.flatnonzero(np.isin(new_ids, suspects) & ~np.isin(new_ids, old_ids))
    if len(unmatched):
        first = _describe_unmatched(old, new, components, int(unmatched[0]))
        return f"{len(unmatched):,} new examples are not among the old. {first}"
    example = int(np.flatnonzero(np.isin(old_ids, suspects))[0])
    before, after = (int((ids == old_ids[example]).sum()) for ids in (old_ids, new_ids))
    return (
        f"The counts of {len(suspects):,} examples differ. That at the old {old.place(example)}, whose "
        f"{old.header.components[components[0]]} is {_value(old, example, components[0])}, comes {before:,} times "
        f"in the old data and {after:,} in the new."
    )


def _describe_unmatched(old: Recording, new: Recording, components: Sequence[int], example: int) -> str:
    """Contrast a new example with the old one that is most like it."""
    matches = old.digests[:, components] == new.digests[example, components]
    # A match in a rare value, such as an image, says more than one in a label.
    scores = (matches / np.maximum(matches.sum(0), 1)).sum(1)
    nearest, names = int(scores.argmax()), old.header.components
    shared = [index for index, match in zip(components, matches[nearest], strict=True) if match]
    index = next(index for index in components if index not in shared)
    if not shared or np.sum(scores == scores[nearest]) > len(scores) // 20 + 8:
        return f"The first is at {new.place(example)}, where {names[index]} is {_value(new, example, index)}."
    return (
        f"That at {new.place(example)} has the {names[shared[0]]} of that at the old {old.place(nearest)}, but "
        f"{_contrast(old, nearest, new, example, index)}."
    )


def _contrast(old: Recording, old_example: int, new: Recording, new_example: int, index: int) -> str:
    component = old.header.components[index]
    before = old.values.get(old.digests[old_example, index])
    after = new.values.get(new.digests[new_example, index])
    if before is not None and after is not None and before.shape != after.shape:
        return f"{component} had the shape {before.shape}, and now has {after.shape}"
    if before is None or after is None or before.size <= 4:
        return f"{component} was {_value(old, old_example, index)}, and is now {_value(new, new_example, index)}"
    unequal = before != after
    if component.dtype in _ROUNDING:
        # A large sparse index can be wrong and yet close.
        beyond_rounding = ~np.isclose(before, after, _ROUNDING[component.dtype], 0, equal_nan=True)
        if beyond_rounding.any():
            unequal = beyond_rounding
    place = tuple(map(int, np.unravel_index(unequal.argmax(), before.shape)))
    return f"{component} at {list(place)} was {before[place]!s:.60}, and is now {after[place]!s:.60}"


def _value(recording: Recording, example: int, index: int) -> str:
    value = recording.values.get(recording.digests[example, index])
    if value is None:
        return f"a tensor whose statistics start {recording.sketches[example, index, :2].round(6).tolist()}"
    items = ", ".join(f"{item!s:.60}" for item in value.flat[:4])
    if value.size > 4:
        items += ", ..."
    return f"[{items}]" if value.ndim else items
