"""ImageDataGenerator flows. A seeded one reseeds NumPy from its count of batches, which keeps images with masks."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfload.runtime.keras import keras_images

_COUNT = "total_batches_seen"


def is_flow(value: Any) -> bool:
    """From any edition of Keras."""
    # Not through getattr, which would run a proxy's __getattr__.
    with contextlib.suppress(AttributeError, TypeError):
        return {"index_array", "index_generator", _COUNT} <= object.__getattribute__(value, "__dict__").keys()
    return False


def gives_new_arrays(value: Any) -> bool:
    """Then nothing has to copy its batches."""
    return type(value).__module__ in keras_images.MODULES and not keras_images.makes_own_batches(value)


def without_count(flow: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(flow).items() if name != _COUNT}


@dataclasses.dataclass(frozen=True)
class FlowCounts:
    """Gives each flow the count that a plain loop would have reached, wherever and however far ahead it is read."""

    # Each flow, its count at the start of the pass, and how many of its batches one element takes.
    flows: Sequence[tuple[Any, int, int]] = ()

    @classmethod
    def now(cls, flows: Sequence[Any]) -> "FlowCounts":
        return cls([(flow, flow.total_batches_seen, 0) for flow in flows])

    def measured(self, elements: int) -> "FlowCounts":
        """After the first `elements` were read. A flow that they do not use evenly is left to count for itself."""
        flows = []
        for flow, start, _ in self.flows:
            stride, uneven = divmod(flow.total_batches_seen - start, elements)
            if stride and not uneven:
                flows.append((flow, start, stride))
        return FlowCounts(flows)

    def from_here(self) -> "FlowCounts":
        return FlowCounts([(flow, flow.total_batches_seen, stride) for flow, _, stride in self.flows])

    def place(self, position: int) -> None:
        for flow, start, stride in self.flows:
            flow.total_batches_seen = start + position * stride


def will_draw_its_order(value: Any) -> bool:
    """Whether it is a flow that takes its first order from NumPy's state, when it is first read."""
    return is_flow(value) and value.seed is None and value.index_array is None


def seed_reshuffle(flow: Any) -> None:
    """Before `on_epoch_end`: flows with one seed have to get one permutation."""
    if flow.seed is not None:
        np.random.seed(flow.seed + flow.total_batches_seen)
