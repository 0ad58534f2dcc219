"""What the stand-ins of `tfload.legacy` need of Keras that is not public API. tests/migrate/oracle pins each use.

All but `hdf5_format` is for tf-keras, which is imported only when it is needed.
"""

import copy
import functools
import importlib
import threading
import types
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import resource_variable_ops


def api(version: str) -> Any:
    """The package behind `tf.keras` for the version "v2", or behind `tf.compat.v1.keras` for "v1"."""
    return importlib.import_module(f"tf_keras.api._{version}.keras")


def redirect_imports() -> None:
    """Make both of those importable. TensorFlow sets their paths as it is imported, which may have happened."""
    for module, version in ((tf, "v2"), (tf.compat.v1, "v1")):
        module.__path__[:0] = importlib.import_module(f"tf_keras.api._{version}").__path__


def hdf5_format(is_tf_keras: bool) -> Any:
    if is_tf_keras:
        return importlib.import_module("tf_keras.src.saving.legacy.hdf5_format")
    return importlib.import_module("keras.src.legacy.saving.legacy_h5_format")


def patch_graph_mode() -> None:
    backend = importlib.import_module("tf_keras.src.backend")
    _share_the_session(backend)
    _initialize_all_variables(backend)
    _allow_augmented_assignment()
    _allow_no_outputs(backend.GraphExecutionFunction)
    _feed_sparse_matrices(backend, importlib.import_module("tf_keras.src.engine.training_v1"))
    for module, name in (("convolutional.base_conv", "Conv"), ("pooling.base_pooling2d", "Pooling2D")):
        layer_class = getattr(importlib.import_module(f"tf_keras.src.layers.{module}"), name)
        layer_class.call = with_channels_last_on_cpu(layer_class.call)


def _share_the_session(backend: Any) -> None:
    """Old Keras had one for all threads, so a generator could call its model. tf-keras has one for each."""
    for_this_thread, backend._SESSION = backend._get_session, types.SimpleNamespace(session=None)

    def get_session(op_input_list: Any = ()) -> Any:
        if threading.current_thread() is threading.main_thread() or backend._SESSION.session is None:
            return for_this_thread(op_input_list)
        return tf.compat.v1.get_default_session() or backend._SESSION.session

    backend._get_session = get_session


def _initialize_all_variables(backend: Any) -> None:
    """Old Keras also initialised those that a program made with TensorFlow itself."""
    of_keras = backend._get_variables

    def variables(graph: Any = None) -> list[Any]:
        both = (*of_keras(graph), *tf.compat.v1.global_variables())
        return list({id(variable): variable for variable in both}.values())

    backend._get_variables = variables


def _allow_augmented_assignment() -> None:
    """`total += x` made a new tensor of an old Keras variable. Those of tf-keras are resources, which refuse it."""
    for name in ("add", "sub", "mul", "truediv", "pow"):
        setattr(resource_variable_ops.BaseResourceVariable, f"__i{name}__", getattr(tf.Variable, f"__{name}__"))


def _allow_no_outputs(function_class: Any) -> None:
    """`K.function(inputs, [], updates)` only ran the updates. tf-keras needs an output for them to follow."""
    initialize, run = function_class.__init__, function_class.__call__

    def initialize_with_an_output(function: Any, inputs: Any, outputs: Any, *arguments: Any, **keywords: Any) -> None:
        function.has_outputs = bool(tf.nest.flatten(outputs))
        initialize(function, inputs, outputs if function.has_outputs else [tf.constant(0)], *arguments, **keywords)

    def run_without_it(function: Any, inputs: Any) -> Any:
        outputs = run(function, inputs)
        return outputs if function.has_outputs else []

    function_class.__init__, function_class.__call__ = initialize_with_an_output, run_without_it


def _feed_sparse_matrices(backend: Any, training: Any) -> None:
    """Old Keras cut a SciPy matrix of any type into batches, and fed those to a sparse input.

    tf-keras makes one constant of it, which has to have the input's type and cannot be cut.
    """
    convert, standardize = training._convert_scipy_sparse_tensor, training.Model._standardize_tensors
    run = backend.GraphExecutionFunction.__call__

    def disguise(value: Any, expected_input: Any) -> Any:
        """Let the matrix pass the checks as a copy of the input."""
        if not hasattr(value, "tocoo") or not isinstance(expected_input, tf.SparseTensor):
            return convert(value, expected_input)
        twin = copy.copy(expected_input)
        twin.scipy_matrix = value.tocsr()
        return twin

    def standardize_tensors(model: Any, *arguments: Any, **keywords: Any) -> tuple[Any, Any, Any]:
        x, y, weights = standardize(model, *arguments, **keywords)
        if isinstance(x, list):
            x = [getattr(value, "scipy_matrix", value) for value in x]
        return x, y, weights

    def run_with_matrices(function: Any, inputs: Any) -> Any:
        if isinstance(inputs, list | tuple):
            inputs = list(map(_as_sparse_value, inputs))
        return run(function, inputs)

    training._convert_scipy_sparse_tensor, training.Model._standardize_tensors = disguise, standardize_tensors
    backend.GraphExecutionFunction.__call__ = run_with_matrices


