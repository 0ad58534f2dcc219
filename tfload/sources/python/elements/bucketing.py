"""`bucket=` for a Python source, by the rules of the engine's `buckets`."""

from collections.abc import Generator, Iterable

import numpy as np

from tfload.engine.options import Options
from tfload.sources.python.elements.arrays import Array
from tfload.sources.python.elements.blocks import Block, joined


def bucketed(blocks: Iterable[Block], options: Options, window_rows: int) -> Generator[Block, None, None]:
    """One block for each batch."""
    parts: list[Block] = []
    rows = 0
    for block in blocks:
        parts.append(block)
        if (rows := rows + block.rows) >= window_rows:
            parts, rows = [(yield from _cut(joined(parts), options))], 0
    if parts:
        rest = yield from _cut(joined(parts), options)
        if rest.rows and not options.drop_remainder:
            yield from (rest.take(places) for places in _buckets(_lengths(rest), options))


def _cut(window: Block, options: Options) -> Generator[Block, None, Block]:
    """Yields the whole batches, and returns the rest."""
    lengths, size = _lengths(window), options.step_size
    batches: list[Array] = []
    rest = [np.zeros(0, int)]
    for places in _buckets(lengths, options):
        dealt, waiting = np.split(places, [len(places) - len(places) % size])
        if options.bucket is True:
            dealt = dealt[np.argsort(lengths[dealt], kind="stable")]
        batches += list(dealt.reshape(-1, size))
        rest.append(waiting)
    yield from (window.take(places) for places in sorted(batches, key=np.min))
    return window.take(np.concatenate(rest))


def _lengths(block: Block) -> Array:
    varying = [column for column in block.columns if isinstance(column, list)]
    return np.max([np.fromiter(map(len, column), int, block.rows) for column in varying], 0)


def _buckets(lengths: Array, options: Options) -> list[Array]:
    """The places of the rows in each bucket that has some."""
    buckets = np.searchsorted(options.bucket if isinstance(options.bucket, tuple) else [], lengths, "right")
    return [np.flatnonzero(buckets == bucket) for bucket in np.unique(buckets)]
