"""Decode each image of a legacy pipeline once, and not once an epoch."""

import dataclasses
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfload.engine.budget import Budget
from tfload.engine.cache import prefix as prefixes
from tfload.engine.cache.prefix import Prefix
from tfload.engine.cache.stage import cached_map
from tfload.engine.cache.store import RowStore
from tfload.engine.map import subgraph
from tfload.engine.map.block_map import BlockMap
from tfload.engine.map.subgraph import Subgraph
from tfload.engine.plan import buffers
from tfload.engine.plan.caching import plan_cache
from tfload.runtime import dataset_ops, py_dataset
from tfload.runtime.cpus import available_cpus
from tfload.runtime.dataset_ops import MapFunction, ProfileName
from tfload.runtime.memory import format_bytes
from tfload.v1.graph import copying
from tfload.v1.graph.splitting import Values
from tfload.v1.lowering import failures
from tfload.v1.lowering.stream import Stream

# Starting a block takes as long as copying several large images.
_LEAST_ROWS = 16


@dataclasses.dataclass(frozen=True)
class CachedPrefix:
    prefix: Prefix
    # The names of the source's columns, and of the one that says where an example came from.
    columns: Sequence[str]
    origin: str | None
    constants: Values

    def append_to(self, source: Stream, budget: Budget) -> Stream | None:
        """The source in blocks, with the prefix's results as further columns. None if there is no room for them."""
        prefix = self.prefix
        if (cache := plan_cache(prefix.specs, None, None, None, budget)) is None:
            return None
        store = RowStore(cache)
        weakref.finalize(budget, store.close)
        row_bytes, purpose = (
            source.example_bytes + 3 * prefix.row_bytes,
            f"decoding, to {format_bytes(prefix.row_bytes)}",
        )
        sizes = buffers.plan_map(row_bytes, False, available_cpus(), _LEAST_ROWS, budget, purpose, share=4)
        budget.threads["decoding"] = sizes.threads
        front = self._block_map(prefix.front, source, sizes.rows, list)
        keys = self._block_map(
            subgraph.cut(prefix.contents), source, sizes.rows, lambda row: [prefixes.fingerprint(row)]
        )

        def compute_all(*block: tf.Tensor) -> tf.data.Dataset:
            return dataset_ops.apply(front.run(*block), lambda *results: (*block, *results))

        blocks = dataset_ops.apply(source.in_blocks(sizes.rows), dataset_ops.copied)
        here = cached_map(blocks, keys.run, front.map, store, prefix.specs, sizes.threads, ProfileName.EXAMPLE)
        elsewhere = dataset_ops.flat_map(blocks, compute_all, sizes.threads, longest=1)
        return source.of(py_dataset.in_this_process(here, elsewhere), blocks=True)

    def _block_map(self, part: Subgraph, source: Stream, rows: int, finish: Callable[..., Any]) -> BlockMap:
        def compute(*example: tf.Tensor) -> Any:
            results = copying.copy(part, {**dict(zip(self.columns, example, strict=False)), **self.constants})
            return finish(
                [tf.ensure_shape(result, old.shape) for result, old in zip(results, part.outputs, strict=True)]
            )

        function = MapFunction.from_tf1(compute, source.specs, part.can_be_inline)
        explain = failures.explainer(part, self.columns, self.constants, self.origin, {})
        return BlockMap(lambda alone: function.map(dataset_ops.unbatch(alone)), None, explain, rows, is_joined=True)
