"""Batches from a generator, a Sequence or arrays, read as old Keras's loop read them."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.legacy.old_keras import package

keras = package.current()
Batch = tuple[Any, ...]
# The batches of one epoch.
Epoch = Callable[[], Iterator[Batch]]


@contextlib.contextmanager
def read(
    source: Any,
    limit: float,
    counts: str,
    max_queue_size: int = 10,
    workers: int = 1,
    use_multiprocessing: bool = False,
    shuffle: bool = False,
    is_labelled: bool = True,
) -> Iterator[Epoch]:
    """Each epoch goes on where the last one stopped."""
    if isinstance(source, keras.utils.Sequence):
        enqueuer = keras.utils.OrderedEnqueuer(source, use_multiprocessing, shuffle and workers > 0)
        stream = _endless(source)
    else:
        enqueuer, stream = keras.utils.GeneratorEnqueuer(source, use_multiprocessing), source
    if workers > 0:
        enqueuer.start(workers, max_queue_size)
        stream = enqueuer.get()

    def epoch() -> Iterator[Batch]:
        done = 0
        while done < limit:
            try:
                batch = next(stream)
            except StopIteration:
                raise ValueError(f"The generator ended after {done} of {limit} {counts}. Make it endless.") from None
            # Without targets, a list is the model's inputs.
            batch = tuple(batch) if isinstance(batch, tuple) or (is_labelled and isinstance(batch, list)) else (batch,)
            done += 1 if counts == "steps" else size(batch)
            yield batch

    try:
        yield epoch
    finally:
        if workers > 0:
            enqueuer.stop()


def _endless(sequence: Any) -> Iterator[Any]:
    while True:
        yield from (sequence[index] for index in range(len(sequence)))
        sequence.on_epoch_end()


def arrays(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    return list(value) if isinstance(value, list | tuple) and value else [value]


def size(batch: Batch) -> int:
    first = arrays(batch[0])[0]
    return 1 if first is None else np.shape(first)[0]


def rows(data: Batch, rows: Any) -> Batch:
    return tuple(tf.nest.map_structure(lambda array: None if array is None else array[rows], data))
