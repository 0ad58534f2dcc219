"""Tie a project's files together, since what one needs can depend on those that it imports, or that import it."""

import collections
import dataclasses
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Binding, Dotted, Imported, Reference, dotted
from tfload.migrate.analysis.usage import once_per_module
from tfload.migrate.catalog import below_keras, below_tf, status
from tfload.migrate.old_keras import tables
from tfload.migrate.text.notebook import is_notebook

_FOREIGN = {"tensorflow", "keras", "tf_slim", "tfload", "numpy", "scipy", "sklearn", "skimage", "pandas", "PIL"}
# How many star imports in a row are followed.
_MOST_STARS = 6
_Parts = tuple[str, ...]
_File = tuple[_Parts, Module]


def link(modules: Sequence[Module]) -> None:
    files = _ModuleIndex(modules)
    project = list(modules)
    for module in modules:
        module.project = project
        for item in module.names.imported:
            for dependency, rest in files.along(module, item.target):
                module.links[item] = (dependency, rest)
                module.imports.append((item.statement, dependency))
                dependency.importers.append(module)
    for module in modules:
        module.references = [_borrowed(module, reference) for reference in module.names.references]
        stars = [value for value in module.names.at_top("*") if isinstance(value, Imported)]
        if stars:
            module.references += filter(None, (_foreign(module, node, (stars[-1],)) for node in module.names.unbound))
    tf1 = [module for module in modules if module.tf1_names]
    for module in reach(tf1, _in_one_graph):
        module.works_with_tf1 = True
    for module in reach([module for module in modules if module.imports_from("tensorflow.compat.v1")], _in_one_graph):
        module.works_with_compat_v1 = True
    grouped: set[Module] = set()
    place = {module: number for number, module in enumerate(modules)}
    for module in modules:
        if module not in grouped:
            group = sorted({module, *reach([module], _neighbours)}, key=place.__getitem__)
            grouped.update(group)
            for member in group:
                member.group, member.group_facts = group, module.group_facts


def _neighbours(module: Module) -> list[Module]:
    return [*imported(module), *module.importers]


def _in_one_graph(module: Module) -> list[Module]:
    # Whoever imports a file that runs a session builds TF1 graphs for it, unless it is plainly newer.
    return [
        *imported(module),
        *(importer for importer in module.importers if module.sessions and not importer.is_modern),
    ]


def imported(module: Module) -> list[Module]:
    return [dependency for _, dependency in module.imports]


def users(*modules: Module) -> set[Module]:
    """The files, and all that import them, directly or not."""
    return {*modules, *reach(modules, lambda member: member.importers)}


def loaded(*modules: Module) -> set[Module]:
    """The files, and all that they import, directly or not."""
    return {*modules, *reach(modules, imported)}


def program(*modules: Module) -> set[Module]:
    """The files, all that import them, and all that those import."""
    return loaded(*users(*modules))


def scripts(module: Module) -> list[Path]:
    """The scripts among its `users`."""

    def by_module() -> dict[Module, list[Path]]:
        paths = collections.defaultdict(list)
        for script in sorted((member for member in module.group if member.is_script), key=lambda member: member.path):
            for member in loaded(script):
                paths[member].append(script.path)
        return paths

    return module.group_fact("scripts", by_module)[module]


def loads(module: Module, fact: str, test: Callable[[Module], object]) -> bool:
    """Whether any file that is `loaded` with it passes the test, which `fact` names."""
    return module in module.group_fact(("loads", fact), lambda: users(*filter(test, module.group)))


def loads_tensorflow(module: Module) -> bool:
    return loads(module, "tensorflow", lambda member: member.uses)


def program_has(module: Module, fact: str, test: Callable[[Module], object]) -> bool:
    """Whether any file of its `program` passes the test, which `fact` names."""
    return module in module.group_fact(("program", fact), lambda: program(*filter(test, module.group)))


def reach(starts: Iterable[Module], step: Callable[[Module], Iterable[Module]]) -> set[Module]:
    """All that one or more steps lead to."""
    pending, reached = list(starts), set[Module]()
    while pending:
        for module in step(pending.pop()):
            if module not in reached:
                reached.add(module)
                pending.append(module)
    return reached


