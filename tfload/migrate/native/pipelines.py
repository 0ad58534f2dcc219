"""Part the statements between a head and a tail into those of `parse` and those that stay, and prove the move safe."""

import ast
import dataclasses

from tfload.migrate import links
from tfload.migrate.module import Module
from tfload.migrate.names import Function
from tfload.migrate.native import flow, heads, helpers, legacy, origins, purity, tails, text
from tfload.migrate.native.flow import Refused
from tfload.migrate.native.heads import Head
from tfload.migrate.native.kinds import Kind, Kinds
from tfload.migrate.native.tails import Tail


@dataclasses.dataclass
class Pipeline:
    head: Head
    tail: Tail | None
    # From the head to the last statement before the loader call.
    region: list[ast.stmt]
    moved: list[ast.stmt]
    # With no tail, the variables that the rest of the program reads.
    outputs: list[str] = dataclasses.field(default_factory=list)
    # Statements that served only the queues.
    spare: list[ast.stmt] = dataclasses.field(default_factory=list)
    # A match_filenames_once that gives the files.
    matching: ast.Call | None = None
    # For slices that go straight to the batch call, the column that each of its tensors is.
    columns: list[ast.expr] = dataclasses.field(default_factory=list)

    @property
    def last(self) -> ast.stmt:
        return self.tail.statements[0] if self.tail else self.region[-1]

    @property
    def settings(self) -> list[ast.expr]:
        """The expressions that go into the loader call."""
        batching = {key: value for key, value in (self.tail.arguments if self.tail else {}).items() if key != "tensors"}
        reading = self.head.reader.arguments if self.head.reader else {}
        return [*self.head.producer.arguments.values(), *reading.values(), *batching.values()]


def of_producer(module: Module, producer: ast.Call, namer: text.Namer) -> list[Pipeline]:
    """Several, if its function has several callers that batch the result."""
    head = heads.find(module, producer, namer)
    if found := _batched(module, head, namer):
        return [found]
    if not _reaches_another_batch(module, head):
        return [_unbatched(module, head)]
    callers = [_batched(module, one, namer) for one in heads.in_callers(module, head, namer)]
    if not any(callers):
        raise Refused("its examples may go to a batch call or a queue that cannot be followed from here")
    return [one for one in callers if one]


def _from_head(module: Module, head: Head) -> list[ast.stmt]:
    block = flow.block_of(module, head.statement)
    return block[block.index(head.statement) :]


def _dependent(module: Module, head: Head, statements: list[ast.stmt]) -> list[ast.stmt]:
    """Those that work on the example, the head first."""
    names, found = flow.writes(module, head.statement), [head.statement]
    for statement in statements:
        if statement is not head.statement and names & (flow.reads(statement) | flow.binds(statement)):
            found.append(statement)
            names |= flow.writes(module, statement)
    return found


def _batched(module: Module, head: Head, namer: text.Namer) -> Pipeline | None:
    statements = _from_head(module, head)
    ending = next((one for one in _dependent(module, head, statements) if tails.gathers(module, one)), None)
    if ending is None:
        return None
    region = statements[: statements.index(ending)]
    tail = tails.read(module, statements[len(region) :], namer)
    tensors = tail.arguments["tensors"]
    if not region and (head.taking not in flow.inside([tensors]) or tensors not in module.names.parent):
        raise Refused("one statement both reads and batches it")
    pipeline = Pipeline(head, tail, region, _moving(module, head, region, [tensors], tail) if region else [])
    _prove(module, pipeline, [tensors])
    kinds = Kinds(module, [head.statement, *pipeline.moved], head.known)
    if any(Kind.TUPLE in kinds.of(one) for one in getattr(tensors, "elts", getattr(tensors, "values", []))):
        raise Refused("it batches a tuple as one tensor")
    return pipeline


