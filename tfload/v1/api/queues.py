"""Drop-ins for hand-built queues.

Each is a real queue, since its use is not known when it is made. For as long as only QueueRunners fill it and only
dequeues empty it, its dequeues are redirected to tf.data and its runners start no thread.
"""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from tfload.errors import ConversionError, caller
from tfload.runtime import tf_internals
from tfload.v1.api import stand_in
from tfload.v1.graph import plan, queue_ops
from tfload.v1.graph.fallback import NotConvertible
from tfload.v1.iterators import on_own_cpu
from tfload.v1.queue_limits import QueueLimit
from tfload.v1.wiring import Wiring


class HandBuilt(tf.queue.QueueBase):  # type: ignore[misc]
    def _watch(self, shared_name: str | None) -> None:
        # Outside a TF1 graph it is simply TensorFlow's queue, which works there.
        in_graph = not (tf.executing_eagerly() or tf.inside_function())
        self._wiring = Wiring.of() if in_graph and not Wiring.of().detached else None
        self._node: plan.Queue | None = None
        self._outlets: dict[tf.Operation, tf.Operation] = {}
        self._enqueues: set[tf.Operation] = set()
        self._lasting_reason = None if shared_name is None else "it has a shared_name"
        self._reason = "no QueueRunner feeds it"
        self._place = f"at {caller()}"
        self._started = self._making_runner = False
        if self._wiring is not None:
            self._op = super().queue_ref.op
            self._wiring.hand_built.append(self)
            self._limit = QueueLimit(self._op, self._place)
            if self._limit.pool is not None:
                tf_internals.set_number(self._op, "min_after_dequeue", self._limit.min_after_dequeue)

    def converted(self) -> plan.Queue | None:
        return self._node

    @contextlib.contextmanager
    def getting_a_runner(self) -> Iterator[None]:
        """A runner makes close ops, which are no use of the program's own."""
        self._making_runner = True
        try:
            yield
        finally:
            self._making_runner = False
        self.settle()

    def needs_threads(self) -> bool:
        self._started = True
        self.announce()
        return self._node is None

    @property
    def queue_ref(self) -> tf.Tensor:
        self._stay_real("something other than a tfload.v1 reader uses it")
        return super().queue_ref

    def size(self, name: str | None = None) -> Any:
        self._stay_real("its size is asked for")
        size = super().size(name)
        if self._wiring is not None:
            self._limit.watch_size(size)
        return size

    def is_closed(self, name: str | None = None) -> Any:
        self._stay_real("its is_closed is asked for")
        return super().is_closed(name)

    def close(self, cancel_pending_enqueues: bool = False, name: str | None = None) -> Any:
        if self._node is not None and not self._making_runner and self._is_committed():
            return stand_in.ignored_close(name)
        if not self._making_runner:
            self._stay_real("the program closes it")
        return super().close(cancel_pending_enqueues, name)

    def enqueue(self, vals: Any, name: str | None = None) -> Any:
        return self._enqueued(super().enqueue(vals, name))

    def enqueue_many(self, vals: Any, name: str | None = None) -> Any:
        return self._enqueued(super().enqueue_many(vals, name))

    def dequeue(self, name: str | None = None) -> Any:
        return self._dequeued(super().dequeue(name))

    def dequeue_many(self, n: Any, name: str | None = None) -> Any:
        return self._dequeued(super().dequeue_many(n, name))

    def dequeue_up_to(self, n: Any, name: str | None = None) -> Any:
        return self._dequeued(super().dequeue_up_to(n, name))

    def _enqueued(self, op: Any) -> Any:
        if self._wiring is None:
            return op
        self._limit.watch(self._op, op, op.inputs[1:], many=op.type == "QueueEnqueueManyV2")
        try:
            if op.graph is not self._wiring.graph:
                raise NotConvertible("it is filled inside a function")
            if op.inputs[0].op is self._op:
                self._wiring.require_portable([plan.Feed(tuple(op.inputs)[1:])])
        except NotConvertible as reason:
            self._stay_real(str(reason))
        self.settle()
        return op

    def _dequeued(self, result: Any) -> Any:
        if self._wiring is None:
            return result
        real = tf.nest.flatten(result)[0].op
        if real.inputs[0].op is not self._op or real.control_inputs:
            self._stay_real("it is emptied under a condition, a loop or a control dependency")
            return result
        outputs = tf.identity_n(real.outputs)
        self._outlets[outputs[0].op] = real
        self.settle()
        return tf.nest.map_structure(lambda tensor: outputs[tensor.value_index], result)

    def _stay_real(self, reason: str) -> None:
        if self._wiring is not None and self._lasting_reason is None:
            self._lasting_reason = reason
            self.settle()
            self.announce()

    def announce(self) -> None:
        if self._wiring is not None and self._node is None:
            self._wiring.announce(f"{type(self).__name__} {self._place}", self._lasting_reason or self._reason)
            self._limit.announce()

    def _is_committed(self) -> bool:
        return self._started or bool(self._wiring and self._node and self._wiring.is_drawn_on(self._node))

    def settle(self) -> None:
        """Convert the queue, or undo that, as its uses now stand."""
        wiring = self._wiring
        if wiring is None or (self._started and self._node is None):
            return
        try:
            if self._lasting_reason:
                raise NotConvertible(self._lasting_reason)
            feeds, enqueues = queue_ops.feeds(self._op, wiring.runners)
            wiring.require_portable(feeds)
            node = self._node or dataclasses.replace(queue_ops.queue(self._op, self._place), pool=self._limit.pool)
            if any(wiring.depends_on(feed, self._outlets) for feed in feeds):
                raise NotConvertible("it feeds itself")
            takes = {outlet: queue_ops.dequeue(real, node) for outlet, real in self._outlets.items()}
            node.feeds = node.feeds or feeds
            wiring.require_exact(taken for outlet, taken in takes.items() if outlet not in wiring.takes)
        except NotConvertible as reason:
            self._reason = str(reason)
            self._undo(wiring)
            return
        if enqueues != self._enqueues:
            node.feeds, self._node, self._enqueues = feeds, node, enqueues
            wiring.bypassed |= enqueues
            wiring.refresh()
        for outlet, taken in takes.items():
            if outlet not in wiring.takes:
                with (
                    wiring.graph.as_default(),
                    tf.control_dependencies(None),
                    tf.name_scope(f"{outlet.name}/"),
                    on_own_cpu(),
                ):
                    wiring.attach(outlet, taken, tf.timestamp())

    def _undo(self, wiring: Wiring) -> None:
        if self._node is None:
            return
        if self._is_committed():
            raise ConversionError(
                f"{caller()}: the queue {self._place} has to be a real one, because {self._reason}, but it already "
                f"runs on tf.data. Do this before it is read, or use tf.compat.v1.{type(self).__name__} for it."
            )
        wiring.bypassed -= self._enqueues
        self._node, self._enqueues = None, set()
        for outlet, real in self._outlets.items():
            wiring.detach(outlet, real.outputs)
        wiring.refresh()


