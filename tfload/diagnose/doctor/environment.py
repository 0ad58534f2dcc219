"""A Python environment's packages, read from their metadata without importing any."""

import dataclasses
import importlib.metadata
import os
import re
import shutil
import sys
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tfload.diagnose.doctor import build, script_runner
from tfload.errors import OptionError

SECONDS = 20
_INTERPRETERS = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe", "python", "python3")
_HINT = "Give an interpreter, such as env/bin/python, or the folder of a virtual or conda environment."
# Every name under which the `tensorflow` module is published.
TENSORFLOWS = re.compile(
    r"(tensorflow|tf-nightly)(-(gpu|cpu|intel|macos|aarch64|cpu-aws|rocm|directml))?|(intel|nvidia)-tensorflow(-avx512)?"
)


@dataclasses.dataclass(frozen=True)
class Package:
    name: str
    version: str
    # Its .dist-info or .egg-info.
    info: Path

    def text(self, name: str) -> str:
        return build.text(self.info / name)

    def requirements(self, markers: dict[str, str], extra: str = "") -> list[Requirement]:
        requirements = []
        try:
            lines = importlib.metadata.PathDistribution(self.info).requires or []
        except (OSError, ValueError, TypeError):
            return []
        for line in lines:
            try:
                requirement = Requirement(line)
                if not requirement.marker or requirement.marker.evaluate({**markers, "extra": extra}):
                    requirements.append(requirement)
            except ValueError:
                # Old wheels have requirements that today's grammar refuses.
                continue
        return requirements

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


@dataclasses.dataclass(frozen=True)
class Environment:
    python: str
    prefix: Path
    markers: dict[str, str]
    # In the order of sys.path.
    installed: list[Package]
    # The folder that `import tensorflow` would load.
    root: Path | None

    def package(self, name: str) -> Package | None:
        return next((package for package in self.installed if package.name == canonicalize_name(name)), None)

    @property
    def tensorflows(self) -> list[Package]:
        """The TensorFlow distributions beside the module, the newest first. Those further along sys.path never load."""
        packages = [package for package in self.installed if TENSORFLOWS.fullmatch(package.name)]
        packages = [package for package in packages if not self.root or package.info.parent == self.root.parent]
        return sorted(packages, key=lambda package: numbers(package.version), reverse=True)


def numbers(version: str) -> tuple[int, ...]:
    """(2, 16, 1) for 2.16.1rc0."""
    match = re.match(r"\d+(\.\d+)*", version)
    return tuple(map(int, match[0].split("."))) if match else ()


def examine(python: str | None) -> Environment:
    interpreter = sys.executable if python is None else _interpreter(python)
    try:
        outcome = script_runner.run([interpreter, script_runner.script("describe_python")], SECONDS)
    except OSError as error:
        raise OptionError(f"--python {interpreter}: it cannot be run ({error.strerror}). {_HINT}") from None
    if outcome.status is None:
        raise OptionError(f"--python {interpreter}: no answer in {SECONDS} s. Check that it starts by itself.")
    if not (messages := script_runner.messages(outcome.stdout)):
        words = f": {outcome.last_error_line}" if outcome.last_error_line else ""
        raise OptionError(f"--python {interpreter}: not a working Python (status {outcome.status}{words}). {_HINT}")
    paths = [Path(path) for path in dict.fromkeys(map(os.path.realpath, messages[0]["paths"]))]
    root = next((path / "tensorflow" for path in paths if os.path.isfile(path / "tensorflow/__init__.py")), None)
    installed = [package for path in paths for package in _packages(path)]
    return Environment(interpreter, Path(messages[0]["prefix"]), messages[0]["markers"], installed, root)


def _interpreter(python: str) -> str:
    # Links are not followed: a virtual environment's python is a link out of it.
    path = os.path.abspath(os.path.expanduser(python))
    if python and os.path.isdir(path):
        for name in _INTERPRETERS:
            if os.path.isfile(inside := os.path.join(path, name)):
                return inside
        raise OptionError(f"--python {python}: this folder has no working bin/python or python.exe. {_HINT}")
    if os.path.isfile(path):
        return path
    if interpreter := shutil.which(python):
        return interpreter
    raise OptionError(f"--python {python}: no such file, folder or command. {_HINT}")


def _packages(folder: Path) -> list[Package]:
    """List packages by the names of their metadata folders. Opening hundreds is slow on a network disk."""
    try:
        names = sorted(os.listdir(folder))
    except OSError:
        return []
    matches = (re.fullmatch(r"(\w[\w.-]*?)-(\d[^-]*)(-py[^-]+)?.*\.(dist|egg)-info", name) for name in names)
    return [Package(canonicalize_name(match[1]), match[2], folder / match[0]) for match in matches if match]
