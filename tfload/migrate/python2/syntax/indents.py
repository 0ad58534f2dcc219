"""Mixed tabs and spaces, which Python 2 accepted."""

import re

from tfload.migrate.text.statements import logical_lines

_INDENT = re.compile(r"[ \t]*(?=[^\s#])")


def with_clear_indents(text: str) -> str:
    """In each top-level block that Python 3 finds ambiguous, tabs become the spaces that Python 2 took them for."""
    if "\t" not in text:
        return text
    blocks: list[list[re.Match[str]]] = [[]]
    for indent in filter(None, (_INDENT.match(text, line.start) for line in logical_lines(text))):
        if not indent.group():
            blocks.append([])
        blocks[-1].append(indent)
    pieces, done = [], 0
    for indent in (indent for block in blocks if _is_ambiguous(block) for indent in block):
        pieces += [text[done : indent.start()], indent.group().expandtabs(8)]
        done = indent.end()
    return "".join(pieces) + text[done:]


def _is_ambiguous(block: list[re.Match[str]]) -> bool:
    """Python 3's own test: the nesting must be the same whether a tab is one column or eight."""
    levels = [(0, 0)]
    for indent in block:
        wide, narrow = len(indent.group().expandtabs(8)), len(indent.group())
        while wide < levels[-1][0]:
            levels.pop()
        outer_wide, outer_narrow = levels[-1]
        if wide > outer_wide and narrow > outer_narrow:
            levels.append((wide, narrow))
        elif (wide, narrow) != levels[-1]:
            return True
    return False
