"""Edits that put a call around a value, or a function in the place of a method."""

import ast
import bisect
import re
from collections.abc import Iterator

from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.usage import once_per_module
from tfload.migrate.text.lists import BLANK, CLOSING_BRACKETS
from tfload.migrate.text.source import Edit, Located, Span

_BLANK = re.compile(BLANK)


@once_per_module
def _spellings(module: Module) -> tuple[list[int], dict[tuple[str, int], str]]:
    return sorted(item.statement.end_lineno or 0 for item in module.names.imported), {}


def spell(module: Module, target: str, at: Located) -> str:
    """A name without a package is one of tfload.legacy. A spelling holds until the next import."""
    if module.silenced(at, module.running_rule):
        return target  # The edit will be dropped, so it must not bring an import.
    lines, known = _spellings(module)
    key = (target, bisect.bisect_left(lines, at.lineno))
    if key not in known:
        known[key] = module.importing.spell(target if "." in target else f"tfload.legacy.{target}", at)
    return known[key]


def wrap(module: Module, node: ast.expr, function: str, more_arguments: str = "") -> Iterator[Edit]:
    start, stop = module.source.span(node)
    space = " " if module.source.text[start - 1 : start].isalnum() else ""
    return module.source.wrap((start, stop), f"{space}{spell(module, function, node)}(", f"{more_arguments})")


def wrap_in_stand_in(module: Module, span: Span, name: str, at: Located) -> Iterator[Edit]:
    """Pass the text in `span` to a function of tfload.legacy."""
    function = module.importing.spell(f"tfload.legacy.{name}", at)
    return module.source.wrap(span, f"{function}(", ")")


def call_instead(module: Module, call: ast.Call, function: str) -> Edit:
    """Call another function with the same arguments."""
    return module.source.replace(call.func, spell(module, function, call))


def after(module: Module, node: ast.expr) -> tuple[int, int]:
    """Where the node ends with its brackets, and where the operator or dot after it is."""
    text = module.source.text
    closed = CLOSING_BRACKETS.match(text, module.source.span(node)[1])
    assert closed is not None
    blank = _BLANK.match(text, closed.end())
    assert blank is not None
    return closed.end(), blank.end()


def as_function(module: Module, call: ast.Call, function: str) -> Iterator[Edit]:
    """`value.method(a)` becomes `function(value, a)`."""
    assert isinstance(call.func, ast.Attribute)
    source = module.source
    _, dot = after(module, call.func.value)
    _, opening = after(module, call.func)
    yield source.prefix((source.span(call)[0], dot + 1), f"{spell(module, function, call)}(")
    comma = "," if source.text[opening + 1] in "\r\n" else ", "
    yield Edit(dot, opening + 1, comma if call.args or call.keywords else "")
    if any(isinstance(first, ast.GeneratorExp) and source.span(first)[0] == opening for first in call.args):
        yield from source.wrap((opening + 1, source.span(call)[1] - 1), "(", ")")


def attribute_as_function(
    module: Module, attribute: ast.Attribute, function: str, whole: ast.expr | None = None
) -> Iterator[Edit]:
    """`value.attribute`, or a `whole` expression that begins with it, becomes `function(value)`."""
    start, stop = module.source.span(whole or attribute)
    _, dot = after(module, attribute.value)
    yield module.source.prefix((start, dot + 1), f"{spell(module, function, attribute)}(")
    yield Edit(dot, stop, ")")
