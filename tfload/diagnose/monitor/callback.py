"""`tfload.Monitor`, in its three forms: a Keras callback, a loop's iterable, and a session's tensors."""

import gc
import os
from collections.abc import Callable, Iterable, Iterator
from time import perf_counter
from typing import Any

import tensorflow as tf

from tfload.diagnose.monitor import stages
from tfload.diagnose.monitor.clock import Clock, examples_in
from tfload.diagnose.monitor.iterators import TimedIterator, buffer_fill
from tfload.diagnose.monitor.recorder import Recorder
from tfload.diagnose.monitor.sessions import SessionInput
from tfload.diagnose.monitor.verdict import Verdict
from tfload.errors import OptionError, caller
from tfload.runtime.keras.keras_patches import NoBatchHooks

_ITERATORS = (tf.data.Iterator, tf.distribute.DistributedIterator)


class Monitor(NoBatchHooks, tf.keras.callbacks.Callback):  # type: ignore[misc]
    """Measures how long training waits for its input, and ends by printing what to change.

    >>> model.fit(data, callbacks=[Monitor("logs")])

    >>> with Monitor("logs") as monitor:            # your own loop
    ...     for batch in monitor.watch(data):
    ...         train_step(batch)

    >>> with Monitor("logs") as monitor:            # session code
    ...     train_op = model(monitor.watch(inputs()))
    ...     for _ in range(steps):
    ...         session.run(train_op)
    ...         monitor.step(session)

    Args:
        log_dir: Where to write TensorBoard's charts. With None there is only the verdict.

    Attributes:
        verdict: Once a run has ended, its `bound`, `stage`, `wait_share`, `most_gain`, `examples_per_second` and
            `growth_per_epoch`.
    """

    def __init__(self, log_dir: str | os.PathLike[str] | None = None) -> None:
        super().__init__()
        if not isinstance(log_dir, str | os.PathLike | None):
            raise OptionError(f"log_dir={log_dir!r} is not valid. Give a folder, or None for no charts.")
        self.log_dir = None if log_dir is None else os.path.expanduser(log_dir)
        self.verdict: Verdict | None = None
        # One for all runs, so that a second `fit` needs no new trace of the model.
        self._clock = Clock()
        self._recorder: Recorder | None = None
        self._step: _TimedStep | None = None
        self._input: SessionInput | None = None

    def __enter__(self) -> "Monitor":
        return self

    def __exit__(self, *_: object) -> None:
        if self._recorder or not self.verdict:
            self._finish()

    def watch(self, data: Any) -> Any:
        """Use the result in place of `data`: one epoch's batches, or in a TF1 graph the tensors of a batch."""
        if _is_symbolic(data) and not tf.inside_function():
            if self._input:
                raise OptionError(f"{caller()}: a Monitor watches one batch. Give all its tensors in one tuple.")
            self._input = session_input = SessionInput(data, self._clock)
            self._clock.read_graph = session_input.totals
            recorder = self._ensure_recorder()
            recorder.may_trace = session_input.has_iterators
            recorder.fills = session_input.fills
            recorder.known_stage = session_input.slowest
            return session_input.batch
        if tf.inside_function() or (isinstance(data, tf.data.Dataset) and not tf.executing_eagerly()):
            raise OptionError(
                f"{caller()}: a Monitor cannot loop in a graph. Loop in Python and call the tf.function for each "
                "batch, or in session code watch the tensors that the iterator gives."
            )
        if not isinstance(data, Iterable) and not hasattr(data, "__getitem__"):
            raise OptionError(f"{caller()}: {type(data).__name__} has no batches. Give what your loop iterates over.")
        return self._timed_epoch(data, self._ensure_recorder())

    def step(self, session: Any) -> None:
        """In session code, call it after each training step."""
        if self._input is None or self._recorder is None:
            raise OptionError(f"{caller()}: `step` is for session code, after `batch = monitor.watch(batch)`.")
        if perf_counter() >= self._recorder.due:
            self._input.session = session
            self._recorder.measure()

    def end_epoch(self) -> None:
        """In session code, call it where an epoch ends, if you want memory growth for each."""
        self._ensure_recorder().end_epoch()
        self._ensure_recorder().begin_epoch()

    def on_train_begin(self, logs: Any = None) -> None:
        if self._step:
            # The last fit ended with an error in a callback.
            self._finish()
        self._step = _TimedStep(self.model, self._ensure_recorder(), on_interrupt=self._finish)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        if self._step:
            self._step.begin_epoch()

    def on_test_begin(self, logs: Any = None) -> None:
        if self._recorder:
            self._recorder.pause()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self._recorder:
            self._recorder.end_epoch(may_validate=False)

    def on_train_end(self, logs: Any = None) -> None:
        self._finish()

    def _ensure_recorder(self) -> Recorder:
        self._recorder = self._recorder or Recorder(self.log_dir, self._clock)
        return self._recorder

    def _finish(self) -> None:
        obstacle = None
        if self._step:
            self._step.remove()
            if not self._step.has_run:
                obstacle = "this `fit` took no batch from a tf.data iterator."
        elif self._input and self._input.session is None:
            obstacle = "`monitor.step(session)` was never called."
        self.verdict = self._ensure_recorder().finish(obstacle)
        self._recorder = self._step = self._input = None
        print(self.verdict)

    def _timed_epoch(self, data: Any, recorder: Recorder) -> Iterator[Any]:
        clock = self._clock
        recorder.begin_epoch()
        try:
            start = perf_counter()
            iterator = iter(data)
            is_native = isinstance(iterator, (*_ITERATORS, tf.data.NumpyIterator))
            recorder.may_trace = is_native
            recorder.known_stage = lambda: None if is_native else stages.PYTHON_SOURCE
            recorder.fills = lambda: buffer_fill(iterator)
            for batch in iterator:
                clock.wait += perf_counter() - start
                clock.examples += examples_in(batch)
                clock.batches += 1
                yield batch
                if perf_counter() >= recorder.due and recorder is self._recorder:
                    recorder.measure()
                start = perf_counter()
            clock.wait += perf_counter() - start
        finally:
            recorder.fills = dict
            recorder.end_epoch()


