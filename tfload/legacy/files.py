"""Python 2's files, which took text and bytes in either mode."""

import builtins
import io
from collections.abc import Callable, Iterable
from typing import Any

from tfload.legacy.strings import as_bytes, as_text, is_binary


class _TextFile(io.TextIOWrapper):
    def write(self, data: Any) -> int:
        if isinstance(data, str):
            return super().write(data)
        self.buffer.write(data)
        return len(data)

    def writelines(self, lines: Iterable[Any]) -> None:
        for line in lines:
            self.write(line)

    def xreadlines(self) -> "_TextFile":
        return self


def open(name: Any, mode: str = "r", buffering: int = -1) -> Any:
    """A file that is written text or bytes, and that reads as text unless it holds binary data.

    Line ends stay as they are, and a byte that is not UTF-8 is no error.
    """
    access = "".join(letter for letter in mode if letter in "rwa+") or "r"
    is_unbuffered = buffering == 0 and access in ("w", "a")
    file: Any = builtins.open(name, f"{access}b", 0 if is_unbuffered else -1)  # noqa: SIM115
    if file.readable() and is_binary(file.peek()):
        return file
    newline = None if "U" in mode else "\n"
    return _TextFile(file, "utf-8", "surrogateescape", newline, buffering in (0, 1), write_through=True)


class StringIO(io.BytesIO):
    """A file in memory for text or bytes. It reads as text if it was given nothing else."""

    def __init__(self, initial: Any = b"") -> None:
        super().__init__(as_bytes(initial))
        self._is_text = isinstance(initial, str) or not initial

    def _native(self, data: bytes) -> Any:
        return data.decode("utf-8", "surrogateescape") if self._is_text else data

    def write(self, data: Any) -> int:
        self._is_text &= isinstance(data, str)
        return super().write(as_bytes(data))

    def writelines(self, lines: Iterable[Any]) -> None:
        for line in lines:
            self.write(line)

    def getvalue(self) -> Any:
        return self._native(super().getvalue())

    def read(self, size: int | None = -1) -> Any:
        return self._native(super().read(size))

    def readline(self, size: int | None = -1) -> Any:
        return self._native(super().readline(size))

    def readlines(self, hint: int | None = -1) -> list[Any]:
        return list(map(self._native, super().readlines(hint)))

    def __next__(self) -> Any:
        return self._native(super().__next__())


class _TextOrBinaryStream:
    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._is_text: bool | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __enter__(self) -> "_TextOrBinaryStream":
        return self

    def __exit__(self, *_: object) -> None:
        self._stream.close()

    def __iter__(self) -> "_TextOrBinaryStream":
        return self

    def __next__(self) -> Any:
        line = self.readline()
        if not line:
            raise StopIteration
        return line

    def _native(self, read: Callable[..., Any], *size: Any) -> Any:
        if self._is_text is None and hasattr(self._stream, "peek"):
            self._is_text = not is_binary(self._stream.peek(io.DEFAULT_BUFFER_SIZE))
        data = read(*size)
        if self._is_text is None:
            self._is_text = not is_binary(as_bytes(data))
        return as_text(data) if self._is_text else data

    def read(self, *size: Any) -> Any:
        return self._native(self._stream.read, *size)

    def readline(self, *size: Any) -> Any:
        return self._native(self._stream.readline, *size)

    def readlines(self, *hint: Any) -> list[Any]:
        lines = self._stream.readlines(*hint)
        if self._is_text is None:
            self._is_text = not is_binary(b"".join(as_bytes(lines[:100])))
        return list(map(as_text, lines)) if self._is_text else lines

    def write(self, data: Any) -> Any:
        return self._stream.write(as_bytes(data) if isinstance(data, str) else data)

    def writelines(self, lines: Iterable[Any]) -> None:
        for line in lines:
            self.write(line)


def text_file(stream: Any) -> Any:
    """Make a binary stream, such as gzip's, take text too, and read as text unless it holds binary data."""
    return stream if stream is None or isinstance(stream, io.TextIOBase) else _TextOrBinaryStream(stream)
