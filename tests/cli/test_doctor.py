import json
import re

import pytest

from tests.diagnose.doctor.support import RTX_3090, Answer, doctor, place, posix_only, put  # noqa: F401
from tests.support import ROOT, run_python
from tfload.diagnose.doctor.build import dotted
from tfload.diagnose.doctor.codes import CODES
from tfload.diagnose.doctor.gpu import releases

# ruff: noqa: F811
pytestmark = pytest.mark.timeout(60)
PAGE = ROOT / "docs/doctor.md"


@pytest.mark.slow
def test_the_real_environment_is_examined_without_tensorflow_or_numpy():
    blocked = "import sys; sys.modules.update(tensorflow=None, numpy=None, keras=None); import tfload.cli as cli"
    start = f"{blocked}\ntry: cli.main()\nexcept SystemExit as end: assert end.code in (0, 1)"
    report = json.loads(run_python("-c", start, "doctor", "--json", cwd=ROOT).stdout)
    assert report["build"]["version"] == report["packages"]["tensorflow"]
    assert not [finding for finding in report["findings"] if re.search("mismatch|tensorflow-", finding["code"])]


@posix_only
def test_a_healthy_machine_in_words(place):
    place.tensorflow()
    place.gpus(RTX_3090)
    result = doctor("--python", place.folder / "bin/python", status=0)
    assert "GeForce RTX 3090, capability 8.6: compatible" in result.stdout
    assert result.stdout.endswith("\n\nNo problem found.\n")
    assert not result.stderr


def test_advice_alone_is_status_0(place, monkeypatch):
    place.tensorflow()
    monkeypatch.setenv("OMP_NUM_THREADS", "64")
    output = doctor("--python", place.folder, status=0).stdout
    assert "advice [too-many-threads]" in output
    assert "`tfload tune -- python train.py`" in output


def test_a_log_is_added_to_another_question(place):
    assert Answer("--log", "-", "--python", place.folder, input="Killed").codes == [
        "tensorflow-missing",
        "out-of-memory",
    ]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--gpu", "RTX 3090"], "--gpu RTX 3090: not a compute capability"),
        (["--gpu", "3090"], "not a compute capability"),
        (["--gpu", ""], "not a compute capability"),
        (["--tensorflow", "latest"], "--tensorflow latest: not a version"),
        (["--gpu", "8.6", "--tensorflow", "2.99.0"], "does not know this release"),
        (["--gpu", "8.6", "--tensorflow", "1.16"], "does not know this release"),
        (["--gpu", "8.6", "--run"], "cannot go with"),
        (["--tensorflow", "2.1", "--python", "x"], "Leave one out"),
        (["--run", "--time-limit", "nan"], "give seconds"),
        (["--python", "no\x1b[2Jwhere"], r"no\x1b[2Jwhere: no such file"),
        (["--python", "."], "this folder has no working bin/python"),
        (["--python", "notes.txt"], "it cannot be run"),
        (["--log", "absent.log"], "--log absent.log: No such file"),
    ],
)
def test_bad_input(tmp_path, monkeypatch, arguments, words):
    monkeypatch.chdir(put(tmp_path / "notes.txt", "hello").parent)
    result = doctor(*arguments, status=2)
    assert words in result.stderr
    assert not result.stdout
    answer = Answer(*arguments, status=2)
    assert (answer.codes, len(answer["errors"])) == ([], 1)


@posix_only
def test_an_interpreter_that_is_broken(place):
    place.tool("python", "echo 'libpython3.6m.so: not found' >&2; exit 127")
    assert "status 127: libpython3.6m.so: not found" in doctor("--python", "python", status=2).stderr


def test_the_manual_lists_every_code():
    rows = re.findall(r"^\| `([a-z-]+)` \| (\w+) \| (.*) \|$", PAGE.read_text(), re.MULTILINE)
    assert {code: (severity, summary) for code, severity, summary in rows} == CODES


def test_every_code_is_raised_somewhere():
    source = "".join(path.read_text() for path in ROOT.glob("tfload/diagnose/doctor/**/*.py") if path.stem != "codes")
    assert [code for code in CODES if f'"{code}"' not in source] == []


def test_the_manual_has_the_table_of_releases():
    for row in releases.TABLE:
        span = row.first if row.first == row.last else f"{row.first} to {row.last}"
        ptx = "the same" if row.ptx == row.machine_code else dotted(*row.ptx)
        cells = span, row.cuda, row.cudnn, dotted(*row.machine_code), ptx, ", ".join(row.wheels)
        assert f"| {' | '.join(cells)} |" in PAGE.read_text()
