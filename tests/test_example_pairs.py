"""examples/legacy and examples/migrated: each is what migrate makes of the other, runs, and gives the same data."""

import shlex
import shutil
import sys

import pytest
from typer.testing import CliRunner

from tests.support import ROOT, linux_only, run_forked
from tests.test_docs import blocks
from tests.verify.support import compared, lend
from tfload.cli import app
from tfload.migrate.project import migrate
from tfload.migrate.rules import DEFAULT_RULES, NATIVE

BEFORE, AFTER = ROOT / "examples/legacy", ROOT / "examples/migrated"
each_pair = pytest.mark.parametrize("name", sorted(path.name for path in AFTER.iterdir()))


@each_pair
def test_after_is_what_migrate_writes(name):
    files = {path: path.read_bytes() for path in (BEFORE / name).glob("*.py") if path.name != "make_data.py"}
    written = {outcome.path.name: outcome.after for outcome in migrate(files, (*DEFAULT_RULES, *NATIVE))}
    assert written == {path.name: path.read_bytes() for path in (AFTER / name).glob("*.py")}
    assert not any(b"tfload.v1" in text for text in written.values())


@pytest.mark.slow
@linux_only
@each_pair
def test_after_trains(name, example_data):
    assert float(run_forked("tests.run_script", example_data, AFTER / name / "train.py").stdout.split()[-1]) < 0.15


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "call", "check"),
    [
        ("cifar10", "inputs('cifar', 20)", "distributions"),
        ("csv", "features, prices", "sequence"),
        ("images", "inputs('photos', 16)", "shuffling"),
    ],
)
def test_both_give_the_same_data(name, call, check, example_data, probes, monkeypatch):
    monkeypatch.chdir(example_data)
    found = compared(probes, BEFORE / name / "train.py", AFTER / name / "train.py", call)
    assert (found["all"], found[check][0]) == ("same", "same"), found


@pytest.mark.slow
def test_the_generator_gives_the_same_data(example_data, probes, monkeypatch):
    monkeypatch.chdir(example_data)
    path, call = AFTER / "fit_generator/train.py", "batches('houses.csv', 20)"
    found = compared(probes, path, path, call, f"tfload.from_generator({call})")
    assert (found["all"], found["sequence"][1]) == ("same", "10,000 examples"), found


@pytest.mark.slow
def test_the_guides_commands(example_data, probes, tmp_path, monkeypatch):
    lend(monkeypatch, *probes)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys.modules["tfload.cli.verify"], "_TIMING_SECONDS", 0.1)
    for path in (BEFORE / "tfrecords/train.py", *example_data.glob("*.tfrecord")):
        shutil.copy(path, tmp_path)
    guide = blocks(ROOT / "migration_guide.md")
    results = [CliRunner().invoke(app, shlex.split(text)[1:]) for language, text in guide if language == "sh"]
    assert [result.exit_code for result in results] == [0, 0]
    assert results[1].stdout.startswith(dict(guide)["console"])
