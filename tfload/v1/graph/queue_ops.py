"""Read a plan from the ops of TensorFlow's own queues and readers."""

from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from tfload.engine.map import subgraph
from tfload.v1.graph import plan
from tfload.v1.graph.fallback import NotConvertible, whole_number

QUEUES = {"FIFOQueueV2", "PaddingFIFOQueueV2", "RandomShuffleQueueV2"}
ENQUEUES = {"QueueEnqueueV2", "QueueEnqueueManyV2"}
_DEQUEUES = {"QueueDequeueV2", "QueueDequeueManyV2", "QueueDequeueUpToV2"}
_READS = {"ReaderReadV2", "ReaderReadUpToV2"}
TAKES = _DEQUEUES | _READS
_READERS = {f"{kind}ReaderV2" for kind in ("FixedLengthRecord", "TFRecord", "TextLine", "WholeFile", "Identity")}


def reader(op: tf.Operation) -> plan.Reader:
    if op.type not in _READERS:
        raise NotConvertible(f"the reader {op.name!r} is a {op.type}")
    return plan.Reader(op.type.removesuffix("ReaderV2"), {name: op.get_attr(name) for name in op.node_def.attr})


def queue(op: tf.Operation, place: str) -> plan.Queue:
    """Without its feeds."""
    if op.type not in QUEUES:
        raise NotConvertible(f"the queue {op.name!r} is a {op.type}")
    types = op.get_attr("component_types")
    shapes = [tf.TensorShape(shape) for shape in op.get_attr("shapes")] or [None] * len(types)
    pool = None
    if op.type == "RandomShuffleQueueV2":
        least, most = op.get_attr("min_after_dequeue"), op.get_attr("capacity")
        pool = plan.Pool(least, max(most, least + 1), plan.seeds_or_none(op.get_attr("seed"), op.get_attr("seed2")))
    return plan.Queue(tuple(map(tf.TensorSpec, shapes, types)), [], place, pool)


def batches(source: plan.Queue, size: Any, keep_short: bool) -> plan.Batches:
    if any(spec.shape.rank is None for spec in source.specs):
        raise NotConvertible("it takes batches from a queue that has no shapes")
    return plan.Batches(source, (whole_number(size, "batch size"),), bool(keep_short))


def dequeue(op: tf.Operation, source: plan.Queue) -> plan.Node:
    if op.type == "QueueDequeueV2":
        return source
    return batches(source, op.inputs[1], op.type == "QueueDequeueUpToV2")


def feeds(queue_op: tf.Operation, runners: Iterable[Any]) -> tuple[list[plan.Feed], set[tf.Operation]]:
    """What the runners enqueue, and the ops that do it. Nothing else may enqueue."""
    enqueues = []
    for runner in runners:
        # In eager mode a queue gives only the last part of its name.
        with queue_op.graph.as_default():
            is_ours = runner.queue.name == queue_op.name
        if is_ours:
            if runner.queue_closed_exception_types != (tf.errors.OutOfRangeError,):
                raise NotConvertible("its QueueRunner has queue_closed_exception_types of its own")
            enqueues += [_enqueue(queue_op.graph.as_graph_element(op), queue_op) for op in runner.enqueue_ops]
    if not enqueues:
        raise NotConvertible("no QueueRunner feeds it")
    ops = {op for op, _ in enqueues}
    pending = list(queue_op.outputs[0].consumers())
    for op in pending:
        if op.type in subgraph.TF1_CONTROL_FLOW:
            pending += [user for tensor in op.outputs for user in tensor.consumers()]
        elif op not in ops and op.type not in {*TAKES, "QueueCloseV2", "QueueSizeV2", "QueueIsClosedV2"}:
            raise NotConvertible(f"{op.name!r} uses it too, outside any QueueRunner")
    return plan.merged(feed for _, feed in enqueues), ops


def _enqueue(run: Any, queue_op: tf.Operation) -> tuple[tf.Operation, plan.Feed]:
    """`run` is an enqueue op, or `tf.cond(keep, enqueue, no_op)` as the maybe_ functions build it."""
    op = run if isinstance(run, tf.Operation) else run.op
    if op.type == "Merge":
        branches = [[earlier for earlier in tensor.op.control_inputs if earlier.type != "NoOp"] for tensor in op.inputs]
        if list(map(len, branches)) == [0, 1]:
            op = branches[1][0]
    keep, inputs = None, list(op.inputs)
    if op.type in ENQUEUES and all(tensor.op.type == "Switch" and tensor.value_index for tensor in inputs):
        keep, inputs = inputs[0].op.inputs[1], [tensor.op.inputs[0] for tensor in inputs]
    if op.type not in ENQUEUES or inputs[0].op is not queue_op:
        raise NotConvertible(f"its QueueRunner runs {op.name!r}, which does more than enqueue")
    if op.control_inputs:
        with op.graph.as_default(), tf.control_dependencies(op.control_inputs):
            inputs = list(map(tf.identity, inputs))
    return op, plan.Feed(tuple(inputs[1:]), op.type == "QueueEnqueueManyV2", keep)


class Recogniser:
    """The node of each real take in a graph that is complete."""

    def __init__(self, runners: Iterable[Any]) -> None:
        self._runners = list(runners)
        self._made: dict[tf.Operation, Any] = {}

    def __call__(self, op: tf.Operation) -> plan.Node | None:
        if op.type in ("CountUpTo", "ResourceCountUpTo") and op.inputs[0].op.name.endswith("/epochs"):
            counter = plan.Counter(op.get_attr("limit"), repr(op.name))
            return self._made.setdefault(op.inputs[0].op, counter)
        if op.type not in TAKES:
            return None
        if op.control_inputs or op.inputs[0].op.type in subgraph.TF1_CONTROL_FLOW:
            raise NotConvertible(f"{op.name!r} runs under a condition, a loop or a control dependency")
        if op.type in _DEQUEUES:
            return dequeue(op, self._queue(op.inputs[0].op))
        count = whole_number(op.inputs[2], "num_records") if op.type == "ReaderReadUpToV2" else None
        reader_op, names = op.inputs[0].op, self._queue(op.inputs[1].op)
        first = self._made.setdefault(reader_op, plan.Read(names, reader(reader_op), count))
        if first.reader.has_position and (first.queue, first.count) != (names, count):
            raise NotConvertible(f"the reader {reader_op.name!r} is read in two different ways")
        return plan.Read(names, first.reader, count)

    def _queue(self, op: tf.Operation) -> plan.Queue:
        if op not in self._made:
            self._made[op] = queue(op, repr(op.name))
            try:
                self._made[op].feeds, _ = feeds(op, self._runners)
            except NotConvertible as reason:
                raise NotConvertible(f"it reads the queue {op.name!r}, and {reason}") from None
        return self._made[op]
