"""A user's text, with nothing left in it that a terminal would obey."""

import re

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]")


def shown(text: object) -> str:
    """With an escape for each character that a terminal might obey or hide."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def masked(text: object) -> str:
    """For source code, whose tabs and columns have to stay."""
    return _CONTROL.sub("?", str(text)).encode(errors="replace").decode()


def counted(count: int, noun: str) -> str:
    """As in "1 line" and "2,000 lines"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def shortened(text: str, length: int) -> str:
    """At most `length` characters of `text`, and "..." if there were more."""
    return f"{text[:length]}..." if len(text) > length else text
