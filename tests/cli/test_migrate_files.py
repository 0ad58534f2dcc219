"""A run that is stopped, a project that is migrated in parts, and files with odd names."""

import base64
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.cli.support import NEW, OLD, git, migrate
from tests.migrate.stopper import tree
from tests.support import ROOT, linux_only, run_python
from tfload import atomic

pytestmark = linux_only
# Only main.py shows that the others are TF1 and Python 2, and it is rewritten first.
PROJECT = {
    "main.py": "import tensorflow as tf\nimport model, nets.deep, reading\nprint 'start'\nsess = tf.Session()\n",
    "model.py": "import tensorflow as tf\ndef net(x, n):\n    return tf.nn.dropout(x, 0.9), [n for n in x], n\n",
    "nets/__init__.py": "",
    "nets/deep.py": "import tensorflow as tf\ndef net(x):\n    return tf.nn.dropout(x, 0.9)\n",
    "reading.py": (
        "import tensorflow as tf\ndef inputs():\n    names = tf.train.string_input_producer(['a'])\n"
        "    _, line = tf.TextLineReader().read(names)\n    return tf.train.batch([line], 8)\n"
    ),
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name, text in PROJECT.items():
        (tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "project" / name).write_text(text)
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


@pytest.fixture
def whole(project):
    shutil.copytree(project, "../whole")
    migrate("../whole", status=1)
    return tree(project.parent / "whole")


@pytest.fixture
def stopped(project, whole, monkeypatch):
    """The journal of a run that could rewrite main.py alone."""
    replace = os.replace

    def refuse(source, target):
        if target.endswith(".py") and not target.endswith("main.py"):
            raise PermissionError(13, "Permission denied")
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", refuse)
        assert "model.py: not rewritten (Permission denied)" in migrate(".", status=2).stderr
    (journal,) = project.glob(".tfload-*")
    return journal


def is_on_tf1(name):
    return "tensorflow.compat.v1" in Path(name).read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("how", "in_git", "flags"),
    [
        ("SIGKILL", False, []),
        ("SIGKILL", True, ["--native"]),
        ("SIGKILL", False, ["--output", "out"]),
        ("SIGINT", False, ["--native"]),
        ("full", True, []),
        ("pipe", True, ["--output", "."]),
    ],
)
def test_a_run_that_is_stopped_at_any_write_is_finished_by_the_next(project, how, in_git, flags):
    if in_git:
        git("init", "-q", "--template=")
        git("add", "main.py", "nets", "reading.py")
        git("commit", "-qm", "old")
    done = run_python(ROOT / "tests/migrate/stopper.py", project, how, ".", *flags)
    assert int(done.stdout.split()[-1]) > 20


def test_check_and_diff_see_what_a_stopped_run_has_left_to_do(project, stopped, whole):
    before = tree(project)
    result = migrate("--check", ".", status=1)
    assert result.stdout.count("Would migrate") == 3 and "has not finished" in result.stderr
    patch = migrate("--diff", ".", status=1).stdout_bytes
    assert tree(project) == before
    git("apply", "-p0", input=patch)
    assert all(Path(name).read_bytes() == whole[name][1] for name in PROJECT)


def test_other_paths_after_a_stopped_run(project, stopped, whole):
    migrate("nets")
    assert is_on_tf1("nets/deep.py") and stopped.exists()
    moved = project.rename(project.with_name("moved"))
    migrate(str(moved), status=1)
    assert tree(moved) == whole


def test_edits_after_a_stopped_run_are_kept(project, stopped, whole):
    for name in ("main.py", "model.py"):
        with open(name, "a") as file:
            file.write("mine = 1\n")
    assert "model.py:3" in migrate(".", status=1).stdout
    for name in ("main.py", "model.py"):
        assert Path(name).read_bytes() == whole[name][1] + b"mine = 1\n"
    assert not stopped.exists()


def test_other_flags_after_a_stopped_run(project, stopped):
    migrate("--native", "../whole")
    migrate("--native", ".", status=1)
    assert all(Path(name).read_bytes() == Path("../whole", name).read_bytes() for name in PROJECT)


def test_a_journal_puts_no_text_in_any_file(project, stopped, whole):
    Path("../outside.py").write_bytes(OLD)
    record = json.loads(stopped.read_text())
    planted = base64.b64encode(OLD + b"\nplanted = 1").decode()
    record["originals"] |= dict.fromkeys(["../outside.py", str(project.parent / "new.py"), "nets/__init__.py"], planted)
    stopped.write_text(json.dumps(record))
    migrate(".", status=1)
    assert Path("../outside.py").read_bytes() == OLD and not Path("../new.py").exists()
    assert all(Path(name).read_bytes() == whole[name][1] for name in PROJECT)


