"""The rule's work on one file: find each pipeline, and rewrite it or say why not."""

import ast
import collections
from collections.abc import Iterator

from tfload.migrate.analysis.module import Module
from tfload.migrate.native import RULE, finding, flow, helpers, legacy, text
from tfload.migrate.native.flow import Refused
from tfload.migrate.native.helpers import Successor
from tfload.migrate.native.pipeline import QueuePipeline
from tfload.migrate.native.writing import Writer
from tfload.migrate.text.source import Edit, Level, Note

_SOURCES = ("_producer", "DatasetDataProvider", "parallel_read")


def changes(module: Module) -> Iterator[Edit | Note]:
    namer, claimed = text.Namer(module), set[ast.AST]()
    pipelines: list[QueuePipeline] = []
    for call in module.names.nodes(ast.Call):
        if not legacy.kind_of(module, call).endswith(_SOURCES) or module.silenced(call, RULE):
            continue
        try:
            new = finding.of_producer(module, call, namer)
            parts = {statement for pipeline in new for statement in _statements(pipeline)}
            if any(module.silenced(statement, RULE) for statement in parts):
                continue
            if flow.inside(list(parts)) & claimed:
                raise Refused("it shares statements with another pipeline")
        except Refused as reason:
            yield module.source.note(call, RULE, f"This pipeline keeps its drop-ins, because {reason}.", Level.ADVICE)
        else:
            claimed |= flow.inside(list(parts))
            pipelines += new
    edits = [edit for pipeline in pipelines for edit in Writer(module, pipeline, namer).edits()]
    edits += _helpers(module, pipelines)
    yield from edits
    _drop_unused_imports(module, edits)


def _statements(pipeline: QueuePipeline) -> list[ast.stmt]:
    return [*pipeline.head.removed, *pipeline.moved, *pipeline.spare, *pipeline.tail_statements]


def _helpers(module: Module, pipelines: list[QueuePipeline]) -> Iterator[Edit]:
    """A helper gives way to its successor, or stays beside it if something else still calls it."""
    successors: dict[ast.FunctionDef, list[Successor]] = collections.defaultdict(list)
    for pipeline in pipelines:
        for successor in filter(None, (pipeline.head.successor, pipeline.tail.successor if pipeline.tail else None)):
            successors[successor.helper].append(successor)
    source = module.source
    for helper, versions in successors.items():
        start, stop = text.lines_of(source, helper)
        definition = versions[0].definition
        if not {use.call.func for use in versions}.issuperset(helpers.references(module, helper)):
            gap = source.newline * (1 if helper.col_offset else 2)
            if definition:
                yield Edit(start, start, definition.rstrip("\r\n") + source.newline + gap)
        elif definition:
            yield Edit(start, stop, definition)
        else:
            attached = text.with_lead(module, helper, blanks=False)[0]
            yield Edit(len(source.text[:attached].rstrip() + source.newline), stop, "")


def _drop_unused_imports(module: Module, edits: list[Edit]) -> None:
    imports = [item for item in module.names.imported if item.value.startswith("tfload.v1") and item.name != "*"]
    if imports and edits:
        used = flow.reads(ast.parse(module.source.edited(edits)))
        for item in imports:
            if item.name not in used and not flow.imported_elsewhere(module, item.name):
                module.importing.drop(item)