def _reaches_another_batch(module: Module, head: Head) -> bool:
    scope = flow.scope_of(module, head.statement)
    simple = (ast.Assign, ast.AugAssign, ast.Return, ast.Expr)
    later = [one for one in ast.walk(scope) if isinstance(one, simple) and one.lineno >= head.statement.lineno]
    users = _dependent(module, head, sorted(later, key=module.source.span))
    if any(tails.gathers(module, one) for one in users):
        return True
    leaves = any(isinstance(one, ast.Return) or "self" in flow.changes(module, one) for one in users)
    others = [module] * leaves + list(links.reach([module], lambda one: one.importers))
    others = others if leaves or isinstance(scope, ast.Module) else []
    # A batch call beside a producer of its own is taken to batch that one's examples.
    return any(
        not _has_own_producer(one, call) or _calls(one, call, scope)
        for one in others
        for call in legacy.gathers(one, one.source.tree)
    )


def _has_own_producer(module: Module, call: ast.Call) -> bool:
    scope = flow.scope_of(module, call)
    made = (one for one in ast.walk(scope) if legacy.kind_of(module, one).endswith("_producer"))
    return any(flow.scope_of(module, one) is scope for one in made)


def _calls(module: Module, call: ast.Call, function: ast.AST) -> bool:
    mentioned = (getattr(one, "id", getattr(one, "attr", "")) for one in ast.walk(flow.scope_of(module, call)))
    return isinstance(function, Function) and function.name in mentioned


def _unbatched(module: Module, head: Head) -> Pipeline:
    """Any first part of the per-example code can move, so the longest that is safe does."""
    statements, reason = _from_head(module, head), Refused("its examples are not used")
    if not isinstance(head.statement, ast.Assign):
        raise Refused("its example is not given a name")
    stop = next((n for n, one in enumerate(statements) if n and not purity.is_pure(module, one)), len(statements))
    for last in reversed(_dependent(module, head, statements[:stop])):
        region = statements[: statements.index(last) + 1]
        pipeline = Pipeline(head, None, region, _moving(module, head, region, [], None))
        try:
            pipeline.outputs = _outputs(module, pipeline)
            _prove(module, pipeline, [])
            return pipeline
        except Refused as refusal:
            reason = refusal
    raise reason


def _outputs(module: Module, pipeline: Pipeline) -> list[str]:
    moved, head = pipeline.moved, pipeline.head
    own = flow.inside(moved)
    names = dict.fromkeys(name for statement in moved for name in sorted(flow.binds(statement)))
    found = [name for name in names if not own.issuperset(flow.reached(module, pipeline.last, name))]
    if not found:
        raise Refused("its examples are not used")
    kinds = Kinds(module, moved, head.known)
    for name in found:
        if kinds.of_variable(name) not in ({Kind.TENSOR}, {Kind.FEATURES}):
            raise Refused(f"`{name}` is used later, and may not be a tensor")
        final = max(number for number, one in enumerate(moved) if name in flow.binds(one))
        # A program may feed it, and expect the others to follow.
        if found[1:] and name in flow.reads(*(one for one in moved[final + 1 :] if not isinstance(one, ast.Expr))):
            raise Refused(f"`{name}` is used later, and so is what is made from it")
    return found


def _moving(
    module: Module, head: Head, region: list[ast.stmt], results: list[ast.expr], tail: Tail | None
) -> list[ast.stmt]:
    """The statements that work on the example, and those that serve them alone."""
    moved = _dependent(module, head, region)
    for statement in reversed(region):
        own = flow.inside([*moved, *results, statement]) | _other_branches(tail)
        uses = [use for name in flow.writes(module, statement) for use in flow.reached(module, statement, name)]
        serves = set(uses) - flow.inside([statement])
        if statement not in moved and serves and own.issuperset(uses) and purity.is_pure(module, statement):
            moved.append(statement)
    return sorted(moved, key=region.index)


