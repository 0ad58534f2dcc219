"""One run of one side, reduced to a digest and a few numbers for each component of each example."""

import dataclasses
import functools
import hashlib
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfload.runtime.memory import MIB

Array = NDArray[Any]
WIDTH = 8
# Values are kept to be shown, and to be compared within rounding.
_KEPT_BYTES = 48 * MIB
_MOST_PAIRED = 5


@dataclasses.dataclass(frozen=True)
class Component:
    name: str
    dtype: str
    shape: list[int | None] | None
    sparse: bool

    def __str__(self) -> str:
        return f"output{self.name}"


@dataclasses.dataclass(frozen=True)
class Header:
    """What a side's graph shows. All after `engine` is known only for queue runners."""

    components: list[Component]
    version: str
    engine: str
    # 0 with no batch call.
    batch: int | None = None
    # 0 for endless.
    epochs: int | None = None
    pool: bool = False
    shuffles: bool = False
    races: bool = False
    draws_by_batch: bool = False


@dataclasses.dataclass(frozen=True)
class Trailer:
    steps: int
    ending: str
    # From the first step to the last.
    seconds: float
    peak: int
    passes: int
    forced: int
    draws: int
    uses_tfload: bool

    @property
    def has_ended(self) -> bool:
        return self.ending == "ended"


@dataclasses.dataclass(frozen=True)
class ExampleSplit:
    """How a step divides into examples. Both sides are cut alike."""

    # 0 if a step is one example.
    batch: int = 0
    # The components whose rows may have been padded to the longest of a batch.
    padded: frozenset[int] = frozenset()


class Recording:
    closing: Trailer

    def __init__(self, opening: Header, cutting: ExampleSplit, keeps_values: bool) -> None:
        self.opening, self.cutting = opening, cutting
        self.sizes: list[int] = []
        # Those of the first step.
        self.shapes: list[tuple[int, ...]] = []
        self.values: dict[int, Array] = {}
        self._room = _KEPT_BYTES * keeps_values
        self._digests: list[Array] = []
        self._sketches: list[Array] = []
        self._likenesses: dict[tuple[int, int], list[Array]] = {}

    def add(self, arrays: Sequence[Array]) -> None:
        given = iter(arrays)
        parts = [list(itertools.islice(given, 3 if one.sparse else 1)) for one in self.opening.components]
        shapes = [tuple(part[2].tolist()) if part[1:] else part[0].shape for part in parts]
        self.shapes = self.shapes or shapes
        leading = [shape[0] for shape in shapes if shape and 0 < shape[0] <= self.cutting.batch]
        count = self.cutting.batch if self.cutting.batch in leading else max(leading, key=leading.count, default=0)
        columns = [
            _rows(part, count, number in self.cutting.padded) if count and shape[:1] == (count,) else [_whole(part)]
            for number, (part, shape) in enumerate(zip(parts, shapes, strict=True))
        ]
        self.sizes.append(count := max(count, 1))
        digests = [np.broadcast_to(self._digested(rows), count) for rows in columns]
        self._digests.append(np.stack(digests, 1))
        self._sketches.append(np.stack([np.broadcast_to(_sketched(rows), (count, WIDTH)) for rows in columns], 1))
        large = [number for number, rows in enumerate(columns) if rows[0].dtype != object and rows[0].size > WIDTH]
        for one, other in itertools.combinations(large[:_MOST_PAIRED], 2):
            found = map(_likeness, columns[one], columns[other])
            self._likenesses.setdefault((one, other), []).append(np.fromiter(found, float))

    def _digested(self, rows: Sequence[Array] | Array) -> Array:
        found = []
        for row in map(np.asarray, rows):
            data = repr(row.tolist()).encode() if row.dtype == object else row.tobytes()
            digest = hashlib.blake2b(data + repr(row.shape).encode(), digest_size=8).digest()
            found.append(number := int.from_bytes(digest, "little", signed=True))
            if self._room > 0 and number not in self.values:
                self.values[number] = row.copy()
                self._room -= len(data) + 250
        return np.array(found, np.int64)

    @functools.cached_property
    def digests(self) -> Array:
        """By example and component."""
        return np.concatenate(self._digests or [np.zeros((0, len(self.opening.components)), np.int64)])

    @functools.cached_property
    def sketches(self) -> Array:
        """By example, component and statistic."""
        return np.concatenate(self._sketches or [np.zeros((0, len(self.opening.components), WIDTH))])

    @property
    def likenesses(self) -> dict[tuple[int, int], Array]:
        """For pairs of large components, how alike they are in each example."""
        return {pair: np.concatenate(parts) for pair, parts in self._likenesses.items()}

    def identities(self, components: Sequence[int]) -> Array:
        """One number for each example, which these components decide."""
        found = np.zeros(len(self.digests), np.int64)
        for number in components:
            found = found * 6364136223846793005 + self.digests[:, number]
        return found

    def place(self, example: int) -> str:
        ends = np.cumsum(self.sizes)
        step = int(np.searchsorted(ends, example, "right"))
        return f"step {step + 1:,}" + f", row {example - ends[step] + self.sizes[step]:,}" * bool(self.cutting.batch)


