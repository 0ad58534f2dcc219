"""The workers of a synchronous strategy, and how they exchange small messages."""

import functools
import json
from typing import Any

import numpy as np
import tensorflow as tf


@functools.cache
def group_of(strategy: tf.distribute.Strategy) -> "WorkerGroup":
    return WorkerGroup(strategy)


class WorkerGroup:
    """This process is worker `index` of `size`. All workers have to make the same calls, in the same order."""

    def __init__(self, strategy: tf.distribute.Strategy) -> None:
        self.strategy = strategy
        numbers = strategy.experimental_distribute_values_from_function(
            lambda context: context.replica_id_in_sync_group
        )
        replica_ids = [int(number) for number in strategy.experimental_local_results(numbers)]
        # This worker's replicas.
        self.replicas = len(replica_ids)
        self.index, self.size = replica_ids[0] // self.replicas, strategy.num_replicas_in_sync // self.replicas

        def gather(words: tf.Tensor) -> tf.Tensor:
            def contribution(context: Any) -> tf.Tensor:
                return words if context.replica_id_in_sync_group == replica_ids[0] else words[:0]

            return strategy.gather(strategy.experimental_distribute_values_from_function(contribution), 0)

        self._gather = tf.function(gather, [tf.TensorSpec([None], tf.int64)], autograph=False)

    def all_gather_bytes(self, message: bytes) -> list[bytes]:
        """Every worker's message. Collectives carry only numbers, so it travels as its length and int64 words."""
        if self.size == 1:
            return [message]
        framed = len(message).to_bytes(8, "little") + message + bytes(-len(message) % 8)
        rest, messages = memoryview(self._gather(np.frombuffer(framed, np.int64)).numpy().tobytes()), []
        while rest:
            length = int.from_bytes(rest[:8], "little")
            messages.append(bytes(rest[8 : 8 + length]))
            rest = rest[8 + length + -length % 8 :]
        return messages

    def all_gather(self, value: Any) -> list[Any]:
        """Every worker's `value`, which has to fit JSON."""
        return [json.loads(message) for message in self.all_gather_bytes(json.dumps(value).encode())]
