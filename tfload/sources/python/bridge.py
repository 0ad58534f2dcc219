"""A BatchFeed as a tf.data.Dataset."""

import contextlib
import functools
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
from tfload.sources.python.elements.composites import Ragged, Sparse
from tfload.sources.python.elements.inference import sparse_tree
from tfload.sources.python.elements.signature import ROOT, ElementField, Tree, fields, fits, mapped, tuple_like
from tfload.sources.python.feed import Batches, BatchFeed

Shape = tuple[int | None, ...]


class Bridge:
    """The engine's `PythonFeed`."""

    def __init__(self, feed: BatchFeed, name: str, tree: Tree, open_tree: Tree, options: Options) -> None:
        """`tree` is the signature. Elements that fit only `open_tree` can go to an iterator with no other stage."""
        self._feed, self._name, self._tree = feed, name, tree
        self._batch: Shape = ()
        if options.batch_size is not None:
            self._batch = (options.batch_size if options.drop_remainder else None,)
        self._shapes, self._open_shapes = self._shapes_of(tree), self._shapes_of(open_tree)
        self._is_flexible = self._shapes != self._open_shapes and options.transform is None
        # Once a batch has not fitted the signature, the spec that fits all so far.
        self._seen_shapes, self._seen_spec = list(self._shapes), None
        self.is_one_stream, self.steps_now = feed.is_one_stream, feed.steps_now
        self.begin_epoch, self.end_epoch = feed.begin_epoch, feed.end_epoch
        # Of the whole pipeline, with its transform.
        self.spec: Any = None

    def open_spec(self) -> Any:
        return self._spec_with(self._open_shapes) if self._is_flexible else self.spec

    def next_spec(self) -> Any:
        if not self._is_flexible:
            return self.spec
        for block in self._feed.upcoming():
            for number, column in enumerate(block.columns):
                for array in column if isinstance(column, list) else ():
                    shape: Any = (*self._batch, *array.shape)
                    if not fits(shape, seen := self._seen_shapes[number]):
                        sizes = zip(seen, shape, strict=True)
                        self._seen_shapes[number] = tuple(old if old == new else None for old, new in sizes)
                        self._seen_spec = self._spec_with(self._seen_shapes)
        return self._seen_spec or self.spec

    def dataset(self, options: Options, skipped: int, is_direct: bool) -> tf.data.Dataset:
        """Each iterator leaves out `skipped` batches."""
        # TensorFlow keeps the functions that it calls for longer than the Dataset, and the workers must not stay.
        weak_bridge, tree = weakref.ref(self), self._tree

        def start(iterator: int) -> Batches:
            if (bridge := weak_bridge()) is None:
                raise DataError("The Dataset is gone. Keep it while it is in use.")
            return bridge.batches(iterator, skipped, is_direct)

        def arguments() -> list[tf.Tensor]:
            return [options.epochs.count(epochs.ORDER, 0)]

        def pack(tensors: tuple[tf.Tensor, ...]) -> Any:
            remaining = iter(tensors)
            return mapped(tree, lambda _: next(remaining), _composite_tensor)

        specs = map(_field_spec, fields(tree), self._shapes)
        stream = functools.partial(py_dataset.stream, start, arguments, *specs, name=ProfileName.SOURCE)
        if has_composites(tree):
            flat = stream(runs_ahead=False)
            dataset = flat.map(tf.autograph.experimental.do_not_convert(lambda *tensors: pack(tensors)))
        else:
            dataset = stream(pack=pack, runs_ahead=False)
        if not tf.executing_eagerly():
            # A graph outlives the Python objects that built it.
            py_dataset.keep_with_graph(self)
        return dataset_ops.keeping(dataset, self)

    def batches(self, iterator: int, skipped: int, is_direct: bool) -> Batches:
        batches = self._feed.iterate(iterator, skipped, not is_direct)
        if self._shapes == self._open_shapes or (is_direct and self._is_flexible):
            return batches
        return self._checked(batches)

    def _checked(self, batches: Batches) -> Batches:
        names = [field.name for field in fields(self._tree)]
        with contextlib.closing(batches):
            for step, batch in enumerate(batches):
                for name, array, shape in zip(names, batch, self._shapes, strict=True):
                    if not fits(array.shape, shape):
                        raise DataError(
                            f"{self._name}, batch {step}: {name} has shape {array.shape}, but the stages after the "
                            f'loader were built for {shape}, as in the first batches. Pass signature="open", or a '
                            f"signature= with None for each size that varies. The present one is {self._tree!r}."
                        )
                yield batch

    def _shapes_of(self, tree: Tree) -> list[Shape]:
        return [(*self._batch, *field.shape) for field in fields(tree)]

    def _spec_with(self, shapes: list[Shape]) -> Any:
        """Sparse and ragged values keep their specs."""
        remaining = iter(shapes)
        dense = mapped(self._tree, lambda field: _field_spec(field, next(remaining)), composite=lambda *_: None)
        return tf.nest.map_structure(lambda new, old: new or old, dense, self.spec, check_types=False)


def _field_spec(field: ElementField, shape: Shape) -> tf.TensorSpec:
    return tf.TensorSpec(shape, tf.string if field.dtype == STRING else field.dtype)


def opened(tree: Tree, axes: int | None) -> Tree:
    """With the first `axes` sizes of each dense field open, or all of them."""
    return mapped(tree, lambda field: field.opened(axes), composite=lambda unchanged, _: unchanged)


def has_composites(tree: Tree) -> bool:
    return any(tf.nest.flatten(mapped(tree, lambda _: False, composite=lambda *_: True)))


def _composite_tensor(composite: Sparse | Ragged, parts: list[Any]) -> tf.SparseTensor | tf.RaggedTensor:
    if isinstance(composite, Ragged):
        return tf.RaggedTensor.from_nested_row_splits(*parts, validate=False)
    indices, values, shape = parts
    sizes = [shape[axis] if size is None else size for axis, size in enumerate(composite.dense_shape.sizes)]
    return tf.SparseTensor(indices, values, tf.stack([tf.convert_to_tensor(size, tf.int64) for size in sizes]))


def as_tree(signature: Any, name: str = ROOT) -> Tree:
    if isinstance(signature, Mapping) and signature:
        return {key: as_tree(part, f"{name}[{key!r}]") for key, part in signature.items()}
    if isinstance(signature, tuple | list) and signature:
        return tuple_like(signature, [as_tree(part, f"{name}[{key}]") for key, part in enumerate(signature)])
    if not isinstance(signature, tf.TensorSpec | tf.SparseTensorSpec | tf.RaggedTensorSpec) or not signature.shape:
        raise OptionError(
            f"signature has {signature!r} for {name}. Give a tf.TensorSpec of known rank for each field, "
            'in tuples and dicts like those of an element, or give "open".'
        )
    shape = tuple(signature.shape.as_list())
    dtype = STRING if signature.dtype == tf.string else np.dtype(signature.dtype.as_numpy_dtype)
    if isinstance(signature, tf.SparseTensorSpec):
        return sparse_tree(name, shape, dtype)
    if isinstance(signature, tf.RaggedTensorSpec):
        splits = ElementField(f"{name}.row_splits", (None,), np.dtype(signature.row_splits_dtype.as_numpy_dtype))
        values = ElementField(f"{name}.values", (None, *shape[signature.ragged_rank + 1 :]), dtype)
        return Ragged(values, (splits,) * signature.ragged_rank)
    return ElementField(name, shape, dtype)
