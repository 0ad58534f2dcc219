"""Times the input of a TF1 graph, and reads how full its queues are."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.diagnose.monitor.clock import Clock, examples_in
from tfload.diagnose.monitor.stages import AFTER, Bottleneck
from tfload.errors import OptionError, caller
from tfload.runtime import tf_internals
from tfload.terminal import counted

_TAKES = ("IteratorGetNext", "QueueDequeue", "ReaderRead", "MultiDeviceIteratorGetNext")
# A queue that is less full than this keeps its consumer waiting.
_STARVED = 0.5


@dataclasses.dataclass
class _QueueGauge:
    name: str
    fill: tf.Tensor
    # The queues that its threads read.
    sources: list[tf.Operation]
    threads: int
    total: float = 0.0


class SessionInput:
    def __init__(self, batch: Any, clock: Clock) -> None:
        tensors = tf.nest.flatten(batch, expand_composites=True)
        takes = _takes(tensor.op for tensor in tensors)
        if not takes:
            raise OptionError(
                f"{caller()}: these tensors come from no queue or iterator. If Python feeds them, watch that code: "
                "`for batch in monitor.watch(batches):`."
            )
        with tensors[0].graph.as_default(), tf.name_scope("monitor"), tf.device("CPU:0"):
            start = tf.timestamp()
            for take in takes:
                tf_internals.run_first(start.op, take)
            with tf.control_dependencies([clock.graph_add(start, tensors, examples_in(batch), 1)]):
                self.batch = tf.nest.pack_sequence_as(batch, list(map(tf.identity, tensors)), expand_composites=True)
            self._totals = clock.graph_totals()
            self._last = _queues_of(takes)
            self._queues = _gauges(self._last)
        self.has_iterators = any("Iterator" in take.type for take in takes)
        self.session: Any = None
        self._readings = 0
        # The totals of earlier sessions, and of the one that was asked last.
        self._earlier, self._known, self._asked = np.zeros(3), np.zeros(3), None

    def totals(self) -> Any:
        totals = self._run(self._totals, self._known)
        # A MonitoredSession replaces its session unasked.
        if self.session is not self._asked or totals[2] < self._known[2]:
            self._earlier += self._known
        self._known, self._asked = totals, self.session
        return self._earlier + totals

    def fills(self) -> dict[str, float]:
        """How full each queue is now, from 0 to 1."""
        queues = self._queues.values()
        if not queues or not (fills := self._run([queue.fill for queue in queues], None)):
            return {}
        self._readings += 1
        for queue, fill in zip(queues, fills, strict=True):
            queue.total += fill
        return {queue.name: float(fill) for queue, fill in zip(queues, fills, strict=True)}

    def slowest(self) -> Bottleneck | None:
        """The threads between a queue that runs empty and queues that do not."""
        starved = {op: queue for op, queue in self._queues.items() if queue.total < _STARVED * self._readings}
        emptiest, upstream = None, self._last
        while candidates := [op for op in upstream if op in starved]:
            emptiest = starved.pop(min(candidates, key=lambda op: starved[op].total))
            upstream = emptiest.sources
        if emptiest is None:
            return AFTER if self._readings and not self.has_iterators else None
        if not emptiest.threads:
            return Bottleneck(
                f"the Python code that fills the queue {emptiest.name}",
                "Have that code yield its examples, and run it in workers with tfload.from_generator.",
            )
        return Bottleneck(
            f"the {counted(emptiest.threads, 'thread')} filling the queue {emptiest.name}",
            "`tfload migrate` moves these queues to tf.data, which is faster. Or raise num_threads, if CPUs are idle.",
        )

    def _run(self, fetches: Any, otherwise: Any) -> Any:
        try:
            if hasattr(self.session, "run_step_fn"):
                # Not through a MonitoredSession's hooks, which would count a step or take a batch.
                return self.session.run_step_fn(lambda step_context: step_context.session.run(fetches))
            return otherwise if self.session is None else self.session.run(fetches)
        except (RuntimeError, AttributeError, tf.errors.OpError):
            # The session is closed.
            return otherwise


def _takes(ops: Iterable[tf.Operation]) -> list[tf.Operation]:
    """The nearest ops above these that take from a queue or an iterator."""
    pending, seen, takes = list(ops), set(), []
    while pending:
        if (op := pending.pop()) not in seen:
            seen.add(op)
            if op.type.startswith(_TAKES):
                takes.append(op)
            else:
                pending += [tensor.op for tensor in op.inputs]
    return takes


def _queues_of(takes: list[tf.Operation]) -> list[tf.Operation]:
    return [tensor.op for take in takes for tensor in take.inputs if tensor.op.type.endswith("QueueV2")]


def _gauges(last: list[tf.Operation]) -> dict[tf.Operation, _QueueGauge]:
    """A gauge for each of these queues, and for all that feed them."""
    runners = tf.compat.v1.get_collection(tf.compat.v1.GraphKeys.QUEUE_RUNNERS)
    queues, pending = dict[tf.Operation, _QueueGauge](), list(last)
    while pending:
        if (op := pending.pop()) in queues:
            continue
        handle = op.outputs[0]
        threads = [enqueue for runner in runners if runner.queue.queue_ref.op is op for enqueue in runner.enqueue_ops]
        sources = _queues_of(_takes(user for user in handle.consumers() if user.type.startswith("QueueEnqueue")))
        # A shuffling queue gives nothing until it holds more than this.
        least = op.get_attr("min_after_dequeue") if op.type == "RandomShuffleQueueV2" else 0
        room = max(1, op.get_attr("capacity") - least)
        spare = tf.cast(tf.raw_ops.QueueSizeV2(handle=handle) - least, tf.float32)
        queues[op] = _QueueGauge(op.name, tf.clip_by_value(spare / room, 0, 1), sources, len(threads))
        pending += sources
    return queues
