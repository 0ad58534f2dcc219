"""Follow a producer to the statement that gets one example from it."""

import ast
import dataclasses
import re
from collections.abc import Iterator

from tfload.migrate.analysis.module import Module
from tfload.migrate.native import flow, helpers, legacy, text
from tfload.migrate.native.flow import Refused
from tfload.migrate.native.helpers import Called, Successor
from tfload.migrate.native.kinds import ValueKind
from tfload.migrate.native.origins import require_python
from tfload.migrate.native.purity import Purity, may_change
from tfload.migrate.text.lists import constant
from tfload.migrate.text.source import Edit


@dataclasses.dataclass
class Head:
    statement: ast.stmt
    producer: legacy.InputCall
    reader: legacy.InputCall | None
    # Those of `parse`.
    parameters: list[str]
    # The expression that gave the example, and what `parse` has in its place. With nothing, the statement goes.
    taking: ast.expr
    replacement: str
    # The statements that made the producer and the reader.
    removed: list[ast.stmt]
    known: dict[ast.AST, ValueKind]
    # Where the reader's key is stored, if that is a field or is used.
    key: ast.expr | None = None
    # The variables of the host that `replacement` reads.
    passed: tuple[ast.expr, ...] = ()
    successor: Successor | None = None
    # What the helper's successor is without.
    excused: set[ast.AST] = dataclasses.field(default_factory=set)
    # Outside the host.
    edits: list[Edit] = dataclasses.field(default_factory=list)


def find(module: Module, producer: ast.Call, namer: text.Namer) -> Head:
    settings = legacy.read(module, producer)
    if settings.kind == "slice_input_producer":
        return _at(module, producer, settings, None, [], namer)
    use, removed = _only_use(module, producer, "its queue")
    call = _receiver(module, use)
    if (helper := helpers.helper_of(module, call)) is None or not isinstance(call, ast.Call):
        return _taking(module, use, settings, removed, namer)
    called = Called(module, call, helper)
    name = next(name for name, value in called.by_name.items() if value is use)
    uses = flow.exposed(helper.body, name)[0]
    if len(uses) != 1:
        raise Refused(f"{helper.name} uses the queue {len(uses)} times")
    inner = _taking(module, uses[0], settings, [], namer)
    _require_straight(module, inner.statement, helper)
    if legacy.gathers(module, helper):
        return _given_the_files(module, called, inner, producer, name)
    head = _through(module, called, inner, namer)
    return dataclasses.replace(head, producer=settings, removed=removed)


def in_callers(module: Module, inner: Head, namer: text.Namer) -> Iterator[Head]:
    """The same head, as each caller of its function sees it."""
    helper = flow.scope_of(module, inner.statement)
    for call in module.names.nodes(ast.Call):
        if helpers.helper_of(module, call) is helper and isinstance(helper, ast.FunctionDef):
            _require_straight(module, inner.statement, helper)
            if inner.successor or inner.edits:
                raise Refused("it passes through more than one helper on its way to the batch call")
            called = Called(module, call, helper)
            at = module.names.statement(inner.producer.arguments["source"])
            producer = {name: called.outside(value, at) for name, value in inner.producer.arguments.items()}
            head = _through(module, called, inner, namer)
            yield dataclasses.replace(head, producer=legacy.InputCall(inner.producer.kind, producer))


def _receiver(module: Module, node: ast.AST) -> ast.AST:
    parent = module.names.parent[node]
    return module.names.parent[parent] if isinstance(parent, ast.keyword) else parent


