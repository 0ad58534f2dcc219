"""A user's text, with nothing left in it that a terminal would obey."""

import re

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]")


def shown(text: object) -> str:
    """With an escape for each character that a terminal might obey or hide."""
    return "".join(one if one.isprintable() else ascii(one)[1:-1] for one in str(text))


def masked(text: object) -> str:
    """For source code, whose tabs and columns have to stay."""
    return _CONTROL.sub("?", str(text)).encode(errors="replace").decode()
