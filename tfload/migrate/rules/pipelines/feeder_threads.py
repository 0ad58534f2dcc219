"""Report queues that Python code fills. They keep working, as real queues."""

import ast
from collections.abc import Iterator

from tfload.migrate.analysis import sources
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Binding
from tfload.migrate.text.source import Level, Note

NAME = "feeder-threads"

_MESSAGE = (
    "Python code fills this queue, so it stays a real queue, at its old speed. To move it to tf.data, have that code "
    "yield each example, and read tfload.from_generator(examples, batch_size=...)."
)


def check(module: Module) -> Iterator[Note]:
    if module.uses:
        for call, _ in module.method_calls("enqueue", "enqueue_many"):
            outer = module.names.nearest(call, ast.Call | ast.stmt)
            run_by_hand = isinstance(outer, ast.Call) and getattr(outer.func, "attr", "") == "run"
            if run_by_hand or any(_is_fed(module, argument) for argument in call.args):
                yield module.source.note(call, NAME, _MESSAGE, Level.ADVICE)


def _is_fed(module: Module, node: Binding, depth: int = 0) -> bool:
    if isinstance(node, ast.expr) and depth < 3:
        for part in ast.walk(node):
            if module.tf_name(part).endswith("placeholder"):
                return True
            home, values = sources.values_of(module, part)
            if any(_is_fed(home, value, depth + 1) for value in values):
                return True
    return False
