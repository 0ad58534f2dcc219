"""A legacy pipeline as data. A node is a stream of elements, and an op that takes the next one is a *take*."""

import collections
import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import tensorflow as tf

from tfload.runtime.named_table import NamedTable

Seeds = tuple[int, int]


@dataclasses.dataclass(eq=False)
class Counter:
    """`limit_epochs`: it can be taken `limit` times."""

    limit: int
    place: str


@dataclasses.dataclass(frozen=True)
class Pool:
    least: int
    most: int
    seeds: Seeds | None


@dataclasses.dataclass(eq=False)
class Feed:
    """What a queue thread enqueued again and again: `values`, unless `keep` is false; with `many`, their rows."""

    values: tuple[tf.Tensor, ...]
    many: bool = False
    keep: tf.Tensor | None = None
    threads: int = 1

    @property
    def outputs(self) -> tuple[tf.Tensor, ...]:
        return self.values if self.keep is None else (*self.values, self.keep)


@dataclasses.dataclass(eq=False)
class Queue:
    specs: tuple[tf.TensorSpec, ...]
    feeds: list[Feed]
    place: str
    pool: Pool | None = None
    # Makes a tensor that is 1 if the queue was closed before it gave anything, and otherwise 0.
    is_closed: Callable[[], tf.Tensor] | None = None
    # The size of its pool, if it has a twin and the budget has shrunk that. See `Survey.twin_size`.
    shrunk_to: int | None = None


@dataclasses.dataclass(frozen=True)
class Batches:
    """With `boundaries`, examples are grouped by their first component, and each group has its own size."""

    queue: Queue
    sizes: tuple[int, ...]
    keep_short: bool
    boundaries: tuple[int, ...] = ()


@dataclasses.dataclass(eq=False)
class Reader:
    """The type and the attributes of TensorFlow's op for it."""

    kind: str
    settings: Mapping[str, Any]
    # Under "last", how long the wait for its last block of records was.
    waits: NamedTable = dataclasses.field(default_factory=lambda: NamedTable(tf.float64))

    @property
    def has_position(self) -> bool:
        """Whether it keeps a file open from one read to the next."""
        return self.kind not in ("WholeFile", "Identity")


@dataclasses.dataclass(frozen=True)
class Read:
    """Keys and values from the files that a queue names: one at a time, or up to `count` from one file."""

    queue: Queue
    reader: Reader
    count: int | None = None


@dataclasses.dataclass(eq=False)
class Given:
    """A Dataset that the user made in the graph, with flat tuples for elements. `get_next` takes from it."""

    dataset: tf.data.Dataset
    place: str
    endless: bool


Node: TypeAlias = Counter | Given | Queue | Batches | Read
# The node that an op takes from, if it is a take.
Resolver: TypeAlias = Callable[[tf.Operation], Node | None]


def block_waits(node: Node) -> NamedTable | None:
    """Where a reader of single records notes its waits. Timing each of its takes would add a third to their cost."""
    if isinstance(node, Read) and node.reader.has_position and node.count is None:
        return node.reader.waits
    return None


def specs_of(node: Node) -> tuple[tf.TensorSpec, ...]:
    if isinstance(node, Counter):
        return (tf.TensorSpec([], tf.int64),)
    if isinstance(node, Given):
        return node.dataset.element_spec
    if isinstance(node, Queue):
        return node.specs
    if isinstance(node, Read):
        return (tf.TensorSpec([] if node.count is None else [None], tf.string),) * 2
    rows = tf.TensorShape([None if node.keep_short or len(node.sizes) > 1 else node.sizes[0]])
    return tuple(tf.TensorSpec(rows.concatenate(spec.shape), spec.dtype) for spec in node.queue.specs)


def place_of(node: Node) -> str:
    return node.place if isinstance(node, Counter | Given | Queue) else node.queue.place


def seeds_or_none(first: int | None, second: int | None) -> Seeds | None:
    return (first or 0, second or 0) if first or second else None


def merged(feeds: Iterable[Feed]) -> list[Feed]:
    """Feeds of the very same tensors are one feed with more threads."""
    alike = collections.defaultdict(list)
    for feed in feeds:
        alike[tuple(tensor.name for tensor in feed.outputs), feed.many].append(feed)
    return [dataclasses.replace(group[0], threads=sum(feed.threads for feed in group)) for group in alike.values()]
