"""`from_queue_pipeline`."""

import contextlib
import secrets
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from tfload.engine import pipeline
from tfload.engine.budget import Budget
from tfload.engine.cache import disk
from tfload.engine.dataset import wrapper
from tfload.engine.explain import Explanation
from tfload.engine.map import subgraph
from tfload.engine.map.subgraph import Subgraph
from tfload.engine.plan.caching import CACHE_INDEX
from tfload.errors import ConversionError, OptionError, caller, warn
from tfload.runtime import dataset_ops
from tfload.runtime.memory import budget_bytes, default_budget
from tfload.v1.graph import copying, fallback, plan
from tfload.v1.graph.fallback import NotConvertible
from tfload.v1.graph.queue_ops import Recogniser
from tfload.v1.graph.survey import Survey
from tfload.v1.lowering.nodes import Lowering, tuned
from tfload.v1.lowering.stream import Stream
from tfload.v1.wiring import Wiring

_KEYS = tf.compat.v1.GraphKeys


def from_queue_pipeline(build: Callable[[], Any], *, memory_budget: int | str | None = None) -> tf.data.Dataset:
    """The elements that a TF1 input function gave to successive `Session.run` calls, as a plain Dataset.

    >>> data = from_queue_pipeline(lambda: old.inputs("train.dat", 32))
    >>> model.fit(data, steps_per_epoch=1000, epochs=3)

    Args:
        build: Called once, with no arguments, in a TF1 graph of its own. It may use tfload.v1 or TensorFlow's
            own queues, and returns tensors, alone or in lists, tuples and dicts. Lists become tuples.
        memory_budget: Bytes, or text such as "512MB".

    Raises:
        tfload.ConversionError: If the pipeline cannot be converted exactly, with the reason.
    """
    if not callable(build):
        raise OptionError(f"build={build!r} is not valid. Give a function, such as lambda: inputs(path, 32).")
    total = budget_bytes(memory_budget)
    wiring = Wiring(tf.Graph(), detached=True)
    seeds = plan.seeds_or_none(*tf.compat.v1.get_seed(None))
    wiring.graph.seed = seeds and hash(seeds) % 2**31
    with wiring.graph.as_default(), _as_in_tf1(), default_budget(memory_budget):
        structure = _as_tensors(build())
    outputs = tuple(tf.nest.flatten(structure, expand_composites=True))
    root = plan.Queue(tuple(tf.TensorSpec(t.shape, t.dtype.base_dtype) for t in outputs), [plan.Feed(outputs)], "")
    try:
        survey = _survey(root, wiring)
        host = _EagerHost(wiring, [*survey.cuts_above(root), *survey.datasets_above(root)])
    except NotConvertible as reason:
        raise ConversionError(
            f"{caller()}: this input cannot become a Dataset, because {reason}. Change that, or run it in a "
            "session. If Python code feeds it, give that code to tf.data.Dataset.from_generator."
        ) from None
    with tf.device("CPU:0"):
        flat, stream, budget = _lowered(root, survey, host, total)
        dataset = dataset_ops.nested(flat, tf.nest.map_structure(tf.type_spec_from_value, structure))
    # The graph owns the Python functions of its py_func ops.
    dataset_ops.keeping(dataset, wiring.graph, host, budget)
    settings = pipeline.chain_settings()
    # Its pools and shared iterators are outside tf.data's checkpoints.
    settings.experimental_external_state_policy = tf.data.experimental.ExternalStatePolicy.FAIL
    return wrapper.sealed(pipeline.finish(dataset, None, stream.endless, settings, _explanation(survey, budget)))


