"""Tell from the code alone what was given to fit_generator: a generator, a Sequence, arrays, or something unknown."""

import ast
import collections
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Literal, TypeVar

from tfload.migrate.analysis import links
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Binding, Dotted, Function, dotted, is_none
from tfload.migrate.analysis.usage import once_per_module

Kind = Literal["generator", "sequence", "arrays", "dataset", "unknown"]
_Answer = TypeVar("_Answer")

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
    return once(home, values, depth, lambda: _agreed(kind(home, value, depth + 1) for value in values))


def holds_a_flow(module: Module, node: Binding, depth: int = 0) -> bool:
    """Whether it is a flow of ImageDataGenerator, or is made from one, or by a definition that makes one."""
    if depth > 8:
        return False
    if isinstance(node, Function | ast.ClassDef):
        names = (inner for inner in ast.walk(node) if isinstance(inner, ast.Name) and depth < 4)
        is_maker = any(_is_flow_call(module, inner) for inner in ast.walk(node))
        return is_maker or any(holds_a_flow(module, name, 6) for name in names)
    if isinstance(node, ast.Call):
        parts = [node.func, *node.args, *(keyword.value for keyword in node.keywords)]
        return _is_flow_call(module, node) or any(holds_a_flow(module, part, depth + 1) for part in parts)
    if isinstance(node, ast.GeneratorExp):
        return holds_a_flow(module, node.generators[0].iter, depth + 1)
    home, values = values_of(module, node)
    return once(home, values, ("flow", depth), lambda: any(holds_a_flow(home, value, depth + 1) for value in values))


def _is_flow_call(module: Module, node: ast.AST) -> bool:
    """A project may have a `flow` of its own."""
    name = getattr(node.func, "attr", "") if isinstance(node, ast.Call) else ""
    return name in _FLOWS and not defines(module.project, name)


def once(home: Module, values: list[Binding], question: Hashable, compute: Callable[[], _Answer]) -> _Answer:
    """A long script may assign one variable, and use it, hundreds of times."""
    if len(values) < 2:
        return compute()
    # Such a list lives as long as its file's `names` do, so its id stays its own.
    return home.group_fact((id(values), question), compute)


def values_of(module: Module, node: object) -> tuple[Module, list[Binding]]:
    """What a name is given, and the file in which it is."""
    if not isinstance(node, Dotted):
        return module, []
    if isinstance(node, ast.Attribute) and (own := module.names.values(node)):
        return module, own
    home, values, rest = links.definitions(module, node) or (module, [], [])
    return home, [] if rest else values


def values_or_itself(module: Module, node: Binding) -> list[Binding]:
    """What a name is given in any file, or else the node itself."""
    return values_of(module, node)[1] or [node]


def _agreed(kinds: Iterable[Kind]) -> Kind:
    distinct = set(kinds)
    return distinct.pop() if len(distinct) == 1 else "unknown"


def _result(module: Module, call: ast.Call, depth: int) -> Kind:
    first: ast.expr = call
    while isinstance(first, ast.Call | ast.Attribute):
        if module.tf_name(first).startswith("data.") or module.target(first).startswith("tfload.from_"):
            return "dataset"
        first = first.func if isinstance(first, ast.Call) else first.value
    home, values = values_of(module, call.func)
    if values and (result_kind := once(home, values, ("result", depth), lambda: _made_by_all(home, values, depth))):
        return result_kind
    if module.target(call.func).endswith(".TimeseriesGenerator"):
        return "sequence"
    if isinstance(call.func, ast.Attribute):
        if _is_flow_call(module, call):
            return "sequence"
        iterates = module.target(call.func).startswith(("itertools.", "csv.reader", "csv.DictReader"))
        return "generator" if iterates else "unknown"
    return "generator" if isinstance(call.func, ast.Name) and call.func.id in _ITERATORS and not values else "unknown"


def defines(project: Sequence[Module], name: str) -> bool:
    """Whether any file has a function of this name. `project` is a `Module.project`."""
    return name in _functions_of_project(project[0])


@once_per_module
def _functions_of_project(first: Module) -> set[str]:
    return {name for module in first.project for name in module.names.function_names}


def is_own_method(module: Module, method: ast.Attribute) -> bool:
    """Whether the method is one that the project itself defines."""
    if not defines(module.project, method.attr):
        return False
    if dotted(method.value) == ["self"]:
        return _has_function(module.names.ancestors(method), method.attr)
    home, values = values_of(module, method.value)
    return (
        once(home, values, ("method", method.attr), lambda: _makes_owner(home, values, method.attr))
        or _makes_owner(home, [method.value], method.attr)
        or _has_function(values_of(module, method)[1], method.attr)
    )


def _makes_owner(module: Module, values: list[Binding], name: str) -> bool:
    """Whether any of the values is a call of a class that has this method."""
    makers = (value.func for value in values if isinstance(value, ast.Call))
    return any(_has_function(values_of(module, maker)[1], name) for maker in makers)


def _has_function(owners: Iterable[object], name: str) -> bool:
    bodies = (owner.body if isinstance(owner, ast.ClassDef) else [owner] for owner in owners)
    return any(isinstance(node, ast.FunctionDef) and node.name == name for body in bodies for node in body)


def mentions(module: Module, pattern: str) -> bool:
    """Whether the text is in any file of the module's group."""
    return module.group_has(pattern, lambda member: _is_in(member.source.text, pattern))


def _is_in(text: str, pattern: str) -> bool:
    # A search is many times faster if the pattern starts with plain letters.
    loose = re.search(pattern.removeprefix(r"\b"), text)
    return bool(loose and re.compile(pattern).search(text, loose.start()))


def captures(module: Module, pattern: str) -> set[str]:
    """All that the pattern's one group matches in the module's group. It serves for many names in one pass."""
    texts = (member.source.text for member in module.group)
    return module.group_fact(
        ("captures", pattern), lambda: {name for text in texts for name in re.findall(pattern, text)}
    )


def mentions_keras_models(module: Module) -> bool:
    """Whether its group takes more from Keras than data sets and helpers."""
    return module.group_has("keras models", lambda member: member.uses_keras or member.method_calls("fit_generator"))


def _made_by_all(module: Module, values: list[Binding], depth: int) -> Kind | None:
    """What a call gives, if all the values are definitions."""
    if not all(isinstance(value, Function | ast.ClassDef) for value in values):
        return None
    return _agreed(_made_by(module, value, depth) for value in values)


@once_per_module
def _results(module: Module) -> dict[Function | None, list[ast.expr | None]]:
    results = collections.defaultdict(list)
    for node in module.names.nodes(ast.Return):
        results[module.names.enclosing(node)].append(node.value)
    return results


def _made_by(module: Module, definition: Binding, depth: int) -> Kind:
    if isinstance(definition, ast.ClassDef):
        methods = {node.name for node in definition.body if isinstance(node, Function)}
        return "sequence" if methods >= {"__len__", "__getitem__"} else "unknown"
    assert isinstance(definition, Function)
    # A decorator, most often one that adds a lock, returns what it likes.
    if definition.decorator_list:
        return "unknown"
    if definition in module.names.generators:
        return "generator"
    results = _results(module)[definition]
    # Returning None is a way to give up.
    return _agreed(kind(module, result, depth) for result in results if result and not is_none(result))
