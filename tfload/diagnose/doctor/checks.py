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
    python: str | None
    gpu: str | None
    tensorflow: str | None
    log: str | None
    run: bool
    time_limit: float
    progress: Callable[[str], None]


def examine(options: DoctorOptions) -> DoctorReport:
    report = DoctorReport()
    # A fault in one part does not keep the other from its answer.
    for part in (_examine_setup, _examine_log):
        try:
            part(options, report)
        except Error as error:
            report.errors.append(str(error))
    return report


def _examine_setup(options: DoctorOptions, report: DoctorReport) -> None:
    if not 0 < options.time_limit <= 86_400:
        raise OptionError(f"--time-limit {options.time_limit:g}: give seconds, above 0 and at most 86400.")
    if options.gpu is not None or options.tensorflow is not None:
        _answer_question(options, report)
    elif options.log is None or options.python is not None or options.run:
        _check_installation(options, report)


def _examine_log(options: DoctorOptions, report: DoctorReport) -> None:
    if options.log is not None:
        log.explain_file(os.path.expanduser(options.log), report)


def _check_installation(options: DoctorOptions, report: DoctorReport) -> None:
    env = environment.examine(options.python)
    installed = _installed(env, report)
    packages.check(env, report)
    gpus = devices.find(report)
    compatibility.check(gpus, installed, report)
    has_gpu = bool(installed and installed.kind == "cuda" and any(gpu.visible for gpu in gpus))
    if installed and has_gpu:
        cuda.check_driver(installed, report.driver or "", report)
        cuda.check_libraries(installed, env, report)
    machine.check(next(iter(env.tensorflows), None), has_gpu, report)
    if options.run and env.root:
        trial.run(env.python, options.time_limit, has_gpu, options.progress, report)


def _installed(env: environment.Environment, report: DoctorReport) -> build.Build | None:
    report.python = {"path": env.python, "version": env.markers["python_full_version"]}
    if not env.root:
        return None
    version = env.tensorflows[0].version if env.tensorflows else "of unknown version"
    return _reported(build.read(env.root, version), report)


def _reported(tensorflow: build.Build, report: DoctorReport) -> build.Build:
    targets = {name: [build.dotted(target) for target in getattr(tensorflow, name)] for name in ("machine_code", "ptx")}
    report.build = dataclasses.asdict(tensorflow) | targets
    return tensorflow


def _answer_question(options: DoctorOptions, report: DoctorReport) -> None:
    """Check a GPU or a release that need not be here. The half that is not named is this machine's."""
    if options.run:
        raise OptionError("--run tries what is installed, so it cannot go with --gpu or --tensorflow. Leave one out.")
    if options.python is not None and options.tensorflow is not None:
        raise OptionError("--python and --tensorflow each name a TensorFlow. Leave one out.")
    if options.gpu is not None and not 20 <= (devices.capability(options.gpu) or 0) < 300:
        raise OptionError(
            f"--gpu {options.gpu}: not a compute capability. Give one such as 8.6 or 12.0: "
            "`nvidia-smi --query-gpu=compute_cap --format=csv` prints it."
        )
    if options.tensorflow is None:
        asked = _installed(environment.examine(options.python), report)
    else:
        asked = _reported(releases.look_up(options.tensorflow), report)
    if options.gpu is not None:
        compatibility.check([devices.Gpu("The GPU", devices.capability(options.gpu))], asked, report)
    else:
        compatibility.check(devices.find(report), asked, report)
        if asked and report.driver:
            cuda.check_driver(asked, report.driver, report)
