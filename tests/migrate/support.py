"""The shapes of a rule's test: a text is unchanged, or it becomes another, or the result is run."""

from pathlib import Path
from textwrap import dedent

from tests.support import run_forked
from tfload.migrate.project import migrate
from tfload.migrate.rules import DEFAULT_RULES

TF = "import tensorflow as tf\n"
TF1 = "import tensorflow.compat.v1 as tf\n"
MOVE = "import tfload\ntfload.legacy.use_tf_keras()\n"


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


def run(text, **dialect):
    """The variables that the migrated text leaves."""
    outcome, names = migrated({"a.py": text}, **dialect)["a.py"], {"__name__": "migrated"}
    assert not [note for note in outcome.notes if not note.advice]
    assert b"use_tf_keras" not in outcome.after, "That would change this process. Use run_apart."
    exec(compile(outcome.after, "migrated", "exec"), names)
    return names


def run_apart(folder, text, *arguments, **dialect):
    """What the migrated text prints, in a process of its own."""
    outcome = migrated({"a.py": text}, **dialect)["a.py"]
    assert not [note for note in outcome.notes if not note.advice]
    (folder / "a.py").write_bytes(outcome.after)
    return run_forked("tests.run_script", folder, folder / "a.py", *arguments).stdout
