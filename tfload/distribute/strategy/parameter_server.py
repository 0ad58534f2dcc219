"""Keras 3 steps under a ParameterServerStrategy. The chief reads the data, so each batch runs exactly once.

Keras updates a variable by reading and then writing it, which loses the updates of other workers. So its `assign_add`
is made atomic, and workers count their metrics apart, for the chief to add up.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfload.distribute import patching
from tfload.distribute.network import peers
from tfload.distribute.steps import keras_override, packing
from tfload.distribute.steps.step_batcher import TracedStep
from tfload.distribute.strategy import factory, synchronous
from tfload.errors import OptionError, caller
from tfload.runtime import tf_internals
from tfload.runtime.keras import keras_patches


class ParameterServerBackend:
    """The Backend that schedules one kind of a model's step on the workers."""

    def __init__(self, model: Any, kind: str, strategy: tf.distribute.Strategy, tasks: list[peers.Peer]) -> None:
        if strategy.num_replicas_in_sync > 1:
            raise OptionError(
                f"{caller()}: each worker has {strategy.num_replicas_in_sync} GPUs, and tfload.fit uses one under "
                "parameter servers. Start a `tfload serve` for each GPU, with CUDA_VISIBLE_DEVICES."
            )
        self.model, self.kind, self.strategy, self._tasks = model, kind, strategy, tasks
        self.coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
        self._traces = packing.TraceCache(lambda spec: _ScheduledStep(self, spec))

    def steps(self, iterator: Any) -> Iterator[tuple[TracedStep, packing.Arrays]]:
        return self._traces.steps(iterator)

    def constrained(self) -> list[tuple[Any, Callable[[Any], Any]]]:
        trained = self.model.trainable_variables if self.kind == "train" else ()
        return [(variable, variable.constraint) for variable in trained if variable.constraint is not None]

    def sync(self) -> None:
        self.check()
        # Two workers may have made the same correction.
        for variable, constraint in self.constrained():
            variable.assign(constraint(variable))

    def check(self) -> None:
        """Raise if a task is lost. TensorFlow would run its steps again, and might apply some twice."""
        for task in self._tasks:
            task.check()

    def wait(self, work: Callable[[], Any]) -> Any:
        try:
            return peers.wait(peers.background(work), self.check)
        except tf.errors.OpError:
            self.check()
            raise


def peers_of(strategy: tf.distribute.Strategy) -> list[peers.Peer]:
    cluster = tf_internals.cluster_of(strategy)
    return [*factory.job_peers(cluster, "ps"), *factory.job_peers(cluster, "worker")]


class _ScheduledStep:
    """A TracedStep that a worker runs. It counts its metrics from zero, and the chief adds up the gains."""

    def __init__(self, backend: ParameterServerBackend, spec: Any) -> None:
        self._backend, self._spec, self.group_size = backend, spec, 1
        model = backend.model
        synchronous.build(model, backend.strategy, spec)
        self._metric_variables = [
            variable for metric in model.metrics for variable in metric.variables if variable.aggregation == "sum"
        ]
        self._result = None
        self._function = tf.function(self._on_worker, packing.packed_specs(spec), autograph=False)
        self._add = tf.function(self._on_chief, autograph=False)

    def _on_worker(self, *packed: tf.Tensor) -> Any:
        strategy, model_step = self._backend.strategy, getattr(self._backend.model, f"{self._backend.kind}_step")
        constrained = self._backend.constrained()

        def with_constraints(batch: Any) -> Any:
            logs = model_step(batch)
            for variable, constraint in constrained:
                seen = variable.value.read_value()
                variable.assign_add(constraint(seen) - seen)
            return logs

        with contextlib.ExitStack() as stack:
            # Keras would write the whole of a constrained weight back, over what other workers have added.
            stack.enter_context(
                patching.calls(keras_override.in_this_trace(), keras.Variable, **_ATOMIC, constraint=lambda *_: None)
            )
            for variable in self._metric_variables:
                stack.enter_context(patching.attributes(variable, **keras_patches.local_stand_in(variable)))
            step, self._result = packing.trace_step(lambda batch: strategy.run(with_constraints, (batch,)), self._spec)
            results = packing.run_steps(step, *packing.unpack_in_graph(packed))
            return results, [variable.value.read_value() for variable in self._metric_variables]

    def _on_chief(self, gains: list[tf.Tensor]) -> Any:
        for variable, gain in zip(self._metric_variables, gains, strict=True):
            variable.value.assign_add(gain)
        return self._backend.model.get_metrics_result()

    def start(self, batches: list[packing.Arrays]) -> Callable[[], list[Any]]:
        specs = packing.packed_specs(self._spec)
        packed = [tf.constant(part, spec.dtype) for part, spec in zip(packing.pack(batches), specs, strict=True)]
        try:
            value = self._backend.coordinator.schedule(self._function, packed)
        except tf.errors.OpError:
            self._backend.check()
            raise

        def fetch() -> list[Any]:
            (done, *results), gains = value.fetch()
            with self._backend.strategy.scope():
                metrics = tf.nest.map_structure(np.asarray, self._add(list(map(tf.constant, gains))))
            return [packing.StepResult(self._result, flat, metrics) for flat in packing.unpack(done, results)]

        return lambda: self._backend.wait(fetch)


def _update_atomically(name: str, _original: Any, variable: Any, value: Any) -> Any:
    target = variable.value
    gain = tf.broadcast_to(keras.ops.convert_to_tensor(value, target.dtype.name), target.shape)
    return getattr(target, name)(gain)


_ATOMIC = {name: functools.partial(_update_atomically, name) for name in ("assign_add", "assign_sub")}
