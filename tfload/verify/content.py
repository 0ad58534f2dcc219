"""Compare two recordings example by example, and say where they first differ."""

import collections
from collections.abc import Sequence

import numpy as np

from tfload.verify.recording import Array, Recording

# Of a value's own size and its component's usual one: some 30 steps of its type, or 2 of a short one.
_ROUNDING = {"float16": 2e-3, "bfloat16": 2e-2, "float32": 4e-6, "float64": 1e-14}
_MOST_CANDIDATES = 64


def counts(one: Array, other: Array) -> tuple[Array, Array, Array]:
    """Each value that either has, and how often it is in each."""
    values, places = np.unique(np.concatenate([one, other]), return_inverse=True)
    return values, *(np.bincount(part, minlength=len(values)) for part in np.split(places, [len(one)]))  # type: ignore[return-value]


def distance(one: Array, other: Array) -> int:
    """How many values would have to go, from either, to leave the same multiset."""
    _, first, second = counts(one, other)
    return int(np.abs(first - second).sum())


def forgive_rounding(old: Recording, new: Recording, also: Sequence[Recording] = ()) -> bool:
    """Give each new float the digest of an old one that it equals but for rounding. Says if any needed that."""
    found = False
    for number, component in enumerate(old.opening.components):
        if component.dtype in _ROUNDING and (twins := _twins(old, new, number)):
            found = True
            for recording in (new, *also):
                recording.digests[:, number] = [twins.get(one, one) for one in recording.digests[:, number].tolist()]
    return found


def _twins(old: Recording, new: Recording, number: int) -> dict[int, int]:
    (known, first), (given, places) = (np.unique(one.digests[:, number], return_index=True) for one in (old, new))
    strange = ~np.isin(given, known)
    if not strange.any() or not len(known):
        return {}
    sketches, rounding = old.sketches[first, number], _ROUNDING[old.opening.components[number].dtype]
    kept = [old.values[one] for one in known[:200].tolist() if one in old.values]
    is_small = all(one.size <= sketches.shape[1] for one in kept)
    usual = np.abs(sketches).mean(0) if is_small else np.abs(sketches[:, :-1]).mean(0).max()
    alike = bool(kept) and len({one.shape for one in kept}) == 1
    usual_values = np.nan_to_num(np.abs(kept)).mean(0) if alike else np.abs(sketches[:, :2]).mean()
    column = int(np.argmax([len(np.unique(part.astype("f2"))) for part in (sketches / (usual + 1e-300)).T]))
    order = np.argsort(sketches[:, column])
    keys, twins, misses = sketches[order, column], {}, 0
    for digest, sketch in zip(given[strange].tolist(), new.sketches[places[strange], number], strict=True):
        slack = max(rounding, 1e-12) * (np.abs(sketch) + usual)
        start, stop = np.searchsorted(keys, sketch[column] + slack[column] * np.array([-1, 1]) + [0, 1e-300])
        near = order[start : max(stop, start + 1)]
        gaps = (np.abs(sketches[near] - sketch) / (slack + 1e-300)).max(1)
        for twin in known[near[np.argsort(gaps)][: min((gaps <= 1).sum(), _MOST_CANDIDATES)]].tolist():
            if _is_close(old.values.get(twin), new.values.get(digest), usual_values, rounding):
                twins[digest] = twin
                break
        misses += digest not in twins
        if misses > 2000:
            break
    return twins


def _is_close(old: Array | None, new: Array | None, usual: Array, rounding: float) -> bool:
    if old is None or new is None:
        return True
    if old.shape != new.shape:
        return False
    with np.errstate(all="ignore"):
        equal = (old == new) | (np.isnan(old) & np.isnan(new))
        return bool(np.all(equal | (np.abs(old - new) <= rounding * (np.abs(old) + usual)) & np.isfinite(old)))


def first_in_sequence(old: Recording, new: Recording, components: Sequence[int]) -> str | None:
    length = min(len(old.digests), len(new.digests))
    unequal = np.argwhere(old.digests[:length, components] != new.digests[:length, components])
    if not len(unequal):
        return None
    example, number = int(unequal[0, 0]), components[unequal[0, 1]]
    return f"At {old.place(example)}, {_contrast(old, example, new, example, number)}."


def first_in_multiset(old: Recording, new: Recording, components: Sequence[int], suspects: Array) -> str:
    """`suspects` are the identities whose counts differ."""
    known, given = old.identities(components), new.identities(components)
    strange = np.flatnonzero(np.isin(given, suspects) & ~np.isin(given, known))
    if len(strange):
        return (
            f"{len(strange):,} new examples are not among the old. {_stranger(old, new, components, int(strange[0]))}"
        )
    example = int(np.flatnonzero(np.isin(known, suspects))[0])
    before, after = (int((one == known[example]).sum()) for one in (known, given))
    return (
        f"The counts of {len(suspects):,} examples differ. That at the old {old.place(example)}, whose "
        f"{old.opening.components[components[0]]} is {_value(old, example, components[0])}, comes {before:,} times "
        f"in the old data and {after:,} in the new."
    )


def _stranger(old: Recording, new: Recording, components: Sequence[int], example: int) -> str:
    matches = old.digests[:, components] == new.digests[example, components]
    # A match in a rare value, such as an image, says more than one in a label.
    scores = (matches / np.maximum(matches.sum(0), 1)).sum(1)
    nearest, names = int(scores.argmax()), old.opening.components
    shared = [number for number, match in zip(components, matches[nearest], strict=True) if match]
    number = next(one for one in components if one not in shared)
    if not shared or collections.Counter(scores.tolist())[scores[nearest]] > len(scores) // 20 + 8:
        return f"The first is at {new.place(example)}, where {names[number]} is {_value(new, example, number)}."
    return (
        f"That at {new.place(example)} has the {names[shared[0]]} of that at the old {old.place(nearest)}, but "
        f"{_contrast(old, nearest, new, example, number)}."
    )


def _contrast(old: Recording, one: int, new: Recording, other: int, number: int) -> str:
    name = old.opening.components[number]
    before, after = old.values.get(old.digests[one, number]), new.values.get(new.digests[other, number])
    if before is not None and after is not None and before.shape != after.shape:
        return f"{name} had the shape {before.shape}, and now has {after.shape}"
    if before is None or after is None or before.size <= 4:
        return f"{name} was {_value(old, one, number)}, and is now {_value(new, other, number)}"
    rounding = _ROUNDING.get(name.dtype) if before.dtype != object else None
    unequal = ~np.isclose(before, after, rounding, 0, equal_nan=True) if rounding else before != after
    place = tuple(map(int, np.unravel_index(unequal.argmax(), before.shape)))
    return f"{name} at {list(place)} was {before[place]!s:.60}, and is now {after[place]!s:.60}"


def _value(recording: Recording, example: int, number: int) -> str:
    value = recording.values.get(recording.digests[example, number])
    if value is None:
        return f"a tensor whose statistics start {recording.sketches[example, number, :2].round(6).tolist()}"
    items = ", ".join(f"{one!s:.60}" for one in value.flat[:4])
    return f"[{items}{', ...' * (value.size > 4)}]" if value.ndim else items
