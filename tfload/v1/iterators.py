"""The one-shot iterators that run a plan's nodes in a session, and need no initialiser and no thread."""

import contextlib
import dataclasses
import secrets
from collections.abc import Callable, Iterator

import tensorflow as tf

from tfload.engine import error_handling
from tfload.engine.pipeline import chain_settings
from tfload.errors import ConversionError
from tfload.runtime import dataset_ops, tf_internals
from tfload.v1.graph import plan
from tfload.v1.graph.survey import Survey
from tfload.v1.lowering.leftovers import Leftovers
from tfload.v1.lowering.nodes import Lowering, tuned
from tfload.v1.lowering.stream import Stream
from tfload.v1.queue_limits import session_budget


@dataclasses.dataclass
class _Iterator:
    handle: tf.Tensor
    # What it was lowered from, and what came of that.
    basis: object
    stream: Stream
    name: str


class Iterators:
    """Those of one graph. Each is lowered again, behind the same handle, when its part of the plan changes."""

    def __init__(self, graph: tf.Graph, once: set[tf.Operation]) -> None:
        self._graph, self._once = graph, once
        self._made: dict[plan.Node, _Iterator] = {}
        self._numbers: dict[plan.Node, int] = {}
        self._leftovers: dict[plan.Node, Leftovers] = {}
        self._token = f"tfload_{secrets.token_hex(4)}"

    def next(self, node: plan.Node, survey: Survey) -> list[tf.Tensor]:
        sizes = survey.shrunk_sizes()
        handle = self._iterator(node, survey).handle
        if sizes != survey.shrunk_sizes():
            self.refresh(survey)
        # The plain op hands every call to another thread and back, which is a fifth of a small step.
        return tf.raw_ops.IteratorGetNextSync(iterator=handle, **dataset_ops.signature(plan.specs_of(node)))

    def refresh(self, survey: Survey) -> None:
        sizes = survey.shrunk_sizes()
        for node in [node for node in self._made if node in survey.upstream]:
            self._iterator(node, survey)
        if sizes != survey.shrunk_sizes():
            self.refresh(survey)

    def _iterator(self, node: plan.Node, survey: Survey) -> _Iterator:
        own, shared = survey.region(node)
        sources = {source: self._iterator(source, survey) for source in shared}
        basis = [_basis(member, survey) for member in own], [source.name for source in sources.values()]
        old = self._made.get(node)
        if old is not None and old.basis == basis:
            return old
        with self._graph.as_default(), tf.control_dependencies(None), on_own_cpu():
            name = self._graph.unique_name("iterator")
            host = _SessionHost(self._graph, self._once, f"{self._token}/{name}", sources, self._leftovers)
            streams = []
            budget = session_budget()

            def make() -> tf.data.Dataset:
                claims = [self._claim(member, name) for member in own]
                with budget:
                    streams.append(Lowering(survey, host, budget).elements(node))
                # A take blocks one of the session's threads, which may be its only one.
                dataset = streams[0].dataset
                # A Dataset of the user's keeps its own autotuning.
                dataset = dataset.with_options(chain_settings()) if isinstance(node, plan.Given) else tuned(dataset)
                with tf.control_dependencies(claims):
                    return dataset_ops.restructured(dataset, plan.specs_of(node))

            factory, spec = dataset_ops.trace(make)
            dataset_ops.keeping(streams[0].dataset, budget)
            with tf.control_dependencies(host.handed_over):
                handle = tf.raw_ops.OneShotIterator(dataset_factory=factory, **dataset_ops.signature(spec))
            if old is not None:
                tf_internals.redirect(old.handle.op, 0, handle)
            self._made[node] = _Iterator(old.handle if old else tf.identity(handle), basis, streams[0], name)
        return self._made[node]

    def _claim(self, node: plan.Node, claimant: str) -> tf.Operation:
        """Fail if two iterators of a session each run a copy of the node, which would repeat its elements."""
        name = f"{self._token}/claims_{self._numbers.setdefault(node, len(self._numbers))}"
        table = tf.raw_ops.MutableHashTableV2(key_dtype=tf.string, value_dtype=tf.bool, shared_name=name)
        with tf.control_dependencies([tf.raw_ops.LookupTableInsertV2(table_handle=table, keys=claimant, values=True)]):
            alone = tf.equal(tf.raw_ops.LookupTableSizeV2(table_handle=table), 1)
        return error_handling.require(
            alone,
            ConversionError,
            f"the input that starts with the queue {plan.place_of(node)} has a second consumer that tfload could not "
            "foresee: this session has run a tensor from before a batch call as well as the batch, or the graph got "
            "the consumer after the session first ran. In TF1 the two split the examples. Use only the batched "
            "tensors, or give the second consumer a producer and a reader of its own.",
        )


def _basis(node: plan.Node, survey: Survey) -> object:
    """All that can change how the node is lowered, as the program builds its graph."""
    if not isinstance(node, plan.Queue):
        return node
    return node, list(node.feeds), survey.twin_size(node), survey.has_leftovers(node)


class _SessionHost:
    """A one-shot iterator's function can capture nothing, so tensors reach it through variables found by name."""

    scope = ""
    earlier: tf.Tensor | None = None

    def __init__(
        self,
        graph: tf.Graph,
        once: set[tf.Operation],
        name: str,
        sources: dict[plan.Node, _Iterator],
        leftovers: dict[plan.Node, Leftovers],
    ) -> None:
        self.once = once
        self.handed_over: list[tf.Operation] = []
        self._graph, self._name, self._sources, self._leftovers = graph, name, sources, leftovers

    def large(self, constant: tf.Tensor) -> tf.Tensor:
        variable = {"dtype": constant.dtype, "shape": constant.shape}
        name = f"{self._name}/{len(self.handed_over)}"
        with self._graph.as_default():
            handle = tf.raw_ops.VarHandleOp(shared_name=name, **variable)
            self.handed_over.append(tf.raw_ops.AssignVariableOp(resource=handle, value=constant))
        handle = tf.raw_ops.VarHandleOp(shared_name=name, **variable)
        return tf.ensure_shape(tf.raw_ops.ReadVariableOp(resource=handle, dtype=constant.dtype), constant.shape)

    def leftovers(self, queue: plan.Queue) -> Leftovers:
        return self._leftovers.setdefault(queue, Leftovers(queue.specs))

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
