"""Read and decode the chunks of any source."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfload.engine.options import Options
from tfload.engine.plan.loader import Plan
from tfload.engine.read import indexed, streamed
from tfload.engine.source import IndexedSource, Read, StreamedSource
from tfload.runtime import dataset_ops

# From the numbers of a chunk's rows, if the plan has them, and the decoded rows, to the Dataset's element.
Assemble = Callable[[tf.Tensor | None, Any], Any]


def read(plan: Plan, options: Options, assemble: Assemble) -> tf.data.Dataset:
    """The chunks of all passes."""
    source, sizes = plan.read.source, plan.read.chunks

    def decoded(blocks: tf.data.Dataset, decode: Callable[..., Any]) -> tf.data.Dataset:
        # Prefetching chunks, not batches, saves a switch of threads on every step.
        return dataset_ops.apply(blocks, decode, sizes.threads).prefetch(sizes.prefetched)

    if isinstance(source, IndexedSource):
        assert plan.selection is not None
        numbers = indexed.row_numbers(source, plan.selection, sizes, options)

        def gather(fetch: Read) -> tf.data.Dataset:
            return decoded(numbers, lambda rows: assemble(rows, source.decode(*fetch(rows))))

        return source.open(gather)

    assert isinstance(source, StreamedSource) and plan.read.stream is not None
    is_numbered = plan.read.stream.is_numbered

    def decode(*block: tf.Tensor) -> Any:
        if is_numbered:
            return assemble(block[0], source.decode(*dataset_ops.copied(*block[1:])))
        return assemble(None, source.decode(*dataset_ops.copied(*block)))

    return decoded(streamed.chunks(source, plan.selection, plan.read.stream, options, sizes.rows), decode)
