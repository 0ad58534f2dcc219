"""The shapes of a rule's test: a text is unchanged, or it becomes another, or the result is run."""

from pathlib import Path
from textwrap import dedent

from tfload.migrate.project import migrate
from tfload.migrate.rules import DEFAULT_RULES

TF = "import tensorflow as tf\n"
TF1 = "import tensorflow.compat.v1 as tf\n"


def migrated(files, rules=DEFAULT_RULES, **dialect):
    """Outcomes by file name. Whatever a test migrates, migrating it again must change nothing."""
    given = {Path("/absent", name): dedent(text).lstrip("\n").encode() for name, text in files.items()}
    outcomes = migrate(given, rules, chosen=dialect)
    again = migrate({outcome.path: outcome.after for outcome in outcomes}, rules)
    assert [outcome.after for outcome in again] == [outcome.after for outcome in outcomes]
    return dict(zip(files, outcomes, strict=True))


def becomes(before, after, *notes, rules=DEFAULT_RULES, beside=None, **dialect):
    """Each of `notes` is (line, rule, part of the message). `beside` are the project's other files."""
    outcome = migrated({"a.py": before, **(beside or {})}, rules, **dialect)["a.py"]
    assert outcome.after.decode() == dedent(after).lstrip("\n")
    assert [(note.line, note.rule) for note in outcome.notes] == [note[:2] for note in notes], outcome.notes
    for note, (_, _, words) in zip(outcome.notes, notes, strict=True):
        assert words in note.message


def unchanged(text, *notes, **options):
    becomes(text, text, *notes, **options)


def run(text):
    """The variables that the migrated text leaves."""
    outcome, names = migrated({"a.py": text})["a.py"], {"__name__": "migrated"}
    assert not [note for note in outcome.notes if not note.advice]
    exec(compile(outcome.after, "migrated", "exec"), names)
    return names
