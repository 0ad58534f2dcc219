"""Python code inside a pipeline: single calls, and generators as Datasets."""

import contextlib
import itertools
import secrets
import sys
import types
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import script_ops

from tfload.errors import Error
from tfload.runtime import dataset_ops
from tfload.runtime.dataset_ops import INT64, ProfileName
from tfload.runtime.process import malloc_trim, shutdown

# TensorFlow holds them weakly.
_published: dict[str, object] = {}


def _named(error: Error) -> RuntimeError:
    """With its class in its text, which is all that TensorFlow passes on."""
    return RuntimeError(f"tfload.{type(error).__name__}: {error}")


@contextlib.contextmanager
def naming_errors() -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise _named(error) from None


def keep_with_graph(needed: object) -> None:
    """Keep an object alive for as long as the outermost graph, which in an eager program is for ever."""
    graph = tf.compat.v1.get_default_graph()
    while getattr(graph, "outer_graph", None) is not None:
        graph = graph.outer_graph
    if not hasattr(graph, "tfload_keeps"):
        graph.tfload_keeps = []
    graph.tfload_keeps.append(needed)


def _register(callback: object) -> str:
    """TensorFlow's own tokens count from zero, so in another process they would name some other function."""
    token = f"tfload_pyfunc_{secrets.token_hex(8)}"
    script_ops._py_funcs._funcs[token] = callback
    keep_with_graph(callback)
    return token


