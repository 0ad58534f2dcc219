"""Choose the Keras that a migrated program runs on."""

import importlib
import importlib.util
import os
from typing import Any

_SETTING = "TF_USE_LEGACY_KERAS"


def use_tf_keras(graph_mode: bool = True) -> None:
    """Make tf.keras and tf.compat.v1.keras the tf-keras package, in graph mode as on TensorFlow 1.

    Call it before any Keras object is made.
    """
    if importlib.util.find_spec("tf_keras") is None:
        raise ModuleNotFoundError("This program runs on the tf-keras package. Install it: pip install tf-keras")
    os.environ[_SETTING] = "1"
    import tensorflow as tf

    from tfload.runtime.keras import tf_keras_internals

    tf_keras_internals.redirect_imports()
    if graph_mode and tf.executing_eagerly():
        tf.compat.v1.disable_v2_behavior()
        tf_keras_internals.patch_graph_mode()
        # A saved model would get TensorFlow 2's layers of these names, which have other defaults.
        names = ("BatchNormalization", "GRU", "GRUCell", "LSTM", "LSTMCell")
        current().utils.get_custom_objects().update({name: getattr(current().layers, name) for name in names})


def is_tf_keras() -> bool:
    return os.environ.get(_SETTING) == "1"


def current() -> Any:
    """The Keras in use."""
    import tensorflow as tf

    from tfload.runtime.keras import tf_keras_internals

    if not is_tf_keras():
        return tf.keras
    return tf_keras_internals.api("v2" if tf.compat.v1.executing_eagerly_outside_functions() else "v1")
