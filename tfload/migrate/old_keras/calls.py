"""Find a file's calls of Keras."""

import ast
from collections.abc import Iterator

from tfload.migrate.analysis import sources, usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Binding, dotted
from tfload.migrate.catalog import within
from tfload.migrate.old_keras import tables
from tfload.migrate.text.lists import has_keyword

GENERATOR_METHODS = ("fit_generator", "evaluate_generator", "predict_generator")
_OTHER_LIBRARIES = ("sklearn", "xgboost", "lightgbm", "gensim", "torch", "tflearn", "PIL")
# Other libraries have methods of these names too, but not with these arguments.
_KERAS_KEYWORDS = {
    "compile": {"loss", "optimizer", "metrics"},
    "fit": {
        "epochs",
        "nb_epoch",
        "batch_size",
        "validation_data",
        "validation_split",
        "steps_per_epoch",
        "show_accuracy",
    },
    "evaluate": {"batch_size", "verbose", "show_accuracy"},
}


def named(module: Module) -> Iterator[tuple[ast.expr, str]]:
    """Each use of Keras in an expression, under today's name."""
    for node, name in module.keras_names:
        if isinstance(node, ast.expr) and (new := tables.successor(name)):
            yield node, new


def of_names(module: Module) -> list[tuple[ast.Call, str]]:
    return [(call, name) for node, name in named(module) if (call := module.names.call_of(node))]


def of_methods(module: Module, *names: str) -> Iterator[tuple[ast.Call, ast.Attribute]]:
    """The calls of these methods on what may be a Keras model."""
    for call, method in module.method_calls(*names):
        if method.attr in _KERAS_KEYWORDS and not _looks_like_keras(module, call, method):
            continue
        if not (is_on_super(method) or _is_foreign(module, method) or sources.is_own_method(module, method)):
            yield call, method


def is_on_super(method: ast.Attribute) -> bool:
    return isinstance(method.value, ast.Call) and dotted(method.value.func) == ["super"]


def _looks_like_keras(module: Module, call: ast.Call, method: ast.Attribute) -> bool:
    if has_keyword(call, *_KERAS_KEYWORDS[method.attr]):
        return True
    if method.attr == "compile":
        return len(call.args) > 1 and not isinstance(call.args[1], ast.Attribute)
    # The file calls `compile` on the same name, as on no other library's model.
    owner = dotted(method.value)
    return method.attr == "fit" and owner is not None and tuple(owner) in _compiled(module)


@usage.once_per_module
def _compiled(module: Module) -> set[tuple[str, ...]]:
    return {tuple(dotted(method.value) or ()) for _, method in module.method_calls("compile")}


def _is_foreign(module: Module, method: ast.Attribute) -> bool:
    """Whether it is a library's function, or plainly a method of another library's model."""
    if target := module.target(method):
        return not any(target.startswith(item.value) for item in module.links)
    home, values = sources.values_of(module, method.value)
    return sources.once(home, values, "foreign", lambda: _are_foreign(home, values or [method.value]))


def _are_foreign(module: Module, values: list[Binding]) -> bool:
    makers = (module.target(value.func) if isinstance(value, ast.Call) else "" for value in values)
    return all(within(maker, *_OTHER_LIBRARIES) for maker in makers)
