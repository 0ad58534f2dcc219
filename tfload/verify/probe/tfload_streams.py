"""The steps of whatever a call returned: tensors of a graph, a Dataset, or a Python source of batches."""

import numpy as np
import tensorflow as tf
from tfload_patches import PINNED, v1

MYPY = False
if MYPY:
    from typing import Any, Iterator  # noqa: F401

_DRAWING = ("Random", "TruncatedNormal", "Multinomial")
_BATCHING = ("QueueDequeueMany", "QueueDequeueUpTo")


def leaves(value, name=""):
    # type: (Any, str) -> list[tuple[str, Any]]
    """A list and a tuple are alike here, since tf.data has only tuples."""
    if isinstance(value, dict):
        return [leaf for key in sorted(value) for leaf in leaves(value[key], "%s[%r]" % (name, str(key)))]
    if isinstance(value, (list, tuple)) and not hasattr(value, "dense_shape"):
        return [leaf for number, item in enumerate(value) for leaf in leaves(item, "%s[%d]" % (name, number))]
    return [(name, value.to_sparse() if hasattr(value, "row_splits") else value)]


def _parts(value):
    # type: (Any) -> list[Any]
    return [value.indices, value.values, value.dense_shape] if hasattr(value, "dense_shape") else [value]


def _component(name, value, shape):
    # type: (str, Any, Any) -> dict[str, Any]
    values = value.values if hasattr(value, "dense_shape") else value
    kind = values.dtype if hasattr(values, "dtype") else np.asarray(values).dtype
    dtype = "string" if getattr(kind, "kind", "") in ("O", "S", "U") else kind.name.replace("_ref", "")
    sizes = None if shape is None or shape.ndims is None else shape.as_list()
    return {"name": name, "dtype": dtype, "shape": sizes, "sparse": values is not value}


class Iterated(object):
    """What Python can loop over."""

    def __init__(self, source):
        # type: (Any) -> None
        self._source, self._first = source, []  # type: Any, list[tuple[str, Any]]
        self._is_dataset = hasattr(source, "element_spec")
        if self._is_dataset:
            self.is_unbounded = int(source.cardinality()) == -1
        else:
            self.is_unbounded = not hasattr(source, "__len__")
        # Keras's image iterators never end, though they have a length.
        self.is_unbounded |= hasattr(source, "__next__") or hasattr(source, "next")

    def one_pass(self):
        # type: () -> Iterator[list[Any]]
        source = self._source
        if hasattr(source, "__getitem__") and not self.is_unbounded:
            source = (self._source[index] for index in range(len(self._source)))
        for element in source:
            values = [(name, value) for name, value in leaves(element) if value is not None]
            self._first = self._first or values
            yield [part for _, value in values for part in _parts(value)]

    def describe(self):
        # type: () -> dict[str, Any]
        components = [_component(name, value, None) for name, value in self._first]
        return {
            "components": components,
            "version": tf.__version__,
            "engine": "tf.data" if self._is_dataset else "Python",
        }


