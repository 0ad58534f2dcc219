"""From what the user named (a file, folder, glob, URL or list) to the data files."""

import fnmatch
import glob
import os
import re
import sys
from collections.abc import Iterable
from typing import TypeAlias

from tfload.errors import DataError, OptionError
from tfload.files import sidecar, storage

Paths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_NEVER_DATA = r"\..*|(readme|licen[cs]e|copying)(\.(md|html|txt|rst))?|thumbs\.db|desktop\.ini|_SUCCESS"
_NOTES = r"(readme|licen[cs]e)\..*|.*\.(md|html|txt)"


def expand(paths: Paths, argument: str = "path", text: bool = False, deep: bool = False) -> list[str]:
    """Absolute names. A folder or glob is sorted by name; a list keeps its order.

    With `text`, a folder's .txt files count as data, and with `deep`, so does all that is in its subfolders.
    """
    paths = _as_names(paths, argument)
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
        name = os.fsdecode(item).removeprefix("file://")
        notes = "" if deep else r"|.*\.(md|html)" if text else f"|{_NOTES}"
        found += (_remote if storage.is_far(name) else _local)(
            name, re.compile(_NEVER_DATA + notes, re.IGNORECASE), deep
        )
    return found


def _as_names(paths: Paths, argument: str) -> Paths:
    """The value of a constant tensor, as TF1 code passes them."""
    tf = sys.modules.get("tensorflow")
    if tf is None or not tf.is_tensor(paths):
        return paths
    if (names := tf.get_static_value(paths)) is None:
        raise OptionError(f"{argument} is a tensor whose value is not known yet. Give a list of names, or a glob.")
    return names.tolist() if hasattr(names, "tolist") else names


def _remote(url: str, not_data: re.Pattern[str], deep: bool) -> list[str]:
    with storage.reading(url):
        entries = storage.listing(url)
        if re.search(r"[*?[]", url) and (entries or not deep):
            entries = [name for name in entries if name == url or not _is_hidden(name, url)]
        elif not entries:
            folder = url.rstrip("/")
            entries = storage.below(folder) if deep else storage.listing(folder + "/*")
            entries = [name for name in entries if "/." not in name[len(folder) :]]
            entries = [name for name in entries if not not_data.fullmatch(name.rpartition("/")[2])]
    return _data_files(url, entries, "there is no such file, and no data file in such a folder. Check its spelling.")


def _is_hidden(name: str, pattern: str) -> bool:
    """As in a local glob, a wildcard does not match a leading dot."""
    spelt = [part for part in pattern.split("/") if part.startswith(".")]
    hidden = (part for part in name.split("/") if part.startswith("."))
    return not all(any(fnmatch.fnmatchcase(part, one) for one in spelt) for part in hidden)


def _local(name: str, not_data: re.Pattern[str], deep: bool) -> list[str]:
    # A name that exists is taken literally, even with brackets or a tilde in it.
    if not os.path.exists(name):
        name = os.path.expanduser(name)
    name = os.path.join(os.getcwd(), name) if os.pardir in name else os.path.abspath(name)
    if os.path.isfile(name):
        return [name]
    if os.path.isdir(name):
        entries = _inside(name, not_data, deep)
        problem = "the folder holds no data files. For files in its subfolders, use a glob such as 'data/**/*.bin'."
    elif os.path.exists(name):
        raise DataError(f"{name}: not a regular file, so it cannot be read once an epoch. Save it to a file.")
    elif any(sign in name.removeprefix(os.getcwd()) for sign in "*?["):
        here = os.getcwd() + os.sep
        entries = glob.glob(glob.escape(here) + name[len(here) :] if name.startswith(here) else name, recursive=True)
        problem = "no file matches this pattern. Check its spelling, and the working folder."
    else:
        raise DataError(f"{name}: no such file. Check its spelling, and the working folder.")
    # A broken link stays in, to be reported: it stands for data that is missing.
    return _data_files(name, [entry for entry in entries if not os.path.isdir(entry)], problem)


def _inside(folder: str, not_data: re.Pattern[str], deep: bool, above: tuple[str, ...] = ()) -> list[str]:
    with storage.reading(folder):
        entries = [os.path.join(folder, entry) for entry in os.listdir(folder) if not entry.startswith(".")]
    # A folder named "license" may be a class.
    entries = [entry for entry in entries if not not_data.fullmatch(os.path.basename(entry)) or os.path.isdir(entry)]
    above += (os.path.realpath(folder),)
    below = [entry for entry in entries if deep and os.path.isdir(entry) and os.path.realpath(entry) not in above]
    return entries + [entry for inner in below for entry in _inside(inner, not_data, deep, above)]


def _data_files(name: str, entries: list[str], problem: str) -> list[str]:
    files = sorted(entry for entry in entries if not entry.endswith(sidecar.SUFFIX))
    if not files:
        raise DataError(f"{name}: {problem}")
    return files
