"""Report what today's TensorFlow lacks even under compat.v1."""

import ast
from collections.abc import Iterator

from tfload.migrate.module import Module, status, within
from tfload.migrate.rules.queue_input import DROP_INS
from tfload.migrate.source import Edit, Note

NAME = "removed-api"

_TF_KERAS = "needs the tf-keras package. Install it, and set TF_USE_LEGACY_KERAS=1."
_REMEDIES = {
    "contrib": "is gone with the rest of tf.contrib. For slim, use the tf-slim package; rewrite anything else.",
    "estimator": "is gone with the rest of Estimator. Rewrite the model for Keras.",
    "layers": _TF_KERAS,
    "nn.rnn_cell": _TF_KERAS,
}
_GENERATOR_METHODS = ("fit_generator", "evaluate_generator", "predict_generator")


def check(module: Module) -> Iterator[Edit | Note]:
    reported = set()
    for use in module.uses:
        family = next((prefix for prefix in _REMEDIES if within(use.name, prefix)), None)
        gone = status(use.name) == "gone" and not use.name.endswith("*")
        if (family or gone) and use.name not in reported and use.name not in DROP_INS:
            reported.add(use.name)
            remedy = _REMEDIES.get(family or "", "is not in today's TensorFlow. Replace it with its successor.")
            yield module.source.note(use.node, NAME, f"tf.{use.name} {remedy}")
    if "_generator" in module.source.text:
        for node in ast.walk(module.source.tree):
            if isinstance(node, ast.Attribute) and node.attr in _GENERATOR_METHODS:
                message = f"Keras 3 has no {node.attr}. Call {node.attr.removesuffix('_generator')} instead."
                yield module.source.note(node, NAME, message)
