"""The drop-in for starting queue threads."""

import threading
from typing import Any

import tensorflow as tf

from tfload.v1 import plan


def start_queue_runners(
    sess: Any = None,
    coord: Any = None,
    daemon: bool = True,
    start: bool = True,
    collection: str = tf.compat.v1.GraphKeys.QUEUE_RUNNERS,
) -> list[threading.Thread]:
    """tf.train.start_queue_runners. Converted pipelines need no thread; any real queue still gets its own.

    >>> threads = start_queue_runners(sess, coord)
    """
    session = sess if sess is not None else tf.compat.v1.get_default_session()
    graph = getattr(session, "graph", None)
    if graph is not None and not graph.get_collection(collection):
        # TensorFlow would warn that there is nothing to start.
        return []
    if graph is None:
        plan.require_graph_mode("start_queue_runners")
    with (graph or tf.compat.v1.get_default_graph()).as_default():
        return tf.compat.v1.train.start_queue_runners(sess, coord, daemon, start, collection)
