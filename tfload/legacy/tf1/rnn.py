"""What went with TensorFlow's early RNN cells, which had no weights of their own and took them from the scope."""

import copy
from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from tfload.runtime.keras import tf_keras_internals


def separate(cell: Any) -> Any:
    """A cell like this one, with weights of its own."""
    twin = copy.copy(cell)
    vars(twin).update({name: type(held)(held) for name, held in vars(cell).items() if type(held) in (list, dict)})
    tf_keras_internals.wrap_inner_cells(twin, separate)
    return twin


def separate_cells(cells: Sequence[Any]) -> list[Any]:
    """For MultiRNNCell. Before TensorFlow 1.1, `[cell] * 3` was three layers with three sets of weights."""
    return [
        separate(cell) if any(cell is earlier for earlier in cells[:place]) else cell
        for place, cell in enumerate(cells)
    ]


def by_scope(cell: Any) -> Any:
    """The cell, with a set of weights for each variable scope that it is called in, as before TensorFlow 1.1."""
    kind, twins = type(cell), {}

    def call(self: Any, inputs: Any, state: Any, scope: Any = None) -> Any:
        key = _scope_key(scope)
        if key not in twins:
            twins[key] = separate(self)
            object.__setattr__(twins[key], "__class__", kind)
        return twins[key](inputs, state, scope=scope)

    object.__setattr__(cell, "__class__", type(kind.__name__, (kind,), {"__call__": call}))
    return cell


def _scope_key(scope: Any) -> tuple[str, ...]:
    """Where a cell that is called now, with this `scope`, kept its weights."""
    path = f"{tf.get_variable_scope().name}/{scope or ''}"
    if isinstance(scope, tf.VariableScope):
        path = scope.name
    # A program may open "RNN" itself, to share the weights of dynamic_rnn, whose scope is now "rnn".
    return tuple("rnn" if part == "RNN" else part for part in path.split("/") if part)


def reuse_variables() -> None:
    """As `tf.get_variable_scope().reuse_variables()` before 1.0, after which an optimizer could still make its own."""
    tf_keras_internals.reuse_or_create_variables()


def linear(
    args: Any,
    output_size: int,
    bias: bool,
    bias_start: float = 0.0,
    scope: Any = None,
    bias_initializer: Any = None,
    kernel_initializer: Any = None,
) -> Any:
    """rnn_cell._linear: one dense layer over the joined tensors."""
    joined = tf.concat(tf.nest.flatten(args), 1)
    with tf.variable_scope(scope or tf.get_variable_scope()):
        kernel = tf.get_variable("kernel", [joined.shape[1], output_size], joined.dtype, kernel_initializer)
        if not bias:
            return joined @ kernel
        start = bias_initializer or tf.constant_initializer(bias_start)
        return joined @ kernel + tf.get_variable("bias", [output_size], joined.dtype, start)


def stack_bidirectional_dynamic_rnn(
    cells_fw: Sequence[Any],
    cells_bw: Sequence[Any],
    inputs: Any,
    initial_states_fw: Any = None,
    initial_states_bw: Any = None,
    scope: Any = None,
    **options: Any,
) -> tuple[Any, tuple[Any, ...], tuple[Any, ...]]:
    states = []
    with tf.variable_scope(scope or "stack_bidirectional_rnn"):
        for number, cells in enumerate(zip(cells_fw, cells_bw, strict=True)):
            starts = [initial[number] if initial else None for initial in (initial_states_fw, initial_states_bw)]
            with tf.variable_scope(f"cell_{number}"):
                outputs, state = tf.nn.bidirectional_dynamic_rnn(
                    *cells, inputs, initial_state_fw=starts[0], initial_state_bw=starts[1], **options
                )
            inputs = tf.concat(outputs, 2)
            states.append(state)
    forward, backward = zip(*states, strict=True)
    return inputs, forward, backward


def OutputProjectionWrapper(cell: Any, output_size: int, activation: Any = None, reuse: Any = None) -> Any:
    """The cell, with a dense layer on its output."""

    # Made at the call, since only tf-keras has the base class.
    class OutputProjectionWrapper(tf.nn.rnn_cell.RNNCell):  # type: ignore[misc]
        state_size = property(lambda self: cell.state_size)

        def zero_state(self, batch_size: Any, dtype: Any) -> Any:
            return cell.zero_state(batch_size, dtype)

        def call(self, inputs: Any, state: Any) -> Any:
            output, state = cell(inputs, state)
            projected = linear(output, output_size, bias=True)
            return activation(projected) if activation else projected, state

    OutputProjectionWrapper.output_size = output_size
    return OutputProjectionWrapper(_reuse=reuse)


def LayerNormBasicLSTMCell(
    num_units: int,
    forget_bias: float = 1.0,
    input_size: Any = None,
    activation: Any = tf.tanh,
    layer_norm: bool = True,
    norm_gain: float = 1.0,
    norm_shift: float = 0.0,
    dropout_keep_prob: Any = 1.0,
    dropout_prob_seed: int | None = None,
    reuse: Any = None,
) -> Any:
    """An LSTM cell that normalizes each gate and its state, and has dropout on its new input."""

    def normalized(values: Any, scope: str) -> Any:
        if not layer_norm:
            return values
        with tf.variable_scope(scope):
            gain = tf.get_variable("gamma", [num_units], values.dtype, tf.constant_initializer(norm_gain))
            shift = tf.get_variable("beta", [num_units], values.dtype, tf.constant_initializer(norm_shift))
        mean, variance = tf.nn.moments(values, [1], keepdims=True)
        return tf.nn.batch_normalization(values, mean, variance, shift, gain, 1e-12)

    class LayerNormBasicLSTMCell(tf.nn.rnn_cell.RNNCell):  # type: ignore[misc]
        state_size = tf.nn.rnn_cell.LSTMStateTuple(num_units, num_units)
        output_size = num_units

        def call(self, inputs: Any, state: Any) -> Any:
            memory, output = state
            gates = tf.split(linear([inputs, output], 4 * num_units, bias=not layer_norm), 4, 1)
            admit, update, forget, emit = map(normalized, gates, ("input", "transform", "forget", "output"))
            update = tf.nn.dropout(activation(update), rate=1 - dropout_keep_prob, seed=dropout_prob_seed)
            memory = normalized(memory * tf.sigmoid(forget + forget_bias) + tf.sigmoid(admit) * update, "state")
            output = activation(memory) * tf.sigmoid(emit)
            return output, tf.nn.rnn_cell.LSTMStateTuple(memory, output)

    return LayerNormBasicLSTMCell(_reuse=reuse)
