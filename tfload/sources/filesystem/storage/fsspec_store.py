"""Every scheme that fsspec has a package for, but for HTTP.

Its `isfile`, `find` and `glob` take a request that failed for a missing file, so only `info` and `ls` are used.
"""

import contextlib
import functools
import importlib.util
import sys
from collections.abc import Callable
from typing import Any, BinaryIO, TypeVar

from tfload.errors import DataError, warn
from tfload.sources.filesystem.storage import urls
from tfload.sources.filesystem.storage.store import OutageError, Status, open_in_ranges, retried

_FINAL = (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError, DataError)
# What the file systems call it, the most exact first.
_VERSION_KEYS = ("ETag", "etag", "generation", "mtime", "last_modified", "modificationTime", "modify", "created")
_Result = TypeVar("_Result")
_warn_once = functools.cache(warn)


class FsspecStore:
    def is_folder(self, path: str) -> bool:
        try:
            details = _ask(path, _info)
        except PermissionError:
            # Leave to read all that is under a prefix does not cover the prefix's own name.
            with contextlib.suppress(FileNotFoundError):
                if self.children(path):
                    return True
            raise
        if details["type"] == "file" and details["size"] == 0:
            # Some tools mark a folder with an empty object of its name.
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                return bool(self.children(path))
        return details["type"] == "directory"

    def children(self, folder: str) -> list[tuple[str, bool]]:
        return _ask(folder, _children)

    def status(self, path: str) -> Status:
        details = _ask(path, _info)
        if details.get("size") is None:
            raise DataError(f"{path}: the store does not tell the file's size. Copy it to a disk first.")
        version = next(filter(None, map(details.get, _VERSION_KEYS)), "")
        return Status(int(details["size"]), str(version))

    def open(self, path: str, known: Status | None) -> BinaryIO:
        return open_in_ranges(self, path, known, _read_range)


def _info(system: Any, path: str) -> dict[str, Any]:
    system.invalidate_cache()
    return system.info(path)


def _children(system: Any, folder: str) -> list[tuple[str, bool]]:
    system.invalidate_cache()
    folders, sizes = set(), {}
    for entry in system.ls(folder, detail=True):
        path = entry["name"]
        if path.strip("/") == folder.strip("/"):
            if entry["type"] == "directory" and "s3" in system.protocol:
                raise DataError(f"{folder}: it holds keys with // in them, which cannot be listed. Name each one.")
            continue  # The folder's own marker.
        name = path.rstrip("/").rpartition("/")[2]
        if entry["type"] not in ("file", "directory"):  # A link.
            entry = system.info(path)
        if entry["type"] == "directory" or path.endswith("/"):
            folders.add(name)
        else:
            sizes[name] = entry.get("size")
    files = [name for name, size in sizes.items() if size or name not in folders]
    return [(name, True) for name in folders] + [(name, False) for name in files]


def _read_range(url: str, start: int, stop: int) -> bytes:
    return _ask(url, lambda system, path: system.cat_file(path, start=start, end=stop))


def _ask(url: str, request: Callable[[Any, str], _Result]) -> _Result:
    """`request(file system, path)`, tried again if it fails."""
    system_class, address = _file_system_class(urls.scheme(url)), urls.unmasked(url)

    def attempt() -> _Result:
        try:
            # This is fsspec's url_to_fs, but for cutting a name at each "::".
            system = system_class(**system_class._get_kwargs_from_urls(address))  # noqa: SLF001
            return request(system, system_class._strip_protocol(address))  # noqa: SLF001
        except _FINAL:
            raise
        except (ImportError, TypeError) as error:
            raise OSError(repr(error)) from error
        except Exception as error:  # Each back end has errors of its own for a lost connection.
            if not system_class.async_impl:
                # It keeps one connection, which is the one that was lost.
                system_class.clear_instance_cache()
            raise OutageError(repr(error)) from error

    return retried(attempt)


def _file_system_class(scheme: str) -> Any:
    import fsspec

    try:
        system_class = fsspec.get_filesystem_class(scheme)
    except (ImportError, ValueError) as error:
        raise DataError(f"{scheme}:// cannot be read: {error}.{_about_tensorflow_io()}") from error
    if "tensorflow_io" in sys.modules:
        _warn_once(f"{scheme}:// is read through fsspec.{_about_tensorflow_io()}")
    return system_class


def _about_tensorflow_io() -> str:
    """tfload never imports it: wherever it loads, the process aborts as it exits."""
    if "tensorflow_io" in sys.modules:
        version = getattr(sys.modules.get("tensorflow"), "__version__", "")
        return (
            f" tensorflow-io is imported, but has not added this scheme to TensorFlow {version}. "
            "It loads only on TensorFlow 2.16 and 2.17, so on any other leave it out."
        )
    if importlib.util.find_spec("tensorflow_io"):
        return " On TensorFlow 2.16 or 2.17, you can import tensorflow_io first instead."
    return ""
