"""Optimizers with old Keras's defaults."""

from typing import Any

import tensorflow as tf

from tfload.legacy.old_keras import package

keras = package.current()
_DEFAULTS: dict[str, dict[str, float]] = {
    "Adadelta": {"learning_rate": 1.0},
    "Adagrad": {"learning_rate": 0.01, "initial_accumulator_value": 0.0},
    "Adam": {},
    "Adamax": {"learning_rate": 0.002},
    "Nadam": {"learning_rate": 0.002},
    "RMSprop": {},
}


def optimizer(identifier: Any, epsilon: float = 1e-7) -> Any:
    """The optimizer that a name such as "adadelta" stood for. Anything else is returned as it is."""
    name = next((name for name in _DEFAULTS if isinstance(identifier, str) and name.lower() == identifier.lower()), "")
    if not name:
        return identifier
    if package.is_tf_keras():
        return getattr(keras.optimizers.legacy, name)(epsilon=epsilon, **_DEFAULTS[name])
    if name in ("Adagrad", "RMSprop"):
        epsilon **= 2  # Keras 3 adds it under the root.
    kind = Nadam if name == "Nadam" else getattr(keras.optimizers, name)
    return kind(epsilon=epsilon, **_DEFAULTS[name])


class Nadam(keras.optimizers.Adam):  # type: ignore[name-defined, misc]
    """For Keras 3, whose own Nadam raises its momentum 250 times as fast."""

    def build(self, variables: Any) -> None:
        if not self.built:
            super().build(variables)
            self._products = [self.add_variable((), "ones", name="momentum_product") for _ in variables]

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        gradient, index = tf.convert_to_tensor(gradient), self._get_variable_index(variable)
        mean, square, product = self._momentums[index], self._velocities[index], self._products[index]
        step = tf.cast(self.iterations + 1, variable.dtype)
        now, then = (self.beta_1 * (1 - 0.5 * 0.96 ** (0.004 * at)) for at in (step, step + 1))
        self.assign(product, product * now)
        self.assign(mean, self.beta_1 * mean + (1 - self.beta_1) * gradient)
        self.assign(square, self.beta_2 * square + (1 - self.beta_2) * tf.square(gradient))
        direction = (1 - now) * gradient / (1 - product) + then * mean / (1 - product * then)
        scale = tf.sqrt(square / (1 - self.beta_2**step)) + self.epsilon
        self.assign_sub(variable, learning_rate * direction / scale)
