"""Runs inside the user's command, which finds it on PYTHONPATH. It times training steps, and reports to `tfload tune`.

That Python may be as old as 3.7, and lack tfload. Its settings come as JSON in TFLOAD_TRIAL.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import importlib.machinery
import importlib.util
import json
import os
import re
import signal
import sys
import threading
import time
from typing import Any

LIBRARIES = ("tensorflow", "tensorflow_core", "tensorflow_estimator", "keras", "tf_keras", "os", "_collections_abc")
TRAINING_OP = re.compile(r"Apply|^Scatter(Sub|Add)|^ResourceScatter(Sub|Add)|Backprop|Grad(V\d)?$")
LEAST_STEPS = 5


class StepTimer:
    def __init__(self, config: dict[str, Any]) -> None:
        self.config, self.pid = config, os.getpid()
        self.facts: dict[str, Any] = {"overrides": {}, "counts": {}, "calls_tune_threads": False}
        # When each step of this turn ended, for those that compute gradients and for the others.
        self.ends: dict[bool, list[float]] = {True: [], False: []}
        self.warm: dict[bool, int] = {}
        self.places: dict[bool, str] = {}
        self.turn, self.seconds, self.warm_up = 0, config["seconds"], config["warm_up"]
        self.kind: bool | None = None

    def stepped(self, trains: bool) -> None:
        """Note the end of a step. Once enough have been timed, report them and wait for the next turn."""
        if threading.current_thread() is not threading.main_thread():
            return
        ends, now = self.ends[trains], time.perf_counter()
        ends.append(now)
        if len(ends) == 3:
            self.places[trains] = place()
        if trains not in self.warm:
            # The first steps trace and optimise, and the next drain buffers that filled meanwhile.
            first = 0 if self.turn else 1
            if len(ends) > 2 * first and now - ends[first] >= self.warm_up:
                self.warm[trains] = len(ends) - 1
        elif len(ends) - self.warm[trains] > LEAST_STEPS and trains == self.trains():
            # Steps without gradients may be a prelude, so they count only once they have gone on for long.
            patience = self.seconds if trains or self.turn else max(self.seconds, self.config["patience"])
            if now - ends[self.warm[trains]] > patience:
                self.report(is_waiting=True)
                self.await_next_turn()

    def trains(self) -> bool:
        """Whether to time the steps that compute gradients. One or two may be only a check before another loop."""
        if self.kind is not None:
            return self.kind
        return len(self.ends[True]) > 2 or len(self.ends[True]) >= len(self.ends[False])

    def report(self, is_waiting: bool = False) -> None:
        if os.getpid() != self.pid:
            return
        trains = self.kind = self.trains()
        ends = self.ends[trains]
        if is_waiting:
            steady = ends[self.warm[trains] :]
        else:
            # A program that ended early has at most half of its steps taken as warm-up.
            steady = ends[max(1, min(self.warm.get(trains, len(ends)), len(ends) // 2)) :]
        gaps = [after - before for before, after in zip(steady, steady[1:])]
        steps = {"gaps": gaps if len(gaps) >= LEAST_STEPS else [], "seen": len(ends), "trains": trains}
        if not self.turn:
            self.facts.update(surroundings(), place=self.places.get(trains, ""))
        self.write(f"turn{self.turn}", **steps, is_waiting=is_waiting, **self.facts)

    def write(self, kind: str, **facts: Any) -> None:
        path = os.path.join(self.config["folder"], f"{kind}-{os.getpid()}")
        with contextlib.suppress(OSError):
            with open(path, "w") as file:
                json.dump(facts, file)
            os.replace(path, path + ".json")

    def await_next_turn(self) -> None:
        """Between two steps no file is half written, so here the program is paused or killed."""
        self.turn += 1
        for _ in range(30_000):
            if os.path.exists(os.path.join(self.config["folder"], f"go{self.turn}")):
                self.ends, self.warm, self.warm_up = {True: [], False: []}, {}, self.seconds / 8
                return
            time.sleep(0.002)
            if os.name == "posix":
                try:
                    os.kill(self.config["tuner"], 0)
                except ProcessLookupError:
                    os.killpg(0, signal.SIGKILL)
                except PermissionError:
                    pass
        os._exit(1)

    def setting(self, name: str, value: Any) -> bool:
        """Notes what the program sets. True if a candidate's value has to stand instead."""
        where = place()
        if where.startswith("tfload:"):
            self.facts["calls_tune_threads"] = True
        elif str(value) != str(self.facts["counts"].get(name)) or not self.facts["calls_tune_threads"]:
            self.facts["overrides"][name] = {"value": str(value), "place": where}
        if name in self.config["variables"] and not where.startswith("tfload:"):
            return True
        self.facts["counts"][name] = str(value)
        return False


