"""Special methods, `__metaclass__`, and sorting by a function that compares."""

import ast
import re
from collections.abc import Iterator

from tfload.migrate.analysis import usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Function, dotted
from tfload.migrate.editing import writing
from tfload.migrate.python2 import guards
from tfload.migrate.text.lists import Arguments
from tfload.migrate.text.source import Edit, Level, Note

_SPECIAL_METHODS = {
    **{"next": "__next__", "__nonzero__": "__bool__", "__div__": "__truediv__"},
    **{"__rdiv__": "__rtruediv__", "__idiv__": "__itruediv__"},
}
_AFTER_NAME = re.compile(r"class[\s\\]+\w+(\s*\()?")


def changes(module: Module) -> Iterator[Edit | Note]:
    for owner in module.names.nodes(ast.ClassDef):
        yield from _special_methods(module, owner)
    if "__metaclass__" in module.source.text:
        for assignment in module.names.nodes(ast.Assign):
            if dotted(assignment.targets[0]) == ["__metaclass__"] and guards.is_surely_python2(module):
                yield from _metaclass(module, assignment)


def _special_methods(module: Module, owner: ast.ClassDef) -> Iterator[Edit]:
    source = module.source
    methods = {node.name: node for node in owner.body if isinstance(node, Function)}
    assigned = [getattr(node.targets[0], "id", "") for node in owner.body if isinstance(node, ast.Assign)]
    defined = {*methods, *assigned}
    for old, new in _SPECIAL_METHODS.items():
        if old in methods and new not in defined and (old != "next" or len(methods[old].args.args) == 1):
            yield source.add_after(methods[old], f"{new} = {old}")
    # In Python 3, a class that defines equality loses its hash.
    if "__eq__" in methods and "__hash__" not in defined and all(dotted(base) == ["object"] for base in owner.bases):
        yield source.add_after(methods["__eq__"], "__hash__ = object.__hash__")
    is_decorated = any(getattr(decorator, "attr", "") == "comparable" for decorator in owner.decorator_list)
    if "__cmp__" in methods and "__lt__" not in defined and not is_decorated:
        yield source.decorate(owner, writing.spell(module, "comparable", owner))


def _metaclass(module: Module, assignment: ast.Assign) -> Iterator[Edit | Note]:
    source, owner = module.source, module.names.parent[assignment]
    parts = dotted(assignment.value)
    if parts == ["type"] or getattr(owner, "keywords", None):
        return
    if (
        not isinstance(owner, ast.ClassDef)
        or not parts
        or any(getattr(node, "name", "") == parts[0] for node in owner.body)
    ):
        message = "Python 3 ignores __metaclass__. Write metaclass=... after the class's bases."
        yield source.note(assignment, guards.RULE, message, Level.RESULTS)
        return
    keyword = f"metaclass={'.'.join(parts)}"
    header = _AFTER_NAME.match(source.text, source.span(owner)[0])
    assert header is not None
    if owner.bases:
        stop = source.span(owner.bases[-1])[1]
        yield Edit(stop, stop, f", {keyword}")
    else:
        yield Edit(header.end(), header.end(), keyword if header[1] else f"({keyword})")
    yield source.remove(assignment)


def comparisons(module: Module) -> Iterator[tuple[ast.Call, ast.expr | ast.keyword]]:
    """Each sort that is given a function of two items, and that argument."""
    for call in usage.calls_named(module, "sort", "sorted"):
        is_builtin = usage.builtin(module, call) == "sorted"
        if not is_builtin and (not isinstance(call.func, ast.Attribute) or "sort" in usage.defined_methods(module)):
            continue
        named = [keyword for keyword in call.keywords if keyword.arg == "cmp"]
        placed = [node for node in call.args[is_builtin:] if not isinstance(node, ast.Starred)]
        if named and guards.is_open(module, call):
            yield call, named[0]
        elif len(placed) == 1 and (is_builtin or _is_function(module, placed[0])) and guards.is_open(module, call):
            yield call, placed[0]


def _is_function(module: Module, node: ast.expr) -> bool:
    values = module.names.values(node) if isinstance(node, ast.Name) else [node]
    return bool(values) and all(isinstance(value, ast.Lambda | ast.FunctionDef) for value in values)


def sorts(module: Module) -> Iterator[Edit]:
    for call, argument in comparisons(module):
        arguments = Arguments(module.source, call)
        key = arguments.keywords.get("key")
        if key:
            compare = module.take(arguments.value_span(argument))
            yield from arguments.remove(argument)
            opening = f"{writing.spell(module, 'cmp_to_key', call)}({compare}, "
            yield from module.source.wrap(arguments.value_span(key), opening, ")")
        else:
            yield arguments.name(argument, "key")
            opening = f"{writing.spell(module, 'functools.cmp_to_key', call)}("
            yield from module.source.wrap(arguments.value_span(argument), opening, ")")