def _lowered(
    root: plan.Queue, survey: Survey, host: "_EagerHost", total: int
) -> tuple[tf.data.Dataset, Stream, Budget]:
    """Return a Dataset of flat tuples, the stream that each of its iterators runs, and its budget."""
    streams, budget, sizes = [], Budget(total), survey.shrunk_sizes()

    def start(earlier: tf.Tensor) -> tf.data.Dataset:
        host.start(earlier)
        streams.append(Lowering(survey, host, budget).elements(root))
        return dataset_ops.restructured(streams[0].dataset, root.specs)

    flat = dataset_ops.flat_map(host.opening(), start)
    if sizes != survey.shrunk_sizes():
        return _lowered(root, survey, host, total)
    with budget:  # It refuses what does not fit.
        return flat, streams[0], budget


def _explanation(survey: Survey, budget: Budget) -> Explanation:
    readers = sorted({f"{node.reader.kind}Reader" for node in survey.upstream if isinstance(node, plan.Read)})
    pools = [f"{node.pool.most:,}" for node in survey.upstream if isinstance(node, plan.Queue) and node.pool]
    shuffle = "only that of the producers"
    if pools:
        shuffle = f"as in the queues, in pools of up to {' and '.join(pools)} examples"
    cache = "none"
    if any(reservation.purpose == CACHE_INDEX for reservation in budget.reservations):
        cache = f"decoded examples, in {disk.default_folder()}"
    return Explanation(
        f"a TF1 input function, streamed from {' and '.join(readers) or 'tensors'}", shuffle, cache, budget
    )


@contextlib.contextmanager
def _as_in_tf1() -> Iterator[None]:
    """TF1's control flow, its variables, and its shapes, whose dimensions have `.value`."""
    v1 = tf.compat.v1
    with fallback.without_deprecation_notices(), contextlib.ExitStack() as stack:
        if v1.control_flow_v2_enabled():
            v1.disable_control_flow_v2()
            stack.callback(v1.enable_control_flow_v2)
        if v1.resource_variables_enabled():
            v1.disable_resource_variables()
            stack.callback(v1.enable_resource_variables)
        if isinstance(tf.TensorShape([1])[0], int):
            v1.disable_v2_tensorshape()
            stack.callback(v1.enable_v2_tensorshape)
        yield


def _as_tensors(result: Any) -> Any:
    if isinstance(result, dict) and result:
        return {key: _as_tensors(item) for key, item in result.items()}
    if isinstance(result, list | tuple) and result:
        return tuple(map(_as_tensors, result))
    if not tf.is_tensor(result):
        raise ConversionError(
            f"{caller()}: the input function returned {result!r}, which is not a tensor. "
            "Return only its tensors, as in lambda: inputs(...)[:2]."
        )
    return tf.identity(result) if isinstance(result, tf.Variable) else result


def _survey(root: plan.Queue, wiring: Wiring) -> Survey:
    added = wiring.graph.get_collection(_KEYS.QUEUE_RUNNERS)
    recognise = Recogniser(dict.fromkeys([*added, *wiring.runners]))
    survey = Survey([root], lambda op: wiring.resolve(op) or recognise(op))
    for part in survey.cuts.values():
        wiring.require_unconditional(part)
        fallback.require_portable(part, in_session=False)
    survey.require_no_lost_remainder(root)
    if not survey.upstream[root]:
        raise NotConvertible("its tensors come from no producer, reader or queue")
    return survey


