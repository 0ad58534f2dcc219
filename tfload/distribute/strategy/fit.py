"""`tfload.fit`."""

import contextlib
import functools
import os
import socket
from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf

from tfload.distribute import patching
from tfload.distribute.backup import callback as exact
from tfload.distribute.network import peers
from tfload.distribute.steps import keras_override
from tfload.distribute.steps.step_batcher import BatchedStepFunction, StepBatcher
from tfload.distribute.strategy import parameter_server, sharding, synchronous
from tfload.distribute.strategy.worker_group import WorkerGroup, group_of
from tfload.engine.dataset import wrapper
from tfload.errors import OptionError, RemoteError, caller, warn
from tfload.runtime import tf_internals
from tfload.runtime.keras import keras_patches
from tfload.runtime.memory import budget_bytes

_LOST = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError, tf.errors.DeadlineExceededError)


def fit(model: Any, data: Any = None, *arguments: Any, **options: Any) -> Any:
    """`model.fit(data, ...)`, under whichever tf.distribute strategy the model was built.

    >>> with tfload.strategy().scope():
    ...     model = build_and_compile()
    >>> history = tfload.fit(model, tfload.from_fixed_records("train.dat", batch_size=256), epochs=3)

    Args:
        model: A compiled Keras model.
        data: What `model.fit` takes as `x`: all the data, with the batch size of all devices together.
        *arguments: As for `model.fit`.
        **options: As for `model.fit`.

    Returns:
        Keras's History.
    """
    if not hasattr(model, "distribute_strategy"):
        raise OptionError(
            f"{caller()}: {type(model).__name__} is not a Keras model on TensorFlow. Give the model first."
        )
    data = options.pop("x", None) if data is None else data
    strategy = model.distribute_strategy
    has_servers = isinstance(strategy, tf.distribute.ParameterServerStrategy)
    fit_options = keras_override.named_arguments(model.fit, data, *arguments, **options)
    _warn_of_too_many_steps(data, fit_options.get("steps_per_epoch"), "steps_per_epoch")
    _warn_of_too_many_steps(fit_options.get("validation_data"), fit_options.get("validation_steps"), "validation_steps")
    backup = None
    if keras_override.is_keras_3(model) and not has_servers:
        backup, callbacks = _exact_backup(data, fit_options.get("callbacks"))
        if "callbacks" in options:
            options["callbacks"] = callbacks
        elif backup:
            arguments = tuple(callbacks if value is fit_options["callbacks"] else value for value in arguments)
    if strategy.num_replicas_in_sync == 1 and not has_servers:
        return model.fit(data, *arguments, **options)
    if not keras_override.is_keras_3(model):
        if not has_servers:
            _require_even_batches(data, fit_options, strategy.num_replicas_in_sync)
        elif fit_options.get("steps_per_epoch") is None:
            raise OptionError(
                f"{caller()}: under parameter servers, tf-keras needs steps_per_epoch and data that repeats. Give "
                "both, or use Keras 3."
            )
        return model.fit(data, *arguments, **options)
    keras_override.require_traceable(model, "train")
    if getattr(model.optimizer, "gradient_accumulation_steps", None):
        raise OptionError(
            f"{caller()}: Keras cannot accumulate gradients under a strategy. Drop gradient_accumulation_steps, and "
            "make the batch that many times as large."
        )
    validation_data = fit_options.get("validation_data")
    if any(isinstance(dataset, tf.distribute.DistributedDataset) for dataset in (data, validation_data)):
        raise OptionError(f"{caller()}: tfload.fit divides the data itself. Give the plain Dataset.")
    build = functools.partial(synchronous.build, model, strategy)
    with contextlib.ExitStack() as stack:
        stack.enter_context(
            patching.attributes(model, **keras_patches.as_if_local(keras_override.default_strategy(), build))
        )
        if has_servers:
            tasks = [stack.enter_context(contextlib.closing(task)) for task in parameter_server.peers_of(strategy)]
            for kind, steps in (("train", "steps_per_epoch"), ("test", "validation_steps")):
                stack.enter_context(_coordinated(model, kind, strategy, tasks, fit_options.get(steps)))
            return model.fit(data, *arguments, **options)
        workers = group_of(strategy)
        stack.enter_context(_explaining_lost_workers(workers.size))
        _check_outputs(workers, keras_override.callbacks_in(fit_options.get("callbacks")))
        if backup:
            data = backup.prepare(data, fit_options.get("steps_per_epoch"), workers.all_gather)
        training = sharding.plan_sharding(workers, data)
        validation = sharding.plan_sharding(workers, validation_data)
        if "validation_data" in options:
            options["validation_data"] = validation.data
        elif validation.data is not None:
            arguments = tuple(validation.data if value is validation_data else value for value in arguments)
        stack.enter_context(_synchronous(model, "train", workers, training))
        stack.enter_context(_synchronous(model, "test", workers, validation))
        return model.fit(training.data, *arguments, **options)


