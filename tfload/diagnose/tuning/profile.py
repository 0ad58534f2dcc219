"""The file in which `tfload tune` keeps its results, one for each program and kind of hardware."""

import contextlib
import dataclasses
import json
import os
import platform
import re
import sys
from pathlib import Path
from typing import Any

from tfload import atomic
from tfload.diagnose.tuning.settings import READ_BY, Settings
from tfload.errors import DataError
from tfload.runtime.cpus import Cpus

NAME, VARIABLE, VERSION = "tfload-profile.json", "TFLOAD_PROFILE", 1
_MOST_THREADS = 4096


@dataclasses.dataclass(frozen=True)
class ProfileEntry:
    # The script's file name, or "" for code that has none.
    program: str
    hardware: dict[str, Any]
    settings: Settings
    # For people who read the file.
    tensorflow: str = ""
    gain: float = 1.0


def hardware(cpus: Cpus) -> dict[str, Any]:
    models = _values("model name", Path("/proc/cpuinfo")) or [platform.processor() or platform.machine()]
    gpus = _values("Model", *sorted(Path("/proc/driver/nvidia/gpus").glob("*/information")))
    return {"cpu": models[0], "cores": cpus.cores, "usable_cpus": cpus.usable, "gpus": gpus}


def script() -> Path | None:
    """The file that this process was started with."""
    path = getattr(sys.modules.get("__main__"), "__file__", None)
    return Path(path) if isinstance(path, str) and os.path.isfile(path) else None


def places() -> list[Path]:
    """Where `tune_threads` looks for a profile. If the variable is set but empty, nowhere."""
    if VARIABLE in os.environ:
        return [Path(os.environ[VARIABLE])] if os.environ[VARIABLE] else []
    candidates = [Path(NAME)]
    if main := script():
        candidates.append(main.with_name(NAME))
    return list(filter(os.path.isfile, candidates))


def read(path: Path) -> list[ProfileEntry]:
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] != VERSION:
            raise DataError(
                f"{path} has format version {stored['version']!r}, and this tfload reads {VERSION}. Upgrade tfload."
            )
        return list(map(_entry, stored["entries"]))
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}. Check the path and its permissions.") from None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise DataError(f"{path} is not a tuning profile: {cause}. Delete it, and run `tfload tune` again.") from None


def check_writable(path: Path) -> None:
    if path.exists():
        read(path)
    if not os.access(folder := path.resolve().parent, os.W_OK) or not folder.is_dir():
        raise DataError(
            f"{path} cannot be written, as its folder is missing or read-only. Name another with --profile."
        )


def save(path: Path, entry: ProfileEntry) -> None:
    """Add or replace the entry for one program and hardware. All others stay."""
    earlier = read(path) if path.exists() else []
    entries = [*(old for old in earlier if (old.program, old.hardware) != (entry.program, entry.hardware)), entry]
    text = json.dumps({"version": VERSION, "entries": list(map(dataclasses.asdict, entries))}, indent=2)
    try:
        with atomic.replacing(path) as file:
            file.write(f"{text}\n".encode())
    except OSError as error:
        raise DataError(f"{path} cannot be written: {error.strerror}. Name another with --profile.") from None


def _entry(stored: dict[str, Any]) -> ProfileEntry:
    fields = stored["settings"]
    settings = Settings(fields["intra_op"], fields["inter_op"], dict(fields.get("environment", {})))
    for count in (settings.intra_op, settings.inter_op):
        if type(count) is not int or not 1 <= count <= _MOST_THREADS:
            raise ValueError(f"{count!r} is not a number of threads")
    for name, value in settings.environment.items():
        if name not in READ_BY or not isinstance(value, str) or not value.isalnum():
            raise ValueError(f"a profile cannot set {name!r} to {value!r}")
    notes = stored.get("tensorflow", ""), stored.get("gain", 1.0)
    return ProfileEntry(str(stored["program"]), dict(stored["hardware"]), settings, *notes)


def _values(key: str, *paths: Path) -> list[str]:
    values = []
    for path in paths:
        with contextlib.suppress(OSError):
            values += re.findall(rf"^{key}\s*:\s*(.+)$", path.read_text(errors="replace"), re.MULTILINE)
    return values
