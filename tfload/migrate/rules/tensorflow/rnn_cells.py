"""Give an RNN cell that is used twice two sets of weights, as it had before TensorFlow 1.1."""

import ast
from collections.abc import Iterator

from tfload.migrate.analysis import sources, usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Binding, dotted
from tfload.migrate.editing import writing
from tfload.migrate.text.lists import Arguments, value
from tfload.migrate.text.source import Edit, Level, Note

NAME = "rnn-cells"

# Today these stay in the variable scope of their first call.
_KEEP_A_SCOPE = ("BasicRNNCell", "BasicLSTMCell", "LSTMCell", "GRUCell", "MultiRNNCell", "OutputProjectionWrapper")
_UNDECIDED = (
    "Up to TensorFlow 1.0 each of these layers had weights of its own, as they now have again. From 1.2 on they "
    "shared one set. If the project relied on that, remove separate_cells."
)


def check(module: Module) -> Iterator[Edit | Note]:
    if module.dialect.tensorflow == "2":
        return
    for call in module.calls(*{use.name for use in module.uses if use.name.endswith(".MultiRNNCell")}):
        arguments = Arguments(module.source, call)
        cells = arguments.get("cells", 0)
        if cells and _repeats_a_cell(module, value(cells)):
            yield from writing.wrap_in_stand_in(module, arguments.value_span(cells), "separate_cells", call)
            if module.dialect.tensorflow == "1":
                yield module.source.note(call, NAME, _UNDECIDED, Level.RESULTS)
    if module.dialect.tensorflow != "0":
        return
    for call in module.calls(*{use.name for use in module.uses if "bidirectional" in use.name}):
        if len(call.args) > 1 and dotted(call.args[0]) and dotted(call.args[0]) == dotted(call.args[1]):
            yield from writing.wrap_in_stand_in(module, module.source.span(call.args[1]), "separate", call)
    for call in module.calls(*{use.name for use in module.uses if use.name.rpartition(".")[2] in _KEEP_A_SCOPE}):
        if usage.last_name(usage.receiving_call(module, call)) != "by_scope" and not module.silenced(call, NAME):
            yield from writing.wrap_in_stand_in(module, module.source.span(call), "by_scope", call)


def _repeats_a_cell(module: Module, cells: Binding) -> bool:
    for node in sources.values_or_itself(module, cells):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
            return True
        if isinstance(node, ast.ListComp) and isinstance(node.elt, ast.Name):
            return all(dotted(loop.target) != [node.elt.id] for loop in node.generators)
    return False
