"""What cannot be converted, and leaving it on TensorFlow's own queues, which is always exact and never fast."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import tensorflow as tf

from tfload.engine.map.subgraph import Subgraph
from tfload.errors import ConversionError, caller
from tfload.v1.graph import copying


class NotConvertible(Exception):
    """Carries the reason from wherever it is found to the drop-in, which then calls the original."""


def require_graph_mode(name: str) -> None:
    if tf.executing_eagerly() or tf.inside_function():
        raise ConversionError(
            f"{caller()}: tfload.v1.{name} needs a TF1 graph, as the function that it replaces does. For Keras, "
            "wrap the input function: tfload.from_queue_pipeline(lambda: inputs(...)). For a session, call "
            "tf.compat.v1.disable_v2_behavior() at the start of the program."
        )


def whole_number(value: Any, name: str) -> int:
    """A positive number that is known before the graph runs."""
    number = tf.get_static_value(value) if tf.is_tensor(value) else value
    if number is None or number != int(number) or number < 1:
        raise NotConvertible(f"its {name} is not a fixed positive number")
    return int(number)


def require_portable(part: Subgraph, in_session: bool) -> None:
    """Raise NotConvertible unless a copy of the ops, given the same inputs, does what they do."""
    for op in part.ops:
        if op.type in ("Placeholder", "PlaceholderV2"):
            raise NotConvertible(f"its input depends on the placeholder {op.name!r}")
        if op.type in copying.VARIABLES | copying.TABLES:
            if in_session and not _is_within_reach(op):
                raise NotConvertible(f"its input depends on {op.name!r}, which may live on another device")
        # A loop's TensorArray is made anew for each example; any other resource belongs to the session.
        elif op.op_def.is_stateful and not op.inputs and any(map(_is_state, op.outputs)):
            what = "a real queue or reader" if "Queue" in op.type or "Reader" in op.type else f"a {op.type} op"
            raise NotConvertible(f"its input comes from {what}, {op.name!r}")


def _is_state(tensor: tf.Tensor) -> bool:
    return tensor.dtype == tf.resource or tensor.dtype != tensor.dtype.base_dtype


def _is_within_reach(op: tf.Operation) -> bool:
    """Whether a function on the local CPU finds it by name."""
    device = tf.DeviceSpec.from_string(op.device)
    if op.type in copying.TABLES:
        is_named = op.get_attr("shared_name") or op.get_attr("use_node_name_sharing")
    else:
        is_named = device.device_type == "CPU" or not (device.device_type or tf.config.list_physical_devices("GPU"))
    return bool(is_named) and device.job in (None, "localhost") and not device.device_index


@contextlib.contextmanager
def without_deprecation_notices() -> Iterator[None]:
    logger = tf.get_logger()
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def dry_run(original: Callable[..., Any], call: Mapping[str, Any]) -> tuple[Any, tf.Graph]:
    """Call TensorFlow's own function in a scratch graph. So a call that it refused is refused in its words."""

    def stand_in(value: Any) -> Any:
        if isinstance(value, tf.SparseTensor):
            return tf.SparseTensor(*map(stand_in, (value.indices, value.values, value.dense_shape)))
        if isinstance(value, dict):
            return {key: stand_in(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return (list if isinstance(value, list) else tuple)(map(stand_in, value))
        if not tf.is_tensor(value):
            return value
        if value.shape.rank == 0 and value.dtype != tf.string and (known := tf.get_static_value(value)) is not None:
            return tf.constant(known, value.dtype.base_dtype)
        return tf.compat.v1.placeholder(value.dtype.base_dtype, value.shape)

    with tf.Graph().as_default() as scratch, without_deprecation_notices():
        return original(**stand_in(dict(call))), scratch
