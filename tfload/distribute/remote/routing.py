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
def routing_to(block: "Router") -> Iterator[None]:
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


def _route(name: str, original: Callable[..., Any], model: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Send a call to this thread's innermost block, or else to one that has run this model and may be ahead of it."""
    latest_first = blocks[::-1]
    candidates = [block for block in latest_first if block.is_own_thread()]
    candidates += [block for block in latest_first if id(model) in block.models]
    if not candidates:
        return original(model, *args, **kwargs)
    return candidates[0].call(model, name, original, args, kwargs)


def _local_gradient(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if not getattr(remote_steps.tracing, "is_on", False):
        warn(
            "These gradients are computed on the client. tfload.remote sends only a Keras model's fit, evaluate, "
            "predict and their _on_batch forms to the server. Put the body of your loop in a model's `train_step`."
        )
    return original(*args, **kwargs)


class Router:
    """One `tfload.remote` block: runs the calls of Keras's models on its server."""

    def __init__(self, host: ServerConnection, budget: int) -> None:
        self.host, self.budget, self.was_used = host, budget, False
        self._thread = threading.current_thread()
        # Those that have run on the server, by their ids.
        self.models: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._remote_models: dict[int, tuple[Any, RemoteModel]] = {}
        self._busy: collections.Counter[int] = collections.Counter()
        # For each model that is in a call, the thread that made the outermost, and its method.
        self._owners: dict[int, tuple[int, str]] = {}
        self._changed = threading.Condition()

    def is_own_thread(self) -> bool:
        return threading.current_thread() is self._thread

    def close(self) -> None:
        while self._remote_models:
            _, (_, remote_model) = self._remote_models.popitem()
            remote_model.session.close()

    def call(self, model: Any, name: str, original: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        kind, options = _KINDS[name], keras_override.named_arguments(original, model, *args, **kwargs)
        keras_override.require_traceable(model, kind)
        if model.distribute_strategy is not keras_override.default_strategy():
            raise RemoteError(
                f"{caller()}: the model has a tf.distribute strategy. Use that or tfload.remote, not both."
            )
        self.was_used, self.models[id(model)] = True, model
        stateful = callback_analysis.first_stateful(keras_override.callbacks_in(options.get("callbacks")), kind)
        if stateful and keras_override.steps_per_execution(model) == 1 and kind != "predict":
            warn(
                f"The callback {stateful} may use or stop the model after each batch, so each step waits for the "
                "server and fetches the weights. To be faster, do that once an epoch, or compile with "
                "steps_per_execution."
            )
        step_limit = functools.partial(keras_override.step_limit, model, name, options)
        is_lockstep = bool(stateful) or name.endswith("_on_batch")
        call = _MethodCall(model, kind, StepBatcher(self.budget), step_limit, is_lockstep)
        with (
            self._exclusive(model, name),
            self._remote_model(model, call) as remote_model,
            keras_override.override_step(model, kind, functools.partial(call.make_step, remote_model), call.sync),
        ):
            result = original(model, *args, **kwargs)
            return call.predictions(original) if call.is_deferring else result

    @contextlib.contextmanager
    def _exclusive(self, model: Any, name: str) -> Iterator[None]:
        """Make threads that share a model take turns."""
        key, claim = id(model), (threading.get_ident(), name)
        with self._changed:
            while (owner := self._owners.setdefault(key, claim))[0] != claim[0]:
                # A callback may be waiting for this very thread.
                if owner[1] == "fit":
                    raise RemoteError(
                        f"{caller()}: another thread is training this model on the server. Call {name} when that has "
                        "ended, or from a callback's own thread."
                    )
                self._changed.wait()
        try:
            yield
        finally:
            with self._changed:
                if owner is claim:
                    del self._owners[key]
                self._changed.notify_all()

    @contextlib.contextmanager
    def _remote_model(self, model: Any, call: "_MethodCall") -> Iterator[RemoteModel]:
        """The model's state on the server. After an error, the weights are fetched and the state is dropped."""
        key = id(model)
        with self._changed:
            if key in self._remote_models:
                _, remote_model = self._remote_models.pop(key)
            else:
                remote_model = RemoteModel(self.host.session(), self)
            self._remote_models[key] = model, remote_model
            for oldest in list(self._remote_models)[:-_MOST_MODELS]:
                if not self._busy[oldest]:
                    self._remote_models.pop(oldest)[1].session.close()
            self._busy[key] += 1
        try:
            yield remote_model
            call.sync()
        except BaseException:
            try:
                if not remote_model.session.is_lost and self.host.peer.is_answering():
                    _rescue(call, remote_model)
            finally:
                if self._remote_models.pop(key, None):
                    remote_model.session.close()
            raise
        finally:
            self._busy[key] -= 1


def _rescue(call: "_MethodCall", remote_model: RemoteModel) -> None:
    """Keep what was learnt before an error or Ctrl-C, as a local model does."""
    with contextlib.suppress(RemoteError, tf.errors.OpError):
        # Another thread may be left behind, but it must not write the weights later.
        finished = peers.background(call.batcher.finish)
        if concurrent.futures.wait([finished], _RESCUE_SECONDS).done:
            remote_model.sync()
        elif remote_model.pushed_steps:
            warn("The server did not finish its steps in time, so the model has the weights of the last epoch's end.")


class _MethodCall:
    """One call of a model's method."""

    def __init__(
        self, model: Any, kind: str, batcher: StepBatcher, limit: Callable[[], int | None], is_lockstep: bool
    ) -> None:
        self._model, self._kind, self._limit = model, kind, limit
        self.batcher, self.is_lockstep = batcher, is_lockstep
        self._step_function: BatchedStepFunction | None = None
        self._outputs: collections.deque[Any] | None = None

    def sync(self) -> None:
        if self._step_function:
            self._step_function.sync()

    def make_step(self, remote_model: RemoteModel, keras_step: Any) -> Callable[..., Any]:
        """The function that takes the place of `keras_step`."""
        self.sync()
        backend = remote_model.backend(self._model, self._kind, keras_step)
        if self._kind == "predict" and keras_override.is_keras_3(self._model):
            return functools.partial(self._predict, backend)
        step = BatchedStepFunction(backend, self.batcher, self._model, self._limit(), self.is_lockstep)
        self._step_function = step
        if self._kind == "predict":
            return lambda iterator: _joined(step(iterator))
        return lambda iterator: step(iterator)[-1].logs()

    @property
    def is_deferring(self) -> bool:
        return self._kind == "predict" and keras_override.is_keras_3(self._model) and not self.is_lockstep

    def _predict(self, backend: remote_steps.RemoteBackend, batches: list[Any]) -> Any:
        """Stand in for Keras 3's predict function, which is given batches and not an iterator.

        So as not to wait for the server, it first returns dummies. `predictions` then supplies the real results.
        """
        if self._outputs is not None:
            return _joined([self._outputs.popleft() for _ in batches])
        self._backend = backend
        for step in backend.steps(batches):
            self.batcher.add(*step)
        if self.is_deferring:
            return tf.zeros([1])
        return _joined(self._all_results())

    def _all_results(self) -> collections.deque[Any]:
        self.batcher.finish()
        self._backend.sync()
        results, self.batcher.results = self.batcher.results, collections.deque()
        return results

    def predictions(self, predict: Callable[..., Any]) -> Any:
        """Have Keras's `predict` join the server's results, by running it again over dummy batches."""
        self._outputs = self._all_results()
        return predict(self._model, tf.data.Dataset.range(len(self._outputs)).batch(1), verbose=0)


def _joined(results: Any) -> Any:
    def join(*parts: Any) -> Any:
        if parts[0] is None or len(parts) == 1:
            return parts[0]
        if isinstance(parts[0], tf.SparseTensor):
            return tf.sparse.concat(0, list(parts))
        return tf.concat(parts, 0)

    return tf.nest.map_structure(join, *(result.outputs() for result in results))
