"""Backticks, `<>`, old numbers and strings, and a bare tuple in a list comprehension."""

import re
from collections.abc import Iterator

from tfload.migrate.python2.syntax import strings
from tfload.migrate.python2.syntax.code import Code
from tfload.migrate.text.source import Edit

_NUMBER = re.compile(r"\d(?<![\w.]\d)(?<![\d.][eE][-+]\d)(?:[xXoObB][\da-fA-F]+|\d*)[lL]?(?![\w.])")
_MAY_DIFFER = re.compile(r"\\[uUN]|[uU][rR][\"']")
_QUOTES = re.compile('"+')


def edits(code: Code) -> Iterator[Edit]:
    for match in re.finditer("<>", code.masked):
        yield Edit(*match.span(), "!=")
    for match in re.finditer("`[^`]*`", code.masked):
        start, stop = match.span()
        brackets = 1 + _is_tuple(match[0])
        yield Edit(start, start + 1, " " * code.masked[start - 1 : start].isalpha() + "repr" + "(" * brackets)
        yield Edit(stop - 1, stop, ")" * brackets)
    for match in _NUMBER.finditer(code.masked):
        digits = match[0].rstrip("lL")
        if digits[0] == "0" and digits.isdigit() and digits.strip("0"):
            digits = "0o" + digits[1:]
        if digits != match[0]:
            yield Edit(*match.span(), digits)
    if _MAY_DIFFER.search(code.text):
        yield from _strings(code)


def _is_tuple(quoted: str) -> bool:
    return len(Code(quoted).split(1, (",",), ())[0]) > 1


def _strings(code: Code) -> Iterator[Edit]:
    for match in _QUOTES.finditer(code.masked):
        start, stop = match.span()
        prefix = re.search(r"\b[uUbB]?[rR]?\Z", code.masked[max(start - 3, 0) : start])
        start -= len(prefix[0]) if prefix else 0
        if _MAY_DIFFER.search(code.text, start, stop):
            yield Edit(start, stop, strings.converted(code.text[start:stop]))


def bare_tuples(code: Code) -> Iterator[Edit]:
    """Put brackets round the tuple in `[x for x in 1, 2]`."""
    for _, stop in code.words("for"):
        _, keyword = code.split(stop, (), ("in",))
        items, end = code.split(keyword + len("in"), (",",), ("for", "if", ":"))
        if len(items) > 1 and not code.masked.startswith(":", end):
            start, stop = code.stripped(items[0][0], end)
            yield Edit(start, start, "(")
            yield Edit(stop, stop, ")")


def keywords_as_names(code: Code) -> Iterator[Edit]:
    for match in re.finditer(r"\b(?:async|await|nonlocal)\b(?!\s+(?!if\b|else\b|and\b|or\b|is\b|in\b)\w)", code.masked):
        yield Edit(match.end(), match.end(), "_")
