"""Report what today's TensorFlow and Keras lack, and no other rule has mended."""

from collections.abc import Iterator

from tfload.migrate.catalog import below_keras, below_tf, status, within
from tfload.migrate.module import Module
from tfload.migrate.rules import keras_imports, tf_keras
from tfload.migrate.source import Level, Located, Note

NAME = "removed-api"

_ESTIMATOR = "is gone with the rest of Estimator. Rewrite the model for Keras."
_REMEDIES = {
    "contrib": "is gone with the rest of tf.contrib, and has no exact successor. Rewrite this part.",
    **dict.fromkeys(("estimator", "contrib.learn", "contrib.timeseries", "python.estimator"), _ESTIMATOR),
    "examples": "is gone with TensorFlow's tutorials. For MNIST, use tf.keras.datasets.mnist.load_data().",
    "contrib.training.HParams": "is gone. Use types.SimpleNamespace, or a dataclass.",
}
_PRIVATE = "This is private to TensorFlow, so it may have changed or gone. If it fails, use the public name."


def check(module: Module) -> Iterator[Note]:
    found: list[tuple[Located, str]] = [(item.alias, item.target) for item in module.names.imported]
    found += [(reference.node, reference.targets[0]) for reference in module.references]
    reported = set()
    for node, target in found:
        message = None if node in module.handled or target in reported else _message(module, target)
        if message and not module.silenced(node, NAME):
            reported.add(target)
            yield module.source.note(node, NAME, message)
    private = [
        use for use in module.uses if use.is_import and status(use.name) == "private" and use.node not in module.handled
    ]
    if private and module.tf1_names:
        yield module.source.note(private[0].node, NAME, _PRIVATE, Level.ADVICE)


def _message(module: Module, target: str) -> str | None:
    if within(target, "keras") or (below_keras(target) is not None and ".python." not in target):
        served = (
            not within(target, "keras", "tensorflow.contrib") and tf_keras.is_used(module)
            if keras_imports.is_gone(target)
            else True
        )
        remedy = "Replace it, or run on the tf-keras package."
        remedy = "Use concatenate, add and the like." if target.lower().endswith("layers.merge") else remedy
        return None if served else f"Keras 3 has no keras.{below_keras(target)}. {remedy}"
    name = (below_tf(target) or ("",))[0]
    if not within(target, "tensorflow") or not (status(name) == "gone" or within(name, *_REMEDIES)):
        return None
    family = max((prefix for prefix in _REMEDIES if within(name, prefix)), key=len, default="")
    return f"tf.{name} " + _REMEDIES.get(family, "is not in today's TensorFlow. Replace it with its successor.")
