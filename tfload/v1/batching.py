"""Drop-ins for the batch calls."""

import numbers
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfload.v1 import fallback, lowering, plan, subgraph
from tfload.v1.fallback import NotConvertible


def batch(
    tensors: Any,
    batch_size: int,
    num_threads: int = 1,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """tf.train.batch.

    >>> images, labels = batch([image, label], batch_size=32)
    """
    return _batch(tf.compat.v1.train.batch, dict(locals()))


def shuffle_batch(
    tensors: Any,
    batch_size: int,
    capacity: int,
    min_after_dequeue: int,
    num_threads: int = 1,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """tf.train.shuffle_batch.

    >>> images, labels = shuffle_batch([image, label], 32, capacity=2000, min_after_dequeue=1000)
    """
    return _batch(tf.compat.v1.train.shuffle_batch, dict(locals()))


def _batch(original: Callable[..., Any], call: dict[str, Any]) -> Any:
    """`call` holds the arguments under TensorFlow's names for them."""
    kind = original.__name__
    plan.require_graph_mode(kind)
    given = call["tensors"]
    keys = sorted(given, key=str) if isinstance(given, dict) else None
    values = list(given if keys is None else map(given.get, keys))
    if not values:
        return original(**call)
    with tf.name_scope(call["name"] or kind):
        inputs = list(map(tf.compat.v1.convert_to_tensor_or_sparse_tensor, values))
        example = subgraph.ancestors(tf.nest.flatten(inputs, expand_composites=True))
        try:
            description = _describe(example, inputs, call)
        except NotConvertible as reason:
            refusal = str(reason)
        else:
            outputs = lowering.with_wait_summary(lambda: lowering.next_batch(description))
            if keys is not None:
                return dict(zip(keys, outputs, strict=True))
            return outputs[0] if len(outputs) == 1 else list(outputs)
    # TensorFlow's own checks come first, so a call that it refused is refused in its words.
    result = original(**call)
    fallback.announce(kind, refusal)
    for read in example.reads:
        read.queued = True
    return result


def _describe(example: plan.PerExample, inputs: list[Any], call: dict[str, Any]) -> plan.Batch:
    for option in ("enqueue_many", "dynamic_pad", "shared_name"):
        if call.get(option):
            raise NotConvertible(f"it uses {option}")
    if not all(isinstance(tensor, tf.Tensor) for tensor in inputs):
        raise NotConvertible("it batches a sparse tensor")
    subgraph.require_portable(example)
    size = call["batch_size"]
    if not isinstance(size, numbers.Integral) or int(size) < 1:
        raise NotConvertible("its batch_size is not a plain positive number")
    shapes = [tf.TensorShape(shape) for shape in call["shapes"] or [tensor.shape for tensor in inputs]]
    fit = len(shapes) == len(inputs) and all(
        shape.is_fully_defined() and shape.is_compatible_with(tensor.shape)
        for shape, tensor in zip(shapes, inputs, strict=True)
    )
    if not fit:
        raise NotConvertible("its shapes are not all known")
    pool = None
    if "min_after_dequeue" in call:
        if not 0 <= call["min_after_dequeue"] < call["capacity"]:
            raise NotConvertible("its capacity is not above min_after_dequeue")
        pool = plan.Pool(int(call["min_after_dequeue"]), int(call["capacity"]), tf.compat.v1.get_seed(call["seed"]))
    keep_short = bool(call["allow_smaller_final_batch"])
    return plan.Batch(example, tuple(shapes), int(size), keep_short, call["num_threads"], pool)
