"""Binary data, which was a `str`: it was joined to literals, and its items were characters."""

import ast
import re
from collections.abc import Iterator

from tfload.migrate.analysis import usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.editing import writing
from tfload.migrate.python2 import guards
from tfload.migrate.text.lists import constant
from tfload.migrate.text.source import Edit

_METHODS = ("tostring", "tobytes", "SerializeToString")
_ONE_LITERAL = re.compile(r"""r?(?:'[^'\n]*'|"[^"\n]*")""")
_MOST_VALUES = 10


def changes(module: Module) -> Iterator[Edit]:
    has_packing = bool(usage.calls_named(module, "pack", *_METHODS))
    for operand in dict.fromkeys(_joined_to_bytes(module) if has_packing else ()):
        if not _is_bytes(module, operand) and guards.is_open(module, operand):
            yield from _as_bytes(module, operand)
    if has_packing or module.method_calls("read", "recv"):
        for call in usage.builtin_calls(module, "ord"):
            is_whole = any(isinstance(node, ast.Constant | ast.Call) for node in call.args)
            if not is_whole and guards.is_open(module, call):
                yield writing.call_instead(module, call, "ord")
        for call in usage.builtin_calls(module, "map"):
            function = call.args[0] if call.args else None
            if isinstance(function, ast.Name) and function.id == "ord" and guards.is_open(module, call):
                yield module.source.replace(function, writing.spell(module, "ord", call))


def _joined_to_bytes(module: Module) -> Iterator[ast.expr]:
    for node in module.names.nodes(ast.BinOp):
        if isinstance(node.op, ast.Add) and _is_bytes(module, node):
            yield from (node.left, node.right)
    for statement in module.names.nodes(ast.AugAssign):
        if isinstance(statement.op, ast.Add) and isinstance(statement.target, ast.Name):
            uses = usage.reads(module).get(statement.target.id, [])[:_MOST_VALUES]
            scope = module.names.enclosing(statement)
            read = next((use for use in uses if module.names.enclosing(use) is scope), None)
            values = module.names.values(read)[:_MOST_VALUES] if read else []
            if _is_bytes(module, statement.value) or any(_is_bytes(module, value) for value in values):
                yield statement.value
                yield from (value for value in values if isinstance(value, ast.Constant))
    for call, method in module.method_calls("join"):
        items = [getattr(node, "elts", None) or [getattr(node, "elt", None)] for node in call.args[:1]]
        if isinstance(method.value, ast.Constant) and items and all(_is_bytes(module, item) for item in items[0]):
            yield method.value


def _is_bytes(module: Module, node: object, depth: int = 0) -> bool:
    if isinstance(node, ast.BinOp):
        return isinstance(node.op, ast.Add) and any(_is_bytes(module, side, depth) for side in (node.right, node.left))
    if isinstance(node, ast.Name) and depth < 2:
        values = module.names.values(node)
        return 0 < len(values) < _MOST_VALUES and all(_is_bytes(module, value, depth + 1) for value in values)
    if not isinstance(node, ast.Call):
        return False
    return module.target(node.func) == "struct.pack" or (usage.last_name(node) in _METHODS and not node.args)


def _as_bytes(module: Module, node: ast.expr) -> Iterator[Edit]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult) and isinstance(node.left, ast.Constant):
        node = node.left
    text, start = module.source.text_of(node), module.source.span(node)[0]
    is_literal = isinstance(constant(node), str) and text.isascii() and _ONE_LITERAL.fullmatch(text)
    if is_literal and not module.source.text[start - 1].isalnum():
        yield Edit(start, start, "b", (2,))
    elif not isinstance(constant(node), bytes | int | None) and usage.last_name(node) != "as_bytes":
        yield from writing.wrap(module, node, "as_bytes")
