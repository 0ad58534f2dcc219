"""Note thread counts that are fixed in a ConfigProto, and say what `device_count={"CPU": n}` really does."""

import ast
from collections.abc import Iterator

from tfload.migrate.analysis.module import Module
from tfload.migrate.text.lists import constant
from tfload.migrate.text.source import Level, Note

NAME = "thread-settings"

THREADS = ("intra_op_parallelism_threads", "inter_op_parallelism_threads")
_FIXED = (
    "A fixed thread count suits one machine. Measure this one with `tfload tune`, or have "
    "`--extend-select tune-threads` replace it with tfload.tune_threads()."
)
_DEVICES = (
    'device_count={"CPU": n} makes n logical devices, which all share the same threads. '
    "It neither adds cores nor limits them."
)


def counts_cpus(keyword: ast.keyword) -> bool:
    keys = keyword.value.keys if keyword.arg == "device_count" and isinstance(keyword.value, ast.Dict) else []
    return any(str(constant(key)).upper() == "CPU" for key in keys)


def check(module: Module) -> Iterator[Note]:
    source, calls = module.source, module.calls("ConfigProto", "core.protobuf.config_pb2.ConfigProto")
    if not calls:
        return
    for call in calls:
        keywords = [keyword for keyword in call.keywords if keyword not in module.handled]
        if fixed := [keyword for keyword in keywords if keyword.arg in THREADS]:
            yield source.note(fixed[0], NAME, _FIXED, Level.ADVICE)
        yield from (source.note(keyword, NAME, _DEVICES, Level.ADVICE) for keyword in keywords if counts_cpus(keyword))
    for node in module.names.nodes(ast.Attribute):
        if node.attr in THREADS and isinstance(node.ctx, ast.Store) and node not in module.handled:
            yield source.note(node, NAME, _FIXED, Level.ADVICE)
            break
