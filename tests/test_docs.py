"""Every page's code runs, in order, in an empty folder; its diffs are what migrate does; its links lead somewhere."""

import inspect
import re

import keras
import pytest
import typer

import tfload
from tests.migrate.support import becomes
from tests.support import ROOT
from tfload.cli import app
from tfload.engine.options import Shared
from tfload.migrate.rules import DEFAULT_RULES, NATIVE

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if "python" in dict(blocks(page))], ids=lambda page: page.name)
def test_code_runs_and_prints_what_is_shown(page, tmp_path, monkeypatch, capsys, request):
    monkeypatch.chdir(tmp_path)
    if "import train\n" in page.read_text():
        monkeypatch.chdir(request.getfixturevalue("example_data"))
        monkeypatch.syspath_prepend(ROOT / "examples/migrated/tfrecords")
        monkeypatch.setattr("sys.dont_write_bytecode", True)
    # A page's own servers are on fixed ports.
    servers = {"localhost:2222": "server", "localhost:5050": "dispatcher"}
    names = {}
    for language, text in blocks(page):
        if language == "python":
            for address in filter(text.__contains__, servers):
                text = text.replace(address, request.getfixturevalue(servers[address]).address)
            capsys.readouterr()
            exec(compile(text, page.name, "exec"), names)
        elif language == "text":
            assert capsys.readouterr().out.replace(f"{tmp_path}/", "") == text


@pytest.mark.parametrize("diff", [text for page in PAGES for language, text in blocks(page) if language == "diff"])
def test_diffs(diff):
    lines = diff.splitlines(keepends=True)
    rules = (*DEFAULT_RULES, *NATIVE * ("get_next" in diff))
    becomes(*("".join(line[1:] for line in lines if line[0] != other) for other in "+-"), rules=rules)


@each_page
def test_links(page):
    for target in re.findall(r"\]\(([^):#]+)[#)]", page.read_text()):
        assert (page.parent / target).exists(), target


def test_the_guide_has_a_row_for_each_drop_in():
    guide = (ROOT / "migration_guide.md").read_text()
    table = guide.partition("| Legacy | Plain form")[2].partition("\n\n")[0]
    names = {name for row in table.splitlines()[2:] for name in re.findall(r"`(\w+)`", row.split("|")[1])}
    assert names == set(tfload.v1.__all__) - {"mend_slim", "import_meta_graph"}


def words():
    return set(re.findall(r"--[\w-]+|\w+", "".join(page.read_text() for page in PAGES)))


def test_every_public_name_and_argument_is_described():
    """The drop-ins keep TF1's arguments, and `fit` and `Monitor` have Keras's besides their own."""
    public = [getattr(tfload, name) for name in tfload.__all__ if callable(getattr(tfload, name))]
    public = [each for each in public if not each.__name__.endswith("Error")]
    arguments = {name for each in public for name in inspect.signature(each).parameters}
    arguments -= {"shared", *inspect.signature(keras.Model.fit).parameters}
    assert {*tfload.__all__, *tfload.v1.__all__, *Shared.__annotations__, *arguments} - words() == set()
    assert set(tfload.legacy.__all__) - words() == set()


def test_every_flag_is_described():
    commands = typer.main.get_command(app).commands.values()
    flags = {flag for command in commands for each in command.params if not each.hidden for flag in each.opts}
    assert {flag for flag in flags if flag.startswith("--")} - words() == set()
