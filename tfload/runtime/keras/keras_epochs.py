"""Learn where Keras's epochs begin and end, which it tells a Sequence but not a Dataset.

Keras asks a Dataset for its length from within the object that runs its epochs, so that object is on the stack.
"""

import inspect
import sys
import threading
import traceback
import types
import weakref
from collections.abc import Callable
from typing import Any

import tensorflow as tf


class KerasLoop:
    """A call of `fit`, `evaluate` or `predict`, or all the validation of one `fit`."""

    def __init__(self, begin: Callable[["KerasLoop"], None], end: Callable[["KerasLoop"], None]) -> None:
        self._begin, self._end = begin, end
        # The frames themselves would keep Keras's iterator alive.
        self._thread, self._call = 0, (0, "")
        self._is_in_epoch = False

    @property
    def is_training(self) -> bool:
        """Then an iterator that is in the middle at the end of an epoch goes on in the next."""
        return self._call[1] == "fit"

    def is_running(self) -> bool:
        is_between_calls = not (self._is_in_epoch or self.is_training)
        return not is_between_calls and self._call in _calls(sys._current_frames().get(self._thread))

    def begin_epoch(self) -> None:
        if not self._is_in_epoch:
            self._thread, self._is_in_epoch = threading.get_ident(), True
            self._call = next(iter(_calls(inspect.currentframe())), (0, ""))
            self._begin(self)

    def end_epoch(self) -> None:
        if self._is_in_epoch:
            self._is_in_epoch = False
            self._end(self)


def _calls(top: types.FrameType | None) -> list[tuple[int, str]]:
    calls = [(id(frame), frame.f_code.co_name) for frame, _ in traceback.walk_stack(top)] if top else []
    return [call for call in calls if call[1] in ("fit", "evaluate", "predict")]


def follow(dataset: tf.data.Dataset, begin: Callable[[KerasLoop], None], end: Callable[[KerasLoop], None]) -> None:
    """If Keras is the caller, have it call `begin` and `end`, and find the length of each epoch afresh."""
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe(1))]
    packages = [str(frame.f_globals.get("__name__")).partition(".")[0] for frame in frames]
    outside = next((at for at, name in enumerate(packages) if name not in ("tfload", "tensorflow")), 0)
    if packages[outside] not in ("keras", "tf_keras"):
        return
    callers = frames[outside : outside + 3]
    for frame in callers:
        owner: Any = frame.f_locals.get("self")
        if getattr(getattr(owner, "data_adapter", None), "_dataset", None) is dataset:
            if "on_epoch_end" not in vars(owner.data_adapter):
                _follow_keras_3(weakref.proxy(owner), dataset, KerasLoop(begin, end))
            return
        if getattr(getattr(owner, "_adapter", None), "_dataset", None) is dataset:
            if "on_epoch_end" not in vars(owner._adapter):
                _follow_tf_keras(weakref.proxy(owner), dataset, KerasLoop(begin, end))
            # It has no such hook, but asks before each epoch.
            if any(caller.f_code.co_name == "enumerate_epochs" for caller in callers):
                owner._adapter.tfload_loop.begin_epoch()
            return


def _follow_keras_3(epoch_iterator: Any, dataset: tf.data.Dataset, loop: KerasLoop) -> None:
    def on_epoch_begin() -> None:
        loop.begin_epoch()
        if epoch_iterator.steps_per_epoch is None and epoch_iterator._distributed_dataset is dataset:
            resumed_steps = getattr(epoch_iterator, "tfload_steps", None)
            epoch_iterator._num_batches = resumed_steps or epoch_iterator.data_adapter.num_batches

    vars(epoch_iterator.data_adapter).update(on_epoch_begin=on_epoch_begin, on_epoch_end=loop.end_epoch)


def _follow_tf_keras(data_handler: Any, dataset: tf.data.Dataset, loop: KerasLoop) -> None:
    def on_epoch_end() -> None:
        is_unknown = dataset.cardinality() == tf.data.UNKNOWN_CARDINALITY
        loop.end_epoch()
        if is_unknown and data_handler._steps_per_epoch is None and data_handler._dataset is dataset:
            data_handler._inferred_steps = None

    vars(data_handler._adapter).update(on_epoch_end=on_epoch_end, tfload_loop=loop)
