"""What each dotted name in a file refers to, by way of its imports, aliases and scopes."""

import ast
import collections
import dataclasses
from typing import Any, TypeVar

from tfload.errors import ConversionError

Import = ast.Import | ast.ImportFrom
Dotted = ast.Name | ast.Attribute
Function = ast.FunctionDef | ast.AsyncFunctionDef
_Node = TypeVar("_Node", bound=ast.AST)

MOST_DEPTH = 500
TOO_DEEP = f"it is nested too deeply: the limit is {MOST_DEPTH} levels, and Python's is 200 brackets"
_FUNCTIONS = {ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda}
_COMPREHENSIONS = {ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp}
_NAMING = {ast.ExceptHandler, ast.MatchAs, ast.MatchStar, ast.MatchMapping}


@dataclasses.dataclass(frozen=True)
class Imported:
    statement: Import
    alias: ast.alias
    target: str

    @property
    def is_plain(self) -> bool:
        """`import a.b`, which gives a name to `a` alone."""
        return isinstance(self.statement, ast.Import) and self.alias.asname is None

    @property
    def name(self) -> str:
        return self.alias.asname or self.alias.name.partition(".")[0]

    @property
    def value(self) -> str:
        """What the name stands for."""
        return self.name if self.is_plain else self.target


@dataclasses.dataclass(frozen=True)
class Reference:
    """A use of something imported, such as `tf.train.batch`."""

    node: Dotted
    # One for each way in which the first name is imported: a try and its except may differ.
    targets: tuple[str, ...]
    imports: tuple[Imported, ...]
    # The first name is also assigned something else, so this may not be what it seems.
    unsure: bool
    # What the first name stands for.
    base: str


# What a name is given: an import, an expression, a definition, or None for anything else.
Binding = Imported | ast.expr | ast.stmt | None


@dataclasses.dataclass
class _Scope:
    parent: "_Scope | None"
    is_class: bool = False
    bindings: dict[str, list[Binding]] = dataclasses.field(default_factory=dict)
    # Names declared global or nonlocal, and the scope that they belong to.
    elsewhere: dict[str, "_Scope"] = dataclasses.field(default_factory=dict)

    def bind(self, name: str, value: Binding = None) -> None:
        self.elsewhere.get(name, self).bindings.setdefault(name, []).append(value)

    def owner(self, name: str) -> "_Scope | None":
        scope: _Scope | None = self.elsewhere.get(name, self)
        while scope is not None and (name not in scope.bindings or (scope.is_class and scope is not self)):
            scope = scope.parent
        return scope


def dotted(node: ast.AST | None) -> list[str] | None:
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return [node.id, *reversed(parts)] if isinstance(node, ast.Name) else None


def _children(node: ast.AST) -> list[ast.AST]:
    """Without operators and contexts. This is twice as fast as `ast.iter_child_nodes`."""
    found = []
    for name in node._fields:
        value = getattr(node, name, None)
        for child in value if type(value) is list else (value,):
            if isinstance(child, ast.AST) and (child._fields or isinstance(child, ast.stmt)):
                found.append(child)
    return found


def is_none(node: object) -> bool:
    return isinstance(node, ast.Constant) and node.value is None


