"""A model's steps, traced here and run in a server's session."""

import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

import tensorflow as tf

from tfload.distribute.network.remote_session import RemoteSession
from tfload.distribute.remote import remote_dataset
from tfload.distribute.remote.variable_mirror import VariableCopy, VariableMirror
from tfload.distribute.steps import keras_override, packing
from tfload.distribute.steps.step_batcher import TracedStep
from tfload.runtime import tf_internals
from tfload.runtime.keras import keras_patches

# The local views of datasets that are on a server, with that server.
on_server: "weakref.WeakKeyDictionary[tf.data.Dataset, tuple[object, remote_dataset.SerializedDataset]]" = (
    weakref.WeakKeyDictionary()
)
tracing = threading.local()


class _FedLoop:
    """Runs steps on batches from this process. One group crosses the network while the one before it runs."""

    def __init__(
        self, remote_model: "RemoteModel", step: Any, spec: Any, call: Callable[[Any, list[tf.Tensor]], Any]
    ) -> None:
        self._remote_model = remote_model
        self._sent: Future[Any] | None = None
        specs = packing.packed_specs(spec)
        with remote_model.session.graph.as_default(), tf.device("CPU:0"):
            self._placeholders = [tf.compat.v1.placeholder(part.dtype, part.shape) for part in specs]
            queue = tf.queue.FIFOQueue(2, [part.dtype for part in specs])
            self._put = queue.enqueue(self._placeholders)
            taken = queue.dequeue()
        steps = tf.function(lambda *packed: packing.run_steps(step, *packing.unpack_in_graph(packed)), autograph=False)
        self._results = call(steps.get_concrete_function(*specs), taken)

    def start(self, batches: list[packing.Arrays]) -> Callable[[], list[Any]]:
        remote_model, session = self._remote_model, self._remote_model.session
        feeds = dict(zip(self._placeholders, packing.pack(batches), strict=True))
        self._sent = sent = session.start(self._put, feeds, after=self._sent)
        remote_model.last_run = run = session.start(self._results, after=remote_model.last_run)

        def wait() -> list[Any]:
            session.wait(sent)
            done, *packed = session.wait(run)
            return packing.unpack(done, packed)

        return wait


class _RemoteStep:
    """A TracedStep on the server. With a `reader`, its batches come from a dataset there."""

    def __init__(
        self, remote_model: "RemoteModel", step: Callable[[Any], Any], spec: Any, jit: bool, reader: Any
    ) -> None:
        self._remote_model, self.reader, self.group_size = remote_model, reader, 1
        self.used: list[VariableCopy] = []
        self.written: list[VariableCopy] = []
        tracing.is_on = True
        try:
            traced, self._result = packing.trace_step(step, spec, jit)
        finally:
            tracing.is_on = False
        self._loop: remote_dataset.DatasetLoop | _FedLoop
        if reader:
            self._loop = remote_dataset.DatasetLoop(reader, traced, self._call)
        else:
            self._loop = _FedLoop(remote_model, traced, spec, self._call)

    def _call(self, function: Any, arguments: list[tf.Tensor]) -> list[tf.Tensor]:
        results, self.used, self.written = self._remote_model.mirror.call(function, arguments)
        return results

    def start(self, batches: list[packing.Arrays]) -> Callable[[], list[Any]]:
        remote_model = self._remote_model
        if self not in remote_model.pushed_steps:
            remote_model.mirror.push(self.used, self.written)
            remote_model.pushed_steps.add(self)
        wait = self._loop.start(batches)
        return lambda: [packing.StepResult(self._result, flat) for flat in wait()]


class RemoteModel:
    """All that one model has on a server: a session, copies of its variables, and its traces."""

    def __init__(self, session: RemoteSession, server: object) -> None:
        self.session, self.mirror, self.server = session, VariableMirror(session), server
        # The steps whose variables have been sent since the model was last up to date.
        self.pushed_steps: set[_RemoteStep] = set()
        self.last_run: Future[Any] | None = None
        self._backends: dict[str, tuple[Any, RemoteBackend]] = {}

    def backend(self, model: Any, kind: str, keras_step: Any) -> "RemoteBackend":
        """The backend for one `kind` of step. Its traces last as long as Keras's own function does."""
        if kind not in self._backends or self._backends[kind][0] is not keras_step:
            self._backends[kind] = keras_step, RemoteBackend(self, model, kind)
        return self._backends[kind][1]

    def sync(self) -> None:
        self.mirror.pull()
        self.pushed_steps.clear()


class RemoteBackend:
    """The Backend that runs one kind of a model's step on the server."""

    def __init__(self, remote_model: RemoteModel, model: Any, kind: str) -> None:
        self._remote_model, self.sync = remote_model, remote_model.sync
        model_step = getattr(model, f"{kind}_step")
        if not keras_override.is_keras_3(model):
            # Only tf-keras lets AutoGraph convert a step.
            model_step = tf.function(model_step)

        def step(batch: Any) -> Any:
            result = model_step(batch)
            keras_patches.count_step(model, kind)
            return result

        def trace(spec: Any, reader: remote_dataset.RemoteIterator | None = None) -> _RemoteStep:
            return _RemoteStep(remote_model, step, spec, bool(model.jit_compile), reader)

        self._trace, self._traces = trace, packing.TraceCache(trace)
        self._dataset_steps: dict[remote_dataset.SerializedDataset, _RemoteStep] = {}
        self._iterator: Callable[[], Any] = lambda: None

    def steps(self, iterator: Any) -> Iterator[tuple[TracedStep, packing.Arrays]]:
        # tfload.Monitor wraps the iterator.
        inner = getattr(iterator, "inner", iterator)
        dataset = tf_internals.dataset_of(inner)
        if dataset is not None and dataset in on_server:
            server, data = on_server[dataset]
            if server is self._remote_model.server:
                return self._server_side_steps(data, inner)
        return self._traces.steps(iterator)

    def _server_side_steps(
        self, data: remote_dataset.SerializedDataset, iterator: Any
    ) -> Iterator[tuple[TracedStep, packing.Arrays]]:
        """Steps that take their batches on the server. Keras's iterator is not read: a new one means a new pass."""
        if data not in self._dataset_steps:
            reader = remote_dataset.RemoteIterator(data, self._remote_model.session)
            self._dataset_steps[data] = self._trace(data.spec, reader)
        step = self._dataset_steps[data]
        if self._iterator() is not iterator:
            self._iterator = weakref.ref(iterator)
            step.reader.restart()
        while True:
            yield step, []