@pytest.mark.parametrize(
    "text", ['{"version": 2}', "", "[]", '{"version": 1, "originals": {"a\\u0000": "!"}}', "[" * 10**5], ids=range(5)
)
def test_a_journal_that_cannot_be_read_stops_the_run(project, stopped, text):
    stopped.write_text(text)
    before = tree(project)
    assert f"{stopped}: this record of a stopped run cannot be read" in migrate(".", status=2).stderr
    assert tree(project) == before


def test_the_draft_of_a_running_process_is_no_leftover(project):
    with atomic.replacing("data") as file:
        atomic.remove_leftovers(project)
        file.write(b"whole")
    assert Path("data").read_bytes() == b"whole"


@pytest.mark.parametrize("name", ["model.py", "nets/deep.py"])
def test_a_file_that_is_named_alone_follows_the_one_that_imports_it(project, name):
    migrate(name, status=int(name == "model.py"))
    assert is_on_tf1(name)


def test_file_by_file_while_one_still_shows_the_dialect(project):
    assert "deep.py is legacy code too" in migrate("main.py", status=1).stdout
    for name in ("model.py", "nets/deep.py"):
        migrate(name)
        assert "tensorflow.compat.v1" in Path(name).read_text()


def test_a_sibling_that_only_its_importer_shows_to_be_python_2(project):
    Path("model.py").write_text("def half(n):\n    return n / 2\n")
    assert "Pass --python 2" in migrate("main.py", status=1).stdout
    migrate("model.py", "--python", "2")
    assert "divide(n, 2)" in Path("model.py").read_text()


def test_a_mended_file_is_not_left_in_silence(project):
    Path("model.py").write_text(PROJECT["model.py"] + "(")
    migrate(".", status=1)
    Path("model.py").write_text(PROJECT["model.py"])
    assert "model.py:3:12: compat-import: TF1 and TF2 differ" in migrate(".", status=1).stdout


ODD_NAMES = [os.fsdecode(b"caf\xe9.py"), "new\nline.py", '"quoted\\.py', "é" * 126 + ".py"]


@pytest.fixture
def odd(tmp_path, monkeypatch):
    (tmp_path / "odd/folder.py").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "odd")
    for name in ODD_NAMES:
        Path(name).write_bytes(OLD)
    Path("z.py").write_bytes(OLD + b"\r\nimport loop, broken, pipe, " + b"long" * 100)
    for name, target in {"loop.py": "loop.py", "loop": "loop", "broken.py": "absent", "link.py": "z.py"}.items():
        os.symlink(target, name)
    for name in ("pipe.py", "pipe"):
        os.mkfifo(name)


@pytest.mark.timeout(60)
@pytest.mark.parametrize("flags", [[], ["--native"], ["--json"], ["--native", "--json", "--output", "../out"]])
def test_odd_files_stop_nothing_else(odd, flags):
    result = migrate(".", *flags, status=2)
    assert [line.split()[1] for line in result.stderr.splitlines() if line.startswith("error:")] == [
        *("pipe.py:", "broken.py:", "loop.py:")
    ]
    folder = Path("../out" if "--output" in flags else ".")
    assert all((folder / name).read_bytes().startswith(NEW) for name in [*ODD_NAMES, "z.py", "link.py"])
    assert len(list(Path().glob("*.orig"))) == 5 * ("--output" not in flags)
    assert not list(Path().glob(".tfload*"))


@pytest.mark.timeout(60)
def test_a_patch_applies_to_odd_names(odd):
    os.unlink(ODD_NAMES[-1])  # Too long for the draft that `patch` makes.
    patch = migrate("--diff", ".", status=2).stdout_bytes
    subprocess.run(["patch", "--binary", "-p0"], input=patch, check=True, timeout=30)
    assert all(Path(name).read_bytes() == NEW for name in ODD_NAMES[:-1])


@pytest.mark.timeout(60)
def test_output_replaces_no_pipe_and_no_other_source(project):
    os.mkfifo("../pipe.py")
    assert "not a regular file" in migrate("reading.py", "-o", "../pipe.py", status=2).stderr
    Path("nets/nets").mkdir()
    Path("nets/nets/deep.py").write_bytes(OLD)
    assert "one of the files to migrate" in migrate("nets", "--output", ".", status=2).stderr
    assert Path("nets/deep.py").read_text() == PROJECT["nets/deep.py"]


def test_the_backup_of_a_large_notebook_is_made_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = json.dumps({"cells": [{"cell_type": "code", "source": OLD.decode(), "outputs": ["x" * 2**22]}]})
    for name in ("a.ipynb", "a.ipynb.orig"):
        Path(name).write_text(data)
    migrate(".")
    assert sorted(os.listdir()) == ["a.ipynb", "a.ipynb.orig"]


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() != 0, reason="only root can give a file away")
def test_root_leaves_a_file_with_its_owner(project):
    os.chown("main.py", 1234, 5678)
    migrate(".", status=1)
    assert {(path.stat().st_uid, path.stat().st_gid) for path in project.glob("main.py*")} == {(1234, 5678)}
