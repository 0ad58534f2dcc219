"""Put a plan into the user's graph, as iterators that need no initialiser and no thread.

Every take works at once, because nothing tells whether more calls will follow. A later call that takes a stream
over gets an iterator that runs all its stages itself. If a stream gains a second consumer, its consumers are
lowered again, to draw on one iterator and so split it, as they did in TF1.
"""

import contextlib
import dataclasses
import secrets
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from tfload.errors import ConversionError, warn
from tfload.pipeline import checks, lean, private
from tfload.pipeline.budget import Budget
from tfload.resources.memory import BUDGET_VARIABLE, budget_bytes
from tfload.v1 import fallback, plan, recognise, subgraph
from tfload.v1.lowering import Lowering, tuned
from tfload.v1.stream import Stream
from tfload.v1.survey import Survey

# Not a string, so that it stays out of saved meta graphs.
_KEY = ("tfload_wiring",)


@dataclasses.dataclass
class _Iterator:
    handle: tf.Tensor
    # What it was lowered from, and what came of that.
    basis: object
    stream: Stream
    name: str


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
        # Real enqueue ops that no thread will run.
        self.bypassed: set[tf.Operation] = set()
        self._conditional: set[tf.Operation] = set()
        self._iterators: dict[plan.Node, _Iterator] = {}
        self._summaries: dict[tf.Operation, tf.Tensor] = {}
        self._numbers: dict[plan.Node, int] = {}
        self._said: set[str] = set()
        self._token = f"tfload_{secrets.token_hex(4)}"
        self._unwatched: list[tf.Operation] = []
        graph.add_to_collection(_KEY, self)
        private.on_collecting(graph, self._on_collected)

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

    def require_unconditional(self, part: subgraph.Cut) -> None:
        for op in self._conditional.intersection(part.sources):
            raise fallback.NotConvertible(f"{op.name!r} runs under a condition, a loop or a control dependency")

    def take(self, node: plan.Node, name: str) -> list[tf.Tensor]:
        """Tensors that give the node's next element on every run."""
        if tf.inside_function() and not self.detached:  # A branch of tf.cond, or a loop's body, under TF2 control flow.
            with self.graph.as_default():
                self._drop_summary(self.take(node, name)[0].op)
            with tf.device("CPU:0"):
                return self._next(node, self.refresh())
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
        tensors = self._next(node, self.refresh())
        if outlet not in self._conditional and not isinstance(node, plan.Counter):
            tensors, self._summaries[outlet] = _timed(start, tensors)
        for index, tensor in enumerate(tensors):
            private.redirect(outlet, index, tensor)

    def _next(self, node: plan.Node, survey: Survey) -> list[tf.Tensor]:
        # The plain op hands every call to another thread and back, which is a fifth of a small step.
        handle = self._iterator(node, survey).handle
        return tf.raw_ops.IteratorGetNextSync(iterator=handle, **lean.signature(plan.specs_of(node)))

    def detach(self, outlet: tf.Operation, tensors: Sequence[tf.Tensor]) -> None:
        """Undo `attach`, so that the op hands `tensors` on."""
        if self.takes.pop(outlet, None) is not None:
            for index, tensor in enumerate(tensors):
                private.redirect(outlet, index, tensor)
            self._drop_summary(outlet)

    def depends_on(self, feed: plan.Feed, ops: Collection[tf.Operation]) -> bool:
        probe = plan.Queue((), [feed], "")
        parts = Survey([probe], self.resolve).cuts.values()
        return any(op in ops for part in parts for op in (*part.ops, *part.sources))

    def is_drawn_on(self, queue: plan.Queue) -> bool:
        """Whether anything but its own dequeues depends on the queue."""
        survey = Survey(self.takes.values(), self.resolve)
        own = [node for node in survey.upstream if node is queue or getattr(node, "queue", None) is queue]
        fed = [self.takes[op] for op in survey.absorbed()]
        return any(isinstance(node, plan.Records) or node in fed for node in own)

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
            self._drop_summary(op)
        for node in [node for node in self._iterators if node in survey.upstream]:
            self._iterator(node, survey)
        return survey

    def _drop_summary(self, take: tf.Operation) -> None:
        """A take that never runs has no wait to report."""
        summaries = self.graph.get_collection_ref(tf.compat.v1.GraphKeys.SUMMARIES)
        if (summary := self._summaries.pop(take, None)) is not None:
            summaries[:] = [other for other in summaries if other is not summary]

    def _is_watched(self, take: tf.Operation) -> bool:
        """Whether a summary or a real queue uses the take's tensors, and so will take elements too."""
        found = {take}
        pending = [take]
        while pending:
            op = pending.pop()
            if "Summary" in op.type or (op.type in recognise.ENQUEUES and op not in self.bypassed):
                return True
            users = {user for tensor in op.outputs for user in tensor.consumers()} - found
            found |= users
            pending += users
        return False

    def _iterator(self, node: plan.Node, survey: Survey) -> _Iterator:
        own, shared = survey.region(node)
        sources = {source: self._iterator(source, survey) for source in shared}
        basis = (
            [(one, survey.is_twin(one), list(getattr(one, "feeds", ()))) for one in own],
            [source.name for source in sources.values()],
        )
        old = self._iterators.get(node)
        if old is not None and old.basis == basis:
            return old
        with self.graph.as_default(), tf.control_dependencies(None), on_own_cpu():
            name = self.graph.unique_name("iterator")
            host = _SessionHost(self, f"{self._token}/{name}", sources)
            streams = []
            budget = Budget(budget_bytes(None), f"Set the environment variable {BUDGET_VARIABLE}={{}}")

            def make() -> tf.data.Dataset:
                claims = [self._claim(one, name) for one in own]
                with budget:
                    streams.append(Lowering(survey, host, budget).elements(node))
                # A take blocks one of the session's threads, which may be its only one.
                with tf.control_dependencies(claims):
                    return lean.restructured(tuned(streams[0].dataset), plan.specs_of(node))

            factory, spec = lean.trace(make)
            lean.keeping(streams[0].dataset, budget)
            with tf.control_dependencies(host.handed_over):
                handle = tf.raw_ops.OneShotIterator(dataset_factory=factory, **lean.signature(spec))
            if old is not None:
                private.redirect(old.handle.op, 0, handle)
            self._iterators[node] = _Iterator(old.handle if old else tf.identity(handle), basis, streams[0], name)
        return self._iterators[node]

    def _claim(self, node: plan.Node, claimant: str) -> tf.Operation:
        """Fail if two iterators of a session each run a copy of the node, which would repeat its elements."""
        name = f"{self._token}/claims_{self._numbers.setdefault(node, len(self._numbers))}"
        table = tf.raw_ops.MutableHashTableV2(key_dtype=tf.string, value_dtype=tf.bool, shared_name=name)
        with tf.control_dependencies([tf.raw_ops.LookupTableInsertV2(table_handle=table, keys=claimant, values=True)]):
            alone = tf.equal(tf.raw_ops.LookupTableSizeV2(table_handle=table), 1)
        return checks.require(
            alone,
            ConversionError,
            f"the input that starts with the queue {plan.place_of(node)} has a second consumer that tfload could not "
            "foresee: this session has run a tensor from before a batch call as well as the batch, or the graph got "
            "the consumer after the session first ran. In TF1 the two split the examples. Use only the batched "
            "tensors, or give the second consumer a producer and a reader of its own.",
        )


