"""A report as text for a person."""

import textwrap
from collections.abc import Iterator
from typing import Any

from tfload.diagnose.doctor.gpu import releases
from tfload.diagnose.doctor.report import DoctorReport
from tfload.runtime.memory import format_bytes

_FITS = {
    "native": "native (the build has machine code for it)",
    "compatible": "compatible (it runs machine code for an earlier GPU of its generation)",
    "ptx-only": "PTX only",
    "unusable": "this build cannot use it",
}
_KINDS = {"cpu": "CPU only", "rocm": "for ROCm, which is not checked", "unknown": "an unknown build"}


def lines(report: DoctorReport) -> Iterator[str]:
    facts = list(_facts(report))
    for name, value in facts:
        yield f"{name:<{max(len(name) for name, _ in facts)}}  {value}"
    for finding in report.findings:
        yield from ("", f"{finding.severity} [{finding.code}]: {finding.summary}.")
        for evidence in finding.evidence:
            yield from _wrapped(evidence, "  - ")
        yield from _wrapped(f"Remedy: {finding.remedy}", "  ")
    if report.status == 0:
        yield from ("", "No known message in the log shows a problem." if report.log else "No problem found.")


def _wrapped(text: str, start: str) -> list[str]:
    # A command stays on one line, so that it can be pasted.
    parts = text.split("`")
    parts[1::2] = [part.replace(" ", "\ue000") for part in parts[1::2]]
    options: dict[str, Any] = {"break_long_words": False, "break_on_hyphens": False, "subsequent_indent": "    "}
    return [one.replace("\ue000", " ") for one in textwrap.wrap("`".join(parts), 100, initial_indent=start, **options)]


def _facts(report: DoctorReport) -> Iterator[tuple[str, str]]:
    if report.python:
        yield "Python", "{version}, {path}".format(**report.python)
        if not report.build:
            yield "TensorFlow", "not installed"
    if build := report.build:
        cuda = f"for CUDA {build['cuda'] or 'of unknown version'} and cuDNN {build['cudnn'] or 'of unknown version'}"
        yield "TensorFlow", f"{build['version']}, {_KINDS.get(build['kind'], cuda)}"
        if build["machine_code"] or build["ptx"]:
            targets = (", ".join(build[name]) or "none" for name in ("machine_code", "ptx"))
            yield "GPU code", "machine code for {}; PTX for {}".format(*targets)
            yield "Read from", build["source"]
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
        yield "Log", f"{report.log['path']}, {report.log['lines']:,} line{'s' * (report.log['lines'] > 1)}"


def _gpu(gpu: dict[str, Any]) -> str:
    name = f"{gpu['name']}, capability {gpu['capability'] or 'unknown'}".removeprefix("The GPU, ")
    verdict = _FITS.get(gpu["fit"], "fit unknown")
    if gpu["fit"] == "unknown" and gpu["capability"]:
        span = " to ".join(gpu["releases"] or [f"no release up to {releases.NEWEST}"])
        verdict = f"machine code that runs on it is in the official wheels of {span}"
    return f"{name}: {verdict}" + "; hidden by CUDA_VISIBLE_DEVICES" * (not gpu["visible"])


def _machine(facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    parts = [f"{facts['usable_cpus']} usable of {facts['cpus']}", " ".join(facts["instructions"] or ())]
    parts.append({True: "oneDNN ops on", False: "oneDNN ops off", None: ""}[facts["onednn"]])
    yield "CPUs", "; ".join(filter(None, parts))
    shared = facts["shared_memory_free"]
    yield (
        "Memory",
        format_bytes(facts["memory_limit"]) + (f"; {format_bytes(shared)} free in /dev/shm" if shared else ""),
    )


def _run(run: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if run["import_seconds"] is not None:
        yield "Import", f"{run['import_seconds']:.1f} s"
    if run["first_op_seconds"] is not None:
        yield "First op", f"{run['first_op_seconds']:.1f} s later, on the {'GPU' if run['gpus'] else 'CPU'}"
    for device, against in dict.fromkeys((one["device"], one["against"]) for one in run["comparisons"]):
        errors = [one["error"] for one in run["comparisons"] if one["device"] == device]
        worst = _number(None if None in errors else max(errors))
        yield "Results", f"{len(errors)} ops on {device} against {against}: largest error {worst}"
    for one in run["trainings"]:
        losses = f"{_number(one['first_loss'])} to {_number(one['last_loss'])}"
        yield "One batch", f"loss from {losses} in {one['steps']} steps on {one['device']}"


def _number(value: float | None) -> str:
    return "not finite" if value is None else f"{value:.2g}"
