"""What `tfload doctor` shows."""

from collections.abc import Iterator
from typing import Any

from tfload.cli.output import Block, Paragraph, TextTable
from tfload.diagnose.doctor.gpu import releases
from tfload.diagnose.doctor.report import DoctorReport
from tfload.runtime.memory import format_bytes
from tfload.terminal import counted

_FITS = {
    "native": "native (the build has machine code for it)",
    "compatible": "compatible (it runs machine code for an earlier GPU of its generation)",
    "ptx-only": "PTX only",
    "unusable": "this build cannot use it",
}
_KINDS = {"cpu": "CPU only", "rocm": "for ROCm, which is not checked", "unknown": "an unknown build"}
_Rows = Iterator[tuple[str, str]]


def blocks(report: DoctorReport) -> Iterator[Block]:
    yield TextTable(list(_facts(report)))
    for finding in report.findings:
        yield from ("", f"{finding.severity} [{finding.code}]: {finding.summary}.")
        yield from (Paragraph(evidence, "  - ") for evidence in finding.evidence)
        yield Paragraph(f"Remedy: {finding.remedy}", "  ")
    if report.status == 0:
        yield ""
        yield "No known message in the log shows a problem." if report.log else "No problem found."


def _facts(report: DoctorReport) -> _Rows:
    if report.python:
        yield "Python", "{version}, {path}".format(**report.python)
    if report.build:
        yield from _build(report.build)
    elif report.python:
        yield "TensorFlow", "not installed"
    if report.packages:
        yield "Packages", ", ".join(f"{name} {version}" for name, version in report.packages.items())
    if report.driver:
        yield "Driver", report.driver
    if report.gpus == []:
        yield "GPU", "no NVIDIA GPU found"
    for gpu in report.gpus or ():
        yield "GPU", _gpu(gpu)
    if report.machine:
        yield from _machine(report.machine)
    if report.run:
        yield from _run(report.run)
    if report.log:
        yield "Log", f"{report.log['path']}, {counted(report.log['lines'], 'line')}"


def _build(build: dict[str, Any]) -> _Rows:
    cuda = f"for CUDA {build['cuda'] or 'of unknown version'} and cuDNN {build['cudnn'] or 'of unknown version'}"
    yield "TensorFlow", f"{build['version']}, {_KINDS.get(build['kind'], cuda)}"
    machine_code, ptx = ", ".join(build["machine_code"]), ", ".join(build["ptx"])
    if machine_code or ptx:
        yield "GPU code", f"machine code for {machine_code or 'none'}; PTX for {ptx or 'none'}"
        yield "Read from", build["source"]


def _gpu(gpu: dict[str, Any]) -> str:
    name = f"{gpu['name']}, capability {gpu['capability'] or 'unknown'}".removeprefix("The GPU, ")
    verdict = _FITS.get(gpu["fit"], "fit unknown")
    if gpu["fit"] == "unknown" and gpu["capability"]:
        span = " to ".join(gpu["releases"] or [f"no release up to {releases.NEWEST}"])
        verdict = f"machine code that runs on it is in the official wheels of {span}"
    if not gpu["visible"]:
        verdict += "; hidden by CUDA_VISIBLE_DEVICES"
    return f"{name}: {verdict}"


def _machine(machine: dict[str, Any]) -> _Rows:
    cpus = f"{machine['usable_cpus']} usable of {machine['cpus']}"
    instructions = " ".join(machine["instructions"] or ())
    onednn = {True: "oneDNN ops on", False: "oneDNN ops off"}.get(machine["onednn"])
    yield "CPUs", "; ".join(filter(None, [cpus, instructions, onednn]))
    memory = format_bytes(machine["memory_limit"])
    if machine["shared_memory_free"]:
        memory += f"; {format_bytes(machine['shared_memory_free'])} free in /dev/shm"
    yield "Memory", memory


def _run(run: dict[str, Any]) -> _Rows:
    if run["import_seconds"] is not None:
        yield "Import", f"{run['import_seconds']:.1f} s"
    if run["first_op_seconds"] is not None:
        device = "GPU" if run["gpus"] else "CPU"
        yield "First op", f"{run['first_op_seconds']:.1f} s later, on the {device}"
    comparisons = run["comparisons"]
    for device, against in {op["device"]: op["against"] for op in comparisons}.items():
        errors = [op["error"] for op in comparisons if op["device"] == device]
        worst = None if None in errors else max(errors)
        yield "Results", f"{len(errors)} ops on {device} against {against}: largest error {_number(worst)}"
    for training in run["trainings"]:
        losses = f"{_number(training['first_loss'])} to {_number(training['last_loss'])}"
        yield "One batch", f"loss from {losses} in {training['steps']} steps on {training['device']}"


def _number(value: float | None) -> str:
    return "not finite" if value is None else f"{value:.2g}"
