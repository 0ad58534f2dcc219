"""Methods and attributes that pandas and h5py have removed."""

import ast
from collections.abc import Iterator

from tfload.migrate.analysis import usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.editing import writing
from tfload.migrate.libraries import RULE
from tfload.migrate.text.lists import Arguments, constant
from tfload.migrate.text.source import Edit

_FILLS = {"ffill": "ffill", "pad": "ffill", "bfill": "bfill", "backfill": "bfill"}


def changes(module: Module) -> Iterator[Edit]:
    if usage.program_imports(module, "pandas"):
        yield from _pandas(module)
    if usage.program_imports(module, "h5py"):
        yield from _h5py(module)


def _attributes(module: Module, name: str) -> Iterator[ast.Attribute]:
    """Also those inside a dotted name."""
    if f".{name}" not in module.source.text:
        return
    seen = set()
    for outermost in module.names.nodes(ast.Attribute):
        node: ast.expr = outermost
        while isinstance(node, ast.Attribute) and node not in seen:
            seen.add(node)
            if node.attr == name and isinstance(node.ctx, ast.Load) and not module.silenced(node, RULE):
                yield node
            node = node.value


def _pandas(module: Module) -> Iterator[Edit]:
    source, own = module.source, usage.defined_methods(module)
    for call, method in module.method_calls("as_matrix", "get_values", "applymap", "append", "drop", "fillna"):
        is_list = method.attr == "append" and isinstance(
            module.names.parent[call], ast.Expr | ast.ListComp | ast.Lambda
        )
        if is_list or method.attr in own or module.target(method) or module.silenced(call, RULE):
            continue
        arguments = Arguments(source, call)
        if method.attr == "append":
            yield from writing.as_function(module, call, "append_rows")
        elif method.attr == "applymap":
            yield source.rename(method, "map")
        elif method.attr == "drop":
            if len(call.args) == 2 and constant(call.args[1]) in (0, 1):
                yield arguments.name(call.args[1], "axis")
        elif method.attr == "fillna":
            fill = arguments.keywords.get("method")
            if fill and constant(fill) in _FILLS:
                yield source.rename(method, _FILLS[str(constant(fill))])
                yield from arguments.remove(fill)
        elif "Rotation" not in source.text:
            yield from _to_numpy(module, method, call, arguments)
    for attribute in _attributes(module, "ix"):
        is_indexed = isinstance(module.names.parent[attribute], ast.Subscript)
        if is_indexed and getattr(attribute.value, "id", "") != "self":
            span = source.span(attribute)
            yield from source.wrap(span, f"{writing.spell(module, 'ix', attribute)}(", "")
            yield Edit(writing.after(module, attribute.value)[1], span[1], ")")


def _to_numpy(module: Module, method: ast.Attribute, call: ast.Call, arguments: Arguments) -> Iterator[Edit]:
    """A copy, since a view cannot be written to any more."""
    columns = arguments.get("columns", 0)
    if columns is None:
        yield module.source.rename(method, "to_numpy")
        yield arguments.append("copy=True")
    else:
        yield module.source.rename(method, "reindex")
        yield arguments.name(columns, "columns")
        yield from module.source.wrap(module.source.span(call), "", ".to_numpy(copy=True)")


def _h5py(module: Module) -> Iterator[Edit]:
    for call in usage.calls_to(module, "h5py.File"):
        arguments = Arguments(module.source, call)
        is_written = any(_is_written(module, use) for use in usage.uses(module, call))
        if is_written and not arguments.is_unpacked and arguments.get("mode", 1) is None:
            yield arguments.append('mode="a"')
    files = {use for call in usage.calls_to(module, "h5py.File") for use in usage.uses(module, call)}
    for attribute in _attributes(module, "value"):
        if _is_in_file(module, attribute.value, files, 0):
            yield Edit(writing.after(module, attribute.value)[1], module.source.span(attribute)[1], "[()]")


def _is_written(module: Module, use: ast.expr) -> bool:
    is_stored = isinstance(getattr(module.names.parent[use], "ctx", None), ast.Store)
    return is_stored or usage.attribute_of(module, use).startswith(("create_", "require_"))


def _is_in_file(module: Module, node: object, files: set[ast.expr], depth: int) -> bool:
    if isinstance(node, ast.Subscript):
        return isinstance(constant(node.slice), str) or _is_in_file(module, node.value, files, depth)
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "get":
        return _is_in_file(module, node.func.value, files, depth)
    if node in files or module.target(getattr(node, "func", module.source.tree)) == "h5py.File":
        return True
    values = module.names.values(node) if isinstance(node, ast.Name | ast.Attribute) and depth < 3 else []
    return any(_is_in_file(module, value, files, depth + 1) for value in values[:10])
