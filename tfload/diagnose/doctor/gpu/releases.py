"""What the official Linux x86-64 wheels were built for, to answer for releases that are not installed."""

import dataclasses
import re

from tfload.diagnose.doctor.build import Build
from tfload.diagnose.doctor.environment import numbers
from tfload.errors import OptionError


@dataclasses.dataclass(frozen=True)
class ReleaseRange:
    first: str
    last: str
    cuda: str
    cudnn: str
    machine_code: tuple[int, ...]
    ptx: tuple[int, ...]
    # The wheels whose binaries and headers were read. The releases between them are taken to be alike.
    wheels: tuple[str, ...]

    def build(self, version: str) -> Build:
        # Before 2.1, `tensorflow` is as a rule the CPU build.
        name = "tensorflow-gpu" if numbers(version) < (2, 1) else "tensorflow"
        near = [wheel for wheel in self.wheels if numbers(wheel)[:2] == numbers(version)[:2]] or self.wheels
        noun = "wheels" if len(near) > 1 else "wheel"
        source = f"tfload's table, after the Linux {noun} of {name} {' and '.join(near)}"
        return Build(version, "cuda", source, self.cuda, self.cudnn, self.machine_code, self.ptx)


_TO_VOLTA, _TO_AMPERE = (35, 37, 52, 60, 61, 70), (35, 50, 60, 70, 75, 80)
_TO_PASCAL, _TO_HOPPER = (30, 35, 37, 52, 60, 61), (60, 70, 80, 89, 90)
TABLE = (
    ReleaseRange("1.4", "1.4", "8.0", "6", _TO_PASCAL, _TO_PASCAL, ("1.4.0",)),
    ReleaseRange("1.5", "1.12", "9.0", "7", _TO_VOLTA, _TO_VOLTA, ("1.5.0", "1.12.0")),
    ReleaseRange("1.13", "1.15", "10.0", "7", _TO_VOLTA, _TO_VOLTA, ("1.13.1", "1.14.0", "1.15.5")),
    ReleaseRange("2.0", "2.0", "10.0", "7", _TO_VOLTA, _TO_VOLTA, ("2.0.0",)),
    ReleaseRange("2.1", "2.2", "10.1", "7", _TO_VOLTA, _TO_VOLTA, ("2.1.0", "2.2.0")),
    ReleaseRange("2.3", "2.3", "10.1", "7", _TO_VOLTA, (70,), ("2.3.0",)),
    ReleaseRange("2.4", "2.4", "11.0", "8", _TO_AMPERE, (80,), ("2.4.0",)),
    ReleaseRange("2.5", "2.11", "11.2", "8", _TO_AMPERE, (80,), ("2.5.0", "2.11.0")),
    ReleaseRange("2.12", "2.14", "11.8", "8", _TO_AMPERE, (80,), ("2.12.0", "2.13.0", "2.14.0")),
    ReleaseRange("2.15", "2.15", "12.2", "8", (50, 60, 70, 75, 80), (80,), ("2.15.0",)),
    ReleaseRange("2.16", "2.16", "12.3", "8", (50, 60, 70, 80, 90), (90,), ("2.16.1",)),
    ReleaseRange("2.17", "2.17", "12.3", "8", _TO_HOPPER, (90,), ("2.17.0",)),
    ReleaseRange("2.18", "2.22", "12.5.1", "9", _TO_HOPPER, (90,), ("2.18.0", "2.19.0", "2.20.0", "2.21.0", "2.22.0")),
)
NEWEST = TABLE[-1].last


def look_up(release: str) -> Build:
    version = re.sub(r"^(tensorflow([-_]gpu)?[= -]*|v)", "", release.strip().lower())
    if not re.fullmatch(r"\d+\.\d+(\.(\d+|x|\*)[\w.-]*)?", version):
        raise OptionError(f"--tensorflow {release}: not a version. Give one such as 2.1.0 or 1.15.")
    for row in TABLE:
        if numbers(row.first) <= numbers(version)[:2] <= numbers(row.last):
            return row.build(version)
    raise OptionError(
        f"--tensorflow {release}: tfload does not know this release; its table has {TABLE[0].first} to 1.15 and 2.0 to "
        f"{NEWEST}. Install it in an environment of its own and pass that as --python, which reads the wheel itself."
    )
