"""The plan for one loader."""

import dataclasses

import tensorflow as tf

from tfload.engine import buckets
from tfload.engine.budget import Budget
from tfload.engine.cache import prefix as prefixes
from tfload.engine.cache.prefix import Prefix
from tfload.engine.cache.store import CachePlan
from tfload.engine.map import subgraph
from tfload.engine.map.parser import Parser
from tfload.engine.map.skip_counter import SkipCounter
from tfload.engine.options import Options
from tfload.engine.plan import buffers
from tfload.engine.plan.buffers import Chunks, MapSizes
from tfload.engine.plan.caching import plan_cache
from tfload.engine.plan.streams import StreamPlan, plan_stream
from tfload.engine.read import balance
from tfload.engine.read import selection as selections
from tfload.engine.read.selection import RowSelection
from tfload.engine.source import IndexedSource, Source, StreamedSource
from tfload.runtime import graph_copy
from tfload.runtime.cpus import available_cpus
from tfload.runtime.memory import MIB, format_bytes

# A large row is held as read, as a tensor, in a chunk, in a block, as a result and in a batch.
_HELD_OUTLIERS = 6
# One window of an order that is fetched by requests.
_SHUFFLED_REQUEST_BYTES, _ORDERED_REQUEST_BYTES = 64 * MIB, 8 * MIB


@dataclasses.dataclass(frozen=True)
class ReadPlan:
    source: Source
    chunks: Chunks
    # None for an indexed source.
    stream: StreamPlan | None = None


@dataclasses.dataclass(frozen=True)
class ParsePlan:
    parser: Parser
    sizes: MapSizes
    # Whether the results are blocks. Otherwise they are single.
    is_joined: bool
    prefix: Prefix | None
    cache: CachePlan | None
    # If there is no cache, why.
    cache_note: str


@dataclasses.dataclass(frozen=True)
class Plan:
    # None if the rows are not counted.
    selection: RowSelection | None
    read: ReadPlan
    parse: ParsePlan | None
    # With `bucket=`, the rows that are sorted together.
    window_rows: int | None

    @property
    def skipped(self) -> SkipCounter | None:
        """Where rows go that are left out as a pass runs, if any may be."""
        if self.parse is None and not self.read.source.drops_rows:
            return None
        return self.read.source.skipped


def make_plan(source: Source, parser: Parser | None, result_bytes: int, options: Options, budget: Budget) -> Plan:
    """All that decides the order comes first, so that the order does not depend on the number of cores."""
    selection = _select(source, options, budget)
    count = None if selection is None else len(selection)
    if parser is not None:
        budget.reserve_batches(buffers.BATCHES_HELD, result_bytes * options.step_size)
    _reserve_outliers(source, parser, result_bytes, options, budget)
    if source.padded_bytes is not None:
        budget.reserve_batches(2, source.padded_bytes * options.step_size)
    window_rows = buckets.plan_window(result_bytes, options, budget) if options.bucket else None
    stream = parse = None
    if isinstance(source, StreamedSource):
        stream = plan_stream(source, parser is not None or source.is_uneven, options, budget)
    elif isinstance(source, IndexedSource) and source.most_places is not None:
        chunks = _plan_requests(source, count or 0, options, budget)
    if parser is not None:
        parse = _plan_parse(source, parser, result_bytes, count, options, budget)
    if window_rows and parser is None:
        chunks = Chunks(window_rows, threads=1, prefetched=1)
    elif getattr(source, "most_places", None) is None:
        chunks = _plan_chunks(source, parse, count, options, budget)
    return Plan(selection, ReadPlan(source, chunks, stream), parse, window_rows)


def _pass_rows(source: Source, count: int | None) -> int:
    return source.estimated_rows if count is None else count


def _select(source: Source, options: Options, budget: Budget) -> RowSelection | None:
    if source.resident_bytes:
        budget.reserve(source.resident_bytes, source.resident_purpose, "name fewer files")
    if source.counts is None:
        return None
    if options.split:
        size = selections.index_bytes(source.starts[-1], options)
        budget.reserve(size, "the rows of the split", "split the data into files")
    if options.balance:
        budget.reserve(balance.ROW_BYTES * source.starts[-1], "the classes of the rows", "drop balance=True")
    return selections.select_rows(source, options)


def _reserve_outliers(
    source: Source, parser: Parser | None, result_bytes: int, options: Options, budget: Budget
) -> None:
    in_flight = min(source.outlier_bytes, source.largest_bytes) if source.is_uneven else source.outlier_bytes
    size = _HELD_OUTLIERS * in_flight
    specs = source.columns if parser is None else parser.function.specs
    results_vary = any(spec.dtype == tf.string or not spec.shape.is_fully_defined() for spec in specs)
    if results_vary and size:
        # In the worst batch. With padding, one large result makes all others as large.
        batch_bytes = source.largest_bytes * options.step_size
        if not options.pad:
            batch_bytes = min(batch_bytes, source.outlier_bytes)
        size += int(2 * result_bytes / source.row_bytes * batch_bytes)
    if size:
        purpose = f"the largest records, of up to {format_bytes(source.largest_bytes)}"
        budget.reserve(size, purpose, "make them smaller")


