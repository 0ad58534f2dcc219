"""Prove that moving a pipeline's statements into `parse` changes nothing, or refuse it."""

import ast
import re

from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Function
from tfload.migrate.native import flow, helpers, legacy, origins, purity, tails
from tfload.migrate.native.flow import Refused
from tfload.migrate.native.heads import Head
from tfload.migrate.native.pipeline import QueuePipeline
from tfload.migrate.native.tails import Tail
from tfload.migrate.text.lists import constant


def prove(module: Module, pipeline: QueuePipeline, results: list[ast.expr]) -> None:
    head, tail, moved = pipeline.head, pipeline.tail, pipeline.moved
    _require_movable(module, pipeline)
    checker = purity.Purity({head.taking})
    for node in (*moved, *results, *head.passed):
        checker.require(module, node)
    if head.successor:
        checker.seen.append((module, head.successor.helper))
    field = head.key.attr if isinstance(head.key, ast.Attribute) else None
    if field:
        for node in flow.inside([node for _, node in checker.seen]):
            if isinstance(node, ast.Attribute) and node.attr == field and isinstance(node.ctx, ast.Load):
                raise Refused(f"it uses the reader's key, `{ast.unparse(node)}`, which a loader does not have")

    # What the loader call and the statement after it still mention.
    kept = flow.inside(pipeline.settings)
    if tail:
        kept |= flow.inside([tail.kept]) - flow.inside([tail.call])
        kept |= flow.inside(tail.successor.arguments if tail.successor else ())
    gone = flow.inside([*head.removed, head.taking, *pipeline.tail_statements])
    gone -= kept | flow.inside([*results, *head.passed])
    own = (flow.inside([*moved, *results]) | tails.other_branches(tail) | gone) - kept
    bound = flow.binds(*moved)
    for statement in moved:
        for name in flow.writes(module, statement) - set(pipeline.outputs):
            if name not in bound:
                raise Refused(f"its per-example code changes `{name}`, which outlives the example")
            if not own.issuperset(flow.reached(module, statement, name)):
                raise Refused(f"`{name}` is per-example, and is also used outside the batch")
    _require_same_values(module, pipeline, results, gone - flow.inside([head.taking]) | _taken(head), checker)
    _require_a_loader(module, pipeline, checker)
    _require_no_lookup(module, pipeline)
    earlier = [step for step in flow.leading_to(module, pipeline.last) if step not in moved]
    between = [step for step in earlier if step.lineno > pipeline.first_line]
    pipeline.spare = helpers.spare(module, between, gone - flow.inside(moved))


def _taken(head: Head) -> set[ast.AST]:
    return flow.inside([head.taking]) - flow.inside(head.passed)


def _require_movable(module: Module, pipeline: QueuePipeline) -> None:
    head, source = pipeline.head, module.source
    statements = [*head.removed, *pipeline.region, *pipeline.tail_statements]
    if not all(map(source.is_alone, statements)):
        raise Refused("it has several statements on a line")
    if "__tfload_cell__" in source.text[min(map(source.span, statements))[0] : max(map(source.span, statements))[1]]:
        raise Refused("it is spread over several cells")
    if isinstance(flow.scope_of(module, head.statement), ast.ClassDef):
        raise Refused("it is in the body of a class")
    for outer in module.names.ancestors(head.statement):
        if isinstance(outer, ast.With):
            for item in outer.items:
                if "control_dependencies" in ast.unparse(item):
                    raise Refused("it is under tf.control_dependencies")
    for statement in pipeline.moved:
        for node in ast.walk(statement):
            if isinstance(node, ast.Return | ast.Break | ast.Continue):
                owners = Function if isinstance(node, ast.Return) else ast.For | ast.While
                if not any(isinstance(outer, owners) and node in ast.walk(outer) for outer in ast.walk(statement)):
                    raise Refused(f"{flow.quoted(node)} leaves the per-example code early")


