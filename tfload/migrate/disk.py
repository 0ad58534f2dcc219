"""Find the files to migrate, and save the results without losing an original."""

import itertools
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from tfload import atomic
from tfload.errors import ConversionError
from tfload.migrate.project import Outcome

_SKIPPED = {"__pycache__", "node_modules", "site-packages"}


def python_files(path: Path) -> Iterator[Path]:
    """The file, or the .py files under a folder, less hidden folders and virtual environments."""
    if not path.is_dir():
        yield path
    for folder, subfolders, names in os.walk(path):
        subfolders[:] = sorted(name for name in subfolders if not _is_skipped(Path(folder, name)))
        yield from (Path(folder, name) for name in sorted(names) if name.endswith(".py"))


def _is_skipped(folder: Path) -> bool:
    marks = (folder / "pyvenv.cfg", folder / "conda-meta")
    return folder.name.startswith(".") or folder.name in _SKIPPED or any(map(os.path.exists, marks))


def save(outcome: Outcome) -> Path | None:
    """Rewrite the file, and return the backup if one was needed."""
    path = outcome.path
    if path.read_bytes() != outcome.before:
        raise ConversionError("it was edited while tfload worked on it")
    backup = None
    if not _git_holds(path.resolve()):
        endings = itertools.chain([".orig"], (f".orig.{number}" for number in itertools.count(1)))
        backup = next(name for ending in endings if not os.path.lexists(name := path.with_name(path.name + ending)))
        with atomic.replacing(backup) as file:
            shutil.copymode(path, file.name)
            file.write(outcome.before)
    with atomic.replacing(path) as file:
        file.write(outcome.after)
    return backup


def _git_holds(path: Path) -> bool:
    """Whether the last commit has this very content under this name."""

    def git(*arguments: str) -> bytes:
        return subprocess.run(["git", *arguments], cwd=path.parent, capture_output=True, check=True, timeout=30).stdout

    try:
        return git("cat-file", "blob", f"HEAD:./{path.name}") == path.read_bytes()
    except (OSError, subprocess.SubprocessError):
        return False
