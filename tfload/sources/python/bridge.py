"""A BatchFeed as a tf.data.Dataset."""

import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.engine.dataset import epochs
from tfload.engine.options import Options
from tfload.errors import DataError, OptionError
from tfload.runtime import dataset_ops, py_dataset
from tfload.runtime.dataset_ops import ProfileName
from tfload.sources.python.elements.arrays import STRING
from tfload.sources.python.elements.signature import ROOT, ElementField, Tree, fields, mapped, tuple_like
from tfload.sources.python.feed import Batches, BatchFeed


def as_dataset(feed: BatchFeed, tree: Tree, options: Options, skipped: int) -> tf.data.Dataset:
    """Each iterator leaves out `skipped` batches."""
    # TensorFlow keeps the functions that it calls for longer than the Dataset, and the workers must not stay.
    weak_feed = weakref.ref(feed)

    def start(iterator: int) -> Batches:
        if (live_feed := weak_feed()) is None:
            raise DataError("The Dataset is gone. Keep it while it is in use.")
        return live_feed.iterate(iterator, skipped)

    batch: list[int | None] = []
    if options.batch_size is not None:
        batch = [options.batch_size if options.drop_remainder else None]

    def spec_of(field: ElementField) -> tf.TensorSpec:
        return tf.TensorSpec([*batch, *field.shape], tf.string if field.dtype == STRING else field.dtype)

    def arguments() -> list[tf.Tensor]:
        return [options.epochs.count(epochs.ORDER, 0)]

    def pack(tensors: tuple[tf.Tensor, ...]) -> Any:
        remaining = iter(tensors)
        return mapped(tree, lambda _: next(remaining))

    specs = map(spec_of, fields(tree))
    dataset = py_dataset.stream(start, arguments, *specs, pack=pack, name=ProfileName.SOURCE, runs_ahead=False)
    if not tf.executing_eagerly():
        # A graph outlives the Python objects that built it.
        py_dataset.keep_with_graph(feed)
    return dataset_ops.keeping(dataset, feed)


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
