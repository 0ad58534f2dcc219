"""Which code is to be converted, and how sure its version is."""

import ast
import re

from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.usage import once_per_module

RULE = "python2"
_VERSION_TEST = re.compile(r"version|\b_?(?:is_?)?PY(?:THON)?_?[23]|__package__", re.IGNORECASE)


def is_python2(module: Module) -> bool:
    return module.dialect.python == "2" or module.has_python2_syntax


def is_surely_python2(module: Module) -> bool:
    """Without this, only what would also leave a Python 3 program working is rewritten, and division."""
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
    """False where the code itself looks out for the version, by a test or by catching the failure."""
    for outer in module.names.ancestors(node):
        if isinstance(outer, ast.If | ast.IfExp) and _VERSION_TEST.search(module.source.text_of(outer.test)):
            return False
        if isinstance(outer, ast.Try) and _catches(module, outer, node):
            return False
    return all(runs_on_python3(module, statement) for statement in _imports_behind(module).get(node, ()))


def _catches(module: Module, block: ast.Try, node: ast.AST) -> bool:
    caught = " ".join(module.source.text_of(handler.type) if handler.type else "any" for handler in block.handlers)
    if len(block.body) <= 2 and re.search("NameError|AttributeError", caught):
        return True
    return isinstance(node, ast.Import | ast.ImportFrom) and bool(
        re.search("any|Exception|ImportError|NotFound", caught)
    )
