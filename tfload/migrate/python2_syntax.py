"""Make Python 2's syntax valid in Python 3. What its names and operators meant is the python2 rule's business."""

import ast
import contextlib
import functools
import re
from typing import Any

from tfload.errors import ConversionError
from tfload.migrate.source import parse
from tfload.migrate.statements import logical_lines

_FIXERS = ("print", "exec", "except", "raise", "repr", "ne", "numliterals", "tuple_params", "paren", "throw")
_INDENT = re.compile(r"[ \t]*(?=[^\s#])")
# Python 3 parses these, and then fails or prints nothing.
_SUSPECT = re.compile(r"\bprint[ \t]*(?:>>|(?:#.*)?\r?$)", re.MULTILINE)


def as_python3(text: str) -> tuple[str, ast.Module, bool]:
    """Valid text, its tree, and whether it was Python 2. Raises SyntaxError if it is valid in neither."""
    try:
        tree = parse(text)
        if not (_SUSPECT.search(text) and "print_function" not in text and _redirects_print(tree)):
            return text, tree, False
        fault = SyntaxError("print >> is Python 2, and the rest is not")
    except SyntaxError as error:
        fault = error
    converted = _converted(_with_clear_indents(text))
    if converted is not None:
        with contextlib.suppress(SyntaxError):
            return converted, parse(converted), True
    raise fault


def _redirects_print(tree: ast.Module) -> bool:
    shifts = (node for node in ast.walk(tree) if isinstance(node, ast.BinOp) and isinstance(node.op, ast.RShift))
    return any(isinstance(node.left, ast.Name) and node.left.id == "print" for node in shifts)


def _with_clear_indents(text: str) -> str:
    """In each top-level block that Python 3 finds ambiguous, tabs become the spaces that Python 2 took them for."""
    if "\t" not in text:
        return text
    blocks: list[list[re.Match[str]]] = [[]]
    for indent in filter(None, (_INDENT.match(text, line.start) for line in logical_lines(text))):
        blocks += [] if indent.group() else [[]]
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
        if (narrow != levels[-1][1]) if wide == levels[-1][0] else (narrow <= levels[-1][1]):
            return True
        levels += [(wide, narrow)] if wide > levels[-1][0] else []
    return False


@functools.cache
def _tool() -> Any:
    try:
        from fissix import refactor
    except OSError as error:
        raise ConversionError(f"the Python 2 parser needs a cache folder ({error}); set XDG_CACHE_HOME") from error
    tool = refactor.RefactoringTool([f"fissix.fixes.fix_{name}" for name in _FIXERS])
    tool.logger.disabled = True
    return tool


def _converted(text: str) -> str | None:
    tool = _tool()
    from fissix import pygram
    from fissix.pgen2 import parse as parser
    from fissix.pgen2 import token, tokenize

    symbols = pygram.python_symbols
    function = re.search(r"^from\s+__future__\s+import[\w\s,(\\]*?\bprint_function\b", text, re.MULTILINE)
    grammars = [pygram.python_grammar, pygram.python_grammar_no_print_statement]
    # The second also serves a Python 3 file whose only fault is its tabs.
    for tool.driver.grammar in grammars[bool(function) :]:
        try:
            tree = tool.driver.parse_string(text + "\n")
        except (parser.ParseError, tokenize.TokenError, SyntaxError):
            continue
        for node in tree.pre_order():
            # `print(x)` is valid as it is, and would get a second pair of brackets.
            if node.type == symbols.print_stmt and len(node.children) == 2 and _is_bracketed(node.children[1]):
                node.type = symbols.power
        tree.future_features = frozenset()
        tool.refactor_tree(tree, "legacy")
        newline = "\r\n" if "\r\n" in text else "\n"
        for leaf in tree.leaves():
            if leaf.type == token.STRING:
                leaf.value = _string(leaf.value)
            elif leaf.type == token.NEWLINE and not leaf.lineno:
                leaf.value = newline
        return str(tree)[:-1]
    return None


def _is_bracketed(node: Any) -> bool:
    return len(node.children) in (2, 3) and getattr(node.children[0], "value", "") == "("


def _string(literal: str) -> str:
    """The same characters, where Python 3 reads the prefix or a backslash differently."""
    body = literal.lstrip("uUrRbBfF")
    prefix = literal[: -len(body)].lower()
    if prefix == "ur":
        # Of all escapes, only \u and \U worked there.
        if not re.search(r"\\[uU]", body):
            return "r" + body
        return re.sub(r"\\(.)", lambda found: found[0] if found[1] in "uU" else _escaped(found[1]), body, flags=re.S)
    try:
        parse(literal)
    except SyntaxError:  # Such as "C:\Users", in which \U was no escape.
        if not prefix:
            return re.sub(r"\\(.)", lambda found: "\\" * (found[1] in "uUN") + found[0], body, flags=re.S)
    return literal


def _escaped(character: str) -> str:
    """A backslash and the character after it, both to be taken as they are."""
    return "\\\\" + ("\\n\\\n" if character == "\n" else "\\" * (character in "\\'\"") + character)
