"""Python 2 code that Python 3 accepts, and runs differently."""

import ast
import re
from collections.abc import Iterator

from tfload.migrate import links, sources
from tfload.migrate.lists import Arguments, constant
from tfload.migrate.module import Module
from tfload.migrate.names import Function, dotted
from tfload.migrate.source import Edit, Level, Note

_VERSION_TEST = re.compile(r"version|\b_?(?:is_?)?PY(?:THON)?_?[23]", re.IGNORECASE)
_LAZY = ("map", "filter", "zip", "range")
_CONSUMERS = ("all", "any", "dict", "enumerate", "iter", "list", "max", "min", "set", "sorted", "sum", "tuple", *_LAZY)
_SPECIAL_METHODS = {"next": "__next__", "__nonzero__": "__bool__", "__div__": "__truediv__"}
_FLOAT_CALLS = ("float", "float32", "float64", "sqrt", "exp", "log", "mean", "std", "time", "to_float", "reduce_mean")


def runs_on_python3(module: Module, node: ast.AST) -> bool:
    """False where the code itself looks out for the version, by a test or by catching the failure."""
    for outer in module.names.ancestors(node):
        if isinstance(outer, ast.If | ast.IfExp) and _VERSION_TEST.search(module.source.text_of(outer.test)):
            return False
        if isinstance(outer, ast.Try):
            caught = " ".join(module.source.text_of(one.type) if one.type else "any" for one in outer.handlers)
            short = len(outer.body) <= 2 and re.search("NameError|AttributeError", caught)
            if short or (
                isinstance(node, ast.Import | ast.ImportFrom) and re.search("any|Exception|ImportError", caught)
            ):
                return False
    imports = (item.statement for one in module.references if one.node is node for item in one.imports)
    return all(runs_on_python3(module, statement) for statement in imports)


def is_lent(module: Module, name: str) -> bool:
    return links.exported(module, name) is not None


def is_looped_over(module: Module, node: ast.expr) -> bool:
    """Whether the value is only read through once, so that an iterator serves as well as a list."""
    parent = module.names.parent[node]
    if isinstance(parent, ast.For | ast.comprehension):
        return parent.iter is node
    if isinstance(parent, ast.Call):
        if isinstance(parent.func, ast.Attribute):
            gives_keys = dotted(parent.func) == ["dict", "fromkeys"] and parent.args[:1] == [node]
            return gives_keys or parent.func.attr in ("join", "extend")
        return isinstance(parent.func, ast.Name) and parent.func.id in _CONSUMERS
    if isinstance(parent, ast.Compare):
        return parent.comparators == [node] and isinstance(parent.ops[0], ast.In | ast.NotIn)
    unpacked = isinstance(parent, ast.Assign) and all(isinstance(one, ast.Tuple | ast.List) for one in parent.targets)
    return unpacked or isinstance(parent, ast.Starred)


def is_iterator(module: Module, node: ast.expr, is_python2: bool) -> bool:
    """Whether `node.next()` meant `next(node)`. Keras 3's flows have lost the method too."""
    # In a Python 2 file, the project's own classes get a `__next__`.
    if not is_python2:
        home, values = sources.values_of(module, node)
        flows = [getattr(getattr(one, "func", None), "attr", "").startswith("flow") for one in values or [node]]
        kind = sources.kind(home, values[0] if values else node)
        return kind == "generator" or (kind == "sequence" and all(flows))
    return not any(item.target == "tarfile" for item in module.names.imported)


def changes(module: Module, rule: str) -> Iterator[Edit | Note]:
    yield from _lists(module)
    yield from _special_methods(module)
    _relative_imports(module, rule)
    lines = set()
    for node, message in _doubts(module):
        if (node.lineno, message) not in lines:
            lines.add((node.lineno, message))
            yield module.source.note(node, rule, message, Level.RESULTS)


def _builtin(module: Module, call: ast.Call) -> str:
    return call.func.id if isinstance(call.func, ast.Name) and not module.names.values(call.func) else ""


