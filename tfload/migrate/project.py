"""Migrate a set of files together, since what one file needs can depend on the files that import it."""

import collections
import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path

from tfload.errors import ConversionError
from tfload.migrate.module import Module
from tfload.migrate.rules import RULES
from tfload.migrate.source import Edit, Note, Source

UNREADABLE = "unreadable"
OTHER_FILES = "other-files"
_PARSE_ERRORS = (SyntaxError, ValueError, RecursionError, MemoryError)


@dataclasses.dataclass
class Outcome:
    path: Path
    before: bytes
    after: bytes
    notes: list[Note] = dataclasses.field(default_factory=list)
    encoding: str = "utf-8"

    @property
    def changed(self) -> bool:
        return self.after != self.before


def migrate(files: Mapping[Path, bytes]) -> list[Outcome]:
    outcomes = {path: Outcome(path, data, data) for path, data in files.items()}
    modules = {}
    for path, data in files.items():
        try:
            modules[path] = Module(Source(data))
        except _PARSE_ERRORS as error:
            outcomes[path].notes.append(_unreadable(error))
    _link(modules)
    given = {path.resolve() for path in files}
    for path, module in modules.items():
        outcome = outcomes[path]
        found = [item for rule in RULES for item in rule.check(module)]
        notes = {item for item in found if isinstance(item, Note)} | set(_left_out(path, module, given))
        edits = [item for item in found if isinstance(item, Edit)]
        try:
            outcome.after = module.source.edited(edits) if edits else outcome.before
        except ConversionError as error:
            notes.add(Note(1, 1, UNREADABLE, f"This file is unchanged, because {error}. Migrate it by hand."))
        outcome.notes, outcome.encoding = sorted(notes), module.source.encoding
    return list(outcomes.values())


def _unreadable(error: Exception) -> Note:
    cause = error.msg if isinstance(error, SyntaxError) else str(error) or "it is nested too deeply"
    message = f"Python 3 cannot read this file ({cause}), so it is unchanged. Mend that, and migrate again."
    if not isinstance(error, SyntaxError):
        return Note(1, 1, UNREADABLE, message)
    return Note(error.lineno or 1, error.offset or 1, UNREADABLE, message, (error.text or "").rstrip("\r\n"))


def _link(modules: Mapping[Path, Module]) -> None:
    """Mark each file that works with TF1 files. Imports are matched by the module's last name."""
    by_name = collections.defaultdict(list)
    for path, module in modules.items():
        by_name[path.parent.name if path.stem == "__init__" else path.stem].append((path, module))
    for path, module in modules.items():
        for item in module.names.imported:
            for namesakes in (by_name.get(name, []) for name in item.target.split(".")):
                for _, other in [entry for entry in namesakes if entry[0].parent == path.parent] or namesakes:
                    module.imports.append((item.statement, other))
                    other.importers.append(module)
    pending = [module for module in modules.values() if module.needs_tf1]
    for module in modules.values():
        module.beside_tf1 = bool(pending)
    while pending:
        module = pending.pop()
        # Whoever imports a file that runs a session builds TF1 graphs for it, unless it is plainly newer.
        callers = [other for other in module.importers if module.sessions and not other.is_modern]
        for other in (*(other for _, other in module.imports), *callers):
            if not other.works_with_tf1:
                other.works_with_tf1 = True
                pending.append(other)


def _left_out(path: Path, module: Module, given: set[Path]) -> Iterator[Note]:
    """Modules beside this file that it imports, that need migrating, and that were not named."""
    if not module.uses:
        return
    for item in module.names.imported:
        sibling = path.with_name(item.target.lstrip(".").partition(".")[0] + ".py")
        try:
            if sibling.resolve() in given or not sibling.is_file():
                continue
            other = Module(Source(sibling.read_bytes()))
        except (OSError, *_PARSE_ERRORS):
            continue
        other.works_with_tf1 = module.needs_tf1
        if any(isinstance(found, Edit) for rule in RULES for found in rule.check(other)):
            message = f"{sibling.name} is TF1 code too, and was not named. Migrate it as well, or the whole folder."
            yield module.source.note(item.statement, OTHER_FILES, message)
