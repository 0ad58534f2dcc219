"""The workers of a synchronous strategy, and how they tell one another things."""

import json
import weakref
from typing import Any

import numpy as np
import tensorflow as tf

_teams: "weakref.WeakKeyDictionary[tf.distribute.Strategy, WorkerGroup]" = weakref.WeakKeyDictionary()


def group_of(strategy: tf.distribute.Strategy) -> "WorkerGroup":
    if strategy not in _teams:
        _teams[strategy] = WorkerGroup(strategy)
    return _teams[strategy]


class WorkerGroup:
    """All workers have to make the same calls, in the same order."""

    def __init__(self, strategy: tf.distribute.Strategy) -> None:
        self.strategy = strategy
        numbers = strategy.experimental_distribute_values_from_function(lambda place: place.replica_id_in_sync_group)
        own = [int(number) for number in strategy.experimental_local_results(numbers)]
        # This worker's replicas.
        self.replicas = len(own)
        self.index, self.size = own[0] // len(own), strategy.num_replicas_in_sync // len(own)

        def gather(words: tf.Tensor) -> tf.Tensor:
            def given(place: Any) -> tf.Tensor:
                return words if place.replica_id_in_sync_group == own[0] else words[:0]

            return strategy.gather(strategy.experimental_distribute_values_from_function(given), 0)

        self._gather = tf.function(gather, [tf.TensorSpec([None], tf.int64)], autograph=False)

    def exchange(self, message: bytes) -> list[bytes]:
        """Each worker's. Collectives carry only numbers."""
        if self.size == 1:
            return [message]
        framed = len(message).to_bytes(8, "little") + message + bytes(-len(message) % 8)
        rest, messages = memoryview(self._gather(np.frombuffer(framed, np.int64)).numpy().tobytes()), []
        while rest:
            length = int.from_bytes(rest[:8], "little")
            messages.append(bytes(rest[8 : 8 + length]))
            rest = rest[8 + length + -length % 8 :]
        return messages

    def tell(self, value: Any) -> list[Any]:
        return [json.loads(message) for message in self.exchange(json.dumps(value).encode())]
