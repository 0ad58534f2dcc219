"""A loader's plan in words."""

from tfload.engine.budget import Budget
from tfload.engine.explain import Explanation
from tfload.engine.options import Options
from tfload.engine.plan.loader import Plan
from tfload.engine.read import order
from tfload.engine.source import IndexedSource
from tfload.runtime.memory import format_bytes


def explanation(plan: Plan, options: Options, budget: Budget) -> Explanation:
    threads = {"reading": plan.read.chunks.threads}
    if plan.parse is not None:
        threads["parse"] = plan.parse.sizes.threads
    budget.threads = {**threads, **budget.threads}
    return Explanation(_source(plan), _shuffle(plan, options), _cache(plan), budget)


def _source(plan: Plan) -> str:
    source = plan.read.source
    way = "indexed" if isinstance(source, IndexedSource) else "streamed"
    files = source.paths[0]
    if len(source.paths) > 1:
        files += f" and {len(source.paths) - 1:,} more"
    if plan.selection is None:
        return f"{source.name}, {way}, not counted, in {files}"
    rows = f"{source.starts[-1]:,} records"
    if len(plan.selection) < source.starts[-1]:
        rows = f"{len(plan.selection):,} of {rows}"
    return f"{source.name}, {way}, {rows} in {files}"


def _shuffle(plan: Plan, options: Options) -> str:
    source, stream = plan.read.source, plan.read.stream
    if options.balance:
        return "full, with each class equally often"
    if options.shuffle_files:
        return "the order of the files"
    if not options.shuffle:
        return "none"
    if stream is not None and stream.window is not None:
        window = f"a window of {stream.window.rows:,} records"
        if stream.lanes is None:
            return f"{window}, filled with whole files"
        return f"{window}, filled from {len(stream.lanes):,} of the files at once"
    if isinstance(source, IndexedSource) and source.most_places is not None:
        return f"windows of {plan.read.chunks.rows:,} records, each from up to {source.most_places} places in the data"
    if len(plan.selection or ()) > order.WINDOW:
        return f"full: each {order.WINDOW:,} records come from {order.STRATA:,} places in the data"
    return "full"


def _cache(plan: Plan) -> str:
    parse = plan.parse
    if parse is None:
        return plan.read.source.cache_note or "none, because there is no parse"
    if parse.cache is None or parse.prefix is None:
        return f"none, because {parse.cache_note}"
    work = "all of parse" if parse.prefix.is_everything else "the start of parse"
    rows = min(parse.cache.capacity, parse.cache.expected or parse.cache.capacity)
    return f"{work}, for up to {rows:,} records: {format_bytes(rows * parse.prefix.row_bytes)} in {parse.cache.folder}"
