"""What gave a list in Python 2, and gives an iterator or a view now."""

import ast
import re
from collections.abc import Iterator

from tfload.migrate.analysis import sources, usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import dotted
from tfload.migrate.editing import writing
from tfload.migrate.python2 import guards
from tfload.migrate.text.lists import constant
from tfload.migrate.text.source import Edit

LAZY = ("map", "filter", "zip", "range")
VIEWS = ("keys", "values", "items")
_CONSUMERS = (
    *("all", "any", "dict", "enumerate", "iter", "list", "max", "min", "set", "sorted", "sum", "tuple", "frozenset"),
    *LAZY,
)
_LIST_METHODS = ("append", "extend", "insert", "pop", "remove", "reverse", "sort")
_CHANGES_A_DICT = re.compile(
    r"\bdel\s+([\w.]+)\[|([\w.]+)(?:\.(?:pop|popitem|update|setdefault|clear)\(|\[.*\]\s*=(?!=))"
)
_CHANGES_A_LIST = re.compile(
    rf"\bdel\s+([\w.]+)\[|([\w.]+)(?:\.(?:{'|'.join(_LIST_METHODS)})\(|\[.*\]\s*[-+*/]?=(?!=))"
)


def is_looped_over(module: Module, node: ast.expr) -> bool:
    """Whether the value is only read through once, so that an iterator serves as well as a list."""
    parent = module.names.parent[node]
    if isinstance(parent, ast.For | ast.comprehension):
        return parent.iter is node
    if isinstance(parent, ast.Call):
        if isinstance(parent.func, ast.Attribute):
            gives_keys = dotted(parent.func) == ["dict", "fromkeys"] and parent.args[:1] == [node]
            return gives_keys or parent.func.attr in ("join", "extend")
        return isinstance(parent.func, ast.Name) and parent.func.id in _CONSUMERS
    if isinstance(parent, ast.Compare):
        return parent.comparators == [node] and isinstance(parent.ops[0], ast.In | ast.NotIn)
    unpacked = isinstance(parent, ast.Assign) and all(
        isinstance(target, ast.Tuple | ast.List) for target in parent.targets
    )
    return unpacked or isinstance(parent, ast.Starred)


def needs_a_list(module: Module, call: ast.Call) -> bool:
    """Whether Python 3 fails on what is done with the result."""
    name = usage.last_name(call)
    for use in usage.uses(module, call):
        parent, receiver = module.names.parent[use], usage.receiving_call(module, use)
        if usage.attribute_of(module, use) in _LIST_METHODS:
            return True
        if receiver and module.target(receiver.func) in ("random.shuffle", "numpy.random.shuffle"):
            return True
        if isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Add | ast.Mult):
            if isinstance(parent.left, ast.List) or isinstance(parent.right, ast.List):
                return True
        elif isinstance(parent, ast.Subscript) and parent.value is use:
            if name != "range" or not isinstance(parent.ctx, ast.Load):
                return True
        elif name in ("map", "filter", "zip") and usage.builtin(module, receiver) == "len":
            return True
    return False


def changes(module: Module) -> Iterator[Edit]:
    is_sure = guards.is_surely_python2(module)
    views = [call for call, _ in module.method_calls(*VIEWS) if not call.args and not call.keywords]
    for call in [*usage.builtin_calls(module, *LAZY), *views]:
        name = usage.last_name(call)
        if module.silenced(call, guards.RULE):
            continue
        if name == "map" and call.args and constant(call.args[0]) is None:
            yield writing.call_instead(module, call, "map")
        elif name == "filter" and len(call.args) == 2 and not _is_joined(module, call) and _is_text(call.args[1]):
            yield from module.source.wrap(module.source.span(call), '"".join(', ")")
        elif is_looped_over(module, call) and not _is_changed_meanwhile(module, call):
            continue
        elif name == "filter" and is_sure and len(call.args) == 2 and not _is_list(module, call.args[1]):
            yield writing.call_instead(module, call, "filter")
        elif _is_kept(module, call, is_sure):
            yield from writing.wrap(module, call, "builtins.list")


def _is_kept(module: Module, call: ast.Call, is_sure: bool) -> bool:
    if usage.last_name(call) in (*VIEWS, "range"):
        if usage.builtin(module, module.names.parent[call]) == "len":
            return False
        # A function may need a list, and loses nothing by one.
        is_passed_on = usage.last_name(call) in VIEWS and any(
            usage.receiving_call(module, use) and not is_looped_over(module, use) for use in usage.uses(module, call)
        )
        return is_sure or is_passed_on or needs_a_list(module, call) or _is_changed_meanwhile(module, call)
    # Code that also ran on Python 3 may zip endless generators.
    return is_sure or not any(sources.kind(module, argument) in ("generator", "sequence") for argument in call.args)


def _is_text(node: ast.expr) -> bool:
    return isinstance(constant(node), str)


def _is_list(module: Module, node: ast.expr) -> bool:
    makers = ("split", "listdir", "glob", "readlines", "list", "sorted", "range", "xrange", "zip", "map", *VIEWS)
    values = module.names.values(node) if isinstance(node, ast.Name) else [node]
    return 0 < len(values) < 10 and all(
        isinstance(value, ast.List | ast.ListComp) or (usage.last_name(value) in makers) for value in values
    )


def _is_joined(module: Module, call: ast.Call) -> bool:
    return usage.last_name(module.names.parent[call]) == "join"


def _is_changed_meanwhile(module: Module, call: ast.Call) -> bool:
    """Whether the loop over a view or an iterator may change the dict or the lists that it comes from."""
    loop = module.names.parent[call]
    while usage.builtin(module, loop) in ("enumerate", "map", "filter", "zip"):
        loop = module.names.parent[loop]
    if not isinstance(loop, ast.For):
        return False
    if usage.last_name(call) in VIEWS and isinstance(call.func, ast.Attribute):
        owners, pattern = [call.func.value], _CHANGES_A_DICT
    elif usage.last_name(call) != "range" and guards.is_surely_python2(module):
        owners, pattern = call.args, _CHANGES_A_LIST
    else:
        return False
    changed = {match[1] or match[2] for match in pattern.finditer(module.source.text_of(loop))}
    return any(module.source.text_of(owner) in changed for owner in owners)
