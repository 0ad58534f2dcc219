"""Drop-ins for the batch calls."""

from typing import Any

import tensorflow as tf

from tfload.v1.api.enqueuing import batched

_TRAIN = tf.compat.v1.train


def batch(
    tensors: Any,
    batch_size: Any,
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
    return batched(_TRAIN.batch, dict(locals()))


def maybe_batch(
    tensors: Any,
    keep_input: Any,
    batch_size: Any,
    num_threads: int = 1,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """tf.train.maybe_batch.

    >>> images, labels = maybe_batch([image, label], label >= 0, batch_size=32)
    """
    return batched(_TRAIN.maybe_batch, dict(locals()))


def batch_join(
    tensors_list: Any,
    batch_size: Any,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """tf.train.batch_join.

    >>> images, labels = batch_join([read(files) for _ in range(4)], batch_size=32)
    """
    return batched(_TRAIN.batch_join, dict(locals()))


def maybe_batch_join(
    tensors_list: Any,
    keep_input: Any,
    batch_size: Any,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """tf.train.maybe_batch_join.

    >>> images, labels = maybe_batch_join(examples, tf.random_uniform([]) < 0.5, batch_size=32)
    """
    return batched(_TRAIN.maybe_batch_join, dict(locals()))


def shuffle_batch(
    tensors: Any,
    batch_size: Any,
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
    return batched(_TRAIN.shuffle_batch, dict(locals()))


def maybe_shuffle_batch(
    tensors: Any,
    batch_size: Any,
    capacity: int,
    min_after_dequeue: int,
    keep_input: Any,
    num_threads: int = 1,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """tf.train.maybe_shuffle_batch.

    >>> images, labels = maybe_shuffle_batch([image, label], 32, 2000, 1000, keep_input=label >= 0)
    """
    return batched(_TRAIN.maybe_shuffle_batch, dict(locals()))


def shuffle_batch_join(
    tensors_list: Any,
    batch_size: Any,
    capacity: int,
    min_after_dequeue: int,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """tf.train.shuffle_batch_join.

    >>> images, labels = shuffle_batch_join([read(files) for _ in range(4)], 32, 2000, 1000)
    """
    return batched(_TRAIN.shuffle_batch_join, dict(locals()))


def maybe_shuffle_batch_join(
    tensors_list: Any,
    batch_size: Any,
    capacity: int,
    min_after_dequeue: int,
    keep_input: Any,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """tf.train.maybe_shuffle_batch_join.

    >>> images, labels = maybe_shuffle_batch_join(examples, 32, 2000, 1000, tf.random_uniform([]) < 0.5)
    """
    return batched(_TRAIN.maybe_shuffle_batch_join, dict(locals()))