def _lists(module: Module) -> Iterator[Edit]:
    """These gave lists. An iterator in their place is empty the second time, without a word."""
    if not module.has_python2_syntax and module.names.nodes(ast.JoinedStr):
        return
    for call in module.names.nodes(ast.Call):
        is_view = getattr(call.func, "attr", "") in ("keys", "values", "items") and not call.args and not call.keywords
        if _builtin(module, call) == "filter" and _filters_text(call):
            yield from () if _is_joined(module, call) else module.source.wrap(module.source.span(call), '"".join(', ")")
            continue
        if not (is_view or _builtin(module, call) in _LAZY):
            continue
        if is_looped_over(module, call) and not (is_view and _is_changed_meanwhile(module, call)):
            continue
        parent = module.names.parent[call]
        # Code that also ran on Python 3 may zip endless generators.
        if any(
            sources.kind(module, argument) in ("generator", "sequence") and not isinstance(argument, ast.Call)
            for argument in call.args
        ):
            continue
        if not (
            isinstance(parent, ast.Call)
            and dotted(parent.func) == ["len"]
            and (is_view or _builtin(module, call) == "range")
        ):
            function = module.importing.spell("builtins.list", call)
            yield from module.source.wrap(module.source.span(call), f"{function}(", ")")


def _filters_text(call: ast.Call) -> bool:
    """filter gave a string for a string."""
    return len(call.args) == 2 and isinstance(constant(call.args[1]), str)


def _is_joined(module: Module, call: ast.Call) -> bool:
    return getattr(getattr(module.names.parent[call], "func", None), "attr", "") == "join"


def _is_changed_meanwhile(module: Module, view: ast.Call) -> bool:
    """Whether the loop over a dict's view may add to the dict, or take from it."""
    loop = module.names.parent[view]
    if not isinstance(loop, ast.For) or not isinstance(view.func, ast.Attribute):
        return False
    name = re.escape(module.source.text_of(view.func.value))
    change = rf"\bdel\s+{name}\[|\b{name}(?:\.(?:pop|popitem|update|setdefault|clear)\(|\[.*\]\s*=(?!=))"
    return bool(re.search(change, module.source.text_of(loop)))


def _special_methods(module: Module) -> Iterator[Edit]:
    for owner in module.names.nodes(ast.ClassDef):
        methods = {node.name: node for node in owner.body if isinstance(node, Function)}
        for old, new in _SPECIAL_METHODS.items():
            if old in methods and not re.search(rf"\b{new}\b", module.source.text_of(owner)):
                plain = old != "next" or len(methods[old].args.args) == 1
                yield from [module.source.add_after(methods[old], f"{new} = {old}")] if plain else []


def _relative_imports(module: Module, rule: str) -> None:
    """Inside a package, `import sibling` found the file beside it."""
    folder, users = module.path.parent, links.reach([module], lambda one: one.importers)
    in_package = any(other.path == folder / "__init__.py" for other in module.project)
    # A script finds the files beside it anyway, and has no package to be relative to.
    near = [one for one in (module, *users) if one.path.parent == folder and one.path.stem != "__init__"]
    has_script = any(not one.importers for one in near)
    if not in_package or has_script or not users or "absolute_import" in module.source.text:
        return
    for item, (other, _) in module.links.items():
        is_sibling = other.path == folder / f"{item.target.partition('.')[0]}.py"
        if is_sibling and not module.silenced(item.statement, rule):
            module.importing.retarget(item, f".{item.target}")


