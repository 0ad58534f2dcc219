"""State that ops find by its name, in any function and in any copy of a Dataset, and that needs no initialiser."""

import secrets
from typing import Any

import tensorflow as tf


class NamedTable:
    """From keys to values, each of one type. A key that was never written has zero, or the empty string."""

    def __init__(self, dtype: tf.DType, key_dtype: tf.DType = tf.string) -> None:
        self._name, self._dtype, self._key_dtype = f"tfload_table_{secrets.token_hex(8)}", dtype, key_dtype

    def read(self, keys: Any) -> tf.Tensor:
        keys = tf.convert_to_tensor(keys)
        default = tf.zeros([], self._dtype)
        values = tf.raw_ops.LookupTableFindV2(table_handle=self._handle(), keys=keys, default_value=default)
        return tf.ensure_shape(values, keys.shape)

    def write(self, keys: Any, values: Any) -> tf.Tensor:
        """Returns the values, once they are written."""
        values = tf.convert_to_tensor(values, self._dtype)
        written = tf.raw_ops.LookupTableInsertV2(table_handle=self._handle(), keys=keys, values=values)
        with tf.control_dependencies([written]):
            return tf.identity(values)

    def _handle(self) -> tf.Tensor:
        return tf.raw_ops.MutableHashTableV2(key_dtype=self._key_dtype, value_dtype=self._dtype, shared_name=self._name)
