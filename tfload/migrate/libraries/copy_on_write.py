"""Since pandas 3, a column or an array that is taken from a frame can no longer change the frame."""

import ast
from collections.abc import Iterator

from tfload.migrate.analysis import usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Dotted
from tfload.migrate.editing import writing
from tfload.migrate.libraries import RULE
from tfload.migrate.text.lists import Arguments, constant
from tfload.migrate.text.source import Edit, Note

_IN_PLACE = ("fillna", "replace", "clip", "where", "mask", "interpolate", "ffill", "bfill")
_INDEXERS = ("loc", "iloc", "ix", "at", "iat")
_READ_ONLY = "pandas gives a read-only array here. Copy it, change the copy, and assign that to the frame."


def changes(module: Module) -> Iterator[Edit | Note]:
    if usage.program_imports(module, "pandas"):
        yield from _cell_assignments(module)
    if not any(item.value.partition(".")[0] == "pandas" for item in module.names.imported):
        return
    yield from _arrays(module)
    yield from _in_place_calls(module)
    yield from _chained_assignments(module)


def _cell_assignments(module: Module) -> Iterator[Edit]:
    """`frame.loc[rows, "a"] = 0`, which no longer changes the column's type to fit."""
    for indexer in ("loc", "iloc", "at", "iat"):
        for attribute in usage.attribute_reads(module, indexer):
            target, frame = module.names.parent[attribute], attribute.value
            is_assigned = isinstance(target, ast.Subscript) and isinstance(target.ctx, ast.Store)
            is_whole = not _is_column(frame) and usage.last_name(frame) != "columns"
            if is_assigned and is_whole:
                yield from writing.wrap(module, frame, "columns")


def _arrays(module: Module) -> Iterator[Edit | Note]:
    for attribute in usage.attribute_reads(module, "values"):
        view: ast.expr = attribute
        while isinstance(parent := module.names.parent[view], ast.Subscript) and parent.value is view:
            view = parent
        is_shuffled = module.target(getattr(parent, "func", view)).endswith("random.shuffle")
        if is_shuffled or isinstance(getattr(view, "ctx", None), ast.Store):
            yield module.source.note(attribute, RULE, _READ_ONLY)
        elif _may_be_changed(module, view):
            # With its subscripts, so that only those rows are copied.
            yield from writing.wrap(module, view, "writable")


def _may_be_changed(module: Module, array: ast.expr) -> bool:
    parent = module.names.parent[array]
    is_kept = isinstance(parent, ast.Assign | ast.Return | ast.Tuple)
    return is_kept or usage.attribute_of(module, array) in ("reshape", "T")


def _in_place_calls(module: Module) -> Iterator[Edit]:
    """`frame["a"].fillna(0, inplace=True)` becomes an assignment to the column."""
    for call, method in module.method_calls(*_IN_PLACE):
        arguments, column = Arguments(module.source, call), method.value
        in_place = arguments.keywords.get("inplace")
        is_statement = isinstance(module.names.parent[call], ast.Expr)
        is_repeatable = _is_column(column) and not any(isinstance(part, ast.Call) for part in ast.walk(column))
        if in_place and constant(in_place) is True and is_statement and is_repeatable:
            yield from arguments.remove(in_place)
            yield from module.source.wrap(module.source.span(call), f"{module.source.text_of(column)} = ", "")


def _is_column(node: ast.expr) -> bool:
    if isinstance(node, ast.Attribute):
        return node.attr not in _INDEXERS and getattr(node.value, "id", "") != "self"
    if not isinstance(node, ast.Subscript) or getattr(node.value, "attr", "") in _INDEXERS:
        return False
    return isinstance(node.slice, ast.Name) or isinstance(constant(node.slice), str)


def _chained_assignments(module: Module) -> Iterator[Edit]:
    """`frame["a"][rows] = 0`, also by way of `.loc` and its kin."""
    for target in module.names.nodes(ast.Subscript):
        column = target.value
        if isinstance(column, ast.Attribute) and column.attr in _INDEXERS:
            column = column.value
        if not isinstance(target.ctx, ast.Store) or not isinstance(column, ast.Attribute | ast.Subscript):
            continue
        if _is_column(column) and _may_be_a_frame(module, column, target):
            yield from writing.wrap(module, column.value, "columns")


def _may_be_a_frame(module: Module, column: ast.Attribute | ast.Subscript, target: ast.Subscript) -> bool:
    frame = column.value
    if not isinstance(frame, Dotted) or module.target(frame):
        return False
    bindings = module.names.values(frame)[: usage.MOST_VALUES]
    makers = [module.target(bound.func) for bound in bindings if isinstance(bound, ast.Call)]
    if any(maker.startswith("pandas.") for maker in makers) or column is not target.value:
        return True
    if any(isinstance(bound, ast.Dict | ast.DictComp | ast.List | ast.ListComp) for bound in bindings):
        return False
    is_named = isinstance(column, ast.Subscript) and isinstance(constant(column.slice), str)
    return is_named or isinstance(target.slice, ast.Compare | ast.Call)
