"""Find a producer's tail, and part the statements up to it into those of `parse` and those that stay."""

import ast

from tfload.migrate.analysis import links
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Function
from tfload.migrate.native import flow, heads, legacy, purity, tails, text
from tfload.migrate.native.flow import Refused
from tfload.migrate.native.heads import Head
from tfload.migrate.native.kinds import Kinds, ValueKind
from tfload.migrate.native.pipeline import QueuePipeline
from tfload.migrate.native.proof import prove
from tfload.migrate.native.tails import Tail


def of_producer(module: Module, producer: ast.Call, namer: text.Namer) -> list[QueuePipeline]:
    """Find a producer's pipelines. There are several if several callers of its function batch the result."""
    head = heads.find(module, producer, namer)
    if pipeline := _batched(module, head, namer):
        return [pipeline]
    if not _reaches_another_batch(module, head):
        return [_unbatched(module, head)]
    callers = [_batched(module, caller, namer) for caller in heads.in_callers(module, head, namer)]
    if not any(callers):
        raise Refused("its examples may go to a batch call or a queue that cannot be followed from here")
    return [pipeline for pipeline in callers if pipeline]


def _from_head(module: Module, head: Head) -> list[ast.stmt]:
    block = flow.block_of(module, head.statement)
    return block[block.index(head.statement) :]


def _dependent(module: Module, head: Head, statements: list[ast.stmt]) -> list[ast.stmt]:
    """Those that work on the example, the head first."""
    names, dependents = flow.writes(module, head.statement), [head.statement]
    for statement in statements:
        if statement is not head.statement and names & (flow.reads(statement) | flow.binds(statement)):
            dependents.append(statement)
            names |= flow.writes(module, statement)
    return dependents


def _batched(module: Module, head: Head, namer: text.Namer) -> QueuePipeline | None:
    statements = _from_head(module, head)
    ending = next(
        (statement for statement in _dependent(module, head, statements) if tails.gathers(module, statement)), None
    )
    if ending is None:
        return None
    region = statements[: statements.index(ending)]
    tail = tails.read(module, statements[len(region) :], namer)
    tensors = tail.arguments["tensors"]
    if not region and (head.taking not in flow.inside([tensors]) or tensors not in module.names.parent):
        raise Refused("one statement both reads and batches it")
    pipeline = QueuePipeline(head, tail, region, _moving(module, head, region, [tensors], tail) if region else [])
    prove(module, pipeline, [tensors])
    kinds = Kinds(module, [head.statement, *pipeline.moved], head.known)
    if any(ValueKind.TUPLE in kinds.of(tensor) for tensor in getattr(tensors, "elts", getattr(tensors, "values", []))):
        raise Refused("it batches a tuple as one tensor")
    return pipeline


def _reaches_another_batch(module: Module, head: Head) -> bool:
    scope = flow.scope_of(module, head.statement)
    simple = (ast.Assign, ast.AugAssign, ast.Return, ast.Expr)
    later = [node for node in ast.walk(scope) if isinstance(node, simple) and node.lineno >= head.statement.lineno]
    users = _dependent(module, head, sorted(later, key=module.source.span))
    if any(tails.gathers(module, user) for user in users):
        return True
    leaves = any(isinstance(user, ast.Return) or "self" in flow.changes(module, user) for user in users)
    if not leaves and not isinstance(scope, ast.Module):
        return False
    importers = links.reach([module], lambda member: member.importers)
    if leaves:
        importers.add(module)
    # A batch call beside a producer of its own is taken to batch that one's examples.
    return any(
        not _has_own_producer(member, call) or _calls(member, call, scope)
        for member in importers
        for call in legacy.gathers(member, member.source.tree)
    )


def _has_own_producer(module: Module, call: ast.Call) -> bool:
    scope = flow.scope_of(module, call)
    producers = (node for node in ast.walk(scope) if legacy.kind_of(module, node).endswith("_producer"))
    return any(flow.scope_of(module, node) is scope for node in producers)


def _calls(module: Module, call: ast.Call, function: ast.AST) -> bool:
    mentioned = (getattr(node, "id", getattr(node, "attr", "")) for node in ast.walk(flow.scope_of(module, call)))
    return isinstance(function, Function) and function.name in mentioned


def _unbatched(module: Module, head: Head) -> QueuePipeline:
    """Any first part of the per-example code can move, so the longest that is safe does."""
    statements, reason = _from_head(module, head), Refused("its examples are not used")
    if not isinstance(head.statement, ast.Assign):
        raise Refused("its example is not given a name")
    if any(map(_skips_failures, (module, *module.importers))):
        raise Refused("the program goes on after a run that fails, and a loader would not")
    stop = next(
        (n for n, statement in enumerate(statements) if n and not purity.is_pure(module, statement)), len(statements)
    )
    for last in reversed(_dependent(module, head, statements[:stop])):
        region = statements[: statements.index(last) + 1]
        pipeline = QueuePipeline(head, None, region, _moving(module, head, region, [], None))
        try:
            pipeline.outputs = _outputs(module, pipeline)
            prove(module, pipeline, [])
            return pipeline
        except Refused as refusal:
            reason = refusal
    raise reason


def _skips_failures(module: Module) -> bool:
    for guarded in module.names.nodes(ast.Try):
        caught = [ast.unparse(handler.type) if handler.type else "" for handler in guarded.handlers]
        runs = any(getattr(node, "attr", "") in ("run", "eval") for node in flow.inside(guarded.body))
        # A function that guards one run may be called in a loop.
        is_repeated = any(isinstance(node, ast.For | ast.While) for node in module.names.ancestors(guarded))
        is_repeated |= not any(isinstance(node, ast.For | ast.While) for node in flow.inside(guarded.body))
        if runs and is_repeated and not all(name.endswith(("OutOfRangeError", "KeyboardInterrupt")) for name in caught):
            return True
    return False


def _outputs(module: Module, pipeline: QueuePipeline) -> list[str]:
    moved, head = pipeline.moved, pipeline.head
    own = flow.inside(moved)
    names = dict.fromkeys(name for statement in moved for name in sorted(flow.binds(statement)))
    outputs = [name for name in names if not own.issuperset(flow.reached(module, pipeline.last, name))]
    if not outputs:
        raise Refused("its examples are not used")
    kinds = Kinds(module, moved, head.known)
    for name in outputs:
        if kinds.of_variable(name) not in ({ValueKind.TENSOR}, {ValueKind.FEATURES}):
            raise Refused(f"`{name}` is used later, and may not be a tensor")
        final = max(number for number, statement in enumerate(moved) if name in flow.binds(statement))
        # A program may feed it, and expect the others to follow.
        later = [statement for statement in moved[final + 1 :] if not isinstance(statement, ast.Expr)]
        if len(outputs) > 1 and name in flow.reads(*later):
            raise Refused(f"`{name}` is used later, and so is what is made from it")
    return outputs


def _moving(
    module: Module, head: Head, region: list[ast.stmt], results: list[ast.expr], tail: Tail | None
) -> list[ast.stmt]:
    """The statements that work on the example, and those that serve them alone."""
    moved = _dependent(module, head, region)
    for statement in reversed(region):
        own = flow.inside([*moved, *results, statement]) | tails.other_branches(tail)
        uses = [use for name in flow.writes(module, statement) for use in flow.reached(module, statement, name)]
        serves = set(uses) - flow.inside([statement])
        if statement not in moved and serves and own.issuperset(uses) and purity.is_pure(module, statement):
            moved.append(statement)
    return sorted(moved, key=region.index)
