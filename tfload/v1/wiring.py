"""Connect the takes in the user's graph to `iterators`, as the program builds that graph.

Every take works at once, because nothing tells whether more calls will follow. A later call that takes a stream
over gets an iterator that runs all its stages itself. If a stream gains a second consumer, its consumers are
lowered again, to draw on one iterator and so split it, as they did in TF1.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import tensorflow as tf

from tfload.engine.map import subgraph
from tfload.engine.map.subgraph import Subgraph
from tfload.errors import warn
from tfload.runtime import tf_internals
from tfload.v1.graph import fallback, plan, queue_ops
from tfload.v1.graph.survey import Survey
from tfload.v1.iterators import Iterators, on_own_cpu
from tfload.v1.waits import Waits

# Not a string, so that it stays out of saved meta graphs.
_KEY = ("tfload_wiring",)


class Wiring:
    """All that the drop-ins know about one graph."""

    def __init__(self, graph: tf.Graph, detached: bool = False) -> None:
        self.graph = graph
        # For from_queue_pipeline: the graph never runs, and is lowered once it is complete.
        self.detached = detached
        self.takes: dict[tf.Operation, plan.Node] = {}
        self.once: set[tf.Operation] = set()
        self.runners: list[Any] = []
        self.hand_built: list[Any] = []
        # For each list of files that may be empty, an op that fails if it is, and one that closes its queue.
        self.file_checks: list[tuple[tf.Operation, tf.Operation]] = []
        # Real enqueue ops that no thread will run.
        self.bypassed: set[tf.Operation] = set()
        self._conditional: set[tf.Operation] = set()
        self._iterators, self._waits = Iterators(graph, self.once), Waits(graph)
        self._said: set[str] = set()
        self._unwatched: list[tf.Operation] = []
        graph.add_to_collection(_KEY, self)
        tf_internals.on_collecting(graph, self._on_collected)

    @classmethod
    def of(cls, graph: tf.Graph | None = None) -> "Wiring":
        graph = graph or tf.compat.v1.get_default_graph()
        return cls.find(graph) or cls(graph)

    @classmethod
    def find(cls, graph: tf.Graph) -> "Wiring | None":
        return next(iter(graph.get_collection(_KEY)), None)

    def announce(self, name: str, reason: object) -> None:
        """Say that something stays on a real queue, once a graph for each reason."""
        if not self.detached and str(reason) not in self._said:
            self._said.add(str(reason))
            warn(
                f"tfload.v1.{name} runs on a real TensorFlow queue here, because {reason}. The results "
                "are the same and so is the speed. Keep the call to start_queue_runners."
            )

    def resolve(self, op: tf.Operation) -> plan.Node | None:
        return self.takes.get(op)

    def require_portable(self, feeds: Sequence[plan.Feed]) -> None:
        for feed in feeds if not self.detached else ():
            part = subgraph.cut(feed.outputs, self.resolve)
            self.require_unconditional(part)
            fallback.require_portable(part, in_session=True)

    def require_exact(self, nodes: Iterable[plan.Node]) -> None:
        """Raise NotConvertible if takes of these nodes could not be added."""
        if not self.detached:
            self._survey(nodes).require_no_lost_remainder()

    def require_unconditional(self, part: Subgraph) -> None:
        for op in self._conditional.intersection(part.sources):
            raise fallback.NotConvertible(f"{op.name!r} runs under a condition, a loop or a control dependency")

    def take(self, node: plan.Node, name: str) -> list[tf.Tensor]:
        """Tensors that give the node's next element on every run."""
        if tf.inside_function() and not self.detached:  # A branch of tf.cond, or a loop's body, under TF2 control flow.
            with self.graph.as_default():
                self._waits.drop(self.take(node, name)[0].op)
            with tf.device("CPU:0"):
                return self._iterators.next(node, self.refresh())
        with tf.name_scope(name) as scope, on_own_cpu():
            start = tf.timestamp()
            # Named as TF1 named it, for those who find or feed a tensor by name.
            outputs = tf.identity_n([_stand_in(spec) for spec in plan.specs_of(node)], name=scope)
            if start.op.control_inputs:
                self._conditional.add(outputs[0].op)
            self.attach(outputs[0].op, node, start)
        return outputs

    def attach(self, outlet: tf.Operation, node: plan.Node, start: tf.Tensor) -> None:
        """Make an IdentityN op a take. `start` is a timestamp that has not been used yet."""
        self.takes[outlet] = node
        if self.detached:
            return
        tensors = self._iterators.next(node, self.refresh())
        if outlet not in self._conditional and not isinstance(node, plan.Counter):
            if waits := plan.block_waits(node):
                self._waits.report(outlet, waits.read("last"))
            else:
                tensors = self._waits.timed(outlet, start, tensors)
        for index, tensor in enumerate(tensors):
            tf_internals.redirect(outlet, index, tensor)

    def detach(self, outlet: tf.Operation, tensors: Sequence[tf.Tensor]) -> None:
        """Undo `attach`, so that the op hands `tensors` on."""
        if self.takes.pop(outlet, None) is not None:
            for index, tensor in enumerate(tensors):
                tf_internals.redirect(outlet, index, tensor)
            self._waits.drop(outlet)

    def depends_on(self, feed: plan.Feed, ops: Collection[tf.Operation]) -> bool:
        probe = plan.Queue((), [feed], "")
        parts = Survey([probe], self.resolve).cuts.values()
        return any(op in ops for part in parts for op in (*part.ops, *part.sources))

    def is_drawn_on(self, queue: plan.Queue) -> bool:
        """Whether anything but its own dequeues depends on the queue."""
        survey = Survey(self.takes.values(), self.resolve)
        own = [node for node in survey.upstream if node is queue or getattr(node, "queue", None) is queue]
        fed = [self.takes[op] for op in survey.absorbed()]
        return any(isinstance(node, plan.Read) or node in fed for node in own)

    def _survey(self, more: Iterable[plan.Node] = ()) -> Survey:
        more = list(more)
        survey = Survey([*self.takes.values(), *more], self.resolve)
        absorbed = survey.absorbed()
        for node in (*more, *(node for op, node in self.takes.items() if op not in absorbed or self._is_watched(op))):
            survey.also_used(node)
        return survey

    def _on_collected(self, value: object) -> None:
        """A summary that comes after the batch call is a new consumer too."""
        if isinstance(value, tf.Tensor) and value.dtype == tf.string and any(map(self._is_watched, self._unwatched)):
            self.refresh()

    def refresh(self) -> Survey:
        """Bring every iterator up to date with the graph."""
        survey = self._survey()
        self._unwatched = [op for op in survey.absorbed() if not self._is_watched(op)]
        for op in survey.absorbed():
            self._waits.drop(op)
        self._iterators.refresh(survey)
        return survey

    def _is_watched(self, take: tf.Operation) -> bool:
        """Whether a summary or a real queue uses the take's tensors, and so will take elements too."""
        reached = {take}
        pending = [take]
        while pending:
            op = pending.pop()
            if "Summary" in op.type or (op.type in queue_ops.ENQUEUES and op not in self.bypassed):
                return True
            users = {user for tensor in op.outputs for user in tensor.consumers()} - reached
            reached |= users
            pending += users
        return False


def _stand_in(spec: tf.TensorSpec) -> tf.Tensor:
    """It gives a take its shape, and never runs."""
    return tf.raw_ops.FakeParam(dtype=spec.dtype, shape=spec.shape)
