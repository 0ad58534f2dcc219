"""From what the user named (a file, folder, glob, URL or list) to the data files.

Nothing that could be data is left out, or taken twice, without an error.
"""

import dataclasses
import functools
import glob
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from tfload.engine.cache.store import SUFFIX as CACHE_SUFFIX
from tfload.errors import DataError, OptionError
from tfload.sources import compression, file_types
from tfload.sources.compression import Content
from tfload.sources.filesystem import globbing, storage
from tfload.sources.filesystem.checking import in_parallel
from tfload.sources.filesystem.storage import Entry, urls
from tfload.sources.fixed_length import sidecar

Paths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_NEVER_DATA = re.compile(
    r"(readme|licen[cs]e|copying)(\.(md|html|txt|rst))?|thumbs\.db|desktop\.ini|_SUCCESS", re.IGNORECASE
)


@dataclasses.dataclass(frozen=True)
class FolderRule:
    """What a loader takes from a folder."""

    # Otherwise, data in a subfolder is an error: data/test must not join the training data unasked.
    has_subfolders: bool = False
    # The endings of files that may be notes on the data beside them.
    note_endings: tuple[str, ...] = (".txt", ".md", ".html")
    # Whether the loader would find records in such a text. It is left out only if not.
    could_be_data: Callable[[Content], bool] = lambda text: False


@dataclasses.dataclass(frozen=True)
class Selection:
    paths: list[str]
    # The user named each file, and so chose their order.
    is_listed: bool


def expand(paths: Paths, rule: FolderRule) -> list[str]:
    return select(paths, rule, "path").paths


def select(paths: Paths, rule: FolderRule, argument: str) -> Selection:
    """Absolute names. A folder or glob is sorted by name; a list keeps its order."""
    names, is_ordered = absolute_names(paths, argument)
    map_names = in_parallel if storage.is_remote(names[0]) else map
    groups = list(map_names(functools.partial(_files, rule=rule), names))
    is_listed = all(group == [name] for name, group in zip(names, groups, strict=True))
    if not is_listed:
        _refuse_overlap(dict(zip(names, groups, strict=True)))
    return Selection([path for group in groups for path in group], is_listed and is_ordered)


def absolute_names(paths: Paths, argument: str) -> tuple[list[str], bool]:
    """What the user has named, and whether they chose its order, which a set or `Path.glob` does not have."""
    paths = _without_tensor(paths, argument)
    items: list[object] = [paths]
    if isinstance(paths, Iterable) and not isinstance(paths, str | bytes):
        items = list(paths)
    if isinstance(paths, set | frozenset):
        items.sort(key=str)
    if not items:
        raise DataError(f"{argument} is an empty list. Name at least one file.")
    names = []
    for item in items:
        if not isinstance(item, str | bytes | os.PathLike):
            raise OptionError(f"{argument}={item!r} is not valid. Give a file, folder or glob, or a list of them.")
        names.append(_absolute(urls.canonical(os.fsdecode(item))))
    return names, not isinstance(paths, set | frozenset | Iterator)


def _without_tensor(paths: Paths, argument: str) -> Paths:
    """The value of a constant tensor, as TF1 code passes them."""
    tf = sys.modules.get("tensorflow")
    if tf is None or not tf.is_tensor(paths):
        return paths
    if (names := tf.get_static_value(paths)) is None:
        raise OptionError(f"{argument} is a tensor whose value is not known yet. Give a list of names, or a glob.")
    return names.tolist() if hasattr(names, "tolist") else names


def _absolute(name: str) -> str:
    if storage.is_remote(name):
        return name
    # A name that exists is taken literally, even with a tilde in it.
    if not os.path.exists(name):
        name = os.path.expanduser(name)
    # After a link, ".." is not the folder before it in the name.
    if os.pardir in name:
        return os.path.join(os.getcwd(), name)
    return os.path.abspath(name)


def _files(name: str, rule: FolderRule) -> list[str]:
    with storage.reading(name):
        entry = literal(name)
        if entry and not entry.is_folder:
            return [name]
        folder, parts = globbing.split(name)
        is_rooted = bool(parts) and (not folder or folder.endswith("://") or storage.find(folder) is not None)
    if entry:
        files, problem = _in_folder(name, rule), "the folder holds no data files. Check that the data was written."
    elif parts:
        files = _matching(name, folder, parts, rule) if is_rooted else []
        problem = "no file matches this pattern. Check its spelling, and the working folder."
    elif storage.is_remote(name):
        files, problem = [], "there is no such file or folder. Check its spelling."
    else:
        files, problem = [], "no such file. Check its spelling, and the working folder."
    if not files:
        raise DataError(f"{name}: {problem}")
    return sorted(files)


def literal(name: str) -> Entry | None:
    """The file or folder of exactly this name, even with brackets in it."""
    try:
        return storage.find(name)
    except PermissionError:
        # Some stores refuse a name that is not there.
        _, wildcard_parts = globbing.split(name)
        if wildcard_parts:
            return None
        raise


