"""Mend Keras import paths that Keras 3 has removed, ImageDataGenerator's among them."""

import ast
import functools
from collections.abc import Iterator

from tfload.migrate.catalog import below_keras, exists, renamed, within
from tfload.migrate.links import LEAKED
from tfload.migrate.module import Module
from tfload.migrate.redirect import redirect
from tfload.migrate.rules import tf_keras
from tfload.migrate.source import Edit, Level, Note

NAME = "keras-imports"

_LAYER_MODULES = (
    *("advanced_activations", "convolutional", "convolutional_recurrent", "core", "embeddings", "merge", "merging"),
    *("noise", "normalization", "normalization.batch_normalization", "pooling", "recurrent", "wrappers"),
    *("experimental.preprocessing", "preprocessing"),
)
_UTIL_MODULES = ("np_utils", "data_utils", "generic_utils", "layer_utils", "vis_utils", "visualize_util", "image_utils")
_ENGINE = {"Layer": "layers", "InputSpec": "layers", "InputLayer": "layers", "Input": "layers", "Model": "models"}
_ENGINE_MODULES = (
    "engine",
    *(f"engine.{name}" for name in ("topology", "base_layer", "input_layer", "training", "input_spec")),
)
_OPTIMIZERS = ("SGD", "RMSprop", "Adagrad", "Adadelta", "Adam", "Adamax", "Nadam")
# Below `keras.`.
SUCCESSORS = {
    **{f"layers.{name}": "layers" for name in _LAYER_MODULES},
    **{f"utils.{name}": "utils" for name in _UTIL_MODULES},
    **{f"{old}.{name}": f"{new}.{name}" for old in _ENGINE_MODULES for name, new in _ENGINE.items()},
    **{f"optimizers.{name.lower()}": f"optimizers.{name}" for name in _OPTIMIZERS},
    **{f"layers.{name}": new for name, new in LEAKED.items()},
    **{"models.Input": "layers.Input", "models.Layer": "layers.Layer", "layers.Model": "models.Model"},
    **{"backend.tensorflow_backend": "backend", "backend.common": "backend", "objectives": "losses"},
    **{"layers.Deconvolution2D": "layers.Conv2DTranspose", "layers.Deconv2D": "layers.Conv2DTranspose"},
    **{"engine.sequential": "models", "optimizers.experimental": "optimizers"},
    "utils.visualize_util.plot": "utils.plot_model",
    "engine.topology.get_source_inputs": "utils.get_source_inputs",
}


@functools.cache
def successor(target: str, prefer_tf: bool = False) -> str | None:
    name = below_keras(target)
    if name is None:
        return None
    roots = ["keras"] * (within(target, "keras") and not prefer_tf) + ["tensorflow.keras"]
    for candidate in (name, renamed(name, SUCCESSORS)):
        for root in roots if candidate is not None else ():
            if exists(new := f"{root}.{candidate}".rstrip(".")):
                return None if new == target.replace(".compat.v1", "") else new
    return None


def is_gone(target: str) -> bool:
    name, target = below_keras(target), target.replace(".compat.v1", "")
    return name is not None and not (within(target, "keras", "tensorflow.keras") and exists(target))


def check(module: Module) -> Iterator[Edit | Note]:
    if not module.keras_names:
        return
    # Keras 3 keeps `keras.backend`, but its old functions are in `tensorflow.keras.backend` alone.
    moved = {
        reference.base
        for reference in module.references
        if reference.base != "keras" and within(successor(reference.targets[0]) or "", "tensorflow")
    }
    # A star import's users may be in other files, and tensorflow.keras has all that keras has.
    moved |= {
        item.value
        for item in module.names.imported
        if item.name == "*" and within(item.value, "keras.backend", "keras.preprocessing")
    }
    moved |= {item.value for item in module.names.imported if module.borrowers and within(item.value, "keras.backend")}
    legacy = tf_keras.is_used(module)

    # Keras 1 had a function of this name, and Keras 2 a module.
    merges = any(
        name == "layers.merge" and getattr(module.names.parent.get(node), "func", None) is node
        for node, name in module.keras_names
    )

    def choose(target: str) -> str | None:
        if merges and below_keras(target) == "layers.merge":
            return None
        if legacy and within(target.replace(".compat.v1", ""), "tensorflow.keras"):
            return None
        if within(target, "tensorflow.python") and not (module.dialect.is_legacy and not module.looks_like_tf2):
            return None
        return successor(target, within(target, *moved))

    if not legacy:
        yield from _sessions(module)
    yield from redirect(
        module,
        NAME,
        choose,
        lambda target: not legacy and within(target, "keras", "tensorflow.keras") and is_gone(target),
    )


def _sessions(module: Module) -> Iterator[Edit | Note]:
    """Keras 3 has no session. Making the user's one still applies its GPU options to the process."""
    for node, name in module.keras_names:
        call = module.names.parent.get(node)
        statement = module.names.parent.get(call or node)
        if not (name.endswith(".set_session") and isinstance(call, ast.Call) and isinstance(statement, ast.Expr)):
            continue
        if len(call.args) == 1 and not call.keywords and not module.silenced(call, NAME):
            module.handled.add(node)
            module.importing.respelled.add(node)
            if isinstance(call.args[0], ast.Name):
                yield module.source.remove(statement)
            else:
                yield module.source.replace(statement, module.take(module.source.span(call.args[0])))
            message = "Keras 3 has no session, so set_session is removed. Set threads and GPU memory through tf.config."
            yield module.source.note(call, NAME, message, Level.ADVICE)
