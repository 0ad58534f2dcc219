"""What the machine allows TensorFlow: CPUs and threads, instruction sets, memory and /dev/shm."""

import contextlib
import os
import re
import shutil
from pathlib import Path

import psutil

from tfload.diagnose.doctor.build import text
from tfload.diagnose.doctor.environment import Package, numbers
from tfload.diagnose.doctor.report import DoctorReport
from tfload.diagnose.tuning.settings import INTER, INTRA, ONEDNN
from tfload.runtime import cpus, memory
from tfload.runtime.memory import GIB, MIB, format_bytes
from tfload.terminal import counted

CPUINFO, SHARED_MEMORY = Path("/proc/cpuinfo"), "/dev/shm"
NO_AVX = (
    "Official wheels since 1.6 need AVX. In a virtual machine, pass the host's CPU type through; on an Arm Mac, use an "
    "Arm image and not an emulated x86 one. Otherwise use conda-forge's build, or build from source."
)
_TUNE = "Call `tfload.tune_threads()` at the top of your program, or measure with `tfload tune -- python train.py`."
_THREADS = INTRA, INTER, "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"
# With any of these, TensorFlow on Linux turns oneDNN on by itself (DefaultOneDnnPolicy in core/util/port.cc).
_NEURAL = ("avx512_vnni", "avx512_bf16", "avx_vnni", "amx_tile", "amx_int8", "amx_bf16")
_VECTOR = ("avx", "avx2", "fma", "avx512f", *_NEURAL)


def check(tensorflow: Package | None, has_gpu: bool, report: DoctorReport) -> None:
    report.machine = {
        **_check_threads(report),
        **_check_instructions(tensorflow, has_gpu, report),
        **_check_memory(report),
    }


def _check_threads(report: DoctorReport) -> dict[str, object]:
    survey = cpus.survey()
    values = {name: os.environ.get(name, "").partition(",")[0].strip() for name in _THREADS}
    counts = {name: int(value) for name, value in values.items() if value.isdecimal() and int(value)}
    usable = f"this process can use {counted(survey.usable, 'CPU')}"
    if survey.usable < survey.allowed and INTRA not in counts:
        causes = [f"The container's quota is {survey.quota:g} CPUs."] if survey.quota else []
        if survey.workers > 1:
            causes.append(f"{survey.launcher} says that {survey.workers} workers share this host.")
        evidence = f"TensorFlow counts {survey.allowed} CPUs and starts a thread for each, but {usable}."
        report.add("cpu-quota", evidence, *causes, remedy=_TUNE)
    for name, count in counts.items():
        # Two ops at a time is a common and harmless choice, even on one CPU.
        most = max(survey.usable, 2) if name == INTER else survey.usable
        if count > most:
            report.add("too-many-threads", f"{name}={count}, but {usable}.", remedy=f"Unset it. {_TUNE}")
        elif name in (INTRA, "OMP_NUM_THREADS") and 2 * count <= min(survey.usable, survey.cores):
            reach = "each op" if name == INTRA else "NumPy, and OpenMP builds of TensorFlow,"
            remedy = f"Unless other jobs need the CPUs, unset it. {_TUNE}"
            report.add("too-few-threads", f"{name}={count} holds {reach} to that, but {usable}.", remedy=remedy)
    return {"cpus": survey.allowed, "usable_cpus": survey.usable, "cpu_quota": survey.quota}


def _check_instructions(tensorflow: Package | None, has_gpu: bool, report: DoctorReport) -> dict[str, object]:
    # Only Linux on x86 has this line.
    if not (line := re.search(r"^flags\s*:(.*)", text(CPUINFO), re.MULTILINE)):
        return {"instructions": None, "onednn": None}
    flags = [flag for flag in _VECTOR if flag in line[1].split()]
    # What follows is true of the official wheels, not of conda's, Intel's or one's own.
    if not tensorflow or not _is_official(tensorflow):
        return {"instructions": flags, "onednn": None}
    release, neural = numbers(tensorflow.version), [flag for flag in flags if flag in _NEURAL]
    if "avx" not in flags and release >= (1, 6):
        evidence = f'{CPUINFO} lists no AVX. Expect "Illegal instruction" at import.'
        report.add("cpu-lacks-instructions", evidence, remedy=NO_AVX)
    value = os.environ.get(ONEDNN, "").lower()
    asked = {"1": True, "true": True, "0": False, "false": False}.get(value)
    is_on = release >= (2, 9) and bool(neural)
    if asked is not None:
        is_on = asked and release >= (2, 5)
    if not has_gpu and release < (2, 5) and "avx2" in flags:
        evidence = f"The CPU has {', '.join(flags[1:])}; most ops of {tensorflow} use nothing beyond AVX."
        remedy = "For speed on the CPU, move to TensorFlow 2.9 or later, whose oneDNN ops use what the CPU has."
        report.add("unused-instructions", evidence, remedy=remedy)
    elif not has_gpu and neural and not is_on:
        why = f"TF_ENABLE_ONEDNN_OPTS={value}" if asked is False else f"{tensorflow} leaves it off unless asked"
        remedy = "Set TF_ENABLE_ONEDNN_OPTS=1. `tfload tune` measures whether your model gains."
        report.add("onednn-off", f"The CPU has {', '.join(neural)}, but {why}.", remedy=remedy)
    return {"instructions": flags, "onednn": is_on}


def _is_official(tensorflow: Package) -> bool:
    from_index = tensorflow.text("INSTALLER").strip() != "conda" and not tensorflow.text("direct_url.json")
    return from_index and "+" not in tensorflow.version and tensorflow.name.startswith(("tensorflow", "tf-nightly"))


def _check_memory(report: DoctorReport) -> dict[str, object]:
    limit, total, shared = memory.memory_limit(), psutil.virtual_memory().total, None
    if 2 * limit < total or limit < 1.5 * GIB:
        report.add(
            "memory-limit",
            f"This process may use {format_bytes(limit)}; the machine has {format_bytes(total)}.",
            "tf.data sizes its buffers by the machine's memory, and past the limit a process stalls or is killed.",
            remedy="Raise the limit, or bound the input: tfload's loaders keep to `memory_budget`, and heed the limit.",
        )
    with contextlib.suppress(OSError):
        shared = shutil.disk_usage(SHARED_MEMORY).free
    if shared is not None and shared < 256 * MIB:
        remedy = (
            "NCCL, for several GPUs, and multiprocessing's shared memory need more; tfload's loaders need none. "
            "In Docker, pass `--shm-size=1g`."
        )
        report.add("small-shared-memory", f"{SHARED_MEMORY} has {format_bytes(shared)} free.", remedy=remedy)
    return {"memory_limit": limit, "shared_memory_free": shared}
