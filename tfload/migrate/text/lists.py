"""Edit the items between commas, a call's arguments above all, and keep the comments among them."""

import ast
import re
from collections.abc import Collection, Iterator, Sequence

from tfload.migrate.text.source import Edit, SourceText, Span

Argument = ast.expr | ast.keyword

BLANK = r"(?:[\s\\]|#[^\r\n]*(?![^\r\n]))*"
_OPENING = re.compile(rf"(?:{BLANK}\))*{BLANK}\(")
_TO_ITEM = re.compile(rf"{BLANK}(?:,{BLANK})?")
CLOSING_BRACKETS = re.compile(rf"(?:{BLANK}\))*")
_COMMA = re.compile(rf"{BLANK}(,[ \t]*)")


def removing(text: str, spans: Sequence[Span], unwanted: Collection[Span]) -> Iterator[Edit]:
    """Each unwanted item goes with one comma: the one before it, unless a comment is in the way."""
    comma_left, done = False, 0
    for start, stop in spans:
        if (start, stop) not in unwanted:
            comma_left = True
        elif comma_left and "#" not in text[done:start]:
            yield Edit(done, stop, "")
        else:
            comma, comma_left = _COMMA.match(text, stop), False
            yield Edit(start, stop, "")
            if comma:
                yield Edit(*comma.span(1), "")
        done = stop


class Arguments:
    def __init__(self, source: SourceText, call: ast.Call) -> None:
        self._source, self._call = source, call
        self.keywords = {keyword.arg: keyword for keyword in call.keywords if keyword.arg}
        self.is_unpacked = is_unpacked(call)
        # Where each one lies, with any brackets around it.
        self.spans: dict[Argument, Span] = {}
        arguments: list[Argument] = [*call.args, *call.keywords]
        self._opening = done = self._end(_OPENING, source.span(call.func)[1])
        last = source.span(call)[1] - 1
        for argument in sorted(arguments, key=source.span):
            start, stop = self._end(_TO_ITEM, done), min(source.span(argument)[1], last)
            done = self._end(CLOSING_BRACKETS, stop, last)
            self.spans[argument] = (start, done)

    def _end(self, pattern: re.Pattern[str], start: int, stop: int | None = None) -> int:
        match = pattern.match(self._source.text, start, stop or len(self._source.text))
        return match.end() if match else start

    def get(self, name: str, position: int | None = None) -> Argument | None:
        if position is not None and position < len(self._call.args):
            return self._call.args[position]
        return self.keywords.get(name)

    def value_span(self, argument: Argument) -> Span:
        start, stop = self.spans[argument]
        if isinstance(argument, ast.keyword):
            start = self._end(_TO_ITEM, self._source.text.index("=", start) + 1)
        return start, stop

    def remove(self, *unwanted: Argument) -> Iterator[Edit]:
        return removing(self._source.text, list(self.spans.values()), {self.spans[argument] for argument in unwanted})

    def name(self, argument: Argument, name: str) -> Edit:
        """Pass an argument by this name."""
        if isinstance(argument, ast.keyword):
            return self._source.rename(argument, name)
        return Edit(self.spans[argument][0], self.spans[argument][0], f"{name}=")

    def append(self, *new: str, removed: Collection[Argument] = ()) -> Edit:
        stops = [stop for argument, (_, stop) in self.spans.items() if argument not in removed]
        place = max(stops, default=self._opening)
        return Edit(place, place, ", ".join([""] * bool(stops and new) + list(new)))


def argument_of(call: ast.Call, name: str, position: int | None = None) -> ast.expr | None:
    """The value that a call gives to a parameter. It is much cheaper than `Arguments`, which locates each one."""
    if position is not None and position < len(call.args):
        return call.args[position]
    return next((keyword.value for keyword in call.keywords if keyword.arg == name), None)


def has_keyword(call: ast.Call, *names: str) -> bool:
    return any(keyword.arg in names for keyword in call.keywords)


def is_unpacked(call: ast.Call) -> bool:
    """Whether `*` or `**` hides some of the arguments."""
    has_star = any(isinstance(argument, ast.Starred) for argument in call.args)
    return has_star or any(keyword.arg is None for keyword in call.keywords)


def value(argument: Argument | None) -> ast.expr | None:
    return argument.value if isinstance(argument, ast.keyword) else argument


def constant(argument: Argument | None) -> object:
    """The value of a literal, or Ellipsis for anything else."""
    node = value(argument)
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub) and type(inner := constant(node.operand)) is int:
        return -inner
    return node.value if isinstance(node, ast.Constant) else ...


def ending(path: ast.expr | None) -> str | None:
    """The literal text with which a file name ends, if it ends with some."""
    if isinstance(path, ast.BinOp):
        return ending(path.left if isinstance(path.op, ast.Mod) else path.right)
    if isinstance(path, ast.JoinedStr) and path.values:
        return ending(path.values[-1])
    if isinstance(path, ast.Call) and isinstance(path.func, ast.Attribute):
        if path.func.attr == "format":
            return ending(path.func.value)
        return ending(path.args[-1]) if path.func.attr == "join" and len(path.args) > 1 else None
    text = constant(path)
    return text if isinstance(text, str) and not re.search(r"(%s|\})$", text) else None
