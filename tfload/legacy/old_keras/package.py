"""Choose the Keras that a migrated program runs on."""

import importlib
import importlib.util
import os
import threading
import types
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

    # TensorFlow sets these paths as it is imported, which another module may have done already.
    for module, version in ((tf, "_v2"), (tf.compat.v1, "_v1")):
        module.__path__[:0] = importlib.import_module(f"tf_keras.api.{version}").__path__
    if graph_mode and tf.executing_eagerly():
        tf.compat.v1.disable_v2_behavior()
        backend = importlib.import_module("tf_keras.src.backend")
        _share_the_session(backend)
        _initialize_all_variables(backend)
        # A saved model would get TensorFlow 2's layers of these names, which have other defaults.
        names = ("BatchNormalization", "GRU", "GRUCell", "LSTM", "LSTMCell")
        current().utils.get_custom_objects().update({name: getattr(current().layers, name) for name in names})


def _share_the_session(backend: Any) -> None:
    """Old Keras had one for all threads, so a generator could call its model. tf-keras has one for each."""
    for_this_thread, backend._SESSION = backend._get_session, types.SimpleNamespace(session=None)

    def get_session(op_input_list: Any = ()) -> Any:
        if threading.current_thread() is threading.main_thread() or backend._SESSION.session is None:
            return for_this_thread(op_input_list)
        return backend.tf.compat.v1.get_default_session() or backend._SESSION.session

    backend._get_session = get_session


def _initialize_all_variables(backend: Any) -> None:
    """Old Keras also initialised those that a program made with TensorFlow itself."""
    of_keras = backend._get_variables

    def variables(graph: Any = None) -> list[Any]:
        both = (*of_keras(graph), *backend.tf.compat.v1.global_variables())
        return list({id(variable): variable for variable in both}.values())

    backend._get_variables = variables


def is_tf_keras() -> bool:
    return os.environ.get(_SETTING) == "1"


def current() -> Any:
    """The Keras in use."""
    import tensorflow as tf

    if not is_tf_keras():
        return tf.keras
    return importlib.import_module(
        f"tf_keras.api.{'_v2' if tf.compat.v1.executing_eagerly_outside_functions() else '_v1'}.keras"
    )
