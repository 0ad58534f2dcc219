"""Which code is to be converted, and how sure its version is."""

import ast
import re

from tfload.migrate.analysis import fallbacks
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Import
from tfload.migrate.analysis.usage import once_per_module

RULE = "python2"
_VERSION_TEST = re.compile(r"version|\b_?(?:is_?)?PY(?:THON)?_?[23]|__package__", re.IGNORECASE)


def is_python2(module: Module) -> bool:
    return module.dialect.python == "2" or module.has_python2_syntax


def is_surely_python2(module: Module) -> bool:
    """Whether Python 2 is proven. If not, only division and what is harmless in Python 3 are rewritten."""
    return module.has_python2_syntax or (is_python2(module) and "python" not in module.dialect.doubts)


@once_per_module
def futures(module: Module) -> set[str]:
    return {item.alias.name for item in module.names.imported if item.target.startswith("__future__.")}


def is_open(module: Module, node: ast.expr | ast.stmt) -> bool:
    return not module.silenced(node, RULE) and runs_on_python3(module, node)


@once_per_module
def _imports_behind(module: Module) -> dict[ast.AST, list[ast.stmt]]:
    """For each use of an import that is in a block, the statements."""
    return {
        reference.node: [item.statement for item in reference.imports]
        for reference in module.references
        if reference.imports and reference.imports[0].statement.col_offset
    }


def runs_on_python3(module: Module, node: ast.AST) -> bool:
    """Whether Python 3 runs the node as it stands: no test of the version, and no `try`, steers round it."""
    if fallbacks.is_under_test(module, node, _VERSION_TEST):
        return False
    for statement in fallbacks.try_statements(module, node):
        if len(statement.body) <= 2 and fallbacks.catches_missing_name(module, statement, is_import=False):
            return False
        if isinstance(node, Import) and fallbacks.catches_missing_name(module, statement, is_import=True):
            return False
    return all(runs_on_python3(module, statement) for statement in _imports_behind(module).get(node, ()))
