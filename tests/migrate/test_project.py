import re
from pathlib import Path

import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.migrate.support import unchanged
from tests.support import ROOT
from tfload.migrate import project
from tfload.migrate.rules import RULES
from tools import tf_names

BEFORE = "{head}import tensorflow as tf{end}s = '{text}'; x = tf.train.batch([s], 2)  # {text}{last}"
AFTER = (
    "{head}import tensorflow.compat.v1 as tf{end}import tfload{end}"
    "s = '{text}'; x = tfload.v1.batch([s], 2)  # {text}{last}"
)


@given(
    st.sampled_from(["utf-8", "utf-8-sig", "latin-1", "gbk", "shift_jis"]),
    st.text("aé数据\f\t\u2028\x85😀"),
    st.sampled_from(["\n", "\r\n"]),
    st.booleans(),
)
def test_every_other_byte_stays(encoding, text, end, ends_line):
    head = "" if encoding.startswith("utf") else f"# coding: {encoding}{end}"
    parts = {"head": head, "text": text, "end": end, "last": end * ends_line}
    before, after = (form.format(**parts).encode(encoding, "ignore") for form in (BEFORE, AFTER))
    assert project.migrate({Path("/absent/a.py"): before})[0].after == after


def test_python_2_is_reported():
    unchanged("import tensorflow as tf\nprint 'a'\ntf.Session()\n", (2, "unreadable", "Python 3 cannot read"))


@pytest.mark.parametrize("data", [b"\xff\xfe\x00", b"a = '\xe9'", b"a\0", b"# coding: none\n", b"(" * 5000])
def test_anything_else_unreadable_is_reported(data):
    (outcome,) = project.migrate({Path("/absent/a.py"): data})
    assert (outcome.changed, [note.rule for note in outcome.notes]) == (False, ["unreadable"])


def test_half_a_program_is_reported():
    path = ROOT / "examples/legacy/sensor/train.py"
    (note,) = project.migrate({path: path.read_bytes()})[0].notes
    assert (note.rule, note.code) == ("other-files", "import sensor_input")


def test_each_rule_has_its_module_its_test_and_its_section():
    names = [rule.NAME for rule in RULES]
    assert [rule.__name__.rpartition(".")[2] for rule in RULES] == [name.replace("-", "_") for name in names]
    tests = {path.stem for path in Path(__file__).with_name("rules").glob("test_*.py")}
    assert tests == {f"test_{name.replace('-', '_')}" for name in names}
    sections = re.findall(r"^### ([a-z-]+)$", (ROOT / "migration_guide.md").read_text(), re.MULTILINE)
    assert sections == [*names, project.UNREADABLE, project.OTHER_FILES]


@pytest.mark.skipif(
    f"tensorflow=={tf.__version__}\n" not in (ROOT / "constraints.txt").read_text(),
    reason="the table is that of the pinned TensorFlow",
)
def test_the_table_of_names_is_current():
    assert tf_names.table() == tf_names.TABLE.read_text()
