"""The `print` and `exec` statements, and the old forms of `except` and `raise`."""

import re
from collections.abc import Iterator

from tfload.migrate.python2.syntax.code import STATEMENT_END, Code
from tfload.migrate.python2.syntax.parameters import at_start_of_body
from tfload.migrate.text.source import Edit

_PRINT_FUNCTION = re.compile(r"^from\s+__future__\s+import[\w\s,(]*?\bprint_function\b", re.MULTILINE)


def edits(code: Code) -> Iterator[Edit]:
    converters = {"print": _print, "exec": _exec, "except": _except, "raise": _raise}
    if "print_function" in code.masked and _PRINT_FUNCTION.search(code.masked):
        del converters["print"]
    for keyword, convert in converters.items():
        for start, stop in code.words(keyword):
            if code.starts_statement(start):
                yield from convert(code, stop)


def _between(code: Code, start: int, stop: int, text: str) -> Edit:
    """Replace what lies between two parts, and keep a line break there."""
    gap = code.text[start:stop]
    if "\\" in gap:
        text = text.rstrip() + " " + gap[gap.index("\\") :].replace(",", "")
    return Edit(start, stop, text)


def _print(code: Code, start: int) -> Iterator[Edit]:
    items, _ = code.split(start, (",",), STATEMENT_END)
    if len(items) == 1 and code.is_bracketed(items[0]):
        return
    stop, options = items[-1][1], []
    if items[-1][0] == stop:
        items.pop()
        options += ["end=' '"] if items else []
    if items and code.masked.startswith(">>", items[0][0]):
        first, last = items.pop(0)
        options.append(f"file={code.text[first + 2 : last].strip()}")
    if items:
        yield _between(code, start, items[0][0], "(")
        yield Edit(items[-1][1], stop, ", ".join(["", *options]) + ")")
    else:
        yield Edit(start, stop, f"({', '.join(options)})")


def _exec(code: Code, start: int) -> Iterator[Edit]:
    parts, _ = code.split(start, ("in",), STATEMENT_END)
    if len(parts) == 1 and code.is_bracketed(parts[0]):
        return
    yield _between(code, start, parts[0][0], "(")
    if len(parts) > 1:
        yield _between(code, parts[0][1], parts[1][0], ", ")
    yield Edit(parts[-1][1], parts[-1][1], ")")


def _except(code: Code, start: int) -> Iterator[Edit]:
    parts, colon = code.split(start, (",",), (":",))
    if len(parts) != 2:
        return
    yield _between(code, parts[0][1], parts[1][0], " as ")
    target = code.masked[slice(*parts[1])]
    if not target.isidentifier():
        yield Edit(*parts[1], "caught_")
        value = "caught_.args" if target[:1] in "([" else "caught_"
        yield at_start_of_body(code, colon + 1, [f"{target} = {value}"])


def _raise(code: Code, start: int) -> Iterator[Edit]:
    parts, _ = code.split(start, (",",), STATEMENT_END)
    if len(parts) not in (2, 3):
        return
    kind, value = parts[:2]
    closing = ""
    if code.masked[slice(*value)] == "None":
        yield Edit(kind[1], value[1], "")
    elif code.is_bracketed(value):
        yield _between(code, kind[1], value[0], "")
    else:
        yield _between(code, kind[1], value[0], "(")
        closing = ")"
    if len(parts) == 3:
        if code.masked[slice(*value)] == "None" and code.masked[slice(*kind)].isidentifier():
            closing = "()" if code.masked[kind[0]].isupper() else ""
        yield _between(code, value[1], parts[2][0], f"{closing}.with_traceback(")
        closing = ")"
    yield Edit(parts[-1][1], parts[-1][1], closing)
