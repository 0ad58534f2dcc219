"""Where a value goes, and what a call calls."""

import ast
import bisect
import collections
import functools
import re
from collections.abc import Callable, Iterator
from typing import TypeVar

from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Binding, Dotted, first_part

_CONVERSION = re.compile(r"%[-+ #\d.]*([^-+ #\d.])")
# A long script may assign one variable hundreds of times. To look at them all at each use would take quadratic time.
MOST_VALUES = 20
_Result = TypeVar("_Result")


def once_per_module(function: Callable[[Module], _Result]) -> Callable[[Module], _Result]:
    """The result is kept on the module, so that it lives no longer."""
    key = f"{function.__module__}.{function.__name__}"

    @functools.wraps(function)
    def cached(module: Module) -> _Result:
        results = module.__dict__
        if key not in results:
            results[key] = function(module)
        return results[key]

    return cached


def first_values(module: Module, node: ast.expr) -> list[Binding]:
    """The first few values that a variable is given in this file, or the node itself if it is no variable."""
    return module.names.values(node)[:MOST_VALUES] if isinstance(node, Dotted) else [node]


def last_name(call: object) -> str:
    """The called name: `load` for `pickle.load(...)` and for `load(...)`, and "" for what is not a call."""
    if not isinstance(call, ast.Call):
        return ""
    function = call.func
    if type(function) is ast.Attribute:
        return function.attr
    return function.id if type(function) is ast.Name else ""


@once_per_module
def _calls(module: Module) -> dict[str, list[ast.Call]]:
    calls = collections.defaultdict(list)
    for call in module.names.nodes(ast.Call):
        calls[last_name(call)].append(call)
    return calls


def calls_named(module: Module, *names: str) -> list[ast.Call]:
    calls = _calls(module)
    if calls.keys().isdisjoint(names):
        return []
    return [call for name in names for call in calls.get(name, ())]


def builtin(module: Module, call: object) -> str:
    """The name of the built-in that is called, or nothing."""
    if isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and not module.names.values(call.func):
        return call.func.id
    return ""


def builtin_calls(module: Module, *names: str) -> list[ast.Call]:
    return [call for call in calls_named(module, *names) if builtin(module, call)]


@once_per_module
def _imported_calls(module: Module) -> dict[str, list[ast.Call]]:
    calls = collections.defaultdict(list)
    for reference in module.references:
        if not reference.unsure and (call := module.names.call_of(reference.node)):
            calls[reference.targets[0]].append(call)
    return calls


def calls_to(module: Module, *targets: str) -> list[ast.Call]:
    """The calls of imported functions, by full name such as `numpy.load`."""
    calls = _imported_calls(module)
    if calls.keys().isdisjoint(targets):
        return []
    return [call for target in targets for call in calls.get(target, ())]


def receiving_call(module: Module, node: ast.AST) -> ast.Call | None:
    """The call that has the node as an argument."""
    parent = module.names.parent.get(node)
    if isinstance(parent, ast.keyword):
        parent = module.names.parent[parent]
    return parent if isinstance(parent, ast.Call) and parent.func is not node else None


def attribute_reads(module: Module, name: str) -> list[ast.Attribute]:
    return [node for node in module.attributes.get(name, ()) if isinstance(node.ctx, ast.Load)]


def attribute_of(module: Module, node: ast.AST) -> str:
    """The attribute or method that is taken from the value, or nothing."""
    return getattr(module.names.parent.get(node), "attr", "")


@once_per_module
def reads(module: Module) -> dict[str, list[ast.Name]]:
    """Each place where a name is read."""
    places = collections.defaultdict(list)
    for name in module.names.nodes(ast.Name):
        if type(name.ctx) is ast.Load:
            places[name.id].append(name)
    for attribute in module.names.nodes(ast.Attribute):
        if type(attribute.ctx) is ast.Load and isinstance(first := first_part(attribute), ast.Name):
            places[first.id].append(first)
    return places


@once_per_module
def _reads_by_scope(module: Module) -> Callable[[str], dict[ast.AST | None, list[ast.Name]]]:
    @functools.cache
    def grouped(name: str) -> dict[ast.AST | None, list[ast.Name]]:
        groups: dict[ast.AST | None, list[ast.Name]] = collections.defaultdict(list)
        for node in sorted(reads(module).get(name, ()), key=position):
            groups[module.names.enclosing(node)].append(node)
        return groups

    return grouped


def position(node: ast.expr | ast.stmt) -> tuple[int, int]:
    return node.lineno, node.col_offset


@once_per_module
def _assignments(module: Module) -> dict[tuple[ast.AST | None, str], list[tuple[int, int]]]:
    """Where each variable of each function takes a new value."""
    places = collections.defaultdict(list)
    for name in module.names.nodes(ast.Name):
        if type(name.ctx) is ast.Store and not isinstance(module.names.parent[name], ast.AugAssign):
            statement = module.names.parent[name]
            places[module.names.enclosing(name), name.id].append(_end(statement, name))
    return {key: sorted(ends) for key, ends in places.items()}


def _end(statement: ast.AST, name: ast.Name) -> tuple[int, int]:
    last = statement if isinstance(statement, ast.Assign) else name
    return last.end_lineno or 0, last.end_col_offset or 0


def uses(module: Module, node: ast.expr) -> Iterator[ast.expr]:
    """The node, or else the reads of the variable that it is assigned to, up to its next assignment."""
    parent = module.names.parent.get(node)
    target = parent.targets[0] if isinstance(parent, ast.Assign) else getattr(parent, "optional_vars", None)
    if parent is None or not isinstance(target, ast.Name):
        yield node
        return
    scope, start = module.names.enclosing(node), _end(parent, target)
    places = _reads_by_scope(module)(target.id).get(scope, [])
    ends = _assignments(module)[scope, target.id]
    turn = bisect.bisect(ends, start)
    following = ends[turn : turn + 1]
    for index in range(bisect.bisect_left(places, start, key=position), len(places)):
        if following and position(places[index]) > following[0]:
            return
        yield places[index]


def percent_values(module: Module, letters: str) -> list[ast.expr]:
    """The values that a literal template formats by one of these letters, as `x` in `"%s" % x`."""
    return [value for letter, value in _percent_values(module) if letter in letters]


@once_per_module
def _percent_values(module: Module) -> list[tuple[str, ast.expr]]:
    pairs: list[tuple[str, ast.expr]] = []
    for node in module.names.nodes(ast.BinOp):
        if isinstance(node.op, ast.Mod) and isinstance(node.left, ast.Constant) and isinstance(node.left.value, str):
            letters = [letter for letter in _CONVERSION.findall(node.left.value) if letter != "%"]
            values = node.right.elts if isinstance(node.right, ast.Tuple) else [node.right]
            if len(letters) == len(values):
                pairs += zip(letters, values, strict=True)
    return pairs


def defined_methods(module: Module) -> set[str]:
    """The names of all functions in the program."""
    names = (name for member in module.group for name in member.names.function_names)
    return module.group_fact("function names", lambda: set(names))


def program_imports(module: Module, *packages: str) -> bool:
    """Whether any file of the program imports one of these."""
    imported = (item.package for member in module.group for item in member.names.imported)
    return not module.group_fact("imported packages", lambda: set(imported)).isdisjoint(packages)
