"""From what the user named (a file, folder, glob or list) to the data files."""

import glob
import os
import re
from collections.abc import Iterable
from typing import TypeAlias

from tfload.errors import DataError, OptionError
from tfload.files import sidecar

Paths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_NOT_DATA = re.compile(r"\..*|(readme|licen[cs]e)(\..*)?|.*\.(md|html|txt)|thumbs\.db|desktop\.ini", re.IGNORECASE)


def is_url(name: str) -> bool:
    return bool(_URL.match(name))


def expand(paths: Paths, argument: str = "path") -> list[str]:
    """Absolute names. A folder or glob is sorted by name; a list keeps its order."""
    several = isinstance(paths, Iterable) and not isinstance(paths, str | bytes)
    items: list[object] = list(paths) if several else [paths]  # type: ignore[arg-type]
    if isinstance(paths, set | frozenset):
        items.sort(key=str)
    if not items:
        raise DataError(f"{argument} is an empty list. Name at least one file.")
    found = []
    for item in items:
        if not isinstance(item, str | bytes | os.PathLike):
            raise OptionError(f"{argument}={item!r} is not valid. Give a file, folder or glob, or a list of them.")
        found += _expand(os.fsdecode(item))
    return [os.path.join(os.getcwd(), name) if os.pardir in name else os.path.abspath(name) for name in found]


def _expand(name: str) -> list[str]:
    if is_url(name):
        raise DataError(f"{name}: only local files can be read. Copy the data to a local disk, or mount it.")
    # A name that exists is taken literally, even with brackets or a tilde in it.
    if not os.path.exists(name):
        name = os.path.expanduser(name)
    if os.path.isfile(name):
        return [name]
    if os.path.isdir(name):
        entries = [os.path.join(name, entry) for entry in os.listdir(name) if not _NOT_DATA.fullmatch(entry)]
        problem = "the folder holds no data files. For files in its subfolders, use a glob such as 'data/**/*.bin'."
    elif os.path.exists(name):
        raise DataError(f"{name}: not a regular file, so it cannot be read once an epoch. Save it to a file.")
    elif any(sign in name for sign in "*?["):
        entries = glob.glob(name, recursive=True)
        problem = f"no file matches this pattern (the working folder is {os.getcwd()}). Check its spelling."
    else:
        raise DataError(f"{name}: no such file (the working folder is {os.getcwd()}). Check its spelling.")
    # A broken link stays in, to be reported: it stands for data that is missing.
    files = sorted(entry for entry in entries if not os.path.isdir(entry) and not entry.endswith(sidecar.SUFFIX))
    if not files:
        raise DataError(f"{name}: {problem}")
    return files