def _other_branches(tail: Tail | None) -> set[ast.AST]:
    """Each mention of the tensors in an if/else, since all are the same."""
    if tail is None:
        return set()
    wanted = ast.dump(tail.arguments["tensors"])
    calls = [
        one for one in flow.inside(tail.statements) if isinstance(one, ast.Call) and tail.kept not in tail.statements
    ]
    given = (value for call in calls for value in (*call.args[:1], *(one.value for one in call.keywords)))
    return flow.inside([value for value in given if ast.dump(value) == wanted])


def _prove(module: Module, pipeline: Pipeline, results: list[ast.expr]) -> None:
    head, tail, moved = pipeline.head, pipeline.tail, pipeline.moved
    _require_movable(module, pipeline)
    checker = purity.Purity({head.taking})
    for node in (*moved, *results, *head.passed):
        checker.require(module, node)
    if head.successor:
        checker.seen.append((module, head.successor.helper))
    field = head.key.attr if isinstance(head.key, ast.Attribute) else None
    for node in flow.inside([node for _, node in checker.seen]) if field else ():
        if isinstance(node, ast.Attribute) and node.attr == field and isinstance(node.ctx, ast.Load):
            raise Refused(f"it uses the reader's key, `{ast.unparse(node)}`, which a loader does not have")

    # What the loader call and the statement after it still mention.
    kept = flow.inside(pipeline.settings)
    if tail:
        kept |= flow.inside([tail.kept]) - flow.inside([tail.call])
        kept |= flow.inside(tail.successor.arguments if tail.successor else ())
    gone = flow.inside([*head.removed, head.taking, *(tail.statements if tail else ())])
    gone -= kept | flow.inside([*results, *head.passed])
    own = (flow.inside([*moved, *results]) | _other_branches(tail) | gone) - kept
    bound = flow.binds(*moved)
    for statement in moved:
        for name in flow.writes(module, statement) - set(pipeline.outputs):
            if name not in bound:
                raise Refused(f"its per-example code changes `{name}`, which outlives the example")
            if not own.issuperset(flow.reached(module, statement, name)):
                raise Refused(f"`{name}` is per-example, and is also used outside the batch")
    _require_same_values(module, pipeline, results, gone - flow.inside([head.taking]) | _taken(head))
    _require_a_loader(module, pipeline, checker)
    earlier = [one for one in flow.leading_to(module, pipeline.last) if one not in moved]
    start = min(one.lineno for one in (*head.removed, head.statement))
    pipeline.spare = helpers.spare(module, [one for one in earlier if one.lineno > start], gone - flow.inside(moved))


def _taken(head: Head) -> set[ast.AST]:
    return flow.inside([head.taking]) - flow.inside(head.passed)


def _require_movable(module: Module, pipeline: Pipeline) -> None:
    head, tail, source = pipeline.head, pipeline.tail, module.source
    statements = [*head.removed, *pipeline.region, *(tail.statements if tail else ())]
    if not all(map(source.is_alone, statements)):
        raise Refused("it has several statements on a line")
    if "__tfload_cell__" in source.text[min(map(source.span, statements))[0] : max(map(source.span, statements))[1]]:
        raise Refused("it is spread over several cells")
    if isinstance(flow.scope_of(module, head.statement), ast.ClassDef):
        raise Refused("it is in the body of a class")
    for outer in module.names.ancestors(head.statement):
        for item in outer.items if isinstance(outer, ast.With) else ():
            if "control_dependencies" in ast.unparse(item):
                raise Refused("it is under tf.control_dependencies")
    for statement in pipeline.moved:
        for node in ast.walk(statement):
            if isinstance(node, ast.Return | ast.Break | ast.Continue):
                owners = Function if isinstance(node, ast.Return) else ast.For | ast.While
                if not any(isinstance(one, owners) and node in ast.walk(one) for one in ast.walk(statement)):
                    raise Refused(f"line {node.lineno} leaves the per-example code early")


