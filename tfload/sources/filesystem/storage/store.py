"""What every store offers, and what the remote ones share."""

import dataclasses
import io
import os
import time
from collections.abc import Callable
from types import TracebackType
from typing import BinaryIO, NamedTuple, Protocol, TypeVar, cast

from tfload.errors import DataError

# Seconds to wait before each new attempt at a request.
PAUSES = (0.1, 0.5, 2.0, 5.0)
_Result = TypeVar("_Result")


class Entry(NamedTuple):
    path: str
    is_folder: bool


@dataclasses.dataclass(frozen=True)
class Status:
    size: int
    # It changes when the file is replaced. Empty where the store has no such thing.
    version: str = ""
    # The store sends the file only from its first byte.
    is_sequential: bool = False
    # HTTP's Content-Encoding has to be undone.
    is_encoded: bool = False


class Store(Protocol):
    """A place that holds files. Each method raises FileNotFoundError for a name that is not there."""

    def is_folder(self, path: str) -> bool: ...

    def children(self, folder: str) -> list[tuple[str, bool]]:
        """The bare name of each file and subfolder, and whether it is a folder."""

    def status(self, path: str) -> Status: ...

    def open(self, path: str, known: Status | None) -> BinaryIO: ...


class OutageError(OSError):
    """A request failed for a reason that may pass."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


def retried(request: Callable[[], _Result]) -> _Result:
    for pause in PAUSES:
        try:
            return request()
        except OutageError as error:
            time.sleep(max(pause, error.retry_after))
    try:
        return request()
    except OutageError as error:
        raise OutageError(f"{len(PAUSES) + 1} attempts failed, the last with {error}") from error


def replaced(path: str) -> DataError:
    return DataError(
        f"{path}: the file has been cut or replaced since the dataset was made. "
        "Leave it alone during training, or make the dataset again."
    )


class RemoteFile(io.RawIOBase):
    """A seekable file, given `fetch(start, stop)`. `finish` runs when a `with` block ends without an error."""

    def __init__(
        self, size: int, fetch: Callable[[int, int], bytes], finish: Callable[[], None] = lambda: None
    ) -> None:
        self._size, self._fetch, self._finish = size, fetch, finish
        self._position = 0

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.close()
        if error is None:
            self._finish()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, count: int | None = -1) -> bytes:
        stop = self._size
        if count is not None and count >= 0:
            stop = min(self._position + count, stop)
        if stop <= self._position:
            return b""
        data = self._fetch(self._position, stop)
        self._position += len(data)
        return data


def open_in_ranges(
    store: Store, path: str, known: Status | None, read_range: Callable[[str, int, int], bytes]
) -> BinaryIO:
    """Open a file that is read with `read_range`. A read names no version, so that is checked at the end."""
    status = known or store.status(path)

    def require_unchanged() -> None:
        if known and store.status(path) != known:
            raise replaced(path)

    def fetch(start: int, stop: int) -> bytes:
        try:
            data = read_range(path, start, stop)
        except OSError:
            # A range beyond the end of a file that was cut is an error in some stores.
            require_unchanged()
            raise
        if len(data) != stop - start:
            require_unchanged()
            raise OutageError(f"{len(data):,} bytes came for a range of {stop - start:,} at byte {start:,}")
        return data

    return cast(BinaryIO, RemoteFile(status.size, fetch, require_unchanged))
