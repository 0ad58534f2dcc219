"""A Feed as a tf.data.Dataset."""

import itertools
import sys
import types
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.engine.dataset import epochs
from tfload.engine.options import Options
from tfload.errors import Error, OptionError
from tfload.runtime import dataset_ops
from tfload.sources.python.elements.arrays import STRING, Array
from tfload.sources.python.elements.signature import ROOT, ElementField, Tree, fields, mapped, tuple_like
from tfload.sources.python.feed import Batches, BatchFeed


class _Iterators:
    """The open iterators of one Dataset, which alone keeps this alive."""

    def __init__(self, feed: BatchFeed) -> None:
        self.feed = feed
        self.open: dict[int, Batches | str] = {}


# TensorFlow keeps the functions that it calls for longer than the Dataset, so they get numbers and not objects.
_datasets: "weakref.WeakValueDictionary[int, _Iterators]" = weakref.WeakValueDictionary()
_numbers = itertools.count()


def _interrupt_again(frame: types.FrameType, *_: object) -> None:
    """A profile function, for one use. TensorFlow is about to turn Ctrl-C into an UnknownError."""
    if frame.f_code is tf.errors.OpError.__init__.__code__:
        raise KeyboardInterrupt from None


def _open(dataset: Any, iterator: Any, skipped: Any) -> Any:
    number = next(_numbers)
    if (iterators := _datasets.get(int(dataset))) is not None:
        iterators.open[number] = iterators.feed.iterate(int(iterator), int(skipped))
    return np.array([dataset, number], np.int64)


def _close(handle: Any) -> Any:
    dataset, number = handle.tolist()
    if (iterators := _datasets.get(dataset)) is not None:
        batches = iterators.open.pop(number, "")
        if not isinstance(batches, str):
            batches.close()
    return handle.copy()


def _next(handle: Any) -> list[Array]:
    dataset, number = handle.tolist()
    if (iterators := _datasets.get(dataset)) is None:
        raise RuntimeError(
            "tfload.DataError: The Dataset is gone, or belongs to another process. Keep it while in use."
        )
    if not isinstance(batches := iterators.open[number], str):
        try:
            return next(batches)
        except StopIteration:
            raise
        except BaseException as error:
            # A failed stream is finished, and must not pass for one that came to its end.
            iterators.open[number] = f"{'tfload.' * isinstance(error, Error)}{type(error).__name__}: {error}"
            if isinstance(error, KeyboardInterrupt) and sys.getprofile() is None:
                sys.setprofile(_interrupt_again)
            if not isinstance(error, Error):
                raise
    raise RuntimeError(iterators.open[number])


def as_dataset(feed: BatchFeed, tree: Tree, options: Options, skipped: int) -> tf.data.Dataset:
    """Each iterator leaves out `skipped` batches."""
    iterators, number = _Iterators(feed), next(_numbers)
    _datasets[number] = iterators
    batch = [] if options.batch_size is None else [options.batch_size if options.drop_remainder else None]

    def call(function: Any, *arguments: tf.Tensor) -> tf.Tensor:
        return tf.ensure_shape(tf.numpy_function(function, list(arguments), tf.int64), [2])

    def begin() -> tf.Tensor:
        iterator = options.epochs.count(epochs.ORDER, 0)
        return call(_open, tf.constant(number, tf.int64), iterator, tf.constant(skipped, tf.int64))

    def fetch(handle: tf.Tensor) -> Any:
        tensors = iter(tf.numpy_function(_next, [handle], [_dtype(field) for field in fields(tree)]))

        def shaped(field: ElementField) -> tf.Tensor:
            (tensor := next(tensors)).set_shape([*batch, *field.shape])
            return tensor

        return mapped(tree, shaped)

    def read(handle: tf.Tensor) -> tf.data.Dataset:
        return dataset_ops.until_end(tf.data.Dataset.from_tensors(handle).repeat(), fetch)

    handles = dataset_ops.bracketed(begin, lambda handle: call(_close, handle))
    dataset = dataset_ops.flat_map(handles, read, part=dataset_ops.Part.SOURCE)
    dataset._tfload_iterators = iterators
    if not tf.executing_eagerly():
        # A graph outlives the Python objects that built it.
        graph = tf.compat.v1.get_default_graph()
        graph._tfload_iterators = [*getattr(graph, "_tfload_iterators", ()), iterators]
    return dataset


def _dtype(field: ElementField) -> tf.DType:
    return tf.string if field.dtype == STRING else tf.as_dtype(field.dtype)


def as_tree(signature: Any, name: str = ROOT) -> Tree:
    if isinstance(signature, Mapping) and signature:
        return {key: as_tree(part, f"{name}[{key!r}]") for key, part in signature.items()}
    if isinstance(signature, tuple | list) and signature:
        return tuple_like(signature, [as_tree(part, f"{name}[{key}]") for key, part in enumerate(signature)])
    if not isinstance(signature, tf.TensorSpec) or signature.shape.rank is None:
        raise OptionError(
            f"signature has {signature!r} for {name}. Give a tf.TensorSpec of known rank for each field, "
            'in tuples and dicts like those of an element, or give "open".'
        )
    dtype = STRING if signature.dtype == tf.string else np.dtype(signature.dtype.as_numpy_dtype)
    return ElementField(name, tuple(signature.shape.as_list()), dtype)
