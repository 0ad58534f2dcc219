"""The private state of a running `fit` of Keras 3, for a callback that resumes it in the middle of an epoch."""

import inspect
import traceback
from typing import Any

import tensorflow as tf


class RunningFit:
    def __init__(self, variables: dict[str, Any]) -> None:
        self.data, self.steps_per_epoch = variables["x"], variables["steps_per_epoch"]
        self._model, self._epochs, self._class_weight = (
            variables[name] for name in ("self", "epoch_iterator", "class_weight")
        )

    @classmethod
    def find(cls, model: Any) -> "RunningFit | None":
        """The one that has called us."""
        for frame, _ in traceback.walk_stack(inspect.currentframe()):
            is_fit = (
                frame.f_code.co_name == "fit" and frame.f_globals["__name__"] == "keras.src.backend.tensorflow.trainer"
            )
            if is_fit and frame.f_locals["self"] is model:
                return cls(dict(frame.f_locals))
        return None

    def replace_data(self, data: tf.data.Dataset) -> None:
        self._epochs.__init__(
            x=data,
            steps_per_epoch=self.steps_per_epoch,
            class_weight=self._class_weight,
            distribute_strategy=self._model.distribute_strategy,
            steps_per_execution=self._model.steps_per_execution,
        )

    def start_at_epoch(self, epoch: int) -> None:
        self._model._initial_epoch = epoch

    def forget_start(self) -> None:
        """Keras would start the model's next `fit` there too."""
        self._model._initial_epoch = None

    def set_steps_of_epoch(self, steps: int) -> None:
        self._epochs.steps_per_epoch = steps

    def set_length_of_pass(self, steps: int | None) -> None:
        """None for a whole one. Keras 3.12 would count a step that finds the end, and move the optimizer on."""
        if steps or getattr(self._epochs, "tfload_steps", None):
            self._epochs.tfload_steps = steps
            self._epochs._num_batches = steps or self._epochs.data_adapter.num_batches

    def start_within_pass(self, step: int) -> None:
        """With `steps_per_epoch`, Keras counts the batches of a pass, and starts the next pass by that count."""
        self._epochs._current_iterator, self._epochs._steps_seen = iter(self._epochs._get_iterator()), step
