"""Variables that Python 2 kept, or let `exec` set, and Python 3 does not."""

import ast
import bisect
import collections
from collections.abc import Iterator

from tfload.migrate.analysis import usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.python2 import guards
from tfload.migrate.text.source import Edit, Level, Note

Setter = ast.ListComp | ast.ExceptHandler


def notes(module: Module) -> Iterator[Note]:
    source = module.source
    for call in usage.builtin_calls(module, "exec", "execfile"):
        if len(call.args) == 1 and module.names.enclosing(call):
            message = "In Python 3, exec cannot set a function's variables. Give it a dict, and read them from that."
            yield source.note(call, guards.RULE, message, Level.RESULTS)
    setters = list(_setters(module))
    places = _places(module, {name for _, name in setters}) if setters else {}
    for setter, name in setters:
        nodes = places.get((module.names.enclosing(setter), name), [])
        index = bisect.bisect_left(nodes, (setter.end_lineno or 0, setter.end_col_offset or 0), key=usage.position)
        if index < len(nodes) and isinstance(nodes[index].ctx, ast.Load) and _was_set(module, setter, nodes[index]):
            message = (
                f"In Python 2, {name} still had its value from line {setter.lineno}. Now it does not: set it here."
            )
            yield source.note(nodes[index], guards.RULE, message, Level.RESULTS)


def _was_set(module: Module, setter: Setter, read: ast.Name) -> bool:
    """False if the two are in different branches."""
    around_setter = set(module.names.ancestors(setter))
    inner: ast.AST = read
    for outer in module.names.ancestors(read):
        if outer in around_setter:
            is_other_branch = isinstance(outer, ast.If) and inner in outer.orelse
            return not is_other_branch
        inner = outer
    return True


def _setters(module: Module) -> Iterator[tuple[Setter, str]]:
    for comprehension in module.names.nodes(ast.ListComp):
        for loop in comprehension.generators:
            yield from ((comprehension, node.id) for node in ast.walk(loop.target) if isinstance(node, ast.Name))
    yield from ((handler, handler.name) for handler in module.names.nodes(ast.ExceptHandler) if handler.name)


def _places(module: Module, names: set[str]) -> dict[tuple[ast.AST | None, str], list[ast.Name]]:
    """Where each function reads or sets each of its variables with these names, in order."""
    nodes = [node for name in names for node in usage.reads(module).get(name, ())]
    nodes += [node for node in module.names.nodes(ast.Name) if node.id in names and type(node.ctx) is not ast.Load]
    places: dict[tuple[ast.AST | None, str], list[ast.Name]] = collections.defaultdict(list)
    for node in sorted(nodes, key=usage.position):
        if not _is_rebound(module, node):
            places[module.names.enclosing(node), node.id].append(node)
    return dict(places)


def _is_rebound(module: Module, node: ast.Name) -> bool:
    """Whether a comprehension, a lambda or an `except` block around it has a variable of this name."""
    for outer in module.names.ancestors(node):
        own = [part for loop in getattr(outer, "generators", ()) for part in ast.walk(loop.target)]
        own += ast.walk(outer.args) if isinstance(outer, ast.Lambda) else ()
        if any(node.id in (getattr(part, "id", None), getattr(part, "arg", None)) for part in own):
            return True
        if isinstance(outer, ast.ExceptHandler) and outer.name == node.id:
            return True
    return False


def late_globals(module: Module) -> Iterator[Edit]:
    """Move a `global` that follows a use of its name. Up to Python 3.5, that was only a warning."""
    source = module.source
    for statement in module.names.nodes(ast.Global):
        function = module.names.enclosing(statement)
        if not any(
            _first_uses(module).get((function, name), statement.lineno) < statement.lineno for name in statement.names
        ):
            continue
        yield source.remove(statement)
        if function is not None:
            first = function.body[ast.get_docstring(function) is not None]
            yield source.add_before(first, source.text_of(statement))


@usage.once_per_module
def _first_uses(module: Module) -> dict[tuple[ast.AST | None, str], int]:
    """For each function and each name that is declared global, the first line that mentions it otherwise."""
    declared = {name for statement in module.names.nodes(ast.Global) for name in statement.names}
    mentions = [node for name in declared for node in usage.reads(module).get(name, ())]
    mentions += [node for node in module.names.nodes(ast.Name) if node.id in declared]
    latest_first = sorted(mentions, key=usage.position, reverse=True)
    return {(module.names.enclosing(node), node.id): node.lineno for node in latest_first}
