"""Room on a real disk, in files that have no name and so cannot outlive the process."""

import functools
import itertools
import mmap
import os
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from typing import BinaryIO

import psutil

from tfload.errors import DataError, OptionError, cause
from tfload.runtime.memory import format_bytes

_IN_MEMORY = ("tmpfs", "ramfs")
_REMEDY = (
    "Make room, pass cache= a folder on a larger disk, or raise memory_budget. With cache=False the data is streamed, "
    "and mixed only as far as the budget allows."
)


def default_folder() -> str | None:
    """The temporary folder, or if that is memory, another that is on a disk."""
    folders = [tempfile.gettempdir(), "/var/tmp", os.path.expanduser("~/.cache")]
    return next((folder for folder in folders if os.access(folder, os.W_OK) and _is_on_disk(folder)), None)


@functools.cache
def _is_on_disk(folder: str) -> bool:
    path = os.path.join(os.path.realpath(folder), "")
    kinds = {os.path.join(mount.mountpoint, ""): mount.fstype for mount in psutil.disk_partitions(all=True)}
    nearest = max(filter(path.startswith, kinds), key=len, default="")
    return kinds.get(nearest) not in _IN_MEMORY


def make_folder(folder: str) -> None:
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        raise OptionError(f"cache={folder!r} cannot be a folder ({cause(error)}). Name another.") from error


def free_bytes(folder: str) -> int:
    return shutil.disk_usage(folder).free


def has_room(folder: str, used: int, more: int) -> bool:
    """Whether a file that has `used` bytes may grow by `more`. It takes at most half of what would be free."""
    return used + 2 * more <= free_bytes(folder)


def new_file(folder: str) -> BinaryIO:
    return tempfile.TemporaryFile(dir=folder, prefix="tfload-", buffering=0)


def write_all(file: BinaryIO, data: bytes | memoryview) -> None:
    """A file with no buffer may take less than it is given."""
    view = memoryview(data)
    while view:
        view = view[file.write(view) :]


class Spool:
    """Bytes that a promise needs on a disk, so that a lack of room is an error."""

    def __init__(self, folder: str | None, purpose: str, remedy: str = _REMEDY) -> None:
        """`purpose` starts the error, as in "train.gz: a full shuffle needs a plain copy"."""
        self._folder, self._purpose, self.size = folder or default_folder(), purpose, 0
        self._remedy = remedy
        self._file: BinaryIO | None = None

    def require_room(self, more: int) -> str:
        """Return the folder."""
        if self._folder is None:
            raise self._error("there is no temporary folder on a disk")
        make_folder(self._folder)
        if not has_room(self._folder, self.size, more):
            raise self._error(f"{self._folder} has less than twice its {format_bytes(self.size + more)} or more free")
        return self._folder

    def write(self, data: bytes | memoryview) -> None:
        try:
            folder = self.require_room(len(data))
            self._file = self._file or new_file(folder)
            write_all(self._file, data)
        except OSError as error:
            raise self._error(f"{self._folder} cannot take it ({cause(error)})") from error
        self.size += len(data)

    def mapped(self) -> memoryview:
        """End the writing. Mapped pages are page cache, so they are outside the budget."""
        if self._file is None or not self.size:
            return memoryview(b"")
        with self._file:
            return memoryview(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ))

    def _error(self, problem: str) -> DataError:
        if self._file:
            self._file.close()
        return DataError(f"{self._purpose}, and {problem}. {self._remedy}")


def copies(streams: Sequence[Iterable[bytes]], size: int, folder: str | None, purpose: str) -> list[memoryview]:
    """Write the streams, of `size` bytes in all, to one file, and return a view of each."""
    spool, edges = Spool(folder, purpose), [0]
    spool.require_room(size)
    for stream in streams:
        for piece in stream:
            spool.write(piece)
        edges.append(spool.size)
    whole = spool.mapped()
    return [whole[start:stop] for start, stop in itertools.pairwise(edges)]