class _ModuleIndex:
    def __init__(self, modules: Sequence[Module]) -> None:
        self._parts = {module: Path(os.path.abspath(module.path)).with_suffix("").parts for module in modules}
        self._by_name: dict[str, list[_File]] = collections.defaultdict(list)
        self._namesakes: dict[_Parts, dict[_Parts, list[_File]]] = {}
        for module, parts in self._parts.items():
            if not is_notebook(module.path):
                parts = parts[:-1] if parts[-1] == "__init__" else parts
                self._by_name[parts[-1]].append((parts, module))

    def along(self, importer: Module, target: str) -> Iterator[tuple[Module, list[str]]]:
        """Each package and module that an import goes through, with the names that are left after it."""
        folder, names = self._parts[importer][:-1], target.lstrip(".").split(".")
        if level := len(target) - len(target.lstrip(".")):
            names = [*folder[: len(folder) + 1 - level], *names]
        elif names[0] in _FOREIGN:
            return
        for length in range(max(len(folder) + 1 - level, 1) if level else 1, len(names) + 1):
            for parts, candidate in self._nearest(tuple(names[:length]), folder):
                shadows = names[0] not in sys.stdlib_module_names or parts[:-length] == folder
                if candidate is not importer and shadows:
                    yield candidate, names[length:]

    def _nearest(self, wanted: _Parts, folder: _Parts) -> list[_File]:
        """The import path is not known, so the nearest namesake is taken."""
        if wanted[-1] not in self._by_name:
            return []
        if wanted not in self._namesakes:
            self._namesakes[wanted] = self._highest_below_each_folder(wanted)
        for length in range(len(folder), -1, -1):
            if files := self._namesakes[wanted].get(folder[:length]):
                return files
        return []

    def _highest_below_each_folder(self, wanted: _Parts) -> dict[_Parts, list[_File]]:
        highest: dict[_Parts, list[_File]] = collections.defaultdict(list)
        namesakes = [file for file in self._by_name[wanted[-1]] if file[0][-len(wanted) :] == wanted]
        for parts, module in sorted(namesakes, key=lambda file: len(file[0])):
            for length in range(len(parts) - len(wanted) + 1):
                files = highest[parts[:length]]
                if not files or len(files[0][0]) == len(parts):
                    files.append((parts, module))
        return highest


def exported(module: Module, name: str) -> tuple[Module, list[Binding]] | None:
    """The file that gives a top-level name its values, by way of star imports."""
    if values := module.names.at_top(name):
        return module, values
    known = _starred_names(module)
    if name not in known:
        known[name] = _through_stars(module, name, 0, {})
    return known[name]


@once_per_module
def _starred_names(module: Module) -> dict[str, tuple[Module, list[Binding]] | None]:
    return {}


def _through_stars(
    module: Module, name: str, depth: int, seen: dict[Module, int]
) -> tuple[Module, list[Binding]] | None:
    """`seen` has the least depth at which each file was searched."""
    if values := module.names.at_top(name):
        return module, values
    if depth >= seen.get(module, _MOST_STARS):
        return None
    seen[module] = depth
    for item in reversed(module.names.star_imports):
        if link := module.links.get(item):
            if origin := _through_stars(link[0], name, depth + 1, seen):
                return origin
        elif _brings(item.target[:-2], name):
            return module, [dataclasses.replace(item, target=item.target[:-1] + name)]
    return None


def _brings(package: str, name: str) -> bool:
    """Whether a star import of TensorFlow or Keras gave this name. Only legacy names of TensorFlow's matter."""
    if (inside := below_keras(package)) is not None:
        home = tables.successor(f"{inside}.*".lstrip(".")) or ""
        is_today = not home.startswith("=") and tables.has("v1", home[:-2]) and tables.has("v1", home[:-1] + name)
        return not name.startswith("_") and (is_today or tables.is_old_name(f"{inside}.{name}"))
    split = below_tf(f"{package}.{name}")
    return split is not None and status(split[0]) == "v1" != status(split[0].rpartition(".")[0])


def definitions(module: Module, node: Dotted) -> tuple[Module, list[Binding], list[str]] | None:
    """Follow a dotted name into the project's other files: the last file, its values, and the names that are left."""
    first, *rest = dotted(node) or [""]
    values = module.names.seen_from(node, first)
    origin = (module, values) if values else exported(module, first)
    for _ in range(8):
        if origin is None:
            return None
        home, values = origin
        item = values[-1]
        if not isinstance(item, Imported) or item not in home.links:
            break
        dependency, left = home.links[item]
        left = [*left, *rest[item.target.count(".") if item.is_plain else 0 :]]
        if not left:
            break
        origin, rest = exported(dependency, left[0]), left[1:]
    return home, values, rest


@once_per_module
def _own_targets(module: Module) -> dict[Binding, str]:
    return {reference.node: reference.targets[0] for reference in module.names.references}


def _foreign(module: Module, node: Dotted, through: tuple[Imported, ...]) -> Reference | None:
    home, values, rest = definitions(module, node) or (module, [], [])
    if not values:
        return None
    last = values[-1]
    base = last.value if isinstance(last, Imported) and last not in home.links else ""
    if not base and home is not module:
        base = _own_targets(home).get(last, "")
    if base.partition(".")[0] not in _FOREIGN:
        return None
    if home is not module:
        home.borrowers.append(module)
        module.lenders.add(home)
    return Reference(node, (".".join([base, *rest]),), through, False, base)


def _borrowed(module: Module, reference: Reference) -> Reference:
    """`utils.tf.train.batch`, or `tf.train.batch` after `from utils import tf`, as what it is."""
    if reference.unsure or reference.imports[-1] not in module.links:
        return reference
    return _foreign(module, reference.node, reference.imports) or reference
