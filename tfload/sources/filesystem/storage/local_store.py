"""This machine's own files."""

import errno
import os
import stat
from typing import BinaryIO

from tfload.errors import DataError
from tfload.sources.filesystem.storage.store import Status


class LocalStore:
    def is_folder(self, path: str) -> bool:
        try:
            mode = os.stat(path).st_mode
        except ValueError as error:
            raise FileNotFoundError(str(error)) from error
        except OSError as error:
            # No file can have the name: it is too long, or on Windows it has a wildcard.
            if error.errno in (errno.ENAMETOOLONG, errno.EINVAL):
                raise FileNotFoundError(error.strerror) from error
            raise
        if not stat.S_ISDIR(mode) and not stat.S_ISREG(mode):
            raise DataError(f"{path}: not a regular file, so it cannot be read once an epoch. Save it to a file.")
        return stat.S_ISDIR(mode)

    def children(self, folder: str) -> list[tuple[str, bool]]:
        """A broken link counts as a file, to be reported: it stands for data that is missing."""
        with os.scandir(folder) as entries:
            return [(entry.name, _is_folder(entry)) for entry in entries]

    def status(self, path: str) -> Status:
        return Status(os.path.getsize(path))

    def open(self, path: str, known: Status | None) -> BinaryIO:
        return open(path, "rb")


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link to itself.
        return False