def _as_sparse_value(value: Any) -> Any:
    if not hasattr(value, "tocoo"):
        return value
    matrix = value.tocoo()
    return tf.compat.v1.SparseTensorValue(np.stack([matrix.row, matrix.col], 1), matrix.data, np.array(matrix.shape))


def set_weight_list(layer: Any, weights: list[Any], trainable: bool) -> None:
    """Make these the layer's own trainable or non-trainable weights, and take them out of its other list."""
    chosen, opposite = "_trainable_weights", "_non_trainable_weights"
    if not trainable:
        chosen, opposite = opposite, chosen
    identities = set(map(id, weights))
    vars(layer)[chosen] = list(weights)
    vars(layer)[opposite] = [weight for weight in vars(layer).get(opposite, ()) if id(weight) not in identities]


def set_name(layer: Any, name: str) -> None:
    vars(layer)["_name"] = name


def set_dtype(layer: Any, dtype: Any) -> None:
    layer._dtype = dtype


class LambdaWithVariables:
    """A mixin for Lambda. Its function may then make variables, which are not trained, as in old Keras."""

    def _check_variables(self, created_variables: Any, accessed_variables: Any) -> None:
        pass


def lambda_output_shape(layer: Any) -> Any:
    return layer._output_shape


def with_channels_last_on_cpu(call: Any) -> Any:
    """Wrap a convolution or pooling layer's `call`. TensorFlow's own ops take channels first only on a GPU."""

    @functools.wraps(call)
    def adapted(layer: Any, inputs: Any) -> Any:
        if layer.data_format != "channels_first" or tf.config.list_physical_devices("GPU"):
            return call(layer, inputs)
        rank = inputs.shape.rank
        layout = f"N{'DHW'[5 - rank :]}C"
        settings = {"data_format": "channels_last", "_channels_first": False, "_tf_data_format": layout}
        before = {name: vars(layer)[name] for name in settings if name in vars(layer)}
        vars(layer).update({name: settings[name] for name in before})
        try:
            outputs = call(layer, tf.transpose(inputs, [0, *range(2, rank), 1]))
        finally:
            vars(layer).update(before)
        return tf.transpose(outputs, [0, rank - 1, *range(1, rank - 1)])

    return adapted


def remove_layer(model: Any, layer: Any) -> None:
    vars(model)["_self_tracked_trackables"] = [kept for kept in model._self_tracked_trackables if kept is not layer]


def start_sequential(model: Any, inputs: list[Any], output: Any) -> None:
    """Let an empty Sequential go on from a tensor that several inputs lead to."""
    model._init_graph_network(inputs, [output])
    model._graph_initialized = model._has_explicit_input_shape = True


def add_loss(model: Any, loss: Any) -> None:
    loss._unconditional_loss = True
    model._losses.append(loss)


def add_metric(model: Any, name: str, tensor: Any) -> None:
    model._symbolic_add_metric(tensor, "mean", name)


def mask_of(tensor: Any) -> Any:
    return getattr(tensor, "_keras_mask", None)


def standardized(model: Any, *data: Any, class_weight: Any = None) -> tuple[Any, Any, Any]:
    """Inputs, targets and sample weights, each as a list in the model's order."""
    return model._standardize_user_data(*data, class_weight=class_weight)


def takes_sample_weights(model: Any) -> bool:
    return bool(model._feed_sample_weights)


def sample_weight_modes(model: Any) -> list[str | None]:
    return model._sample_weight_modes


class TensorBoardHooks:
    """A mixin for graph mode's TensorBoard callback. It can then be in a list, and its epoch values have no prefix."""

    def _implements_train_batch_hooks(self) -> bool:
        return True

    def _write_custom_summaries(self, step: int, logs: Any = None) -> None:
        renamed = {name.removeprefix("epoch_"): value for name, value in logs.items()}
        super()._write_custom_summaries(step, renamed)  # type: ignore[misc]


def reuse_or_create_variables() -> None:
    tf.compat.v1.get_variable_scope()._reuse = tf.compat.v1.AUTO_REUSE


def wrap_inner_cells(cell: Any, wrap: Any) -> None:
    """Replace each cell that a wrapper or a MultiRNNCell holds by `wrap` of it."""
    attributes = vars(cell)
    for name in {"cell", "_cell"} & attributes.keys():
        attributes[name] = wrap(attributes[name])
    if "_cells" in attributes:
        attributes["_cells"] = list(map(wrap, attributes["_cells"]))
