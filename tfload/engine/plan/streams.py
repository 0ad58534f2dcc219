"""How the files of a streamed source are read: how many at once, in what blocks, and into what window."""

import dataclasses
import heapq

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from tfload.engine.budget import Budget
from tfload.engine.options import Options
from tfload.engine.plan.buffers import plan_window
from tfload.engine.read.shuffle import Window
from tfload.engine.source import StreamedSource
from tfload.runtime.memory import KIB, MIB
from tfload.runtime.process import malloc_trim

BLOCK_BYTES = 256 * KIB
# The most files that are being read at one instant. It is fixed, so that the order does not depend on the cores.
AT_ONCE = 8
# Places in the data that a shuffle draws on at once. With label files that is 200 descriptors, inside the
# smallest common limit of 256. Fewer than _FEW_PLACES is poor mixing.
PLACES, _FEW_PLACES = 100, 8
SMALL_FILE_BYTES = 2 * MIB
# A window of this size fills in no time worth saving.
_CHEAP_BYTES = 32 * MIB
# Doubled counts of copies: of a small file as read, as trimmed and as decoded; of the two buffers and the last block
# of an open file; and of the further forms of a block in a file that is being read.
_HELD_WHOLE, _HELD_OPEN, _HELD_READING = 6, 6, 10


@dataclasses.dataclass(frozen=True)
class StreamPlan:
    # The numbers of the files to read, and the (index, count) by which their rows are dealt to shards.
    files: NDArray[np.int64]
    stride: tuple[int, int] | None
    is_numbered: bool
    reads_whole: bool = False
    block_rows: int = 0
    # Rows of (first, stop, rows to a block), where the first two are places in `files`.
    lanes: NDArray[np.int64] | None = None
    window: Window | None = None
    # False if sorted data would give sorted batches.
    mixes_well: bool = True


def plan_stream(source: StreamedSource, is_numbered: bool, options: Options, budget: Budget) -> StreamPlan:
    plan = StreamPlan(*_own_files(source, options), is_numbered)
    if options.shuffle:
        return _with_shuffle(plan, source, options, budget)
    if _can_read_whole(source, budget.left):
        return _reading_whole(plan, source, budget)
    span = max(source.span_bytes, source.row_bytes)
    plan_open_files(1, source.open_bytes, span, budget)
    return dataclasses.replace(plan, block_rows=plan_block_rows(source.most_block_rows, span, 1, budget))


def _own_files(source: StreamedSource, options: Options) -> tuple[NDArray[np.int64], tuple[int, int] | None]:
    """Dealing whole files saves reading. It is for data that is too large to count, if the shards come out alike."""
    files = np.arange(len(source.paths), dtype=np.int64)
    if options.shard is None or options.shard[1] == 1:
        return files, None
    index, count = options.shard
    if source.may_deal_files and len(files) >= _FEW_PLACES * count:
        shards: list[tuple[int, int, list[int]]] = [(0, number, []) for number in range(count)]
        for file in sorted(files.tolist(), key=lambda file: -source.estimates[file]):
            size, number, members = shards[0]
            members.append(file)
            heapq.heapreplace(shards, (size + source.estimates[file], number, members))
        if max(shards)[0] <= 1.01 * min(shards)[0]:
            return np.array(next(sorted(members) for _, number, members in shards if number == index), np.int64), None
    return files, options.shard


