"""Replace a model's step function, while Keras's own `fit` and `evaluate` run with their callbacks and History."""

import contextlib
import functools
import inspect
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from tfload.distribute import patching
from tfload.distribute.network import peers
from tfload.distribute.steps import interrupts
from tfload.errors import RemoteError, caller


def is_keras_3(model: Any) -> bool:
    return isinstance(model, getattr(sys.modules.get("keras"), "Model", ()))


def default_strategy() -> tf.distribute.Strategy:
    """The strategy that does nothing. It is fetched in a new thread, where no scope is open."""
    return peers.background(tf.distribute.get_strategy).result()


def in_this_trace() -> Callable[[], bool]:
    """A predicate: is the caller part of the function now being traced? A strategy traces on several threads."""
    traced = tf.compat.v1.get_default_graph()

    def applies() -> bool:
        graph = tf.compat.v1.get_default_graph()
        while graph is not None and graph is not traced:
            graph = getattr(graph, "outer_graph", None)
        return graph is traced

    return applies


def named_arguments(method: Callable[..., Any], *args: Any, **kwargs: Any) -> dict[str, Any]:
    """The arguments of a call to `method`, all by name."""
    try:
        return {**kwargs, **inspect.signature(method).bind_partial(*args, **kwargs).arguments}
    except TypeError:  # Keras says it better.
        return kwargs


def callbacks_in(callbacks: Any) -> list[Any]:
    listed = tf.nest.flatten(getattr(callbacks, "callbacks", callbacks))
    return [callback for callback in listed if callback is not None]


def steps_per_execution(model: Any) -> int:
    return int(model.steps_per_execution or 1)


def step_limit(model: Any, method: str, options: dict[str, Any]) -> int | None:
    """How many batches an epoch takes, if the iterator may go on beyond it. Keras 3 always finishes an execution."""
    steps = options.get("steps_per_epoch") or options.get("steps")
    if method == "fit" and not is_keras_3(model):
        # For arrays, tf-keras has one iterator for all epochs.
        listed: Any = options.get("callbacks")
        steps = (listed if hasattr(listed, "callbacks") else model.history).params.get("steps") or steps
    if not steps or steps < 0:
        return None
    if not is_keras_3(model):
        return int(steps)
    return math.ceil(steps / steps_per_execution(model)) * steps_per_execution(model)


def require_traceable(model: Any, kind: str) -> None:
    maker = getattr(type(model), f"make_{kind}_function")
    if is_keras_3(model) and (backend := sys.modules["keras"].backend.backend()) != "tensorflow":
        problem = f"Keras runs on {backend}. Set KERAS_BACKEND=tensorflow"
    elif tf.config.functions_run_eagerly():
        problem = "all functions run eagerly, in Python. Call tf.config.run_functions_eagerly(False)"
    elif model.run_eagerly:
        problem = "it runs eagerly, in Python. Compile it without run_eagerly"
    elif maker.__module__.partition(".")[0] not in ("keras", "tf_keras"):
        problem = f"it has its own `{maker.__name__}`. Override `{kind}_step` instead"
    else:
        return
    raise RemoteError(f"{caller()}: the model {model.name!r} cannot be sent to other devices, because {problem}.")


@contextlib.contextmanager
def override_step(
    model: Any, kind: str, make_step: Callable[[Any], Callable[..., Any]], sync: Callable[[], None]
) -> Iterator[None]:
    """Replace the model's train, test or predict function, as `kind` says, with the result of `make_step`.

    `make_step` is called with Keras's own function, again whenever Keras makes a new one. `sync` is called before
    Keras reads the metrics, which it does at the end of each epoch.
    """
    name = f"{kind}_function"
    keras_make = getattr(type(model), f"make_{name}")
    keras_metrics = model.get_metrics_result
    keras_step = None
    is_installed = False

    def install(force: bool = False) -> Any:
        nonlocal keras_step, is_installed
        if not is_installed or force or getattr(model, name) is None:
            keras_make(model, force)
            keras_step = getattr(model, name)
            object.__setattr__(model, name, functools.partial(run, make_step(keras_step)))
            is_installed = True
        return getattr(model, name)

    def run(step: Callable[..., Any], *args: Any) -> Any:
        raise_if_interrupted()
        return step(*args)

    def synced_metrics() -> Any:
        sync()
        return keras_metrics()

    # A callback may evaluate the model while Keras does, so this may be inside another override.
    outer_step = vars(model).get(f"make_{name}") and getattr(model, name)
    with (
        interrupts.remembered() as raise_if_interrupted,
        patching.attributes(model, get_metrics_result=synced_metrics, **{f"make_{name}": install}),
    ):
        try:
            yield
        finally:
            if is_installed and getattr(model, name) is not None:
                object.__setattr__(model, name, outer_step or keras_step)
