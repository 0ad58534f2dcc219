"""What a CUDA build needs from the machine: a recent enough driver, and NVIDIA's libraries."""

import contextlib
import glob
import os
import re
import shutil
from pathlib import Path

from tfload.diagnose.doctor import script_runner
from tfload.diagnose.doctor.build import Build
from tfload.diagnose.doctor.environment import Environment, numbers
from tfload.diagnose.doctor.report import DoctorReport

# The oldest driver branch for each CUDA, from NVIDIA's "CUDA Compatibility"; before 10.0, from copies of its table.
_DRIVERS = {(8,): 367, (9,): 384, (9, 1): 390, (9, 2): 396, (10,): 410, (10, 1): 418, (10, 2): 440}
_DRIVERS |= {(11,): 450, (12,): 525, (13,): 580}
# The first release that looks for the libraries in pip's nvidia-* packages.
_AND_CUDA = (2, 14)
TOOLKITS = Path("/usr/local")


def check_driver(build: Build, driver: str, report: DoctorReport) -> None:
    needed = max((branch for cuda, branch in _DRIVERS.items() if cuda <= numbers(build.cuda or "")), default=0)
    if numbers(driver) < (needed,) and not _has_compatibility_package():
        report.add(
            "driver-too-old",
            f"The driver is {driver}; TensorFlow {build.version}'s CUDA {build.cuda} needs {needed} or later.",
            'Expect training on the CPU, or "CUDA driver version is insufficient".',
            remedy=f"Update the NVIDIA driver to {needed} or later. In a container, that is the host's driver.",
        )


def _has_compatibility_package() -> bool:
    """NVIDIA's forward-compatibility package brings a newer libcuda to an old driver."""
    return any(path.name == "libcuda.so.1" and "compat" in path.parts for path in _loadable())


def check_libraries(build: Build, environment: Environment, report: DoctorReport) -> None:
    if environment.markers["sys_platform"] not in ("linux", "linux2") or not environment.root:
        return
    from_pip = list(environment.root.parent.glob("nvidia/*/lib"))
    uses_pip = numbers(build.version) >= _AND_CUDA
    folders = [environment.prefix / "lib", *from_pip] if uses_pip else [environment.prefix / "lib"]
    libraries = {path.name for path in _loadable(*folders)}
    if not (missing := [name for name in build.libraries if name not in libraries]):
        return
    remedy = f"Install CUDA {build.cuda} and cuDNN {build.cudnn}, and add their folders to LD_LIBRARY_PATH."
    if uses_pip:
        remedy = f"Run `{environment.python} -m pip install 'tensorflow[and-cuda]=={build.version}'`."
    aside = [*from_pip, *sorted(TOOLKITS.glob("cuda*/lib64"))]
    places = [next((str(folder) for folder in aside if os.path.exists(folder / name)), "") for name in missing]
    if all(places):
        remedy = f"They are installed. Add {':'.join(dict.fromkeys(places))} to LD_LIBRARY_PATH."
    report.add(
        "cuda-libraries-missing",
        f"Not in the environment, on LD_LIBRARY_PATH or known to ldconfig: {', '.join(missing)}.",
        'Expect "Cannot dlopen some GPU libraries", and training on the CPU.',
        remedy=remedy,
    )


def _loadable(*folders: Path) -> list[Path]:
    """CUDA's libraries in these folders, and those that the dynamic loader finds by itself."""
    listed = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))
    searched = [*folders, *map(Path, listed)]
    paths = [folder / name for folder in searched for name in glob.glob("libcu*", root_dir=folder)]
    return list(filter(os.path.exists, paths + _system_libraries()))


def _system_libraries() -> list[Path]:
    with contextlib.suppress(OSError):
        cache = script_runner.run([shutil.which("ldconfig") or "/sbin/ldconfig", "-p"], 5).stdout
        return [Path(path) for path in re.findall(r"=> (.*/libcu.*)", cache)]
    return []
