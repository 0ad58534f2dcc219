"""Base classes for a Dataset and an eager iterator of our own. TensorFlow has no public way to make them."""

import sys
from typing import Any

import tensorflow as tf
from tensorflow.python.data.ops.iterator_ops import OwnedIterator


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
        self._dataset = dataset

    def with_spec(self, spec: Any) -> OwnedIterator:
        """Another way to read this same iterator."""
        return OwnedIterator(components=[self._iterator_resource], element_spec=spec)

    def on_entering_function(self) -> Any:
        """A tf.function is about to read the iterator, where Python cannot see that. Returns the spec that it gets."""
        return self.element_spec

    @property
    def _type_spec(self) -> Any:
        return tf.data.IteratorSpec(self.on_entering_function())


def inputs_of(dataset: tf.data.Dataset) -> list[tf.data.Dataset]:
    return list(dataset._inputs())
