"""`steps_for`: Keras 1 counted samples where later versions count batches."""

import dataclasses
import math
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import tensorflow as tf

from tfload.errors import OptionError, warn
from tfload.sources.python.elements.composites import Ragged, Sparse, decomposed


@dataclasses.dataclass(frozen=True)
class _BatchSizes:
    # The rows of those that were looked at.
    sizes: list[int]
    # For a sequence: the batches in a pass, and a way to find the rows of the last.
    length: int | None = None
    last_size: Callable[[], int] = int


_known: "weakref.WeakKeyDictionary[tf.data.Dataset, _BatchSizes]" = weakref.WeakKeyDictionary()


def remember(
    dataset: tf.data.Dataset, batch_size: int | None, seen: Iterable[Any], length: int | None, last: Callable[[], int]
) -> None:
    """Keep what the loader saw, because a second look would take a batch from a generator."""
    if batch_size is not None:
        _known[dataset] = _BatchSizes([batch_size])
    elif (sizes := list(map(rows_of, seen))) and all(sizes):
        _known[dataset] = _BatchSizes(sizes, length, last)


def steps_for(dataset: tf.data.Dataset, samples: float) -> int:
    """How many batches of `dataset` it takes to reach a number of samples.

    >>> batches = from_generator(generate(batch_size=32))
    >>> model.fit(batches, steps_per_epoch=steps_for(batches, 20_000))

    Args:
        dataset: What `from_generator` or `from_sequence` returned, or a Dataset with a static batch size.
        samples: Keras 1's `samples_per_epoch`, `nb_val_samples` or `val_samples`.
    """
    if samples is None:
        return samples  # Keras 1 took None for a count that it did not need.
    known = _known.get(dataset) or _from_shapes(dataset)
    if len(set(known.sizes)) > 2:
        size = sum(known.sizes) / len(known.sizes)
        warn(
            f"The first batches hold from {min(known.sizes)} to {max(known.sizes)} samples, so "
            f"{math.ceil(samples / size):,} steps only come near {samples:,} samples. Give the number of steps instead."
        )
        return math.ceil(samples / size)
    size = max(known.sizes)
    if known.length is None:
        return math.ceil(samples / size)
    passes, rest = divmod(samples, (known.length - 1) * size + known.last_size())
    return int(passes) * known.length + math.ceil(rest / size)


def _from_shapes(dataset: tf.data.Dataset) -> _BatchSizes:
    shape = tf.nest.flatten(dataset.element_spec)[0].shape
    if not shape.rank or not shape[0]:
        raise OptionError(
            f"steps_for cannot tell the batch size of a Dataset with the shape {shape}. "
            "Pass it what from_generator or from_sequence returned, or divide the samples by the batch size yourself."
        )
    return _BatchSizes([shape[0]])


def rows_of(batch: Any) -> int:
    """Of the first array. A list of arrays is a model's inputs, and a list of anything else is one input."""
    while isinstance(batch := decomposed(batch), Mapping | tuple) or _is_list_of_inputs(batch):
        if isinstance(batch, Sparse):
            return int(batch.dense_shape[0])
        if isinstance(batch, Ragged):
            return len(batch.row_splits[0]) - 1
        batch = next(iter(batch.values() if isinstance(batch, Mapping) else batch), None)
    return len(batch) if isinstance(batch, list) or getattr(batch, "ndim", 0) > 0 else 0


def _is_list_of_inputs(batch: Any) -> bool:
    return isinstance(batch, list) and bool(batch) and (hasattr(batch[0], "shape") or isinstance(batch[0], Sparse))
