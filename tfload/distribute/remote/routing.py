"""Inside a `tfload.remote` block, the methods of Keras's models that compute send their steps to the server."""

import collections
import concurrent.futures
import contextlib
import functools
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from tfload.distribute import patching
from tfload.distribute.network import peers
from tfload.distribute.network.remote_session import ServerConnection
from tfload.distribute.remote import callback_analysis, remote_steps
from tfload.distribute.remote.remote_steps import RemoteModel
from tfload.distribute.steps import keras_override
from tfload.distribute.steps.step_batcher import BatchedStepFunction, StepBatcher
from tfload.errors import RemoteError, caller, warn

_KINDS = {
    **{"fit": "train", "evaluate": "test", "predict": "predict"},
    **{f"{kind}_on_batch": kind for kind in ("train", "test", "predict")},
}
# Models whose variables stay on the server between calls.
_MOST_MODELS = 4
_RESCUE_SECONDS = 3.0


# The blocks that are open, the latest last.
blocks: list["Router"] = []


@contextlib.contextmanager
def entered(block: "Router") -> Iterator[None]:
    """Send this thread's calls to the block's server. Other threads' models stay as they are."""
    classes = {tf.keras.Model, *(sys.modules[name].Model for name in ("keras", "tf_keras") if name in sys.modules)}
    methods = {name: functools.partial(_route, name) for name in _KINDS}
    with contextlib.ExitStack() as stack:
        stack.enter_context(patching.calls(block.is_own_thread, tf.GradientTape, gradient=_local_gradient))
        for model_class in classes:
            stack.enter_context(patching.calls(lambda: True, model_class, **methods))
        blocks.append(block)
        stack.callback(blocks.remove, block)
        yield


def _route(name: str, stock: Callable[..., Any], model: Any, /, *given: Any, **named: Any) -> Any:
    """To this thread's innermost block, or else to one that has run this model, whose server may be ahead of it."""
    latest_first = blocks[::-1]
    candidates = [block for block in latest_first if block.is_own_thread()]
    candidates += [block for block in latest_first if id(model) in block.models]
    if not candidates:
        return stock(model, *given, **named)
    return candidates[0].call(model, name, stock, given, named)


def _local_gradient(stock: Callable[..., Any], /, *given: Any, **named: Any) -> Any:
    if not getattr(remote_steps.tracing, "is_on", False):
        warn(
            "These gradients are computed on the client. tfload.remote sends only a Keras model's fit, evaluate, "
            "predict and their _on_batch forms to the server. Put the body of your loop in a model's `train_step`."
        )
    return stock(*given, **named)


class Router:
    def __init__(self, host: ServerConnection, budget: int) -> None:
        self.host, self.budget, self.was_used = host, budget, False
        self._thread = threading.current_thread()
        # Those that have run on the server, by their ids.
        self.models: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._stations: dict[int, tuple[Any, RemoteModel]] = {}
        self._busy: collections.Counter[int] = collections.Counter()
        # For each model that is in a call, the thread that made the outermost, and its method.
        self._callers: dict[int, tuple[int, str]] = {}
        self._changed = threading.Condition()

    def is_own_thread(self) -> bool:
        return threading.current_thread() is self._thread

    def close(self) -> None:
        while self._stations:
            self._stations.popitem()[1][1].link.close()

    def call(self, model: Any, name: str, stock: Callable[..., Any], given: Any, named: Any) -> Any:
        kind, options = _KINDS[name], keras_override.arguments(stock, model, *given, **named)
        keras_override.require_traceable(model, kind)
        if model.distribute_strategy is not keras_override.default_strategy():
            raise RemoteError(
                f"{caller()}: the model has a tf.distribute strategy. Use that or tfload.remote, not both."
            )
        self.was_used, self.models[id(model)] = True, model
        watcher = callback_analysis.first(keras_override.callbacks_in(options.get("callbacks")), kind)
        if watcher and keras_override.together(model) == 1 and kind != "predict":
            warn(
                f"The callback {watcher} may use or stop the model after each batch, so each step waits for the server "
                "and fetches the weights. To be faster, do that once an epoch, or compile with steps_per_execution."
            )
        run = _MethodCall(
            model, kind, StepBatcher(self.budget), lambda: keras_override.step_limit(model, name, options)
        )
        run.in_step = bool(watcher) or name.endswith("_on_batch")
        with (
            self._turn(model, name),
            self._station(model, run) as station,
            keras_override.taken_over(model, kind, run.maker(station), run.settle),
        ):
            result = stock(model, *given, **named)
            return run.predictions(stock) if run.is_deferring else result

    @contextlib.contextmanager
    def _turn(self, model: Any, name: str) -> Iterator[None]:
        """Threads that share a model take turns."""
        key, mine = id(model), (threading.get_ident(), name)
        with self._changed:
            while (holder := self._callers.setdefault(key, mine))[0] != mine[0]:
                # A callback may be waiting for this very thread.
                if holder[1] == "fit":
                    raise RemoteError(
                        f"{caller()}: another thread is training this model on the server. Call {name} when that has "
                        "ended, or from a callback's own thread."
                    )
                self._changed.wait()
        try:
            yield
        finally:
            with self._changed:
                if holder is mine:
                    del self._callers[key]
                self._changed.notify_all()

    @contextlib.contextmanager
    def _station(self, model: Any, run: "_MethodCall") -> Iterator[RemoteModel]:
        key = id(model)
        with self._changed:
            station = self._stations.pop(key)[1] if key in self._stations else RemoteModel(self.host.link(), self)
            self._stations[key] = model, station
            for other in list(self._stations)[:-_MOST_MODELS]:
                if not self._busy[other]:
                    self._stations.pop(other)[1].link.close()
            self._busy[key] += 1
        try:
            yield station
            run.settle()
        except BaseException:
            try:
                if not station.link.is_lost and self.host.peer.is_answering():
                    _rescue(run, station)
            finally:
                if self._stations.pop(key, None):
                    station.link.close()
            raise
        finally:
            self._busy[key] -= 1


