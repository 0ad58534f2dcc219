"""What each process of a cluster costs for a step. All run on this machine, so CPU time counts, and not speed."""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks import harness, report
from benchmarks.remote import started
from tfload.distribute.network.ports import free_port

BATCH, PHOTOS = 64, 3840
# The width of two hidden layers, and the steps of a run.
MODELS = {"small": (64, 400), "large": (1000, 60)}
Roles = dict[str, list[subprocess.Popen[str]]]


def train(work: str, spec: str, task: str) -> None:
    """One epoch for each line of input."""
    import keras
    import numpy as np

    import tfload

    (width, steps), random = MODELS[work], np.random.default_rng(0)
    with tfload.strategy(spec or None, task=task or None).scope(), tempfile.TemporaryDirectory() as folder:
        hidden = (keras.layers.Dense(width, "relu") for _ in range(2))
        model = keras.Sequential([keras.Input((64,)), *hidden, keras.layers.Dense(1)])
        model.compile("adam", "mse")
        rows = random.random((BATCH * steps, 65), "float32")
        tfload.write_fixed_records(f"{folder}/train.dat", {"x": rows[:, 1:], "label": rows[:, :1]})
        data = tfload.from_fixed_records(f"{folder}/train.dat", batch_size=BATCH, shuffle=True)

        def wait(*_: object) -> None:
            model.stop_training = not sys.stdin.readline()

        paced = keras.callbacks.LambdaCallback(on_epoch_begin=wait, on_epoch_end=lambda *_: print(steps, flush=True))
        tfload.fit(model, data, epochs=10**6, callbacks=[paced], verbose=0, shuffle=False)


def read(dispatcher: str, way: str = "") -> None:
    import numpy as np
    import tensorflow as tf

    import tfload

    def decode(_: tf.Tensor, contents: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.image.resize(tf.io.decode_jpeg(contents, 3), (128, 128)), tf.uint8)

    with tempfile.TemporaryDirectory() as folder:
        photo = tf.io.encode_jpeg(np.random.default_rng(0).integers(0, 256, (256, 256, 3), "uint8")).numpy()
        for number in range(PHOTOS):
            Path(folder, f"{number}.jpg").write_bytes(photo)
        data = tfload.from_files(folder, decode, batch_size=BATCH, shuffle=True)
        if way == "stock":
            names = tf.data.Dataset.list_files(f"{folder}/*", shuffle=False).map(tf.io.read_file)
            data = names.map(lambda contents: decode(None, contents), tf.data.AUTOTUNE).batch(BATCH)
            data = data.apply(
                tf.data.experimental.service.distribute("distributed_epoch", dispatcher, compression=None)
            )
        elif dispatcher:
            data = tfload.via_service(data, dispatcher)
        while sys.stdin.readline():
            print(sum(1 for _ in data), flush=True)


@contextlib.contextmanager
def cluster(work: str, kind: str) -> Iterator[Roles]:
    """Its processes by role. Those with an input are asked for each epoch."""
    with contextlib.ExitStack() as stack:

        def serve(*arguments: str) -> tuple[subprocess.Popen[str], str]:
            return stack.enter_context(started("tfload", "serve", "--port", "0", "--role", *arguments))

        def program(*arguments: str) -> subprocess.Popen[str]:
            command = [sys.executable, "-m", "benchmarks.cluster", *arguments]
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        if kind == "alone":
            yield {"alone": [program("read", "") if work == "photos" else program("train", work, "", "")]}
        elif kind == "synchronous":
            spec = f"worker=localhost:{free_port()},localhost:{free_port()}"
            yield {"each of 2 synchronous workers": [program("train", work, spec, f"worker:{n}") for n in range(2)]}
        elif kind == "ps":
            (ps, at), (first, one), (second, other) = serve("ps"), serve("worker"), serve("worker")
            chief = program("train", work, f"worker={one},{other} ps={at}", "")
            yield {"the chief": [chief], "the parameter server": [ps], "each of its 2 workers": [first, second]}
        else:
            dispatcher, address = serve("dispatcher")
            workers = [serve("data-worker", "--dispatcher", address)[0] for _ in range(2)]
            trainer = program("read", address, kind)
            roles = {"the trainer": [trainer], "the dispatcher": [dispatcher], "each of 2 data workers": workers}
            yield {f"{role}, without tfload" if kind == "stock" else role: own for role, own in roles.items()}


def epoch(roles: Roles) -> dict[str, tuple[float, float, int]]:
    """For each role: the cluster's ms a step, a process's CPU ms for each of those steps, and its memory."""

    def cpu() -> dict[str, float]:
        return {
            role: statistics.mean(sum(psutil.Process(one.pid).cpu_times()[:2]) for one in own)
            for role, own in roles.items()
        }

    asked = [process for own in roles.values() for process in own if process.stdin]
    before, start = cpu(), time.perf_counter()
    for process in asked:
        process.stdin.write("\n")
    (steps,) = {int(process.stdout.readline()) for process in asked}
    seconds, after = time.perf_counter() - start, cpu()
    memory = {role: max(psutil.Process(one.pid).memory_info().rss for one in own) for role, own in roles.items()}
    return {role: (1e3 * seconds / steps, 1e3 * (after[role] - before[role]) / steps, memory[role]) for role in roles}


def main() -> None:
    options = harness.case_options(__doc__, rounds=5)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    cases = {**dict.fromkeys(MODELS, ("alone", "synchronous", "ps")), "photos": ("alone", "service", "stock")}
    for work, kinds in (case for case in cases.items() if options.only in case[0]):
        with contextlib.ExitStack() as stack:
            clusters = [stack.enter_context(cluster(work, kind)) for kind in kinds]
            rounds = [
                {role: got for roles in clusters for role, got in epoch(roles).items()}
                for _ in range(options.rounds + 1)
            ]
        rows = []
        for role in rounds[0]:
            wall, cpu, memory = zip(*(one[role] for one in rounds[1:]), strict=True)
            medians = (f"{statistics.median(column):.2f}" for column in (wall, cpu))
            rows.append([role.capitalize(), *medians, f"{max(memory) / 2**20:,.0f}"])
        print(report.table([work.capitalize(), "ms a step", "CPU ms a step", "Resident MiB"], rows))


if __name__ == "__main__":
    steps = {"train": train, "read": read}
    steps[sys.argv[1]](*sys.argv[2:]) if sys.argv[1:2] and sys.argv[1] in steps else main()
