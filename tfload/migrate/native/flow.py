"""Which statements read, bind and change a variable, and which reads an assignment can reach."""

import ast
from collections.abc import Iterable, Iterator, Sequence

from tfload.migrate.analysis import links
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Function

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
CHANGING_METHODS = {"set_shape", "append", "extend", "insert", "pop", "remove", "update", "sort", "reverse", "clear"}
CHANGING_METHODS |= {"add", "setdefault"}


class Refused(Exception):
    """The reason why a pipeline keeps its drop-ins, worded to follow "because"."""


def quoted(node: ast.AST) -> str:
    """Quote code for a note. A line number would refer to a text that the user never sees."""
    code = ast.unparse(node).partition("\n")[0]
    return f"`{code}`" if len(code) <= 60 else f"`{code[:57]}...`"


def _own_nodes(*nodes: ast.AST) -> Iterator[ast.AST]:
    """The nodes and all below them, without what is inside a nested scope."""
    for node in nodes:
        yield node
        if not isinstance(node, _SCOPES + _COMPREHENSIONS):
            yield from _own_nodes(*ast.iter_child_nodes(node))


def binds(*nodes: ast.AST) -> set[str]:
    names = set()
    for inner in _own_nodes(*nodes):
        if isinstance(inner, ast.Name) and not isinstance(inner.ctx, ast.Load):
            names.add(inner.id)
        elif isinstance(inner, ast.alias):
            names.add(inner.asname or inner.name.partition(".")[0])
        elif isinstance(inner, Function | ast.ClassDef | ast.ExceptHandler) and inner.name:
            names.add(inner.name)
    return names


def variables(scope: ast.AST) -> set[str]:
    """The names that belong to a function, a class or a comprehension."""
    if isinstance(scope, _COMPREHENSIONS):
        return binds(*(part.target for part in scope.generators))
    own = binds(*scope.body) if isinstance(scope, Function | ast.ClassDef) else set()
    if isinstance(scope, Function | ast.Lambda):
        own |= {node.arg for node in ast.iter_child_nodes(scope.args) if isinstance(node, ast.arg)}
    return own - declared(scope)


def declared(scope: ast.AST) -> set[str]:
    """The names that are global or nonlocal anywhere in it."""
    return {name for node in ast.walk(scope) if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}


def loads(node: ast.AST) -> list[ast.Name]:
    """Where it reads variables of the scope that it stands in, or of one further out."""
    if isinstance(node, ast.Name):
        return [] if isinstance(node.ctx, ast.Store) else [node]
    names = [name for child in ast.iter_child_nodes(node) for name in loads(child)]
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        names.append(node.target)
    if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, *_COMPREHENSIONS)):
        own = variables(node)
        outer = loads(node.generators[0].iter if isinstance(node, _COMPREHENSIONS) else node.args)
        return [name for name in names if name.id not in own or name in outer]
    return names


def reads(*nodes: ast.AST) -> set[str]:
    return {name.id for node in nodes for name in loads(node)}


def _reads_of(name: str, *nodes: ast.AST) -> list[ast.Name]:
    return [read for node in nodes for read in loads(node) if read.id == name]


def calls_in(*nodes: ast.AST) -> list[ast.Call]:
    return [inner for node in nodes for inner in ast.walk(node) if isinstance(inner, ast.Call)]


