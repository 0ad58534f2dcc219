"""Statements that Python 3 parses, and that meant something else: `print`, `input`, and the `#!` line."""

import ast
import re
from collections.abc import Iterator

from tfload.migrate.analysis import usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import dotted
from tfload.migrate.editing import writing
from tfload.migrate.python2 import guards
from tfload.migrate.text.source import Edit

SHEBANG = re.compile(r"#!.*\bpython([23](?:\.\d+)*)")


def print_statements(module: Module) -> Iterator[ast.Expr]:
    """The statements such as `print ("%d") % count`, which Python 3 takes for an operation on print's result."""
    if "print_function" in guards.futures(module):
        return
    for call in usage.calls_named(module, "print"):
        parent = module.names.parent[call]
        if not isinstance(parent, ast.BinOp | ast.Attribute) or not usage.builtin(module, call):
            continue
        statement = module.names.statement(call)
        is_first = usage.position(statement) == usage.position(call)
        if isinstance(statement, ast.Expr) and is_first and guards.is_open(module, call):
            yield statement


def changes(module: Module) -> Iterator[Edit]:
    source = module.source
    shebang = SHEBANG.match(source.text)
    if shebang and shebang[1].startswith("2"):
        yield Edit(*shebang.span(1), "3")
    for statement in print_statements(module):
        start, stop = source.span(statement)
        opening = source.text.index("(", start)
        yield Edit(start, opening, "")
        yield from source.wrap((start, stop), "print(", ")")
    for call, method in module.method_calls("setdefaultencoding"):
        parent = module.names.parent[call]
        if dotted(method.value) == ["sys"] and isinstance(parent, ast.Expr) and guards.is_open(module, call):
            yield source.remove(parent)
    if not guards.is_surely_python2(module):
        return
    for statement in module.names.nodes(ast.Expr):
        if getattr(statement.value, "id", "") == "print" and "print_function" not in guards.futures(module):
            yield source.replace(statement, "print()")
    for call in usage.builtin_calls(module, "input"):
        is_converted = usage.builtin(module, module.names.parent[call]) in ("eval", "int", "float", "str")
        is_dropped = isinstance(module.names.parent[call], ast.Expr)
        if not is_converted and not is_dropped and guards.is_open(module, call):
            yield from writing.wrap(module, call, "builtins.eval")
