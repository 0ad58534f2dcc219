"""`tune_threads`: size TensorFlow's thread pools by the CPUs that this process may really use."""

import dataclasses
import os
from typing import Any

import psutil
import tensorflow as tf

from tfload.errors import warn
from tfload.resources.cpus import available_cpus


@dataclasses.dataclass(frozen=True)
class Threads:
    """What `tune_threads` chose, and why."""

    intra_op: int
    inter_op: int
    reason: str

    def config_proto(self, **others: Any) -> Any:
        """A `tf.compat.v1.ConfigProto` with these counts, and any other fields that you name."""
        counts = {"intra_op_parallelism_threads": self.intra_op, "inter_op_parallelism_threads": self.inter_op}
        return tf.compat.v1.ConfigProto(**{**counts, **others})


def tune_threads() -> Threads:
    """Set TensorFlow's thread counts. Call it before the first op runs.

    >>> tune_threads()                                          # Keras and eager code
    >>> tf.compat.v1.Session(config=tune_threads().config_proto())  # session code
    """
    threads = _choose(available_cpus(), os.cpu_count() or 1, psutil.cpu_count(logical=False))
    try:
        tf.config.threading.set_intra_op_parallelism_threads(threads.intra_op)
        tf.config.threading.set_inter_op_parallelism_threads(threads.inter_op)
    except RuntimeError:
        warn(
            "tfload.tune_threads() came too late: TensorFlow has run an op, and keeps the thread pools that it "
            "made then. Call it straight after your imports."
        )
    return threads


def _choose(usable: int, logical: int, physical: int | None) -> Threads:
    # Two threads of one op on the same core compete for its vector units.
    intra_op = min(usable, physical or usable)
    reason = f"This process may use {usable} of the machine's {logical} CPUs"
    return Threads(intra_op, usable, f"{reason}, which are {physical} cores." if intra_op < usable else f"{reason}.")
