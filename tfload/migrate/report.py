"""Outcomes as text."""

import difflib
import re
from pathlib import Path

from tfload.migrate.project import Outcome
from tfload.migrate.source import Note, split_lines

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]")


def shown(text: object) -> str:
    """A user's text, with nothing left in it that a terminal would obey."""
    return _CONTROL.sub("?", str(text)).encode(errors="replace").decode()


def guide_section(note: Note) -> str:
    return f"migration_guide.md#{note.rule}"


def format_note(path: Path, note: Note) -> str:
    kind = " (advice)" if note.advice else ""
    lines = [f"{shown(path)}:{note.line}:{note.column}: {note.rule}{kind}: {shown(note.message)}"]
    if note.code:
        margin = re.sub(r"[^\t]", " ", note.code[: note.column - 1])
        lines += [f"    {shown(note.code)}", f"    {margin}^"]
    return "\n".join([*lines, f"    See {guide_section(note)}"])


def diff(outcome: Outcome) -> str:
    before, after = (split_lines(data.decode(outcome.encoding)) for data in (outcome.before, outcome.after))
    lines = difflib.unified_diff(before, after, shown(outcome.path), shown(outcome.path))
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
