"""Batches from a generator, a Sequence or arrays, read as old Keras's loop read them."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.legacy.old_keras import package
from tfload.sources.python import loading
from tfload.sources.python.elements.composites import Sparse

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
    del max_queue_size
    stack = contextlib.ExitStack()
    if workers < 1:
        # Programs ask for this where the source uses the model, whose graph and session are this thread's.
        stream = _endless(source) if isinstance(source, keras.utils.Sequence) else source
    else:
        count = "auto" if workers == 1 and not use_multiprocessing else workers
        batches = loading.read_in_python(source, count, workers > 1 and not use_multiprocessing, shuffle)
        stream = map(_with_matrices, stack.enter_context(contextlib.closing(batches)))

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

    with stack:
        yield epoch


def _with_matrices(batch: Any) -> Any:
    if isinstance(batch, Sparse):
        return sys.modules["scipy.sparse"].csr_matrix((batch.values, tuple(batch.indices.T)), tuple(batch.dense_shape))
    if isinstance(batch, dict):
        return {key: _with_matrices(part) for key, part in batch.items()}
    if isinstance(batch, tuple | list):
        return (list if isinstance(batch, list) else tuple)(map(_with_matrices, batch))
    return batch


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
