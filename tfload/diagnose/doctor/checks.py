"""Which checks answer a request."""

import dataclasses
import os
from collections.abc import Callable

from tfload.diagnose.doctor import build, environment, log, machine, packages, trial
from tfload.diagnose.doctor.gpu import compatibility, cuda, devices, releases
from tfload.diagnose.doctor.report import DoctorReport
from tfload.errors import Error, OptionError


@dataclasses.dataclass(frozen=True)
class DoctorOptions:
    python: str | None = None
    gpu: str | None = None
    tensorflow: str | None = None
    log: str | None = None
    run: bool = False
    time_limit: float = 120
    progress: Callable[[str], None] = lambda stage: None


def examine(request: DoctorOptions) -> DoctorReport:
    report = DoctorReport()
    # A fault in one part does not keep the other from its answer.
    for part in (_examine_setup, _examine_log):
        try:
            part(request, report)
        except Error as error:
            report.errors.append(str(error))
    return report


def _examine_setup(request: DoctorOptions, report: DoctorReport) -> None:
    if not 0 < request.time_limit <= 86_400:
        raise OptionError(f"--time-limit {request.time_limit:g}: give seconds, above 0 and at most 86400.")
    if request.gpu is not None or request.tensorflow is not None:
        _answer(request, report)
    elif request.log is None or request.python is not None or request.run:
        _check_installation(request, report)


def _examine_log(request: DoctorOptions, report: DoctorReport) -> None:
    if request.log is not None:
        log.explain_file(os.path.expanduser(request.log), report)


def _check_installation(request: DoctorOptions, report: DoctorReport) -> None:
    where = environment.examine(request.python)
    installed = _installed(where, report)
    packages.check(where, report)
    found = devices.find(report)
    compatibility.check(found, installed, report)
    has_gpu = bool(installed and installed.kind == "cuda" and any(card.visible for card in found))
    if installed and has_gpu:
        cuda.check_driver(installed, report.driver or "", report)
        cuda.check_libraries(installed, where, report)
    machine.check(next(iter(where.tensorflows), None), has_gpu, report)
    if request.run and where.root:
        trial.run(where.python, request.time_limit, has_gpu, request.progress, report)


def _installed(where: environment.Environment, report: DoctorReport) -> build.Build | None:
    report.python = {"path": where.python, "version": where.markers["python_full_version"]}
    if not where.root:
        return None
    found = build.read(where.root, next((one.version for one in where.tensorflows), "of unknown version"))
    return _noted(found, report)


def _noted(found: build.Build, report: DoctorReport) -> build.Build:
    targets = {name: [build.dotted(one) for one in getattr(found, name)] for name in ("machine_code", "ptx")}
    report.build = dataclasses.asdict(found) | targets
    return found


def _answer(request: DoctorOptions, report: DoctorReport) -> None:
    """About a GPU or a release that need not be here. The half that is not named is this machine's."""
    if request.run:
        raise OptionError("--run tries what is installed, so it cannot go with --gpu or --tensorflow. Leave one out.")
    if request.python is not None and request.tensorflow is not None:
        raise OptionError("--python and --tensorflow each name a TensorFlow. Leave one out.")
    if request.gpu is not None and not 20 <= (devices.capability(request.gpu) or 0) < 300:
        raise OptionError(
            f"--gpu {request.gpu}: not a compute capability. Give one such as 8.6 or 12.0: "
            "`nvidia-smi --query-gpu=compute_cap --format=csv` prints it."
        )
    if request.tensorflow is None:
        asked = _installed(environment.examine(request.python), report)
    else:
        asked = _noted(releases.look_up(request.tensorflow), report)
    if request.gpu is not None:
        compatibility.check([devices.Gpu("The GPU", devices.capability(request.gpu))], asked, report)
    else:
        compatibility.check(devices.find(report), asked, report)
        if asked and report.driver:
            cuda.check_driver(asked, report.driver, report)
