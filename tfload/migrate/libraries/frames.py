"""Methods and attributes that pandas has removed."""

import ast
from collections.abc import Iterator

from tfload.migrate.analysis import usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.editing import writing
from tfload.migrate.libraries import RULE
from tfload.migrate.text.lists import Arguments, constant, has_keyword, is_unpacked
from tfload.migrate.text.source import Edit

_FILLS = {"ffill": "ffill", "pad": "ffill", "bfill": "bfill", "backfill": "bfill"}


def changes(module: Module) -> Iterator[Edit]:
    if not usage.program_imports(module, "pandas"):
        return
    source, own = module.source, usage.defined_methods(module)
    for call, method in module.method_calls("as_matrix", "get_values", "applymap", "append", "drop", "fillna"):
        is_unused = isinstance(module.names.parent[call], ast.Expr | ast.ListComp | ast.Lambda)
        is_list = method.attr == "append" and is_unused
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
    for attribute in usage.attribute_reads(module, "ix"):
        if isinstance(module.names.parent[attribute], ast.Subscript):
            yield from writing.attribute_as_function(module, attribute, "ix")
    for call, _ in module.method_calls("any", "all"):
        if len(call.args) == 1 and constant(call.args[0]) in (0, 1) and not module.target(call.func):
            yield Arguments(source, call).name(call.args[0], "axis")
    for call, method in module.method_calls("sort_index"):
        if has_keyword(call, "by"):
            yield source.rename(method, "sort_values")
    for call in usage.calls_to(module, "pandas.get_dummies"):
        if not has_keyword(call, "dtype") and not is_unpacked(call):
            yield Arguments(source, call).append('dtype="uint8"')
    for call in usage.calls_to(module, "pandas.read_csv", "pandas.read_table"):
        yield from _read_options(module, call)


def _read_options(module: Module, call: ast.Call) -> Iterator[Edit]:
    arguments = Arguments(module.source, call)
    errors, squeeze = arguments.keywords.get("error_bad_lines"), arguments.keywords.get("squeeze")
    if errors and constant(errors) is not ...:
        yield module.source.replace(errors, 'on_bad_lines="error"' if constant(errors) else 'on_bad_lines="warn"')
    if squeeze and constant(squeeze) is True:
        yield from arguments.remove(squeeze)
        yield from module.source.wrap(module.source.span(call), "", '.squeeze("columns")')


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
