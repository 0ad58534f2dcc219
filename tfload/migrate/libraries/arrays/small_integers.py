"""A uint8 and a Python integer gave an int64. In NumPy 2 they give a uint8, which overflows."""

import ast
import re
from collections.abc import Iterator

from tfload.migrate.analysis import usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Dotted
from tfload.migrate.editing import writing
from tfload.migrate.libraries import RULE
from tfload.migrate.libraries.arrays import numpy_star
from tfload.migrate.python2.arithmetic import numbers
from tfload.migrate.text.lists import constant
from tfload.migrate.text.source import Edit

_MOST_DEPTH = 20
_SMALL_TYPE = re.compile(r"u?int(8|16)|u?byte|u?short|[<>]?[ui][12]")
_GROWING = ast.Add | ast.Sub | ast.Mult | ast.LShift | ast.Pow
_IMAGES = ("imread", "imdecode", "imresize")
_KEEP_TYPE = ("reshape", "flatten", "ravel", "copy", "transpose", "squeeze", "resize", "cvtColor", "array", "asarray")
_PICK_ELEMENT = ("max", "min", "amax", "amin")
_ARRAY_PACKAGES = ("numpy", "scipy", "cv2", "skimage", "imageio")
_GIVE_NO_ARRAY = ("values", "itervalues", "map", "range", "xrange", "tolist")


def changes(module: Module) -> Iterator[Edit]:
    if not usage.program_imports(module, *_ARRAY_PACKAGES):
        return
    for call in usage.builtin_calls(module, "sum"):
        is_open = len(call.args) == 1 and not module.silenced(call, RULE) and not numpy_star.imports(module)
        if is_open and _may_hold_small(module, call.args[0]):
            yield writing.call_instead(module, call, "sum")
    for node in module.names.nodes(ast.BinOp):
        if isinstance(node.op, _GROWING):
            yield from _widen(module, node.left, node.right)
            yield from _widen(module, node.right, node.left)
    for statement in module.names.nodes(ast.AugAssign):
        if isinstance(statement.op, _GROWING) and isinstance(statement.target, ast.Name):
            yield from _widen(module, statement.value, statement.target)


def _widen(module: Module, operand: ast.expr, partner: ast.expr) -> Iterator[Edit]:
    origin = _origin(module, operand)
    if not origin:
        return
    literal = constant(partner)
    if isinstance(literal, int) and not 0 <= literal <= 255:
        argument = f", {literal}"
    elif origin == "array" or _origin(module, partner) or numbers.kind(module, partner) == "float":
        return
    elif _is_wide(module, partner):
        argument = ""
    elif isinstance(partner, ast.Name):
        argument = f", {partner.id}"
    else:
        return
    yield from writing.wrap(module, operand, "widen", argument)


def _is_wide(module: Module, node: ast.expr) -> bool:
    if isinstance(node, ast.BinOp) and isinstance(node.op, _GROWING):
        return _is_wide(module, node.left) or _is_wide(module, node.right)
    return numbers.kind(module, node) == "int"


@usage.once_per_module
def _known(_: Module) -> dict[int, str]:
    return {}


def _origin(module: Module, node: object, depth: int = 0) -> str:
    """Gives "array" for an array of small integers, "element" for what may be one of them, or nothing."""
    if depth > _MOST_DEPTH:
        return ""
    if isinstance(node, ast.Subscript):
        origin = _origin(module, node.value, depth + 1)
        is_sliced = any(isinstance(part, ast.Slice) for part in getattr(node.slice, "elts", [node.slice]))
        return origin and ("array" if is_sliced else "element")
    if isinstance(node, ast.Call):
        return _of_call(module, node, depth + 1)
    if isinstance(node, ast.Attribute) and node.attr in ("T", "flat"):
        return _origin(module, node.value, depth + 1)
    if not isinstance(node, Dotted):
        return ""
    values, known = module.names.values(node), _known(module)
    if not values:
        return ""
    if id(values) not in known:
        known[id(values)] = ""  # While a value refers to the variable itself.
        origins = [_origin(module, value, depth + 1) for value in values]
        if isinstance(node, ast.Name) and None in values:
            wholes = _taken_from(module).get((module.names.enclosing(node), node.id), [])
            origins += ["element" for whole in wholes[: usage.MOST_VALUES] if _origin(module, whole, depth + 1)]
        known[id(values)] = max(origins)
    return known[id(values)]


def _of_call(module: Module, call: ast.Call, depth: int) -> str:
    name, target = usage.last_name(call), module.target(call.func)
    if name in _IMAGES:
        return "array"
    if target.startswith("numpy.") and _SMALL_TYPE.fullmatch(name):
        return "element"
    types = [keyword.value for keyword in call.keywords if keyword.arg == "dtype"]
    if name == "astype" or target.startswith("numpy."):
        types += call.args[name != "astype" :]
    if any(_SMALL_TYPE.fullmatch(str(getattr(node, "attr", "") or constant(node))) for node in types):
        return "" if target.startswith(("tensorflow", "keras")) else "array"
    if name not in (*_KEEP_TYPE, *_PICK_ELEMENT) or (types and name in ("array", "asarray")):
        return ""
    source = getattr(call.func, "value", None)
    if target or source is None:
        source = call.args[0] if call.args else None
    if name in ("array", "asarray") and _is_pillow_image(module, source):
        return "array"
    origin = _origin(module, source, depth)
    return origin and ("element" if name in _PICK_ELEMENT else origin)


def _is_pillow_image(module: Module, node: ast.expr | None) -> bool:
    values = module.names.values(node)[: usage.MOST_VALUES] if isinstance(node, ast.Name) else [node]
    calls = [value for value in values if isinstance(value, ast.Call)]
    return any(module.target(call.func) == "PIL.Image.open" or usage.last_name(call) == "convert" for call in calls)


@usage.once_per_module
def _taken_from(module: Module) -> dict[tuple[ast.AST | None, str], list[ast.expr]]:
    """For each variable of each function, what it loops over or is unpacked from."""
    names = module.names
    loops: list[ast.For | ast.comprehension] = [*names.nodes(ast.For), *names.nodes(ast.comprehension)]
    pairs = [(loop.target, loop.iter) for loop in loops]
    pairs += [(node.targets[0], node.value) for node in names.nodes(ast.Assign) if hasattr(node.targets[0], "elts")]
    wholes: dict[tuple[ast.AST | None, str], list[ast.expr]] = {}
    for target, whole in pairs:
        parts = getattr(target, "elts", [target])
        if isinstance(whole, ast.Call) and whole.args and usage.builtin(module, whole) == "enumerate":
            parts, whole = parts[1:], whole.args[0]
        for part in parts:
            if isinstance(part, ast.Name):
                wholes.setdefault((names.enclosing(part), part.id), []).append(whole)
    return wholes


def _may_hold_small(module: Module, node: object, depth: int = 0) -> bool:
    if isinstance(node, ast.ListComp | ast.GeneratorExp):
        return bool(_origin(module, node.elt))
    if isinstance(node, ast.List | ast.Tuple):
        return any(_origin(module, item) for item in node.elts)
    if isinstance(node, Dotted) and depth < 2:
        values = module.names.values(node)
        is_shown = 0 < len(values) <= usage.MOST_VALUES
        return not is_shown or any(_may_hold_small(module, value, depth + 1) for value in values)
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Slice):
        return _may_hold_small(module, node.value, depth)
    if usage.last_name(node) in _GIVE_NO_ARRAY:
        return False
    return not isinstance(node, ast.Compare | ast.Starred | ast.Constant) and numbers.kind(module, node) != "float"
