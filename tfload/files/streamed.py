"""Read record files from front to back, many records to a block. For compressed files and very many files."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.errors import DataError, warn
from tfload.files.catalog import Catalog, RecordFile
from tfload.pipeline import checks, lean, order
from tfload.pipeline.budget import Budget
from tfload.pipeline.chunks import Chunking, plan_chunks
from tfload.pipeline.options import Options
from tfload.pipeline.shuffle import plan_window
from tfload.resources.memory import KIB, format_bytes

BLOCK_BYTES = 256 * KIB
# A read buffer is as large as a block, within these bounds.
_BUFFER_BYTES = (4 * KIB, 128 * KIB)
_OPEN_BYTES = 16 * KIB
_ZLIB_STATE_BYTES = 48 * KIB
# An open file holds two buffers and its last block; one that is being read holds more forms of a block.
# Both are doubled, since these pass from thread to thread and malloc keeps what each has freed.
_HELD_OPEN, _HELD_READING = 6, 10
# With label files this is 200 descriptors, inside the smallest common limit of 256.
_MOST_LANES = 100
# Lanes are read in this many groups at once. It is fixed, so that the order does not depend on the cores.
_GROUPS = 8
# Fewer places in the data than this, read at once, is poor mixing.
_FEW_PLACES = 8


class BlockReader:
    """Reads any of a list of like files, chosen by a tensor, as uint8 blocks of one row a record."""

    def __init__(self, files: Sequence[RecordFile]) -> None:
        self.record = files[0].layout.record_bytes
        self.hop = files[0].hop_bytes
        self.span = max(self.record, self.hop)
        self.open_bytes = _OPEN_BYTES + _ZLIB_STATE_BYTES * any(file.compression for file in files)
        self.names = np.array([(os.fsencode(file.path), file.compression.encode()) for file in files], object)
        self.numbers = np.array([(file.header_bytes, file.count, file.size, file.end) for file in files], np.int64)

    def blocks(self, number: tf.Tensor, rows: tf.Tensor | int) -> tf.data.Dataset:
        """The records of a file that has some, `rows` to a block. The first block takes the odd ones."""
        path, compression = tf.unstack(tf.gather(self.names, number))
        header, count, size, end = tf.unstack(tf.gather(self.numbers, number))
        full = (count - 1) // rows
        odd = count - full * rows
        body = header + (odd - 1) * self.hop + self.record

        buffer = tf.clip_by_value(tf.cast(rows, tf.int64) * self.hop, *_BUFFER_BYTES)

        def pieces(start: tf.Tensor, length: tf.Tensor, stop: tf.Tensor) -> tf.data.Dataset:
            # A compressed footer is held in memory. Some is read, to reach the checksum at the end.
            ahead = tf.where(tf.equal(stop, end), tf.minimum(size - stop, buffer), 0)
            footer = tf.where(tf.equal(compression, ""), size - stop, ahead)
            return lean.fixed_pieces(path, start, length, footer, buffer, compression)

        def verify(arrived: tf.Tensor, due: tf.Tensor) -> tf.Operation:
            done = tf.maximum(odd + (due - 1) * rows, 0)
            return checks.require(
                arrived,
                DataError,
                *(path, ": reading failed after record ", tf.as_string(done), " of ", tf.as_string(count)),
                ". The file was whole when the dataset was made, and has been cut, corrupted, moved or made "
                "unreadable since. Restore it, and make the dataset again.",
            )

        # TensorFlow's reader takes one length, so the odd records and the full blocks need one each.
        both = pieces(header, body - header, body).take(1).concatenate(pieces(body, rows * self.hop, end))
        return self._as_rows(checks.exactly(full + 1, both, verify))

    def _as_rows(self, pieces: tf.data.Dataset) -> tf.data.Dataset:
        """Each piece ends where a record ends."""
        record, hop = self.record, self.hop
        if hop == record:
            return lean.apply(pieces, lambda piece: tf.reshape(tf.io.decode_raw(piece, tf.uint8), [-1, record]))

        def cut(shared: tf.Tensor, piece: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            text = tf.strings.join([shared, piece])
            last = tf.strings.length(text) - record
            starts = tf.range(last % hop, last + 1, hop)
            records = tf.strings.substr(text, starts, tf.fill(tf.shape(starts), record))
            # Overlapping records share their last bytes with the next piece.
            shared = tf.strings.substr(text, last + min(hop, record), max(record - hop, 0))
            return shared, tf.reshape(tf.io.decode_raw(records, tf.uint8), [-1, record])

        return lean.scan(pieces, tf.constant(b""), cut)


@dataclasses.dataclass(frozen=True)
class _Lane:
    """A stretch of the file list, read one file at a time while the other lanes are read too."""

    first: int
    stop: int
    block_rows: int


def streamed_chunks(catalog: Catalog, decode: Callable[..., Any], options: Options, budget: Budget) -> tf.data.Dataset:
    readers = [BlockReader(column) for column in catalog.columns]
    starts = np.array(catalog.starts, np.int64)
    share = options.share(catalog.total)

    def part(number: tf.Tensor, rows: tf.Tensor | int) -> tf.data.Dataset:
        blocks = tf.data.Dataset.zip(tuple(reader.blocks(number, rows) for reader in readers))
        if options.shard is None:
            return blocks

        def keep_share(first: tf.Tensor, block: tuple[tf.Tensor, ...]) -> tuple[tf.Tensor, Any]:
            skipped = (share.start - first) % share.step
            return first + tf.shape(block[0], tf.int64)[0], tuple(rows[skipped :: share.step] for rows in block)

        return lean.scan(blocks, tf.gather(starts, number), keep_share)

    if not options.shuffle:
        rows = plan_blocks(readers, 1, budget)
        chunking = _reaching_the_end(
            plan_chunks(catalog.total, catalog.row_bytes, options, budget), len(share), options
        )
        parts = tf.data.Dataset.range(len(catalog.parts))
        blocks = order.each_epoch(options, lambda _: lean.flat_map(parts, lambda number: part(number, rows)))
        return order.resumed(chunking.fetch(blocks, decode), options)

    window = plan_window(max(len(share), 1), catalog.row_bytes, options, budget)
    lanes = _plan_lanes(catalog, readers, window.rows * share.step, budget)
    chunking = plan_chunks(catalog.total, catalog.row_bytes, options, budget)
    table = np.array([dataclasses.astuple(lane) for lane in lanes], np.int64)
    groups = min(_GROUPS, len(lanes))

    def epoch(key: tf.Tensor) -> tf.data.Dataset:
        def lane(number: tf.Tensor) -> tf.data.Dataset:
            first, stop, rows = tf.unstack(tf.gather(table, number))
            numbers = order.permuted(tf.range(first, stop), order.subkey(key, number))
            return lean.flat_map(tf.data.Dataset.from_tensor_slices(numbers), lambda number: part(number, rows))

        def group(number: tf.Tensor) -> tf.data.Dataset:
            members = tf.data.Dataset.range(number, len(lanes), groups)
            return lean.interleave(members, lane, -(-len(lanes) // groups))

        threads = min(groups, chunking.threads)
        return window.shuffled(lean.interleave(order.counting(groups), group, groups, threads), order.subkey(key, -1))

    return order.resumed(chunking.fetch(order.each_epoch(options, epoch), decode), options)


def _reaching_the_end(chunking: Chunking, count: int, options: Options) -> Chunking:
    """Stretch the chunks until the last batch needs the last one: Keras asks no further, and the checksum is there."""
    total = count * (options.repeat or 0)
    dropped = total % options.step_size if options.drop_remainder else 0
    rows = chunking.rows
    while dropped < total and (total - 1) % rows < dropped:
        rows += 1
    return dataclasses.replace(chunking, rows=rows)


def plan_blocks(
    readers: Sequence[BlockReader], lanes: int, budget: Budget, most_rows: int = 2**31, extra_bytes: int = 0
) -> int:
    """Rows in a block, when each reader has `lanes` files open and a row brings `extra_bytes` with it."""
    span = sum(reader.span for reader in readers) + extra_bytes
    opened = lanes * sum(reader.open_bytes for reader in readers)
    each = span * (_HELD_OPEN * lanes + _HELD_READING * min(lanes, _GROUPS))
    rows = budget.affordable(min(most_rows, BLOCK_BYTES // span), each, opened)
    budget.reserve(opened + rows * each, "reading the files", "decompress them, or join them into fewer")
    return rows


def _plan_lanes(catalog: Catalog, readers: list[BlockReader], window: int, budget: Budget) -> list[_Lane]:
    """Cut the file list into stretches of like size, so that every window draws on all of the data."""
    total = catalog.total
    wanted = min(len(catalog.parts), _MOST_LANES if total > window else _GROUPS)
    wanted = budget.affordable(wanted, 2 * sum(reader.open_bytes + _HELD_OPEN * reader.span for reader in readers))
    starts = np.array(catalog.starts)
    middles = (starts[:-1] + starts[1:]) / 2
    if wanted == len(catalog.parts):
        edges = np.arange(wanted + 1)
    else:
        edges = np.unique(np.searchsorted(middles, np.linspace(0, total, wanted + 1)))
    sizes = np.diff(starts[edges])
    if sizes.max() > window and total / sizes.max() < _FEW_PLACES:
        _warn_of_poor_mixing(catalog, window)
    # Several turns of all lanes have to fit in a window.
    rows = plan_blocks(readers, len(sizes), budget, window // (8 * len(sizes)))
    # Groups take turns, and so do the lanes of a group. Blocks are scaled so that all lanes end together.
    pace = sizes * [len(sizes[number % _GROUPS :: _GROUPS]) for number in range(len(sizes))]
    block_rows = np.maximum(1, np.rint(rows * pace / pace.max())).astype(int)
    return [_Lane(*values) for values in zip(edges[:-1], edges[1:], block_rows, strict=True)]


def _warn_of_poor_mixing(catalog: Catalog, window: int) -> None:
    part = max(catalog.parts, key=lambda part: part[0].count)
    file = next((file for file in part if file.compression), part[0])
    warn(
        f"{file.path}: shuffle=True can mix only {window:,} of the {catalog.total:,} records at a time, because "
        f"{'compressed files' if file.compression else 'so many files'} are read from front to back. If the data "
        "is sorted, batches will be too. For a full shuffle, "
        f"{'decompress the files' if file.compression else 'join them into fewer files'}, or raise memory_budget "
        f"to about {format_bytes(9 * catalog.total * catalog.row_bytes // 2)}."
    )
