"""The base class of recurrent layers up to Keras 2.0, whose subclasses define `step`. For tf-keras."""

import inspect
from typing import Any

import tensorflow as tf

from tfload.legacy.old_keras import package
from tfload.legacy.old_keras.layers.own_layers import layer

keras = package.current()
_OPTIONS = ("return_sequences", "return_state", "go_backwards", "stateful", "unroll", "implementation", "consume_less")


@layer
class Recurrent(keras.layers.Layer):  # type: ignore[name-defined, misc]
    """It serves subclasses for Keras 1, which have `output_dim`, and for Keras 2, which have `units`."""

    states: list[Any]
    input_spec: Any

    def __init__(
        self,
        *,
        return_sequences: bool = False,
        return_state: bool = False,
        go_backwards: bool = False,
        stateful: bool = False,
        unroll: bool = False,
        implementation: int = 0,
        consume_less: str = "cpu",
        input_dim: int | None = None,
        input_length: int | None = None,
        **keywords: Any,
    ) -> None:
        if input_dim:
            keywords["input_shape"] = (input_length, input_dim)
        super().__init__(**keywords)
        self.return_sequences, self.return_state, self.go_backwards = return_sequences, return_state, go_backwards
        self.stateful, self.unroll = stateful, unroll
        self.implementation, self.consume_less = implementation, consume_less
        self.input_dim, self.input_length = input_dim, input_length
        self.supports_masking, self.input_spec = True, [keras.layers.InputSpec(ndim=3)]
        self.initial_weights = self.state_spec = None
        self.dropout = self.recurrent_dropout = 0

    @property
    def _size(self) -> int:
        return self.units if hasattr(self, "units") else self.output_dim

    def compute_output_shape(self, input_shape: Any) -> Any:
        if isinstance(input_shape, list):
            input_shape = input_shape[0]
        shape = (*input_shape[: 2 if self.return_sequences else 1], self._size)
        if self.return_state:
            return [shape, *((input_shape[0], self._size) for _ in self.states)]
        return shape

    get_output_shape_for = compute_output_shape

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        output_mask = tf.nest.flatten(mask)[0] if self.return_sequences else None
        if self.return_state:
            return [output_mask, *(None for _ in self.states)]
        return output_mask

    def step(self, inputs: Any, states: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has to define `step`.")

    def get_constants(self, inputs: Any, training: Any = None) -> list[Any]:
        return []

    def preprocess_input(self, inputs: Any, training: Any = None) -> Any:
        return inputs

    def get_initial_states(self, inputs: Any) -> list[Any]:
        return [tf.zeros([tf.shape(inputs)[0], self._size], inputs.dtype) for _ in self.states]

    def get_initial_state(self, inputs: Any) -> list[Any]:
        return self.get_initial_states(inputs)

    def __call__(self, inputs: Any, initial_state: Any = None, **keywords: Any) -> Any:
        if initial_state is not None:
            inputs = [inputs, *tf.nest.flatten(initial_state)]
        if isinstance(inputs, list | tuple):
            self.input_spec = None  # It describes the first input alone, and `build` may set it again.
        return super().__call__(inputs, **keywords)

    def call(self, inputs: Any, mask: Any = None, training: Any = None, initial_state: Any = None) -> Any:
        if isinstance(inputs, list | tuple):
            inputs, *initial_state = inputs
        if not initial_state:
            initial_state = self.states if self.stateful else self.get_initial_state(inputs)
        last_output, outputs, states = keras.backend.rnn(
            lambda step_inputs, states: self.step(step_inputs, list(states)),
            _hook(self.preprocess_input, inputs),
            list(initial_state),
            go_backwards=self.go_backwards,
            mask=tf.nest.flatten(mask)[0],
            constants=list(_hook(self.get_constants, inputs)),
            unroll=self.unroll,
            input_length=keras.backend.int_shape(inputs)[1],
        )
        if self.stateful:
            self.add_update([keras.backend.update(*pair) for pair in zip(self.states, states, strict=True)])
        output = outputs if self.return_sequences else last_output
        return [output, *states] if self.return_state else output

    def reset_states(self, states: Any = None) -> None:
        if not self.stateful:
            raise AttributeError(f"{self.name} has no states to reset. Give it stateful=True.")
        if self.states[0] is None:
            shape = (self.input_spec[0].shape[0], self._size)
            self.states = [keras.backend.zeros(shape) for _ in self.states]
            return
        for index, state in enumerate(self.states):
            if states is None:
                keras.backend.set_value(state, 0 * keras.backend.get_value(state))
            else:
                keras.backend.set_value(state, tf.nest.flatten(states)[index])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **{name: getattr(self, name) for name in _OPTIONS}}


def _hook(method: Any, inputs: Any) -> Any:
    """Keras 2 added the parameter `training`."""
    if "training" in inspect.signature(method).parameters:
        return method(inputs, training=None)
    return method(inputs)


def time_distributed_dense(
    x: Any,
    w: Any,
    b: Any = None,
    dropout: float | None = None,
    input_dim: Any = None,
    output_dim: Any = None,
    timesteps: Any = None,
    training: Any = None,
) -> Any:
    """`x @ w + b` at each step. Dropout has one pattern for all steps."""
    if dropout and dropout < 1:
        pattern = keras.backend.dropout(tf.ones_like(x[:, :1]), dropout)
        x = keras.backend.in_train_phase(x * pattern, x, training=training)
    product = keras.backend.dot(x, w)
    return product if b is None else product + b
