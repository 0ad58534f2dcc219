"""What all batch calls do: describe their arguments as a queue, and take batches from it."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfload.errors import caller
from tfload.v1.graph import fallback, plan, queue_ops
from tfload.v1.graph.fallback import NotConvertible
from tfload.v1.queue_limits import QueueLimit
from tfload.v1.wiring import Wiring

# A sparse tensor travels as three strings.
_SPARSE_SPEC = tf.TensorSpec([3], tf.string)


def batched(original: Callable[..., Any], call: dict[str, Any]) -> Any:
    """`call` holds the arguments under TensorFlow's names for them."""
    kind = original.__name__
    fallback.require_graph_mode(kind)
    wiring = Wiring.of()
    try:
        queue, like = described(original, call)
        node = queue_ops.batches(queue, call["batch_size"], call["allow_smaller_final_batch"])
    except NotConvertible as reason:
        result = original(**call) if wiring.detached else _on_real_queue(original, call)
        wiring.announce(kind, reason)
        wiring.refresh()
        return result
    return shaped_like(like, wiring.take(node, call["name"] or kind))


def _on_real_queue(original: Callable[..., Any], call: dict[str, Any]) -> Any:
    """Call TensorFlow's own function, and keep its queue to the budget."""
    limit = QueueLimit(_queue_in(fallback.dry_run(original, call)[1]), f"at {caller()}")
    if limit.pool is not None:
        call = {**call, "min_after_dequeue": limit.min_after_dequeue}
    result = original(**call)
    runner = tf.compat.v1.get_collection(tf.compat.v1.GraphKeys.QUEUE_RUNNERS)[-1]
    branches = call.get("tensors_list") or [call["tensors"]]
    for enqueue, branch in dict(zip(runner.enqueue_ops, itertools.cycle(branches))).items():
        limit.watch(runner.queue.queue_ref.op, enqueue, _listed(branch), bool(call["enqueue_many"]))
    limit.announce()
    return result


def _queue_in(scratch: tf.Graph) -> tf.Operation:
    return next(op for op in scratch.get_operations() if op.type in queue_ops.QUEUES)


def described(original: Callable[..., Any], call: dict[str, Any]) -> tuple[plan.Queue, Any]:
    """The queue that `original` would fill, and what it would return, in a scratch graph."""
    if "tensors" in call:
        call["tensors"] = as_tensors(call["tensors"])
        branches = [call["tensors"]]
    else:
        branches = call["tensors_list"] = list(map(as_tensors, call["tensors_list"]))
    like, scratch = fallback.dry_run(original, call)
    if call["shared_name"] is not None:
        raise NotConvertible("it has a shared_name")
    if tf.no_op().control_inputs:
        raise NotConvertible("it is called under a condition or a control dependency")
    queue = queue_ops.queue(_queue_in(scratch), f"at {caller()}")
    sparse = [isinstance(item, tf.SparseTensor) for item in _listed(branches[0])]
    queue.specs = tuple(
        _SPARSE_SPEC if is_sparse else spec for is_sparse, spec in zip(sparse, queue.specs, strict=True)
    )
    if queue.pool is not None:
        seeds = plan.seeds_or_none(*tf.compat.v1.get_seed(call["seed"]))
        queue.pool = plan.Pool(queue.pool.least, queue.pool.most, seeds)
    keep = tf.convert_to_tensor(call.get("keep_input", True))
    threads = int(call.get("num_threads", 1))
    queue.feeds = plan.merged(_feed(_listed(branch), bool(call["enqueue_many"]), keep, threads) for branch in branches)
    Wiring.of().require_portable(queue.feeds)
    return queue, like


def as_tensors(tensors: Any) -> Any:
    convert = tf.compat.v1.convert_to_tensor_or_sparse_tensor
    if isinstance(tensors, dict):
        return {key: convert(item) for key, item in tensors.items()}
    return list(map(convert, tensors))


def _listed(tensors: Any) -> list[Any]:
    if isinstance(tensors, dict):
        return [tensors[key] for key in sorted(tensors, key=str)]
    return list(tensors)


def _feed(tensors: Sequence[Any], many: bool, keep: tf.Tensor, threads: int) -> plan.Feed:
    serialise = tf.io.serialize_many_sparse if many else tf.io.serialize_sparse
    values = tuple(serialise(item) if isinstance(item, tf.SparseTensor) else item for item in tensors)
    if keep.shape.rank:
        return plan.Feed(tuple(tf.boolean_mask(value, keep) for value in values), many, None, threads)
    return plan.Feed(values, many, None if tf.get_static_value(keep) else keep, threads)


def shaped_like(like: Any, tensors: Sequence[tf.Tensor]) -> Any:
    """A batch's tensors in the structure of `like`, with the sparse ones put together again."""

    def restored(model: Any, tensor: tf.Tensor) -> Any:
        if not isinstance(model, tf.SparseTensor):
            return tensor
        return tf.io.deserialize_many_sparse(tensor, model.dtype, model.dense_shape.shape.as_list()[0])

    if not isinstance(like, dict | list | tuple):
        return restored(like, tensors[0])
    values = list(map(restored, _listed(like), tensors))
    if isinstance(like, dict):
        return dict(zip(sorted(like, key=str), values, strict=True))
    return values
