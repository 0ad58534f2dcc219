"""Move whole statements as text, with their comments."""

import ast
import io
import re
import tokenize

from tfload.migrate.analysis.module import Module
from tfload.migrate.native import flow
from tfload.migrate.text.lists import BLANK
from tfload.migrate.text.source import Edit, SourceText, Span, split_lines
from tfload.migrate.text.statements import logical_lines

_WIDTH = 100
_COLON = re.compile(rf"(?:{BLANK}[,()])*{BLANK}:")


def step(module: Module) -> str:
    """One level of indentation, as the file has it."""
    source = module.source
    for outer in source.tree.body:
        if isinstance(body := getattr(outer, "body", None), list) and source.is_alone(body[0]):
            return source.indent(body[0])
    return "    "


def lines_of(source: SourceText, statement: ast.stmt) -> Span:
    return source.offset(statement.lineno, 1), source.offset((statement.end_lineno or 0) + 1, 1)


def with_lead(module: Module, statement: ast.stmt, blanks: bool = True) -> Span:
    """The statement's lines, with the comments and blank lines above them."""
    source, block = module.source, flow.block_of(module, statement)
    floor = max((earlier.end_lineno or 0 for earlier in block[: block.index(statement)]), default=0)
    first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
    while first - 1 > floor and source.lines[first - 2].strip()[:1] in ("#", "")[: 1 + blanks]:
        if "__tfload_cell__" in source.lines[first - 2]:
            break
        first -= 1
    return source.offset(first, 1), lines_of(source, statement)[1]


def comments(source: SourceText, span: Span) -> list[str]:
    return [comment for line in logical_lines(source.text[slice(*span)]) for comment in line.comments]


def without(source: SourceText, statement: ast.stmt) -> Edit:
    """Take a statement out, and leave the comments that were in or beside it."""
    span = lines_of(source, statement)
    return Edit(
        *span, "".join(source.indent(statement) + comment + source.newline for comment in comments(source, span))
    )


def header_end(source: SourceText, function: ast.FunctionDef) -> int:
    """Where the colon of its `def` ends."""
    parts = [node for node in (*ast.walk(function.args), function.returns) if isinstance(node, ast.expr | ast.arg)]
    opening = source.text.index("(", source.span(function)[0])
    colon = _COLON.match(source.text, max([opening, *(source.span(part)[1] for part in parts)]))  # type: ignore[arg-type]
    assert colon is not None
    return colon.end()


def shifted(code: str, old: str, new: str) -> str:
    """Indent whole statements anew. Lines that start inside a string stay as they are."""
    lines = split_lines(code)
    # The tokenizer minds indentation, but not inside brackets.
    tokens = tokenize.generate_tokens(io.StringIO("(\n" + "".join(lines) + "\n)", newline=None).readline)
    quoted = {line - 2 for token in tokens for line in range(token.start[0] + 1, token.end[0] + 1)}
    return "".join(
        line if number in quoted or not line.strip() or not line.startswith(old) else new + line.removeprefix(old)
        for number, line in enumerate(lines)
    )


def of(module: Module, node: ast.expr) -> str:
    """The node's text, as the user wrote it if it is theirs."""
    return module.source.text_of(node) if node in module.names.parent else ast.unparse(node)


def call(opening: str, arguments: list[str], margin: str, unit: str) -> list[str]:
    """The lines of a call, without their margin."""
    whole = f"{opening}({', '.join(arguments)})"
    if len(margin + whole) <= _WIDTH:
        return [whole]
    if len(margin + unit + ", ".join(arguments)) <= _WIDTH:
        return [f"{opening}(", unit + ", ".join(arguments), ")"]
    return [f"{opening}(", *(f"{unit}{argument}," for argument in arguments), ")"]


class Namer:
    """Chooses new names that hide nothing."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._taken: dict[ast.AST, set[str]] = {}
        self._chosen: dict[tuple[ast.AST, str], str] = {}

    def fresh(self, wanted: str, scope: ast.AST, owner: ast.AST) -> str:
        """Choose a name that `scope` does not mention yet. The same `owner` gets the same one again."""
        if scope not in self._taken:
            # A helper's successor may be a method.
            fields = ("id", "arg", "name", "asname", *("attr",) * isinstance(scope, ast.Module))
            self._taken[scope] = {getattr(node, field, "") for node in ast.walk(scope) for field in fields}
        if isinstance(scope, ast.Module) and flow.imported_elsewhere(self._module, wanted):
            self._taken[scope].add(wanted)
        if (owner, wanted) not in self._chosen:
            spellings = (wanted, *(f"{wanted}_{number}" for number in range(2, len(self._taken[scope]) + 3)))
            self._chosen[owner, wanted] = next(name for name in spellings if name not in self._taken[scope])
            self._taken[scope].add(self._chosen[owner, wanted])
        return self._chosen[owner, wanted]
