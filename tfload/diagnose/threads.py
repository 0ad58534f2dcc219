"""`tune_threads`: size TensorFlow's thread pools by the CPUs that this process may really use.

TensorFlow is imported late, because a profile may have to set variables that its import reads.
"""

import contextlib
import dataclasses
import os
import shlex
import sys
from typing import Any

from tfload.diagnose.tuning import profile, settings
from tfload.diagnose.tuning.settings import Settings
from tfload.errors import DataError, warn
from tfload.runtime.cpus import Cpus, survey


@dataclasses.dataclass(frozen=True)
class Threads:
    """What `tune_threads` chose, and why. `applied` is False if it came too late for the global pools."""

    intra_op: int
    inter_op: int
    reason: str
    data: int = 1
    applied: bool = True

    def config_proto(self, **fields: Any) -> Any:
        """A `tf.compat.v1.ConfigProto` with these counts, and any other fields that you name."""
        import tensorflow as tf

        counts = {"intra_op_parallelism_threads": self.intra_op, "inter_op_parallelism_threads": self.inter_op}
        return tf.compat.v1.ConfigProto(**{**counts, **fields})

    def data_options(self) -> Any:
        """`tf.data.Options` for a pipeline of your own. tfload's loaders need none."""
        import tensorflow as tf

        options = tf.data.Options()
        options.threading.private_threadpool_size = options.autotune.cpu_budget = self.data
        return options

    def __str__(self) -> str:
        late = "" if self.applied else " They came too late to be applied."
        return f"Threads: intra-op {self.intra_op}, inter-op {self.inter_op}, tf.data {self.data}. {self.reason}{late}"


def tune_threads() -> Threads:
    """Set TensorFlow's thread counts, from what `tfload tune` measured or else from the hardware. Call it first.

    >>> print(tune_threads())                                       # Keras and eager code
    >>> tf.compat.v1.Session(config=tune_threads().config_proto())  # session code
    """
    cpus = survey()
    chosen, reason = _measured(cpus)
    if chosen is None:
        chosen = settings.by_rule(cpus)
        reason = f"{settings.why(cpus)} {reason}".strip()
    counts = {settings.INTRA: chosen.intra_op, settings.INTER: chosen.inter_op}
    for name in counts:
        if (value := os.environ.get(name, "")).isdecimal() and int(value) not in (0, counts[name]):
            counts[name] = int(value)
            reason += f" {name}={value} overrides that."
    intra_op, inter_op = counts.values()
    return Threads(intra_op, inter_op, reason, cpus.usable, _apply(intra_op, inter_op))


def _apply(intra_op: int, inter_op: int) -> bool:
    import tensorflow as tf

    from tfload.runtime import tf_internals

    pools = tf.config.threading
    if (pools.get_intra_op_parallelism_threads(), pools.get_inter_op_parallelism_threads()) == (intra_op, inter_op):
        return True
    if not tf_internals.has_made_a_session():
        with contextlib.suppress(RuntimeError):
            pools.set_intra_op_parallelism_threads(intra_op)
            pools.set_inter_op_parallelism_threads(inter_op)
            return True
    warn(
        "tfload.tune_threads() came too late: TensorFlow has run an op or made a session, and keeps the thread pools "
        "that it made then. Call it at the top of your program."
    )
    return False


def _measured(cpus: Cpus) -> tuple[Settings | None, str]:
    """A profile's settings and their source, or why a profile does not serve."""
    hardware, script, note = profile.hardware(cpus), profile.script(), ""
    # A notebook's kernel runs a file that is not the user's.
    program = script.name if script and "ipykernel" not in sys.modules else None
    for path in profile.places():
        try:
            entries = profile.read(path)
        except DataError as error:
            warn(f"tfload.tune_threads() ignores its profile. {error}")
            continue
        for_hardware = [entry for entry in entries if entry.hardware == hardware]
        matches = [entry.settings for entry in for_hardware if program in (None, entry.program)]
        if not matches:
            note = f"{path} was measured {'for another program' if for_hardware else 'on other hardware'}."
        elif _set_variables(matches[-1]):
            return matches[-1], f"`tfload tune` measured them on this hardware, and saved them in {path}."
        else:
            return None, f"The settings in {path} came too late."
    return None, note


def _set_variables(chosen: Settings) -> bool:
    """Set the profile's variables, except those that the user has set. Returns False if it is too late."""
    unset = {name: value for name, value in chosen.environment.items() if name not in os.environ}
    if late := [settings.READ_BY[name] for name in unset if settings.READ_BY[name] in sys.modules]:
        variables = shlex.join(f"{name}={value}" for name, value in unset.items())
        warn(
            f"tfload.tune_threads() came too late for its profile, which sets {variables}: {late[0]} is imported "
            "already. Call it before your other imports, or set that in the shell."
        )
        return False
    os.environ.update(unset)
    return True