def _doubts(module: Module) -> Iterator[tuple[ast.expr | ast.stmt, str]]:
    names = module.names
    if not any(item.target == "__future__.division" for item in names.imported):
        pairs: list[tuple[ast.BinOp | ast.AugAssign, ast.expr, ast.expr]] = [
            (one, one.left, one.right) for one in names.nodes(ast.BinOp)
        ]
        for node, *sides in [*pairs, *((one, one.target, one.value) for one in names.nodes(ast.AugAssign))]:
            if isinstance(node.op, ast.Div) and not any(_is_float(module, side) for side in sides):
                yield (
                    node,
                    "Python 2's division rounded integers down, and 3's does not. If these are integers, write //.",
                )
    for call in names.nodes(ast.Call):
        builtin, arguments = _builtin(module, call), call.keywords and Arguments(module.source, call).keywords
        if builtin == "round":
            yield (
                call,
                "Python 2 rounded halves away from zero, and Python 3 rounds them to even. Check that either will do.",
            )
        elif builtin == "input":
            yield (
                call,
                "Python 2's input evaluated what was typed, and now it gives the text. Convert it, as with int().",
            )
        elif (
            builtin == "filter" and call.args and (dotted(call.args[0]) or [""])[0] == "str" and not _filters_text(call)
        ):
            if not _is_joined(module, call):
                yield call, 'Python 2\'s filter gave a string for a string. If this is one, write "".join(filter(...)).'
        elif builtin == "exec" and len(call.args) == 1 and names.enclosing(call):
            yield call, "In Python 3, exec cannot set a function's variables. Give it a dict, and read them from that."
        elif builtin == "map" and call.args and constant(call.args[0]) is None:
            yield call, "Python 3 has no map(None, ...). Use itertools.zip_longest."
        elif arguments and "cmp" in arguments:
            yield call, "Python 3 sorts by key alone. Pass key=functools.cmp_to_key(...)."
        elif module.target(call.func) in ("pickle.load", "cPickle.load") and not call.keywords:
            yield call, 'A pickle that Python 2 wrote needs encoding="latin1", and a file opened with "rb".'
    yield from _outliving(module)
    for function in names.nodes(ast.FunctionDef):
        if function.name == "__cmp__":
            yield function, "Python 3 ignores __cmp__. Define __eq__ and __lt__."
    for assignment in names.nodes(ast.Assign):
        if dotted(assignment.targets[0]) == ["__metaclass__"]:
            yield assignment, "Python 3 ignores __metaclass__. Write metaclass=... after the class's bases."


def _outliving(module: Module) -> Iterator[tuple[ast.expr, str]]:
    """Reads of a variable after the list comprehension or the `except` block that set it, or of `error.message`."""
    names = module.names
    setters: list[tuple[ast.expr | ast.ExceptHandler, str]] = [
        (one, target.id)
        for one in names.nodes(ast.ListComp)
        for loop in one.generators
        for target in ast.walk(loop.target)
        if isinstance(target, ast.Name)
    ]
    setters += [(one, one.name) for one in names.nodes(ast.ExceptHandler) if one.name]
    for setter, name in setters:
        for node in ast.walk(setter) if isinstance(setter, ast.ExceptHandler) else ():
            if isinstance(node, ast.Attribute) and dotted(node) == [name, "message"]:
                yield node, f"Python 3's exceptions have no message. Write str({name})."
        scope, end = names.enclosing(setter), module.source.span(setter)[1]
        later = [
            node
            for node in ast.walk(scope or module.source.tree)
            if isinstance(node, ast.Name) and node.id == name and module.source.span(node)[0] >= end
        ]
        own = (node for node in later if names.enclosing(node) is scope and not _is_rebound(module, node))
        first = min(own, key=module.source.span, default=None)
        if first and isinstance(first.ctx, ast.Load):
            yield (
                first,
                f"In Python 2, {name} still had its value from line {setter.lineno}. Now it does not: set it here.",
            )


def _is_rebound(module: Module, node: ast.Name) -> bool:
    """Whether a comprehension, a lambda or an `except` block around it has a variable of this name."""
    for outer in module.names.ancestors(node):
        own = [one for loop in getattr(outer, "generators", ()) for one in ast.walk(loop.target)]
        own += ast.walk(outer.args) if isinstance(outer, ast.Lambda) else ()
        spellings = {getattr(one, "id", None) or getattr(one, "arg", None) for one in own}
        if node.id in spellings or (isinstance(outer, ast.ExceptHandler) and outer.name == node.id):
            return True
    return False


def _is_float(module: Module, node: object, depth: int = 0) -> bool:
    if isinstance(node, ast.Constant):
        return isinstance(node.value, float)
    if isinstance(node, ast.BinOp | ast.UnaryOp):
        return any(_is_float(module, side, depth) for side in ast.iter_child_nodes(node))
    if isinstance(node, ast.Call):
        return (getattr(node.func, "attr", "") or getattr(node.func, "id", "")) in _FLOAT_CALLS
    values = module.names.values(node) if isinstance(node, ast.Name) and depth < 3 else []
    return bool(values) and all(_is_float(module, value, depth + 1) for value in values)
