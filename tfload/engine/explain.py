"""`tfload.explain`."""

import collections
import dataclasses
from collections.abc import Sequence

import tensorflow as tf

from tfload.engine.budget import Budget
from tfload.errors import OptionError
from tfload.runtime.dataset_wrapper import inputs_of
from tfload.runtime.memory import format_bytes
from tfload.terminal import shown


@dataclasses.dataclass(frozen=True)
class Explanation:
    source: str
    shuffle: str
    cache: str
    budget: Budget
    # What happens to each kind of ImageDataGenerator flow. It grows if more are met.
    flows: Sequence[str] = ()

    def __str__(self) -> str:
        sizes: collections.Counter[str] = collections.Counter()
        for reservation in self.budget.reservations:
            sizes[reservation.purpose] += reservation.size
        threads = ", ".join(f"{count} for {stage}" for stage, count in self.budget.threads.items())
        lines = [
            f"Source:  {shown(self.source)}",
            f"Shuffle: {self.shuffle}",
            f"Cache:   {shown(self.cache)}",
            *(f"Flow:    {shown(note)}" for note in self.flows),
            f"Threads: {threads or 'none of its own'}",
            f"Budget:  {format_bytes(self.budget.total)}",
        ]
        shares = [*(+sizes).most_common(), ("not reserved", self.budget.left)]
        return "\n".join(lines + [f"{format_bytes(size):>19}  {purpose}" for purpose, size in shares])


def explain(dataset: tf.data.Dataset) -> str:
    """Print and return a loader's plan: its source, kind of shuffle, cache and threads, and where its budget goes.

    >>> explain(from_tfrecords("train-*.tfrecord", parse, shuffle=True))

    Args:
        dataset: A loader's result, or a Dataset that was made from some, as by `map` or `zip`.

    Raises:
        tfload.OptionError: If no loader of tfload's is part of it.
    """
    explanations, pending = [], [dataset] * isinstance(dataset, tf.data.Dataset)
    while pending:
        stage = pending.pop(0)
        if explanation := getattr(stage, "tfload_explanation", None):
            explanations.append(explanation)
        else:
            pending += inputs_of(stage)
    if not explanations:
        raise OptionError(f"This {type(dataset).__name__} comes from no loader of tfload's, so it has no plan.")
    text = "\n\n".join(map(str, explanations))
    print(text)
    return text
