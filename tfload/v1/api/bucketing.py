"""The drop-in for tf.contrib.training's bucketing."""

import itertools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfload.errors import ConversionError, caller
from tfload.v1.api import enqueuing
from tfload.v1.graph import fallback, plan
from tfload.v1.wiring import Wiring


def bucket_by_sequence_length(
    input_length: Any,
    tensors: Any,
    batch_size: Any,
    bucket_boundaries: Sequence[int],
    num_threads: int = 1,
    capacity: int = 32,
    bucket_capacities: Sequence[int] | None = None,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    keep_input: Any = True,
    shared_name: str | None = None,
    name: str | None = None,
) -> tuple[tf.Tensor, Any]:
    """tf.contrib.training.bucket_by_sequence_length.

    >>> lengths, (words,) = bucket_by_sequence_length(tf.size(ids), [ids], 32, [10, 20], dynamic_pad=True)
    """
    fallback.require_graph_mode("bucket_by_sequence_length")
    if not isinstance(bucket_boundaries, list | tuple) or not all(isinstance(edge, int) for edge in bucket_boundaries):
        raise TypeError(f"bucket_boundaries must be a list or tuple of integers, not {bucket_boundaries!r}.")
    if not bucket_boundaries or any(low >= high for low, high in itertools.pairwise(bucket_boundaries)):
        raise ValueError(f"bucket_boundaries must be increasing and not empty, but is {bucket_boundaries!r}.")
    for option, value in (("batch_size", batch_size), ("bucket_capacities", bucket_capacities)):
        if isinstance(value, list | tuple) and len(value) != len(bucket_boundaries) + 1:
            raise ValueError(f"{option} must have one number for each of the {len(bucket_boundaries) + 1} buckets.")
    keys = sorted(tensors, key=str) if isinstance(tensors, dict) else None
    call = {
        "tensors": [tf.convert_to_tensor(input_length, tf.int32), *(map(tensors.get, keys) if keys else tensors)],
        "shapes": None if shapes is None else [[], *shapes],
        **{"keep_input": keep_input, "batch_size": 1, "num_threads": num_threads, "enqueue_many": False},
        **{"dynamic_pad": dynamic_pad, "shared_name": shared_name},
    }
    try:
        wanted_sizes = batch_size if isinstance(batch_size, list | tuple) else [batch_size]
        sizes = tuple(fallback.whole_number(size, "batch_size") for size in wanted_sizes)
        queue, like = enqueuing.described(tf.compat.v1.train.maybe_batch, call)
    except fallback.NotConvertible as reason:
        raise ConversionError(
            f"{caller()}: bucket_by_sequence_length cannot be converted, because {reason}, and today's TensorFlow "
            "has no version of it on queues. Use tf.data.Dataset.bucket_by_sequence_length."
        ) from None
    node = plan.Batches(queue, sizes, bool(allow_smaller_final_batch), tuple(bucket_boundaries))
    taken = Wiring.of().take(node, name or "bucket_by_sequence_length")
    lengths, *outputs = enqueuing.shaped_like(like if isinstance(like, list) else [like], taken)
    return lengths, dict(zip(keys, outputs, strict=True)) if keys else outputs
