"""Step into each run of a graph's sessions, on the thread that asks for it. This uses private API."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.client.session import BaseSession


class SessionRun:
    """One call of a session, which has not started yet."""

    def __init__(self, session: Any, call: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.session, self._call = session, call
        self._options, self._feeds, self._fetches, self._targets, self._metadata = arguments
        self.results: list[Any] = []

    def op_names(self) -> tuple[str, ...]:
        """The ops that it asks for, by themselves or by a tensor."""
        ops = self._targets + [output.oper for output in self._fetches]
        return tuple(map(pywrap_tf_session.TF_OperationName, ops))

    def finish(self, tensors: Sequence[tf.Tensor]) -> list[Any]:
        """Make the call, and return what these further tensors were in it."""
        fetches = self._fetches + [tensor._as_tf_output() for tensor in tensors]
        values = self._call(self.session, self._options, self._feeds, fetches, self._targets, self._metadata)
        self.results = values[: len(self._fetches)]
        return values[len(self._fetches) :]

    def ask(self, tensors: Sequence[tf.Tensor]) -> list[Any]:
        """The values of tensors, from a call of their own."""
        return self._call(self.session, None, {}, [tensor._as_tf_output() for tensor in tensors], [], None)


def on_run(graph: tf.Graph, hook: Callable[[SessionRun], None]) -> None:
    """Hand every run of this graph to `hook`, which has to `finish` it."""
    _patch_sessions()
    graph.tfload_on_run = hook


@functools.cache
def _patch_sessions() -> None:
    # Session.run ends here, and so does make_callable, which a QueueRunner uses.
    call = BaseSession._call_tf_sessionrun

    def call_with_hook(session: Any, *arguments: Any) -> Any:
        hook = getattr(session.graph, "tfload_on_run", None)
        if hook is None:
            return call(session, *arguments)
        run = SessionRun(session, call, arguments)
        hook(run)
        return run.results

    BaseSession._call_tf_sessionrun = call_with_hook
