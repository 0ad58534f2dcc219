"""The schemes that TensorFlow has registered. Its file systems retry by themselves."""

import concurrent.futures
import contextlib
import sys
from collections.abc import Iterator
from typing import Any, BinaryIO

from tfload.sources.filesystem.storage import urls
from tfload.sources.filesystem.storage.store import OutageError, Status, open_in_ranges

_THREADS = 16


class GfileStore:
    def is_folder(self, path: str) -> bool:
        # gfile.isdir would answer False for a request that failed.
        with _gfile() as gfile:
            return gfile.stat(path).is_directory

    def children(self, folder: str) -> list[tuple[str, bool]]:
        def describe(name: str) -> tuple[str, bool] | None:
            if name.endswith("/"):
                return name.rstrip("/"), True
            try:
                return name, self.is_folder(urls.join(folder, name))
            except FileNotFoundError:  # ram:// lists "2" in a/b if there is an a/b2.
                return None

        with _gfile() as gfile:
            names = {name for name in gfile.listdir(folder) if name.strip("/")}
        with concurrent.futures.ThreadPoolExecutor(_THREADS) as pool:
            return list(filter(None, pool.map(describe, names)))

    def status(self, path: str) -> Status:
        with _gfile() as gfile:
            details = gfile.stat(path)
        return Status(details.length, str(details.mtime_nsec))

    def open(self, path: str, known: Status | None) -> BinaryIO:
        return open_in_ranges(self, path, known, _read_range)


def _read_range(path: str, start: int, stop: int) -> bytes:
    with _gfile() as gfile, gfile.GFile(path, "rb") as file:
        file.seek(start)
        return file.read(stop - start)


@contextlib.contextmanager
def _gfile() -> Iterator[Any]:
    tf = sys.modules["tensorflow"]
    try:
        yield tf.io.gfile
    except tf.errors.NotFoundError as error:
        raise FileNotFoundError(error.message or "no such file") from error
    except (tf.errors.PermissionDeniedError, tf.errors.UnauthenticatedError) as error:
        raise PermissionError(error.message) from error
    except (tf.errors.FailedPreconditionError, tf.errors.InvalidArgumentError) as error:
        raise OSError(error.message) from error
    except tf.errors.OpError as error:
        raise OutageError(error.message) from error
