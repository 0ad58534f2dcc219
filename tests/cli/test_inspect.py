import contextlib
import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import tfload
from tests.inspection.support import POINTS, example, framed, npy_bytes, png_bytes, points, run_call
from tests.support import ROOT, idx_bytes, joined, linux_only, run_python, write
from tfload.cli import app

DATA = points().tobytes()
HOSTILE = "\x1b[2J\x9b\x07\u202e\x7f"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def inspect(*arguments, status=(0,)):
    result = CliRunner().invoke(app, ["inspect", *arguments], catch_exceptions=False, color=True)
    assert result.exit_code in status, result.output
    assert result.output.replace("\n", "").isprintable()
    return result


def test_the_printed_call_loads_the_file():
    output = inspect(write(f"it's {HOSTILE}\n.dat", DATA), "--layout", POINTS).stdout
    x, _ = joined(run_call(output.partition("To load it:\n")[2]))
    assert x.tolist() == points()["x"].tolist()


@pytest.mark.parametrize(
    ("data", "arguments", "status", "words"),
    [
        (np.arange(100, dtype="u1") // 50, ["--layout", "label:uint8"], 0, "advice: the records are sorted"),
        (DATA + b"1234", ["--layout", POINTS], 1, "pass --header-bytes 4"),
        (points(order=">"), ["--layout", POINTS], 1, "problem: the byte order of 'x'"),
        (DATA, [], 1, "Suggested record sizes (guesses"),
        (b"", [], 1, "the file is empty"),
        (DATA, ["--layout", "12", "--header-bytes", "9999"], 1, "less than the header"),
        (DATA, ["--layout", "x:float"], 2, "32 bits in C"),
        (DATA, ["--header-bytes", "4"], 2, "need --layout"),
        (DATA, ["--compression", "rar"], 2, "is not valid"),
        (DATA, ["--layout", POINTS, "--sheet", "s.png"], 2, "looks like an image"),
        (bytes(64), ["--layout", "64", "--sheet", "a"], 2, "the file being inspected"),
        (bytes(64), ["--layout", "64", "--sheet", "no/s.png"], 2, "cannot be written"),
    ],
    ids=range(12),
)
def test_exit_status(data, arguments, status, words):
    before = Path(write("a", data)).read_bytes()
    assert words in inspect("a", *arguments, status=[status]).output
    assert (os.listdir(), Path("a").read_bytes()) == (["a"], before)


def test_what_is_no_file():
    assert "folder" in inspect(".", status=[2]).stderr
    assert "cannot be read" in json.loads(inspect("absent", "--json", status=[2]).stdout)["errors"][0]


def test_json():
    write("a", npy_bytes(np.full((2, 8, 8), np.nan)))
    report = json.loads(inspect("a", "--json", "--sheet", "s.png").stdout)
    assert (report["records"], report["sheet"], report["errors"]) == (2, "s.png", [])
    assert report["findings"][0]["advice"] is True
    assert (report["fields"][0]["min"], report["fields"][0]["nan"]) == (None, 128)


def test_a_saved_sidecar_is_the_one_that_tfload_writes():
    tfload.write_fixed_records("b", {name: points()[name] for name in ("x", "label")})
    inspect(write("a", DATA), "--layout", POINTS, "--save-sidecar")
    assert Path("a.layout.json").read_bytes() == Path("b.layout.json").read_bytes()
    assert json.loads(inspect("a", "--json").stdout)["call"] == "data = tfload.from_fixed_records('a')"
    assert "sidecar" in inspect(write("a", DATA[12:]), status=[1]).stdout
    inspect("a", "--layout", POINTS, "--save-sidecar")
    inspect("a")


@pytest.mark.parametrize(
    ("data", "arguments", "words"),
    [
        (DATA, ["--layout", POINTS, "--header-bytes", "12"], "a header (12 bytes)"),
        (DATA, ["--layout", POINTS, "--footer-bytes", "12"], "a footer (12 bytes)"),
        (DATA + b"1", ["--layout", POINTS], "cut the file to 6,000 bytes"),
        (gzip.compress(DATA), ["--layout", POINTS], "gzip compression"),
        (np.array([[1, 5]], "<i4"), [], "padding"),
        (npy_bytes(points()), [], "describes itself"),
        (b"", ["--layout", POINTS], "empty"),
        (b"words\n", [], "Give --layout"),
    ],
    ids=range(8),
)
def test_a_sidecar_is_refused(data, arguments, words):
    name = write("a.ivecs" if words == "padding" else "a", data)
    assert words in inspect(name, *arguments, "--save-sidecar", status=[2]).stderr
    assert os.listdir() == [name]


def samples():
    image = np.arange(64, dtype="u1").reshape(8, 8)
    return [
        b"",
        DATA[:240],
        f"{HOSTILE},b\r\n1,2\r\n{'words ' * 50}".encode(),
        idx_bytes(np.ones((2, 8, 8), "f4")),
        npy_bytes(np.ones((3, 4), order="F")),
        npy_bytes(np.array([(HOSTILE.encode(), 1j)], [(HOSTILE, "S12"), ("label", "c8")])),
        example(**{HOSTILE: [HOSTILE.encode()]}, label=[1], x=[0.5] * 64, image=[png_bytes(image)]),
    ]


def test_no_control_character_reaches_the_terminal():
    for data in samples()[2], samples()[5], framed(samples()[6:]):
        assert r"\x1b[2J\x9b" in inspect(write("a", data)).stdout
        inspect("a", "--json")


@pytest.mark.slow
@settings(max_examples=5 * settings().max_examples)
@given(st.data())
def test_any_bytes_give_a_report_or_a_clear_error(data):
    def mutated(content):
        content = bytearray(content)
        for at, value in data.draw(st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)), max_size=2)):
            content[at % (len(content) + 1) : at % (len(content) + 1) + 1] = [value]
        return bytes(content[: data.draw(st.none() | st.integers(0, 400))])

    content = mutated(data.draw(st.sampled_from(samples()) | st.binary(max_size=300)))
    wrappers = [None, None, lambda payload: framed([payload] * 2), lambda payload: gzip.compress(payload, mtime=0)]
    if wrap := data.draw(st.sampled_from(wrappers)):
        content = mutated(wrap(content))
    layouts = [POINTS, "64", "label:S3,y:>float16[2]", "float64[8,8]", "y:bool,z:>complex64", "2000000000"]
    layout = data.draw(st.none() | st.sampled_from(layouts))
    flags = data.draw(st.sampled_from([[], ["--json"], ["--sheet", "s.png"], ["--save-sidecar"]]))
    name = write(data.draw(st.sampled_from(["a", "a", "a.gz", "a.fvecs", "a.tfrecord", "test_batch.bin"])), content)
    Path(name + ".layout.json").unlink(missing_ok=True)
    result = inspect(name, *flags, *(["--layout", layout] if layout else []), status=[0, 1, 2])
    assert name in result.stdout
    assert (result.exit_code == 2) == ("error: " in result.stderr)


@pytest.mark.slow
def test_tensorflow_is_not_imported_and_a_pipe_gets_no_progress():
    write("a", framed(samples()[6:]))
    done = run_python("-X", "importtime", "-m", "tfload", "inspect", "a", "--sheet", "s.png", env=_environment())
    assert "tensorflow" not in done.stderr
    assert [line for line in done.stderr.splitlines() if not line.startswith("import time")] == ["Wrote s.png"]


def _environment():
    return {**os.environ, "PYTHONPATH": str(ROOT), "TERM": "xterm"}


@pytest.mark.slow
@linux_only
def test_a_terminal_gets_a_progress_bar():
    ours, theirs = os.openpty()
    at_once = "import tfload.cli, tfload.progress; tfload.progress._QUIET_SECONDS = 0; tfload.cli.main()"
    command = [sys.executable, "-c", at_once, "inspect", write("a", DATA), "--layout", POINTS, "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=theirs, env=_environment(), timeout=60, check=True)
    os.close(theirs)
    drawn = b""
    with contextlib.suppress(OSError):
        while piece := os.read(ours, 4096):
            drawn += piece
    os.close(ours)
    assert (b"100%" in drawn, json.loads(done.stdout)["records"]) == (True, 500)
