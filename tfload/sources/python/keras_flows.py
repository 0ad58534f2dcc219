"""ImageDataGenerator flows, whose batches depend on how many were read before and on a lazy permutation."""

import contextlib
import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfload.sources.python.seeding import Keys, Randomness, RngScope


@dataclasses.dataclass(frozen=True)
class Counts:
    """Each flow's count of batches at the start of a pass, and how many of them one element takes."""

    starts: Mapping[str, int] = dataclasses.field(default_factory=dict)
    stride: int = 0

    def place(self, flows: Mapping[str, Any], position: int) -> None:
        """A seeded flow reseeds NumPy from its count, so give it the count that a plain loop would have reached."""
        for path, start in self.starts.items():
            flows[path].total_batches_seen = start + position * self.stride


def prepare(flows: Mapping[str, Any], keys: Keys, stride: int) -> Counts:
    """Make each flow draw its permutation now. Left to the workers, each would draw another."""
    for path, flow in flows.items():
        if flow.index_array is None and len(flow):
            count = flow.total_batches_seen
            # The permutation comes before the first batch is read, so a fault in that batch can wait for its turn.
            with RngScope(Randomness(keys.of(path), {}), 0), contextlib.suppress(Exception):
                flow[0]
            flow.total_batches_seen = count
    return Counts({path: flow.total_batches_seen for path, flow in flows.items()} if stride else {}, stride)


def seed_reshuffle(flow: Any) -> None:
    """Before `on_epoch_end`: flows with one seed, such as images and masks, have to get one permutation."""
    if flow.seed is not None:
        np.random.seed(flow.seed + flow.total_batches_seen)
