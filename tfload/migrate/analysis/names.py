"""What each dotted name in a file refers to, by way of its imports, aliases and scopes."""

import ast
import collections
import dataclasses
import functools
import types
from typing import Any, TypeVar

from tfload.errors import ConversionError

Import = ast.Import | ast.ImportFrom
Dotted = ast.Name | ast.Attribute
Function = ast.FunctionDef | ast.AsyncFunctionDef
_Definition = Function | ast.ClassDef
_Assignment = ast.Assign | ast.AnnAssign | ast.NamedExpr
_Node = TypeVar("_Node", bound=ast.AST)

MOST_DEPTH = 500
TOO_DEEP = f"it is nested too deeply: the limit is {MOST_DEPTH} levels, and Python's is 200 brackets"
_FUNCTIONS = {ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda}
_COMPREHENSIONS = {ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp}
_NAMING = {ast.ExceptHandler, ast.MatchAs, ast.MatchStar, ast.MatchMapping}
_SCOPES = {*_FUNCTIONS, *_COMPREHENSIONS, ast.ClassDef}
_DECLARING = {*_NAMING, ast.Import, ast.ImportFrom, ast.Global, ast.Nonlocal}


@dataclasses.dataclass(frozen=True)
class Imported:
    statement: Import
    alias: ast.alias
    target: str

    @property
    def is_plain(self) -> bool:
        """Whether it has the form `import a.b`, which gives a name to `a` alone."""
        return isinstance(self.statement, ast.Import) and self.alias.asname is None

    @functools.cached_property
    def name(self) -> str:
        return self.alias.asname or self.alias.name.partition(".")[0]

    @functools.cached_property
    def package(self) -> str:
        return self.target.partition(".")[0]

    @functools.cached_property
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


@dataclasses.dataclass(eq=False)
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
    if not isinstance(node, ast.Name):
        return None
    parts.append(node.id)
    parts.reverse()
    return parts


def first_part(node: ast.expr) -> ast.expr:
    """The `a` of `a.b.c`."""
    while isinstance(node, ast.Attribute):
        node = node.value
    return node


def last_part(node: ast.AST | None) -> str:
    """The `c` of `a.b.c`, or nothing for what is not a dotted name."""
    parts = dotted(node)
    return parts[-1] if parts else ""


def parameter_defaults(function: Function) -> dict[str, ast.expr]:
    pairs = zip(reversed(function.args.args), reversed(function.args.defaults), strict=False)
    return {parameter.arg: default for parameter, default in pairs}


class _ChildFields(dict[type[ast.AST], list[str]]):
    """For each kind of node, without operators, contexts and the names in an import."""

    def __missing__(self, kind: type[ast.AST]) -> list[str]:
        self[kind] = [field for field in kind._fields if field not in ("ctx", "op", "ops", "names", "type_comment")]
        return self[kind]


_CHILD_FIELDS = _ChildFields()


def is_none(node: object) -> bool:
    return isinstance(node, ast.Constant) and node.value is None