def _require_same_values(
    module: Module, pipeline: QueuePipeline, results: list[ast.expr], gone: set[ast.AST], checker: purity.Purity
) -> None:
    """What `parse` and the loader call take from around them is what the old code saw there, and stays that."""
    head, moved, line = pipeline.head, pipeline.moved, pipeline.last.lineno
    body = [*moved, *map(ast.Expr, results)]
    free = [part for name in flow.reads(*body) for part in flow.exposed(body, name)[0] if part not in gone]
    for name in free:
        if name.id in flow.binds(*moved):
            raise Refused(f"`{name.id}` has one value from before the example is read, and another after")
        origins.require_steady(module, name, line, moved)
    for field in {module.names.parent[name] for name in free if name.id == "self"}:
        if isinstance(field, ast.expr):
            origins.require_steady(module, field, line, moved)
    used = [*free, *(name for value in pipeline.settings for name in flow.loads(value))]
    used = [name for name in used if not module.target(module.names.parent.get(name, name)) and not module.target(name)]
    functions = [part for home, part in checker.seen if home is module and isinstance(part, Function)]
    for statement in flow.leading_to(module, pipeline.last):
        if statement.lineno > pipeline.first_line and statement not in (*moved, *head.removed):
            # A name from a helper was read when that was called.
            early = {part.id for part in used if not statement.lineno <= getattr(part, "lineno", 0) <= _end(pipeline)}
            early = {name for name in early | flow.reads(*functions) if module.names.bindings(name)}
            # Such as a list of the files that exist.
            early |= {ast.unparse(part) for part in flow.inside(pipeline.settings) if isinstance(part, ast.Call)}
            names = early & purity.may_change(module, statement)
            # An object can be changed through another of its names.
            if not names and purity.has_effects(module, statement):
                names = early
            if names:
                raise Refused(f"{flow.quoted(statement)} may change `{min(names)}` while the pipeline is being built")


def _end(pipeline: QueuePipeline) -> int:
    return (pipeline.tail_statements or pipeline.region)[-1].end_lineno or 0


def _require_a_loader(module: Module, pipeline: QueuePipeline, checker: purity.Purity) -> None:
    head, line = pipeline.head, pipeline.last.lineno
    source = head.producer.arguments["source"]
    maker = source
    if isinstance(source, ast.Name) and source in module.names.parent:
        named = flow.assignment(module, module.names.statement(source), source.id)
        maker = named.value if named and flow.reached(module, named, source.id) == [source] else source
    if legacy.kind_of(module, maker) == "match_filenames_once" and isinstance(maker, ast.Call):
        pipeline.matching = maker
        if len(maker.args) != 1 or maker not in module.names.parent:
            raise Refused("the pattern of match_filenames_once is not its first argument")
        origins.require_python(module, maker.args[0], line)
    for value in pipeline.settings:
        if value is source and not head.reader and not pipeline.matching:
            origins.require_steady(module, value, line, pipeline.moved)
        elif value is not source or not pipeline.matching:
            origins.require_python(module, value, line, pipeline.moved, are_files=value is source)
    if head.reader and not isinstance(head.reader.arguments.get("encoding", ast.Constant("")), ast.Constant):
        raise Refused("its reader's encoding is not written out")
    calls = ((home, call) for home, node in checker.seen for call in flow.calls_in(node))
    if pipeline.tail and not head.reader and not any("read_file" in home.tf_name(call.func) for home, call in calls):
        pipeline.columns = _columns(pipeline.head, pipeline.tail) if pipeline.moved == [head.statement] else []
        if not pipeline.columns:
            raise Refused("it works on data in memory, where the drop-ins are faster than plain tf.data")


def _columns(head: Head, tail: Tail) -> list[ast.expr]:
    source, tensors = head.producer.arguments["source"], tail.arguments["tensors"]
    columns = source.elts if isinstance(source, ast.List | ast.Tuple) and not head.replacement else []
    if head.producer.kind != "slice_input_producer" or any(isinstance(column, ast.Starred) for column in columns):
        return []
    row = head.parameters[0].lstrip("*")
    names = head.parameters if row == head.parameters[0] else [f"{row}[{number}]" for number in range(len(columns))]
    wanted = list(map(ast.unparse, tensors.elts)) if isinstance(tensors, ast.List | ast.Tuple) else []
    is_all = wanted == names or (ast.unparse(tensors) == row and row != head.parameters[0])
    return columns if is_all and len(names) == len(columns) else []


def _require_no_lookup(module: Module, pipeline: QueuePipeline) -> None:
    """Its tensors get other names."""
    own = flow.inside([*pipeline.moved, *pipeline.tail_statements])
    names = {constant(keyword.value) for keyword in own if isinstance(keyword, ast.keyword) and keyword.arg == "name"}
    for text in (literal.value for home in (module, *module.importers) for literal in home.names.nodes(ast.Constant)):
        match = re.fullmatch(r"(?:[\w./-]*/)?([\w.-]+):\d+", text) if isinstance(text, str) else None
        if match and match[1] in {*names, "batch", "shuffle_batch"}:
            raise Refused(f"the program finds the tensor `{match[0]}` by its name")
