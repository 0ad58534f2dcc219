"""Methods that Python 3 lacks: a dict's `iteritems` and `has_key`, `next`, and an exception's `message`."""

import ast
from collections.abc import Iterator

from tfload.migrate.analysis import sources, usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import dotted
from tfload.migrate.editing import writing
from tfload.migrate.python2 import guards, sequences
from tfload.migrate.text.lists import Arguments
from tfload.migrate.text.source import Edit, Note

_VIEWS = {f"{old}{kind}": kind for old in ("iter", "view") for kind in sequences.VIEWS}


def dict_calls(module: Module) -> Iterator[tuple[ast.Call, ast.Attribute]]:
    for call, method in module.method_calls(*_VIEWS, "has_key"):
        fits = not call.keywords and len(call.args) == (method.attr == "has_key")
        if fits and not any(isinstance(node, ast.Starred) for node in call.args) and guards.is_open(module, call):
            yield call, method


def changes(module: Module) -> Iterator[Edit | Note]:
    """Rewrite the calls. This moves text, so it has to follow all other edits."""
    source = module.source
    for call, method in module.method_calls("next"):
        if not call.args and not call.keywords and guards.is_open(module, call) and _is_iterator(module, method.value):
            yield from writing.as_function(module, call, "builtins.next")
    if guards.is_python2(module):
        yield from _messages(module)
    # Inner calls first.
    for call, method in reversed(list(dict_calls(module))):
        if method.attr in module.names.function_names:
            if guards.is_python2(module) and not sources.is_own_method(module, method):
                message = f"If this is a dict, Python 3 has no {method.attr} for it. Rewrite it."
                yield source.note(call, guards.RULE, message)
        elif method.attr == "has_key":
            yield from _has_key(module, call, method)
        else:
            yield source.rename(method, _VIEWS[method.attr])
            if method.attr.startswith("iter") and not sequences.is_looped_over(module, call):
                yield from writing.wrap(module, call, "builtins.iter")


def _has_key(module: Module, call: ast.Call, method: ast.Attribute) -> Iterator[Edit]:
    source, key = module.source, call.args[0]
    (start, stop), (_, dot) = source.span(call), writing.after(module, method.value)
    text = module.take(Arguments(source, call).spans[key])
    if isinstance(key, ast.BoolOp | ast.IfExp | ast.Compare | ast.UnaryOp | ast.Lambda):
        text = f"({text})"
    binds_loosely = isinstance(module.names.parent[call], ast.stmt | ast.BoolOp | ast.IfExp)
    opening, closing = ("", "") if binds_loosely and call.lineno == call.end_lineno else ("(", ")")
    yield source.prefix((start, dot + 1), f"{opening}{text} in ")
    yield Edit(dot, stop, closing)


def _is_iterator(module: Module, node: ast.expr) -> bool:
    """Whether `node.next()` meant `next(node)`. Keras 3's flows have lost the method too."""
    # In a Python 2 file, the project's own classes get a `__next__`.
    if guards.is_python2(module):
        is_super = usage.builtin(module, node) == "super"
        return not is_super and node not in _tar_archives(module)
    home, values = sources.values_of(module, node)
    flows = [getattr(getattr(value, "func", None), "attr", "").startswith("flow") for value in values or [node]]
    kind = sources.kind(home, values[0] if values else node)
    return kind == "generator" or (kind == "sequence" and all(flows))


@usage.once_per_module
def _tar_archives(module: Module) -> set[ast.expr]:
    """They still have a `next` method."""
    calls = usage.calls_to(module, "tarfile.open", "tarfile.TarFile", "tarfile.TarFile.open")
    archives = {use for call in calls for use in usage.uses(module, call)}
    if calls:
        for _, method in module.method_calls("next"):
            values = module.names.values(method.value)
            if any(call in values for call in calls):
                archives.add(method.value)
    return archives


def _messages(module: Module) -> Iterator[Edit]:
    if ".message" not in module.source.text or "self.message" in module.source.text:
        return
    for handler in module.names.nodes(ast.ExceptHandler):
        if handler.name:
            for node in ast.walk(handler):
                is_message = dotted(node) == [handler.name, "message"]
                if is_message and isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
                    yield module.source.replace(node, f"{writing.spell(module, 'builtins.str', node)}({handler.name})")
