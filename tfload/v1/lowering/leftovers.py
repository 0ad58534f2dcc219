"""A dequeue_many that comes up short leaves its examples in the queue. An iterator cannot, so they wait here."""

from collections.abc import Sequence

import tensorflow as tf

from tfload.runtime import dataset_ops, tf_internals
from tfload.runtime.named_table import NamedTable

Example = tuple[tf.Tensor, ...]


class Leftovers:
    def __init__(self, specs: Sequence[tf.TensorSpec]) -> None:
        self._specs = specs
        self._counts, self._values = NamedTable(tf.int64), NamedTable(tf.string, key_dtype=tf.int64)

    def after(self, examples: tf.data.Dataset) -> tf.data.Dataset:
        """The queue's examples and then any leftovers. When it has ended, it goes on if some come back."""
        present = dataset_ops.apply(examples, lambda *example: (tf.constant(True), *example))
        return dataset_ops.until_end(
            present.concatenate(dataset_ops.apply(dataset_ops.counting(), self._take)), _unless_absent
        )

    def whole_batches(self, batches: tf.data.Dataset, size: int) -> tf.data.Dataset:
        """Those that have `size` rows. The rows of the short one come back."""

        def sort_out(*batch: tf.Tensor) -> tf.data.Dataset:
            is_whole = tf.cast(tf.equal(tf.shape(batch[0])[0], size), tf.int64)
            whole = tf.data.Dataset.from_tensors(batch)
            put_back = dataset_ops.apply(dataset_ops.unbatch(whole.take(1 - is_whole)), self._put)
            return whole.take(is_whole).concatenate(dataset_ops.flat_map(put_back, lambda _: whole.take(0)))

        return dataset_ops.flat_map(batches, sort_out)

    def _put(self, *example: tf.Tensor) -> tf.Tensor:
        number = self._counts.read("put")
        with tf.control_dependencies([self._values.write(self._keys(number), _serialised(example))]):
            return self._counts.write("put", number + 1)

    def _take(self, _: tf.Tensor) -> Example:
        number = self._counts.read("taken")
        is_present = number < self._counts.read("put")
        blank = _serialised([tf.zeros(spec.shape, spec.dtype) for spec in self._specs])
        with tf.control_dependencies([self._counts.write("taken", number + tf.cast(is_present, tf.int64))]):
            texts = tf.unstack(tf.where(is_present, self._values.read(self._keys(number)), blank))
        values = [tf.io.parse_tensor(text, spec.dtype) for text, spec in zip(texts, self._specs, strict=True)]
        return is_present, *(tf.reshape(value, spec.shape) for value, spec in zip(values, self._specs, strict=True))

    def _keys(self, number: tf.Tensor) -> tf.Tensor:
        return number * len(self._specs) + tf.range(len(self._specs), dtype=tf.int64)


def _serialised(example: Sequence[tf.Tensor]) -> tf.Tensor:
    return tf.stack([tf.io.serialize_tensor(value) for value in example])


def _unless_absent(is_present: tf.Tensor, *example: tf.Tensor) -> Example:
    # The one op that raises OutOfRangeError on demand.
    counter = tf_internals.new_variable(tf.cast(~is_present, tf.int64))
    with tf.control_dependencies([tf.raw_ops.ResourceCountUpTo(resource=counter, limit=1, T=tf.int64)]):
        return tuple(map(tf.identity, example))
