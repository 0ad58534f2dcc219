"""Python 2 text with its strings and comments masked, so that regular expressions can find its tokens."""

import functools
import re
from collections.abc import Iterable, Iterator

from tfload.migrate.text.source import Edit, Span

_OPAQUE = re.compile(
    r"""\#[^\r\n]* | \\(?:\r\n|\r|\n)
    | \"\"\"[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*(?:\"\"\")? | '''[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*(?:''')?
    | "[^"\\\r\n]*(?:\\(?:\r\n|.)[^"\\\r\n]*)*"? | '[^'\\\r\n]*(?:\\(?:\r\n|.)[^'\\\r\n]*)*'?""",
    re.VERBOSE | re.DOTALL,
)
_DELIMITER = re.compile(r"[()\[\]{},;:=\r\n]|\b(?:in|for|if|lambda)\b")
STATEMENT_END = ("\n", "\r", ";")


def _mask(match: re.Match[str]) -> str:
    filler = " " if match[0][0] in "#\\" else '"'
    return filler * len(match[0])


class Code:
    def __init__(self, text: str) -> None:
        self.text = text
        # As long as `text`. A string is all quotes, and a comment or an escaped line end all spaces.
        self.masked = _OPAQUE.sub(_mask, text)
        self.newline = "\r\n" if "\r\n" in text else "\n"

    @functools.cached_property
    def names(self) -> set[str]:
        return set(re.findall(r"\w+", self.masked))

    def words(self, word: str) -> Iterator[Span]:
        # A pattern that starts with a literal is searched for many times faster.
        for match in re.finditer(rf"{word}\b(?<![\w.]{word})", self.masked):
            yield match.span()

    def starts_statement(self, position: int) -> bool:
        while position and self.masked[position - 1] in " \t\f":
            position -= 1
        return not position or self.masked[position - 1] in "\r\n;:"

    def split(self, start: int, separators: tuple[str, ...], ends: tuple[str, ...]) -> tuple[list[Span], int]:
        """The parts between separators outside brackets, and where one of `ends` or a closing bracket ended them."""
        parts, depth, lambdas, stop = [], 0, 0, len(self.masked)
        for match in _DELIMITER.finditer(self.masked, start):
            token = match[0]
            if token in "([{":
                depth += 1
            elif depth:
                depth -= token in ")]}"
            elif token == "lambda":
                lambdas += 1
            elif lambdas:
                lambdas -= token == ":"
            elif token in ends or token in ")]}":
                stop = match.start()
                break
            elif token in separators:
                parts.append(self.stripped(start, match.start()))
                start = match.end()
        return [*parts, self.stripped(start, stop)], stop

    def stripped(self, start: int, stop: int) -> Span:
        part = self.masked[start:stop]
        if not part.strip():
            return start, start
        return stop - len(part.lstrip()), start + len(part.rstrip())

    def is_bracketed(self, span: Span) -> bool:
        start, stop = span
        return self.masked.startswith("(", start) and self.split(start + 1, (), ())[1] == stop - 1

    def edited(self, edits: Iterable[Edit]) -> str:
        """An edit inside text that another replaces is left out."""
        pieces, done = [], 0
        for edit in sorted(edits, key=lambda edit: (edit.start, edit.stop)):
            if edit.start >= done:
                pieces += [self.text[done : edit.start], edit.text]
                done = edit.stop
        return "".join(pieces) + self.text[done:]
