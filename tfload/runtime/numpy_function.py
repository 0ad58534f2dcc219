"""TensorFlow's ops on NumPy arrays, for our Python inside a pipeline. A usual call would take longer than the op."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from numpy.typing import NDArray
from tensorflow.python.eager import context

from tfload.runtime.tf_internals import EagerTensor

_ON_THIS_THREAD = "SINGLE_THREADED_EXECUTOR"


class NumpyFunction:
    """It runs on the CPU, also in a program that has turned eager execution off, or is building a graph."""

    def __init__(self, function: Callable[..., tf.Tensor], *specs: tf.TensorSpec, is_compiled: bool = False) -> None:
        with context.eager_mode(), tf.device("CPU:0"):
            traced = tf.function(function, jit_compile=is_compiled, autograph=False)
            self._function = traced.get_concrete_function(*specs)
            self._device = context.context().device_name

    def __call__(self, *arrays: NDArray[Any]) -> NDArray[Any]:
        """The arguments have to fit the specs. The result must not be changed."""
        with context.eager_mode(), context.device(self._device), context.function_executor_type(_ON_THIS_THREAD):
            tensors = [EagerTensor(array, self._device) for array in arrays]
            (result,) = self._function._inference_function.call_flat(*tensors)
        return result._numpy()
