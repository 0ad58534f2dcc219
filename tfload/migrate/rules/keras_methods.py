"""Mend or report what a Keras 3 model no longer takes, such as `nb_epoch`, `optimizer.lr` and `predict_classes`."""

import ast
import re
from collections.abc import Iterator

from tfload.migrate import sources
from tfload.migrate.lists import Arguments, ending, value
from tfload.migrate.module import Module
from tfload.migrate.rules import tf_keras
from tfload.migrate.source import Edit, Note

NAME = "keras-methods"

_GONE_ARGUMENTS = {
    "sample_weight_mode": "Keras 3 has no sample_weight_mode. Leave it out: weights may have any shape.",
    "target_tensors": "Keras 3 has no target_tensors. Give the targets to fit.",
    "show_accuracy": 'Keras 3 has no show_accuracy. Compile with metrics=["accuracy"].',
}
_ENDINGS = {"save_weights": (".weights.h5",), "save": (".keras", ".h5", ".hdf5")}


def check(module: Module) -> Iterator[Edit | Note]:
    if not (module.dialect.is_legacy or module.keras_names) or not any(one.keras_names for one in module.project):
        return
    source, is_keras_3 = module.source, module.dialect.is_legacy and not tf_keras.is_used(module)
    for call, method in module.method_calls("fit", "compile", "evaluate", "predict_classes", *_ENDINGS):
        if sources.is_own_method(module, method):
            continue
        keywords = Arguments(source, call).keywords
        if method.attr == "fit" and "nb_epoch" in keywords:
            yield source.rename(keywords["nb_epoch"], "epochs")
        if method.attr == "predict_classes":
            yield source.note(call, NAME, "predict_classes is gone. Use predict(x).argmax(-1), or predict(x) > 0.5.")
        if is_keras_3:
            yield from (
                source.note(keywords[name], NAME, why) for name, why in _GONE_ARGUMENTS.items() if name in keywords
            )
            yield from _file_name(module, call, method)
    for match in re.finditer(r"\boptimizer\.(lr)\b", source.text) if is_keras_3 and module.uses_keras else ():
        if any(source.span(node)[0] <= match.start() < source.span(node)[1] for node in _names(module)):
            yield Edit(*match.span(1), "learning_rate")


def _names(module: Module) -> list[ast.Attribute]:
    """Dotted names that go through a model's optimizer. A program's own `optimizer.lr` may be anything."""
    return [node for node in module.names.nodes(ast.Attribute) if ".optimizer.lr" in module.source.text_of(node)]


def _file_name(module: Module, call: ast.Call, method: ast.Attribute) -> Iterator[Note]:
    path = value(Arguments(module.source, call).get("filepath", 0))
    if method.attr not in _ENDINGS or path is None or (last := ending(path)) is None:
        return
    is_model = method.attr == "save_weights" or module.source.text_of(method.value).lower().endswith("model")
    if is_model and module.uses_keras and not last.endswith(_ENDINGS[method.attr]):
        message = (
            f"Keras 3 needs this name to end in {_ENDINGS[method.attr][0]}. Change it here, and where it is loaded."
        )
        yield module.source.note(path, NAME, message)
