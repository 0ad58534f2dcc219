"""Keep a real queue to the memory budget, by making the threads that fill it wait.

A smaller capacity would not do. The size of a string is not known as the queue is made, and a program may count on
the capacity, by filling the queue before it reads it. So the queue keeps its capacity, and the limit can give way.
"""

import collections
import contextlib
import dataclasses
import functools
import math
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

from tfload.engine.budget import STRING_BYTES, Budget, element_bytes
from tfload.errors import warn
from tfload.runtime import session_hooks
from tfload.runtime.memory import BUDGET_VARIABLE, budget_bytes, format_bytes
from tfload.v1.graph import queue_ops

# What a tensor in a queue costs besides its values.
_TENSOR_BYTES = 256
# The limit gives way if nothing leaves a full queue for this long, while the program waits too, or while it works.
_IDLE_SECONDS, _BUSY_SECONDS = 10.0, 600.0
_KEY = ("tfload_queue_limits",)


def session_budget() -> Budget:
    return Budget(budget_bytes(None), f"Set the environment variable {BUDGET_VARIABLE}={{}}")


def warn_of_smaller_pool(wanted: int, size: int, example_bytes: int, place: str, budget: Budget) -> None:
    warn(
        f"min_after_dequeue={wanted:,} examples of {format_bytes(example_bytes)} do not fit the memory "
        f"budget of {format_bytes(budget.total)}, so the shuffle pool of the queue {place} holds {size:,}. "
        "No example is lost, but they are mixed less. "
        f"{budget.raised_to(budget.total * (wanted + 1) // size * 9 // 8)} to keep them all."
    )


@dataclasses.dataclass
class _Group:
    count: int
    size: int