class FIFOQueue(HandBuilt, tf.queue.FIFOQueue):  # type: ignore[misc]
    """tf.FIFOQueue.

    >>> queue = FIFOQueue(100, [tf.string], shapes=[[]])
    >>> add_queue_runner(QueueRunner(queue, [queue.enqueue(record)]))
    """

    def __init__(
        self,
        capacity: int,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        shared_name: str | None = None,
        name: str = "fifo_queue",
    ) -> None:
        tf.queue.FIFOQueue.__init__(self, capacity, dtypes, shapes, names, shared_name, name)
        self._watch(shared_name)


class PaddingFIFOQueue(HandBuilt, tf.queue.PaddingFIFOQueue):  # type: ignore[misc]
    """tf.PaddingFIFOQueue.

    >>> queue = PaddingFIFOQueue(100, [tf.int32], shapes=[[None]])
    """

    def __init__(
        self,
        capacity: int,
        dtypes: Any,
        shapes: Any,
        names: Any = None,
        shared_name: str | None = None,
        name: str = "padding_fifo_queue",
    ) -> None:
        tf.queue.PaddingFIFOQueue.__init__(self, capacity, dtypes, shapes, names, shared_name, name)
        self._watch(shared_name)


class RandomShuffleQueue(HandBuilt, tf.queue.RandomShuffleQueue):  # type: ignore[misc]
    """tf.RandomShuffleQueue.

    >>> queue = RandomShuffleQueue(2000, 1000, [tf.string])
    """

    def __init__(
        self,
        capacity: int,
        min_after_dequeue: int,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        seed: int | None = None,
        shared_name: str | None = None,
        name: str = "random_shuffle_queue",
    ) -> None:
        tf.queue.RandomShuffleQueue.__init__(
            self, capacity, min_after_dequeue, dtypes, shapes, names, seed, shared_name, name
        )
        self._watch(shared_name)
