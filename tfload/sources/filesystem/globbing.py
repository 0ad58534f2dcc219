"""Wildcards and subfolders, with one meaning in every store. A folder that cannot be listed is an error."""

import fnmatch
import os
import pathlib
import re
from collections.abc import Iterator

from tfload.sources.filesystem import storage
from tfload.sources.filesystem.checking import in_parallel
from tfload.sources.filesystem.storage import Entry, urls

# The file system's own folder, which only its owner can list, and Hadoop's marker for a folder on S3.
_NOT_ENTRIES = re.compile(r"lost\+found|.*_\$folder\$")


def split(pattern: str) -> tuple[str, list[str]]:
    """The folder where the wildcards start, and the parts below it. There are none if it has no wildcard."""
    if storage.is_url(pattern):
        folder, parts = urls.split_path(pattern)
    else:
        path = pathlib.PurePath(pattern)
        folder, parts = path.anchor, list(path.relative_to(path.anchor).parts)
    while parts and (not _has_wildcard(parts[0]) or _is_folder_with_brackets(folder, parts[0])):
        folder = storage.join(folder, parts.pop(0))
    if parts[-1:] == ["**"]:
        parts.append("*")
    return folder, parts


def _has_wildcard(part: str) -> bool:
    return any(sign in part for sign in "*?[")


def _is_folder_with_brackets(parent: str, name: str) -> bool:
    if "*" in name or "?" in name:
        return False
    entry = storage.find(storage.join(parent, name))
    return entry is not None and entry.is_folder


def is_hidden(entry: Entry) -> bool:
    return storage.file_name(entry.path).startswith(".")


class FolderTree:
    """Lists each folder once."""

    def __init__(self) -> None:
        self._listings: dict[str, list[Entry]] = {}

    def children(self, folders: list[str]) -> list[Entry]:
        unlisted = [folder for folder in folders if folder not in self._listings]
        if len(unlisted) > 1 and storage.is_remote(unlisted[0]):
            self._listings.update(zip(unlisted, in_parallel(_listing, unlisted), strict=True))
        else:
            self._listings.update((folder, _listing(folder)) for folder in unlisted)
        return [entry for folder in folders for entry in self._listings[folder]]

    def levels(self, folder: str) -> Iterator[list[Entry]]:
        """What is in the folder, then what is in its subfolders, and so on, but for all that is hidden."""
        # Each folder's real path and those of the folders that led to it, so that a link that loops is seen.
        trails = {folder: {real_folder(folder)}}
        while trails:
            self.children(list(trails))
            level, deeper = [], {}
            for parent, trail in trails.items():
                for entry in self._listings[parent]:
                    if is_hidden(entry) or (entry.is_folder and real_folder(entry.path) in trail):
                        continue
                    level.append(entry)
                    if entry.is_folder:
                        deeper[entry.path] = trail | {real_folder(entry.path)}
            yield level
            trails = deeper

    def matches(self, folder: str, parts: list[str]) -> list[Entry]:
        """Files and folders. `**` is any number of folders, and no wildcard matches a leading dot."""
        entries = [Entry(folder, True)]
        for part in parts:
            folders = [entry.path for entry in entries if entry.is_folder]
            if part == "**":
                below = (entry for top in folders for level in self.levels(top) for entry in level if entry.is_folder)
                entries = list(dict.fromkeys([*entries, *below]))
            elif part == os.pardir:
                entries = [Entry(storage.join(path, part), True) for path in folders]
            else:
                entries = [entry for entry in self.children(folders) if _is_match(entry, part)]
        return entries


def real_folder(path: str) -> str:
    if storage.is_remote(path):
        return path
    return os.path.realpath(path)


def _listing(folder: str) -> list[Entry]:
    with storage.reading(folder):
        entries = storage.children(folder)
    return [entry for entry in entries if not _NOT_ENTRIES.fullmatch(storage.file_name(entry.path))]


def _is_match(entry: Entry, part: str) -> bool:
    name = storage.file_name(entry.path)
    if name.startswith(".") and not part.startswith("."):
        return False
    return name == part or fnmatch.fnmatchcase(name, part)
