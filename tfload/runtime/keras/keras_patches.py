"""Uses of Keras behaviour that is not public API. tests/distribute gives wrong results without each."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.ops import resource_variable_ops

from tfload.runtime.tf_internals import new_variable


def count_step(model: Any, kind: str) -> None:
    """Advance tf-keras's own count of steps, which it keeps outside `train_step` for its TensorBoard callback."""
    if (counter := getattr(model, f"_{kind}_counter", None)) is not None:
        counter.assign_add(1)


def build_for(model: Any, batch: Any) -> None:
    """Make the variables of a Keras 3 model, its metrics and its optimizer, from specs of a batch."""
    model._symbolic_build(data_batch=batch)


def as_if_local(default_strategy: Any, build: Callable[[Any], None]) -> dict[str, Any]:
    """Attributes with which a Keras 3 model's `fit` leaves its data whole, and calls `build` with the data's spec."""
    return {
        "_distribute_strategy": default_strategy,
        "_maybe_symbolic_build": lambda iterator: build(iterator._distributed_dataset.element_spec),
    }


def replica_arithmetic() -> list[tuple[Any, dict[str, Any]]]:
    """Replacements, by owner, that keep Keras 3 from dividing a loss among replicas and from summing gradients.

    Each is given the function that it replaces, and then that one's arguments.
    """
    from keras.src.losses import loss
    from keras.src.optimizers import Optimizer

    return [
        (loss, dict.fromkeys(("scale_loss_for_distribution", "unscale_loss_for_distribution"), lambda _, value: value)),
        (Optimizer, {"_all_reduce_sum_gradients": lambda _, optimizer, pairs: pairs}),
    ]


def local_stand_in(variable: Any) -> dict[str, Any]:
    """Attributes with which a Keras 3 variable is, for one run of the function being traced, a new one of zeros."""
    shape, dtype = variable.value.shape, variable.value.dtype
    handle = new_variable(tf.zeros(shape, dtype))
    return {"_value": resource_variable_ops.BaseResourceVariable(False, shape, dtype, handle, handle_name="stand_in")}


class NoBatchHooks:
    """A mixin that tells tf-keras that a callback, which may be one of Keras 3, has no hooks for batches."""

    def _implements_train_batch_hooks(self) -> bool:
        return False

    _implements_test_batch_hooks = _implements_predict_batch_hooks = _implements_train_batch_hooks
