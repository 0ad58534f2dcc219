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
from tfload.distribute.network import peers
from tfload.distribute.steps import keras_override
from tfload.distribute.steps.step_batcher import BatchedStepFunction, StepBatcher
from tfload.distribute.strategy import parameter_server, sharding, synchronous
from tfload.distribute.strategy.worker_group import WorkerGroup, group_of
from tfload.errors import OptionError, RemoteError, caller
from tfload.runtime import keras_patches, tf_internals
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
    if strategy.num_replicas_in_sync == 1 and not has_servers:
        return model.fit(data, *arguments, **options)
    named = keras_override.arguments(model.fit, data, *arguments, **options)
    if not keras_override.is_keras_3(model):
        _check_for_tf_keras(data, named, 0 if has_servers else strategy.num_replicas_in_sync)
        return model.fit(data, *arguments, **options)
    keras_override.require_traceable(model, "train")
    if getattr(model.optimizer, "gradient_accumulation_steps", None):
        raise OptionError(
            f"{caller()}: Keras cannot accumulate gradients under a strategy. Drop gradient_accumulation_steps, and "
            "make the batch that many times as large."
        )
    if any(isinstance(one, tf.distribute.DistributedDataset) for one in (data, named.get("validation_data"))):
        raise OptionError(f"{caller()}: tfload.fit divides the data itself. Give the plain Dataset.")
    build = functools.partial(synchronous.build, model, strategy)
    with contextlib.ExitStack() as stack:
        stack.enter_context(
            patching.attributes(model, **keras_patches.as_if_local(keras_override.default_strategy(), build))
        )
        if has_servers:
            tasks = [stack.enter_context(contextlib.closing(task)) for task in parameter_server.watched(strategy)]
            for kind, steps in (("train", "steps_per_epoch"), ("test", "validation_steps")):
                stack.enter_context(_coordinated(model, kind, strategy, tasks, named.get(steps)))
            return model.fit(data, *arguments, **options)
        team = group_of(strategy)
        stack.enter_context(_naming_losses(team.size))
        _check_outputs(team, keras_override.callbacks_in(named.get("callbacks")))
        training = sharding.plan_sharding(team, data)
        validation = sharding.plan_sharding(team, named.get("validation_data"))
        if "validation_data" in options:
            options["validation_data"] = validation.data
        elif validation.data is not None:
            arguments = tuple(validation.data if one is named["validation_data"] else one for one in arguments)
        for kind, how in (("train", training), ("test", validation)):
            make = functools.partial(
                lambda kind, how, _: synchronous.SynchronousStepFunction(model, kind, team, how), kind, how
            )
            stack.enter_context(keras_override.taken_over(model, kind, make, lambda: None))
        return model.fit(training.data, *arguments, **options)


def _check_for_tf_keras(data: Any, named: dict[str, Any], replicas: int) -> None:
    """No `replicas` means parameter servers."""
    if not replicas:
        if named.get("steps_per_epoch") is None:
            raise OptionError(
                f"{caller()}: under parameter servers, tf-keras needs steps_per_epoch and data that repeats. Give "
                "both, or use Keras 3."
            )
        return
    sizes: list[int | None] = []
    if isinstance(data, tf.data.Dataset):
        sizes = [spec.shape[0] for spec in tf.nest.flatten(data.element_spec)[:1] if spec.shape.rank]
    elif shape := getattr(tf.nest.flatten(data)[0], "shape", None):
        sizes = [named.get("batch_size") or 32, int(shape[0] * (1 - (named.get("validation_split") or 0)))]
    if any(size is None or size % replicas for size in sizes):
        raise OptionError(
            f"{caller()}: tf-keras mis-weighs a batch that does not divide evenly among the {replicas} replicas, and "
            "this data may have one. Pass drop_remainder=True with a batch size that divides, cut arrays to a length "
            "that divides, or use Keras 3."
        )


def _check_outputs(team: WorkerGroup, callbacks: list[Any]) -> None:
    """Keras 3 runs the callbacks on every worker, and two that write one file at once can ruin it."""
    paths = [callback.filepath for callback in callbacks if isinstance(callback, keras.callbacks.ModelCheckpoint)]
    paths += [callback.backup_dir for callback in callbacks if isinstance(callback, keras.callbacks.BackupAndRestore)]
    own = sorted({f"{socket.gethostname()}:{os.path.realpath(path)}" for path in paths})
    places = [place for places in team.tell(own) for place in places]
    if shared := [place for place in places if places.count(place) > 1]:
        raise OptionError(
            f"{caller()}: several workers would write {shared[0]} at once. Give only one of them the ModelCheckpoint, "
            "and each its own BackupAndRestore folder."
        )


def _coordinated(
    model: Any, kind: str, strategy: tf.distribute.Strategy, tasks: list[peers.Peer], steps: int | None
) -> contextlib.AbstractContextManager[None]:
    ahead: BatchedStepFunction | None = None

    def settle() -> None:
        if ahead:
            ahead.settle()

    def make(_: Any) -> Callable[[Any], Any]:
        nonlocal ahead
        settle()
        # Each worker has a group in hand, and one more is on its way.
        convoy = StepBatcher(budget_bytes(None), len(tf_internals.cluster_of(strategy)["worker"]) + 1)
        backend = parameter_server.ParameterServerBackend(model, kind, strategy, tasks)
        ahead = step = BatchedStepFunction(
            backend,
            convoy,
            lambda: keras_override.together(model),
            keras_override.step_limit(model, "fit", {"steps": steps}),
        )
        return lambda iterator: step(iterator)[-1].logs()

    return keras_override.taken_over(model, kind, make, settle)


@contextlib.contextmanager
def _naming_losses(workers: int) -> Iterator[None]:
    try:
        yield
    except _LOST as error:
        if workers == 1:
            raise
        raise RemoteError("Another worker was lost, or failed. See its log, and start all workers again.") from error
