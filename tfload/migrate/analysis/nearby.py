"""The files that were not named, but import the named ones or are imported by them. They are read and never written."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from tfload.migrate.analysis.module import Module
from tfload.migrate.files.disk import real, regular_bytes
from tfload.migrate.text.script import MOST_BYTES

Reader = Callable[[Path, bytes], Module | None]


def modules(named: Sequence[Module], paths: Iterable[Path], read: Reader) -> list[Module]:
    """Read the unnamed files that are tied to the named ones. `paths` includes those that could not be read."""
    files = _Neighbourhood(paths, read)
    importers = files.importers([module for module in named if os.path.isfile(module.path)])
    return importers + files.imported([*named, *importers])


class _Neighbourhood:
    def __init__(self, named: Iterable[Path], read: Reader) -> None:
        self._read = read
        self._taken = {Path(os.path.abspath(path)) for path in named}
        self._roots: dict[Path, list[Path]] = {}
        self._is_file, self._is_folder = functools.cache(os.path.isfile), functools.cache(os.path.isdir)

    def importers(self, modules: Sequence[Module]) -> list[Module]:
        """Read the files that import these, directly or not."""
        importers: list[Module] = []
        while modules:
            names: dict[Path, set[str]] = {}
            for module in modules:
                for folder in self._import_roots(module):
                    names.setdefault(folder, set()).add(_name(module.path))
            modules = [module for folder in sorted(names) for module in self._importing(folder, names[folder])]
            importers += modules
        return importers

    def imported(self, modules: Sequence[Module]) -> list[Module]:
        """Read the files that these import, directly or not."""
        dependencies, pending = [], list(modules)
        tried: set[tuple[Path, str]] = set()
        while pending:
            importer = pending.pop()
            wanted = {(root, item.target) for root in self._import_roots(importer) for item in importer.names.imported}
            for root, target in sorted(wanted - tried):
                for path in self._along(root, target):
                    if (data := self._untaken_bytes(path)) is not None and (module := self._read(path, data)):
                        dependencies.append(module)
                        pending.append(module)
                    self._take(path)
            tried |= wanted
        return dependencies

    def _importing(self, folder: Path, names: set[str]) -> Iterator[Module]:
        try:
            paths = [folder / name for name in sorted(os.listdir(folder)) if name.endswith(".py")]
        except OSError:
            return
        for path in paths:
            data = self._untaken_bytes(path)
            if data is None or not any(os.fsencode(name) in data for name in names):
                continue
            module = self._read(path, data)
            if module and any(names.intersection(item.target.split(".")) for item in module.names.imported):
                self._take(path)
                yield module

    def _along(self, root: Path, target: str) -> Iterator[Path]:
        """The files that importing a dotted name from this folder would run."""
        folder = str(root)
        for name in target.lstrip(".").split("."):
            folder = os.path.join(folder, name)
            if self._is_file(folder + ".py"):
                yield Path(folder + ".py")
            if not self._is_folder(folder):
                return
            if self._is_file(package := os.path.join(folder, "__init__.py")):
                yield Path(package)

    def _import_roots(self, module: Module) -> list[Path]:
        """Its folder and, if that is a package, each folder up to the one that holds the outermost package."""
        folder = module.path.parent
        if folder not in self._roots:
            roots = self._roots[folder] = [Path(os.path.abspath(folder))]
            while os.path.isfile(roots[-1] / "__init__.py") and roots[-1].name:
                roots.append(roots[-1].parent)
        return self._roots[folder]

    def _untaken_bytes(self, path: Path) -> bytes | None:
        if path in self._taken or real(path) in self._real_taken:
            return None
        try:
            return regular_bytes(path, MOST_BYTES)
        except OSError:
            return None

    def _take(self, path: Path) -> None:
        if path not in self._taken:
            self._taken.add(path)
            self._real_taken.add(real(path))

    @functools.cached_property
    def _real_taken(self) -> set[Path]:
        """It is not needed where a whole project was named."""
        return set(map(real, self._taken))


def _name(path: Path) -> str:
    """The name that an import of this file goes through."""
    return Path(os.path.abspath(path)).parent.name if path.stem == "__init__" else path.stem
