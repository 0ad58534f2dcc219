"""Where statements and comments begin and end, in text that no parser accepts: Python 2, or a notebook's cell."""

import dataclasses
import re
from collections.abc import Iterator

_TOKEN = re.compile(
    r"""(?P<comment>\#[^\r\n]*)
    | \"\"\"(?:[^"\\]+|\\.|"(?!""))*(?:\"\"\"|\\?\Z) | '''(?:[^'\\]+|\\.|'(?!''))*(?:'''|\\?\Z)
    | "(?:[^"\\\r\n]+|\\\r\n|\\.)*"? | '(?:[^'\\\r\n]+|\\\r\n|\\.)*'?
    | \\(?:\r\n|\r|\n) | (?P<open>[(\[{]) | (?P<close>[)\]}]) | (?P<end>\r\n|\r|\n)""",
    re.VERBOSE | re.DOTALL,
)


@dataclasses.dataclass(frozen=True)
class LogicalLine:
    """From the start of a line to the end of the line on which its brackets and strings have closed."""

    start: int
    stop: int
    comments: tuple[str, ...]


def logical_line(text: str, start: int) -> LogicalLine:
    depth, comments = 0, []
    for token in _TOKEN.finditer(text, start):
        if token.lastgroup == "comment":
            comments.append(token.group())
        elif token.lastgroup == "end" and depth <= 0:
            return LogicalLine(start, token.end(), tuple(comments))
        depth += (token.lastgroup == "open") - (token.lastgroup == "close")
    return LogicalLine(start, len(text), tuple(comments))


def logical_lines(text: str) -> Iterator[LogicalLine]:
    done = 0
    while done < len(text):
        line = logical_line(text, done)
        done = line.stop
        yield line