class _SessionHost:
    """A one-shot iterator's function can capture nothing, so tensors reach it through variables found by name."""

    scope = ""
    earlier: tf.Tensor | None = None

    def __init__(self, wiring: Wiring, name: str, sources: dict[plan.Node, _Iterator]) -> None:
        self.once = wiring.once
        self.handed_over: list[tf.Operation] = []
        self._graph, self._name, self._sources = wiring.graph, name, sources

    def large(self, constant: tf.Tensor) -> tf.Tensor:
        variable = {"dtype": constant.dtype, "shape": constant.shape}
        name = f"{self._name}/{len(self.handed_over)}"
        with self._graph.as_default():
            handle = tf.raw_ops.VarHandleOp(shared_name=name, **variable)
            self.handed_over.append(tf.raw_ops.AssignVariableOp(resource=handle, value=constant))
        handle = tf.raw_ops.VarHandleOp(shared_name=name, **variable)
        return tf.ensure_shape(tf.raw_ops.ReadVariableOp(resource=handle, dtype=constant.dtype), constant.shape)

    def shared(self, node: plan.Node, lower: Callable[[], Stream]) -> tuple[tf.Tensor, Stream]:
        with self._graph.as_default():
            text = tf.raw_ops.IteratorToStringHandle(resource_handle=self._sources[node].handle)
        return tf.raw_ops.IteratorFromStringHandleV2(string_handle=self.large(text)), self._sources[node].stream


@contextlib.contextmanager
def on_own_cpu() -> Iterator[None]:
    """The CPU of the task that ordinary ops go to. A device setter would send our tables to a parameter server."""
    with tf.device("CPU:0"):
        device = tf.no_op().device
    graph = tf.compat.v1.get_default_graph()
    with graph.colocate_with(None, ignore_existing=True), graph.device(None), graph.device(device):
        yield


def _stand_in(spec: tf.TensorSpec) -> tf.Tensor:
    """It gives a take its shape, and never runs."""
    return tf.raw_ops.FakeParam(dtype=spec.dtype, shape=spec.shape)


def _timed(start: tf.Tensor, tensors: list[tf.Tensor]) -> tuple[list[tf.Tensor], tf.Tensor]:
    """The tensors, and a summary of how long they last took. It stands where the queue's fill did."""
    private.run_first(start.op, tensors[0].op)
    # A table, unlike a variable, needs no initialiser and is in no checkpoint.
    last = tf.raw_ops.MutableHashTableV2(key_dtype=tf.int64, value_dtype=tf.float64, use_node_name_sharing=True)
    slot = tf.constant(0, tf.int64)
    with tf.control_dependencies(tensors):
        noted = tf.raw_ops.LookupTableInsertV2(table_handle=last, keys=slot, values=tf.timestamp() - start)
    wait = tf.raw_ops.LookupTableFindV2(table_handle=last, keys=slot, default_value=tf.constant(0.0, tf.float64))
    summary = tf.compat.v1.summary.scalar("input_wait_seconds", tf.reshape(wait, []))
    with tf.control_dependencies([noted]):
        return tf.identity_n(tensors), summary
