import re
from pathlib import Path

import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.migrate.support import TF, TF1, becomes, migrated, unchanged
from tests.support import ROOT
from tfload.migrate import project
from tfload.migrate.rules import DEFAULT_RULES, RULES
from tools import tf_names

BEFORE = "{head}import tensorflow as tf{end}s = '{text}'; x = tf.train.batch([s], 2)  # {text}{last}"
AFTER = (
    "{head}import tensorflow.compat.v1 as tf{end}import tfload{end}"
    "s = '{text}'; x = tfload.v1.batch([s], 2)  # {text}{last}"
)


@given(
    st.sampled_from(["utf-8", "utf-8-sig", "latin-1", "gbk", "big5", "shift_jis"]),
    st.text("aé数据\f\t\u2028\x85😀"),
    st.sampled_from(["\n", "\r\n"]),
    st.booleans(),
)
def test_every_other_byte_stays(encoding, text, end, ends_line):
    head = "" if encoding.startswith("utf") else f"# coding: {encoding}{end}"
    parts = {"head": head, "text": text, "end": end, "last": end * ends_line}
    before, after = (form.format(**parts).encode(encoding, "ignore") for form in (BEFORE, AFTER))
    assert project.migrate({Path("/absent/a.py"): before})[0].after == after


def test_a_character_with_two_codes_keeps_its_own():
    before = b"# coding: big5\nimport tensorflow as tf\ntf.log(x)\n# \xa2\xcc\xa4\x51\n"
    after = project.migrate({Path("/absent/a.py"): before})[0].after
    assert after == before.replace(b"tensorflow", b"tensorflow.compat.v1")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"x = 1\n" * 400_000, "limit is 2 MiB"),
        *((b"x = " + text, "limit is 500 levels") for text in (b"(" * 300, b"1+" * 600 + b"1", b"-" * 100_000 + b"1")),
    ],
    ids=range(4),
)
def test_limits(data, words):
    assert words in project.migrate({Path("/absent/a.py"): data})[0].notes[0].message


@pytest.mark.parametrize(
    "comment", ["tfload: ignore", "tfload: ignore[contrib, queue-input]  why", "noqa # tfload:ignore"]
)
def test_a_comment_silences_its_statement(comment):
    rest = f"x = f(\n    tf.train.batch,\n    tf.contrib.slim,  # {comment}\n)\n"
    outcome = migrated({"a.py": f"{TF1}{rest}tf.train.batch\n"})["a.py"]
    assert outcome.after.decode() == f"{TF1}import tfload\n{rest}tfload.v1.batch\n"
    assert {note.rule for note in outcome.notes} == ({"removed-api"} if "[" in comment else set())


def test_a_comment_silences_a_file_and_a_string_does_not():
    unchanged(f"# tfload: ignore-file\n{TF}print tf.Session()\n")
    unchanged(f"{TF}tf.Session(tf.train.batch, m.fit_generator(g))\n# tfload: ignore-file")
    becomes(f"{TF}tf.log('# tfload: ignore-file')", f"{TF1}tf.log('# tfload: ignore-file')")


def test_a_note_has_its_place_before_and_after():
    outcome = migrated({"a.py": f"{TF}def f((a, b)):\n  pass\nprint 'é', tf.train.batch(tf.contrib.x)\n"})["a.py"]
    for (note,), data in ((outcome.notes, outcome.before), (outcome.notes_after, outcome.after)):
        assert data.decode().splitlines()[note.line - 1] == note.code
        assert note.code[note.column - 1 :].startswith("tf.contrib.x")


def test_a_fault_in_a_rule_stops_no_other_file(monkeypatch):
    monkeypatch.setattr(DEFAULT_RULES[-1], "check", lambda module: [][: 1 // (module.path.stem == "b")])
    first, second = project.migrate({Path("/absent", name): f"{TF}tf.log".encode() for name in ("a.py", "b.py")})
    assert (first.changed, first.notes[0].rule, second.changed) == (False, "unreadable", True)


@pytest.mark.parametrize("data", [b"\xff\xfe\x00", b"a = '\xe9'", b"a\0", b"# coding: none\n", b"(" * 5000])
def test_anything_else_unreadable_is_reported(data):
    (outcome,) = project.migrate({Path("/absent/a.py"): data})
    assert (outcome.changed, [note.rule for note in outcome.notes]) == (False, ["unreadable"])


def test_half_a_program_is_reported():
    path = ROOT / "examples/legacy/sensor/train.py"
    (note,) = (note for note in project.migrate({path: path.read_bytes()})[0].notes if not note.advice)
    assert (note.rule, note.code) == ("other-files", "import sensor_input")


def test_each_rule_has_its_module_its_test_and_its_section():
    names = [rule.NAME for rule in RULES]
    assert [rule.__name__.rpartition(".")[2] for rule in RULES] == [name.replace("-", "_") for name in names]
    tests = {path.stem for path in Path(__file__).with_name("rules").glob("test_*.py")}
    assert tests == {f"test_{name.replace('-', '_')}" for name in names}
    sections = re.findall(r"^### ([a-z0-9-]+)$", (ROOT / "migration_guide.md").read_text(), re.MULTILINE)
    assert sections == [*names, project.UNREADABLE, project.MAGICS, project.COMMENTS, project.OTHER_FILES]


@pytest.mark.skipif(
    f"tensorflow=={tf.__version__}\n" not in (ROOT / "constraints.txt").read_text(),
    reason="the table is that of the pinned TensorFlow",
)
def test_the_table_of_names_is_current():
    assert tf_names.table() == tf_names.TABLE.read_text()
    assert tf_names.members_table() == tf_names.MEMBERS.read_text()
