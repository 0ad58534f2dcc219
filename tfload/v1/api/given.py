"""`get_next`."""

from typing import Any

import tensorflow as tf

from tfload.engine.dataset import recipes, wrapper
from tfload.engine.map import subgraph
from tfload.errors import ConversionError, OptionError, caller
from tfload.runtime import dataset_ops
from tfload.v1.graph import copying, plan, queue_ops, survey
from tfload.v1.wiring import Wiring

_CHANGING = {
    *("Placeholder", "PlaceholderV2", "PlaceholderWithDefault", "IteratorGetNext", "IteratorGetNextSync"),
    *("IteratorGetNextAsOptional", "FakeParam", "Timestamp"),
    *copying.VARIABLES,
    *queue_ops.TAKES,
    *subgraph.PYTHON_OPS,
}


def get_next(dataset: tf.data.Dataset) -> Any:
    """Tensors that hold a Dataset's next element on every `Session.run`, with no initialiser and no thread.

    >>> images, labels = get_next(from_tfrecords("train.tfrecord", parse, batch_size=128, repeat=None))

    The result is nested as that of a TF1 batch call: a tuple becomes a list, and a tuple of one becomes its tensor.

    Raises:
        tfload.ConversionError: Outside a TF1 graph, or if the Dataset uses a tensor that changes from run to run.
    """
    if not isinstance(dataset, tf.data.Dataset):
        raise OptionError(f"dataset={dataset!r} is not valid. Give a tf.data.Dataset.")
    if tf.executing_eagerly() or tf.inside_function():
        raise ConversionError(
            f"{caller()}: tfload.get_next needs a TF1 graph. For Keras, pass the Dataset itself, or wrap the input "
            "function: tfload.from_queue_pipeline(lambda: inputs(...)). For a session, call "
            "tf.compat.v1.disable_v2_behavior() at the start of the program."
        )
    _require_steady(dataset)
    spec, recipe = dataset.element_spec, recipes.of(dataset)
    dataset = wrapper.alone(dataset)
    if all(isinstance(part, tf.TensorSpec) for part in tf.nest.flatten(spec)):
        flat = dataset_ops.restructured(dataset, tuple(tf.nest.flatten(spec)))
    else:
        flat = dataset.map(dataset_ops.plain(lambda *element: tuple(tf.nest.flatten(element, expand_composites=True))))
    node = plan.Given(flat, f"at {caller()}", endless=recipe is not None and recipe.options.repeat is None)
    element = tf.nest.pack_sequence_as(spec, Wiring.of().take(node, "get_next"), expand_composites=True)
    if type(element) is not tuple:
        return element
    return element[0] if len(element) == 1 else list(element)


def _require_steady(dataset: tf.data.Dataset) -> None:
    """tf.data would compute such a tensor once, where a queue's thread computed it for each example."""
    for op in survey.dataset_graph(dataset).ops:
        is_random = any(attribute.name == "seed2" for attribute in op.op_def.attr)
        if is_random or op.type in _CHANGING:
            raise ConversionError(
                f"{caller()}: this Dataset uses {op.name!r}, a {op.type} op from outside its functions, and would "
                "keep that op's first value. Make the op inside `parse`, or apply it to the result of get_next. In "
                "migrated code you can also go back to the drop-ins, and mark the producer `# tfload: ignore[native]`."
            )
