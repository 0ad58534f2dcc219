"""Drop-ins for the producers. `num_epochs` needs no initialiser."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfload.engine.map import subgraph
from tfload.errors import caller
from tfload.runtime.named_table import NamedTable
from tfload.v1.api.stand_in import QueueStandIn
from tfload.v1.graph import fallback, plan
from tfload.v1.graph.fallback import NotConvertible
from tfload.v1.iterators import on_own_cpu
from tfload.v1.wiring import Wiring

_TRAIN = tf.compat.v1.train


def match_filenames_once(pattern: Any, name: str | None = None) -> Any:
    """tf.train.match_filenames_once, as a tensor that needs no initialiser. A pipeline matches once, as it starts.

    >>> files = string_input_producer(match_filenames_once("data/*.csv"))
    """
    fallback.require_graph_mode("match_filenames_once")
    names = tf.io.matching_files(pattern, name or "matching_filenames")
    Wiring.of().once.add(names.op)
    return names


def limit_epochs(tensor: Any, num_epochs: int | None = None, name: str | None = None) -> Any:
    """tf.train.limit_epochs.

    >>> twice = limit_epochs(tf.constant("a"), num_epochs=2)
    """
    fallback.require_graph_mode("limit_epochs")
    if num_epochs is None:
        return tensor
    if num_epochs <= 0:
        raise ValueError(f"num_epochs must be > 0 not {num_epochs}.")
    (count,) = Wiring.of().take(plan.Counter(int(num_epochs), f"at {caller()}"), "epochs")
    with tf.control_dependencies([count]):
        return tf.identity(tensor, name or "limit_epochs")


def input_producer(
    input_tensor: Any,
    element_shape: Any = None,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    summary_name: str | None = None,
    name: str | None = None,
    cancel_op: Any = None,
) -> Any:
    """tf.train.input_producer.

    >>> row = input_producer([[1, 2], [3, 4]], num_epochs=2).dequeue()
    """
    return _producer(_TRAIN.input_producer, dict(locals()), "input_tensor", None, lambda rows: rows)


def string_input_producer(
    string_tensor: Any,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
    cancel_op: Any = None,
) -> Any:
    """tf.train.string_input_producer.

    >>> files = string_input_producer(["a.dat", "b.dat"], num_epochs=2)
    """
    call = dict(locals())
    if string_tensor is None or not (tf.is_tensor(string_tensor) or len(string_tensor)):
        raise ValueError("string_input_producer requires a non-null input tensor")
    return _producer(_TRAIN.string_input_producer, call, "string_tensor", tf.string, _not_empty)


def range_input_producer(
    limit: Any,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """tf.train.range_input_producer.

    >>> step = range_input_producer(100, shuffle=False).dequeue()
    """
    return _producer(_TRAIN.range_input_producer, dict(locals()), "limit", None, tf.range)


def slice_input_producer(
    tensor_list: Sequence[Any],
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> list[tf.Tensor]:
    """tf.train.slice_input_producer.

    >>> path, label = slice_input_producer([paths, labels])
    """
    fallback.require_graph_mode("slice_input_producer")
    with tf.name_scope(name or "input_producer"):
        tensors = [tf.convert_to_tensor(item) for item in tensor_list]
        if not tensors:
            raise ValueError("Expected at least one tensor in slice_input_producer().")
        index = range_input_producer(
            tf.shape(tensors[0])[0], num_epochs, shuffle, seed, capacity, shared_name
        ).dequeue()
        return [tf.gather(tensor, index) for tensor in tensors]


def _not_empty(names: tf.Tensor) -> tf.Tensor:
    if names.shape.num_elements():
        return names
    ops = subgraph.cut([names], Wiring.of().resolve).ops
    patterns = [part for op in ops if op.type == "MatchingFiles" for part in ("No file matches", op.inputs[0])]
    text = ["string_input_producer requires a non-null input tensor", *patterns]
    with tf.control_dependencies([tf.raw_ops.Assert(condition=tf.size(names) > 0, data=text)]):
        return tf.identity(names)


def _close_if_empty(queue: plan.Queue, names: tf.Tensor, wiring: Wiring) -> None:
    """For `start_queue_runners`, unless a look at the names would have an effect."""
    part = subgraph.cut([names], wiring.resolve)
    if part.sources or part.has(subgraph.PYTHON_OPS) or part.seeds:
        return
    table = NamedTable(tf.int64)
    queue.is_closed = lambda: table.read("closed")
    with on_own_cpu():
        wiring.file_checks.append((names.op, table.write("closed", 1).op))


def _producer(
    original: Callable[..., Any], call: dict[str, Any], first: str, dtype: Any, rows_of: Callable[..., tf.Tensor]
) -> Any:
    """`call` holds the arguments under TensorFlow's names, and `rows_of` makes an epoch from the `first`."""
    kind = original.__name__
    fallback.require_graph_mode(kind)
    wiring = Wiring.of()
    call[first] = tf.convert_to_tensor(call[first], dtype)
    try:
        if call["shared_name"] is not None or call.get("cancel_op") is not None:
            raise NotConvertible("it has a shared_name or a cancel_op")
        wiring.require_portable([plan.Feed((call[first],))])
    except NotConvertible as reason:
        queue = original(**call)
        wiring.announce(kind, reason)
        return queue
    like, _ = fallback.dry_run(original, call)
    with tf.name_scope(call["name"] or "input_producer"):
        rows = listed = rows_of(call[first])
        # The op and the seeds that TF1 used, so a seeded producer gives the order that it always gave.
        if call["shuffle"]:
            rows = tf.random.shuffle(rows, call["seed"])
        feed = plan.Feed((limit_epochs(rows, call["num_epochs"]),), many=True)
    node = plan.Queue((tf.TensorSpec(like.shapes[0], like.dtypes[0]),), [feed], f"at {caller()}")
    if rows_of is _not_empty and listed is not call[first] and not wiring.detached:
        _close_if_empty(node, listed, wiring)
    return QueueStandIn(node, kind, functools.partial(original, **call))
