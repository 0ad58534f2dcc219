"""Open and list files wherever they live: on a disk, on a web server, under a scheme of TensorFlow's or of fsspec's.

TensorFlow is asked only if the program has imported it.
"""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any, BinaryIO

from tfload.errors import DataError, cause
from tfload.sources.filesystem.storage import urls
from tfload.sources.filesystem.storage.fsspec_store import FsspecStore
from tfload.sources.filesystem.storage.gfile_store import GfileStore
from tfload.sources.filesystem.storage.local_store import LocalStore
from tfload.sources.filesystem.storage.store import Entry, OutageError, Status, Store
from tfload.sources.filesystem.storage.urls import is_url

__all__ = ["Entry", "Status", "is_url", "urls"]

_elsewhere: list[Any] = []


def is_outage(error: Exception) -> bool:
    """Whether the store did not answer. That says nothing about the file, so it is never skipped."""
    return isinstance(error.__cause__, OutageError)


def is_remote(name: str) -> bool:
    """Whether Python has to ask a store for it."""
    return is_url(name) or bool(_elsewhere)


@contextlib.contextmanager
def elsewhere(store: Store) -> Iterator[None]:
    """Inside the block, a plain path is another machine's."""
    _elsewhere.append(store)
    try:
        yield
    finally:
        _elsewhere.remove(store)


def is_native(name: str) -> bool:
    """Whether TensorFlow's own ops can read it."""
    if not is_url(name):
        return True
    tf = sys.modules.get("tensorflow")
    if tf is None or urls.is_http(name) or urls.unmasked(name) != name:
        return False
    return urls.scheme(name) in tf.io.gfile.get_registered_schemes()


def open_file(path: str, known: Status | None = None) -> BinaryIO:
    """Seekable. A read of a URL can be a request, so read in large pieces.

    With the `known` status, it is an error if the file at a URL has been replaced since.
    """
    return _store(path).open(path, known)


def status(path: str) -> Status:
    return _store(path).status(path)


def stamp(path: str) -> object:
    """A value that changes when a local file does. None for a remote one, which its store checks as it is read."""
    if is_remote(path):
        return None
    with reading(path):
        local = os.stat(path)
    return local.st_size, local.st_mtime_ns, local.st_ctime_ns


def find(path: str) -> Entry | None:
    """The file or folder of exactly this name, if there is one."""
    try:
        return Entry(path, _store(path).is_folder(path))
    except (FileNotFoundError, NotADirectoryError):
        return None


def children(folder: str) -> list[Entry]:
    """What is directly in the folder, sorted by name."""
    names = _store(folder).children(folder)
    return [Entry(join(folder, name), is_folder) for name, is_folder in sorted(names)]


def join(folder: str, name: str) -> str:
    if is_url(folder):
        return urls.join(folder, name)
    return os.path.join(folder, name)


def file_name(path: str) -> str:
    """The last part of a path or URL, with no query and no percent-encoding."""
    if is_url(path):
        return urls.file_name(path)
    return os.path.basename(path)


def measure_together(paths: list[str]) -> None:
    """Let another machine answer for the sizes of many small files at once."""
    if _elsewhere:
        _elsewhere[-1].measure([path for path in paths if not is_url(path)])


@contextlib.contextmanager
def reading(path: str) -> Iterator[None]:
    """Turn the system's errors into ours."""
    try:
        yield
    except OSError as error:
        if not is_url(path):
            raise DataError(f"{path}: cannot be read ({cause(error)}). Check the name and its permissions.") from error
        # The library's own error is left out of the traceback, since it can hold a password or a signature.
        reason = urls.masked(cause(error))
        if isinstance(error, OutageError):
            remedy = "Check the connection and the server, and try again."
            raise DataError(f"{path}: cannot be read ({reason}). {remedy}") from OutageError(reason)
        raise DataError(f"{path}: cannot be read ({reason}). Check the name and the credentials.") from None


def _store(path: str) -> Store:
    if not is_remote(path):
        return LocalStore()
    if not is_url(path):
        return _elsewhere[-1]
    if urls.is_http(path):
        # Importing requests would slow the start of `tfload inspect`.
        from tfload.sources.filesystem.storage.http_store import HttpStore

        return HttpStore()
    if is_native(path):
        return GfileStore()
    return FsspecStore()
