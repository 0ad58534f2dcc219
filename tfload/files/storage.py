"""Open and list files wherever they live: on a disk, under a scheme that TensorFlow has, or through fsspec.

TensorFlow is asked only if the program has imported it.
"""

import contextlib
import functools
import importlib.util
import io
import os
import posixpath
import re
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, TypeVar

from tfload.errors import DataError, cause, warn

_URL = re.compile(r"([a-z][a-z0-9+.-]+)://", re.IGNORECASE)
# Seconds to wait before each new attempt at a request.
PAUSES = (0.1, 0.5, 2.0, 5.0)
_FINAL = (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError, ImportError, TypeError)
_Result = TypeVar("_Result")
_elsewhere: list[Any] = []


def is_url(name: str) -> bool:
    return bool(_URL.match(name))


def is_far(name: str) -> bool:
    """Whether Python has to ask a store for it."""
    return is_url(name) or bool(_elsewhere)


@contextlib.contextmanager
def elsewhere(store: Any) -> Iterator[None]:
    """Inside the block, a plain path is another machine's. `store` has the methods of `_Native`."""
    _elsewhere.append(store)
    try:
        yield
    finally:
        _elsewhere.remove(store)


def is_native(name: str) -> bool:
    """Whether TensorFlow's own ops can read it."""
    url, tf = _URL.match(name), sys.modules.get("tensorflow")
    return url is None or (tf is not None and url[1] in tf.io.gfile.get_registered_schemes())


def open_file(path: str) -> BinaryIO:
    """Seekable. A read of a URL is one request for just those bytes, so read in large pieces."""
    return _Ranged(path) if is_far(path) else open(path, "rb")  # type: ignore[return-value]


def size(path: str) -> int:
    return _store(path).size(path) if is_far(path) else os.path.getsize(path)


def listing(pattern: str) -> list[str]:
    """The files that a URL matches. One with no wildcard matches itself, if it is a file."""
    return _store(pattern).matching(pattern)


def below(folder: str) -> list[str]:
    """The files in a URL's folder and all its subfolders."""
    return _store(folder).below(folder)


@contextlib.contextmanager
def reading(path: str) -> Iterator[None]:
    """Turn the system's errors into ours."""
    try:
        yield
    except OSError as error:
        checks = "the name, the credentials and the connection" if is_url(path) else "the name and its permissions"
        raise DataError(f"{path}: cannot be read ({cause(error)}). Check {checks}.") from error


class _Ranged(io.RawIOBase):
    def __init__(self, path: str) -> None:
        self._path, self._store, self._place = path, _store(path), 0
        self._size = self._store.size(path)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._place = offset + (0, self._place, self._size)[whence]
        return self._place

    def read(self, count: int | None = -1) -> bytes:
        stop = self._size if count is None or count < 0 else min(self._place + count, self._size)
        data = self._store.read(self._path, self._place, stop) if stop > self._place else b""
        self._place += len(data)
        return data


class _Native:
    """TensorFlow's file systems retry by themselves."""

    def __init__(self) -> None:
        self._tf = sys.modules["tensorflow"]

    def _asked(self, request: Callable[[Any], _Result]) -> _Result:
        try:
            return request(self._tf.io.gfile)
        except self._tf.errors.OpError as error:
            kind = FileNotFoundError if isinstance(error, self._tf.errors.NotFoundError) else OSError
            raise kind(error.message) from error

    def size(self, path: str) -> int:
        return self._asked(lambda gfile: gfile.stat(path).length)

    def read(self, path: str, start: int, stop: int) -> bytes:
        def request(gfile: Any) -> bytes:
            with gfile.GFile(path, "rb") as file:
                file.seek(start)
                return file.read(stop - start)

        return self._asked(request)

    def matching(self, pattern: str) -> list[str]:
        def request(gfile: Any) -> list[str]:
            names = [pattern] if gfile.exists(pattern) else gfile.glob(pattern)
            return [name for name in names if not gfile.isdir(name)]

        return self._asked(request)

    def below(self, folder: str) -> list[str]:
        def request(gfile: Any) -> list[str]:
            return [posixpath.join(place, name) for place, _, names in gfile.walk(folder) for name in names]

        return self._asked(request)


class _Fsspec:
    def __init__(self, scheme: str) -> None:
        import fsspec

        try:
            self._system = fsspec.filesystem(scheme)
        except (ImportError, ValueError) as error:
            raise DataError(f"{scheme}:// cannot be read: {error}.{_about_tensorflow_io()}") from error
        if "tensorflow_io" in sys.modules:
            _warn_once(f"{scheme}:// is read through fsspec.{_about_tensorflow_io()}")

    def _asked(self, path: str, request: Callable[[str], _Result]) -> _Result:
        for pause in (*PAUSES, None):
            try:
                return request(path)
            except _FINAL:
                raise
            except Exception as error:  # Each back end has errors of its own for a lost connection.
                if pause is None:
                    raise OSError(f"{len(PAUSES) + 1} attempts failed, the last with {error!r}") from error
                time.sleep(pause)
        raise AssertionError("unreachable")

    def size(self, path: str) -> int:
        self._system.invalidate_cache()
        return self._asked(path, self._system.size)

    def read(self, path: str, start: int, stop: int) -> bytes:
        return self._asked(path, lambda name: self._system.cat_file(name, start=start, end=stop))

    def matching(self, pattern: str) -> list[str]:
        self._system.invalidate_cache()
        if self._asked(pattern, self._system.isfile):
            return [pattern]
        if not re.search(r"[*?[]", pattern):
            return []
        found = self._asked(pattern, lambda name: self._system.glob(name, detail=True))
        return [self._system.unstrip_protocol(name) for name, entry in found.items() if entry["type"] == "file"]

    def below(self, folder: str) -> list[str]:
        self._system.invalidate_cache()
        return list(map(self._system.unstrip_protocol, self._asked(folder, self._system.find)))


def _store(url: str) -> _Native | _Fsspec:
    if not is_url(url):
        return _elsewhere[-1]
    return _Native() if is_native(url) else _Fsspec(url.partition("://")[0].lower())


_warn_once = functools.cache(warn)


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
