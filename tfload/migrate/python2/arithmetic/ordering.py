"""None was less than any other value, as in `best = None` before `if score > best`."""

import ast
from collections.abc import Iterator

from tfload.migrate.analysis import usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Dotted, dotted, is_none
from tfload.migrate.editing import writing
from tfload.migrate.python2 import guards
from tfload.migrate.text.lists import Arguments
from tfload.migrate.text.source import Edit

_ORDERS = ast.Lt | ast.LtE | ast.Gt | ast.GtE


def changes(module: Module) -> Iterator[Edit]:
    for test in module.names.nodes(ast.Compare):
        if all(isinstance(operator, _ORDERS) for operator in test.ops):
            for side in (test.left, *test.comparators):
                if _may_be_none(module, side) and guards.is_open(module, side):
                    yield from writing.wrap(module, side, "none_first")
    for call in usage.builtin_calls(module, "max", "min"):
        has_none = len(call.args) > 1 and any(_may_be_none(module, node) for node in call.args)
        if has_none and not call.keywords and guards.is_open(module, call):
            yield Arguments(module.source, call).append(f"key={writing.spell(module, 'none_first', call)}")


def _may_be_none(module: Module, node: ast.expr) -> bool:
    if not isinstance(node, Dotted):
        return is_none(node)
    if not any(map(is_none, module.names.values(node)[: usage.MOST_VALUES])):
        return False
    return (module.names.enclosing(node), module.source.text_of(node)) not in _tested(module)


@usage.once_per_module
def _tested(module: Module) -> set[tuple[ast.AST | None, str]]:
    """The variables that each function tests for None, or for truth."""
    names = module.names
    nodes = [test.left for test in names.nodes(ast.Compare) if is_none(test.comparators[0])]
    nodes += [node.operand for node in names.nodes(ast.UnaryOp) if isinstance(node.op, ast.Not)]
    nodes += [value for node in names.nodes(ast.BoolOp) for value in node.values]
    nodes += [node.test for node in names.nodes(ast.If)]
    return {(names.enclosing(node), module.source.text_of(node)) for node in nodes if dotted(node)}
