"""Leaving a stage on TensorFlow's own queues, which is always exact and never fast."""

import tensorflow as tf

from tfload.errors import warn

_SAID = ("tfload_said",)


class NotConvertible(Exception):
    """Carries the reason from wherever it is found to the drop-in, which then calls the original."""


def announce(name: str, reason: object) -> None:
    """Say so, once a graph for each reason."""
    said = tf.compat.v1.get_default_graph().get_collection_ref(_SAID)
    if str(reason) not in said:
        said.append(str(reason))
        warn(
            f"tfload.v1.{name} runs on a real TensorFlow queue here, because {reason}. The results "
            "are the same and so is the speed. Keep the call to start_queue_runners."
        )
