"""Find and read the files to migrate, and save the results without losing an original."""

import contextlib
import dataclasses
import itertools
import os
import re
import shutil
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from tfload import atomic
from tfload.errors import ConversionError, cause
from tfload.migrate import git, notebook
from tfload.migrate.project import Outcome

_CACHES = {"__pycache__", "node_modules", "site-packages"}


@dataclasses.dataclass
class Found:
    files: dict[Path, bytes] = dataclasses.field(default_factory=dict)
    # Each file's path below the folder that was named.
    relative: dict[Path, Path] = dataclasses.field(default_factory=dict)
    skipped: list[Path] = dataclasses.field(default_factory=list)
    failures: list[str] = dataclasses.field(default_factory=list)


def read(paths: Sequence[Path], output: Path | None = None) -> Found:
    found, seen = Found(), set()
    for given in paths:
        is_folder = os.path.isdir(given)
        inside = list(_walk(given, found, output)) if is_folder else [given]
        if not inside:
            found.failures.append(f"{given}: there is no .py or .ipynb file in this folder. Check its name.")
        for path in inside:
            try:
                if (real := path.resolve()) not in seen:
                    seen.add(real)
                    found.files[path] = _contents(path)
                    root = given if is_folder and len(paths) == 1 else given.parent
                    found.relative[path] = Path(os.path.relpath(path, root))
            except (OSError, RuntimeError) as error:
                found.failures.append(f"{path}: cannot be read ({cause(error)}). Check its name and permissions.")
    return found


def _contents(path: Path) -> bytes:
    """Of a file that is too large, just enough to refuse it."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise OSError("it is not a regular file")
    with path.open("rb") as file:
        return file.read(min(path.stat().st_size, notebook.most_bytes(path)) + 1)


def _walk(top: Path, found: Found, output: Path | None) -> Iterator[Path]:
    def unlisted(error: OSError) -> None:
        found.failures.append(f"{error.filename}: cannot be listed ({cause(error)}). Check its permissions.")

    ignored: set[Path] = set()
    for name, subfolders, names in os.walk(top, onerror=unlisted):
        folder = Path(name)
        if folder == top or ".git" in (*subfolders, *names):
            ignored |= git.ignored(folder)
        inside = [folder / one for one in sorted(subfolders) if not one.startswith(".") and one != "__pycache__"]
        inside = [one for one in inside if not output or one.resolve() != output.resolve()]
        inside += [folder / one for one in sorted(names) if _is_python(folder / one)]
        skipped = {one for one in inside if one in ignored or _is_foreign(one)}
        found.skipped += sorted(skipped)
        subfolders[:] = [one.name for one in inside if one.name in subfolders and one not in skipped]
        yield from (one for one in inside if one.name in names and one not in skipped)


def _is_python(path: Path) -> bool:
    """By its ending, or if it has none, by a first line that runs Python."""
    if path.suffix or not os.path.isfile(path) or not os.access(path, os.R_OK):
        return path.suffix.lower() in (".py", ".pyw", ".ipynb")
    with path.open("rb") as file:
        return bool(re.match(rb"#!.*\bpython", file.readline(200)))


def _is_foreign(path: Path) -> bool:
    """A virtual environment, installed packages, or a link to another folder."""
    marks = (path / "pyvenv.cfg", path / "conda-meta", path / "bin/activate_this.py")
    return os.path.isdir(path) and (path.name in _CACHES or path.is_symlink() or any(map(os.path.exists, marks)))


def save(outcome: Outcome, path: Path, commits: git.Commits) -> Path | None:
    """Write the result to `path`, and return the backup of what was there, if one was needed."""
    old = path.read_bytes() if path.exists() else None
    if path == outcome.path and old != outcome.before:
        raise ConversionError("it was edited while tfload worked on it")
    if old == outcome.after:
        return None
    path.parent.mkdir(parents=True, exist_ok=True)
    backup = None if old is None or commits.hold(path, old) else _back_up(path, old)
    with atomic.replacing(path) as file:
        if old is None and outcome.path.exists():
            shutil.copymode(outcome.path, file.name)
        file.write(outcome.after)
    return backup


def _back_up(path: Path, old: bytes) -> Path:
    """A run that was stopped may have made the backup already."""
    backup, numbers = path.with_name(f"{path.name}.orig"), itertools.count(1)
    while os.path.lexists(backup):
        with contextlib.suppress(OSError):
            if not backup.is_symlink() and _contents(backup) == old:
                return backup
        backup = path.with_name(f"{path.name}.orig.{next(numbers)}")
    with atomic.replacing(backup) as file:
        shutil.copymode(path, file.name)
        file.write(old)
    return backup


def copy(source: Path, path: Path) -> None:
    """Take a file that is too large to migrate to the output folder as it is, unless something is there."""
    if not os.path.lexists(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with source.open("rb") as old, atomic.replacing(path) as new:
            shutil.copyfileobj(old, new)