class _Callback(script_ops.EagerFunc):  # type: ignore[misc]
    """TensorFlow converts the results of any other kind, and parses NumPy's version for each, which takes 15 µs."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, _device: object, _token: object, arguments: Sequence[Any]) -> list[Any]:
        try:
            results = self._function(*arguments)
        except Error as error:
            raise _named(error) from None
        return list(map(_converted, results if isinstance(results, tuple | list) else [results]))


def _converted(value: Any) -> Any:
    if type(value) is np.ndarray and value.dtype.kind in "biufO" and value.flags.c_contiguous:
        return value
    return script_ops.FuncRegistry._convert(value)


def call(
    function: Callable[..., Any], arguments: Sequence[Any], *specs: tf.TensorSpec, runs_ahead: bool = True
) -> tuple[tf.Tensor, ...]:
    """Call `function` on NumPy values. It returns one for each spec.

    A function that never `runs_ahead` of the consumer cannot be running at exit.
    """
    if runs_ahead:
        shutdown.protect_exit()
    return _call(_register(_Callback(function)), arguments, specs)


def publish(name: str, function: Callable[..., Any]) -> None:
    """Let any graph that runs in this process call `function`, also one from another process."""
    script_ops._py_funcs._funcs[f"tfload_pyfunc_{name}"] = _published.setdefault(name, _Callback(function))


def call_published(name: str, arguments: Sequence[Any], *specs: tf.TensorSpec) -> tuple[tf.Tensor, ...]:
    shutdown.protect_exit()
    return _call(f"tfload_pyfunc_{name}", arguments, specs)


def _call(token: str, arguments: Sequence[Any], specs: Sequence[tf.TensorSpec]) -> tuple[tf.Tensor, ...]:
    results = tf.raw_ops.PyFunc(input=list(arguments), token=token, Tout=[spec.dtype for spec in specs])
    for result, spec in zip(results, specs, strict=True):
        result.set_shape(spec.shape)
    return tuple(results)


def run(function: Callable[..., object], *arguments: tf.Tensor, runs_ahead: bool = True) -> tf.Tensor:
    """Call `function` for its effect. The result is a tensor to wait for."""

    def returning_zero(*values: Any) -> np.int64:
        function(*values)
        return np.int64(0)

    return call(returning_zero, arguments, INT64, runs_ahead=runs_ahead)[0]


def run_on_views(function: Callable[..., object], *arguments: tf.Tensor) -> tf.Tensor:
    """Like `run`, but large arguments are not copied. `function` must neither change nor keep them."""

    def returning_zero(*tensors: Any) -> int:
        function(*(tensor._numpy() for tensor in tensors))
        return 0

    shutdown.protect_exit()
    token = _register(script_ops.EagerFunc(returning_zero, [tf.int64], is_grad_func=False))
    return tf.raw_ops.EagerPyFunc(input=list(arguments), token=token, Tout=[tf.int64])[0]


def in_this_process(here: tf.data.Dataset, elsewhere: tf.data.Dataset) -> tf.data.Dataset:
    """`here`, unless the graph has been sent to another process, where our Python functions are not."""
    answer = dataset_ops.evaluate(lambda: run(lambda: None)).ignore_errors()
    no_answer = tf.data.Dataset.from_tensors(tf.constant(-1, tf.int64))

    def choose(code: tf.Tensor) -> tf.data.Dataset:
        return dataset_ops.only_if(code >= 0, here).concatenate(dataset_ops.only_if(code < 0, elsewhere))

    return dataset_ops.keeping(dataset_ops.flat_map(answer.concatenate(no_answer).take(1), choose), here, elsewhere)


class _OpenGenerators:
    """The generators of one `stream` that iterators are reading, by number."""

    def __init__(self, start: Callable[..., Generator[Any, None, None]]) -> None:
        self._start, self._numbers = start, itertools.count()
        self._generators: dict[int, Generator[Any, None, None]] = {}
        # A generator that has raised is finished, and must not pass for one that came to its end.
        self._failures: dict[int, str] = {}

    def open(self, *arguments: Any) -> np.int64:
        malloc_trim.reuse_blocks()
        number = next(self._numbers)
        self._generators[number] = self._start(*(np.asarray(value, object).item() for value in arguments))
        return np.int64(number)

    def next(self, number: np.int64) -> Any:
        if failure := self._failures.get(int(number)):
            raise RuntimeError(failure)
        try:
            return next(self._generators[int(number)])
        except StopIteration:
            raise
        except BaseException as error:
            self._failures[int(number)] = str(_named(error) if isinstance(error, Error) else error) or repr(error)
            if isinstance(error, KeyboardInterrupt) and sys.getprofile() is None:
                sys.setprofile(_interrupt_again)
            raise

    def close(self, number: np.int64) -> np.int64:
        self._failures.pop(int(number), None)
        self._generators.pop(int(number)).close()
        return np.int64(0)


def _interrupt_again(frame: types.FrameType, *_: object) -> None:
    """A profile function, for one use. TensorFlow is about to turn Ctrl-C into an UnknownError."""
    if frame.f_code is tf.errors.OpError.__init__.__code__:
        raise KeyboardInterrupt from None


def stream(
    start: Callable[..., Generator[Any, None, None]],
    arguments: Callable[[], Sequence[Any]],
    *specs: tf.TensorSpec,
    pack: Callable[[tuple[tf.Tensor, ...]], Any] = tuple,
    name: ProfileName = ProfileName.READ,
    runs_ahead: bool = True,
) -> tf.data.Dataset:
    """What `start(*arguments())` yields, with one value for each spec. It gets Python's numbers or bytes."""
    generators = _OpenGenerators(start)

    def begin() -> tf.Tensor:
        return call(generators.open, arguments(), INT64, runs_ahead=runs_ahead)[0]

    def end(number: tf.Tensor) -> tf.Tensor:
        return call(generators.close, [number], INT64, runs_ahead=False)[0]

    def fetch(number: tf.Tensor) -> Any:
        return pack(call(generators.next, [number], *specs, runs_ahead=False))

    def read(number: tf.Tensor) -> tf.data.Dataset:
        return dataset_ops.until_end(tf.data.Dataset.from_tensors(number).repeat(), fetch)

    return dataset_ops.flat_map(dataset_ops.bracketed(begin, end), read, name=name)