class Fetched(object):
    """Tensors of a graph, with any queue runners that they need."""

    is_unbounded = False

    def __init__(self, tensors, request, setup=None):
        # type: (list[tuple[str, Any]], dict[str, Any], Any) -> None
        self._tensors, self._fetches = tensors, [part for _, value in tensors for part in _parts(value)]
        self._graph = self._fetches[0].graph
        with self._graph.as_default():
            self._setup = [v1.global_variables_initializer(), v1.local_variables_initializer(), v1.tables_initializer()]
        if setup is not None:
            self._setup.append(setup)
        self._runners = self._graph.get_collection(v1.GraphKeys.QUEUE_RUNNERS)
        self._last = self._ops = _upstream([tensor.op for tensor in self._fetches])
        if request["legacy"]:
            self._keep_needed_runners()
        if request["record"]:
            for runner in self._runners:
                # Threads that run the same op only race.
                distinct = sorted(set(runner.enqueue_ops), key=runner.enqueue_ops.index)
                runner.enqueue_ops[:] = distinct[: request["branches"]]

    def _keep_needed_runners(self):
        # type: () -> None
        """A script may have other pipelines in its graph."""
        needed = []  # type: list[Any]
        while True:
            reached = set(self._ops)
            more = [runner for runner in self._runners if runner not in needed and runner.queue.queue_ref.op in reached]
            if not more:
                break
            needed += more
            enqueues = [getattr(op, "op", op) for runner in more for op in runner.enqueue_ops]
            self._ops = _upstream(self._ops + enqueues)
        self._runners, filled = needed, [runner.queue.queue_ref.op for runner in needed]
        for op in self._ops:
            if op.type.endswith(("Queue", "QueueV2")) and op not in filled:
                raise ValueError("no queue runner fills the queue %s, so it would wait for ever" % op.name)

    def one_pass(self):
        # type: () -> Iterator[list[Any]]
        session, coordinator = v1.Session(graph=self._graph), v1.train.Coordinator()
        for op in self._setup:
            session.run(op)
        for runner in self._runners:
            runner.create_threads(session, coordinator, daemon=True, start=True)
        try:
            while True:
                yield session.run(self._fetches)
        except (tf.errors.OutOfRangeError, tf.errors.CancelledError):
            # A thread that failed has closed its queue, which looks like the end.
            coordinator.request_stop()
            coordinator.join(stop_grace_period_secs=5, ignore_live_threads=True)

    def describe(self):
        # type: () -> dict[str, Any]
        components = [_component(name, value, value.get_shape()) for name, value in self._tensors]
        facts = {"components": components, "version": tf.__version__, "engine": "tf.data"}  # type: dict[str, Any]
        if not any(op.type.startswith("Queue") for op in self._ops):
            return facts
        sizes = [_value(op.inputs[1]) for op in self._ops if op.type.startswith(_BATCHING)]
        shuffles = [op for op in self._ops if op.type == "RandomShuffle"]
        takes = [op.inputs[-1].op for op in self._ops if op.type in ("ReaderRead", "ReaderReadV2")]
        queues = [runner.queue for runner in self._runners] + takes
        has_branches = any(len(set(runner.enqueue_ops)) > 1 for runner in self._runners)
        return dict(
            facts,
            engine="queue runners",
            batch=sizes[0] if sizes else 0,
            epochs=max([0] + [op.get_attr("limit") for op in self._ops if op.type.endswith("CountUpTo")]),
            pool=any(op.type.startswith("RandomShuffleQueue") for op in self._ops),
            shuffles=any(op.inputs[0].get_shape()[:1].num_elements() != 1 for op in shuffles),
            races=len(set(queues)) < len(queues) or has_branches,
            draws_by_batch=bool(sizes) and any(map(_may_draw, self._last)),
        )


def _upstream(ops):
    # type: (list[Any]) -> list[Any]
    """These ops and all that they depend on, the nearest first."""
    upstream, seen = list(ops), set(ops)
    for op in upstream:
        for parent in [tensor.op for tensor in op.inputs] + list(op.control_inputs):
            if parent not in seen:
                seen.add(parent)
                upstream.append(parent)
    return upstream


def _may_draw(op):
    # type: (Any) -> bool
    return PINNED in op.name or "PyFunc" in op.type or (op.type.startswith(_DRAWING) and "Queue" not in op.type)


def _value(size):
    # type: (Any) -> Any
    return int(size.op.get_attr("value").int_val[0]) if size.op.type == "Const" else None


def of(result, request):
    # type: (Any, dict[str, Any]) -> Any
    """Wrap what the user's call returned in an object with `one_pass` and `describe`."""
    is_dataset = hasattr(result, "prefetch")
    if is_dataset and not (hasattr(tf, "executing_eagerly") and tf.executing_eagerly()):
        make = getattr(v1.data, "make_initializable_iterator", lambda data: data.make_initializable_iterator())
        iterator = make(result)
        return Fetched(leaves(iterator.get_next()), request, iterator.initializer)
    is_plain = isinstance(result, (dict, list, tuple, str, bytes)) or hasattr(result, "dtype")
    if is_dataset or (not is_plain and (hasattr(result, "__iter__") or hasattr(result, "__getitem__"))):
        return Iterated(result)
    # Counts and the like may stand beside the tensors.
    tensors = [(name, value) for name, value in leaves(result) if hasattr(_parts(value)[0], "op")]
    if not tensors:
        raise TypeError(
            "the call gave a %s, with no tensor of a graph. Give tensors, a Dataset, a generator or a Sequence"
            % type(result).__name__
        )
    return Fetched(tensors, request)
