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
from tfload.runtime import keras_patches, tf_internals

# The local views of datasets that are on a server, with that server.
on_server: "weakref.WeakKeyDictionary[tf.data.Dataset, tuple[object, remote_dataset.SerializedDataset]]" = (
    weakref.WeakKeyDictionary()
)
tracing = threading.local()


class _FedLoop:
    """A program whose batches come from here. One group crosses the network while the one before it runs."""

    def __init__(self, link: RemoteSession, step: Any, spec: Any, call: Callable[[Any, list[tf.Tensor]], Any]) -> None:
        self._link = link
        self._sent: Future[Any] | None = None
        specs = packing.packed_specs(spec)
        with link.graph.as_default(), tf.device("CPU:0"):
            self._given = [tf.compat.v1.placeholder(one.dtype, one.shape) for one in specs]
            queue = tf.queue.FIFOQueue(2, [one.dtype for one in specs])
            self._put = queue.enqueue(self._given)
            taken = queue.dequeue()
        steps = tf.function(lambda *packed: packing.loop(step, *packing.unpacking(packed)), autograph=False)
        self._results = call(steps.get_concrete_function(*specs), taken)

    def start(self, batches: list[packing.Arrays], after: Future[Any] | None) -> list[Future[Any]]:
        self._sent = self._link.start(self._put, dict(zip(self._given, packing.pack(batches), strict=True)), self._sent)
        return [self._sent, self._link.start(self._results, after=after)]


class _RemoteStep:
    """One trace of a step, as a Program."""

    def __init__(self, station: "RemoteModel", step: Callable[[Any], Any], spec: Any, jit: bool, reader: Any) -> None:
        self._station, self.pace = station, 1
        self.used: list[VariableCopy] = []
        self.written: list[VariableCopy] = []
        tracing.is_on = True
        try:
            traced, self._result = packing.traced(step, spec, jit)
        finally:
            tracing.is_on = False
        self._drawing = remote_dataset.DatasetLoop(reader, traced, self._call) if reader else None
        self._fed = None if reader else _FedLoop(station.link, traced, spec, self._call)

    def _call(self, function: Any, given: list[tf.Tensor]) -> list[tf.Tensor]:
        results, self.used, self.written = self._station.mirror.call(function, given)
        return results

    def start(self, batches: list[packing.Arrays]) -> Callable[[], list[Any]]:
        station = self._station
        if self not in station.supplied:
            station.mirror.push(self.used, self.written)
            station.supplied.add(self)
        if self._drawing:
            flat = self._drawing.start(batches)
        else:
            assert self._fed is not None
            futures = self._fed.start(batches, station.last)
            station.last = futures[-1]

            def flat() -> list[Any]:
                _, (done, *packed) = map(station.link.wait, futures)
                return packing.unpack(done, packed)

        return lambda: [packing.StepResult(self._result, result) for result in flat()]


class RemoteModel:
    """All that one model has on a server."""

    def __init__(self, link: RemoteSession, server: object) -> None:
        self.link, self.mirror, self.server = link, VariableMirror(link), server
        # The programs whose variables have been sent since the model was last up to date.
        self.supplied: set[_RemoteStep] = set()
        self.last: Future[Any] | None = None
        self._backends: dict[str, tuple[Any, RemoteBackend]] = {}

    def backend(self, model: Any, kind: str, stock: Any) -> "RemoteBackend":
        """Traces last as long as Keras's own function, `stock`, does."""
        if kind not in self._backends or self._backends[kind][0] is not stock:
            self._backends[kind] = stock, RemoteBackend(self, model, kind)
        return self._backends[kind][1]

    def settle(self) -> None:
        self.mirror.pull()
        self.supplied.clear()


class RemoteBackend:
    """The backend for one kind of step."""

    def __init__(self, station: RemoteModel, model: Any, kind: str) -> None:
        self._station, self.settle = station, station.settle
        own = getattr(model, f"{kind}_step")
        # Only tf-keras lets AutoGraph convert a step.
        own = own if keras_override.is_keras_3(model) else tf.function(own)

        def step(batch: Any) -> Any:
            result = own(batch)
            keras_patches.count_step(model, kind)
            return result

        def make(spec: Any, reader: remote_dataset.RemoteIterator | None = None) -> _RemoteStep:
            return _RemoteStep(station, step, spec, bool(model.jit_compile), reader)

        self._make, self._variants = make, packing.TraceCache(make)
        self._drawn: dict[remote_dataset.SerializedDataset, tuple[remote_dataset.RemoteIterator, _RemoteStep]] = {}
        self._iterator: Callable[[], Any] = lambda: None

    def cargo(self, iterator: Any) -> Iterator[tuple[TracedStep, packing.Arrays]]:
        # tfload.Monitor wraps the iterator.
        inner = getattr(iterator, "inner", iterator)
        dataset = tf_internals.dataset_of(inner)
        server, data = (None, None) if dataset is None else on_server.get(dataset, (None, None))
        if data is not None and server is self._station.server:
            return self._tickets(data, inner)
        return self._variants.cargo(iterator)

    def _tickets(
        self, data: remote_dataset.SerializedDataset, iterator: Any
    ) -> Iterator[tuple[TracedStep, packing.Arrays]]:
        """Keras's own iterator is never read. A new one means that it wants a new pass."""
        if data not in self._drawn:
            reader = remote_dataset.RemoteIterator(data, self._station.link)
            self._drawn[data] = reader, self._make(data.spec, reader)
        reader, program = self._drawn[data]
        if self._iterator() is not iterator:
            self._iterator = weakref.ref(iterator)
            reader.restart()
        while True:
            yield program, []