class _Contents:
    """What one session has put into a queue. Whatever has left is taken to be the oldest."""

    def __init__(self, limit: int) -> None:
        self.limit, self.count, self.size = limit, 0, 0
        # Of the threads that wait, only one asks the session.
        self.lock, self.turn = threading.Lock(), threading.Lock()
        self._groups: collections.deque[_Group] = collections.deque()

    @property
    def is_full(self) -> bool:
        return self.size >= self.limit

    def add(self, count: int, size: int) -> None:
        if not self._groups or self._groups[-1].size > self.limit // 256:
            self._groups.append(_Group(0, 0))
        self._change(self._groups[-1], count, size)

    def keep_newest(self, count: int) -> None:
        while self.count > count:
            oldest = self._groups[0]
            gone = min(self.count - count, oldest.count)
            self._change(oldest, -gone, -(oldest.size * gone // max(oldest.count, 1)))
            if not oldest.count:
                self._groups.popleft()

    def _change(self, group: _Group, count: int, size: int) -> None:
        group.count += count
        group.size += size
        self.count += count
        self.size += size


class QueueLimit:
    """A quarter of the budget, for one queue. Give the queue this `min_after_dequeue`, and `watch` its enqueues."""

    def __init__(self, queue_op: tf.Operation, place: str) -> None:
        """`queue_op` is the queue as the program asks for it, in any graph."""
        self._place, self._budget, self._owner = place, session_budget(), threading.current_thread()
        self._limit = self._budget.total // 4
        asked = queue_ops.queue(queue_op, place)
        specs, self.pool = asked.specs, asked.pool
        self._overhead = len(specs) * _TENSOR_BYTES
        # Without the strings, and the tensors of no static shape.
        self._least_bytes = element_bytes(specs, otherwise=0)
        self._is_static = self._least_bytes == element_bytes(specs, otherwise=1)
        fitting = self._limit // (self._least_bytes + self._overhead)
        always_fits = self._is_static and 0 <= queue_op.get_attr("capacity") <= fitting
        # The processes that share a queue have to agree on its sizes.
        self._is_needed = not (always_fits or queue_op.get_attr("shared_name"))
        self._wanted_pool = self.pool.least if self.pool else 0
        self.min_after_dequeue = self._wanted_pool
        if self._is_needed:
            # The rest is room to run ahead.
            self.min_after_dequeue = min(self._wanted_pool, max(1, fitting * 8 // 9))
        self._contents: weakref.WeakKeyDictionary[Any, _Contents] = weakref.WeakKeyDictionary()
        self._state: list[tf.Tensor] = []
        self._has_warned = self._size_was_asked = False

    def watch(self, queue_op: tf.Operation, enqueue: Any, values: Sequence[Any], many: bool) -> None:
        """`enqueue` is what a thread runs, to put `values` into the queue."""
        graph, op = queue_op.graph, getattr(enqueue, "op", enqueue)
        # Under a condition or in a loop, the values cannot be fetched.
        if not (self._is_needed and op.graph is graph and graph.is_fetchable(op)):
            return
        tensors = tf.nest.flatten(list(values), expand_composites=True)
        with _beside(queue_op):
            if not self._state:
                handle = queue_op.outputs[0]
                self._state = [tf.raw_ops.QueueSizeV2(handle=handle), tf.raw_ops.QueueIsClosedV2(handle=handle)]
            count = tf.shape(values[0], tf.int64)[0] if many else tf.constant(1, tf.int64)
            added = tf.stack([count, sum(map(_bytes_of, tensors), count * self._overhead)])
        static = None
        if self._is_static and not many:
            static = 1, self._least_bytes + self._overhead
        _Watched.of(graph).enqueues[op.name] = _Enqueue(self, added, static)

    def watch_size(self, size: tf.Tensor) -> None:
        """A program that asks for this may be waiting for the queue to fill, however busy it looks."""
        if self._is_needed:
            _Watched.of(size.graph).sizes[size.op.name] = self

    def note_size_asked(self) -> None:
        self._size_was_asked = True

    def announce(self) -> None:
        """Warn if the pool is smaller than was asked."""
        if self.min_after_dequeue < self._wanted_pool and not self._has_warned:
            self._has_warned = True
            warn_of_smaller_pool(
                self._wanted_pool, self.min_after_dequeue, self._least_bytes, self._place, self._budget
            )

    def note_added(self, session: Any, count: int, size: int) -> None:
        contents = self._contents_in(session)
        with contents.lock:
            contents.add(count, size)

    def wait_for_room(self, run: session_hooks.SessionRun) -> None:
        contents = self._contents_in(run.session)
        # The thread that built the queue is the one that will read it, as a rule.
        if not contents.is_full or threading.current_thread() is self._owner:
            return
        with contents.turn:
            last_count = math.inf
            while self._is_still_full(contents, run):
                if contents.count < last_count:
                    start, cpu_start, self._size_was_asked = time.monotonic(), time.process_time(), False
                last_count = contents.count
                waited = time.monotonic() - start
                is_idle = self._size_was_asked or time.process_time() - cpu_start < waited / 10
                if waited > (_IDLE_SECONDS if is_idle else _BUSY_SECONDS):
                    self._give_way(contents, waited)
                else:
                    time.sleep(min(0.001 + waited / 4, 0.05))

    def _contents_in(self, session: Any) -> _Contents:
        return self._contents.get(session) or self._contents.setdefault(session, _Contents(self._limit))

    def _is_still_full(self, contents: _Contents, run: session_hooks.SessionRun) -> bool:
        with contents.lock:
            count, is_closed = run.ask(self._state)
            contents.keep_newest(int(count))
        if is_closed or not contents.is_full:
            return False
        # A shuffling queue gives nothing until it holds more than min_after_dequeue.
        if count > self.min_after_dequeue * 9 // 8:
            return True
        if self.min_after_dequeue and not self._has_warned:
            self._has_warned = True
            warn(
                f"The queue {self._place} exceeds its quarter of the memory budget of "
                f"{format_bytes(self._budget.total)}: it has to hold min_after_dequeue={self.min_after_dequeue:,} "
                f"examples of about {format_bytes(contents.size // contents.count)}, a size that was not known when "
                f"it was made. Lower min_after_dequeue to {contents.count * 8 // 9:,}."
            )
        return False

    def _give_way(self, contents: _Contents, waited: float) -> None:
        contents.limit = 2 * max(contents.limit, contents.size)
        warn(
            f"The queue {self._place} is as full as the memory budget allows, and has not been read for {waited:.0f} "
            f"s. The program may be waiting for it to fill, so it may now hold {format_bytes(contents.limit)}. "
            f"{self._budget.raised_to(4 * contents.limit)} or more to spare that wait."
        )


@contextlib.contextmanager
def _beside(op: tf.Operation) -> Iterator[None]:
    with (
        op.graph.as_default(),
        tf.control_dependencies(None),
        tf.name_scope(f"{op.name}/limit/"),
        op.graph.device(None),
        op.graph.device(op.device),
    ):
        yield


def _bytes_of(tensor: tf.Tensor) -> tf.Tensor:
    count = tf.size(tensor, tf.int64)
    if tensor.dtype.base_dtype == tf.string:
        return count * STRING_BYTES + tf.reduce_sum(tf.cast(tf.strings.length(tensor), tf.int64))
    return count * tensor.dtype.base_dtype.size


@dataclasses.dataclass(frozen=True)
class _Enqueue:
    limit: QueueLimit
    # The number of elements, and their bytes.
    added: tf.Tensor
    # The same, if it is known beforehand.
    static: tuple[int, int] | None


class _Watched:
    """The ops of one graph that concern a limit, by name."""

    def __init__(self, graph: tf.Graph) -> None:
        self.enqueues: dict[str, _Enqueue] = {}
        self.sizes: dict[str, QueueLimit] = {}
        self._graph, self._among = graph, functools.lru_cache(256)(self._find)
        graph.add_to_collection(_KEY, self)
        session_hooks.on_run(graph, self._run)

    @classmethod
    def of(cls, graph: tf.Graph) -> "_Watched":
        return next(iter(graph.get_collection(_KEY)), None) or cls(graph)

    def _run(self, run: session_hooks.SessionRun) -> None:
        enqueues, asked_for_size = self._among(run.op_names())
        for limit in asked_for_size:
            limit.note_size_asked()
        for enqueue in enqueues:
            enqueue.limit.wait_for_room(run)
        measured = run.finish([enqueue.added for enqueue in enqueues if enqueue.static is None])
        for enqueue in enqueues:
            enqueue.limit.note_added(run.session, *enqueue.static or measured.pop(0).tolist())

    def _find(self, fetched: tuple[str, ...]) -> tuple[list[_Enqueue], list[QueueLimit]]:
        """The watched ops among these, or in any of them that is a tf.group."""
        names, pending = set(fetched), list(map(self._graph.get_operation_by_name, fetched))
        for op in pending:
            if op.type == "NoOp":
                pending += [member for member in op.control_inputs if member.name not in names]
                names.update(member.name for member in op.control_inputs)
        enqueues = [self.enqueues[name] for name in self.enqueues.keys() & names]
        return enqueues, [self.sizes[name] for name in self.sizes.keys() & names]
