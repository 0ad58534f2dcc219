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
    """One tensor of a step's output."""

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
    """What the probe reports at the end of a run."""

    steps: int
    # False if it was cut short.
    has_ended: bool
    # From the first step to the last.
    seconds: float
    peak: int
    passes: int
    # How many endless repeats were given an end, and how many random ops were pinned.
    forced: int
    draws: int
    uses_tfload: bool


@dataclasses.dataclass(frozen=True)
class ExampleSplit:
    """How a step divides into examples. Both sides are cut alike."""

    # 0 if a step is one example.
    batch: int = 0
    # The components whose rows may have been padded to the longest of a batch.
    padded: frozenset[int] = frozenset()


class Recording:
    """A digest of every example tells whether it is equal to another, and a sketch how near it is."""

    trailer: Trailer

    def __init__(self, header: Header, split: ExampleSplit, keeps_values: bool) -> None:
        self.header, self.split = header, split
        self.sizes: list[int] = []
        # Those of the first step.
        self.shapes: list[tuple[int, ...]] = []
        self.values: dict[int, Array] = {}
        self._bytes_left = _KEPT_BYTES if keeps_values else 0
        self._digests: list[Array] = []
        self._sketches: list[Array] = []
        self._correlations: dict[tuple[int, int], list[Array]] = {}

    def add(self, arrays: Sequence[Array]) -> None:
        """Record one step. A sparse component has three arrays: indices, values and dense shape."""
        remaining = iter(arrays)
        parts, shapes = [], []
        for component in self.header.components:
            if component.sparse:
                parts.append(list(itertools.islice(remaining, 3)))
                shapes.append(tuple(parts[-1][2].tolist()))
            else:
                parts.append([next(remaining)])
                shapes.append(parts[-1][0].shape)
        self.shapes = self.shapes or shapes

        count = self._batch_size(shapes)
        columns = []
        for index, (part, shape) in enumerate(zip(parts, shapes, strict=True)):
            if count and shape[:1] == (count,):
                columns.append(_rows(part, count, index in self.split.padded))
            else:
                columns.append([_whole(part)])
        count = max(count, 1)
        self.sizes.append(count)
        self._digests.append(np.stack([np.broadcast_to(self._digest(rows), count) for rows in columns], 1))
        self._sketches.append(np.stack([np.broadcast_to(_sketch(rows), (count, WIDTH)) for rows in columns], 1))
        large = [index for index, rows in enumerate(columns) if rows[0].dtype != object and rows[0].size > WIDTH]
        for first, second in itertools.combinations(large[:_MOST_PAIRED], 2):
            correlations = np.fromiter(map(_correlation, columns[first], columns[second]), float)
            self._correlations.setdefault((first, second), []).append(correlations)

    def _batch_size(self, shapes: list[tuple[int, ...]]) -> int:
        """The number of examples in a step, which is less in a short last batch. 0 if it is no batch."""
        leading = [shape[0] for shape in shapes if shape and 0 < shape[0] <= self.split.batch]
        if self.split.batch in leading:
            return self.split.batch
        return max(leading, key=leading.count, default=0)

    def _digest(self, rows: Sequence[Array] | Array) -> Array:
        digests = []
        for row in map(np.asarray, rows):
            data = repr(row.tolist()).encode() if row.dtype == object else row.tobytes()
            digest = hashlib.blake2b(data + repr(row.shape).encode(), digest_size=8).digest()
            number = int.from_bytes(digest, "little", signed=True)
            digests.append(number)
            if self._bytes_left > 0 and number not in self.values:
                self.values[number] = row.copy()
                self._bytes_left -= len(data) + 250
        return np.array(digests, np.int64)

    @functools.cached_property
    def digests(self) -> Array:
        """Hashes of the values, indexed by example and component."""
        return np.concatenate(self._digests or [np.zeros((0, len(self.header.components)), np.int64)])

    @functools.cached_property
    def sketches(self) -> Array:
        """Statistics of the values, indexed by example, component and statistic."""
        return np.concatenate(self._sketches or [np.zeros((0, len(self.header.components), WIDTH))])

    @property
    def correlations(self) -> dict[tuple[int, int], Array]:
        """For pairs of large components, how alike they are in each example."""
        return {pair: np.concatenate(parts) for pair, parts in self._correlations.items()}

    def identities(self, components: Sequence[int]) -> Array:
        """One number for each example, which these components decide."""
        identities = np.zeros(len(self.digests), np.int64)
        for index in components:
            identities = identities * 6364136223846793005 + self.digests[:, index]
        return identities

    def place(self, example: int) -> str:
        ends = np.cumsum(self.sizes)
        step = int(np.searchsorted(ends, example, "right"))
        if not self.split.batch:
            return f"step {step + 1:,}"
        return f"step {step + 1:,}, row {example - ends[step] + self.sizes[step]:,}"


def _whole(part: Sequence[Array]) -> Array:
    return _entries(part[0], part[1]) if len(part) > 1 else part[0]


def _entries(indices: Array, values: Array) -> Array:
    """A sparse tensor as a matrix, with a row of indices and value for each entry."""
    return np.column_stack([indices, values])


def _rows(part: Sequence[Array], count: int, is_padded: bool) -> list[Array]:
    if len(part) > 1:
        indices, values, _ = part
        masks = (indices[:, 0] == row for row in range(count))
        return [_entries(indices[mask, 1:], values[mask]) for mask in masks]
    rows = [part[0][row, ...] for row in range(count)]
    return list(map(_unpadded, rows)) if is_padded else rows


def _unpadded(row: Array) -> Array:
    """Cut trailing zeros or empty strings from every axis."""
    if not row.ndim:
        return row
    padding = b"" if row.dtype == object else 0
    return row[tuple(slice(indices.max(initial=-1) + 1) for indices in np.nonzero(row != padding))]


@functools.lru_cache(64)
def _directions(size: int) -> Array:
    signs = np.random.default_rng(size).choice([-1.0, 1.0], (2, size))
    return np.vstack([signs, np.linspace(-1, 1, size)]).T / np.sqrt(size)


def _sketch(rows: Sequence[Array]) -> Array:
    """A small example's own values, or a large one's mean, spread, projections, extremes and size."""
    if any(row.shape != rows[0].shape for row in rows):
        return np.concatenate([_sketch([row]) for row in rows])
    flat = np.stack(rows).reshape(len(rows), rows[0].size)
    if flat.dtype == object:
        flat = np.array([[len(item) if isinstance(item, bytes) else item for item in row] for row in flat], float)
    flat = np.nan_to_num(np.real(flat).astype(float), posinf=1e30, neginf=-1e30)
    if flat.shape[1] <= WIDTH:
        return np.hstack([flat, np.zeros((len(flat), WIDTH - flat.shape[1]))])
    sizes = np.full(len(flat), flat.shape[1])
    return np.column_stack(
        [flat.mean(1), flat.std(1), flat @ _directions(flat.shape[1]), flat.min(1), flat.max(1), sizes]
    )


def _correlation(first: Array, second: Array) -> float:
    """The correlation of two images or series over their positions, whatever their channels."""
    positions = 1
    for size, second_size in zip(first.shape[:2], second.shape, strict=False):
        if size != second_size:
            break
        positions *= size
    if positions < 2 or not first.size or not second.size:
        return 0.0
    with np.errstate(all="ignore"):
        first, second = (np.real(array).reshape(positions, -1).mean(1, dtype=float) for array in (first, second))
        first, second = first - first.mean(), second - second.mean()
        return float(np.nan_to_num(first @ second / np.sqrt((first @ first) * (second @ second))))