def place() -> str:
    """The line of the user's code that led here."""
    frame: Any = sys._getframe(1)
    while frame.f_back:
        name = frame.f_globals.get("__name__", "")
        if name == "tfload.diagnose.threads":
            return "tfload:"
        if frame.f_globals is not globals() and name.partition(".")[0] not in (*LIBRARIES, "tfload"):
            break
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"


def surroundings() -> dict[str, Any]:
    main = getattr(sys.modules["__main__"], "__file__", None)
    facts: dict[str, Any] = {
        "program": os.path.basename(main) if main and os.path.isfile(main) else "",
        "tensorflow": getattr(sys.modules.get("tensorflow"), "__version__", ""),
    }
    with contextlib.suppress(Exception):
        facts["onednn"] = importlib.import_module("tensorflow.python.util._pywrap_util_port").IsMklEnabled()
    with contextlib.suppress(OSError), open("/proc/self/maps") as maps:
        mapped = maps.read()
        facts["openmp"] = bool(re.search(r"/lib[ig]?omp", mapped))
        facts["is_on_cpu"] = not re.search(r"/dev/(nvidia|kfd|dxg|dri|accel|vfio)", mapped)
    with contextlib.suppress(Exception):
        # A wrapper such as taskset may have changed them.
        facts["cpus"] = vars(importlib.import_module("tfload.runtime.cpus").survey())
    return facts


def wrap(owner: Any, name: str, wrapper: Any) -> None:
    """Replace a function, if it exists, with `wrapper`, which gets the original and then the arguments."""
    original = getattr(owner, name, None)
    if original is not None:
        setattr(owner, name, functools.wraps(original)(lambda *args, **kwargs: wrapper(original, *args, **kwargs)))


def watch_variables(probe: StepTimer) -> None:
    def putenv(original: Any, name: Any, value: Any) -> None:
        text = os.fsdecode(name)
        # TensorFlow reads its thread counts at the first op, and the others as it is imported.
        has_effect = text in probe.config["watched"] and (text.startswith("TF_NUM") or "tensorflow" not in sys.modules)
        if not has_effect or not probe.setting(text, os.fsdecode(value)):
            original(name, value)

    wrap(os, "putenv", putenv)


def watch_counts(probe: StepTimer, tf: Any, session: Any) -> None:
    fields = {
        "TF_NUM_INTRAOP_THREADS": "intra_op_parallelism_threads",
        "TF_NUM_INTEROP_THREADS": "inter_op_parallelism_threads",
    }

    def set_count(name: str, original: Any, num_threads: int) -> None:
        if not num_threads or not probe.setting(name, num_threads):
            original(num_threads)

    def start(original: Any, self: Any, target: str = "", graph: Any = None, config: Any = None) -> None:
        if hasattr(config, "CopyFrom"):
            users_config, config = config, type(config)()
            config.CopyFrom(users_config)
            for name, field in fields.items():
                if getattr(config, field) and probe.setting(name, getattr(config, field)):
                    setattr(config, field, 0)
        original(self, target, graph, config)

    for name, field in fields.items():
        for module in {tf.config.threading, tf.compat.v1.config.threading}:
            wrap(module, "set_" + field, functools.partial(set_count, name))
    wrap(session.BaseSession, "__init__", start)