def _in_folder(folder: str, rule: FolderRule) -> list[str]:
    levels = map(_possible_data, globbing.FolderTree().levels(folder))
    if rule.has_subfolders:
        return [path for level in levels for path in level]
    files = _without_notes(next(levels), rule, folder)
    for level in levels:
        for path in level:
            if not (files and _is_note(path, rule) and not rule.could_be_data(_peek(path))):
                raise _subfolder_error(folder, path, files)
    return files


def _matching(pattern: str, folder: str, parts: list[str], rule: FolderRule) -> list[str]:
    tree = globbing.FolderTree()
    entries = tree.matches(folder, parts)
    files = [entry.path for entry in entries if not entry.is_folder and not _is_sidecar(entry.path)]
    # A lone * says "the files at this level", as a folder's name does for its own.
    if parts[-1] == "*" and files:
        return _without_notes(_possible_data(entries), rule, pattern)
    taken = set(files)
    for matched in (entry.path for entry in entries if entry.is_folder):
        inside = [path for level in tree.levels(matched) for path in _possible_data(level)]
        if inside and taken.isdisjoint(inside):
            raise DataError(
                f"{pattern}: it matches the folder {matched}, and a glob takes only files. For the files in such "
                f"folders, give {_glob(pattern, '**/*')!r}. To leave them out, give a glob that matches no folder."
            )
    return files


def _is_sidecar(path: str) -> bool:
    return storage.file_name(path).endswith((sidecar.SUFFIX, CACHE_SUFFIX))


def _possible_data(entries: list[Entry]) -> list[str]:
    files = (entry.path for entry in entries if not entry.is_folder)
    return [path for path in files if not _is_sidecar(path) and not _NEVER_DATA.fullmatch(storage.file_name(path))]


def _without_notes(files: list[str], rule: FolderRule, place: str) -> list[str]:
    """Leave out text files beside files of another kind. Raises if one could be data."""
    endings = {_ending(path) for path in files}
    if len(endings) == 1 or endings.isdisjoint(rule.note_endings):
        return files
    notes = [path for path in files if _is_note(path, rule)]
    for note in notes:
        if rule.could_be_data(_peek(note)):
            data = next(path for path in files if _ending(path) != _ending(note))
            raise DataError(
                f"{place}: {storage.file_name(note)} could be data, or notes on {storage.file_name(data)}. "
                f"Name the data with a glob such as '*{_ending(data)}', or a list of globs, or move the notes away."
            )
    return sorted(set(files).difference(notes))


def _is_note(path: str, rule: FolderRule) -> bool:
    if not storage.file_name(path).lower().endswith(rule.note_endings):
        return False
    text = _peek(path)
    return not text.compression and not file_types.is_binary(text.head)


def _peek(path: str) -> Content:
    return compression.peek(path, "AUTO")


def _ending(path: str) -> str:
    return os.path.splitext(compression.plain_name(path))[1].lower()


def _subfolder_error(folder: str, inside: str, files: list[str]) -> DataError:
    spelt = folder if storage.is_url(folder) else glob.escape(folder)
    remedy = f"For the files in all subfolders too, give {_glob(spelt, '**/*')!r}."
    if files:
        remedy = f"For the folder's own files, give {_glob(spelt, '*')!r}. {remedy}"
    return DataError(
        f"{folder}: the subfolder {parent(inside)} holds {storage.file_name(inside)}, which could be data. {remedy}"
    )


def _glob(start: str, end: str) -> str:
    if not storage.is_url(start):
        return os.path.join(start, end)
    address, query = urls.split_query(start)
    return f"{address.removesuffix('/')}/{end}{query}"


def parent(path: str) -> str:
    if storage.is_url(path):
        return urls.split_query(path)[0].rpartition("/")[0]
    return os.path.dirname(path)


def _refuse_overlap(groups: dict[str, list[str]]) -> None:
    """Raise if overlapping patterns, or two links to a folder, name a file twice. Listing it twice is allowed."""
    real_folder = functools.cache(globbing.real_folder)
    seen: dict[tuple[str, str], tuple[str, str]] = {}
    for name, files in groups.items():
        for path in files:
            identity = path, ""
            if not storage.is_remote(path):
                identity = real_folder(parent(path)), os.path.basename(path)
            first_name, first_path = seen.setdefault(identity, (name, path))
            if first_name != name and not (first_path == first_name and path == name):
                raise DataError(
                    f"{path}: both {first_name} and {name} name this file, so it would be read twice. "
                    "Narrow one of them. To read a file twice, give a list with each file's own name."
                )
            if first_name == name and first_path != path:
                raise DataError(
                    f"{name}: {first_path} and {path} are one file, through a linked folder, so it would be read "
                    "twice. Remove the link, or give a glob that passes it by."
                )
