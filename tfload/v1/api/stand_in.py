"""The queue that a producer returns."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfload.errors import ConversionError, caller, warn
from tfload.v1.graph import fallback, plan, queue_ops
from tfload.v1.wiring import Wiring


class QueueStandIn(tf.queue.QueueBase):  # type: ignore[misc]
    """It has a queue's methods, and adds no queue op to the graph.

    Whatever needs a real queue, such as a reader of TensorFlow's own, gets the one that `original` makes.
    """

    def __init__(self, node: plan.Queue, kind: str, original: Callable[[], Any], names: Sequence[str] | None = None):
        self._node, self._kind, self._original, self._keys = node, kind, original, names
        self._wiring = Wiring.of()
        self._label = self._wiring.graph.unique_name(kind)
        self._taken_at: str | None = None
        self._real: Any = None

    dtypes = property(lambda self: [spec.dtype for spec in self._node.specs])
    shapes = property(lambda self: [spec.shape for spec in self._node.specs])
    names = property(lambda self: self._keys)
    name = property(lambda self: self._label if self._real is None else self._real.name)
    queue_ref = property(lambda self: self._as_real("something other than a tfload.v1 reader uses it").queue_ref)

    def converted(self) -> plan.Queue | None:
        return self._node if self._real is None else None

    def note_use(self) -> None:
        self._taken_at = self._taken_at or caller()

    def dequeue(self, name: str | None = None) -> Any:
        return self._take("dequeue", lambda: self._node, name)

    def dequeue_many(self, n: Any, name: str | None = None) -> Any:
        return self._take("dequeue_many", lambda: queue_ops.batches(self._node, n, False), n, name)

    def dequeue_up_to(self, n: Any, name: str | None = None) -> Any:
        return self._take("dequeue_up_to", lambda: queue_ops.batches(self._node, n, True), n, name)

    def enqueue(self, vals: Any, name: str | None = None) -> Any:
        return self._as_real("the program enqueues into it").enqueue(vals, name)

    def enqueue_many(self, vals: Any, name: str | None = None) -> Any:
        return self._as_real("the program enqueues into it").enqueue_many(vals, name)

    def size(self, name: str | None = None) -> Any:
        return self._as_real("its size is asked for").size(name)

    def is_closed(self, name: str | None = None) -> Any:
        return self._as_real("its is_closed is asked for").is_closed(name)

    def close(self, cancel_pending_enqueues: bool = False, name: str | None = None) -> Any:
        if self._real is None and self._taken_at is not None:
            return ignored_close(name)
        return self._as_real("the program closes it").close(cancel_pending_enqueues, name)

    def _take(self, method: str, node: Callable[[], plan.Node], *arguments: Any) -> Any:
        try:
            taken = node() if self._real is None else None
            self._wiring.require_exact([taken] if taken else [])
        except fallback.NotConvertible as reason:
            taken = None
            self._as_real(str(reason))
        if taken is None:
            return getattr(self._real, method)(*arguments)
        self.note_use()
        tensors = self._wiring.take(taken, arguments[-1] or f"{self._kind}_{method}")
        if self._keys:
            return dict(zip(self._keys, tensors, strict=True))
        return tensors[0] if len(tensors) == 1 else tensors

    def _as_real(self, reason: str) -> Any:
        if self._real is None:
            if self._taken_at is not None:
                raise ConversionError(
                    f"{caller()}: this needs a real queue, because {reason}, but the queue {self._node.place} "
                    f"already runs on tf.data for {self._taken_at}. Use TensorFlow's own {self._kind} for it."
                )
            with self._wiring.graph.as_default():
                self._wiring.announce(self._kind, reason)
                self._real = self._original()
        return self._real


def ignored_close(name: str | None) -> tf.Operation:
    warn("This queue runs on tf.data and has no thread to stop, so close() does nothing: its elements go on.")
    return tf.no_op(name)
