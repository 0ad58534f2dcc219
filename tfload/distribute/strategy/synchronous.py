"""A Keras 3 step on several replicas, with the result that one device would get.

Keras gives each replica's loss the same weight, which is wrong for a batch that does not divide evenly, and clips
gradients before it sums them. Here each replica computes as if alone, and counts by its number of rows.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf

from tfload.distribute import patching
from tfload.distribute.steps import keras_override, packing
from tfload.distribute.strategy import sharding
from tfload.distribute.strategy.worker_group import WorkerGroup
from tfload.errors import OptionError, caller
from tfload.runtime import tf_internals
from tfload.runtime.keras import keras_patches

_STATISTICS = ("moving_mean", "moving_variance", "moving_stddev", "renorm_mean", "renorm_stddev")


class SynchronousStepFunction:
    """Stands in for Keras's train or test function under a synchronous strategy."""

    def __init__(self, model: Any, kind: str, workers: WorkerGroup, plan: sharding.Sharding) -> None:
        self._model, self._kind, self._workers, self._plan = model, kind, workers, plan
        self._iterator = self._function = self._filler = None
        self._steps: Iterator[tuple[Any, int]] = iter(())

    def __call__(self, iterator: Any) -> Any:
        if iterator is not self._iterator:
            # A callback may evaluate on data of its own, which has not been divided.
            is_sharded = self._kind == "train" or tf_internals.dataset_of(iterator) is self._plan.data
            plan = self._plan if is_sharded else sharding.Sharding(None, self._workers.size == 1)
            self._iterator, self._steps = iterator, sharding.steps(self._workers, plan, iterator)
        logs = None
        for batch, total in itertools.islice(self._steps, keras_override.steps_per_execution(self._model)):
            if self._function is None:
                self._function = self._trace(packing.as_tensors(iterator.element_spec))
            rows = 0 if batch is None else sharding.rows_in(batch)
            # Layers fail on no rows, so a worker with none repeats some, and they count for nothing.
            if rows:
                self._filler = batch
            logs = self._function(tf.constant([rows, total]), *packing.tensors(self._filler))
        if logs is None:
            raise StopIteration
        return logs

    def _trace(self, element_spec: Any) -> Any:
        """Trace the step once, for any number of rows: workers that traced at different steps would never meet."""
        spec = tf.nest.map_structure(_any_rows, element_spec)
        self._filler = tf.nest.map_structure(_blank, spec)
        build(self._model, self._workers.strategy, spec)
        strategy, replicas = self._workers.strategy, self._workers.replicas
        # Of this trace, by replica.
        shares: dict[Any, tf.Tensor] = {}

        def on_replica(batch: Any, share: tf.Tensor) -> Any:
            context = tf.distribute.get_replica_context()
            shares[context] = share
            state = [variable.value for metric in self._model.metrics for variable in metric.variables]
            before = [variable.read_value() for variable in state]
            logs = getattr(self._model, f"{self._kind}_step")(batch)
            for variable, value in zip(state, before, strict=True):
                variable.assign(tf.where(share > 0, variable.read_value(), value))
            weighted = [_weighted(tf.cast(value, tf.float32), share) for value in tf.nest.flatten(logs)]
            return tf.nest.pack_sequence_as(logs, context.all_reduce("SUM", weighted)) if weighted else logs

        def step(counts: tf.Tensor, *flat: tf.Tensor) -> Any:
            def portion(context: Any) -> tuple[Any, tf.Tensor]:
                number = context.replica_id_in_sync_group % replicas
                start, stop = (-(-counts[0] * edge // replicas) for edge in (number, number + 1))
                share = tf.cast(stop - start, tf.float32) / tf.cast(counts[1], tf.float32)
                is_idle = stop == start
                rows = tf.where(is_idle, 0, start), tf.where(is_idle, 2**30, stop)
                return sharding.slice_rows(packing.unflatten(spec, flat), *rows), share

            with _weighted_by_rows(lambda: shares.get(tf.distribute.get_replica_context())):
                logs = strategy.run(on_replica, strategy.experimental_distribute_values_from_function(portion))
            return strategy.experimental_local_results(logs)[0]

        with strategy.scope():
            on_replica = tf.autograph.experimental.do_not_convert(on_replica)
            return tf.function(step, autograph=False).get_concrete_function(
                tf.TensorSpec([2], tf.int32), *packing.tensors(spec)
            )


def build(model: Any, strategy: tf.distribute.Strategy, spec: Any) -> None:
    """Make the model's variables, which a strategy cannot do in the middle of a step."""
    with strategy.scope():
        keras_patches.build_for(model, packing.as_tensors(spec))


def _any_rows(spec: Any) -> Any:
    if spec is None or spec.shape.rank == 0:
        return spec
    if spec.shape.rank is None:
        raise OptionError(f"{caller()}: the data has a tensor of unknown rank. State its shape with tf.ensure_shape.")
    shape = [None, *spec.shape[1:]]
    if isinstance(spec, tf.RaggedTensorSpec):
        return tf.RaggedTensorSpec(shape, spec.dtype, spec.ragged_rank, spec.row_splits_dtype)
    return type(spec)(shape, spec.dtype)


def _blank(spec: Any) -> Any:
    if spec is None:
        return None
    zeros = tf.zeros([1 if size is None else size for size in spec.shape], spec.dtype)
    if isinstance(spec, tf.RaggedTensorSpec):
        return tf.RaggedTensor.from_tensor(zeros, ragged_rank=spec.ragged_rank, row_splits_dtype=spec.row_splits_dtype)
    return tf.sparse.from_dense(zeros) if isinstance(spec, tf.SparseTensorSpec) else zeros


def _weighted(value: Any, share: tf.Tensor) -> Any:
    if isinstance(value, tf.IndexedSlices):
        return tf.IndexedSlices(_weighted(value.values, share), value.indices, value.dense_shape)
    return tf.math.multiply_no_nan(value, tf.cast(share, value.dtype))


@contextlib.contextmanager
def _weighted_by_rows(own_share: Callable[[], tf.Tensor | None]) -> Iterator[None]:
    """During a trace, weigh gradients and statistics by `own_share`, the replica's fraction of the batch."""
    inner: list[Any] = []

    def apply(original: Callable[..., Any], optimizer: Any, grads: Any, trainable_variables: Any = None) -> Any:
        inner.append(getattr(optimizer, "inner_optimizer", None))
        if all(optimizer is not inner_optimizer for inner_optimizer in inner) and (share := own_share()) is not None:
            weighted = [_weighted(grad, share) for grad in grads if grad is not None]
            summed = iter(tf.distribute.get_replica_context().all_reduce("SUM", weighted) if weighted else ())
            grads = [None if grad is None else next(summed) for grad in grads]
        return original(optimizer, grads, trainable_variables)

    def loss(original: Callable[..., Any], function: Any, *args: Any, **kwargs: Any) -> Any:
        value, share = original(function, *args, **kwargs), own_share()
        if function.reduction != "sum" or share is None:
            return value
        # Then the weighted mean of the replicas' sums is the batch's sum.
        return tf.math.divide_no_nan(value, tf.cast(share, value.dtype))

    def assign(original: Callable[..., Any], variable: Any, value: Any) -> Any:
        # Keras would leave each replica with the statistics of its own rows.
        if variable.name in _STATISTICS and (share := own_share()) is not None:
            weighted = _weighted(tf.convert_to_tensor(value), share)
            value = tf.distribute.get_replica_context().all_reduce("SUM", weighted)
        return original(variable, value)

    def refuse(name: str, /, *_: Any, **__: Any) -> None:
        raise OptionError(
            f"{caller()}: tfload.fit weighs the replicas itself, so tf.nn.{name} would make the gradients too small. "
            "Write the step as for one device, with tf.reduce_mean."
        )

    optimizers = keras.optimizers.Optimizer, keras.optimizers.LossScaleOptimizer
    scalers = "compute_average_loss", "scale_regularization_loss"
    with contextlib.ExitStack() as stack:
        for owner, values in [
            *keras_patches.replica_arithmetic(),
            *((optimizer, {"apply": apply}) for optimizer in optimizers),
            (keras.losses.Loss, {"__call__": loss}),
            (keras.Variable, {"assign": assign}),
            (tf.nn, {name: functools.partial(refuse, name) for name in scalers}),
        ]:
            stack.enter_context(patching.calls(keras_override.in_this_trace(), owner, **values))
        yield
