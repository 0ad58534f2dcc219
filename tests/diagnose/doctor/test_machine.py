import shutil
import types

import psutil
import pytest

from tests.diagnose.doctor.support import CPUS, put
from tfload.diagnose.doctor import machine
from tfload.diagnose.doctor.environment import Package
from tfload.diagnose.doctor.report import DoctorReport
from tfload.runtime import cpus, memory

pytestmark = pytest.mark.usefixtures("place")
QUOTA, VNNI = {"quota": 1.5, "usable": 2}, "avx avx2 avx512f avx512_vnni"


def codes(tensorflow=None, has_gpu=False):
    machine.check(tensorflow, has_gpu, report := DoctorReport())
    return [finding.code for finding in report.findings]


@pytest.mark.parametrize(
    ("changes", "variables", "expected"),
    [
        ({}, {}, []),
        (QUOTA, {}, ["cpu-quota"]),
        ({"workers": 4, "launcher": "TF_CONFIG", "usable": 2}, {}, ["cpu-quota"]),
        (QUOTA, {"TF_NUM_INTRAOP_THREADS": "2"}, []),
        (QUOTA, {"TF_NUM_INTRAOP_THREADS": "8"}, ["too-many-threads"]),
        ({}, {"OMP_NUM_THREADS": "44,2"}, ["too-many-threads"]),
        ({}, {"TF_NUM_INTRAOP_THREADS": "1"}, ["too-few-threads"]),
        ({"cores": 4}, {"TF_NUM_INTRAOP_THREADS": "4", "TF_NUM_INTEROP_THREADS": "1"}, []),
        ({}, {"TF_NUM_INTRAOP_THREADS": "0", "OMP_NUM_THREADS": "many"}, []),
    ],
)
def test_threads(monkeypatch, changes, variables, expected):
    monkeypatch.setattr(cpus, "survey", lambda: types.SimpleNamespace(**CPUS | changes))
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert codes() == expected


@pytest.mark.parametrize(
    ("flags", "version", "onednn", "expected"),
    [
        ("sse4_2", "2.22.0", "", ["cpu-lacks-instructions"]),
        ("sse4_2", "1.5.0", "", []),
        ("avx avx2 fma", "1.15.5", "", ["unused-instructions"]),
        ("avx avx2 fma", "2.22.0", "0", []),
        (VNNI, "2.22.0", "", []),
        (VNNI, "2.22.0", "0", ["onednn-off"]),
        (VNNI, "2.8.0", "", ["onednn-off"]),
        (VNNI, "2.8.0", "1", []),
    ],
)
def test_instructions(tmp_path, monkeypatch, flags, version, onednn, expected):
    put(machine.CPUINFO, f"model name\t: avx\nflags\t\t: {flags}\n")
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", onednn)
    wheel = Package("tensorflow", version, tmp_path)
    assert codes(wheel) == expected
    assert codes(wheel, has_gpu=True) == [code for code in expected if code == "cpu-lacks-instructions"]
    put(tmp_path / "INSTALLER", "conda\n")
    assert codes(wheel) == []


def test_a_system_without_proc_or_shm(tmp_path):
    machine.CPUINFO.unlink()
    assert codes(Package("tensorflow", "2.22.0", tmp_path)) == []


def test_a_small_container(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: types.SimpleNamespace(total=64 * 2**30))
    monkeypatch.setattr(memory, "memory_limit", lambda: 4 * 2**30)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: types.SimpleNamespace(free=64 * 2**20))
    assert codes() == ["memory-limit", "small-shared-memory"]
