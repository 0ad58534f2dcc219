"""The order of a set. Python 2 gave strings the same order in each process, and Python 3 does not."""

import ast
from collections.abc import Iterator

from tfload.migrate.analysis import usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Dotted
from tfload.migrate.editing import writing
from tfload.migrate.text.source import Edit

_SET_METHODS = ("union", "intersection", "difference", "symmetric_difference", "copy")


def is_set(module: Module, node: object, depth: int = 0) -> bool:
    if isinstance(node, ast.Set | ast.SetComp):
        return True
    if isinstance(node, ast.Call):
        if isinstance(node.func, ast.Attribute):
            return node.func.attr in _SET_METHODS and is_set(module, node.func.value, depth)
        return usage.builtin(module, node) in ("set", "frozenset")
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr | ast.BitAnd | ast.Sub | ast.BitXor):
        return is_set(module, node.left, depth)
    if isinstance(node, Dotted) and depth < 2:
        # A variable may be a set only at times, as in `words = list(words)`. The stand-in passes other values on.
        return any(is_set(module, value, depth + 1) for value in module.names.values(node)[: usage.MOST_VALUES])
    return False


def changes(module: Module) -> Iterator[Edit]:
    names = module.names
    if not any([usage.calls_named(module, "set", "frozenset"), names.nodes(ast.Set), names.nodes(ast.SetComp)]):
        return
    calls = usage.builtin_calls(module, "list", "tuple", "enumerate", "zip", "map")
    ordered = [argument for call in calls if not _ignores_order(module, call) for argument in call.args]
    ordered += [loop.iter for loop in names.nodes(ast.For)]
    ordered += [loop.iter for loop in names.nodes(ast.comprehension) if not _ignores_order(module, names.parent[loop])]
    for node in ordered:
        if is_set(module, node):
            yield from writing.wrap(module, node, "stable_order")


def _ignores_order(module: Module, node: ast.AST) -> bool:
    consumer = usage.builtin(module, module.names.parent[node])
    return isinstance(node, ast.SetComp) or consumer in ("sorted", "len", "set", "sum", "min", "max", "any", "all")
