"""Change, add and drop imports. Rules say what they want, and each statement is then rewritten once."""

import ast
import bisect
import collections
import functools
import math
import re
from collections.abc import Iterator, Sequence

from tfload.migrate.analysis.names import Import, Imported, NameTable, dotted
from tfload.migrate.catalog import within
from tfload.migrate.text import lists
from tfload.migrate.text.source import Edit, Located, SourceText

_V1 = "tensorflow.compat.v1"
_FROM = re.compile(r"from[\s\\]*((?:[\w.]|[ \t]+(?!import\b))*?)[\s\\]*import\b")
# Modules that importing their package does not load.
_SUBMODULE = re.compile(
    r"(?:urllib\.(?:request|parse|error)|collections\.abc|packaging\.version|(?:tf_slim\.nets|sklearn|tensorboard\.plugins)\.\w+)\b"
)


class ImportEditor:
    def __init__(self, source: SourceText, names: NameTable) -> None:
        self._source, self._names = source, names
        # None drops the import.
        self._changes: dict[Imported, str | None] = {}
        # For each new statement, those that it is to follow. None is the top of the file.
        self._needs: dict[str, dict[ast.stmt | None, None]] = collections.defaultdict(dict)
        self._replacements: dict[ast.stmt, list[str]] = collections.defaultdict(list)
        self._provided: dict[str, int] = {}
        self._top = set(source.tree.body)
        self._top_imports = [statement for statement in source.tree.body if isinstance(statement, Import)]
        self._places = {item: place for place, item in enumerate(names.imported)}
        self._changed_statements: set[Import] = set()
        self._sole_values: dict[str, str | None] = {}
        # By id, as hashing a long sequence would cost as much as reading it. Each entry keeps its sequence alive.
        self._unrepeated: dict[int, tuple[Sequence[Imported], list[Imported]]] = {}
        # The uses that no longer go through the import that they were written for.
        self.respelled: set[ast.AST] = set()

    def retarget(self, item: Imported, target: str) -> None:
        """Import something else under the same name."""
        self._change(item, target)

    def drop(self, item: Imported) -> None:
        self._change(item, None)

    def _change(self, item: Imported, target: str | None) -> None:
        self._changes[item] = target
        self._changed_statements.add(item.statement)
        self._sole_values.pop(item.name, None)

    def replace(self, item: Imported, line: str) -> None:
        """Replace the import by a statement that gives the name its value."""
        self.drop(item)
        self._replacements[item.statement].append(line)

    def provide(self, line: str, before: ast.stmt) -> None:
        """A rule has added this import itself."""
        self._provided[line] = before.lineno

    def value(self, item: Imported) -> str | None:
        """What the name will stand for."""
        return self._changes.get(item, item.value)

    def spell(self, target: str, at: Located, beside: Sequence[Imported] = ()) -> str:
        """An expression for a full name. If it takes a new import, that follows `beside`, or the imports above `at`."""
        root = target.partition(".")[0]
        if root == "builtins" and not self._names.bindings(target.split(".")[1]):
            return target.removeprefix("builtins.")
        if not self.load(target, at, beside):
            items = [item for item in self._first_at_top if item.statement.lineno < at.lineno]
            items += [item for item in self._without_repeats(beside) if item in self._places]
            spellings = [
                (spelling.count("."), self._places[item], spelling)
                for item in items
                if (spelling := self._through(item.name, target))
            ]
            if spellings:
                return min(spellings)[-1]
        # Not `tf`: through a star import, that could replace another file's.
        package, name = (_V1, "tf1") if within(target, _V1) else (root, root)
        while self._names.bindings(name) and self._sole_value(name) != package:
            name += "_"
        if name != package or not _SUBMODULE.match(target):
            module = "tensorflow.keras" if name == "tensorflow" else package
            self._need(f"import {module}" if name == package else f"import {package} as {name}", at, beside)
        return name + target[len(package) :]

    def load(self, target: str, at: Located, beside: Sequence[Imported]) -> bool:
        """Import the module that holds a name, if its package does not. Returns whether it is such a name."""
        match = _SUBMODULE.match(target)
        if match and not any(within(self._changes.get(item) or item.target, match[0]) for item in beside):
            self._need(f"import {match[0]}", at, beside)
        return bool(match)

    @functools.cached_property
    def _first_at_top(self) -> list[Imported]:
        """The first top-level import of each name."""
        items = {item.name: item for item in reversed(self._names.imported) if item.statement in self._top}
        return list(items.values())

    def _without_repeats(self, items: Sequence[Imported]) -> Sequence[Imported]:
        """An import adds nothing after a top-level one of its name. Joined scripts have hundreds of such."""
        if len(items) < 2:
            return items
        if id(items) not in self._unrepeated:
            kept, at_top = [], set()
            for item in sorted(items, key=lambda item: item.statement.lineno):
                if item.name not in at_top:
                    kept.append(item)
                if item.statement in self._top:
                    at_top.add(item.name)
            self._unrepeated[id(items)] = (items, kept)
        return self._unrepeated[id(items)][1]

    def _sole_value(self, name: str) -> str | None:
        """What the name will stand for, if that is one imported thing in the whole file."""
        if name not in self._sole_values:
            values = {self.value(item) if isinstance(item, Imported) else None for item in self._names.bindings(name)}
            self._sole_values[name] = values.pop() if len(values) == 1 else None
        return self._sole_values[name]

    def _through(self, name: str, target: str) -> str | None:
        value = self._sole_value(name)
        if value == _V1 and within(target, "tensorflow.keras"):
            value = "tensorflow"
        if not value or not within(target, value):
            return None
        return name + target[len(value) :]

    def _need(self, line: str, at: Located, beside: Sequence[Imported]) -> None:
        if self._provided.get(line, math.inf) <= at.lineno:
            return
        for statement in self._top_imports_by_text.get(line, ()):
            if _last_line(statement) < at.lineno and statement not in self._changed_statements:
                return
        anchors: list[ast.stmt | None] = [item.statement for item in self._without_repeats(beside)]
        if not anchors:
            above = bisect.bisect_left(self._top_imports, at.lineno, key=_last_line)
            anchors.append(self._top_imports[above - 1] if above else None)
        self._needs[line].update(dict.fromkeys(anchors))

    @functools.cached_property
    def _top_imports_by_text(self) -> dict[str, list[Import]]:
        """Only `import` statements, as no other kind is ever needed."""
        statements: dict[str, list[Import]] = collections.defaultdict(list)
        for statement in self._top_imports:
            if isinstance(statement, ast.Import):
                statements[ast.unparse(statement)].append(statement)
        return statements

    def edits(self) -> Iterator[Edit]:
        after: dict[ast.stmt | None, list[str]] = collections.defaultdict(list)
        for line, anchors in self._needs.items():
            for anchor in sorted(anchors, key=lambda anchor: anchor.lineno if anchor else 0):
                after[anchor].append(line)
                if anchor is None or anchor in self._top:
                    break
        for replaced, lines in self._replacements.items():
            after[replaced] += lines
        changed: dict[Import, dict[ast.alias, str | None]] = collections.defaultdict(dict)
        for item, target in self._changes.items():
            changed[item.statement][item.alias] = target
        for statement, targets in changed.items():
            yield from self._rewritten(statement, targets, after[statement])
        for anchor, lines in after.items():
            if lines:
                yield (
                    self._source.add_after(anchor, *lines) if anchor else self._source.add_before(self._first(), *lines)
                )

    def _first(self) -> ast.stmt:
        """The first statement that is not a docstring, a magic or an import from the future."""
        for statement in self._source.tree.body:
            inert = isinstance(statement, ast.Expr) and (
                isinstance(statement.value, ast.Constant) or dotted(statement.value)
            )
            if not inert and getattr(statement, "module", "") != "__future__":
                break
        return statement

    def _rewritten(self, statement: Import, targets: dict[ast.alias, str | None], extra: list[str]) -> Iterator[Edit]:
        """What does not fit the statement any more joins `extra`, the lines that follow it."""
        source, home = self._source, ""
        if isinstance(statement, ast.ImportFrom):
            home = "." * statement.level + (statement.module or "")
            first = next(filter(None, targets.values()), "")
            if len(targets) == len(statement.names) and _split(first)[0] and not _is_inside_a_stand_in(first):
                match = _FROM.match(source.text, source.span(statement)[0])
                assert match is not None
                yield Edit(*match.span(1), home := _split(first)[0])
        leaving, moved = [], []
        for alias, target in targets.items():
            module, last = _split(target or "")
            name = alias.asname or alias.name.partition(".")[0]
            # A stand-in is a name of its package, whatever it stands for.
            is_module = target and not target.startswith((".", "tfload.legacy."))
            if target and isinstance(statement, ast.Import) and is_module:
                yield source.replace(alias, _as(target, name))
            elif target and home and module == home:
                if last != alias.name:
                    yield source.replace(alias, _as(last, name))
            else:
                leaving.append(alias)
                moved += _importing(target, name) if target else []
        extra[:0] = moved
        if len(leaving) == len(statement.names):
            yield source.replace(statement, extra.pop(0)) if extra else source.remove(statement)
        else:
            spans = [source.span(alias) for alias in statement.names]
            yield from lists.removing(source.text, spans, {source.span(alias) for alias in leaving})


def _last_line(statement: ast.stmt) -> int:
    return statement.end_lineno or 0


def _is_inside_a_stand_in(target: str) -> bool:
    return target.startswith("tfload.legacy.") and target.count(".") > 2


def _importing(target: str, name: str) -> list[str]:
    if _is_inside_a_stand_in(target):
        return ["import tfload", f"{name} = {target}"]
    module, last = _split(target)
    return [f"from {module} " * bool(module) + f"import {_as(last, name)}"]


def _split(target: str) -> tuple[str, str]:
    name = target.lstrip(".")
    module, _, last = name.rpartition(".")
    return target[: len(target) - len(name)] + module, last


def _as(target: str, name: str) -> str:
    return target if target == name else f"{target} as {name}"
