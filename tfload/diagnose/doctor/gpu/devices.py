"""The machine's NVIDIA GPUs, as the driver lists them."""

import contextlib
import dataclasses
import os
import re
import shutil
import sys
from pathlib import Path

from tfload.diagnose.doctor import script_runner
from tfload.diagnose.doctor.build import text
from tfload.diagnose.doctor.report import DoctorReport

# Without persistence mode, a healthy machine with eight cards takes several seconds.
SECONDS = 15
PCI_DEVICES = Path("/sys/bus/pci/devices")
_VISIBLE = "CUDA_VISIBLE_DEVICES"
REPAIR_DRIVER = (
    "Restart the machine, which a driver update needs. If nvidia-smi still fails, reinstall the driver. "
    "A container needs `--gpus all` and the NVIDIA Container Toolkit."
)


@dataclasses.dataclass(frozen=True)
class Gpu:
    name: str
    capability: int | None
    uuid: str = ""
    visible: bool = True


def capability(words: str) -> int | None:
    """86 for 8.6, sm_86 or 86."""
    match = re.fullmatch(r"(?:sm_?|compute_)?([1-9]\d?)[.,]?(\d)a?", words.strip().lower())
    return int(match[1] + match[2]) if match else None


def find(report: DoctorReport) -> list[Gpu]:
    """List the GPUs, and report the driver's version and what is wrong with it or with the choice of GPUs."""
    rows, fault = _ask_smi()
    # A driver that hung nvidia-smi would hang NVML too.
    if not fault and not (rows and all(capability(row[3]) for row in rows)):
        nvml_rows, fault = _ask_nvml()
        rows = nvml_rows or rows
    if not rows:
        on_bus = _on_the_bus()
        # Cloud images carry NVIDIA's tools onto machines without a card.
        if fault and (on_bus or re.search("mismatch|no answer|Unknown Error", fault)):
            report.add("driver-not-working", fault, *on_bus, remedy=REPAIR_DRIVER)
        elif on_bus:
            remedy = "To train on it, install NVIDIA's driver, or start the container with `--gpus all`."
            report.add("gpu-without-driver", *on_bus, "Neither nvidia-smi nor NVML lists a GPU.", remedy=remedy)
        return []
    report.driver = rows[0][1]
    return _apply_visibility([Gpu(name, capability(level), uuid) for uuid, _, name, level in rows], report)


def _ask_smi() -> tuple[list[list[str]], str]:
    """A row of UUID, driver, name and capability for each GPU, and what went wrong if there is none."""
    program, fault = shutil.which("nvidia-smi"), ""
    if not program:
        return [], ""
    # Before driver 510 or so, there is no compute_cap.
    for fields in ("uuid,driver_version,name,compute_cap", "uuid,driver_version,name"):
        try:
            outcome = script_runner.run([program, f"--query-gpu={fields}", "--format=csv,noheader"], SECONDS)
        except OSError:
            return [], ""
        if outcome.status is None:
            return [], f"nvidia-smi gave no answer in {SECONDS} s."
        rows = [[cell.strip() for cell in line.split(",")] for line in outcome.stdout.splitlines()]
        if rows := [[*row, ""][:4] for row in rows if len(row) == fields.count(",") + 1 and row[1][:1].isdigit()]:
            return rows, ""
        fault = f"nvidia-smi: {' '.join((outcome.stdout + outcome.stderr).split())[:300]}"
        if "compute_cap" not in fault:
            break
    return [], fault


def _ask_nvml() -> tuple[list[list[str]], str]:
    outcome = script_runner.run([sys.executable, "-I", "-S", script_runner.script("ask_nvml")], SECONDS)
    if outcome.status is None:
        return [], f"NVML gave no answer in {SECONDS} s."
    message = next(iter(script_runner.messages(outcome.stdout)), {})
    return message.get("rows", []), message.get("fault", "")


def _on_the_bus() -> list[str]:
    with contextlib.suppress(OSError):
        return [
            f"PCI device {device.name} is an NVIDIA GPU."
            for device in sorted(PCI_DEVICES.iterdir())
            if text(device / "vendor").startswith("0x10de") and text(device / "class").startswith("0x03")
        ]
    return []


def _apply_visibility(gpus: list[Gpu], report: DoctorReport) -> list[Gpu]:
    """Mark the GPUs that CUDA_VISIBLE_DEVICES hides."""
    value = os.environ.get(_VISIBLE)
    # The parts of a divided card have identifiers of their own, which the list of cards lacks.
    if value is None or value.startswith("MIG-"):
        return gpus
    chosen, setting = set(), f"{_VISIBLE}={value!r}, and the driver lists {len(gpus)}."
    entries = [entry.strip() for entry in value.split(",")]
    for entry in entries:
        matches = [index for index, gpu in enumerate(gpus) if entry.startswith("GPU-") and gpu.uuid.startswith(entry)]
        if entry.isdecimal() and int(entry) < len(gpus):
            matches = [int(entry)]
        if len(matches) != 1:
            # Empty and negative values are the usual ways to ask for no GPU, and NoDevFiles is Slurm's.
            if not re.fullmatch(r"|-\d+|NoDevFiles|none|void", entry, re.IGNORECASE):
                remedy = f"List numbers from 0 to {len(gpus) - 1} or UUIDs from `nvidia-smi -L`, or unset it."
                evidence = f"CUDA ignores {entry!r} and all that follows it."
                report.add("visible-devices-invalid", setting, evidence, remedy=remedy)
            break
        chosen.add(matches[0])
    if not chosen:
        report.add("gpus-hidden", setting, remedy=f"If you did not mean to train on the CPU, unset {_VISIBLE}.")
    elif len(chosen) < len(gpus):
        report.add("some-gpus-hidden", setting, remedy=f"None, unless you want them all: then unset {_VISIBLE}.")
        by_number = any(entry.isdecimal() for entry in entries)
        if by_number and len({gpu.name for gpu in gpus}) > 1 and os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
            # CUDA then numbers the fastest card first, so any of them may be the one meant.
            return gpus
    return [dataclasses.replace(gpu, visible=index in chosen) for index, gpu in enumerate(gpus)]
