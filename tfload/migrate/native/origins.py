"""Where a value comes from, as far as the source shows. `tfload.get_next` checks the rest in the graph."""

import ast
from collections.abc import Collection, Iterator

from tfload.migrate.analysis import usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Function, dotted, last_part
from tfload.migrate.native import flow, purity
from tfload.migrate.native.flow import Refused

# Their results are Python's, whatever they were made from.
_SETTLING = {"run", "eval", "get_shape", "shape", "len", "int", "float", "str"}
_TAKING = {"read_up_to", "dequeue", "dequeue_many", "dequeue_up_to", "get_next"}
_CONSTANTS = {"constant", "convert_to_tensor", "cast"}


def calls_behind(module: Module, node: ast.AST, line: int, seen: set[ast.AST]) -> Iterator[tuple[Module, ast.Call]]:
    """The calls that may have gone into the value that the code has at `line`. `seen` is passed over, and grows."""
    is_settled = (usage.last_name(node) or getattr(node, "attr", "")) in _SETTLING
    if node in seen or is_settled:
        return
    seen.add(node)
    if isinstance(node, ast.Call):
        yield module, node
        for home, definition in purity.definitions(module, node.func):
            for result in (inner for inner in ast.walk(definition) if isinstance(inner, ast.Return)):
                yield from calls_behind(home, result, result.lineno, seen)
    if isinstance(node, ast.Attribute) and dotted(node.value) == ["self"]:
        for value in module.names.values(node):
            if isinstance(value, ast.expr):
                yield from (calls_behind(module, value, value.lineno, seen))
    elif isinstance(node, ast.Name) and not module.target(node):
        for home, source in _sources(module, node, line):
            yield from calls_behind(home, source, source.lineno, seen)
    elif not module.target(node):
        children = [node.value] if isinstance(node, ast.Assign) else ast.iter_child_nodes(node)
        for child in children:
            yield from calls_behind(module, child, line, seen)


def _sources(module: Module, name: ast.Name, line: int) -> Iterator[tuple[Module, ast.stmt | ast.expr]]:
    """The statements that write a variable, and the arguments that are passed for it."""
    scopes = [outer for outer in module.names.ancestors(name) if isinstance(outer, Function | ast.Module)]
    owner = next((outer for outer in scopes if isinstance(outer, ast.Module) or name.id in flow.variables(outer)), None)
    if owner is None:
        return
    for statement in ast.walk(owner):
        if isinstance(statement, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Expr):
            is_before = owner is not scopes[0] or statement.lineno < line
            if is_before and name.id in flow.writes(module, statement) and flow.scope_of(module, statement) is owner:
                yield module, statement
    if not isinstance(owner, Function):
        return
    names = [parameter.arg for parameter in owner.args.args if parameter.arg != "self"]
    if name.id in names:
        parent = module.names.parent[owner]
        called = parent.name if owner.name == "__init__" and isinstance(parent, ast.ClassDef) else owner.name
        for home in dict.fromkeys((module, *module.importers)):
            for call in home.names.nodes(ast.Call):
                if last_part(call.func) == called and not home.tf_name(call.func):
                    yield from ((home, parameter) for parameter in call.args[names.index(name.id) :][:1])
                    yield from ((home, parameter.value) for parameter in call.keywords if parameter.arg == name.id)


def require_steady(module: Module, node: ast.expr, line: int, moved: Collection[ast.AST] = ()) -> None:
    """A Dataset takes its value once, so it has to be the same on every run of the graph."""
    for home, call in calls_behind(module, node, line, set(moved)):
        name, target = home.tf_name(call.func), home.target(call.func)
        takes = getattr(call.func, "attr", "") in _TAKING or target.startswith(("tfload.", "tf_slim"))
        is_file = name.startswith(("gfile.", "io.gfile.", "keras.datasets", "keras.utils", "examples."))
        if takes or (name and not is_file and (purity.is_random(name) or not purity.is_stateless(name))):
            raise Refused(f"`{ast.unparse(node)}` comes from `{ast.unparse(call.func)}`, and can change between runs")


def require_python(
    module: Module, node: ast.expr, line: int, moved: Collection[ast.AST] = (), are_files: bool = True
) -> None:
    """A loader needs the value itself. Only its files may be a constant tensor."""
    for home, call in calls_behind(module, node, line, set(moved)):
        name = home.tf_name(call.func)
        makes_tensors = name and not any(word in name for word in ("gfile.", "flags", "compat.", "keras.utils"))
        is_allowed = are_files and purity.public(name) in _CONSTANTS
        if (makes_tensors and not is_allowed) or home.target(call.func).startswith("tfload."):
            raise Refused(f"`{ast.unparse(node)}` comes from `{ast.unparse(call.func)}`, and a loader takes no tensor")
