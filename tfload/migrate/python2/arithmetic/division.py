"""`/`, `/=`, `np.divide` and `round`."""

import ast
from collections.abc import Iterator

from tfload.migrate.analysis import usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.editing import writing
from tfload.migrate.python2 import guards
from tfload.migrate.python2.arithmetic import numbers
from tfload.migrate.text.source import Edit, Level, Note

Division = ast.BinOp | ast.AugAssign

_DOUBT = (
    "Nothing proves which Python this was written for, and `/` of integers rounded down only in Python 2. "
    "It is taken as Python {}. If that is wrong, migrate the original with --python {}."
)


@usage.once_per_module
def divisions(module: Module) -> list[Division]:
    """The divisions that Python 2 would have rounded down, for integers."""
    if "division" in guards.futures(module):
        return []
    operations: list[Division] = [*module.names.nodes(ast.BinOp), *module.names.nodes(ast.AugAssign)]
    return [node for node in operations if type(node.op) is ast.Div]


def sides(node: Division) -> tuple[ast.expr, ast.expr]:
    return (node.left, node.right) if isinstance(node, ast.BinOp) else (node.target, node.value)


def changes(module: Module) -> Iterator[Edit | Note]:
    if not guards.is_python2(module):
        yield from _doubt_of_python3(module)
        return
    is_sure, doubtful = guards.is_surely_python2(module), []
    for node in divisions(module):
        kinds = [numbers.kind(module, side) for side in sides(node)]
        if "float" in kinds or module.silenced(node, guards.RULE) or _is_converted(node):
            continue
        is_count = isinstance(node, ast.BinOp) and numbers.is_count(module, node)
        if not is_sure and _is_truncated(module, node):
            continue
        if not is_sure and not is_count and not numbers.is_size(module, sides(node)[0]):
            doubtful.append(node)
        if kinds == ["int", "int"] or is_count:
            _, operator = writing.after(module, sides(node)[0])
            yield Edit(operator, operator + 1, "//")
        elif isinstance(node, ast.BinOp):
            yield from _call(module, node)
        else:
            yield from _in_place(module, node)
    if doubtful:
        yield module.source.note(doubtful[0], guards.RULE, _DOUBT.format(2, 3), Level.RESULTS)
    for call in usage.calls_to(module, "numpy.divide"):
        has_float = any(numbers.kind(module, side) == "float" for side in call.args[:2])
        if is_sure and not has_float and guards.is_open(module, call):
            yield writing.call_instead(module, call, "divide_arrays")
    for call in usage.builtin_calls(module, "round"):
        if is_sure and guards.is_open(module, call):
            yield writing.call_instead(module, call, "round")


def _doubt_of_python3(module: Module) -> Iterator[Note]:
    if "python" not in module.dialect.doubts or not module.dialect.is_legacy:
        return
    for node in divisions(module):
        is_of_integers = all(numbers.kind(module, side) == "int" for side in sides(node))
        if is_of_integers and usage.last_name(usage.receiving_call(module, node)) not in ("int", "ceil", "floor"):
            yield module.source.note(node, guards.RULE, _DOUBT.format(3, 2), Level.RESULTS)
            return


def _is_truncated(module: Module, node: Division) -> bool:
    """`int(a / b)` is how code for both versions divides."""
    return usage.builtin(module, module.names.parent[node]) == "int"


def _is_converted(node: Division) -> bool:
    return isinstance(node, ast.AugAssign) and usage.last_name(getattr(node.target, "value", None)) == "dividing"


def _call(module: Module, node: ast.BinOp) -> Iterator[Edit]:
    source = module.source
    (start, stop), (left_end, operator) = source.span(node), writing.after(module, node.left)
    yield from writing.wrap(module, node, "divide")
    if source.text[left_end:operator].strip(" "):
        yield Edit(operator, operator + 1, ",")
    else:
        spaces = source.text[operator + 1] == " "
        yield Edit(left_end, operator + 1 + spaces, "," if source.text[operator + 1] in "\r\n" else ", ")
    # An operand's brackets are not needed in a call.
    left, right = source.span(node.left), source.span(node.right)
    if isinstance(node.left, ast.BinOp) and left == (start + 1, left_end - 1):
        yield from (Edit(start, start + 1, ""), Edit(left_end - 1, left_end, ""))
    if isinstance(node.right, ast.BinOp) and right[1] == stop - 1 and source.text[right[0] - 1] == "(":
        yield from (Edit(right[0] - 1, right[0], ""), Edit(stop - 1, stop, ""))


def _in_place(module: Module, node: ast.AugAssign) -> Iterator[Edit]:
    source, target = module.source, node.target
    is_plain = not any(isinstance(part, ast.Call | ast.BinOp) for part in ast.walk(target))
    if not is_plain and isinstance(target, ast.Attribute | ast.Subscript):
        yield from writing.wrap(module, target.value, "dividing")
        return
    _, operator = writing.after(module, target)
    start = operator + 2 + (source.text[operator + 2] == " ")
    yield Edit(operator, operator + 2, "=")
    function = writing.spell(module, "divide_in_place", node)
    yield from source.wrap((start, source.span(node)[1]), f"{function}({source.text_of(target)}, ", ")")
