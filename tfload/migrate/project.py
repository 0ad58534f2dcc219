"""Migrate a set of files together: bytes in, bytes and notes out."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from tfload.errors import ConversionError
from tfload.migrate import entry_points, links, python2_syntax, source
from tfload.migrate.module import Module
from tfload.migrate.names import TOO_DEEP
from tfload.migrate.notebook import MAGICS, UNREADABLE, Notebook, is_notebook
from tfload.migrate.rules import DEFAULT_RULES, RULES, Rule, python2
from tfload.migrate.script import MOST_BYTES, Parser, Script
from tfload.migrate.silence import Silences
from tfload.migrate.source import Edit, Note

OTHER_FILES, COMMENTS = "other-files", "comments"
_READ_ERRORS = (SyntaxError, ValueError, LookupError, RecursionError, MemoryError, ConversionError)


@dataclasses.dataclass
class Outcome:
    path: Path
    before: bytes
    after: bytes
    # The same notes, at their places in `before` and in `after`.
    notes: list[Note] = dataclasses.field(default_factory=list)
    notes_after: list[Note] = dataclasses.field(default_factory=list)
    encoding: str = "utf-8"
    packages: list[str] = dataclasses.field(default_factory=list)
    keras_calls: list[str] = dataclasses.field(default_factory=list)

    @property
    def changed(self) -> bool:
        return self.after != self.before

    def refuse(self, note: Note) -> None:
        self.after = self.before
        self.notes = self.notes_after = [note, *self.notes]


def migrate(
    files: Mapping[Path, bytes], rules: Sequence[Rule] = DEFAULT_RULES, advance: Callable[[], None] = lambda: None
) -> list[Outcome]:
    """`advance` is called twice for each file."""
    outcomes = {path: Outcome(path, data, data) for path, data in files.items()}
    opened = {}
    for path, data in files.items():
        try:
            opened[path] = _open(path, data, rules)
        except _READ_ERRORS as error:
            if not Silences(data[:MOST_BYTES].decode("latin-1")).cover(0, UNREADABLE):
                outcomes[path].refuse(_unreadable(error, python2 in rules))
        advance()
    modules = [module for _, module in opened.values()]
    unnamed = list(_unnamed(modules, {path.resolve() for path in files}, rules))
    links.link(modules + unnamed)
    stale = {module for module in unnamed if _would_change(module, rules)}
    for path, outcome in outcomes.items():
        try:
            if path in opened:
                _rewrite(outcome, *opened[path], rules, stale)
        except Exception as error:  # One bad file, or one fault of ours, does not stop the rest.
            cause = error if isinstance(error, ConversionError) else f"tfload failed on it ({error!r})"
            outcome.refuse(Note(1, 1, UNREADABLE, f"This file is unchanged, because {cause}. Migrate it by hand."))
        advance()
    return list(outcomes.values())


def _open(path: Path, data: bytes, rules: Sequence[Rule]) -> tuple[Script | Notebook, Module]:
    parser: Parser = python2_syntax.as_python3
    if python2 not in rules or (b"tfload:" in data and Silences(data.decode("latin-1")).cover(0, python2.NAME)):
        parser = lambda text: (text, source.parse(text), False)  # noqa: E731
    document = (Notebook if is_notebook(path) else Script)(data, parser)
    return document, Module(path, document.source, document.is_python2)


def _apply(module: Module, rules: Sequence[Rule]) -> list[Note]:
    """Leaves the edits in `module.edits`."""
    notes = []
    for rule in rules:
        for found in rule.check(module):
            if isinstance(found, Note):
                notes.append(found)
            elif not module.silences.cover(found.start, rule.NAME):
                module.edits.append(found)
    module.edits[:0] = module.importing.edits()
    return notes


def _rewrite(
    outcome: Outcome, document: Script | Notebook, module: Module, rules: Sequence[Rule], stale: set[Module]
) -> None:
    text = module.source
    found = {*_apply(module, rules), *_left_out(module, stale), *_misspelt(module)}
    notes = sorted(note for note in found if not module.silences.cover(text.offset(note.line, note.column), note.rule))
    outcome.encoding = document.encoding
    outcome.notes = _ordered([*document.notes, *document.placed(notes, text.text, False)])
    edits: list[Edit] = module.edits
    new = text.edited(edits)
    outcome.after = document.encode(new)
    moved = text.followed(notes, edits, new) if notes else []
    outcome.notes_after = _ordered([*document.notes, *document.placed(moved, new, True)])
    outcome.packages, outcome.keras_calls = sorted(module.packages), list(entry_points.keras_calls(module))


def _ordered(notes: Iterable[Note]) -> list[Note]:
    return sorted(notes, key=lambda note: (note.cell, note))


def _unreadable(error: Exception, tried_python2: bool) -> Note:
    if isinstance(error, RecursionError | MemoryError) or "too many " in str(error):
        error = ConversionError(TOO_DEEP)
    if isinstance(error, ConversionError):
        return Note(1, 1, UNREADABLE, f"This file is unchanged, because {error}. Mend that, or migrate it by hand.")
    if isinstance(error, UnicodeDecodeError):
        line = error.object.count(b"\n", 0, error.start) + 1
        message = f"This is not {error.encoding}, so the file is unchanged. Name its encoding in a `# coding:` line."
        return Note(line, 1, UNREADABLE, message)
    cause = error.msg if isinstance(error, SyntaxError) else error
    remedy = "Mend that" if tried_python2 else "If it is Python 2, select the python2 rule. Otherwise mend it"
    message = f"This file cannot be read as Python ({cause}), so it is unchanged. {remedy}, and migrate again."
    if not isinstance(error, SyntaxError):
        return Note(1, 1, UNREADABLE, message)
    return Note(error.lineno or 1, error.offset or 1, UNREADABLE, message, (error.text or "").rstrip("\r\n"))


def _unnamed(modules: Sequence[Module], known: set[Path], rules: Sequence[Rule]) -> Iterator[Module]:
    """The modules beside these that they import. They are read for what they tell, and never written."""
    pending, tried = list(modules), set()
    while pending:
        module = pending.pop()
        for item in module.names.imported:
            path = module.path.parent / (item.target.lstrip(".").partition(".")[0] + ".py")
            if path in tried:
                continue
            tried.add(path)
            try:
                if path.is_file() and path.resolve() not in known and path.stat().st_size <= MOST_BYTES:
                    known.add(path.resolve())
                    pending.append(_open(path, path.read_bytes(), rules)[1])
                    yield pending[-1]
            except (OSError, *_READ_ERRORS):
                continue


def _would_change(module: Module, rules: Sequence[Rule]) -> bool:
    try:
        _apply(module, rules)
    except (ConversionError, RecursionError):
        return True
    return bool(module.edits) or module.has_python2_syntax


def _misspelt(module: Module) -> Iterator[Note]:
    for start, name in module.silences.unknown({*(rule.NAME for rule in RULES), UNREADABLE, MAGICS, OTHER_FILES}):
        line = len(source.split_lines(module.source.text[:start] + " "))
        message = f"There is no rule {name!r}, so this comment switches nothing off. `--list-rules` shows the names."
        yield Note(line, 1, COMMENTS, message, module.source.lines[line - 1].rstrip("\r\n"))


def _left_out(module: Module, stale: set[Module]) -> Iterator[Note]:
    for statement, other in module.imports:
        if other in stale:
            message = (
                f"{other.path.name} is legacy code too, and was not named. Migrate it as well, or the whole folder."
            )
            yield module.source.note(statement, OTHER_FILES, message)
