"""Make Python 2's syntax valid in Python 3, by edits at the few tokens that differ."""

import ast
import contextlib
import re

from tfload.migrate.python2.syntax import expressions, indents, parameters, statements
from tfload.migrate.python2.syntax.code import Code
from tfload.migrate.text.source import parse

# Python 3 parses this, and then fails.
_REDIRECTION = re.compile(r"print[ \t]*>>")


def as_python3(text: str) -> tuple[str, ast.Module, bool]:
    """Return valid text, its tree, and whether it was Python 2. Raise SyntaxError if it is valid in neither."""
    try:
        tree = parse(text)
        if not _redirects_print(text):
            return text, tree, False
        fault = SyntaxError("print >> is Python 2, and the rest is not")
    except SyntaxError as error:
        fault = error
    code = Code(indents.with_clear_indents(text))
    converted = code.edited([*expressions.edits(code), *parameters.edits(code), *statements.edits(code)])
    with contextlib.suppress(SyntaxError):
        return converted, parse(converted), True
    code = Code(converted)
    converted = code.edited([*expressions.bare_tuples(code), *expressions.keywords_as_names(code)])
    with contextlib.suppress(SyntaxError):
        return converted, parse(converted), True
    raise fault


def _redirects_print(text: str) -> bool:
    if not _REDIRECTION.search(text) or "print_function" in text:
        return False
    code = Code(text)
    return any(code.starts_statement(match.start()) for match in _REDIRECTION.finditer(code.masked))