def _can_read_whole(source: StreamedSource, free_bytes: int) -> bool:
    most = min(SMALL_FILE_BYTES, free_bytes // 2 // _HELD_WHOLE // AT_ONCE)
    return source.whole_bytes is not None and source.whole_bytes <= most


def _reading_whole(plan: StreamPlan, source: StreamedSource, budget: Budget) -> StreamPlan:
    # The same on any number of cores, since the sizes of the later stages depend on it.
    budget.reserve(AT_ONCE * _HELD_WHOLE * (source.whole_bytes or 0), "reading the files")
    return dataclasses.replace(plan, reads_whole=True)


def _with_shuffle(plan: StreamPlan, source: StreamedSource, options: Options, budget: Budget) -> StreamPlan:
    counts = np.array(source.estimates, np.int64)[plan.files]
    total, row_bytes = int(counts.sum()), source.row_bytes + 8 * plan.is_numbered
    # The part of the rows that are read which get to the window.
    start, stop = options.split or (0, 1)
    kept = (stop - start) / (plan.stride or (0, 1))[1]

    def window_for(rows: int, budget: Budget) -> Window:
        # A batch at least: the last one that Keras asks for then comes after the checksum at the stream's end.
        wanted = max(int(min(rows, total) * kept) + 1, options.step_size)
        return plan_window(wanted, row_bytes, min(options.step_size, wanted), budget)

    trial = Budget(budget.left)
    reach, enough = window_for(total, trial).rows / kept, PLACES * int(counts.max())
    if reach >= min(total, enough) and _can_read_whole(source, trial.left):
        # A larger window would mix no better, and nothing is served while it fills.
        window = window_for(max(enough, int(_CHEAP_BYTES // row_bytes / kept)), budget)
        return dataclasses.replace(_reading_whole(plan, source, budget), window=window)
    # Reading in many places mixes more than a large window does, so the open files are paid for first.
    span = max(source.span_bytes, source.row_bytes)
    wanted = PLACES if 2 * total > reach else AT_ONCE
    edges = _lane_edges(counts, plan_open_files(min(len(counts), wanted), source.open_bytes, span, budget))
    window = window_for(total, budget)
    if any(column.dtype == tf.string for column in source.columns):
        malloc_trim.between_epochs(budget, window.rows * row_bytes, spare=0)
    reach, sizes = min(total, int(window.rows / kept)), np.add.reduceat(counts, edges[:-1])
    # Several turns of all lanes have to fit in a window.
    rows = plan_block_rows(min(source.most_block_rows, reach // (8 * len(sizes))), span, len(sizes), budget)
    # Groups take turns, and so do the lanes of a group. Blocks are scaled so that all lanes end together.
    pace = sizes * [len(sizes[number % AT_ONCE :: AT_ONCE]) for number in range(len(sizes))]
    block_rows = np.maximum(1, np.rint(rows * pace / pace.max())).astype(int)
    lanes = np.stack([edges[:-1], edges[1:], block_rows], 1).astype(np.int64)
    mixes_well = reach >= total or total / sizes.max() > _FEW_PLACES - 1
    return dataclasses.replace(plan, lanes=lanes, window=window, mixes_well=bool(mixes_well))


def _lane_edges(counts: NDArray[np.int64], lanes: int) -> NDArray[np.int64]:
    """Cut the files into stretches of like size, so that every window draws on all of the data."""
    if lanes == len(counts):
        return np.arange(lanes + 1)
    middles = np.cumsum(counts) - counts / 2
    inner = np.searchsorted(middles, np.linspace(0, counts.sum(), lanes + 1)[1:-1])
    return np.unique([0, *inner, len(counts)])


def plan_open_files(wanted: int, open_bytes: int, row_bytes: int, budget: Budget) -> int:
    """How many of `wanted` files may be open, leaving room for their blocks."""
    count = budget.affordable(wanted, open_bytes + 4 * _HELD_OPEN * row_bytes)
    budget.reserve(count * open_bytes, "opening the files", "decompress them")
    return count


def plan_block_rows(most: int, row_bytes: int, files: int, budget: Budget, stretch: int = 1) -> int:
    """The rows in a block, when that many files are open."""
    held = _HELD_OPEN * files + _HELD_READING * min(files, AT_ONCE)
    remedy = "decompress them, or join them into fewer"
    return budget.take(min(most, stretch * BLOCK_BYTES // row_bytes), held * row_bytes, "reading the files", remedy)