def root(node: ast.AST) -> str:
    """The `a` of `a.b[0].c`."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def changes(module: Module, *nodes: ast.AST) -> set[str]:
    """The variables whose objects it changes in place, in plain sight."""
    names = set()
    for inner in _own_nodes(*nodes):
        is_stored = isinstance(inner, ast.Attribute | ast.Subscript) and not isinstance(inner.ctx, ast.Load)
        if is_stored or (getattr(inner, "attr", "") in CHANGING_METHODS and not module.target(inner)):
            names.add(root(inner))
    return names - {""}


def writes(module: Module, *nodes: ast.AST) -> set[str]:
    return binds(*nodes) | changes(module, *nodes)


def block_of(module: Module, statement: ast.stmt) -> list[ast.stmt]:
    parent = module.names.parent[statement]
    return next(block for _, block in ast.iter_fields(parent) if isinstance(block, list) and statement in block)


def scope_of(module: Module, node: ast.AST) -> Function | ast.ClassDef | ast.Module:
    return module.names.nearest(node, Function | ast.ClassDef | ast.Module)


def leading_to(module: Module, statement: ast.stmt) -> list[ast.stmt]:
    """The statements that always run before this one, those in and around `with` blocks included."""
    block, parent = block_of(module, statement), module.names.parent[statement]
    outside = leading_to(module, parent) if isinstance(parent, ast.With) else []
    return [*outside, *_with_bodies(block[: block.index(statement)])]


def _with_bodies(block: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in block:
        yield statement
        if isinstance(statement, ast.With):
            yield from _with_bodies(statement.body)


def with_emptied_blocks(module: Module, statements: Iterable[ast.stmt]) -> set[ast.stmt]:
    """Return the statements to remove, with a `with` in place of its body if all of that goes."""
    going = set(statements)
    for outer in reversed(module.names.nodes(ast.With)):
        if going.issuperset(outer.body):
            going = going.difference(outer.body) | {outer}
    return going


def runs_once(module: Module, node: ast.AST) -> bool:
    """Whether an expression is evaluated exactly once whenever its statement, a simple one, runs."""
    statement = module.names.statement(node)
    around = module.names.ancestors(node)
    doubtful = (ast.Lambda, ast.IfExp, ast.BoolOp, *_COMPREHENSIONS)
    is_simple = isinstance(statement, ast.Assign | ast.Return | ast.Expr)
    return is_simple and not any(isinstance(outer, doubtful) for outer in around[: around.index(statement)])


def exposed(statements: Iterable[ast.stmt], name: str) -> tuple[list[ast.Name], bool]:
    """The reads that can see the value from before the statements, and whether that value can outlive them."""
    exposed_reads: list[ast.Name] = []
    for statement in statements:
        if isinstance(statement, ast.If):
            exposed_reads += _reads_of(name, statement.test)
            branches = [exposed(block, name) for block in (statement.body, statement.orelse)]
            exposed_reads += [read for seen, _ in branches for read in seen]
            survives = any(alive for _, alive in branches)
        elif isinstance(statement, ast.With):
            exposed_reads += _reads_of(name, *statement.items)
            seen, survives = ([], False) if name in binds(*statement.items) else exposed(statement.body, name)
            exposed_reads += seen
        elif isinstance(statement, ast.For | ast.While | ast.Try):
            exposed_reads += _exposed_in_parts(statement, name)
            survives = True
        else:
            exposed_reads += _reads_of(name, statement)
            is_plain = isinstance(statement, ast.Assign | ast.AugAssign | Function | ast.ClassDef)
            survives = not (is_plain and name in binds(statement))
        if not survives:
            return exposed_reads, False
    return exposed_reads, True


def _exposed_in_parts(statement: ast.For | ast.While | ast.Try, name: str) -> list[ast.Name]:
    blocks = [statement.body, statement.orelse]
    if isinstance(statement, ast.Try):
        blocks += [statement.finalbody, *(handler.body for handler in statement.handlers)]
        header = []
    else:
        header = _reads_of(name, statement.iter if isinstance(statement, ast.For) else statement.test)
        if isinstance(statement, ast.For) and name in binds(statement.target):
            blocks = [statement.orelse]
    return header + [read for block in blocks for read in exposed(block, name)[0]]


def reached(module: Module, statement: ast.stmt, name: str) -> list[ast.AST]:
    """Every read that may see what `name` holds after the statement, those of other files included."""
    scope, readers, alive = scope_of(module, statement), list[ast.AST](), True
    node: ast.AST = statement
    while alive and node is not scope:
        parent = module.names.parent[node]
        if isinstance(node, ast.stmt):
            block = block_of(module, node)
            seen, alive = exposed(block[block.index(node) + 1 :], name)
            readers += seen
        node = parent
    # A loop, an exception or a closure can get round a later assignment.
    for outer in module.names.ancestors(statement):
        if outer is scope:
            break
        if isinstance(outer, ast.For | ast.While | ast.Try):
            parts = _exposed_in_parts(outer, name)
            readers += [inner for inner in parts if not isinstance(outer, ast.Try) or inner.lineno > statement.lineno]
    closures = [inner for inner in _own_nodes(*scope.body) if isinstance(inner, _SCOPES)]
    readers += _reads_of(name, *closures)
    if isinstance(scope, ast.Module):
        readers += imported_elsewhere(module, name) if alive else []
    elif name not in variables(scope) or isinstance(scope, ast.ClassDef):
        readers.append(scope)
    readers += [
        inner for part in scope.body for inner in loads(part) if inner.id in ("locals", "globals", "eval", "exec")
    ]
    return list(dict.fromkeys(readers))


def imported_elsewhere(module: Module, name: str) -> list[ast.AST]:
    """Where the files that import this one, directly or not, mention a name."""
    references: list[ast.AST] = []
    for importer in links.users(module) - {module}:
        for node in ast.walk(importer.source.tree):
            spelt = getattr(node, "attr", None) or (node.name if isinstance(node, ast.alias) else None)
            is_quoted = isinstance(node, ast.Constant) and node.value == name
            may_be_starred = importer.names.star_imports and isinstance(node, ast.Name) and node.id == name
            if spelt == name or is_quoted or may_be_starred:
                references.append(node)
    return references


def assignment(module: Module, statement: ast.stmt, name: str) -> ast.Assign | None:
    """The plain `name = ...` whose value the statement is sure to see."""
    for earlier in reversed(leading_to(module, statement)):
        if name in writes(module, earlier):
            return earlier if isinstance(earlier, ast.Assign) and sole_target(earlier) == name else None
    return None


def sole_target(statement: ast.AST) -> str:
    """The name that `name = ...` assigns, or nothing for any other statement."""
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    return targets[0].id if len(targets) == 1 and isinstance(targets[0], ast.Name) else ""


def inside(nodes: Sequence[ast.AST]) -> set[ast.AST]:
    # Contexts and operators are shared by the whole tree.
    return {inner for node in nodes for inner in ast.walk(node) if hasattr(inner, "lineno") or inner._fields}