def _require_same_values(module: Module, pipeline: Pipeline, results: list[ast.expr], gone: set[ast.AST]) -> None:
    """What `parse` and the loader call take from around them is what the old code saw there, and stays that."""
    head, moved, line = pipeline.head, pipeline.moved, pipeline.last.lineno
    body = [*moved, *map(ast.Expr, results)]
    free = [one for name in flow.reads(*body) for one in flow.exposed(body, name)[0] if one not in gone]
    for name in free:
        if name.id in flow.binds(*moved):
            raise Refused(f"`{name.id}` has one value from before the example is read, and another after")
        origins.require_steady(module, name, line, moved)
    for field in {module.names.parent[name] for name in free if name.id == "self"}:
        origins.require_steady(module, field, line, moved) if isinstance(field, ast.expr) else None
    start = min(one.lineno for one in (*head.removed, head.statement))
    settings = [name for value in pipeline.settings for name in flow.loads(value)]
    for statement in flow.leading_to(module, pipeline.last):
        if statement.lineno > start and statement not in (*moved, *head.removed):
            changed = purity.may_change(module, statement)
            # A name from a helper was read when that was called.
            early = (
                one for one in (*free, *settings) if not statement.lineno <= getattr(one, "lineno", 0) <= _end(pipeline)
            )
            if names := changed & {one.id for one in early}:
                raise Refused(f"line {statement.lineno} may change `{min(names)}` while the pipeline is being built")


def _end(pipeline: Pipeline) -> int:
    return (pipeline.tail.statements if pipeline.tail else pipeline.region)[-1].end_lineno or 0


def _require_a_loader(module: Module, pipeline: Pipeline, checker: purity.Purity) -> None:
    head, line = pipeline.head, pipeline.last.lineno
    source = head.producer.arguments["source"]
    made = source
    if isinstance(source, ast.Name) and source in module.names.parent:
        named = flow.assignment(module, flow.statement_of(module, source), source.id)
        made = named.value if named and flow.reached(module, named, source.id) == [source] else source
    if legacy.kind_of(module, made) == "match_filenames_once" and isinstance(made, ast.Call):
        pipeline.matching = made
        if len(made.args) != 1 or made not in module.names.parent:
            raise Refused("the pattern of match_filenames_once is not its first argument")
        origins.require_python(module, made.args[0], line)
    for value in pipeline.settings:
        if value is source and not head.reader and not pipeline.matching:
            origins.require_steady(module, value, line, pipeline.moved)
        elif value is not source or not pipeline.matching:
            origins.require_python(module, value, line, pipeline.moved)
    if head.reader and not isinstance(head.reader.arguments.get("encoding", ast.Constant("")), ast.Constant):
        raise Refused("its reader's encoding is not written out")
    calls = ((home, one) for home, node in checker.seen for one in ast.walk(node) if isinstance(one, ast.Call))
    if pipeline.tail and not head.reader and not any("read_file" in home.tf_name(one.func) for home, one in calls):
        pipeline.columns = _columns(pipeline.head, pipeline.tail) if pipeline.moved == [head.statement] else []
        if not pipeline.columns:
            raise Refused("it works on data in memory, where the drop-ins are faster than plain tf.data")


def _columns(head: Head, tail: Tail) -> list[ast.expr]:
    source, tensors = head.producer.arguments["source"], tail.arguments["tensors"]
    given = source.elts if isinstance(source, ast.List | ast.Tuple) and not head.replacement else []
    if head.producer.kind != "slice_input_producer" or any(isinstance(one, ast.Starred) for one in given):
        return []
    row = head.parameters[0].lstrip("*")
    names = head.parameters if row == head.parameters[0] else [f"{row}[{number}]" for number in range(len(given))]
    wanted = list(map(ast.unparse, tensors.elts)) if isinstance(tensors, ast.List | ast.Tuple) else []
    is_all = wanted == names or (ast.unparse(tensors) == row and row != head.parameters[0])
    return given if is_all and len(names) == len(given) else []
