"""Parameters that unpack a tuple, as in `def area((width, height))` and `lambda (key, count): count`."""

import re
from collections.abc import Iterator

from tfload.migrate.python2.syntax.code import STATEMENT_END, Code
from tfload.migrate.text.source import Edit, Span

_SIGNATURE = re.compile(r"def\s+\w+\s*\((?=[^:()]*\()")
_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*")
_DOCSTRING = re.compile(r'\s*[uUrR]*"+[ \t]*(?=[\r\n])')
_BLOCK = re.compile(r"\s*[\r\n]([ \t]*)\S")
_KEYWORD_ARGUMENT = re.compile(r"\s*=(?!=)")


def edits(code: Code) -> Iterator[Edit]:
    for match in _SIGNATURE.finditer(code.masked):
        parameters, end = code.split(match.end(), (",",), ())
        lines = []
        for span in _tuples(code, parameters):
            name = _joined_name(code, span)
            yield Edit(*span, name)
            if "," in code.masked[slice(*span)]:
                lines.append(f"{' '.join(code.masked[slice(*span)].split())} = {name}")
        if lines:
            yield at_start_of_body(code, code.masked.find(":", end) + 1, lines)
    for _, start in code.words("lambda"):
        parameters, colon = code.split(start, (",",), (":",))
        for span in _tuples(code, parameters):
            name = _joined_name(code, span)
            yield Edit(*span, " " * (span[0] == start) + name)
            yield from _indexed(code, colon + 1, dict(_paths(code, span, name)))


def _tuples(code: Code, parameters: list[Span]) -> Iterator[Span]:
    for start, stop in parameters:
        if start < stop and code.masked[start] == "(":
            yield start, code.split(start + 1, (), ())[1] + 1


def _joined_name(code: Code, span: Span) -> str:
    names = _NAME.findall(code.masked, *span)
    name = "_".join(names) or "_"
    while "," in code.masked[slice(*span)] and name in code.names:
        name += "_"
    return name


def at_start_of_body(code: Code, start: int, lines: list[str]) -> Edit:
    block = _BLOCK.match(code.masked, start)
    if not block:
        return Edit(start, start, "".join(f" {line};" for line in lines))
    docstring = _DOCSTRING.match(code.masked, start)
    if docstring:
        return Edit(docstring.end(), docstring.end(), "".join(code.newline + block[1] + line for line in lines))
    return Edit(block.start(1), block.start(1), "".join(block[1] + line + code.newline for line in lines))


def _paths(code: Code, span: Span, path: str) -> Iterator[tuple[str, str]]:
    """Each name in the tuple, and the expression for it."""
    if not code.is_bracketed(span):
        yield code.masked[slice(*span)], path
        return
    items, _ = code.split(span[0] + 1, (",",), ())
    for index, item in enumerate(items):
        if item[0] < item[1]:
            yield from _paths(code, item, f"{path}[{index}]" if len(items) > 1 else path)


def _indexed(code: Code, start: int, paths: dict[str, str]) -> Iterator[Edit]:
    # Outside brackets, a line's end ends the body.
    before = code.masked[max(start - 2000, 0) : start]
    ends = (",", ":", "for", *(";" if _is_in_brackets(before) else STATEMENT_END))
    _, stop = code.split(start, (), ends)
    for match in _NAME.finditer(code.masked, start, stop):
        is_prefix = code.masked.startswith('"', match.end())
        if match[0] in paths and not is_prefix and not _KEYWORD_ARGUMENT.match(code.masked, match.end()):
            yield Edit(*match.span(), paths[match[0]])


def _is_in_brackets(before: str) -> bool:
    depth = 0
    for bracket in reversed(re.findall(r"[()\[\]{}]", before)):
        depth += 1 if bracket in ")]}" else -1
        if depth < 0:
            return True
    return False