def _warn_of_too_many_steps(data: Any, steps: Any, name: str) -> None:
    if steps and isinstance(data, tf.data.Dataset) and 0 <= (length := int(data.cardinality())) < steps:
        warn(
            f"{name} is {steps:,}, and the data holds {length:,} batches, so it will stop there. Leave out {name}, or "
            "give the loader repeat=None."
        )


def _exact_backup(data: Any, callbacks: Any) -> tuple[exact.BackupAndRestore | None, Any]:
    """Ours in place of Keras's, where the data allows it, and the callbacks with that."""
    if hasattr(callbacks, "callbacks"):  # A CallbackList has been set up already.
        return None, callbacks
    listed = keras_override.callbacks_in(callbacks)
    for place, callback in enumerate(listed):
        if isinstance(callback, exact.BackupAndRestore):
            return callback, callbacks
        if type(callback) is not keras.callbacks.BackupAndRestore:
            continue
        if not (why := exact.obstacle(data, callback.backup_dir)):
            ours = exact.BackupAndRestore(callback.backup_dir, callback.save_freq, callback.delete_checkpoint)
            return ours, [*listed[:place], ours, *listed[place + 1 :]]
        if isinstance(data, wrapper.LoaderDataset):
            warn(f"If this run is resumed, it will not get the batches of an unbroken one, because {why}.")
    return None, callbacks


def _require_even_batches(data: Any, fit_options: dict[str, Any], replicas: int) -> None:
    """Refuse data on which tf-keras's own `fit` goes wrong."""
    sizes: list[int | None] = []
    if isinstance(data, tf.data.Dataset):
        sizes = [spec.shape[0] for spec in tf.nest.flatten(data.element_spec)[:1] if spec.shape.rank]
    elif shape := getattr(tf.nest.flatten(data)[0], "shape", None):
        sizes = [fit_options.get("batch_size") or 32, int(shape[0] * (1 - (fit_options.get("validation_split") or 0)))]
    if any(size is None or size % replicas for size in sizes):
        raise OptionError(
            f"{caller()}: tf-keras mis-weighs a batch that does not divide evenly among the {replicas} replicas, and "
            "this data may have one. Pass drop_remainder=True with a batch size that divides, cut arrays to a length "
            "that divides, or use Keras 3."
        )


def _check_outputs(workers: WorkerGroup, callbacks: list[Any]) -> None:
    """Refuse callbacks of several workers that would write the same file. Keras 3 runs them on every worker."""
    paths = [callback.filepath for callback in callbacks if isinstance(callback, keras.callbacks.ModelCheckpoint)]
    paths += [callback.backup_dir for callback in callbacks if isinstance(callback, keras.callbacks.BackupAndRestore)]
    local_places = sorted({f"{socket.gethostname()}:{os.path.realpath(path)}" for path in paths})
    places = [place for places in workers.all_gather(local_places) for place in places]
    if shared := [place for place in places if places.count(place) > 1]:
        raise OptionError(
            f"{caller()}: several workers would write {shared[0]} at once. Give only one of them the ModelCheckpoint, "
            "and each its own BackupAndRestore folder."
        )


def _coordinated(
    model: Any, kind: str, strategy: tf.distribute.Strategy, tasks: list[peers.Peer], steps: int | None
) -> contextlib.AbstractContextManager[None]:
    """Within the block, the model's steps of this `kind` run on the workers of a parameter-server cluster."""
    current: BatchedStepFunction | None = None

    def sync() -> None:
        if current:
            current.sync()

    def make_step(_: Any) -> Callable[[Any], Any]:
        nonlocal current
        sync()
        # Each worker has a group in hand, and one more is on its way.
        batcher = StepBatcher(budget_bytes(None), len(tf_internals.cluster_of(strategy)["worker"]) + 1)
        backend = parameter_server.ParameterServerBackend(model, kind, strategy, tasks)
        limit = keras_override.step_limit(model, "fit", {"steps": steps})
        current = step = BatchedStepFunction(backend, batcher, model, limit)
        return lambda iterator: step(iterator)[-1].logs()

    return keras_override.override_step(model, kind, make_step, sync)


def _synchronous(
    model: Any, kind: str, workers: WorkerGroup, plan: sharding.Sharding
) -> contextlib.AbstractContextManager[None]:
    """Within the block, the model's steps of this `kind` run on all replicas."""

    def make_step(_: Any) -> Callable[[Any], Any]:
        return synchronous.SynchronousStepFunction(model, kind, workers, plan)

    return keras_override.override_step(model, kind, make_step, sync=lambda: None)


@contextlib.contextmanager
def _explaining_lost_workers(workers: int) -> Iterator[None]:
    try:
        yield
    except _LOST as error:
        if workers == 1:
            raise
        raise RemoteError("Another worker was lost, or failed. See its log, and start all workers again.") from error
