"""How a legacy program hands over its results. It runs unmigrated, on Python 2 and 3."""

import json
import sys

import numpy as np

_values = []


def record(name, value):
    assert name not in dict(_values), name
    _values.append((name, _plain(value)))
    with open("recorded.json", "w") as file:
        json.dump(_values, file)


def _plain(value):
    if isinstance(value, (np.ndarray, np.generic)):
        return _plain(value.tolist())
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    if isinstance(value, bytes) and bytes is not str:
        return value.decode()
    return float("%.7g" % value) if isinstance(value, float) else value


def fixed(shape, seed=0):
    """The same numbers in every version of NumPy."""
    return np.random.RandomState(seed).uniform(-0.5, 0.5, shape).astype("float32")


def fix_weights(model):
    """Variances, which start as ones, stay positive."""
    weights = model.get_weights()
    model.set_weights([fixed(w.shape, n) + (w == 1).all() for n, w in enumerate(weights)])
    return model


def set_tracing(is_on):
    """Today's Keras takes a second to trace each model. Where only an update's formula counts, it need not."""
    import tensorflow as tf

    if not tf.__version__.startswith("1."):
        tf.config.run_functions_eagerly(not is_on)


def _order_the_updates(optimizers):
    """Old Keras let its updates race with the gradients, and with the count of steps. This fixes the order it meant."""
    import tensorflow as tf

    get_gradients = optimizers.Optimizer.get_gradients
    optimizers.Optimizer.get_gradients = lambda *arguments: tf.tuple(get_gradients(*arguments))

    def counting_last(get_updates):
        def ordered(self, *arguments, **keywords):
            updates = get_updates(self, *arguments, **keywords)
            others = [update for update in updates if getattr(update, "op", None) not in self.iterations._ref().consumers()]
            if len(others) == len(updates):
                return updates
            with tf.control_dependencies([update for update in others if not isinstance(update, tuple)]):
                return others + [tf.assign_add(self.iterations, 1)]

        return ordered

    for kind in optimizers.Optimizer.__subclasses__():
        kind.get_updates = counting_last(vars(kind)["get_updates"])


if getattr(sys.modules.get("keras"), "__version__", "3") < "2.3":
    _order_the_updates(sys.modules["keras"].optimizers)