def _only_use(module: Module, maker: ast.Call, description: str) -> tuple[ast.AST, list[ast.stmt]]:
    """The one place that uses an object, and the statement that named it, if any."""
    statement = module.names.statement(maker)
    if not flow.runs_once(module, maker):
        raise Refused(f"{description} is made under a condition or in a loop")
    if module.names.parent[maker] is not statement:
        return maker, []
    if not (name := flow.sole_target(statement)):
        raise Refused(f"{description} is kept or returned, so other code may use it")
    uses = flow.reached(module, statement, name)
    if len(uses) > 1:
        raise Refused(f"{description} is used in {len(uses)} places")
    if not uses or uses[0] not in module.names.parent:
        raise Refused(f"{description} is not used in this file")
    if statement not in flow.leading_to(module, module.names.statement(uses[0])):
        raise Refused(f"{description} is used in another function, in a loop or under a condition")
    return uses[0], [statement]


def _require_straight(module: Module, statement: ast.stmt, helper: ast.FunctionDef) -> None:
    around = module.names.ancestors(statement)
    returns = any(isinstance(node, ast.Return) for node in flow.inside(flow.leading_to(module, statement)))
    if returns or not all(isinstance(outer, ast.With) for outer in around[: around.index(helper)]):
        raise Refused(f"{helper.name} reads in a loop or under a condition")


def _taking(
    module: Module, queue: ast.AST, producer: legacy.InputCall, removed: list[ast.stmt], namer: text.Namer
) -> Head:
    call = _receiver(module, queue)
    if isinstance(call, ast.Attribute) and call.attr == "dequeue":
        call = module.names.parent[call]
        if isinstance(call, ast.Call):
            return _at(module, call, producer, None, removed, namer)
    if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Attribute) or call.func.attr != "read":
        taker = ast.unparse(call.func if isinstance(call, ast.Call) else call)[:60]
        raise Refused(f"its queue goes to `{taker}`, and not to a reader's `read` in this file")
    maker: ast.expr = call.func.value
    if isinstance(maker, ast.Name) and (named := flow.assignment(module, module.names.statement(call), maker.id)):
        maker = named.value
    if not isinstance(maker, ast.Call) or not legacy.kind_of(module, maker):
        raise Refused(f"its reader, `{ast.unparse(call.func.value)}`, is made somewhere else")
    reader = legacy.read(module, maker)
    return _at(module, call, producer, reader, removed + _only_use(module, maker, "its reader")[1], namer)


def _at(
    module: Module,
    taking: ast.Call,
    producer: legacy.InputCall,
    reader: legacy.InputCall | None,
    removed: list[ast.stmt],
    namer: text.Namer,
) -> Head:
    """The head whose example is the result of `taking`."""
    statement, parent = module.names.statement(taking), module.names.parent[taking]
    if not flow.runs_once(module, taking):
        raise Refused("it is read in a loop or under a condition")
    targets = parent.targets if isinstance(parent, ast.Assign) else []
    parts = targets[0].elts if len(targets) == 1 and isinstance(targets[0], ast.Tuple | ast.List) else []
    is_row = producer.kind == "slice_input_producer"
    kind = ValueKind.LIST if is_row else ValueKind.TENSOR

    def head(parameters: list[str], expression: ast.expr, replacement: str, key: ast.expr | None = None) -> Head:
        known: dict[ast.AST, ValueKind] = {expression: kind}
        known.update(dict.fromkeys(parts, ValueKind.TENSOR))
        return Head(statement, producer, reader, parameters, expression, replacement, removed, known, key)

    def fresh(wanted: str) -> str:
        return namer.fresh(wanted, flow.scope_of(module, taking), taking)

    if reader is None:
        names = [part.id for part in parts if isinstance(part, ast.Name)]
        if is_row and parts and len(set(names)) == len(parts):
            return head(names, taking, "")
        if name := flow.sole_target(parent):
            return head(["*" * is_row + name], taking, "")
        name = fresh("row" if is_row else "item")
        return head(["*" * is_row + name], taking, name)
    if isinstance(parent, ast.Subscript) and constant(parent.slice) in (1, -1):
        name = flow.sole_target(module.names.parent[parent])
        return head([name or fresh("record")], parent, "" if name else fresh("record"))
    if len(parts) != 2 or not isinstance(parts[1], ast.Name):
        raise Refused("the reader's result is not unpacked as `key, value`")
    key, value = parts
    if isinstance(key, ast.Attribute):
        return head([parts[1].id], taking, "", key)
    if not isinstance(key, ast.Name) or flow.reached(module, statement, key.id):
        if reader.kind != "WholeFileReader" or not isinstance(key, ast.Name):
            raise Refused(f"it uses the reader's key, `{ast.unparse(key)}`, which a loader does not have")
        return head([key.id, ast.unparse(value)], taking, "", key)
    return head([ast.unparse(value)], taking, "")


