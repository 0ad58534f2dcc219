"""Outcomes as text, and as JSON."""

import collections
import dataclasses
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from tfload.migrate.dialect import VERSIONS, Dialect
from tfload.migrate.project import Outcome
from tfload.migrate.text.diff import unified
from tfload.migrate.text.source import Level, Note
from tfload.terminal import masked

_FRAME_WIDTH = 160
_MOST_LISTED = 10


def guide_section(note: Note) -> str:
    return f"migration_guide.md#{note.rule}"


@dataclasses.dataclass(frozen=True)
class Finding:
    path: Path
    note: Note
    scripts: Sequence[Path]

    @property
    def place(self) -> str:
        cell = f":cell {self.note.cell}" if self.note.cell else ""
        return f"{masked(self.path)}{cell}:{self.note.line}"


def findings(all_findings: Sequence[Finding], with_advice: bool) -> Iterator[str]:
    """Yield what stops each script, then what may change results, then advice. A repeated cause is told once."""
    causes: dict[tuple[Level, str, str], list[Finding]] = collections.defaultdict(list)
    for finding in all_findings:
        causes[finding.note.level, finding.note.rule, finding.note.message].append(finding)
    sections: dict[tuple[Level, str], list[list[Finding]]] = collections.defaultdict(list)
    for (level, _, _), places in causes.items():
        sections[level, _heading(level, places)].append(places)
    for (level, heading), section in sorted(sections.items()):
        yield f"\n{heading}"
        if level is Level.ADVICE and not with_advice:
            yield from _folded([finding for places in section for finding in places])
        else:
            yield from map(_cause, section)


def _heading(level: Level, places: Sequence[Finding]) -> str:
    if level is not Level.STOPS:
        return "May change results:" if level is Level.RESULTS else "Advice:"
    scripts = {script for finding in places for script in finding.scripts or [finding.path]}
    return f"Will stop {_listed(list(map(masked, sorted(scripts))))}:"


def _listed(names: Sequence[str], most: int = _MOST_LISTED) -> str:
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


def _cause(places: Sequence[Finding]) -> str:
    first, *repeats = places
    note = first.note
    lines = [f"{first.place}:{note.column}: {note.rule}: {masked(note.message)}"]
    if note.code:
        start = max(0, note.column - _FRAME_WIDTH * 3 // 4)
        margin = re.sub(r"[^\t]", " ", note.code[start : note.column - 1])
        lines += [f"    {masked(note.code[start : start + _FRAME_WIDTH])}", f"    {margin}^"]
    if again := [place for place in dict.fromkeys(repeat.place for repeat in repeats) if place != first.place]:
        lines.append(f"    Also at {_listed(again)}")
    return "\n".join([*lines, f"    See {guide_section(note)}"])


def _folded(advice: Sequence[Finding]) -> Iterator[str]:
    by_rule: dict[str, list[str]] = collections.defaultdict(list)
    for finding in advice:
        by_rule[finding.note.rule].append(finding.place)
    for rule, places in by_rule.items():
        yield f"    {rule}: {_listed(places, 1)}"
    yield "    None of it has to be followed. To read it, run this again with --advice."


def diff(outcome: Outcome) -> bytes:
    """A patch in the file's own encoding."""
    before, after = (re.findall(rb"[^\n]*\n|[^\n]+", data) for data in (outcome.before, outcome.after))
    name = _patch_name(outcome.path)
    lines = unified(before, after, name)
    return b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)


def _patch_name(path: Path) -> bytes:
    name = os.fsencode(path.as_posix())
    if not str(path).isprintable() or name.startswith(b'"'):
        # `patch` and git both read a C string.
        return b'"%s"' % re.sub(rb'[^ -~]|["\\]', lambda match: b"\\%03o" % ord(match[0]), name)
    # A tab tells `patch` where a name with spaces ends.
    return name + b"\t" * (b" " in name)


