"""Find and read the files to migrate."""

import dataclasses
import os
import re
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from tfload.errors import cause
from tfload.migrate.files import git
from tfload.migrate.text import notebook

_CACHES = {"__pycache__", "node_modules", "site-packages"}


@dataclasses.dataclass
class Inputs:
    files: dict[Path, bytes] = dataclasses.field(default_factory=dict)
    # Each file's paths below the folder that was named: its own, and those of links to it.
    relative: dict[Path, list[Path]] = dataclasses.field(default_factory=dict)
    real: dict[Path, Path] = dataclasses.field(default_factory=dict)
    skipped: list[Path] = dataclasses.field(default_factory=list)
    failures: list[str] = dataclasses.field(default_factory=list)


def read(paths: Sequence[Path], output: Path | None = None) -> Inputs:
    inputs = Inputs()
    relative: dict[Path, Path] = {}
    for named in paths:
        is_folder = os.path.isdir(named)
        inside = list(_walk(named, inputs, output)) if is_folder else [named]
        if not inside:
            inputs.failures.append(f"{named}: there is no .py or .ipynb file in this folder. Check its name.")
        root = named if is_folder and len(paths) == 1 else named.parent
        for path in inside:
            relative.setdefault(path, Path(os.path.relpath(path, root)))
    seen: dict[Path, Path] = {}
    # Links come last, so that a file goes by its own name.
    for path in sorted(relative, key=os.path.islink):
        source = real(path)
        if source in seen:
            inputs.relative[seen[source]].append(relative[path])
            continue
        try:
            # Of a file that is too large, just enough to refuse it.
            inputs.files[path] = regular_bytes(path, notebook.most_bytes(path))
        except OSError as error:
            inputs.failures.append(f"{path}: cannot be read ({cause(error)}). Check its name and permissions.")
            continue
        seen[source], inputs.real[path], inputs.relative[path] = path, source, [relative[path]]
    return inputs


def real(path: Path) -> Path:
    """Resolve links. Unlike `Path.resolve`, this does not raise for one that loops."""
    return Path(os.path.realpath(path))


def regular_bytes(path: Path, most: int | None = None) -> bytes:
    """The contents, up to one byte past `most`. A pipe or a device is refused, as reading it may never end."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise OSError("it is not a regular file")
    with path.open("rb") as file:
        return file.read(-1 if most is None else min(status.st_size, most) + 1)


def _walk(top: Path, inputs: Inputs, output: Path | None) -> Iterator[Path]:
    def unlisted(error: OSError) -> None:
        inputs.failures.append(f"{error.filename}: cannot be listed ({cause(error)}). Check its permissions.")

    ignored: set[Path] = set()
    output = real(output) if output and os.path.exists(output) else None
    for name, subfolders, names in os.walk(top, onerror=unlisted):
        folder = Path(name)
        if folder == top or ".git" in (*subfolders, *names):
            ignored |= git.ignored(folder)
        folders = [
            folder / subfolder
            for subfolder in sorted(subfolders)
            if not subfolder.startswith(".") and subfolder != "__pycache__"
        ]
        folders = [path for path in folders if not output or real(path) != output]
        files = list(filter(_is_python, map(folder.joinpath, sorted(names))))
        skipped = ignored.intersection(folders + files).union(filter(_is_foreign, folders))
        inputs.skipped += sorted(skipped)
        subfolders[:] = [path.name for path in folders if path not in skipped]
        yield from (path for path in files if path not in skipped)


def _is_python(path: Path) -> bool:
    """By its ending, or if it has none, by a first line that runs Python."""
    if path.suffix:
        return path.suffix.lower() in (".py", ".pyw", ".ipynb")
    try:
        return bool(re.match(rb"#!.*\bpython", regular_bytes(path, 200)))
    except OSError:
        return False


def _is_foreign(path: Path) -> bool:
    """A virtual environment, installed packages, or a link to another folder."""
    marks = (os.path.join(path, name) for name in ("pyvenv.cfg", "conda-meta", "bin/activate_this.py"))
    return path.name in _CACHES or path.is_symlink() or any(map(os.path.exists, marks))
