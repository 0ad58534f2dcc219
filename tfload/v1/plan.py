"""A legacy pipeline as data: producers, the reads from them, the per-example graph and the batch."""

import dataclasses
from collections.abc import Callable, Sequence

import tensorflow as tf

from tfload.errors import ConversionError, caller
from tfload.pipeline.budget import Budget

Seeds = tuple[int | None, int | None]

# Not a string, so that it stays out of saved meta graphs.
_READS = ("tfload_reads",)


@dataclasses.dataclass(frozen=True)
class Producer:
    names: tuple[bytes, ...]
    epochs: int | None
    shuffle: bool
    seeds: Seeds


# Given a producer's names, makes the function from a name's number to that file's blocks of (keys, values).
Opener = Callable[[Sequence[bytes], Budget], Callable[[tf.Tensor], tf.data.Dataset]]


@dataclasses.dataclass(eq=False)
class Read:
    """One `reader.read(queue)`, and the tensors that it gave to the user."""

    producer: Producer
    opener: Opener
    value_bytes: int
    place: str
    outputs: tuple[tf.Tensor, ...] = ()
    # Where the batch call is that took the stream over, or that left it to a real queue.
    batched_at: str | None = None
    queued: bool = False


@dataclasses.dataclass(frozen=True)
class PerExample:
    """The ops from the outputs of `reads` to `outputs`."""

    reads: tuple[Read, ...]
    ops: tuple[tf.Operation, ...]
    outputs: tuple[tf.Tensor, ...]


@dataclasses.dataclass(frozen=True)
class Pool:
    least: int
    most: int
    seeds: Seeds


@dataclasses.dataclass(frozen=True)
class Batch:
    example: PerExample
    shapes: tuple[tf.TensorShape, ...]
    size: int
    keep_short: bool
    threads: int
    pool: Pool | None


def reads(graph: tf.Graph) -> list[Read]:
    """The graph's own list, which lives and dies with it."""
    return graph.get_collection_ref(_READS)


def require_graph_mode(name: str) -> None:
    if tf.executing_eagerly() or tf.inside_function():
        raise ConversionError(
            f"{caller()}: tfload.v1.{name} needs a TF1 graph, as the function that it replaces does. Call "
            "tf.compat.v1.disable_v2_behavior() at the start of the program, or build the input inside "
            "`with tf.Graph().as_default():`. For Keras, use tfload.from_fixed_records."
        )
