"""What tfload.Monitor costs. A machine's drift is larger than that, so short stretches alternate in one process."""

import contextlib
import io
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf

import tfload
from benchmarks import harness, report, training

v1 = tf.compat.v1
# One step without the monitor, and one with it.
Pair = tuple[Callable[[], Any], Callable[[], Any]]


@contextlib.contextmanager
def in_fit(name: str, monitor: Any) -> Iterator[Pair]:
    model, data = training.PROGRAMS[name]()
    model.fit(data, steps_per_epoch=3, verbose=0, shuffle=False)
    plain, iterator = model.train_function, iter(data)
    callbacks = [keras.callbacks.CallbackList(each, add_history=True, model=model) for each in ([], [monitor])]
    for each in callbacks:
        each.on_train_begin()
        each.on_epoch_begin(0)

    def step(function: Any, hooks: Any) -> None:
        hooks.on_train_batch_begin(0)
        hooks.on_train_batch_end(0, function(iterator))

    yield lambda: step(plain, callbacks[0]), lambda: step(model.train_function, callbacks[1])
    for each in callbacks:
        each.on_train_end()


@contextlib.contextmanager
def in_loop(name: str, monitor: Any) -> Iterator[Pair]:
    model, data = training.PROGRAMS[name]()
    model.fit(data, steps_per_epoch=3, verbose=0, shuffle=False)
    train, iterator = tf.function(model.train_step), iter(data)
    with monitor:
        watched = monitor.watch(iterator)
        yield lambda: train(next(iterator)), lambda: train(next(watched))


@contextlib.contextmanager
def in_session(name: str, monitor: Any) -> Iterator[Pair]:
    with tf.Graph().as_default(), v1.Session() as session, monitor:
        data = training.PROGRAMS[name]()[1]
        take, weights = v1.data.make_one_shot_iterator(data).get_next, []

        def train(x: tf.Tensor, label: tf.Tensor) -> tf.Operation:
            for number, size in enumerate((128, 64, 10)):
                weights.extend([tf.Variable(tf.random.normal([x.shape[1], size], 0, 0.1))] * (len(weights) == number))
                x = tf.nn.relu(x @ weights[number])
            return optimiser.minimize(v1.losses.sparse_softmax_cross_entropy(label, x))

        optimiser = v1.train.AdamOptimizer()
        plain, watched = train(*take()), train(*monitor.watch(take()))
        session.run(v1.global_variables_initializer())
        yield lambda: session.run(plain), lambda: (session.run(watched), monitor.step(session))


CASES = {
    **{f"Keras fit, {name}": (in_fit, name) for name in training.PROGRAMS},
    "Own loop, dense": (in_loop, "dense"),
    "Session, dense": (in_session, "dense"),
}


def measure(form: Any, name: str, rounds: int, seconds: float) -> list[str]:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        monitor = tfload.Monitor(folder)
        with form(name, monitor) as steps:
            for step in (*steps, *steps):
                start = time.perf_counter()
                step()
            count = max(1, round(seconds / (time.perf_counter() - start)))
            walls: list[list[float]] = [[], []]
            began = 0.0
            recorder, look, looks = monitor._recorder, monitor._recorder.look, []

            def timed_look() -> None:
                # A step during a trace counts as wholly lost.
                start = began if recorder.tracer.window else time.perf_counter()
                look()
                looks.append(time.perf_counter() - start)

            recorder.look = timed_look
            for number in range(rounds):
                for side in (0, 1)[:: -1 if number % 2 else 1]:
                    start, looked = time.perf_counter(), len(looks)
                    for _ in range(count):
                        began = time.perf_counter()
                        steps[side]()
                    walls[side].append(time.perf_counter() - start - sum(looks[looked:]))
    each_step = statistics.median(watched / plain for plain, watched in zip(*walls, strict=True)) - 1
    # It looks by the clock, which also runs while the other side trains.
    looking = sum(looks) / (total := sum(map(sum, walls)))
    shares = (f"{share:.1%}" for share in (each_step, looking, each_step + looking))
    return [f"{statistics.median(walls[0]) / count * 1e3:.2f}", f"{total:.0f}", *shares]


def main() -> None:
    options = harness.case_options(__doc__, rounds=600, seconds=0.02)
    cases = {case: each for case, each in CASES.items() if options.only in case}
    rows = ([case, *measure(*each, options.rounds, options.seconds)] for case, each in cases.items())
    print(report.table(["", "ms a step", "Seconds", "In each step", "Charts and traces", "In all"], rows))


if __name__ == "__main__":
    main()
