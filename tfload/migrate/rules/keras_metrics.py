"""Keep a metric's name in the logs, and give a metric function its targets as floats, as Keras did before 3."""

import ast
import re
from collections.abc import Iterator

from tfload.migrate import sources
from tfload.migrate.lists import constant
from tfload.migrate.module import Module
from tfload.migrate.names import Binding, Dotted
from tfload.migrate.rules import tf_keras
from tfload.migrate.source import Edit

NAME = "keras-metrics"

# Up to Keras 2.2. Now a metric is logged as it was spelled.
_LOGGED_AS = {
    **{"accuracy": "acc", "mae": "mean_absolute_error", "mse": "mean_squared_error"},
    **{"mape": "mean_absolute_percentage_error", "msle": "mean_squared_logarithmic_error"},
}


def check(module: Module) -> Iterator[Edit]:
    if module.dialect.is_legacy and not module.looks_like_tf2:
        yield from _names(module)
        yield from _casts(module)


def _names(module: Module) -> Iterator[Edit]:
    """A callback that monitors a name which is not in the logs only warns, and never saves or stops."""
    for home, node in _metrics(module):
        if home is not module:
            continue
        given = str(constant(node))
        ways = (_is_read, _is_read_for_an_output) if given in _LOGGED_AS else ()
        if any(is_read(module, _LOGGED_AS[given]) and not is_read(module, given) for is_read in ways):
            yield module.source.replace(node, module.source.text_of(node).replace(given, _LOGGED_AS[given]))
        # Keras 3 logs a function under its name in lower case.
        for name in {one.name for one in sources.values_of(home, node)[1] if isinstance(one, ast.FunctionDef)}:
            if name != name.lower() and _is_read(module, name) and not tf_keras.is_used(module):
                wrapper = module.importing.spell("keras.metrics.MeanMetricWrapper", node)
                yield from module.source.wrap(module.source.span(node), f"{wrapper}(", f', name="{name}")')
                break


def _is_read(module: Module, metric: str) -> bool:
    """Whether the program looks this name up in logs or a history."""
    pattern = rf"""\bval_{metric}["':}}]|\{{{metric}:|(?:\w\[|\.get\(|monitor\s*=\s*)["']{metric}["']"""
    return sources.mentions(module, pattern)


def _is_read_for_an_output(module: Module, metric: str) -> bool:
    """With several outputs, each one's name comes before the metric's."""
    return sources.mentions(module, rf"""(?:["'{{]val_|monitor\s*=\s*["'])\w+_{metric}["':}}]""")


def _casts(module: Module) -> Iterator[Edit]:
    pairs = [function for function in module.names.nodes(ast.FunctionDef) if len(function.args.args) >= 2]
    if not pairs or not (module.keras_names or module.uses):
        return
    given = (one for user in {module, *module.importers} for one in _metrics(user))
    metrics: set[Binding] = {value for home, node in given for value in sources.values_of(home, node)[1]}
    for function in pairs:
        targets, predictions = (argument.arg for argument in function.args.args[:2])
        first = next(iter(function.body[ast.get_docstring(function) is not None :]), None)
        if function not in metrics or first is None or not module.source.is_alone(first) or tf_keras.is_used(module):
            continue
        is_cast = re.search(rf"cast\(\s*{targets}\b", module.source.text_of(function))
        if not is_cast and not module.silenced(function, NAME):
            cast = module.importing.spell("keras.ops.cast", first)
            yield module.source.add_before(first, f"{targets} = {cast}({targets}, {predictions}.dtype)")


def _metrics(module: Module) -> Iterator[tuple[Module, ast.expr]]:
    """Each name and string in the `metrics=` of the file's calls to `compile`, with the file that it stands in."""
    for call, _ in module.method_calls("compile"):
        for given in (keyword.value for keyword in call.keywords if keyword.arg in ("metrics", "weighted_metrics")):
            home, values = sources.values_of(module, given)
            yield from ((home, node) for value in values or [given] for node in _members(value))


def _members(node: Binding) -> Iterator[ast.expr]:
    if isinstance(node, ast.List | ast.Tuple | ast.Dict):
        for part in node.values if isinstance(node, ast.Dict) else node.elts:
            yield from _members(part)
    elif isinstance(node, Dotted | ast.Constant):
        yield node
