"""A Dataset that runs in a session, on a server or against the tf.data service, and a local view of it."""

import re
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from typing import Any

import tensorflow as tf

from tfload.distribute.network.remote_session import RemoteSession, server_message
from tfload.distribute.remote.variable_mirror import op_types
from tfload.distribute.steps import packing
from tfload.distribute.steps.step_batcher import StepBatcher
from tfload.engine.dataset import wrapper
from tfload.errors import OptionError, RemoteError, caller
from tfload.runtime import dataset_ops, py_dataset

_no_autograph = tf.autograph.experimental.do_not_convert
_CALLS_PYTHON = re.compile(r"callback.*pyfunc_")


def serialize(dataset: tf.data.Dataset) -> bytes:
    variant, ignore_state = tf.data.experimental.to_variant(dataset), 1
    return tf.raw_ops.DatasetToGraphV2(
        input_dataset=variant, external_state_policy=ignore_state, strip_device_assignment=True
    ).numpy()


def portable_graph(dataset: Any, place: str) -> Any:
    """The GraphDef of a Dataset that is to run on `place`. Raises if it cannot run in another process."""
    if not isinstance(dataset, tf.data.Dataset):
        raise OptionError(f"{caller()}: {type(dataset).__name__} cannot run on {place}. Give a tf.data.Dataset.")
    try:
        graph = tf.compat.v1.GraphDef.FromString(serialize(wrapper.alone(dataset)))
        # An inner dataset that cannot be serialised is left as a constant, with no error.
        is_opaque = any(node.op == "Const" and node.attr["dtype"].type == tf.variant for node in graph.node)
        if not is_opaque and "GeneratorDataset" not in op_types(graph):
            _require_seeds(graph, place)
            return graph
    except tf.errors.OpError as error:
        if "GeneratorDataset" not in error.message:
            problem = error.message.rpartition("}} ")[2]
            raise RemoteError(f"{caller()}: the dataset cannot be sent to {place} ({problem}). Use it here.") from None
    raise RemoteError(
        f"{caller()}: the dataset is read by Python code in this process, which cannot run on {place}. That goes for "
        'generators, on_error="skip" and formats that TensorFlow lacks. Use it here, with workers= for a generator.'
    )


def _require_seeds(graph: Any, place: str) -> None:
    """Refuse a fixed shuffle with no seed. Each copy would draw its own order, so `take` and `skip` would overlap."""
    nodes = {node.name: node for node in graph.node}
    for node in nodes.values():
        if node.op.startswith("ShuffleDataset") and not node.attr["reshuffle_each_iteration"].b:
            seeds = [nodes[name.partition(":")[0]] for name in node.input[2:4]]
            if all(seed.op == "Const" and not tf.make_ndarray(seed.attr["value"].tensor) for seed in seeds):
                raise OptionError(
                    f"{caller()}: a shuffle with reshuffle_each_iteration=False and no seed would not keep its order "
                    f"on {place}. Give it a seed."
                )


class SerializedDataset:
    """A Dataset as a graph of flat tensors that can be sent. `place` names the destination in errors."""

    def __init__(self, dataset: tf.data.Dataset, place: str) -> None:
        self.spec, self.place = dataset.element_spec, place
        self.flat = wrapper.alone(dataset).map(_no_autograph(lambda *element: tuple(packing.tensors(element))))
        self.graph = serialize(self.flat)


