"""Base classes for a Dataset and an eager iterator of our own. TensorFlow has no public way to make them."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.data.ops.iterator_ops import OwnedIterator
from tensorflow.python.eager import context
from tensorflow.python.ops import gen_dataset_ops


class DatasetWrapper(tf.data.Dataset):  # type: ignore[misc]
    """It is `chain`, and to the stages that TensorFlow adds behind it, `exported()`."""

    def __init__(self, chain: tf.data.Dataset) -> None:
        self.chain = chain
        super().__init__(tf.data.experimental.to_variant(chain))

    def _inputs(self) -> list[tf.data.Dataset]:
        return [self.chain]

    @property
    def element_spec(self) -> Any:
        return self.chain.element_spec

    def exported(self) -> tf.data.Dataset:
        return self.chain

    def options(self) -> tf.data.Options:
        return self.chain.options()

    def length_for_tf_keras(self) -> int:
        """A length to give in place of the true one, or a negative number."""
        return -1

    @property
    def _variant_tensor(self) -> tf.Tensor:
        """Earlier releases of tf-keras ask for the length by tf.data.experimental.cardinality, which reads this."""
        reader = sys._getframe(1)
        is_tf_keras = reader.f_back and reader.f_back.f_globals.get("__name__", "").startswith("tf_keras.")
        if is_tf_keras and reader.f_code.co_name == "cardinality" and (length := self.length_for_tf_keras()) >= 0:
            return tf.data.experimental.to_variant(tf.data.Dataset.range(length))
        return tf.data.experimental.to_variant(self.exported())


class EagerIterator(OwnedIterator):  # type: ignore[misc]
    """It reads `source` in the name of `dataset`."""

    def __init__(self, dataset: tf.data.Dataset, source: tf.data.Dataset) -> None:
        super().__init__(source)
        self._dataset, self._source = dataset, source

    def stopper(self) -> Callable[[], None]:
        """A function that ends this iterator, and waits for its threads. It does not keep the object alive."""
        handle, source = self._iterator_resource, self._source

        def stop() -> None:
            with tf.init_scope(), tf.device(handle.device):
                gen_dataset_ops.make_iterator(tf.data.experimental.to_variant(source.take(0)), handle)

        return stop

    def with_spec(self, spec: Any) -> OwnedIterator:
        """Another way to read this same iterator, outside a graph."""
        kind = OwnedIterator
        if _is_dense(spec):
            kind = _DenseIterator
        return kind(components=[self._iterator_resource], element_spec=spec)

    def on_entering_function(self) -> Any:
        """A tf.function is about to read the iterator, where Python cannot see that. Returns the spec that it gets."""
        return self.element_spec

    @property
    def _type_spec(self) -> Any:
        return tf.data.IteratorSpec(self.on_entering_function())


class _DenseIterator(OwnedIterator):  # type: ignore[misc]
    """TensorFlow takes longer to put a batch's tensors in a tuple than a small batch takes to make."""

    def _next_internal(self) -> Any:
        with context.execution_mode(context.SYNC):
            tensors = gen_dataset_ops.iterator_get_next(
                self._iterator_resource, self._flat_output_types, self._flat_output_shapes
            )
        return _packed(self._element_spec, iter(tensors))


def _is_dense(spec: Any) -> bool:
    if type(spec) is dict or isinstance(spec, tuple):
        return all(map(_is_dense, spec.values() if type(spec) is dict else spec))
    return isinstance(spec, tf.TensorSpec)


def _packed(spec: Any, tensors: Iterator[tf.Tensor]) -> Any:
    if isinstance(spec, dict):
        parts = {key: _packed(spec[key], tensors) for key in sorted(spec)}
        return {key: parts[key] for key in spec}
    if not isinstance(spec, tuple):
        return next(tensors)
    values = [_packed(part, tensors) for part in spec]
    return type(spec)(*values) if hasattr(spec, "_fields") else tuple(values)


def inputs_of(dataset: tf.data.Dataset) -> list[tf.data.Dataset]:
    return list(dataset._inputs())
