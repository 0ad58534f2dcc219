"""Keep what `compile` meant: an optimizer's name, "accuracy", the names in the logs, and the targets of a function."""

import ast
import re
from collections.abc import Iterator

from tfload.migrate.analysis import sources
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Binding, Dotted
from tfload.migrate.editing import writing
from tfload.migrate.old_keras import calls
from tfload.migrate.text.lists import Argument, Arguments, argument_of, constant, value
from tfload.migrate.text.source import Edit

NAME = "keras-metrics"

# Up to Keras 2.2. Now a metric is logged as it was spelled.
_LOGGED_AS = {
    **{"accuracy": "acc", "mae": "mean_absolute_error", "mse": "mean_squared_error"},
    **{"mape": "mean_absolute_percentage_error", "msle": "mean_squared_logarithmic_error"},
}
_KERAS_1_METRICS = ("precision", "recall", "fmeasure", "fscore", "f1score", "fbeta_score")
_CHANGED = re.compile("crossentropy|hinge|cosine")
_SAME_ACCURACY = ("categorical_crossentropy", "sparse_categorical_crossentropy")
_SAME_OPTIMIZERS = {"3": ("sgd", "adam"), "v1": ("sgd", "adam", "rmsprop"), "v2": ()}


def check(module: Module) -> Iterator[Edit]:
    if module.dialect.keras == "3" or not module.is_beside_keras:
        return
    for call, _ in calls.of_methods(module, "compile"):
        arguments = Arguments(module.source, call)
        if module.dialect.keras != "tf":
            yield from _optimizer(module, arguments, arguments.get("optimizer", 0))
        if module.dialect.tensorflow == "2":
            continue
        if _differs(module, call):
            yield from writing.as_function(module, call, "compile")
            if _reads_new_names(module):
                yield arguments.append("names_as_given=True")
        elif module.keras_target != "v1" and not _reads_new_names(module):
            yield from _old_names(module, argument_of(call, "metrics", 2))


def _optimizer(module: Module, arguments: Arguments, argument: Argument | None) -> Iterator[Edit]:
    node, is_keras_1 = value(argument), module.dialect.keras == "1"
    if argument is None or node is None:
        return
    same = ("sgd",) if is_keras_1 else _SAME_OPTIMIZERS[module.keras_target]
    values = sources.values_or_itself(module, node)
    if not all(_is_object(binding) or str(getattr(binding, "value", "")).lower() in same for binding in values):
        function = module.importing.spell("tfload.legacy.optimizer", node)
        closing = ", epsilon=1e-08)" if is_keras_1 else ")"
        yield from module.source.wrap(arguments.value_span(argument), f"{function}(", closing)


def _is_object(optimizer: Binding) -> bool:
    return isinstance(optimizer, ast.Call) and not isinstance(optimizer.func, ast.Subscript)


def _differs(module: Module, call: ast.Call) -> bool:
    """Whether the target's own `compile` may give other numbers or names."""
    names = [constant(node) for node in _members(module, argument_of(call, "metrics", 2))]
    if any(name in _KERAS_1_METRICS for name in names) and module.dialect.keras == "1":
        return True
    losses = [constant(node) for node in _members(module, argument_of(call, "loss", 1))]
    if module.dialect.keras != "tf" and any(name is ... or _CHANGED.search(str(name)) for name in (*losses, *names)):
        return True
    if module.keras_target == "v1":
        is_renamed = _reads_new_names(module) and any(name is ... or name in _LOGGED_AS for name in names)
        return is_renamed or (module.dialect.keras != "tf" and sources.mentions(module, r"\bsample_weight"))
    has_accuracy = any(name in ("acc", "accuracy") for name in names)
    return ... in (*names, *losses) or (has_accuracy and any(name not in _SAME_ACCURACY for name in losses))


def _members(module: Module, node: Binding, depth: int = 0) -> Iterator[ast.expr | None]:
    """Each loss or metric, through lists and through the variables of this file. None stands for the unknown."""
    if isinstance(node, ast.List | ast.Tuple | ast.Dict):
        for part in node.values if isinstance(node, ast.Dict) else node.elts:
            yield from _members(module, part, depth)
    elif isinstance(node, Dotted) and depth < 3 and (values := module.names.values(node)):
        for binding in values:
            yield from _members(module, binding, depth + 1) if isinstance(binding, ast.expr) else [None]
    elif isinstance(node, ast.expr):
        yield node


def _old_names(module: Module, metrics: ast.expr | None) -> Iterator[Edit]:
    """A callback that monitors a name which is not in the logs only warns, and never saves or stops."""
    for node in filter(None, _members(module, metrics)):
        if (spelling := str(constant(node))) in _LOGGED_AS:
            yield module.source.replace(node, module.source.text_of(node).replace(spelling, _LOGGED_AS[spelling]))


def _reads_new_names(module: Module) -> bool:
    """Whether the program looks up a metric in the logs as it was spelled."""
    names = f"(?:{'|'.join(_LOGGED_AS)})"
    lookups = (r"\[(?<=[\w\]]\[)\[?", r"\.get\(", r"monitor\s*=\s*")
    patterns = [rf"""\bval_(?:\w+_)?{names}["':}}]""", *(rf"""{lookup}["']{names}["']""" for lookup in lookups)]
    is_read = any(sources.mentions(module, pattern) for pattern in patterns)
    return is_read or (module.is_keras_2_3 and not sources.mentions(module, r"_acc\b['\":]"))
