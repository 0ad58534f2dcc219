"""Drop-ins for queue runners, and for starting their threads."""

import contextlib
import threading
from typing import Any

import tensorflow as tf

from tfload.engine.error_handling import bare_message
from tfload.errors import warn
from tfload.v1.api.queues import HandBuilt
from tfload.v1.graph import fallback
from tfload.v1.wiring import Wiring

_RUNNERS = tf.compat.v1.GraphKeys.QUEUE_RUNNERS


class QueueRunner(tf.compat.v1.train.QueueRunner):  # type: ignore[misc]
    """tf.train.QueueRunner. It starts no thread for a queue that runs on tf.data.

    >>> add_queue_runner(QueueRunner(queue, [queue.enqueue(example)] * 4))
    """

    def __init__(
        self,
        queue: Any = None,
        enqueue_ops: Any = None,
        close_op: Any = None,
        cancel_op: Any = None,
        queue_closed_exception_types: Any = None,
        queue_runner_def: Any = None,
        import_scope: str | None = None,
    ) -> None:
        fallback.require_graph_mode("QueueRunner")
        arguments = (close_op, cancel_op, queue_closed_exception_types, queue_runner_def, import_scope)
        ours = isinstance(queue, HandBuilt)
        with fallback.without_deprecation_notices(), queue.getting_a_runner() if ours else contextlib.nullcontext():
            super().__init__(queue, enqueue_ops, *arguments)
            Wiring.of().runners.append(self)

    def create_threads(
        self, sess: Any, coord: Any = None, daemon: bool = False, start: bool = False
    ) -> list[threading.Thread]:
        if isinstance(self.queue, HandBuilt) and not self.queue.needs_threads():
            return []
        return super().create_threads(sess, coord, daemon, start)


def add_queue_runner(qr: Any, collection: str = _RUNNERS) -> None:
    """tf.train.add_queue_runner.

    >>> add_queue_runner(QueueRunner(queue, [queue.enqueue(example)]))
    """
    tf.compat.v1.add_to_collection(collection, qr)


def start_queue_runners(
    sess: Any = None, coord: Any = None, daemon: bool = True, start: bool = True, collection: str = _RUNNERS
) -> list[threading.Thread]:
    """tf.train.start_queue_runners. Converted pipelines need no thread; any real queue still gets its own.

    >>> threads = start_queue_runners(sess, coord)
    """
    session = sess if sess is not None else tf.compat.v1.get_default_session()
    graph = getattr(session, "graph", None)
    if graph is None:
        fallback.require_graph_mode("start_queue_runners")
    else:
        for queue in getattr(Wiring.find(graph), "hand_built", ()):
            queue.announce()
        if coord is not None and isinstance(session, tf.compat.v1.Session | tf.compat.v1.InteractiveSession):
            _report_empty_lists(session, coord)
        if not graph.get_collection(collection):
            # TensorFlow would warn that there is nothing to start.
            return []
    with (graph or tf.compat.v1.get_default_graph()).as_default(), fallback.without_deprecation_notices():
        return tf.compat.v1.train.start_queue_runners(sess, coord, daemon, start, collection)


def _report_empty_lists(session: Any, coordinator: Any) -> None:
    """As a producer's thread did: the Coordinator gets the error, and the queue is closed."""
    for check, close in getattr(Wiring.find(session.graph), "file_checks", ()):
        try:
            session.run(check)
        except tf.errors.OpError as error:
            # Any other, such as that of a variable that is initialised later, comes when the queue is read.
            if "requires a non-null input" in error.message:
                warn(f"A producer has no files, so its input ends at once: {bare_message(error)}")
                coordinator.request_stop(error)
                session.run(close)