def _whole(part: Sequence[Array]) -> Array:
    return _entries(part[0], part[1]) if part[1:] else part[0]


def _entries(indices: Array, values: Array) -> Array:
    """Of a sparse tensor: each one's indices, and then its value."""
    return np.column_stack([indices.astype(object if values.dtype == object else float), values])


def _rows(part: Sequence[Array], count: int, is_padded: bool) -> list[Array]:
    if part[1:]:
        indices, values, _ = part
        return [
            _entries(indices[chosen, 1:], values[chosen]) for chosen in (indices[:, 0] == row for row in range(count))
        ]
    rows = [part[0][row, ...] for row in range(count)]
    return list(map(_unpadded, rows)) if is_padded else rows


def _unpadded(row: Array) -> Array:
    used = np.nonzero(np.atleast_1d(row != (b"" if row.dtype == object else 0)))
    return row[tuple(slice(places.max(initial=-1) + 1) for places in used)] if row.ndim else row


@functools.lru_cache(64)
def _directions(size: int) -> Array:
    signs = np.random.default_rng(size).choice([-1.0, 1.0], (2, size))
    return np.vstack([signs, np.linspace(-1, 1, size)]).T / np.sqrt(size)


def _sketched(rows: Sequence[Array]) -> Array:
    """A small example's own values, or a large one's mean, spread, projections, extremes and size."""
    if any(row.shape != rows[0].shape for row in rows):
        return np.concatenate([_sketched([row]) for row in rows])
    flat = np.stack(rows).reshape(len(rows), rows[0].size)
    if flat.dtype == object:
        flat = np.array([[len(one) if isinstance(one, bytes) else one for one in row] for row in flat], float)
    flat = np.nan_to_num(np.real(flat).astype(float), posinf=1e30, neginf=-1e30)
    if flat.shape[1] <= WIDTH:
        return np.hstack([flat, np.zeros((len(flat), WIDTH - flat.shape[1]))])
    sizes = np.full(len(flat), flat.shape[1])
    return np.column_stack(
        [flat.mean(1), flat.std(1), flat @ _directions(flat.shape[1]), flat.min(1), flat.max(1), sizes]
    )


def _likeness(one: Array, other: Array) -> float:
    """The correlation of two images or series over their places, whatever their channels."""
    shared = len(
        list(itertools.takewhile(lambda sizes: sizes[0] == sizes[1], zip(one.shape[:2], other.shape, strict=False)))
    )
    places = int(np.prod(one.shape[:shared]))
    if places < 2 or not one.size or not other.size:
        return 0.0
    with np.errstate(all="ignore"):
        first, second = (np.real(part).reshape(places, -1).mean(1, dtype=float) for part in (one, other))
        first, second = first - first.mean(), second - second.mean()
        return float(np.nan_to_num(first @ second / np.sqrt((first @ first) * (second @ second))))
