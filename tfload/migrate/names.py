"""What each dotted name in a file refers to, by way of its imports, aliases and scopes."""

import ast
import collections
import dataclasses

Import = ast.Import | ast.ImportFrom

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclasses.dataclass(frozen=True)
class Reference:
    """A use of something imported, such as `tf.train.batch`."""

    node: ast.Name | ast.Attribute
    # One for each way in which the first name is imported: a try and its except may differ.
    targets: tuple[str, ...]
    imports: tuple[Import, ...]
    # The first name is also assigned something else, so this may not be what it seems.
    unsure: bool


@dataclasses.dataclass(frozen=True)
class Imported:
    statement: Import
    alias: ast.alias
    target: str


@dataclasses.dataclass
class _Scope:
    parent: "_Scope | None"
    is_class: bool = False
    # What a name is given: an import's target, a dotted expression, or None for anything else.
    bindings: dict[str, list[Imported | ast.expr | None]] = dataclasses.field(
        default_factory=lambda: collections.defaultdict(list)
    )
    # Names declared global or nonlocal, and the scope that they belong to.
    elsewhere: dict[str, "_Scope"] = dataclasses.field(default_factory=dict)

    def bind(self, name: str, value: Imported | ast.expr | None = None) -> None:
        self.elsewhere.get(name, self).bindings[name].append(value)

    def owner(self, name: str) -> "_Scope | None":
        scope: _Scope | None = self.elsewhere.get(name, self)
        while scope is not None and (name not in scope.bindings or (scope.is_class and scope is not self)):
            scope = scope.parent
        return scope


def dotted(node: ast.AST) -> list[str] | None:
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return [node.id, *reversed(parts)] if isinstance(node, ast.Name) else None


class Names:
    def __init__(self, tree: ast.Module) -> None:
        self.imported: list[Imported] = []
        self.references: list[Reference] = []
        self._module = _Scope(None)
        self._scopes = [self._module]
        self._uses: list[tuple[ast.Name | ast.Attribute, _Scope]] = []
        pending: list[tuple[ast.AST, _Scope]] = [(tree, self._module)]
        while pending:
            pending += reversed(self._visit(*pending.pop()))
        for node, scope in self._uses:
            found = self._resolve(node, scope, ())
            known = [entry for entry in found if entry is not None]
            if known:
                targets, imports = (tuple(dict.fromkeys(column)) for column in zip(*known, strict=True))
                self.references.append(Reference(node, targets, imports, len(known) < len(found)))

    def bindings(self, name: str) -> list[Imported | ast.expr | None]:
        """Everything that `name` is given, in any scope."""
        return [value for scope in self._scopes for value in scope.bindings.get(name, ())]

    def _resolve(self, node: ast.expr, scope: _Scope, path: tuple[ast.expr, ...]) -> list[tuple[str, Import] | None]:
        first, *rest = dotted(node) or [""]
        owner = scope.owner(first)
        if owner is None:
            return [None]
        found: list[tuple[str, Import] | None] = []
        for value in owner.bindings[first]:
            if isinstance(value, Imported):
                plain = isinstance(value.statement, ast.Import) and value.alias.asname is None
                found.append((first if plain else value.target, value.statement))
            elif value is None or len(path) > 4:
                found.append(None)
            elif value is not node and value not in path:
                found += self._resolve(value, owner, (*path, node))
        return [entry and (".".join([entry[0], *rest]), entry[1]) for entry in found]

    def _visit(self, node: ast.AST, scope: _Scope) -> list[tuple[ast.AST, _Scope]]:
        """Record what the node binds or uses, and return its children with the scope that each runs in."""
        if isinstance(node, ast.Name | ast.Attribute) and dotted(node):
            if isinstance(node.ctx, ast.Load):
                self._uses.append((node, scope))
            elif isinstance(node, ast.Name):
                scope.bind(node.id)
            return []
        if isinstance(node, Import):
            self._bind_import(node, scope)
            return []
        if isinstance(node, ast.Assign) and dotted(node.value) and isinstance(node.targets[0], ast.Name):
            scope.bind(node.targets[0].id, node.value)
            return [(child, scope) for child in (node.value, *node.targets[1:])]
        if isinstance(node, ast.Global | ast.Nonlocal):
            for name in node.names:
                outer = scope.parent.owner(name) if scope.parent and isinstance(node, ast.Nonlocal) else None
                scope.elsewhere[name] = outer or self._module
        for field in ("name", "rest"):  # def, class, except ... as, and match patterns
            if isinstance(bound := getattr(node, field, None), str):
                scope.bind(bound)
        children = list(ast.iter_child_nodes(node))
        if not isinstance(node, (*_FUNCTIONS, *_COMPREHENSIONS, ast.ClassDef)):
            return [(child, scope) for child in children]
        inner = _Scope(scope, isinstance(node, ast.ClassDef))
        self._scopes.append(inner)
        if isinstance(node, _COMPREHENSIONS):
            return [(child, inner) for child in children]
        if isinstance(node, _FUNCTIONS):
            for argument in ast.iter_child_nodes(node.args):
                if isinstance(argument, ast.arg):
                    inner.bind(argument.arg)
        body = set(node.body) if isinstance(node.body, list) else {node.body}
        return [(child, inner if child in body else scope) for child in children]

    def _bind_import(self, statement: Import, scope: _Scope) -> None:
        for alias in statement.names:
            if isinstance(statement, ast.Import):
                target, name = alias.name, alias.asname or alias.name.partition(".")[0]
            else:
                module = "." * statement.level + (f"{statement.module}." if statement.module else "")
                target, name = module + alias.name, alias.asname or alias.name
            self.imported.append(Imported(statement, alias, target))
            scope.bind(name, self.imported[-1])
