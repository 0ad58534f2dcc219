"""A BatchFeed as a tf.data.Dataset."""

import dataclasses
import functools
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.engine.dataset import epochs
from tfload.engine.options import Options
from tfload.errors import DataError, OptionError
from tfload.runtime import dataset_ops, py_dataset
from tfload.runtime.dataset_ops import ProfileName
from tfload.sources.python.elements.arrays import STRING, Array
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
        self._seen_shapes = self._shapes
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
                    if not fits(shape, self._seen_shapes[number]):
                        self._seen_shapes = self._widened(number, shape)
                        self._seen_spec = self._spec_with(self._seen_shapes)
        return self.spec if self._seen_shapes is self._shapes else self._seen_spec

    def dataset(self, options: Options, skipped: int, is_direct: bool) -> tf.data.Dataset:
        """Each iterator leaves out `skipped` batches."""
        # TensorFlow keeps the functions that it calls for longer than the Dataset, and the workers must not stay.
        weak_bridge = weakref.ref(self)

        def start(iterator: int) -> Batches:
            if (bridge := weak_bridge()) is None:
                raise DataError("The Dataset is gone. Keep it while it is in use.")
            return bridge.batches(iterator, skipped, is_direct)

        def arguments() -> list[tf.Tensor]:
            return [options.epochs.count(epochs.ORDER, 0)]

        def pack(tensors: tuple[tf.Tensor, ...]) -> Any:
            return _packed(tree, iter(tensors))

        tree, dtypes = self._tree, [tf.string if field.dtype == STRING else field.dtype for field in fields(self._tree)]
        specs = map(tf.TensorSpec, self._shapes, dtypes)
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
        try:
            for step, batch in enumerate(batches):
                self._check(step, batch)
                yield batch
        finally:
            batches.close()

    def _check(self, step: int, batch: list[Array]) -> None:
        for number, (array, shape) in enumerate(zip(batch, self._shapes, strict=True)):
            if not fits(array.shape, shape):
                raise DataError(
                    f"{self._name}, batch {step}: {list(fields(self._tree))[number].name} has shape {array.shape}, but "
                    f"the stages after the loader were built for {shape}, as in the first batches. Pass "
                    f'signature="open", or a signature= with None for each size that varies. The present one is '
                    f"{self._tree!r}."
                )

    def _shapes_of(self, tree: Tree) -> list[Shape]:
        return [(*self._batch, *field.shape) for field in fields(tree)]

    def _widened(self, number: int, shape: Shape) -> list[Shape]:
        shapes = list(self._seen_shapes)
        shapes[number] = tuple(old if old == new else None for old, new in zip(shapes[number], shape, strict=True))
        return shapes

    def _spec_with(self, shapes: list[Shape]) -> Any:
        return _respecified(self._tree, self.spec, iter(shapes))


def opened(tree: Tree, axes: int | None) -> Tree:
    """With the first `axes` sizes of each dense field open, or all of them."""
    if isinstance(tree, Sparse | Ragged):
        return tree
    if isinstance(tree, ElementField):
        shape = (None,) * len(tree.shape[:axes])
        return dataclasses.replace(tree, shape=shape + tree.shape[len(shape) :])
    if isinstance(tree, dict):
        return {key: opened(part, axes) for key, part in tree.items()}
    return tuple_like(tree, [opened(part, axes) for part in tree])


def has_composites(tree: Tree) -> bool:
    if isinstance(tree, Sparse | Ragged | ElementField):
        return not isinstance(tree, ElementField)
    return any(map(has_composites, tree.values() if isinstance(tree, dict) else tree))


def _respecified(tree: Tree, spec: Any, shapes: Iterator[Shape]) -> Any:
    if isinstance(tree, ElementField):
        return tf.TensorSpec(next(shapes), spec.dtype)
    if isinstance(tree, Sparse | Ragged):
        mapped(tree, lambda _: next(shapes))
        return spec
    if isinstance(tree, dict):
        return {key: _respecified(part, spec[key], shapes) for key, part in tree.items()}
    return tuple_like(tree, [_respecified(*pair, shapes) for pair in zip(tree, spec, strict=True)])


def _packed(tree: Tree, tensors: Iterator[tf.Tensor]) -> Any:
    if isinstance(tree, ElementField):
        return next(tensors)
    if isinstance(tree, dict):
        return {key: _packed(part, tensors) for key, part in tree.items()}
    parts = [_packed(part, tensors) for part in tree]
    if isinstance(tree, Ragged):
        return tf.RaggedTensor.from_nested_row_splits(*parts, validate=False)
    if isinstance(tree, Sparse):
        indices, values, shape = parts
        sizes = [shape[axis] if size is None else size for axis, size in enumerate(tree.dense_shape.sizes)]
        return tf.SparseTensor(indices, values, tf.stack([tf.convert_to_tensor(size, tf.int64) for size in sizes]))
    return tuple_like(tree, parts)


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