class _TimedStep:
    """Stands in for the model's train function. A batch hook would make Keras wait for each step's result."""

    def __init__(self, model: Any, recorder: Recorder, on_interrupt: Callable[[], None]) -> None:
        self._model, self._recorder, self._on_interrupt = model, recorder, on_interrupt
        self.history = getattr(self._model, "history", None)
        self._function: Any = None
        self._timed: TimedIterator | None = None
        self._began = self._collection_began = 0.0
        self.has_run = False
        recorder.inside = 0.0

    def begin_epoch(self) -> None:
        installed = getattr(self._model.train_function, "__self__", None)
        if isinstance(installed, _TimedStep) and installed is not self:
            installed.remove()
            if installed.history is self.history:
                raise OptionError("This fit has two tfload.Monitor callbacks. Pass one.")
        # A callback may have compiled the model again.
        if (function := self._model.train_function) != self._call and function is not None:
            self._function, self._model.train_function = function, self._call
        self._recorder.begin_epoch()
        self._began = perf_counter()
        if self._discount_collection not in gc.callbacks:
            gc.callbacks.append(self._discount_collection)

    def _discount_collection(self, phase: str, _: object) -> None:
        """Leave garbage collections out of the wait. Making an iterator can set off one of tenths of a second."""
        if phase == "start":
            self._collection_began = perf_counter()
        elif self._began:
            self._began += perf_counter() - max(self._began, self._collection_began)

    def remove(self) -> None:
        if self._discount_collection in gc.callbacks:
            gc.callbacks.remove(self._discount_collection)
        if self._model.train_function == self._call:
            self._model.train_function = self._function
        self._timed = None

    def _call(self, iterator: Any, *rest: Any) -> Any:
        recorder, start = self._recorder, perf_counter()
        if self._timed is None or self._timed.inner is not iterator:
            if getattr(self._model, "history", None) is not self.history:
                # Another fit, after one that a callback's error ended.
                self.remove()
            if rest or not isinstance(iterator, _ITERATORS) or self._model.train_function != self._call:
                return self._function(iterator, *rest)
            # Making the iterator is input's work too.
            start = self._began or start
            opened_at = perf_counter()
            recorder.clock.wait += opened_at - start
            # This lets go of the last epoch's iterator, which may wait for tf.data's autotuner to wake.
            self._timed, self.has_run = TimedIterator(iterator, recorder.clock), True
            recorder.fills = lambda: buffer_fill(iterator)
            recorder.closing += perf_counter() - opened_at
        self._began = 0.0
        try:
            logs = self._function(self._timed)
        except KeyboardInterrupt:
            self._on_interrupt()
            raise
        now = perf_counter()
        recorder.inside = (recorder.inside or 0.0) + now - start
        if now >= recorder.due:
            recorder.measure()
        return logs


def _is_symbolic(data: Any) -> bool:
    """Whether it is a tensor of a graph, or a nest of nothing else."""
    if not isinstance(data, tuple | list | dict) and not tf.is_tensor(data):
        return False
    parts = tf.nest.flatten(data, expand_composites=True)
    return bool(parts) and all(map(tf.is_symbolic_tensor, parts))