class RemoteIterator:
    """An iterator over the dataset in one session. The dataset lives as long, so that each pass has a new order."""

    def __init__(self, data: SerializedDataset, session: RemoteSession) -> None:
        self.data, self.session = data, session
        self._types = dataset_ops.signature(data.flat.element_spec)
        with session.graph.as_default(), tf.device("CPU:0"):
            name, graph = session.graph.unique_name("tfload_data"), tf.compat.v1.placeholder(tf.string, [])
            kept = tf.raw_ops.VarHandleOp(dtype=tf.variant, shape=[], shared_name=name)
            keep = tf.raw_ops.AssignVariableOp(resource=kept, value=tf.raw_ops.DatasetFromGraph(graph_def=graph))
            self.handle = tf.raw_ops.IteratorV2(shared_name=f"{name}_iterator", container="", **self._types)
            dataset = tf.raw_ops.ReadVariableOp(resource=kept, dtype=tf.variant)
            self._restart = tf.raw_ops.MakeIterator(dataset=dataset, iterator=self.handle)
        session.run(keep, {graph: data.graph})

    def restart(self) -> None:
        self.session.run(self._restart)

    def step_loop(self, step: Any) -> Any:
        """A concrete function of a count and `handle`, which runs a traced step on the next batches."""

        def steps(count: tf.Tensor, handle: tf.Tensor) -> list[tf.Tensor]:
            def source(_: tf.Tensor) -> Any:
                with tf.device("CPU:0"):
                    batch = tf.raw_ops.IteratorGetNextAsOptional(iterator=handle, **self._types)
                    has_batch = tf.raw_ops.OptionalHasValue(optional=batch)
                return has_batch, lambda: tf.raw_ops.OptionalGetValue(optional=batch, **self._types)

            return packing.run_steps(step, count, source)

        specs = tf.TensorSpec([], tf.int32), tf.TensorSpec([], tf.resource)
        return tf.function(steps, autograph=False).get_concrete_function(*specs)


class DatasetLoop:
    """A TracedStep whose batches are in the session already. `call` puts a function into the session's graph."""

    def __init__(
        self, reader: RemoteIterator, step: Any, call: Callable[[Any, list[tf.Tensor]], list[tf.Tensor]]
    ) -> None:
        self.reader, self.group_size = reader, 1
        self._last: Future[Any] | None = None
        with reader.session.graph.as_default():
            self._count = tf.compat.v1.placeholder(tf.int32, [])
        self._results = call(reader.step_loop(step), [self._count, reader.handle])

    def start(self, batches: list[packing.Arrays]) -> Callable[[], list[Any]]:
        self._last = future = self.reader.session.start(self._results, {self._count: len(batches)}, self._last)

        def wait() -> list[Any]:
            try:
                done, *packed = self.reader.session.wait(future)
            except tf.errors.OpError as error:
                if not _CALLS_PYTHON.search(server_message(error)):
                    raise
                raise RemoteError(
                    f"The dataset called Python, which cannot run on {self.reader.data.place}. Either it uses "
                    'tf.py_function or on_error="skip", or a record is damaged or fails in `parse`. To see which '
                    "record, read the dataset in a program of its own on that machine."
                ) from None
            return packing.unpack(done, packed)

        return wait


class ElementFetcher:
    """Brings the elements of a remote dataset to this process."""

    def __init__(self, data: SerializedDataset, session: RemoteSession) -> None:
        def call(function: Any, arguments: list[tf.Tensor]) -> list[tf.Tensor]:
            with session.graph.as_default():
                return function(*arguments)

        step, _ = packing.trace_step(lambda element: element, data.spec)
        self._loop = DatasetLoop(RemoteIterator(data, session), step, call)

    def one_pass(self, budget: int) -> Iterator[packing.Arrays]:
        self._loop.reader.restart()
        batcher = StepBatcher(budget)
        while not batcher.has_ended:
            batcher.add(self._loop, [])
            while batcher.results:
                yield batcher.results.popleft()
        batcher.finish()


def local_dataset(data: SerializedDataset, one_pass: Callable[[], Generator[Any, None, None]]) -> tf.data.Dataset:
    """A local Dataset of the flat elements that `one_pass` yields."""
    flat = py_dataset.stream(one_pass, list, *packing.tensors(data.spec))
    return dataset_ops.keeping(flat.map(_no_autograph(lambda *parts: packing.unflatten(data.spec, parts))), flat)
