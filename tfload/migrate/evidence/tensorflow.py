"""What shows that a file was written for TensorFlow 0.x, 1.x or 2.x."""

from collections.abc import Iterator

from tfload.migrate.catalog import BEFORE_1_0
from tfload.migrate.dialect import Clue
from tfload.migrate.module import Module

# New in 1.0, or later.
_SINCE_1_0 = ("layers", "data", "losses", "estimator", "keras", "nn.leaky_relu", "AUTO_REUSE", "nn.static_rnn")


def clues(module: Module) -> Iterator[Clue]:
    for uses, versions in (
        (module.using(*BEFORE_1_0), ("0",)),
        (module.tf1_names, ("0", "1")),
        (module.using(*_SINCE_1_0), ("1", "2")),
        (module.unpinned("v2"), ("2",)),
    ):
        if uses:
            yield Clue("tensorflow", versions, f"tf.{uses[0].name} in {module.path.name}")
    if module.looks_like_tf2:
        yield Clue("tensorflow", ("2",), f"eager code in {module.path.name}", is_proof=False)