def _plan_requests(source: IndexedSource, count: int, options: Options, budget: Budget) -> Chunks:
    budget.reserve_batches(3, source.row_bytes * options.step_size)
    wanted_bytes = _SHUFFLED_REQUEST_BYTES if options.shuffle else _ORDERED_REQUEST_BYTES
    # Fetched, copied to TensorFlow, decoded, prefetched, being cut into batches, and pinned by the last batch.
    row_bytes = 6 * (source.row_bytes + source.scratch_bytes)
    rows = budget.take(min(count, wanted_bytes // source.row_bytes, 2**18), row_bytes, "the rows of one fetch")
    return Chunks(rows, threads=1, prefetched=1)


def _plan_chunks(
    source: Source, parse: ParsePlan | None, count: int | None, options: Options, budget: Budget
) -> Chunks:
    has_large_batches = source.row_bytes * options.step_size > 4 * buffers.CHUNK_BYTES
    if parse is not None and (source.is_uneven or source.load or has_large_batches):
        # These go to `parse` as they are, and its plan has counted them.
        return Chunks(parse.sizes.rows, threads=1, prefetched=1)
    most_rows, row_bytes = _pass_rows(source, count), source.row_bytes + 8 * bool(parse)
    if not isinstance(source, IndexedSource):
        return buffers.plan_chunks(most_rows, row_bytes, buffers.CHUNK_BYTES, 8, options, budget)
    row_bytes += source.scratch_bytes
    wanted_bytes, threads = source.chunk_bytes, source.most_threads
    if parse is not None and parse.cache is not None and parse.cache.numbers and parse.prefix is not None:
        # Each thread reads, parses and stores a chunk of its own.
        most_rows, threads = min(most_rows, 8 * parse.sizes.rows), parse.sizes.threads
        row_bytes += parse.prefix.row_bytes
    elif source.most_chunk_rows is not None:
        most_rows = min(most_rows // available_cpus() + 1, source.most_chunk_rows)
    elif threads > 1:
        wanted_bytes = max(wanted_bytes, buffers.roomy_chunk_bytes(row_bytes, budget))
    return buffers.plan_chunks(most_rows, row_bytes, wanted_bytes, threads, options, budget)


def _plan_parse(
    source: Source, parser: Parser, result_bytes: int, count: int | None, options: Options, budget: Budget
) -> ParsePlan:
    prefix, cache, note = _plan_caching(source, parser, count, options, budget)
    function = parser.function
    is_vectorized = parser.is_static and function.is_vectorizable
    row_bytes = source.row_bytes + 2 * result_bytes
    if is_vectorized:
        row_bytes += 2 * max(function.graph.largest_bytes(), source.row_bytes)
    if prefix is not None:
        row_bytes += prefix.row_bytes * (1 if prefix.is_everything else 3)
    threads, purpose = source.load_threads or available_cpus(), f"parse, whose result is {format_bytes(result_bytes)}"
    sizes = buffers.plan_map(
        row_bytes, is_vectorized, threads, options.step_size, budget, purpose, pass_rows=_pass_rows(source, count)
    )
    # Large results are joined only into whole batches, which need no second copy.
    is_cheap = is_vectorized or result_bytes < buffers.JOINED_BYTES or sizes.rows % options.step_size == 0
    return ParsePlan(parser, sizes, parser.is_static and is_cheap, prefix, cache, note)


def _plan_caching(
    source: Source, parser: Parser, count: int | None, options: Options, budget: Budget
) -> tuple[Prefix | None, CachePlan | None, str]:
    if not options.cache or options.only_counts or options.is_portable:
        return None, None, "it is turned off"
    if options.skips_errors:
        return None, None, 'on_error="skip" tries every record again'
    checked = parser.function.checked
    record: list[tf.Tensor] = graph_copy.arguments_of(checked)
    if parser.takes_keys:
        del record[-1]
    prefix = prefixes.find(subgraph.of_function(checked), [tensor.name for tensor in record], source.row_bytes)
    is_numbered = isinstance(source, IndexedSource) and source.settings is not None
    if prefix is None:
        return None, None, "parse has no deterministic start with results of a fixed size that would pay"
    if not (prefix.decodes or is_numbered):
        return None, None, "these records would have to be read anyway, and only decoding pays for that"
    numbers = None if prefix.decodes else source.starts[-1]
    # Looking up a row costs a little, which a cache that holds few of them never pays back.
    least = 0 if options.cache_folder else _pass_rows(source, count) // 5
    if cache := plan_cache(prefix.specs, numbers, count, options.cache_folder, budget, least):
        return prefix, cache, ""
    return None, None, "there is no room for a fifth of the records on a disk, or for their index in the budget"