class NameTable:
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
        self._visit(tree, self._top, 0)
        self._resolve_all()

    def nodes(self, kind: type[_Node]) -> list[_Node]:
        """All of one kind, in the order of the tree. A dotted name counts once, as a whole."""
        return self._nodes.get(kind, [])

    def ancestors(self, node: ast.AST) -> list[ast.AST]:
        ancestors = []
        while node in self.parent:
            ancestors.append(node := self.parent[node])
        return ancestors

    def enclosing(self, node: ast.AST) -> Function | None:
        """The innermost function around the node."""
        return self.nearest(node, Function)

    def nearest(self, node: ast.AST, kinds: type | types.UnionType) -> Any:
        """The innermost node of these kinds around the node, or None."""
        outer = self.parent.get(node)
        while outer is not None and not isinstance(outer, kinds):
            outer = self.parent.get(outer)
        return outer

    def statement(self, node: ast.AST) -> ast.stmt:
        """The innermost statement that holds the node, or the node itself if it is one."""
        while not isinstance(node, ast.stmt):
            node = self.parent[node]
        return node

    @functools.cached_property
    def star_imports(self) -> list[Imported]:
        return [item for item in self.imported if item.name == "*"]

    @functools.cached_property
    def function_names(self) -> set[str]:
        return {function.name for function in self.nodes(ast.FunctionDef)}

    @functools.cached_property
    def generators(self) -> set[Function | None]:
        return {self.enclosing(node) for node in (*self.nodes(ast.Yield), *self.nodes(ast.YieldFrom))}

    def call_of(self, node: ast.AST) -> ast.Call | None:
        """The call in which the node is what is called."""
        parent = self.parent.get(node)
        return parent if isinstance(parent, ast.Call) and parent.func is node else None

    def bindings(self, name: str) -> list[Binding]:
        """Everything that `name` is given, in any scope."""
        return self._bindings.get(name, [])

    @functools.cached_property
    def _bindings(self) -> dict[str, list[Binding]]:
        bindings: dict[str, list[Binding]] = collections.defaultdict(list)
        for scope in self._scopes:
            for name, values in scope.bindings.items():
                bindings[name] += values
        return bindings

    def at_top(self, name: str) -> list[Binding]:
        return self._top.bindings.get(name, [])

    def seen_from(self, node: Dotted, name: str) -> list[Binding]:
        """What `name` is given, in the scope that it would come from if it stood where `node` does."""
        # A dotted name is recorded once, as a whole.
        while node not in self._uses and isinstance(outer := self.parent.get(node), ast.Attribute):
            node = outer
        owner = self._uses[node][1].owner(name) if node in self._uses else None
        return owner.bindings[name] if owner else []

    def values(self, node: object) -> list[Binding]:
        """What a name, or an attribute of `self`, is given in this file. Any other node has none."""
        if isinstance(node, ast.Name):
            return self.seen_from(node, node.id)
        if isinstance(node, ast.Attribute) and dotted(node.value) == ["self"]:
            return self._attributes.get(node.attr, [])
        return []

    def _resolve_all(self) -> None:
        # For each variable, the imported things that it may be, and whether it may be something else.
        meanings: dict[tuple[_Scope, str], tuple[list[str], tuple[Imported, ...], bool]] = {}
        candidates = self._names_that_may_be_imported()
        for node, (parts, scope) in self._uses.items():
            first = parts[0]
            owner = scope.owner(first)
            if owner is None:
                self.unbound.append(node)
                continue
            if first not in candidates:
                continue
            if (owner, first) not in meanings:
                meanings[owner, first] = self._meaning(first, owner)
            bases, imports, unsure = meanings[owner, first]
            if not bases:
                continue
            # A variable that is sometimes an imported thing, as after `reader = reader or tf.TFRecordReader`.
            if unsure and len(parts) == 1 and all(item.name != first for item in imports):
                continue
            targets = tuple([".".join([base, *parts[1:]]) for base in bases])
            self.references.append(Reference(node, targets, imports, unsure, bases[0]))

    def _names_that_may_be_imported(self) -> set[str]:
        """Those that an import gives, or that are given a dotted name. Most variables are neither."""
        kinds = {Imported, ast.Name, ast.Attribute}
        return {name for name, values in self._bindings.items() if not kinds.isdisjoint(map(type, values))}

    def _meaning(self, name: str, owner: _Scope) -> tuple[list[str], tuple[Imported, ...], bool]:
        entries = self._resolve(name, owner, ())
        if not any(entries):
            return [], (), True
        bases, imports = zip(*filter(None, entries), strict=True)
        return list(dict.fromkeys(bases)), tuple(dict.fromkeys(imports)), None in entries

    def _resolve(self, name: str, owner: _Scope | None, path: tuple[ast.AST, ...]) -> list[tuple[str, Imported] | None]:
        meanings: list[tuple[str, Imported] | None] = []
        for value in owner.bindings[name] if owner else [None]:
            if isinstance(value, Imported):
                meanings.append((value.value, value))
            elif not isinstance(value, Dotted) or value not in self._uses or len(path) > 3:
                # `tf = None` is how a program goes on without TensorFlow.
                meanings += [] if is_none(value) else [None]
            elif value not in path:
                (first, *rest), inner = self._uses[value]
                entries = self._resolve(first, inner.owner(first), (*path, value))
                meanings += [entry and (".".join([entry[0], *rest]), entry[1]) for entry in entries]
        return list(dict.fromkeys(meanings))

    def _visit(self, node: Any, scope: _Scope, depth: int) -> None:
        """Record what the node and all below it bind or use. This runs for every node, so it makes few calls."""
        if depth > MOST_DEPTH:
            raise ConversionError(TOO_DEEP)
        kind = type(node)
        self._nodes[kind].append(node)
        if kind is ast.Constant:
            return
        inner = scope
        if kind is ast.Name:
            if type(node.ctx) is ast.Load:
                self._uses[node] = ([node.id], scope)
            else:
                self._assign(node, scope)
            return
        if kind is ast.Attribute:
            if type(node.ctx) is not ast.Load:
                self._assign(node, scope)
            elif self._record_dotted(node, scope):
                return
        elif kind in _DECLARING:
            self._declare(node, scope)
        elif kind in _SCOPES:
            inner = self._open_scope(node, scope)
            if kind in _COMPREHENSIONS:
                scope = inner
        parents, visit, depth = self.parent, self._visit, depth + 1
        for field in _CHILD_FIELDS[kind]:
            value = getattr(node, field, None)
            if value is None:
                continue
            child_scope = inner if field == "body" else scope
            if type(value) is list:
                for child in value:
                    if child is not None and type(child) is not str:
                        parents[child] = node
                        visit(child, child_scope, depth)
            elif isinstance(value, ast.AST):
                parents[value] = node
                visit(value, child_scope, depth)

    def _record_dotted(self, whole: ast.Attribute, scope: _Scope) -> bool:
        """Record the use, if the attribute is a dotted name. Its parts get their parents on the same walk."""
        parts, parents = [], self.parent
        node: ast.expr = whole
        while type(node) is ast.Attribute:
            parts.append(node.attr)
            parents[node.value] = node
            node = node.value
        if type(node) is not ast.Name:
            return False
        parts.append(node.id)
        parts.reverse()
        self._uses[whole] = (parts, scope)
        return True

    def _declare(self, node: ast.AST, scope: _Scope) -> None:
        if isinstance(node, Import):
            self._bind_import(node, scope)
        elif isinstance(node, ast.Global | ast.Nonlocal):
            for name in node.names:
                outer = scope.parent.owner(name) if scope.parent and isinstance(node, ast.Nonlocal) else None
                scope.elsewhere[name] = outer or self._top
        elif bound := getattr(node, "name", None) or getattr(node, "rest", None):
            scope.bind(bound)

    def _open_scope(self, node: Any, scope: _Scope) -> _Scope:
        inner = _Scope(scope, isinstance(node, ast.ClassDef))
        self._scopes.append(inner)
        if isinstance(node, _Definition):
            scope.bind(node.name, node)
        if type(node) in _FUNCTIONS:
            for child in ast.iter_child_nodes(node.args):
                if isinstance(child, ast.arg):
                    inner.bind(child.arg)
        return inner

    def _assign(self, node: Dotted, scope: _Scope) -> None:
        statement = self.parent[node]
        value = statement.value if isinstance(statement, _Assignment) else None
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
