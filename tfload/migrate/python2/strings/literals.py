"""A literal without `u` held UTF-8 bytes, so a character outside ASCII counted as several."""

import ast
import itertools
import re
from collections.abc import Iterator

from tfload.migrate.analysis import usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.python2 import guards
from tfload.migrate.text.source import Level, Note

_BYTES = (
    "Python 2 saw each character of this literal as its UTF-8 bytes, so lengths, items and matches differ now. "
    "If bytes were meant, call .encode() on it and on the text that it meets."
)
# Outside a class and without a quantifier, a character matches the same text as its bytes did.
_BY_BYTE = re.compile(r"\[[^\]]*[^\x00-\x7f]|[^\x00-\x7f][*+?{]")
_MOST_USES = 20


def notes(module: Module) -> Iterator[Note]:
    if module.source.text.isascii() or "unicode_literals" in guards.futures(module):
        return
    for literal in module.names.nodes(ast.Constant):
        if not isinstance(literal.value, str) or literal.value.isascii() or literal.kind == "u":
            continue
        uses = itertools.islice(usage.uses(module, literal), _MOST_USES)
        if any(_shows_bytes(module, use, literal.value) for use in uses) and guards.is_open(module, literal):
            yield module.source.note(literal, guards.RULE, _BYTES, Level.RESULTS)


def _shows_bytes(module: Module, use: ast.expr, text: str) -> bool:
    parent, call = module.names.parent[use], usage.receiving_call(module, use)
    if call and module.target(call.func).startswith("re."):
        return call.args[:1] == [use] and bool(_BY_BYTE.search(text))
    if usage.builtin(module, call) == "len":
        # `text[len(prefix):]` cuts at the same place.
        return not any(isinstance(outer, ast.Slice) for outer in module.names.ancestors(use))
    if isinstance(parent, ast.For | ast.comprehension):
        return parent.iter is use
    if isinstance(parent, ast.Subscript):
        return parent.value is use
    return usage.builtin(module, call) in ("list", "set", "tuple", "sorted", "enumerate", "zip")
