import json
import shutil
import sys

import numpy as np
import psutil
import pytest
from typer.testing import CliRunner

from tests.support import ROOT
from tests.verify.support import lend
from tfload.cli import app


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys.modules["tfload.cli.verify"], "_TIMING_SECONDS", 0.1)
    shutil.copytree(ROOT / "examples/legacy/sensor", tmp_path, dirs_exist_ok=True)
    for name in ("training.dat", "validating.dat"):
        np.random.rand(160, 3).astype("f4").tofile(name)
    assert run("migrate", "--native", ".").exit_code == 0
    if "probes" in request.fixturenames:
        request.getfixturevalue("probes")
    before = psutil.Process().children()
    yield
    assert psutil.Process().children() == before


@pytest.mark.slow
def test_a_script_against_its_backup(tmp_path, probes, monkeypatch):
    """The old script gets the backup of the module that it imports, and neither trains."""
    lend(monkeypatch, *probes)
    result = run("verify", "train.py.orig", "train.py", "--call", "train_batch")
    assert result.exit_code == 0, result.output
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert {"multiset same 320 examples", "Runs on queue runners tf.data", "The same data."} <= set(lines)
    assert [line.split()[-1] for line in lines if line.startswith("Peak memory")] == ["MiB"]
    assert not (tmp_path / "__pycache__").exists()


@pytest.mark.slow
def test_a_hang_is_inconclusive(probes, monkeypatch):
    lend(monkeypatch, None, probes[1])
    options = "--call", "__import__('time').sleep(99)", "--old-python", sys.executable, "--timeout", 1, "--json"
    result = run("verify", "train.py.orig", "train.py", *options)
    report = json.loads(result.stdout)
    assert (result.exit_code, report["verdict"], report["checks"][0]["name"]) == (1, "inconclusive", "time")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent.py", "train.py"], "does not exist"),
        (["train.py", "train.py"], "one file"),
        (["train.py.orig", "train.py", "--old-python", "/absent/python"], "cannot be run"),
        (
            ["train.py.orig", "train.py", "--old-python", shutil.which("false") or "false"],
            "could not import TensorFlow",
        ),
    ],
)
def test_what_stops_it(arguments, words):
    result = run("verify", *arguments, "--call", "train_batch")
    assert result.exit_code == 2
    assert words in " ".join(result.output.replace("│", "").split())
