"""Find code that looks out for the version itself, by a test or by catching the failure."""

import ast
import re
from collections.abc import Iterator

from tfload.migrate.analysis.module import Module

_IMPORT_ERRORS = re.compile("Exception|ImportError|NotFound")
_NAME_ERRORS = re.compile("NameError|AttributeError")


def is_under_test(module: Module, node: ast.AST, pattern: re.Pattern[str]) -> bool:
    """Whether the node is in an `if` whose condition matches the pattern."""
    tests = (outer.test for outer in module.names.ancestors(node) if isinstance(outer, ast.If | ast.IfExp))
    return any(pattern.search(module.source.text_of(test)) for test in tests)


def try_statements(module: Module, node: ast.AST) -> Iterator[ast.Try]:
    """The `try` statements that hold the node, from the innermost."""
    return (outer for outer in module.names.ancestors(node) if isinstance(outer, ast.Try))


def catches_missing_name(module: Module, statement: ast.Try, is_import: bool) -> bool:
    """Whether the statement catches what a missing module raises, or else what a missing name does."""
    errors = _IMPORT_ERRORS if is_import else _NAME_ERRORS
    types = (module.source.text_of(handler.type) if handler.type else "Exception" for handler in statement.handlers)
    return any(map(errors.search, types))
