"""A node as a Dataset of flat tuples, with what later stages need to know about it."""

import dataclasses
from collections.abc import Callable

import tensorflow as tf

from tfload.engine.budget import element_bytes
from tfload.runtime import dataset_ops

# A string costs this much besides its bytes.
_STRING_BYTES = 64
# From a file's name to vectors of its records.
Opener = Callable[[tf.Tensor], tf.data.Dataset]


@dataclasses.dataclass(frozen=True)
class Stream:
    dataset: tf.data.Dataset
    # An element is many examples, whose shapes are then static.
    blocks: bool = False
    # An estimate for those parts of one example, together, that have no static size.
    loose_bytes: int = 0
    endless: bool = False
    # Another consumer draws on the same source, so reading far ahead would starve it.
    no_prefetch: bool = False
    # The component that says where an example came from.
    origin: int | None = None
    # It holds no data, and only says how often to run a graph.
    is_count: bool = False
    # It goes through its data once, so nothing is worth caching.
    is_one_epoch: bool = False
    # How many records make one example, as with read_up_to.
    records: int = 1

    @property
    def specs(self) -> tuple[tf.TensorSpec, ...]:
        """Those of one example."""
        specs = self.dataset.element_spec
        if self.blocks:
            return tuple(tf.TensorSpec(spec.shape[1:], spec.dtype) for spec in specs)
        return specs

    @property
    def example_bytes(self) -> int:
        return example_bytes(self.specs, self.loose_bytes)

    @property
    def can_be_blocks(self) -> bool:
        return self.blocks or (is_static(self.specs) and not self.no_prefetch)

    def examples(self) -> tf.data.Dataset:
        if self.blocks:
            return dataset_ops.unbatch(self.dataset)
        return self.dataset

    def in_blocks(self, rows: int) -> tf.data.Dataset:
        if not self.blocks:
            return self.dataset.batch(rows)
        if not self.no_prefetch:
            return dataset_ops.rebatch(self.dataset, rows)
        return dataset_ops.flat_map(
            self.dataset, lambda *block: dataset_ops.rebatch(tf.data.Dataset.from_tensors(block), rows)
        )

    def of(self, dataset: tf.data.Dataset, blocks: bool = False) -> "Stream":
        return dataclasses.replace(self, dataset=dataset, blocks=blocks, is_count=False)


def is_static(specs: tuple[tf.TensorSpec, ...]) -> bool:
    return all(spec.dtype not in (tf.variant, tf.resource) and spec.shape.is_fully_defined() for spec in specs)


def example_bytes(specs: tuple[tf.TensorSpec, ...], loose_bytes: int) -> int:
    loose = [spec for spec in specs if spec.dtype == tf.string or not spec.shape.is_fully_defined()]
    strings = sum(spec.shape.num_elements() or 1 for spec in loose)
    return max(1, element_bytes(specs, otherwise=0) + strings * _STRING_BYTES + loose_bytes * bool(loose))
