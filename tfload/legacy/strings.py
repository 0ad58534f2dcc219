"""Python 2's `str`, which held text and bytes alike.

Here it is text. A byte that is not UTF-8 is kept as a surrogate, so that it can be written or decoded again.
"""

import builtins
import codecs
import functools
import re
import sys
from collections.abc import Callable, Iterable
from typing import Any

_BINARY = re.compile(rb"[\x00-\x06\x0e-\x19\xff]")
_SAMPLE_BYTES = 4096
_BYTES_TO_BYTES = ("hex", "base64", "zlib", "bz2", "uu", "quopri")


def as_text(data: Any) -> Any:
    """Bytes as text. Any other value is returned as it is."""
    return data.decode("utf-8", "surrogateescape") if isinstance(data, bytes) else data


def as_bytes(text: Any) -> Any:
    """Text, or a list of texts, as bytes. Any other value is returned as it is."""
    if isinstance(text, str):
        return text.encode("utf-8", "surrogateescape")
    if isinstance(text, list | tuple) or getattr(getattr(text, "dtype", None), "kind", "") in ("U", "O"):
        return list(map(as_bytes, text))
    return text


def is_binary(data: bytes) -> bool:
    return bool(_BINARY.search(data, 0, _SAMPLE_BYTES))


def text_or_bytes(data: Any) -> Any:
    """Text, unless the bytes hold control characters, as an image or a record does."""
    if type(data) is tuple:
        return tuple(map(text_or_bytes, data))
    return as_text(data) if isinstance(data, bytes) and not is_binary(data) else data


def decode(data: Any, encoding: str = "utf-8", errors: str = "strict") -> Any:
    """`data.decode(...)`, where `data` may be text already.

    >>> decode(b"cat"), decode("cat", "utf-8")
    ('cat', 'cat')
    """
    if not isinstance(data, str | bytes | bytearray):
        return data.decode(encoding)
    if encoding.replace("-", "_") == "string_escape":
        return as_text(as_bytes(data).decode("unicode_escape").encode("latin-1"))
    return text_or_bytes(codecs.decode(as_bytes(data), encoding, errors))


def encode(text: Any, encoding: str = "utf-8", errors: str = "strict") -> Any:
    """`text.encode(...)`, whose result can still be joined to other text."""
    if not isinstance(text, str | bytes):
        return text.encode(encoding)
    if encoding.replace("-", "_") == "string_escape":
        return repr(as_bytes(text) + b'"')[2:-2]
    name = codecs.lookup(encoding).name
    if name == "utf-8":
        return as_text(text)
    return text_or_bytes(codecs.encode(as_bytes(text) if name in _BYTES_TO_BYTES else as_text(text), encoding, errors))


def unicode(value: Any = "", encoding: str | None = None, errors: str = "strict") -> str:
    """`str(value)`, but bytes are decoded."""
    if isinstance(value, bytes | bytearray) or (isinstance(value, str) and (encoding or errors != "strict")):
        return as_bytes(value).decode(encoding or ("utf-8" if errors == "strict" else "ascii"), errors)
    return getattr(value, "__unicode__", lambda: str(value))()


def with_text_arguments(function: Callable[..., Any]) -> Callable[..., Any]:
    """For `tf.py_func`, which passes strings as bytes. The function gets those that hold text as text."""

    @functools.wraps(function)
    def with_text(*arguments: Any) -> Any:
        return function(*map(_text_argument, arguments))

    return with_text


def _text_argument(argument: Any) -> Any:
    numpy = sys.modules["numpy"]
    if isinstance(argument, numpy.ndarray) and argument.dtype.kind in "OSU":
        return numpy.frompyfunc(text_or_bytes, 1, 1)(argument)
    return text_or_bytes(argument)


def join(words: Iterable[str], sep: str = " ") -> str:
    return sep.join(words)


def zfill(value: Any, width: int) -> str:
    return str(value).zfill(width)


def translate(text: str, table: Any, deletions: str = "") -> str:
    """`table` is from `str.maketrans`, or None."""
    return text.translate({**(table or {}), **dict.fromkeys(map(ord, deletions))})


def ord(character: Any) -> int:
    """Also for an item of bytes, which is a number already."""
    if isinstance(character, int):
        return character
    code = builtins.ord(character)
    return code - 0xDC00 if 0xDC80 <= code <= 0xDCFF else code


def float_text(value: Any) -> Any:
    """A float as text of 12 digits. Any other value is returned as it is.

    >>> float_text(0.1 * 3)
    '0.3'
    """
    return format(value, ".12") if type(value) is float else value


def re_split(pattern: Any, string: Any, maxsplit: int = 0, flags: int = 0) -> list[Any]:
    """`re.split`, which passes over empty matches.

    >>> re_split(" *", "a cat")
    ['a', 'cat']
    """
    compiled = re.compile(pattern, flags)
    pieces: list[Any] = []
    done = position = splits = 0
    while position < len(string) and (not maxsplit or splits < maxsplit):
        match = compiled.search(string, position)
        if match is None:
            break
        if not match[0]:
            position = match.end() + 1
            continue
        pieces += [string[done : match.start()], *match.groups()]
        done = position = match.end()
        splits += 1
    return [*pieces, string[done:]]
