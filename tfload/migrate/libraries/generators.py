"""Until Python 3.7, a StopIteration inside a generator ended it. Now it is a RuntimeError."""

import ast
import re
import sys
from collections.abc import Iterator

from tfload.migrate.analysis import usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Dotted, Function, dotted
from tfload.migrate.libraries import RULE
from tfload.migrate.python2 import guards
from tfload.migrate.text.source import Edit, Note

_CATCHING = re.compile(r"\b(?:StopIteration|Exception|BaseException)\b")
_MOST_VALUES = 10


def changes(module: Module) -> Iterator[Edit | Note]:
    if not module.names.generators:
        return
    for raising in module.names.nodes(ast.Raise):
        is_stop = dotted(getattr(raising.exc, "func", raising.exc)) == ["StopIteration"]
        if is_stop and _leaves_a_generator(module, raising):
            yield Edit(*module.source.span(raising), "return")
    statements: dict[ast.stmt, None] = {}
    for call in usage.calls_named(module, "next"):
        iterator = _advanced(module, call)
        if iterator and _leaves_a_generator(module, call) and not _is_endless(module, iterator):
            statements[module.names.statement(call)] = None
    for statement in statements:
        yield from _return_at_the_end(module, statement)


def _advanced(module: Module, call: ast.Call) -> ast.expr | None:
    """The iterator, if the call raises at its end."""
    if isinstance(call.func, ast.Attribute):
        return call.func.value if not call.args and guards.is_python2(module) else None
    return call.args[0] if len(call.args) == 1 and usage.builtin(module, call) else None


def _leaves_a_generator(module: Module, node: ast.expr | ast.stmt) -> bool:
    """Whether a StopIteration from here reaches the top of a generator function."""
    inner: ast.AST = node
    for outer in module.names.ancestors(node):
        if isinstance(outer, Function | ast.Lambda | ast.GeneratorExp | ast.ClassDef):
            return outer in module.names.generators and not module.silenced(node, RULE)
        if isinstance(outer, ast.Try) and inner in outer.body:
            types = [handler.type for handler in outer.handlers]
            if any(caught is None or _CATCHING.search(module.source.text_of(caught)) for caught in types):
                return False
        inner = outer
    return False


def _is_endless(module: Module, node: ast.expr) -> bool:
    values = module.names.values(node) if isinstance(node, Dotted) else [node]
    return 0 < len(values) < _MOST_VALUES and all(_makes_endless(module, value) for value in values)


def _makes_endless(module: Module, node: object) -> bool:
    if not isinstance(node, ast.Call):
        return False
    name = usage.last_name(node)
    return name.startswith("flow") or name in ("cycle", "count") or name in _endless_functions(module)


@usage.once_per_module
def _endless_functions(module: Module) -> set[str]:
    """The generators that end in `while True`, with no way out."""
    names = module.names
    exits: list[ast.AST] = [*names.nodes(ast.Return), *names.nodes(ast.Break), *names.nodes(ast.Raise)]
    ending = {names.enclosing(node) for node in [*exits, *usage.calls_named(module, "next")]}
    loops = {function.name: function.body[-1] for function in module.names.generators - ending if function}
    return {name for name, loop in loops.items() if isinstance(loop, ast.While) and isinstance(loop.test, ast.Constant)}


def _return_at_the_end(module: Module, statement: ast.stmt) -> Iterator[Edit | Note]:
    source = module.source
    if hasattr(statement, "body") or not source.is_alone(statement):
        message = "If next() finds nothing here, the generator no longer ends quietly. Catch StopIteration, and return."
        yield source.note(statement, RULE, message)
        return
    indent, start = source.indent(statement), source.span(statement)[0]
    step = "\t" if "\t" in indent else "    "
    handler = source.add_after(statement, "except StopIteration:", f"{step}return")
    # The ranks put these outside the statement's own edits, and before lines that other rules add after it.
    yield Edit(start, start, f"try:{source.newline}{indent}{step}", (-2,))
    yield Edit(handler.start, handler.stop, handler.text, (-1, sys.maxsize))
