"""Imitations of an environment, a wheel's binaries and NVIDIA's tools, on a machine that is otherwise healthy."""

import json
import os
import struct
import sys
import types
import venv
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tfload.cli import app
from tfload.diagnose.doctor import machine
from tfload.diagnose.doctor.gpu import cuda, devices
from tfload.runtime import cpus, memory

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="the imitations are shell scripts")
RTX_3090, T4, RTX_5090 = ("GeForce RTX 3090", "8.6"), ("Tesla T4", "7.5"), ("GeForce RTX 5090", "12.0")
CPUS = {"machine": 8, "allowed": 8, "cores": 8, "quota": None, "workers": 1, "launcher": "", "usable": 8}
LIBRARIES = {"cuda_runtime": "libcudart.so.12", "cublas": "libcublas.so.12", "cudnn": "libcudnn.so.9"}
HEADER = """
#define TF_CUDA_VERSION "12.5.1"
#define TF_CUDART_VERSION "12"
#define TF_CUBLAS_VERSION "12"
#define TF_CUDNN_VERSION "9"
#define TF_CUDA_COMPUTE_CAPABILITIES 60, 70, 80, 89, 90
"""


def put(path, content=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def fatbin(machine_code, ptx=()):
    entries = [(2, target) for target in machine_code] + [(1, target) for target in ptx]
    body = b"".join(struct.pack("<HHIQ12xI32x", kind, 257, 64, 24, target) + b"code" * 6 for kind, target in entries)
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


def elf(**sections):
    names, body, table = b"\0", b"", bytes(64)
    for name, content in [*sections.items(), ("shstrtab", None)]:
        at, names = len(names), names + f".{name}\0".encode()
        content = names if content is None else content
        table += struct.pack("<I20xQQ24x", at, 64 + len(body), len(content))
        body += content + bytes(-len(content) % 8)
    count = len(sections) + 2
    return b"\x7fELF\x02\x01" + struct.pack("<34xQ10xHHH", 64 + len(body), 64, count, count - 1) + body + table


def doctor(*arguments, status=None, **options):
    result = CliRunner().invoke(app, ["doctor", *map(str, arguments)], catch_exceptions=False, color=True, **options)
    assert status is None or result.exit_code == status, result.output
    assert result.output.replace("\n", "").isprintable()
    return result


class Answer(dict):
    """The JSON report."""

    def __init__(self, *arguments, **options):
        result = doctor("--json", *arguments, **options)
        super().__init__(json.loads(result.stdout))
        self.status, self.codes = result.exit_code, [finding["code"] for finding in self["findings"]]
        assert all(finding["evidence"] and finding["remedy"] for finding in self["findings"])

    def about(self, code):
        (finding,) = (entry for entry in self["findings"] if entry["code"] == code)
        return "\n".join([*finding["evidence"], finding["remedy"]])


class Place:
    """A virtual environment without packages, and the folder that is all of PATH."""

    def __init__(self, folder):
        self.folder, self.tools = folder / "env", folder / "tools"
        venv.create(self.folder, symlinks=os.name != "nt")
        self.site = next(self.folder.rglob("site-packages"))

    def install(self, name, version, *requires, record=""):
        info = self.site / f"{name.replace('-', '_')}-{version}.dist-info"
        lines = f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {requirement}" for requirement in requires)
        put(info / "METADATA", "\n".join(lines))
        put(info / "RECORD", record)
        return info

    def tensorflow(self, version="2.22.0", *requires, name="tensorflow", cuda=True, code="raise ImportError"):
        root = self.site / "tensorflow"
        put(root / "__init__.py", code)
        put(root / "python/platform/build_info.py", f"build_info = OrderedDict([('is_cuda_build', {cuda})])")
        put(root / "include/third_party/gpus/cuda/cuda_config.h", HEADER)
        put(root / "libtensorflow_cc.so.2", elf(nv_fatbin=fatbin([60, 70, 80, 89, 90], [90])))
        for package, library in LIBRARIES.items():
            put(self.site / "nvidia" / package / "lib" / library)
        record = "tensorflow/__init__.py,,\ntensorflow/libtensorflow_cc.so.2,,\n"
        return self.install(name, version, *requires, record=record)

    def tool(self, name, script):
        put(self.tools / name, f"#!/bin/sh\n{script}\n").chmod(0o755)

    def gpus(self, *models, driver="570.86.10", old=False):
        def listing(width):
            rows = ([f"GPU-{index}{index}aa", driver, *model][:width] for index, model in enumerate(models))
            return "; ".join(f"echo '{', '.join(row)}'" for row in rows)

        refusal = """echo 'Field "compute_cap" is not a valid field to query.'; exit 2"""
        query = "--query-gpu=uuid,driver_version,name"
        script = f"case $1 in {query},compute_cap) {refusal if old else listing(4)};; {query}) {listing(3)};; esac"
        self.tool("nvidia-smi", script)

    def ask(self, *arguments):
        return Answer("--python", self.folder, *arguments)


@pytest.fixture
def place(tmp_path, monkeypatch):
    """Hides this machine's own GPUs, limits and settings."""
    prefixes = "TF_", "CUDA_", "OMP_", "MKL_", "OPENBLAS_NUM", "PROTOCOL_", "PYTHONPATH"
    for name in [name for name in os.environ if name.startswith(prefixes)]:
        monkeypatch.delenv(name)
    fake = Place(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(fake.tools))
    monkeypatch.setenv("LD_LIBRARY_PATH", _without_cuda(os.environ.get("LD_LIBRARY_PATH", "")))
    monkeypatch.setattr(devices, "_ask_nvml", lambda: ([], ""))
    monkeypatch.setattr(devices, "PCI_DEVICES", tmp_path / "pci")
    monkeypatch.setattr(cuda, "_system_libraries", list)
    monkeypatch.setattr(cuda, "TOOLKITS", tmp_path)
    monkeypatch.setattr(machine, "CPUINFO", put(tmp_path / "cpuinfo", "flags\t: sse2 avx\n"))
    monkeypatch.setattr(machine, "SHARED_MEMORY", str(tmp_path / "no-shm"))
    monkeypatch.setattr(cpus, "survey", lambda: types.SimpleNamespace(**CPUS))
    monkeypatch.setattr(memory, "memory_limit", lambda: 2**50)
    return fake


def _without_cuda(folders):
    return os.pathsep.join(folder for folder in folders.split(os.pathsep) if not any(Path(folder).glob("libcu[bd]*")))
