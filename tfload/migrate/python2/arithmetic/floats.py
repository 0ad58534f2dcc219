"""`math.ceil` and `math.floor` gave floats, a float's text had 12 digits, and `%x` took one."""

import ast
import string
from collections.abc import Iterator

from tfload.migrate.analysis import usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.editing import writing
from tfload.migrate.python2 import guards
from tfload.migrate.python2.arithmetic import numbers
from tfload.migrate.text.lists import constant
from tfload.migrate.text.source import Edit

_SHOWING = ("print", "debug", "info", "warn", "warning", "error")


def changes(module: Module) -> Iterator[Edit]:
    for call in usage.calls_to(module, "math.ceil", "math.floor"):
        uses = list(numbers.destinations(module, call))
        if not (uses and all(_takes_an_integer(module, use) for use in uses)) and guards.is_open(module, call):
            yield from writing.wrap(module, call, "builtins.float")
    for node in usage.percent_values(module, "xXo"):
        if numbers.kind(module, node) != "int" and guards.is_open(module, node):
            yield from writing.wrap(module, node, "builtins.int")
    for node in _made_text(module):
        if _is_computed_float(module, node) and not _is_only_shown(module, node) and guards.is_open(module, node):
            yield from writing.wrap(module, node, "float_text")


def _takes_an_integer(module: Module, use: ast.expr) -> bool:
    """Whether an integer does as well here. A `/` on the way stays true division if the source shows the float."""
    parent = module.names.parent[use]
    if isinstance(use, ast.BinOp) and numbers.kind(module, use) != "float":
        return False
    if isinstance(use, ast.BinOp) and isinstance(use.op, ast.Div):
        return True
    if isinstance(parent, ast.Return):
        return getattr(module.names.enclosing(use), "name", "") == "__len__"
    if isinstance(parent, ast.keyword):
        return usage.last_name(module.names.parent[parent]) not in ("dict", "format", *usage.defined_methods(module))
    is_converted = usage.builtin(module, parent) in ("int", "long", "float", "range", "xrange")
    return is_converted or isinstance(parent, ast.Compare | ast.Slice | ast.Subscript) or numbers.is_size(module, use)


def _made_text(module: Module) -> Iterator[ast.expr]:
    """The values that `str`, `%s` and `{}` are applied to."""
    for call in usage.builtin_calls(module, "str"):
        yield from call.args[:1]
    yield from usage.percent_values(module, "s")
    for call, method in module.method_calls("format"):
        template = constant(method.value)
        if isinstance(template, str):
            yield from _plain_fields(template, call)


def _plain_fields(template: str, call: ast.Call) -> Iterator[ast.expr]:
    arguments = {str(place): node for place, node in enumerate(call.args)}
    arguments |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    try:
        fields = [field[1:] for field in string.Formatter().parse(template) if field[1] is not None]
    except ValueError:
        return
    is_plain: dict[str, bool] = {}
    for place, (name, specification, conversion) in enumerate(fields):
        key = name or str(place)
        is_plain[key] = is_plain.get(key, True) and not specification and conversion != "r"
    yield from (node for key, node in arguments.items() if is_plain.get(key))


def _is_computed_float(module: Module, node: ast.expr) -> bool:
    """A short literal reads the same in both versions, and so does a whole number."""
    values = module.names.values(node)[: usage.MOST_VALUES]
    floats = [value for value in values or [node] if numbers.kind(module, value) == "float"]
    if floats and None in values:
        return True
    for value in floats:
        if isinstance(value, ast.Constant):
            if format(value.value, ".12") != repr(value.value):
                return True
        elif not isinstance(value, ast.Call) or usage.last_name(value) not in ("ceil", "floor", "round"):
            return True
    return False


def _is_only_shown(module: Module, node: ast.expr) -> bool:
    statement = module.names.statement(node)
    is_printed = isinstance(statement, ast.Expr) and usage.last_name(statement.value) in _SHOWING
    return is_printed or isinstance(statement, ast.Raise | ast.Assert)
