"""Keras's own `fit` and `evaluate` run, with their arguments, callbacks and History. Only the step is ours."""

import contextlib
import inspect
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
    """The one that does nothing. A scope holds only in its own thread."""
    return peers.background(tf.distribute.get_strategy).result()


def this_trace() -> Callable[[], bool]:
    """Whether a call is part of the function that is now being traced. A strategy traces on several threads."""
    traced = tf.compat.v1.get_default_graph()

    def applies() -> bool:
        graph = tf.compat.v1.get_default_graph()
        while graph is not None and graph is not traced:
            graph = getattr(graph, "outer_graph", None)
        return graph is traced

    return applies


def arguments(method: Callable[..., Any], *given: Any, **named: Any) -> dict[str, Any]:
    """Those of a call, by name."""
    try:
        found = inspect.signature(method).bind_partial(*given, **named).arguments
    except TypeError:  # Keras says it better.
        return named
    return {**named, **found}


def callbacks_in(given: Any) -> list[Any]:
    return [one for one in tf.nest.flatten(getattr(given, "callbacks", given)) if one is not None]


def together(model: Any) -> int:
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
    return -(-int(steps) // together(model)) * together(model) if is_keras_3(model) else int(steps)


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
def taken_over(
    model: Any, kind: str, make: Callable[[Any], Callable[..., Any]], settle: Callable[[], None]
) -> Iterator[None]:
    """`make` is given Keras's function for `kind`, which is new whenever a trace is outdated, and gives ours.

    `settle` is called before Keras reads the metrics, which it does at the end of each epoch.
    """
    name, stock_result = f"{kind}_function", model.get_metrics_result
    stock_make = getattr(type(model), f"make_{name}")
    stock = ours = None

    def install(force: bool = False) -> Any:
        nonlocal stock, ours
        if ours is None or force or getattr(model, name) is None:
            stock_make(model, force)
            stock = getattr(model, name)
            object.__setattr__(model, name, ours := heeding(make(stock)))
        return getattr(model, name)

    def heeding(step: Callable[..., Any]) -> Callable[..., Any]:
        def call(*given: Any) -> Any:
            check()
            return step(*given)

        return call

    def result() -> Any:
        settle()
        return stock_result()

    # A callback may evaluate the model while Keras does.
    outer = vars(model).get(f"make_{name}") and getattr(model, name)
    with (
        interrupts.remembered() as check,
        patching.attributes(model, get_metrics_result=result, **{f"make_{name}": install}),
    ):
        try:
            yield
        finally:
            if ours is not None and getattr(model, name) is not None:
                object.__setattr__(model, name, outer or stock)
