"""String literals that Python 3 reads differently."""

import re

from tfload.migrate.text.source import parse


def converted(literal: str) -> str:
    """The same characters, where Python 3 reads the prefix or a backslash differently."""
    body = literal.lstrip("uUrRbBfF")
    prefix = literal[: -len(body)].lower()
    if prefix == "ur":
        # Of all escapes, only \u and \U worked there.
        if not re.search(r"\\[uU]", body):
            return "r" + body
        return re.sub(
            r"\\(.)", lambda escape: escape[0] if escape[1] in "uU" else _escaped(escape[1]), body, flags=re.S
        )
    try:
        parse(literal)
    except SyntaxError:  # Such as "C:\Users", in which \U was no escape.
        if not prefix:
            return re.sub(r"\\(.)", lambda escape: "\\" * (escape[1] in "uUN") + escape[0], body, flags=re.S)
    return literal


def _escaped(character: str) -> str:
    """A backslash and the character after it, both to be taken as they are."""
    return "\\\\" + ("\\n\\\n" if character == "\n" else "\\" * (character in "\\'\"") + character)