def _rescue(run: "_MethodCall", station: RemoteModel) -> None:
    """Keep what was learnt before an error or Ctrl-C, as a local model does."""
    with contextlib.suppress(RemoteError, tf.errors.OpError):
        # Another thread may be left behind, but it must not write the weights later.
        finished = peers.background(run.convoy.finish)
        if concurrent.futures.wait([finished], _RESCUE_SECONDS).done:
            station.settle()
        elif station.supplied:
            warn("The server did not finish its steps in time, so the model has the weights of the last epoch's end.")


class _MethodCall:
    """One call of a model's method."""

    def __init__(self, model: Any, kind: str, convoy: StepBatcher, limit: Callable[[], int | None]) -> None:
        self._model, self._kind, self.convoy, self._limit = model, kind, convoy, limit
        self._ahead: BatchedStepFunction | None = None
        self._outputs: collections.deque[Any] | None = None
        self.in_step = False

    def settle(self) -> None:
        if self._ahead:
            self._ahead.settle()

    def maker(self, station: RemoteModel) -> Callable[[Any], Callable[..., Any]]:
        model = self._model

        def make(stock: Any) -> Callable[..., Any]:
            self.settle()
            backend = station.backend(model, self._kind, stock)
            if self._kind == "predict" and keras_override.is_keras_3(model):
                return functools.partial(self._predict, backend)
            self._ahead = ahead = BatchedStepFunction(
                backend, self.convoy, lambda: keras_override.together(model), self._limit()
            )
            ahead.in_step = self.in_step
            return lambda iterator: _joined(ahead(iterator)) if self._kind == "predict" else ahead(iterator)[-1].logs()

        return make

    @property
    def is_deferring(self) -> bool:
        return self._kind == "predict" and keras_override.is_keras_3(self._model) and not self.in_step

    def _predict(self, backend: remote_steps.RemoteBackend, batches: list[Any]) -> Any:
        """Keras 3 hands over batches, not an iterator. So it gets a blank for each, and the results afterwards."""
        if self._outputs is not None:
            return _joined([self._outputs.popleft() for _ in batches])
        self._backend = backend
        for step in backend.cargo(batches):
            self.convoy.add(*step)
        if self.is_deferring:
            return tf.zeros([1])
        return _joined(self._landed())

    def _landed(self) -> collections.deque[Any]:
        self.convoy.finish()
        self._backend.settle()
        results, self.convoy.results = self.convoy.results, collections.deque()
        return results

    def predictions(self, predict: Callable[..., Any]) -> Any:
        self._outputs = self._landed()
        return predict(self._model, tf.data.Dataset.range(len(self._outputs)).batch(1), verbose=0)


def _joined(results: Any) -> Any:
    def join(*parts: Any) -> Any:
        if parts[0] is None or len(parts) == 1:
            return parts[0]
        return tf.sparse.concat(0, list(parts)) if isinstance(parts[0], tf.SparseTensor) else tf.concat(parts, 0)

    return tf.nest.map_structure(join, *(result.outputs() for result in results))
