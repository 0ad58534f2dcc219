import json
import os
import subprocess
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.support import run_python
from tfload.cli import app

OLD = b"import tensorflow as tf\r\ntf.placeholder('float32')"
NEW = b"import tensorflow.compat.v1 as tf\r\ntf.placeholder('float32')"


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("old.py").write_bytes(OLD)
    return Path("old.py")


def migrate(*arguments, status=0):
    result = CliRunner().invoke(app, ["migrate", *arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def git(*arguments, **options):
    subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@t", *arguments], check=True, timeout=30, **options)


@pytest.mark.parametrize(
    "arguments", [["-c", "import tfload"], ["-m", "tfload", "--help"], ["-m", "tfload", "migrate", "."]]
)
def test_tensorflow_is_not_imported(script, arguments):
    imported = {line.rpartition("|")[2].strip() for line in run_python("-Ximporttime", *arguments).stderr.splitlines()}
    assert "tfload" in imported
    assert not imported & {"tensorflow", "keras"}


def test_the_original_is_kept_and_no_backup_is_overwritten(script):
    script.chmod(0o750)
    Path("old.py.orig").write_text("mine")
    assert "old.py.orig.1" in migrate("old.py").stdout
    assert "0 of 1 files changed" in migrate("old.py").stderr
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {
        "old.py": NEW,
        "old.py.orig": b"mine",
        "old.py.orig.1": OLD,
    }
    assert script.stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize("edit", [b"", b"  # not committed"])
def test_a_backup_is_made_unless_git_holds_the_content(script, edit):
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "old")
    script.write_bytes(OLD + edit)
    migrate(".")
    assert Path("old.py.orig").exists() == bool(edit)


def test_check_and_diff_write_nothing_and_the_diff_applies(script):
    migrate("--check", "old.py", status=1)
    patch = migrate("--diff", "old.py").stdout_bytes
    assert (os.listdir(), script.read_bytes()) == (["old.py"], OLD)
    git("apply", "-p0", "--whitespace=nowarn", input=patch)
    assert script.read_bytes() == NEW
    migrate("--check", "old.py")


def test_a_note_has_a_place_a_frame_and_a_section(script):
    script.write_text("import tensorflow as tf\nx = '\x1b[2J', tf.contrib.rnn\n")
    lines = migrate("old.py", status=1).stdout.splitlines()
    assert lines[1].startswith("old.py:2:13: removed-api: tf.contrib.rnn is gone")
    assert lines[2:] == ["    x = '?[2J', tf.contrib.rnn", f"{'^':>17}", "    See migration_guide.md#removed-api"]
    (file,) = json.loads(migrate("--json", "old.py", status=1).stdout)["files"]
    assert (file["changed"], file["notes"][0]["line"], file["notes"][0]["rule"]) == (False, 2, "removed-api")


def test_a_folder_less_its_environments(script):
    for name in ("src/a.py", ".hidden/a.py", "env/a.py", "env/pyvenv.cfg"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(OLD)
    Path("link.py").symlink_to("src/a.py")
    assert "2 of 2 files changed" in migrate(".").stderr
    assert Path("link.py").is_symlink()
    assert [Path(name, "a.py").read_bytes() for name in ("src", ".hidden", "env")] == [NEW, OLD, OLD]


@pytest.mark.parametrize(
    ("name", "words"), [("absent.py", "cannot be read"), ("a.ipynb", "notebooks"), ("empty", "no .py")]
)
def test_what_cannot_be_done_is_status_2_and_stops_nothing_else(script, name, words):
    Path("empty").mkdir()
    assert words in migrate(name, "old.py", status=2).stderr
    assert script.read_bytes() == NEW


def test_a_failed_write_loses_nothing(script, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert "old.py: not rewritten (No space left on device)" in migrate("old.py", status=2).stderr
    assert (os.listdir(), script.read_bytes()) == (["old.py"], OLD)
