"""NumPy took an array of one element wherever a number was needed, and refuses it now."""

import ast
from collections.abc import Iterator

from tfload.migrate.analysis import usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.editing import writing
from tfload.migrate.text.lists import constant, has_keyword
from tfload.migrate.text.source import Edit

_MOST_DEPTH = 2
_MOST_VALUES = 10
_MATH = tuple(f"math.{name}" for name in ("sqrt", "exp", "log", "log10", "floor", "ceil", "isnan", "fabs", "pow"))
_GIVE_ROWS = ("predict", "predict_on_batch", "predict_proba", "where", "nonzero", "argwhere")
_GIVE_ARRAYS = (*_GIVE_ROWS, "predict_classes", "flatnonzero", "inverse_transform")
_MAKERS = tuple(f"numpy.{name}" for name in ("zeros", "ones", "empty", "full", "zeros_like", "ndarray"))


def changes(module: Module) -> Iterator[Edit]:
    for node in _wanted_as_numbers(module):
        if may_be_an_array(module, node):
            yield from writing.wrap(module, node, "scalar")


def _wanted_as_numbers(module: Module) -> Iterator[ast.expr]:
    for call in [*usage.builtin_calls(module, "int", "float"), *usage.calls_to(module, *_MATH)]:
        yield from call.args[:1]
    yield from usage.percent_values(module, "dfeg")
    if "simple_value" in module.source.text:
        yield from (keyword.value for keyword in module.names.nodes(ast.keyword) if keyword.arg == "simple_value")
    for assignment in module.names.nodes(ast.Assign):
        target = assignment.targets[0]
        if isinstance(target, ast.Subscript) and len(assignment.targets) == 1 and _is_an_element(module, target):
            yield assignment.value


def _is_an_element(module: Module, target: ast.Subscript) -> bool:
    """Whether it is of an array that the file makes, and has no slice. A number fills a row as its array would."""
    if any(isinstance(part, ast.Slice) for part in ast.walk(target.slice)):
        return False
    array = target.value
    while isinstance(array, ast.Subscript):
        array = array.value
    bindings = module.names.values(array)[:_MOST_VALUES]
    makers = [bound for bound in bindings if isinstance(bound, ast.Call) and module.target(bound.func) in _MAKERS]
    return bool(makers) and not any("object" in module.source.text_of(maker) for maker in makers)


def may_be_an_array(module: Module, node: object, depth: int = 0) -> bool:
    """Whether it comes from a function that gives an array even for one value."""
    if isinstance(node, ast.Subscript):
        return usage.last_name(node.value) in _GIVE_ROWS
    if isinstance(node, ast.BinOp):
        return may_be_an_array(module, node.left, depth) or may_be_an_array(module, node.right, depth)
    if isinstance(node, ast.Name) and depth < _MOST_DEPTH:
        return any(may_be_an_array(module, bound, depth + 1) for bound in module.names.values(node)[:_MOST_VALUES])
    if not isinstance(node, ast.Call):
        return False
    target = module.target(node.func)
    if target in ("numpy.random.rand", "numpy.random.randn", "numpy.random.random"):
        return bool(node.args)
    if target.startswith("numpy.random."):
        has_size = has_keyword(node, "size")
        return has_size or len(node.args) > (1 if target.endswith("choice") else 2)
    if target in ("numpy.ones", "numpy.zeros"):
        return bool(node.args) and constant(node.args[0]) == 1
    if target.startswith("numpy.") and any(may_be_an_array(module, argument, depth) for argument in node.args):
        return usage.last_name(node) not in ("mean", "sum", "max", "min") or len(node.args) + len(node.keywords) > 1
    return usage.last_name(node) in _GIVE_ARRAYS
