"""Remove Coordinators and start_queue_runners from a program that provably has no queue left."""

import ast
import re
import sys
from collections.abc import Iterator

from tfload.migrate.analysis import links
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import dotted
from tfload.migrate.native import flow, text
from tfload.migrate.text.lists import argument_of
from tfload.migrate.text.source import Edit, Level, Note

NAME = "dead-coordinator"

_STARTING = "start_queue_runners"
# Anything here may add a queue runner to the graph.
_QUEUEING = re.compile(
    r"(?i)queue|_producer|reader$|(\.|maybe_|shuffle_)batch(_join)?$|bucket_by|contrib|slim|meta_graph|saved_model|^tfload\.v1"
)
# Packages that add none.
_KNOWN = {
    *sys.stdlib_module_names,
    *("tensorflow", "tfload", "keras", "numpy", "scipy", "pandas", "matplotlib", "pylab", "PIL", "cv2", "skimage"),
    *("sklearn", "six", "absl", "tqdm", "h5py", "imageio", "yaml", "seaborn", "requests", "IPython"),
}


def check(module: Module) -> Iterator[Edit | Note]:
    starts = [call for call in module.names.nodes(ast.Call) if module.target(call.func).endswith(f".{_STARTING}")]
    if not starts:
        return
    program = links.program(module)
    targets = [reference.targets[0] for member in program for reference in member.references]
    own = [target for target in targets if target.startswith(("tensorflow.", "tfload.", "tf_slim"))]
    may_have_queues = any(_QUEUEING.search(target) for target in own if not target.endswith(_STARTING))
    if may_have_queues or "tfload.get_next" not in own:
        return
    unknown_packages = [
        item.target.lstrip(".").partition(".")[0]
        for member in program
        for item in member.names.imported
        if item not in member.links and item.package not in _KNOWN
    ]
    for call in starts:
        statement = module.names.statement(call)
        why = f"{min(unknown_packages)}, which is not at hand, may add a queue runner" if unknown_packages else ""
        edits = None if why else _Removal(module, call).edits()
        has_silenced_edit = any(module.silences.cover(edit.stop - 1, NAME) for edit in edits or ())
        if has_silenced_edit or module.silenced(statement, NAME):
            continue
        if edits is None:
            why = why or "the call, its threads or its Coordinator may serve for more than the queues"
            message = f"This starts nothing of tfload's, but stays, because {why}."
            yield module.source.note(call, NAME, message, Level.ADVICE)
        else:
            yield from edits


class _Removal:
    def __init__(self, module: Module, start: ast.Call) -> None:
        self._module, self._start = module, start
        self._dead: list[ast.stmt] = []
        self._tests: list[ast.expr] = []

    def edits(self) -> list[Edit] | None:
        module, source = self._module, self._module.source
        if not self._find() or not all(map(source.is_alone, self._dead)):
            return None
        edits = [source.replace(test, "True") for test in self._tests]
        blocks = {id(block): block for block in (flow.block_of(module, statement) for statement in self._dead)}
        emptied = [block for block in blocks.values() if set(block) <= set(self._dead)]
        for block in blocks.values():
            if block not in emptied:
                edits += [text.without(source, statement) for statement in block if statement in self._dead]
        for block in emptied:
            owner = module.names.parent[block[0]]
            if isinstance(owner, ast.Try) and block is owner.finalbody:
                edits = self._without_finally(owner, edits)
            else:
                edits += [
                    source.replace(block[0], "pass"),
                    *(text.without(source, statement) for statement in block[1:]),
                ]
        return edits

    def _without_finally(self, guarded: ast.Try, edits: list[Edit]) -> list[Edit]:
        source = self._module.source
        last = (guarded.orelse or (guarded.handlers[-1].body if guarded.handlers else guarded.body))[-1]
        start, stop = text.lines_of(source, guarded)
        middle = text.lines_of(source, last)[1]
        remarks = "".join(
            source.indent(guarded) + comment + source.newline for comment in text.comments(source, (middle, stop))
        )
        if guarded.handlers:
            return [*edits, Edit(middle, stop, remarks)]
        span = source.offset(guarded.lineno + 1, 1), middle
        within = [edit for edit in edits if span[0] <= edit.start and edit.stop <= span[1]]
        margins = source.indent(guarded.body[0]), source.indent(guarded)
        body = text.shifted(source.edited(within, span), *margins)
        return [*(edit for edit in edits if edit not in within), Edit(start, stop, body + remarks)]

    def _find(self) -> bool:
        """Collect what goes, and say whether all of it can."""
        module, start = self._module, self._start
        statement = module.names.statement(start)
        threads = flow.sole_target(statement)
        if module.names.parent[start] is not statement or not (threads or isinstance(statement, ast.Expr)):
            return False
        if flow.calls_in(*start.args, *start.keywords):
            return False
        self._dead.append(statement)
        coordinator = argument_of(start, "coord", 1)
        if coordinator and not self._find_coordinator(statement, coordinator):
            return False
        return flow.inside(self._dead).issuperset(flow.reached(module, statement, threads) if threads else ())

    def _find_coordinator(self, starting: ast.stmt, name: ast.expr) -> bool:
        module = self._module
        assignment = flow.assignment(module, starting, name.id) if isinstance(name, ast.Name) else None
        if not assignment or module.tf_name(getattr(assignment.value, "func", assignment)) != "train.Coordinator":
            return False
        self._dead.append(assignment)
        asks, stops = [], []
        for use in flow.reached(module, assignment, flow.sole_target(assignment)):
            if use is name:
                continue
            method = module.names.parent.get(use)
            call = module.names.parent.get(method) if method else None
            if not isinstance(call, ast.Call) or flow.scope_of(module, call) is not flow.scope_of(module, assignment):
                return False
            statement, action = module.names.statement(call), (dotted(call.func) or [""])[1:]
            is_bare = isinstance(statement, ast.Expr) and statement.value is call
            takes_own_threads = not call.args or ast.unparse(call.args[0]) == flow.sole_target(starting)
            if is_bare and action == ["join"] and takes_own_threads:
                self._dead.append(statement)
            elif is_bare and action == ["request_stop"] and not (call.args or call.keywords):
                stops.append(statement)
            elif action == ["should_stop"] and self._find_test(statement, call):
                asks.append(statement)
            else:
                return False
        self._dead += stops
        return not any(self._can_follow(ask, stop) for ask in asks for stop in stops)

    def _find_test(self, statement: ast.stmt, call: ast.Call) -> bool:
        if isinstance(statement, ast.While) and ast.unparse(statement.test) == f"not {ast.unparse(call)}":
            self._tests.append(statement.test)
            return True
        is_elif = self._module.source.text_of(statement).startswith("elif")
        if isinstance(statement, ast.If) and statement.test is call and not statement.orelse and not is_elif:
            self._dead.append(statement)
            return True
        return False

    def _can_follow(self, ask: ast.stmt, stop: ast.stmt) -> bool:
        around = self._module.names.ancestors
        loops = {outer for outer in (ask, *around(ask)) if isinstance(outer, ast.For | ast.While)}
        return stop.lineno < ask.lineno or not loops.isdisjoint(around(stop))