class Names:
    def __init__(self, tree: ast.Module) -> None:
        self.imported: list[Imported] = []
        self.references: list[Reference] = []
        # Uses of names that the file does not bind: built-ins, and what a star import brings.
        self.unbound: list[Dotted] = []
        self.parent: dict[ast.AST, ast.AST] = {}
        self._top = _Scope(None)
        self._scopes = [self._top]
        self._uses: dict[Dotted, tuple[list[str], _Scope]] = {}
        self._nodes: dict[type, list[Any]] = collections.defaultdict(list)
        # What is assigned to each attribute's name, on any object.
        self._attributes: dict[str, list[Binding]] = collections.defaultdict(list)
        pending: list[tuple[ast.AST, _Scope, int]] = [(tree, self._top, 0)]
        while pending:
            node, scope, depth = pending.pop()
            if depth > MOST_DEPTH:
                raise ConversionError(TOO_DEEP)
            self._nodes[type(node)].append(node)
            for child, inner in reversed(self._visit(node, scope)):
                self.parent[child] = node
                pending.append((child, inner, depth + 1))
        self._resolve_all()

    def nodes(self, kind: type[_Node]) -> list[_Node]:
        """All of one kind, in the order of the tree. A dotted name counts once, as a whole."""
        return self._nodes.get(kind, [])

    def ancestors(self, node: ast.AST) -> list[ast.AST]:
        found = []
        while node in self.parent:
            found.append(node := self.parent[node])
        return found

    def enclosing(self, node: ast.AST) -> Function | None:
        return next((outer for outer in self.ancestors(node) if isinstance(outer, Function)), None)

    def bindings(self, name: str) -> list[Binding]:
        """Everything that `name` is given, in any scope."""
        return [value for scope in self._scopes for value in scope.bindings.get(name, ())]

    def at_top(self, name: str) -> list[Binding]:
        return self._top.bindings.get(name, [])

    def seen_from(self, node: Dotted, name: str) -> list[Binding]:
        """What `name` is given, in the scope that it would come from if it stood where `node` does."""
        # A dotted name is recorded once, as a whole.
        while node not in self._uses and isinstance(outer := self.parent.get(node), ast.Attribute):
            node = outer
        owner = self._uses[node][1].owner(name) if node in self._uses else None
        return owner.bindings[name] if owner else []

    def values(self, node: Dotted) -> list[Binding]:
        """What a name, or an attribute of `self`, is given in this file."""
        if isinstance(node, ast.Name):
            return self.seen_from(node, node.id)
        return self._attributes.get(node.attr, []) if dotted(node.value) == ["self"] else []

    def _resolve_all(self) -> None:
        firsts: dict[tuple[int, str], list[tuple[str, Imported] | None]] = {}
        for node, ((first, *rest), scope) in self._uses.items():
            if (key := (id(scope), first)) not in firsts:
                firsts[key] = self._resolve(first, scope, ())
            known = [entry for entry in firsts[key] if entry]
            # A variable that is sometimes an imported thing, as after `reader = reader or tf.TFRecordReader`.
            if known and not rest and None in firsts[key] and all(item.name != first for _, item in known):
                continue
            if known:
                targets = tuple(dict.fromkeys(".".join([base, *rest]) for base, _ in known))
                imports = tuple(dict.fromkeys(item for _, item in known))
                self.references.append(Reference(node, targets, imports, len(known) < len(firsts[key]), known[0][0]))
            elif scope.owner(first) is None:
                self.unbound.append(node)

    def _resolve(self, name: str, scope: _Scope, path: tuple[ast.AST, ...]) -> list[tuple[str, Imported] | None]:
        owner = scope.owner(name)
        found: list[tuple[str, Imported] | None] = []
        for value in owner.bindings[name] if owner else [None]:
            if isinstance(value, Imported):
                found.append((value.value, value))
            elif not isinstance(value, Dotted) or value not in self._uses or len(path) > 3:
                # `tf = None` is how a program goes on without TensorFlow.
                found += [] if is_none(value) else [None]
            elif value not in path:
                (first, *rest), inner = self._uses[value]
                entries = self._resolve(first, inner, (*path, value))
                found += [entry and (".".join([entry[0], *rest]), entry[1]) for entry in entries]
        return list(dict.fromkeys(found))

    def _visit(self, node: Any, scope: _Scope) -> list[tuple[ast.AST, _Scope]]:
        """Record what the node binds or uses, and return its children with the scope that each runs in."""
        kind = type(node)
        if kind is ast.Constant:
            return []
        if kind is ast.Name or kind is ast.Attribute:
            if type(node.ctx) is not ast.Load:
                self._assign(node, scope)
            elif parts := dotted(node):
                self._uses[node] = (parts, scope)
                while type(node) is ast.Attribute:
                    self.parent[node.value] = node
                    node = node.value
                return []
            return [] if kind is ast.Name else [(node.value, scope)]
        if kind is ast.Import or kind is ast.ImportFrom:
            self._bind_import(node, scope)
            return []
        if kind is ast.Global or kind is ast.Nonlocal:
            for name in node.names:
                outer = scope.parent.owner(name) if scope.parent and kind is ast.Nonlocal else None
                scope.elsewhere[name] = outer or self._top
        elif kind in _NAMING and (bound := getattr(node, "name", None) or getattr(node, "rest", None)):
            scope.bind(bound)
        children = _children(node)
        if kind not in _FUNCTIONS and kind not in _COMPREHENSIONS and kind is not ast.ClassDef:
            return [(child, scope) for child in children]
        inner = _Scope(scope, kind is ast.ClassDef)
        self._scopes.append(inner)
        if kind in _COMPREHENSIONS:
            return [(child, inner) for child in children]
        if kind is not ast.Lambda:
            scope.bind(node.name, node)
        for argument in ast.iter_child_nodes(node.args) if kind in _FUNCTIONS else ():
            if isinstance(argument, ast.arg):
                inner.bind(argument.arg)
        body = set(node.body) if isinstance(node.body, list) else {node.body}
        return [(child, inner if child in body else scope) for child in children]

    def _assign(self, node: Dotted, scope: _Scope) -> None:
        statement = self.parent[node]
        value = statement.value if isinstance(statement, ast.Assign | ast.AnnAssign | ast.NamedExpr) else None
        if isinstance(node, ast.Name):
            scope.bind(node.id, value)
        else:
            self._attributes[node.attr].append(value)

    def _bind_import(self, statement: Import, scope: _Scope) -> None:
        module = ""
        if isinstance(statement, ast.ImportFrom):
            module = "." * statement.level + (f"{statement.module}." if statement.module else "")
        for alias in statement.names:
            self.imported.append(Imported(statement, alias, module + alias.name))
            scope.bind(self.imported[-1].name, self.imported[-1])