def _through(module: Module, called: Called, inner: Head, namer: text.Namer) -> Head:
    """A head in a helper, as the helper's caller sees it."""
    helper, call, reader = called.helper, called.call, inner.reader
    if not flow.runs_once(module, call):
        raise Refused(f"{helper.name} is called in a loop or under a condition")
    if not all(map(module.source.is_alone, (helper.body[0], inner.statement, *inner.removed))):
        raise Refused(f"{helper.name} has several statements on a line")
    if reader:
        making = module.names.statement(next(iter(reader.arguments.values()), inner.taking))
        reader = legacy.InputCall(
            reader.kind, {key: called.outside(value, making) for key, value in reader.arguments.items()}
        )
    names = [name.lstrip("*") for name in inner.parameters]
    earlier = flow.leading_to(module, inner.statement)
    if set(names) & {*flow.binds(*earlier), *(parameter.arg for parameter in helper.args.args)}:
        raise Refused(f"{helper.name} uses `{names[-1]}` for two things")
    removed = inner.removed + [inner.statement] * (not inner.replacement)
    edits = [module.source.replace(inner.taking, inner.replacement)] if inner.replacement else []
    gone = flow.inside([*removed, inner.taking])
    stem = re.sub(r"^(_*)(?:(?:read|load|get)(?:_|$)(?:and_(?:decode|parse)_?|and_)?)?", r"\1parse_", helper.name)
    name = namer.fresh(stem + "example" * stem.endswith("parse_"), module.source.tree, helper)
    successor = called.successor(name, names, edits, gone, removed)
    Purity(gone).require(module, helper)
    scope = flow.scope_of(module, call)
    own = [namer.fresh(name, scope, call) for name in (names if names[1:] or not reader else ["record"])]
    parameters = [name if "*" not in old else f"*{name}" for name, old in zip(own, inner.parameters, strict=True)]
    statement, replacement = module.names.statement(call), successor.called_with(", ".join(own))
    head = Head(statement, inner.producer, reader, parameters, call, replacement, [], inner.known, inner.key)
    return dataclasses.replace(head, passed=successor.arguments, successor=successor, excused=gone)


def _given_the_files(module: Module, called: Called, inner: Head, producer: ast.Call, name: str) -> Head:
    """A helper that reads and batches becomes the host, and gets the files where it got their queue."""
    helper, arguments = called.helper, dict(inner.producer.arguments)
    files = arguments.pop("source")
    if helpers.references(module, helper) != [called.call.func]:
        raise Refused(f"{helper.name} takes a queue, and has other callers")
    if any(constant(value) is ... for value in arguments.values()):
        raise Refused(f"the producer's options cannot be computed inside {helper.name}")
    making, used = (module.names.statement(node) for node in (producer, called.call))
    between = [step for step in flow.leading_to(module, used) if step.lineno > making.lineno]
    if any(flow.reads(files) & may_change(module, step) for step in between) or legacy.kind_of(module, files):
        raise Refused(f"its list of files may change before {helper.name} is called")
    require_python(module, files, making.lineno)
    if legacy.is_one_file(files):
        arguments["shuffle"] = ast.Constant(False)
    settings = legacy.InputCall(inner.producer.kind, {**arguments, "source": ast.Name(name, ast.Load())})
    edit = module.source.replace(producer, module.source.text_of(files))
    return dataclasses.replace(inner, producer=settings, edits=[edit])