def watch_sessions(probe: StepTimer, tf: Any, session: Any) -> None:
    @functools.lru_cache(maxsize=256)
    def trains(graph: Any, fetches: tuple[Any, ...]) -> bool:
        pending, seen = [], set()
        for fetch in fetches:
            with contextlib.suppress(Exception):
                element = graph.as_graph_element(fetch)
                pending.append(getattr(element, "op", element))
        while pending:
            op = pending.pop()
            if op not in seen:
                if TRAINING_OP.search(op.type) or re.search(r"(^|/)gradients(_\d+)?/", op.name):
                    return True
                seen.add(op)
                pending += [*(tensor.op for tensor in op.inputs), *op.control_inputs]
        return False

    def run(original: Any, self: Any, fetches: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(self, fetches, *args, **kwargs)
        flat = tf.nest.flatten(fetches)
        names = tuple(fetch if isinstance(fetch, str) else getattr(fetch, "name", "") for fetch in flat)
        probe.stepped(trains(self.graph, names))
        return result

    def make_callable(original: Any, self: Any, options: Any) -> Any:
        """As Keras did in TensorFlow 1."""
        callable_ = original(self, options)
        callable_.tfload_trains = trains(self.graph, (*options.target, *options.fetch))
        return callable_

    def call(original: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(self, *args, **kwargs)
        probe.stepped(getattr(self, "tfload_trains", False))
        return result

    wrap(session.BaseSession, "run", run)
    wrap(session.BaseSession, "_make_callable_from_options", make_callable)
    wrap(getattr(session.BaseSession, "_Callable", None), "__call__", call)


def watch_functions(probe: StepTimer, tf: Any) -> None:
    """Keras's steps are among these, as are those of a loop of one's own."""
    # The main thread's outermost call. Under a strategy, other threads do its tracing.
    running: list[Any] = []

    def call(original: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if running or threading.current_thread() is not threading.main_thread() or not tf.executing_eagerly():
            return original(*args, **kwargs)
        running.append(args[0])
        try:
            result = original(*args, **kwargs)
        finally:
            running.pop()
        probe.stepped(getattr(args[0], "tfload_trains", False))
        return result

    def gradient(original: Any, *args: Any, **kwargs: Any) -> Any:
        for function in running:
            function.tfload_trains = True
        if not running and tf.executing_eagerly():
            probe.stepped(True)
        return original(*args, **kwargs)

    wrap(type(tf.function(lambda: None)), "__call__", lambda _original, *args, **kwargs: call(_original, args, kwargs))
    wrap(tf.GradientTape, "gradient", gradient)


class AfterImport:
    """An import hook that installs the timers as soon as TensorFlow has been imported."""

    def __init__(self, probe: StepTimer) -> None:
        self.probe, self.is_finding = probe, False

    def find_spec(self, name: str, *_: Any) -> Any:
        if name != "tensorflow" or self.is_finding:
            return None
        self.is_finding = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.is_finding = False
        if spec is not None:
            wrap(spec.loader, "exec_module", self.execute)
        return spec

    def execute(self, original: Any, module: Any) -> None:
        original(module)
        tf, session = sys.modules["tensorflow"], importlib.import_module("tensorflow.python.client.session")
        watch_counts(self.probe, tf, session)
        watch_sessions(self.probe, tf, session)
        watch_functions(self.probe, tf)
        atexit.register(self.probe.report)


def run_the_real_one() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


def main() -> None:
    probe = StepTimer(json.loads(os.environ["TFLOAD_TRIAL"]))
    probe.write("started")
    watch_variables(probe)
    sys.meta_path.insert(0, AfterImport(probe))
    run_the_real_one()


if __name__ == "sitecustomize":
    main()
