"""What h5py 3 has changed: the default mode, `value`, and which strings are bytes."""

import ast
from collections.abc import Iterator

from tfload.migrate.analysis import usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Dotted
from tfload.migrate.editing import writing
from tfload.migrate.libraries import RULE
from tfload.migrate.python2 import guards
from tfload.migrate.text.lists import Arguments, constant
from tfload.migrate.text.source import Edit

_MOST_DEPTH = 3
_MOST_VALUES = 10


def changes(module: Module) -> Iterator[Edit]:
    if not usage.program_imports(module, "h5py"):
        return
    files: set[ast.expr] = set()
    for call in usage.calls_to(module, "h5py.File"):
        arguments, uses = Arguments(module.source, call), list(usage.uses(module, call))
        files.update(uses)
        is_written = any(_is_written(module, use) for use in uses)
        if is_written and not arguments.is_unpacked and arguments.get("mode", 1) is None:
            yield arguments.append('mode="a"')
        if guards.is_surely_python2(module) and not module.silenced(call, RULE):
            yield writing.call_instead(module, call, "HDF5File")
    for attribute in usage.attribute_reads(module, "value"):
        if _is_in_file(module, attribute.value, files):
            yield Edit(writing.after(module, attribute.value)[1], module.source.span(attribute)[1], "[()]")
    if not guards.is_surely_python2(module):  # There, every `decode` takes text already.
        for call, method in module.method_calls("decode"):
            if _is_from_attrs(module, method.value):
                yield from writing.as_function(module, call, "decode")


def _is_written(module: Module, use: ast.expr) -> bool:
    is_stored = isinstance(getattr(module.names.parent[use], "ctx", None), ast.Store)
    return is_stored or usage.attribute_of(module, use).startswith(("create_", "require_"))


def _is_in_file(module: Module, node: object, files: set[ast.expr], depth: int = 0) -> bool:
    if isinstance(node, ast.Subscript):
        return isinstance(constant(node.slice), str) or _is_in_file(module, node.value, files, depth)
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "get":
        return _is_in_file(module, node.func.value, files, depth)
    if node in files or module.target(getattr(node, "func", module.source.tree)) == "h5py.File":
        return True
    if not isinstance(node, Dotted) or depth >= _MOST_DEPTH:
        return False
    return any(_is_in_file(module, bound, files, depth + 1) for bound in module.names.values(node)[:_MOST_VALUES])


def _is_attrs(node: ast.AST) -> bool:
    return getattr(node, "attr", "") == "attrs"


def _is_from_attrs(module: Module, node: ast.expr) -> bool:
    """Whether it is an HDF5 attribute, or the variable of a comprehension over one."""
    if any(map(_is_attrs, ast.walk(node))):
        return True
    loops = (loop for outer in module.names.ancestors(node) for loop in getattr(outer, "generators", ()))
    return any(_is_attrs(part) for loop in loops for part in ast.walk(loop.iter))