def as_json(outcome: Outcome, notes: Sequence[Note]) -> dict[str, object]:
    return {
        "path": str(outcome.path),
        "changed": outcome.changed,
        "dialect": {subject: getattr(outcome.dialect, subject) for subject in VERSIONS},
        "notes": list(map(_note_as_json, notes)),
        "scripts": list(map(str, outcome.scripts)),
        "decisions": outcome.decisions,
        "packages": outcome.packages,
        "keras_calls": outcome.keras_calls,
    }


def _note_as_json(note: Note) -> dict[str, object]:
    more = {"level": note.level.name.lower(), "advice": note.advice, "guide": guide_section(note)}
    return dataclasses.asdict(note) | more


def unfinished(journal: Path) -> str:
    return (
        f"A run has not finished with the files in {masked(journal.parent)}. Migrate them all again to finish it, "
        f"and keep {journal.name} there until then."
    )


def verify_command(outcomes: Sequence[Outcome], places: Mapping[Path, tuple[Path | None, Path]]) -> str:
    """Write a `tfload verify` command. `places` has each file's original, unless only git does, and its new path."""
    outcome = next(
        (result for result in outcomes if result.changed and result.verifiable_call and result.path in places), None
    )
    if outcome is None:
        return ""
    old, new = places[outcome.path]
    rest = shlex.join([str(new), "--call", outcome.verifiable_call])
    # Today's TensorFlow cannot run these originals.
    if any(result.dialect.python == "2" or result.dialect.tensorflow == "0" or result.packages for result in outcomes):
        rest += ' --old-python "$PYTHON_WITH_TF1"'
    if old:
        return f"tfload verify {shlex.quote(str(old))} {rest}"
    top = os.path.commonpath([os.path.dirname(os.path.abspath(result.path)) for result in outcomes])
    copy = f'old=$(mktemp -d) && git -C {shlex.quote(os.path.relpath(top))} archive HEAD | tar -x -C "$old"'
    return f'{copy} && tfload verify "$old"/{shlex.quote(os.path.relpath(new, top))} {rest}'


def summary(outcomes: Sequence[Outcome], skipped: Sequence[Path], written: bool, verifying: str) -> Iterator[str]:
    changed = sum(outcome.changed for outcome in outcomes)
    to_do = len({(note.rule, note.message) for outcome in outcomes for note in outcome.notes if not note.advice})
    if skipped:
        yield f"Skipped as ignored by git, an environment, or a link to a folder: {_listed(list(map(masked, skipped)))}"
    yield from _dialects(outcomes)
    yield from map(masked, dict.fromkeys(decision for outcome in outcomes for decision in outcome.decisions))
    verb = "changed" if written else "would change"
    yield f"{changed} of {len(outcomes)} files {verb}; notes that need a person: {to_do}."
    if steps := list(_next_steps(outcomes, written, to_do, verifying)):
        yield "Next:"
        yield from (f"  {number}. {step}" for number, step in enumerate(steps, 1))


def _next_steps(outcomes: Sequence[Outcome], written: bool, to_do: int, verifying: str) -> Iterator[str]:
    changed = [outcome for outcome in outcomes if outcome.changed]
    if changed and not written:
        yield "Run this again without --diff or --check to rewrite the files."
    if packages := sorted({name for outcome in outcomes for name in outcome.packages}):
        yield f"Install what the program now needs: pip install {' '.join(packages)}"
    if to_do:
        yield "Work through the notes above."
    if verifying:
        yield f"Check that the data is the same: {masked(verifying)}"
    if changed:
        yield "Run the program as before, with tfload installed."
    if calls := [masked(f"    {call}  # {outcome.path}") for outcome in changed for call in outcome.keras_calls]:
        yield "\n".join(["To train a Keras model on the same input:", *calls])


def _dialects(outcomes: Sequence[Outcome]) -> Iterator[str]:
    files: dict[Dialect, list[Outcome]] = collections.defaultdict(list)
    for outcome in outcomes:
        if outcome.dialect.is_legacy:
            files[outcome.dialect].append(outcome)
    for dialect, members in files.items():
        which = "" if len(members) == len(outcomes) else f" {_listed([masked(member.path) for member in members], 3)}"
        yield f"Read{which} as {masked(dialect.describe())}."
