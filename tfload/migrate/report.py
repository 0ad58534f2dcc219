"""Outcomes as text, and as JSON."""

import dataclasses
import difflib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from tfload.migrate.project import Outcome
from tfload.migrate.source import Note
from tfload.terminal import masked

_FRAME_WIDTH = 160
_MOST_LISTED = 10


def guide_section(note: Note) -> str:
    return f"migration_guide.md#{note.rule}"


def format_note(path: Path, note: Note) -> str:
    kind, cell = " (advice)" if note.advice else "", f":cell {note.cell}" if note.cell else ""
    lines = [f"{masked(path)}{cell}:{note.line}:{note.column}: {note.rule}{kind}: {masked(note.message)}"]
    if note.code:
        start = max(0, note.column - _FRAME_WIDTH * 3 // 4)
        margin = re.sub(r"[^\t]", " ", note.code[start : note.column - 1])
        lines += [f"    {masked(note.code[start : start + _FRAME_WIDTH])}", f"    {margin}^"]
    return "\n".join([*lines, f"    See {guide_section(note)}"])


def diff(outcome: Outcome) -> bytes:
    """A patch in the file's own encoding."""
    before, after = (re.findall(rb"[^\n]*\n|[^\n]+", data) for data in (outcome.before, outcome.after))
    name = _patch_name(outcome.path)
    lines = difflib.diff_bytes(difflib.unified_diff, before, after, name, name)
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
        "notes": [{**dataclasses.asdict(note), "guide": guide_section(note)} for note in notes],
        "packages": outcome.packages,
        "keras_calls": outcome.keras_calls,
    }


def unfinished(journal: Path) -> str:
    return (
        f"A run has not finished with the files in {masked(journal.parent)}. Migrate them all again to finish it, "
        f"and keep {journal.name} there until then."
    )


def summary(outcomes: Sequence[Outcome], skipped: Sequence[Path], written: bool) -> Iterator[str]:
    changed = sum(outcome.changed for outcome in outcomes)
    to_do = sum(not note.advice for outcome in outcomes for note in outcome.notes)
    if skipped:
        names = ", ".join(map(masked, skipped[:_MOST_LISTED])) + ", ..." * (len(skipped) > _MOST_LISTED)
        yield f"Skipped as ignored by git, an environment, or a link to a folder: {names}"
    verb = "changed" if written else "would change"
    yield f"{changed} of {len(outcomes)} files {verb}; notes that need a person: {to_do}."
    packages = sorted({name for outcome in outcomes for name in outcome.packages})
    calls = [masked(f"    {call}  # {one.path}") for one in outcomes if one.changed for call in one.keras_calls]
    steps = ["Run this again without --diff or --check to rewrite the files."] * bool(changed and not written)
    steps += [f"Install what the program now needs: pip install {' '.join(packages)}"] * bool(packages)
    steps += ["Work through the notes above."] * bool(to_do)
    steps += ["Check that the data is the same: tfload verify OLD.py NEW.py --call 'inputs(...)'"] * bool(calls)
    steps += ["Run the program as before, with tfload installed."] * bool(changed)
    steps += ["\n".join(["To train a Keras model on the same input:", *calls])] * bool(calls)
    yield from ["Next:"] * bool(steps)
    yield from (f"  {number}. {step}" for number, step in enumerate(steps, 1))
