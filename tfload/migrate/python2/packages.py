"""Implicit relative imports: inside a package, `import sibling` found the file beside it."""

import ast
from collections.abc import Iterator
from pathlib import Path

from tfload.migrate.analysis import links, usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Import, Imported
from tfload.migrate.python2 import guards
from tfload.migrate.text.source import Edit


@usage.once_per_module
def _packages(first: Module) -> set[Path]:
    return {module.path.parent for module in first.project if module.path.stem == "__init__"}


@usage.once_per_module
def _paths(first: Module) -> set[Path]:
    return {module.path for module in first.project}


def changes(module: Module) -> Iterator[Edit]:
    folder = module.path.parent
    if folder not in _packages(module.project[0]) or "absolute_import" in guards.futures(module):
        return
    siblings = [item for item in module.links if _is_sibling(module, item) and guards.is_open(module, item.statement)]
    if not siblings:
        return
    neighbours = {module, *links.reach([module], _importers_in_same_folder)}
    if not any(_is_loaded_in_package(neighbour) for neighbour in neighbours):
        return
    # A script has no package to be relative to, and neither have the files that it imports by their bare names.
    is_also_alone = any(neighbour.is_script for neighbour in neighbours)
    for statement in dict.fromkeys(item.statement for item in siblings):
        lines = list(_relative(statement, {item.alias for item in siblings}))
        if is_also_alone and module.source.is_alone(statement):
            lines = ["if __package__:", *(f"    {line}" for line in lines), "else:", f"    {ast.unparse(statement)}"]
            yield module.source.replace(
                statement, (module.source.newline + module.source.indent(statement)).join(lines)
            )
        elif isinstance(statement, ast.ImportFrom):
            start = module.source.text.index(statement.module or "", module.source.span(statement)[0] + len("from"))
            yield Edit(start, start, ".")
        elif all(item.alias.asname or "." not in item.target for item in siblings if item.statement is statement):
            for item in siblings:
                if item.statement is statement:
                    module.importing.retarget(item, f".{item.target}")
        else:
            yield module.source.replace(statement, "; ".join(lines))


def _importers_in_same_folder(module: Module) -> list[Module]:
    return [importer for importer in module.importers if importer.path.parent == module.path.parent]


def _is_sibling(module: Module, item: Imported) -> bool:
    first = item.package
    if not first or first == module.path.stem:
        return False
    paths = _paths(module.project[0])
    return module.path.parent / f"{first}.py" in paths or module.path.parent / first / "__init__.py" in paths


def _is_loaded_in_package(module: Module) -> bool:
    """Whether another file imports it through its package's name, or relatively."""
    if module.path.stem == "__init__":
        return True
    package = module.path.parent.name
    return any(
        dependency is module and (item.target.startswith(".") or package in item.target.split(".")[:-1])
        for importer in module.importers
        for item, (dependency, _) in importer.links.items()
    )


def _relative(statement: Import, siblings: set[ast.alias]) -> Iterator[str]:
    if isinstance(statement, ast.ImportFrom):
        yield ast.unparse(statement).replace("from ", "from .", 1)
        return
    for alias in statement.names:
        package, _, last = alias.name.rpartition(".")
        if alias not in siblings:
            yield f"import {ast.unparse(alias)}"
        elif alias.asname:
            yield f"from .{package} import {last} as {alias.asname}"
        else:
            first = alias.name.partition(".")[0]
            if package:
                yield f"from .{package} import {last} as {first}"
            yield f"from . import {first}"
