"""Migrate a set of files together: bytes in, bytes and notes out."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from tfload.errors import ConversionError
from tfload.migrate import evidence, parallel
from tfload.migrate.analysis import entry_points, links, nearby
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import TOO_DEEP
from tfload.migrate.dialect import Dialect
from tfload.migrate.old_keras import target
from tfload.migrate.python2.syntax import as_python3
from tfload.migrate.rules import DEFAULT_RULES, NATIVE, RULES, Rule, python2
from tfload.migrate.rules.keras import tf_keras
from tfload.migrate.text import source
from tfload.migrate.text.draft import Draft
from tfload.migrate.text.notebook import MAGICS, UNREADABLE, Notebook, is_notebook
from tfload.migrate.text.script import MOST_BYTES, Parser, Script
from tfload.migrate.text.silence import Silences
from tfload.migrate.text.source import Level, Note, SourceText

OTHER_FILES, COMMENTS = "other-files", "comments"
_MOST_TURNS = 6
_BYTES_FOR_A_FORK = 100_000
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
    verifiable_call: str = ""
    dialect: Dialect = dataclasses.field(default_factory=Dialect)
    # The scripts that load this file, if it has a note that stops them.
    scripts: list[Path] = dataclasses.field(default_factory=list)
    # What was decided for the whole program, and the user should know.
    decisions: list[str] = dataclasses.field(default_factory=list)

    @property
    def changed(self) -> bool:
        return self.after != self.before

    def refuse(self, note: Note) -> None:
        self.after = self.before
        self.notes = self.notes_after = [note, *self.notes]


def migrate(
    files: Mapping[Path, bytes],
    rules: Sequence[Rule] = DEFAULT_RULES,
    advance: Callable[[], None] = lambda: None,
    earlier: Mapping[Path, bytes] | None = None,
    chosen: Mapping[str, str] | None = None,
) -> list[Outcome]:
    """Migrate the files, and call `advance` twice for each. `earlier` has past texts, which show what they were.

    `chosen` has the parts of the dialect that the user gave.
    """
    native_rules = [rule for rule in rules if rule in NATIVE]
    rules = [rule for rule in rules if rule not in NATIVE]
    outcomes = {path: Outcome(path, data, data) for path, data in files.items()}
    opened = {}
    for path, data in files.items():
        try:
            opened[path] = _open(path, data, rules)
        except _READ_ERRORS as error:
            if not Silences(data[:MOST_BYTES].decode("latin-1")).cover(0, UNREADABLE):
                outcomes[path].refuse(_unreadable(error, python2 in rules))
        advance()
    modules, read = [module for _, module in opened.values()], functools.partial(_as_evidence, rules=rules)
    unnamed = nearby.modules(modules, files, read)
    past = list(filter(None, (read(path, data) for path, data in (earlier or {}).items())))
    # Of two modules with one name, an import leads to the last.
    links.link(past + modules + unnamed)
    evidence.decide(past + modules + unnamed, chosen or {})
    target.choose(past + modules + unnamed, may_move=tf_keras in rules)
    imported = {dependency for module in modules for dependency in links.imported(module)}
    stale = {module: _left_to_do(module, rules) for module in unnamed if module in imported}
    if native_rules:
        _migrate_in_rounds(outcomes, opened, rules, native_rules, unnamed, stale, advance)
        return list(outcomes.values())

    def migrate_file(outcome: Outcome) -> Outcome:
        if outcome.path in opened:
            document, module = opened[outcome.path]
            with _guarded(outcome):
                _finish(outcome, document, _first_draft(outcome, module, rules, stale))
        return outcome

    processes = min(parallel.available_processes(), len(files), sum(map(len, files.values())) // _BYTES_FOR_A_FORK)
    results = []
    for outcome in parallel.forked_map(migrate_file, list(outcomes.values()), max(processes, 1)):
        results.append(outcome)
        advance()
    return results


def _migrate_in_rounds(
    outcomes: Mapping[Path, Outcome],
    opened: Mapping[Path, tuple[Script | Notebook, Module]],
    rules: Sequence[Rule],
    native_rules: Sequence[Rule],
    unnamed: Sequence[Module],
    stale: Mapping[Module, str],
    advance: Callable[[], None],
) -> None:
    """Apply `rules`, and then each of `native_rules` to what they have made of the whole project."""
    drafts = {}
    for path, outcome in outcomes.items():
        if path in opened:
            with _guarded(outcome):
                drafts[path] = _first_draft(outcome, opened[path][1], rules, stale)
        advance()
    # A file that could not be migrated still tells what it uses.
    context = [*unnamed, *(module for path, (_, module) in opened.items() if path not in drafts)]
    for rule in native_rules:
        # One rewrite can make another provable.
        for turn in range(_MOST_TURNS, 0, -1):
            if not _revise(drafts, context, rule, is_last=turn == 1):
                break
    for path, draft in drafts.items():
        with _guarded(outcomes[path]):
            _finish(outcomes[path], opened[path][0], draft)


@contextlib.contextmanager
def _guarded(outcome: Outcome) -> Iterator[None]:
    """One bad file, or one fault of ours, does not stop the rest."""
    try:
        yield
    except Exception as error:
        outcome.refuse(Note(1, 1, UNREADABLE, f"This file is unchanged, because {_cause(error)}. Migrate it by hand."))


def _cause(error: Exception) -> object:
    return error if isinstance(error, ConversionError) else f"tfload failed on it ({error!r})"


def _open(path: Path, data: bytes, rules: Sequence[Rule]) -> tuple[Script | Notebook, Module]:
    parser: Parser = as_python3
    if python2 not in rules or (b"tfload:" in data and Silences(data.decode("latin-1")).cover_file(python2.NAME)):
        parser = lambda text: (text, source.parse(text), False)  # noqa: E731
    document = (Notebook if is_notebook(path) else Script)(data, parser)
    return document, Module(path, document.source, document.is_python2)


def _as_evidence(path: Path, data: bytes, rules: Sequence[Rule]) -> Module | None:
    try:
        return _open(path, data, rules)[1]
    except _READ_ERRORS:
        return None


def _apply(module: Module, rules: Sequence[Rule]) -> list[Note]:
    """Leaves the edits in `module.edits`."""
    notes = []
    for rule in rules:
        module.running_rule = rule.NAME
        for change in rule.check(module):
            if isinstance(change, Note):
                notes.append(change)
            elif not module.silences.cover(change.start, rule.NAME):
                module.add_edit(change)
    module.finish_edits()
    return notes


def _first_draft(outcome: Outcome, module: Module, rules: Sequence[Rule], stale: Mapping[Module, str]) -> Draft:
    text, draft = module.source, Draft(module.source)
    all_notes = {*_apply(module, rules), *_left_out(module, stale), *_misspelt(module)}
    notes = sorted(
        note for note in all_notes if not module.silences.cover(text.offset(note.line, note.column), note.rule)
    )
    if module.is_generated:
        notes = []
    draft.revise(text, module.edits, notes)
    outcome.verifiable_call = entry_points.verifiable_call(module)
    outcome.dialect, outcome.decisions = module.dialect, module.decisions
    if any(note.level is Level.STOPS for note in notes):
        outcome.scripts = links.scripts(module)
    outcome.packages, outcome.keras_calls = sorted(module.packages), list(entry_points.keras_calls(module))
    return draft


def _revise(drafts: Mapping[Path, Draft], context: Sequence[Module], rule: Rule, is_last: bool) -> bool:
    """Run a rule on the text that the earlier ones have left. If it is to run again, that gives the notes."""
    modules, notes = {}, {}
    for path, draft in drafts.items():
        with contextlib.suppress(*_READ_ERRORS):  # It is reported when the file is written.
            modules[path] = Module(path, SourceText(draft.text))
    links.link([*modules.values(), *(Module(module.path, module.source) for module in context)])
    for path, module in modules.items():
        try:
            notes[path] = _apply(module, [rule])
            if module.edits:
                source.parse(module.source.edited(module.edits))
        except Exception as error:
            message = f"This rule leaves the file as it is, because {_cause(error)}."
            module.edits, notes[path] = [], [Note(1, 1, rule.NAME, message, level=Level.ADVICE)]
    goes_on = not is_last and any(module.edits for module in modules.values())
    for path, module in modules.items():
        drafts[path].revise(module.source, module.edits, [] if goes_on else notes[path])
    return goes_on


def _finish(outcome: Outcome, document: Script | Notebook, draft: Draft) -> None:
    outcome.encoding = document.encoding
    outcome.notes = _ordered([*document.notes, *document.placed(draft.notes, document.source.text, False)])
    outcome.after = document.encode(draft.text)
    outcome.notes_after = _ordered([*document.notes, *document.placed(draft.notes_after, draft.text, True)])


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


def _left_to_do(module: Module, rules: Sequence[Rule]) -> str:
    """What to say of a module that was not named, or nothing if it needs no work."""
    message = f"{module.path.name} is legacy code too, and was not named. Migrate it as well, or the whole folder."
    try:
        notes = _apply(module, rules)
    except Exception:  # The cause is reported when the file is named.
        return message
    # Once its importer is Python 3, nothing may show that this file was not.
    if module.dialect.python == "2" and (module.edits or any(note.rule == python2.NAME for note in notes)):
        return f"{message} Pass --python 2 then."
    return message if module.edits or module.has_python2_syntax else ""


def _misspelt(module: Module) -> Iterator[Note]:
    for start, name in module.silences.unknown({*(rule.NAME for rule in RULES), UNREADABLE, MAGICS, OTHER_FILES}):
        line = len(source.split_lines(module.source.text[:start] + " "))
        message = f"There is no rule {name!r}, so this comment switches nothing off. `--list-rules` shows the names."
        yield Note(line, 1, COMMENTS, message, module.source.lines[line - 1].rstrip("\r\n"), Level.RESULTS)


def _left_out(module: Module, stale: Mapping[Module, str]) -> Iterator[Note]:
    for statement, dependency in module.imports:
        if message := stale.get(dependency):
            yield module.source.note(statement, OTHER_FILES, message)
