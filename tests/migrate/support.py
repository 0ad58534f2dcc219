"""The two shapes of a rule's test: a text is unchanged, or it becomes another."""

from pathlib import Path
from textwrap import dedent

from tfload.migrate.project import migrate


def migrated(files):
    """Outcomes by file name. Whatever a test migrates, migrating it again must change nothing."""
    given = {Path("/absent", name): dedent(text).lstrip("\n").encode() for name, text in files.items()}
    outcomes = migrate(given)
    assert not any(again.changed for again in migrate({outcome.path: outcome.after for outcome in outcomes}))
    return dict(zip(files, outcomes, strict=True))


def becomes(before, after, *notes):
    """Each of `notes` is (line, rule, part of the message)."""
    outcome = migrated({"a.py": before})["a.py"]
    assert outcome.after.decode() == dedent(after).lstrip("\n")
    assert [(note.line, note.rule) for note in outcome.notes] == [note[:2] for note in notes]
    for note, (_, _, words) in zip(outcome.notes, notes, strict=True):
        assert words in note.message


def unchanged(text, *notes):
    becomes(text, text, *notes)
