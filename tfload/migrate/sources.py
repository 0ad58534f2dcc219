"""Tell from the code alone what was given to fit_generator: a generator, a Sequence, arrays, or something unknown."""

import ast
import re
from collections.abc import Iterable
from typing import Literal

from tfload.migrate import links
from tfload.migrate.module import Module
from tfload.migrate.names import Binding, Dotted, Function, dotted, is_none

Kind = Literal["generator", "sequence", "arrays", "dataset", "unknown"]

_FLOWS = ("flow", "flow_from_directory", "flow_from_dataframe")
_ITERATORS = ("zip", "map", "iter", "filter")


def kind(module: Module, node: Binding, depth: int = 0) -> Kind:
    if depth > 8:
        return "unknown"
    if isinstance(node, ast.GeneratorExp):
        return "generator"
    if isinstance(node, ast.Tuple | ast.List) or is_none(node):
        return "arrays"
    if isinstance(node, ast.IfExp):
        return _agreed(kind(module, side, depth + 1) for side in (node.body, node.orelse))
    if isinstance(node, ast.Call):
        return _result(module, node, depth + 1)
    home, values = values_of(module, node)
    return _agreed(kind(home, value, depth + 1) for value in values)


def values_of(module: Module, node: Binding) -> tuple[Module, list[Binding]]:
    """What a name is given, and the file in which it is."""
    if not isinstance(node, Dotted):
        return module, []
    if isinstance(node, ast.Attribute) and (own := module.names.values(node)):
        return module, own
    home, values, rest = links.definitions(module, node) or (module, [], [])
    return home, [] if rest else values


def _agreed(kinds: Iterable[Kind]) -> Kind:
    found = set(kinds)
    return found.pop() if len(found) == 1 else "unknown"


def _result(module: Module, call: ast.Call, depth: int) -> Kind:
    first: ast.expr = call
    while isinstance(first, ast.Call | ast.Attribute):
        if module.tf_name(first).startswith("data.") or module.target(first).startswith("tfload.from_"):
            return "dataset"
        first = first.func if isinstance(first, ast.Call) else first.value
    home, values = values_of(module, call.func)
    if values and all(isinstance(value, Function | ast.ClassDef) for value in values):
        return _agreed(_made_by(home, value, depth) for value in values)
    if module.target(call.func).endswith(".TimeseriesGenerator"):
        return "sequence"
    if isinstance(call.func, ast.Attribute):
        # A project may have a `flow` of its own.
        flows = call.func.attr in _FLOWS and not defines(module.project, call.func.attr)
        iterates = module.target(call.func).startswith(("itertools.", "csv.reader", "csv.DictReader"))
        return "sequence" if flows else "generator" if iterates else "unknown"
    return "generator" if isinstance(call.func, ast.Name) and call.func.id in _ITERATORS and not values else "unknown"


def defines(modules: Iterable[Module], name: str) -> bool:
    return any(function.name == name for module in modules for function in module.names.nodes(ast.FunctionDef))


def is_own_method(module: Module, method: ast.Attribute) -> bool:
    """Whether the method is one that the project itself defines."""
    if dotted(method.value) == ["self"]:
        owners: list[object] = [*module.names.ancestors(method)]
    else:
        home, values = values_of(module, method.value)
        made = [value.func for value in (*values, method.value) if isinstance(value, ast.Call)]
        owners = [one for maker in made for one in values_of(home, maker)[1]]
        owners += values_of(module, method)[1]
    bodies = (owner.body if isinstance(owner, ast.ClassDef) else [owner] for owner in owners)
    own = [node for body in bodies for node in body if isinstance(node, ast.FunctionDef) and node.name == method.attr]
    return bool(own)


def mentions(module: Module, pattern: str) -> bool:
    """Whether the text is in any file of the module's group."""
    return module.group_has(pattern, lambda one: re.search(pattern, one.source.text))


def mentions_keras_models(module: Module) -> bool:
    """Whether its group takes more from Keras than data sets and helpers."""
    return module.group_has("keras models", lambda one: one.uses_keras or one.method_calls("fit_generator"))


def _made_by(module: Module, definition: Binding, depth: int) -> Kind:
    names = module.names
    if isinstance(definition, ast.ClassDef):
        methods = {node.name for node in definition.body if isinstance(node, Function)}
        return "sequence" if methods >= {"__len__", "__getitem__"} else "unknown"
    assert isinstance(definition, Function)
    # A decorator, most often one that adds a lock, returns what it likes.
    if definition.decorator_list:
        return "unknown"
    if any(names.enclosing(node) is definition for node in (*names.nodes(ast.Yield), *names.nodes(ast.YieldFrom))):
        return "generator"
    results = [node.value for node in names.nodes(ast.Return) if names.enclosing(node) is definition]
    # Returning None is a way to give up.
    return _agreed(kind(module, result, depth) for result in results if result and not is_none(result))
