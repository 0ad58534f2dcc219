import ast
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from tests.diagnose.doctor.support import T4, doctor, posix_only, put
from tests.support import ROOT
from tfload.cli.output import render
from tfload.cli.reports.doctor import blocks
from tfload.diagnose.doctor import trial
from tfload.diagnose.doctor.report import DoctorReport
from tfload.diagnose.doctor.scripts import try_training
from tfload.diagnose.doctor.scripts.try_training import CPU
from tfload.runtime.process.child_process import Completed

pytestmark = pytest.mark.timeout(120)
HANG = """
import os, subprocess, time
child = subprocess.Popen(["/bin/sleep", "60"])
open("pids.new", "w").write(f"{os.getpid()} {child.pid}")
os.rename("pids.new", "pids")
time.sleep(60)
"""


def judged(stdout, expects_gpu=False, stderr=""):
    report = DoctorReport()
    trial.judge(Completed(0, stdout + '\ntfload:{"finished": true}', stderr), 9, expects_gpu, report)
    json.dumps(report.run, allow_nan=False)
    return {finding.code: "\n".join(finding.evidence) for finding in report.findings}


def broken(place, code):
    place.tensorflow(code=code)
    put(place.site / "numpy.py")


def all_ended(pids):
    def alive(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 5
    while (left := any(alive(int(pid)) for pid in pids.read_text().split())) and time.monotonic() < deadline:
        time.sleep(0.01)
    return not left


@pytest.mark.slow
def test_the_real_tensorflow_passes(capsys):
    # In this process, where other tests have paid for the import.
    try_training.main()
    trial.judge(Completed(0, capsys.readouterr().out, ""), 9, False, report := DoctorReport())
    assert (report.findings, report.run["finished"], report.run["stage"]) == ([], True, "loading Keras")
    assert len(report.run["comparisons"]) == 4 * (1 + len(report.run["gpus"]))
    assert report.run["first_op_seconds"] > 0
    assert re.search(r"^One batch +loss from 1.6 to 0.00", render(blocks(report)), re.MULTILINE)


@pytest.fixture
def tf():
    import tensorflow

    return tensorflow.compat.v1


@pytest.mark.parametrize(
    ("factors", "against"), [((1, 1.001), None), ((1, 0.9), "the CPU"), ((1, np.nan), "the CPU"), ((2, 2), "NumPy")]
)
def test_a_device_that_multiplies_wrongly(tf, monkeypatch, capsys, factors, against):
    matmul, factors = tf.matmul, iter(factors)
    monkeypatch.setattr(tf, "matmul", lambda a, b: matmul(a, b) * next(factors))
    # The CPU, a second time, stands in for a GPU.
    try_training.compare(tf, np, [CPU])
    findings = judged(capsys.readouterr().out)
    assert list(findings) == ["results-differ"] * bool(against)
    assert not against or findings["results-differ"].startswith(f"matmul on {CPU} differs from {against}")


@pytest.mark.parametrize("fault", ["flat", "nan"])
def test_a_model_that_cannot_learn(tf, monkeypatch, capsys, fault):
    monkeypatch.setattr(tf.nn, "relu", lambda x: x * (0 if fault == "flat" else np.nan))
    try_training.overfit(tf, np, CPU)
    assert f"to {'1.39' if fault == 'flat' else 'nan'} in" in judged(capsys.readouterr().out)["cannot-overfit"]


def test_a_slow_start_and_a_lost_gpu():
    said, stderr = 'tfload:{"gpus": [], "first_op_seconds": %d}', "Cannot dlopen some GPU libraries."
    assert not judged(said % 3, stderr=stderr)
    assert list(judged(said % 1200)) == ["slow-first-op"]
    assert list(judged(said % 3, True, stderr)) == ["gpu-not-found", "cuda-libraries-missing"]
    assert "NO_DEVICE" in judged(said % 3, True, "failed call to cuInit: CUDA_ERROR_NO_DEVICE")["gpu-not-found"]


@posix_only
@pytest.mark.parametrize(
    ("code", "codes", "words"),
    [
        ("os.kill(os.getpid(), 4)", ["cpu-lacks-instructions"], "SIGILL"),
        ("os.kill(os.getpid(), 11)", ["run-crashed"], "SIGSEGV"),
        ("os._exit(0)", ["run-failed"], "status 0"),
        ("raise ImportError('_ARRAY_API not found\\nSee x')", ["run-failed", "numpy-mismatch"], "ImportError: _ARRAY"),
    ],
)
def test_an_import_that_fails(place, code, codes, words):
    broken(place, f"import os, resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); {code}")
    place.gpus(T4)
    answer = place.ask("--run")
    assert (answer.codes, answer.status) == (codes, 1)
    assert words in answer.about(codes[0])
    assert "while importing TensorFlow" in answer.about(codes[0])


@pytest.mark.slow
@posix_only
def test_the_time_limit_names_the_stage_and_ends_the_whole_group(place, tmp_path):
    broken(place, HANG)
    result = doctor("--python", place.folder, "--run", "--time-limit", "1.5", status=1)
    assert "After 1.5 s it was still importing TensorFlow" in result.stdout
    assert result.stderr == "Trial run: importing TensorFlow\n"
    assert all_ended(tmp_path / "pids")


@pytest.mark.slow
@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_nothing_behind(place, tmp_path, number):
    broken(place, HANG)
    scratch = put(tmp_path / "scratch/keep").parent
    # A test run in the background inherits an ignored SIGINT.
    start = "import signal, tfload.cli; signal.signal(2, signal.default_int_handler); tfload.cli.main()"
    command = [sys.executable, "-c", start, "doctor", "--run", "--python", place.folder]
    variables = os.environ | {"TMPDIR": str(scratch), "PYTHONPATH": str(ROOT)}
    with subprocess.Popen(command, env=variables, stderr=subprocess.PIPE, text=True) as running:
        while not (tmp_path / "pids").exists() and running.poll() is None:
            time.sleep(0.01)
        running.send_signal(number)
        assert "Traceback" not in running.communicate(timeout=20)[1]
    assert running.returncode == 128 + number
    assert all_ended(tmp_path / "pids")
    assert os.listdir(scratch) == ["keep"]


def test_the_scripts_need_neither_tfload_nor_new_syntax():
    for path in Path(try_training.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 5))):
            assert not isinstance(node, ast.JoinedStr)
            assert not getattr(node, "annotation", None)
            assert not (isinstance(node, ast.Import | ast.ImportFrom) and "tfload" in ast.unparse(node))
