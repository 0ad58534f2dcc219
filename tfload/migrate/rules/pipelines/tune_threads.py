"""Replace a ConfigProto's fixed thread counts with those of tfload.tune_threads()."""

import ast
import re
from collections.abc import Iterator

from tfload.migrate.analysis.module import Module
from tfload.migrate.rules.pipelines.thread_settings import THREADS, counts_cpus
from tfload.migrate.text.lists import Arguments
from tfload.migrate.text.source import Edit

NAME = "tune-threads"


def check(module: Module) -> Iterator[Edit]:
    if not module.using("ConfigProto"):
        return
    # A program that names a second CPU device needs it to exist.
    placed = any(re.search(r"cpu:[^0]", member.source.text, re.IGNORECASE) for member in module.project)
    for call in module.calls("ConfigProto"):
        fixed = [keyword for keyword in call.keywords if keyword.arg in THREADS]
        fixed += [
            keyword
            for keyword in call.keywords
            if counts_cpus(keyword) and len(getattr(keyword.value, "keys", ())) == 1 and not placed
        ]
        later = list(_assignments(module, call))
        if (fixed or later) and not module.silenced(call, NAME):
            module.handled.update(fixed, (statement.targets[0] for statement in later))
            for span in (*map(module.source.span, fixed), *map(module.source.span, later)):
                module.take(span)
            function = module.importing.spell("tfload.tune_threads", call)
            yield module.source.replace(call.func, f"{function}().config_proto")
            yield from Arguments(module.source, call).remove(*fixed)
            yield from map(module.source.remove, later)


def _assignments(module: Module, call: ast.Call) -> Iterator[ast.Assign]:
    """`config.intra_op_parallelism_threads = 4`, where `config` is this call's result and nothing else."""
    for statement in module.names.nodes(ast.Assign):
        target = statement.targets[0]
        if len(statement.targets) > 1 or not isinstance(target, ast.Attribute) or target.attr not in THREADS:
            continue
        if module.names.values(target.value) == [call] and not module.silenced(statement, NAME):
            yield statement
