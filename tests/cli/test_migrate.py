import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.support import NEW, OLD, git, migrate
from tests.support import ROOT, run_python
from tfload.migrate.rules import RULES


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("old.py").write_bytes(OLD)
    return Path("old.py")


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
    assert lines[2] == "Will stop old.py:"
    assert lines[3].startswith("old.py:2:13: removed-api: tf.contrib.rnn is gone")
    assert lines[4:] == ["    x = '?[2J', tf.contrib.rnn", f"{'^':>17}", "    See migration_guide.md#removed-api"]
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
    ("name", "words"), [("absent.py", "cannot be read"), ("pipe.py", "not a regular file"), ("empty", "no .py")]
)
def test_what_cannot_be_done_is_status_2_and_stops_nothing_else(script, name, words):
    Path("empty").mkdir()
    os.mkfifo("pipe.py")
    assert words in migrate(name, "old.py", status=2).stderr
    assert script.read_bytes() == NEW


def test_a_failed_write_loses_nothing(script, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert "(No space left on device), so nothing was rewritten" in migrate("old.py", status=2).stderr
    assert (os.listdir(), script.read_bytes()) == (["old.py"], OLD)


def test_what_git_ignores_is_skipped_unless_it_is_named(script):
    git("init", "-q")
    Path("build").mkdir()
    Path(".gitignore").write_text("build/\n*_pb2.py\n")
    for name in ("build/a.py", "a_pb2.py"):
        Path(name).write_bytes(OLD)
    assert json.loads(migrate("--json", ".").stdout)["skipped"] == ["a_pb2.py", "build"]
    assert (Path("a_pb2.py").read_bytes(), Path("build/a.py").read_bytes()) == (OLD, OLD)
    assert "2 of 2 files changed" in migrate("build", "a_pb2.py").stderr


@pytest.mark.parametrize(
    ("before", "after", "status"), [(OLD, NEW, 0), (b"x = 1", b"x = 1", 0), (b"x = (", b"x = (", 1)]
)
def test_a_pipe(before, after, status):
    assert migrate("-", input=before, status=status).stdout_bytes == after


def test_output_leaves_the_original(script):
    Path("src/sub").mkdir(parents=True)
    Path("src/sub/a.py").write_bytes(OLD)
    Path("src/b.py").write_text("x = 1")
    Path("new.py").write_text("mine")
    migrate("old.py", "-o", "new.py")
    for _ in range(2):
        migrate("src", "--output", "src/out")
    assert {str(path): path.read_bytes() for path in Path().rglob("*.*")} == {
        **{"old.py": OLD, "new.py": NEW, "new.py.orig": b"mine", "src/sub/a.py": OLD, "src/out/sub/a.py": NEW},
        **{"src/b.py": b"x = 1", "src/out/b.py": b"x = 1"},
    }


@pytest.mark.parametrize(
    ("flags", "found"),
    [
        ([], [True, True, False]),
        (["--select", "queue-input"], [False, True, False]),
        (["--ignore", "queue-input,compat-import"], [False, False, False]),
        (["--extend-select", "tune-threads", "--ignore", "queue-input"], [True, False, True]),
    ],
)
def test_choosing_rules(flags, found):
    text = "import tensorflow as tf\ntf.train.batch, tf.ConfigProto(intra_op_parallelism_threads=1)"
    after = migrate("-", *flags, input=text).stdout
    assert [words in after for words in ("compat.v1", "tfload.v1.batch", "tune_threads")] == found


def test_the_list_of_rules():
    assert [line.split()[0] for line in migrate("--list-rules").stdout.splitlines()] == [rule.NAME for rule in RULES]


@pytest.mark.parametrize(
    "arguments", [[], ["-", "old.py"], ["old.py", "--select", "nope"], ["old.py", "--diff", "-o", "x"]]
)
def test_wrong_usage(script, arguments):
    migrate(*arguments, status=2)
    assert (os.listdir(), script.read_bytes()) == (["old.py"], OLD)


def test_the_summary_has_the_call_for_keras():
    summary = migrate("--diff", str(ROOT / "examples/legacy/sensor")).stderr
    assert "model.fit(tfload.from_queue_pipeline(lambda: sensor_input.inputs(" in summary
    assert summary.count("from_queue_pipeline") == 1


def test_a_terminal_shows_progress(script):
    for number in range(60):
        Path(f"{number}.py").touch()
    reader, writer = os.openpty()
    subprocess.run([sys.executable, "-m", "tfload", "migrate", "."], stderr=writer, check=True, timeout=60)
    assert b"Migrating 61 files" in os.read(reader, 1000)
    os.close(reader)
    os.close(writer)


def test_the_pre_commit_hook(script):
    hook = dict(re.findall(r"(entry|args): (.*)", (ROOT / ".pre-commit-hooks.yaml").read_text()))
    assert hook["entry"] == "tfload migrate"
    migrate(hook["args"].strip("[]"), "old.py", status=1)
    assert script.read_bytes() == OLD


def test_python_under_other_names(script):
    cells = json.dumps({"cells": [{"cell_type": "code", "source": OLD.decode()}]}).encode()
    files = {"A.PY": OLD, "B.IPYNB": cells, "train": b"#!/usr/bin/env python2\n" + OLD, "NOTES": OLD}
    for name, data in files.items():
        Path(name).write_bytes(data)
    migrate(".")
    assert [name for name in files if b"compat.v1" not in Path(name).read_bytes()] == ["NOTES"]


def test_a_patch_applies_to_a_name_with_spaces(script):
    script.rename("my old.py")
    subprocess.run(["patch", "--binary", "-p0"], input=migrate("--diff", ".").stdout_bytes, check=True, timeout=30)
    assert Path("my old.py").read_bytes() == NEW


def test_the_backup_of_a_stopped_run_is_used(script):
    Path("old.py.orig").write_bytes(OLD)
    assert "(the original is old.py.orig)" in migrate("old.py").stdout
    assert (sorted(os.listdir()), script.read_bytes()) == (["old.py", "old.py.orig"], NEW)
