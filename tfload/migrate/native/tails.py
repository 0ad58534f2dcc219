"""Read a batch call, an if/else between two, or a helper that holds either."""

import ast
import dataclasses
from collections.abc import Sequence

from tfload.migrate.analysis.module import Module
from tfload.migrate.native import flow, helpers, legacy, purity, text
from tfload.migrate.native.flow import Refused
from tfload.migrate.native.helpers import Called, Successor
from tfload.migrate.text.source import Edit


@dataclasses.dataclass
class Tail:
    # All that it replaces.
    statements: list[ast.stmt]
    # The statement that stays in their place, and the call in it that gave the batch.
    kept: ast.stmt
    call: ast.Call
    # The batch call's, and `shuffle`.
    arguments: legacy.Arguments
    successor: Successor | None = None


def gathers(module: Module, node: ast.AST, depth: int = 3) -> bool:
    """Whether it collects examples, itself or in a function of the project."""
    calls = flow.calls_in(node) if depth else []
    called = (definition for call in calls for definition in purity.definitions(module, call.func))
    return bool(legacy.gathers(module, node)) or any(gathers(*definition, depth - 1) for definition in called)


def read(module: Module, statements: Sequence[ast.stmt], namer: text.Namer) -> Tail:
    """The tail that starts with the first of the statements."""
    first = statements[0]
    if legacy.gathers(module, first):
        return _direct(module, statements)
    callees = {call: helper for call in flow.calls_in(first) if (helper := helpers.helper_of(module, call))}
    batching = [(call, helper) for call, helper in callees.items() if gathers(module, helper)]
    if len(batching) != 1 or not flow.runs_once(module, batching[0][0]):
        raise Refused("its batch call is in another file, in a loop or under a condition")
    call, helper = batching[0]
    start = next((number for number, part in enumerate(helper.body) if legacy.gathers(module, part)), None)
    if start is None:
        raise Refused(f"its batch call is further away than {helper.name}")
    called, inner = Called(module, call, helper), _direct(module, helper.body[start:])
    after = helper.body[start + len(inner.statements) :]
    before = [part for part in helper.body[:start] if not _is_docstring(part)]
    if not all(flow.sole_target(part) and _is_arithmetic(module, part) for part in before):
        raise Refused(f"{helper.name} does more than batch the examples")
    if any(gathers(module, part) for part in after) or not all(map(module.source.is_alone, helper.body)):
        raise Refused(f"{helper.name} has another batch call, or several statements on a line")
    arguments = {name: called.outside(value, helper.body[start]) for name, value in inner.arguments.items()}
    if _only_returns(inner, after):
        return Tail([first], first, call, arguments, Successor(helper, call))
    name = namer.fresh("batch", helper, helper)
    edit = Edit(*span(module, inner), rewritten(module, inner, name))
    gone = flow.inside(inner.statements) - (flow.inside([inner.kept]) - flow.inside([inner.call]))
    successor = called.successor(namer.fresh("finish_batch", module.source.tree, helper), [name], [edit], gone, ())
    return Tail([first], first, call, arguments, successor)


def span(module: Module, tail: Tail) -> tuple[int, int]:
    return text.lines_of(module.source, tail.statements[0])[0], text.lines_of(module.source, tail.statements[-1])[1]


def rewritten(module: Module, tail: Tail, batch: str) -> str:
    """The lines that replace the tail, given an expression for the batch."""
    source, margin = module.source, module.source.indent(tail.statements[0])
    batch = tail.successor.called_with(batch) if tail.successor else batch
    code = source.edited([source.replace(tail.call, batch)], source.span(tail.kept))
    lines = [comment for comment in text.comments(source, span(module, tail)) if comment not in code] + [code]
    return "".join(margin + line + source.newline for line in lines)


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _is_arithmetic(module: Module, node: ast.AST) -> bool:
    return all(purity.is_harmless(module, call) for call in flow.calls_in(node))


def _only_returns(tail: Tail, after: list[ast.stmt]) -> bool:
    """Whether the helper's result is that of its batch call."""
    if isinstance(tail.kept, ast.Return):
        return tail.kept.value is tail.call
    name = flow.sole_target(tail.kept) if getattr(tail.kept, "value", None) is tail.call else ""
    return bool(name) and [ast.unparse(statement) for statement in after] == [f"return {name}"]


def _direct(module: Module, statements: Sequence[ast.stmt]) -> Tail:
    first = statements[0]
    if isinstance(first, ast.If):
        return _either(module, first, statements[1:])
    call, *further = legacy.gathers(module, first)
    if further or not flow.runs_once(module, call):
        raise Refused("its batch call is one of several, in a loop, or in a block of its own")
    batching = legacy.read(module, call)
    return Tail([first], first, call, {**batching.arguments, "shuffle": ast.Constant(batching.kind == "shuffle_batch")})


def _either(module: Module, choice: ast.If, following: Sequence[ast.stmt]) -> Tail:
    falls_through = not choice.orelse and isinstance(choice.body[-1], ast.Return)
    blocks = choice.body, list(following) if falls_through else choice.orelse
    first_branch, second_branch = (_branch(module, block) for block in blocks)
    forms = {ast.dump(tail.kept).replace(ast.dump(tail.call), "") for tail in (first_branch, second_branch)}
    if len(forms) > 1 or ast.dump(first_branch.arguments["tensors"]) != ast.dump(second_branch.arguments["tensors"]):
        raise Refused("the branches of its `if` batch different things")
    if not _is_arithmetic(module, choice.test):
        raise Refused(f"the source does not show what `{ast.unparse(choice.test)}` does")
    arguments = {}
    for name in first_branch.arguments | second_branch.arguments:
        yes, no = (tail.arguments.get(name, ast.Constant(False)) for tail in (first_branch, second_branch))
        arguments[name] = yes if ast.dump(yes) == ast.dump(no) else ast.IfExp(choice.test, yes, no)
    return Tail([choice, *(blocks[1] if falls_through else ())], first_branch.kept, first_branch.call, arguments)


def _branch(module: Module, block: list[ast.stmt]) -> Tail:
    """It may work out the sizes of its queue first."""
    start = next((number for number, statement in enumerate(block) if legacy.gathers(module, statement)), None)
    tail = None if start is None else _direct(module, block[start:])
    if tail and start is not None and len(tail.statements) == len(block) - start:
        kept = flow.inside([tail.kept, *tail.arguments.values()]) - flow.inside([tail.call])
        gone = flow.inside(tail.statements) - kept - flow.inside(list(tail.arguments.values()))
        if len(helpers.spare(module, block[:start], gone)) == start:
            return tail
    raise Refused("a branch of its `if` does something other than batch")


def other_branches(tail: Tail | None) -> set[ast.AST]:
    """Each mention of the tensors in an if/else, since all are the same."""
    if tail is None or tail.kept in tail.statements:
        return set()
    wanted = ast.dump(tail.arguments["tensors"])
    calls = flow.calls_in(*tail.statements)
    arguments = (value for call in calls for value in (*call.args[:1], *(keyword.value for keyword in call.keywords)))
    return flow.inside([value for value in arguments if ast.dump(value) == wanted])
