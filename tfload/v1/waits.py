"""A summary of how long each take last waited. It stands where the queue's fill did."""

import tensorflow as tf

from tfload.runtime import tf_internals


class Waits:
    def __init__(self, graph: tf.Graph) -> None:
        self._graph = graph
        self._summaries: dict[tf.Operation, tf.Tensor] = {}

    def timed(self, take: tf.Operation, start: tf.Tensor, tensors: list[tf.Tensor]) -> list[tf.Tensor]:
        tf_internals.run_first(start.op, tensors[0].op)
        # A table, unlike a variable, needs no initialiser and is in no checkpoint.
        last = tf.raw_ops.MutableHashTableV2(key_dtype=tf.int64, value_dtype=tf.float64, use_node_name_sharing=True)
        slot = tf.constant(0, tf.int64)
        with tf.control_dependencies(tensors):
            noted = tf.raw_ops.LookupTableInsertV2(table_handle=last, keys=slot, values=tf.timestamp() - start)
        wait = tf.raw_ops.LookupTableFindV2(table_handle=last, keys=slot, default_value=tf.constant(0.0, tf.float64))
        self.report(take, wait)
        with tf.control_dependencies([noted]):
            return tf.identity_n(tensors)

    def report(self, take: tf.Operation, seconds: tf.Tensor) -> None:
        self._summaries[take] = tf.compat.v1.summary.scalar("input_wait_seconds", tf.reshape(seconds, []))

    def drop(self, take: tf.Operation) -> None:
        """A take that never runs has no wait to report."""
        summaries = self._graph.get_collection_ref(tf.compat.v1.GraphKeys.SUMMARIES)
        if (summary := self._summaries.pop(take, None)) is not None:
            summaries[:] = [kept for kept in summaries if kept is not summary]