class _EagerHost:
    """Each iterator is a new session: it initialises the variables and tables, and starts every stream."""

    def __init__(self, wiring: Wiring, parts: list[Subgraph]) -> None:
        self.scope = f"tfload_{secrets.token_hex(4)}/"
        self.once = wiring.once
        self.earlier: tf.Tensor | None = None
        self._large: dict[str, tf.Tensor] = {}
        self._shared: dict[plan.Node, tuple[tf.Tensor, Stream]] = {}
        self._setup = _setup(wiring.graph, parts)
        with tf.init_scope(), tf.device("CPU:0"):
            self._iterators = tf.Variable(0, trainable=False, dtype=tf.int64) if tf.executing_eagerly() else None

    def opening(self) -> tf.data.Dataset:
        """One element: the number of earlier iterators."""
        opening = tf.data.Dataset.range(1)
        for part in self._setup:

            def run(number: tf.Tensor, part: Subgraph = part) -> list[tf.Tensor]:
                with tf.control_dependencies(copying.copy(part, {}, self.scope)):
                    return [tf.identity(number)]

            opening = dataset_ops.MapFunction.from_tf1(run, [dataset_ops.INT64], is_inline=False).map(opening)
        counter = self._iterators
        if counter is None:
            return opening
        return dataset_ops.apply(opening, lambda _: counter.assign_add(1) - 1)

    def start(self, earlier: tf.Tensor) -> None:
        """Begin to lower the plan, with none of the iterators of an earlier try."""
        self.earlier, self._shared = earlier, {}

    def large(self, constant: tf.Tensor) -> tf.Tensor:
        if constant.name not in self._large:
            with tf.init_scope(), tf.device("CPU:0"):
                self._large[constant.name] = tf.constant(tf.get_static_value(constant), constant.dtype)
        return self._large[constant.name]

    def leftovers(self, queue: plan.Queue) -> None:
        return None

    def shared(self, node: plan.Node, lower: Callable[[], Stream]) -> tuple[tf.Tensor, Stream]:
        if node not in self._shared:
            stream = lower()
            self._shared[node] = (
                dataset_ops.start_iterator(dataset_ops.restructured(tuned(stream.dataset), plan.specs_of(node))),
                stream,
            )
        return self._shared[node]


def _setup(graph: tf.Graph, parts: list[Subgraph]) -> list[Subgraph]:
    """The initialisers of the variables that the parts use, and then those of their tables."""
    used = {op for part in parts for op in part.ops if op.type in copying.VARIABLES | copying.TABLES}

    def running(op: tf.Operation) -> Subgraph:
        with graph.as_default(), tf.control_dependencies([op]):
            part = subgraph.cut([tf.constant(True)], lambda _: False)
        fallback.require_portable(part, in_session=False)
        return part

    tables = [running(op) for op in _table_initializers(graph) if not used.isdisjoint(subgraph.parents(op))]
    used.update(op for part in tables for op in part.ops)
    _require_no_other_writes({op for part in (*parts, *tables) for op in part.ops})
    variables: list[Subgraph] = []
    listed = {v.op: v for key in (_KEYS.LOCAL_VARIABLES, _KEYS.GLOBAL_VARIABLES) for v in graph.get_collection(key)}
    # Backwards, since an initial value can only read a variable that was made earlier.
    for op in reversed(graph.get_operations()):
        if op in used and op.type in copying.VARIABLES:
            if op not in listed:
                raise NotConvertible(f"it reads the variable {op.name!r}, which the program initialises itself")
            if listed[op] in graph.get_collection(_KEYS.GLOBAL_VARIABLES):
                warn(
                    f"The input reads the variable {op.name!r}. In a Dataset it starts from its initial value for "
                    "each iterator: no checkpoint restores it, and training does not change it."
                )
            variables.insert(0, running(listed[op].initializer))
            used.update(variables[0].ops)
    return [*variables, *tables]


def _table_initializers(graph: tf.Graph) -> list[tf.Operation]:
    """With each tf.group replaced by its members."""

    def members(op: tf.Operation) -> list[tf.Operation]:
        if op.type != "NoOp":
            return [op]
        return [member for earlier in op.control_inputs for member in members(earlier)]

    listed = map(graph.as_graph_element, graph.get_collection(_KEYS.TABLE_INITIALIZERS))
    return list(dict.fromkeys(member for item in listed for member in members(getattr(item, "op", item))))


def _require_no_other_writes(ops: set[tf.Operation]) -> None:
    """Nothing runs but `ops`, so a table that another op fills would give its default for every key."""
    for table in (op for op in ops if op.type in copying.TABLES):
        for user in table.outputs[0].consumers():
            if user.type == "LookupTableInsertV2" and user not in ops:
                raise NotConvertible(f"it reads the table {table.name!r}, which the program fills itself")
