import inspect
import subprocess
import sys

import pytest
import typer

from tests.cli.support import NEW, OLD
from tfload.cli import app, migrate_shortcut
from tfload.cli.migrate import migrate


@pytest.mark.parametrize("line", [".", "a.py --native b --advice", "--diff --check --json a", "-o x a --output y"])
def test_it_reads_a_line_as_typer_does(line):
    command, seen = typer.main.get_command(app).commands["migrate"], {}
    command.callback = lambda **arguments: seen.update(arguments)
    command(line.split(), standalone_mode=False)
    parsed = migrate_shortcut.parse(line.split())
    passed = {name for name in inspect.signature(migrate).parameters if seen[name]}
    assert parsed.keys() == passed
    assert list(map(str, parsed.pop("paths"))) == list(map(str, seen["paths"]))
    assert {name: str(value) for name, value in parsed.items()} == {name: str(seen[name]) for name in parsed}


@pytest.mark.parametrize(
    "line", ["--help", "-", "a -o", "a -o --diff", "a --output=b", "--python 2 a", "-- a", "--dif a"]
)
def test_other_lines_are_left_to_typer(line):
    assert migrate_shortcut.parse(line.split()) is None


def test_the_command_starts_without_what_it_does_not_need_and_keeps_its_statuses(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-X", "importtime", "-m", "tfload", "migrate", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    (tmp_path / "a.py").write_bytes(OLD)
    assert run("--check", "a.py").returncode == 1
    mistake = run("a.py", "--check", "-o", "b.py")
    assert (mistake.returncode, "Usage: tfload migrate" in mistake.stderr) == (2, True)
    usual = run("a.py")
    assert (usual.returncode, (tmp_path / "a.py").read_bytes()) == (0, NEW)
    assert "tfload.migrate.project" in usual.stderr
    assert "pydantic" not in usual.stderr
    assert "native.finding" not in usual.stderr
