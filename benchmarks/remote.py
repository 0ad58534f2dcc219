"""Whole epochs of Keras's fit: here, on a server over loopback, and on one that is 10 ms away."""

import asyncio
import contextlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks import harness, report

DELAY = 0.010
STEPS = {"dense": 2000, "convolutional": 100}


@contextlib.contextmanager
def started(*command: str) -> Iterator[tuple[subprocess.Popen[str], str]]:
    """A server, and the address that it prints."""
    with subprocess.Popen([sys.executable, "-m", *command], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().partition("ready on ")[2].partition(",")[0].strip()
        finally:
            process.kill()


async def relay(address: str) -> None:
    """Passes each direction's bytes on, DELAY late."""

    async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        loop = asyncio.get_running_loop()
        with contextlib.suppress(OSError):
            while data := await reader.read(2**20):
                loop.call_later(DELAY, writer.write, data)
        loop.call_later(DELAY, writer.close)

    async def join(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_connection(*address.split(":"))
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    server = await asyncio.start_server(join, "127.0.0.1", 0)
    print(f"ready on 127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


def epoch(name: str, way: str, together: int) -> Callable[[], int]:
    import tensorflow as tf

    import tfload
    from benchmarks import training
    from tfload.distribute.network import ports
    from tfload.engine import pipeline

    stack = contextlib.ExitStack()
    if way != "local":
        _, address = stack.enter_context(started("tfload", "serve", "--port", "0"))
    if way == "delayed":
        _, address = stack.enter_context(started("benchmarks.remote", "relay", address))
    if way == "device":
        cluster = {"worker": [address], "localhost": [f"localhost:{(port := ports.free_port())}"]}
        with ports.guarded(port, None, "{}"):
            tf.config.experimental_connect_to_cluster(tf.train.ClusterSpec(cluster))
        stack.enter_context(tf.device("/job:worker/task:0"))
    elif way != "local":
        stack.enter_context(tfload.remote(address))
    model, data = training.PROGRAMS[name]()
    # The end of an epoch would wait for the autotuner's thread to wake.
    data = pipeline.without_autotuning(data)
    model.compile("adam", model.loss, steps_per_execution=together)

    def run() -> int:
        model.fit(data, steps_per_epoch=STEPS[name], verbose=0, shuffle=False)
        return STEPS[name]

    run.close = stack.close
    return run


WAYS = {
    "Here": ("local", 1),
    "Here, steps_per_execution=50": ("local", 50),
    "tf.device(server), steps_per_execution=50": ("device", 50),
    "tfload.remote": ("loopback", 1),
    "tfload.remote, steps_per_execution=50": ("loopback", 50),
    "tfload.remote, 10 ms each way": ("delayed", 1),
}


def main() -> None:
    options = harness.case_options(__doc__)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    harness.share_imports()
    for name in (name for name in STEPS if options.only in name):
        entries = {label: harness.Entry("benchmarks.remote:epoch", (name, *way)) for label, way in WAYS.items()}
        runs = harness.alternate(entries, options.rounds)
        rows = ([label, *_figures(own), f"{report.ratio(runs['Here'], own):.2f}"] for label, own in runs.items())
        print(report.table([name.capitalize(), "ms a step", "CPU ms a step", "Peak MiB", "Times the local step"], rows))


def _figures(runs: list[harness.Run]) -> list[Any]:
    steps = [1e3 / run.rate for run in runs]
    return [
        f"{1e3 / report.rate(runs):.2f} ({min(steps):.2f} to {max(steps):.2f})",
        f"{harness.median(runs, lambda run: 1e3 * run.cpu_seconds / run.records):.2f}",
        f"{max(run.peak_bytes for run in runs) / 2**20:,.0f}",
    ]


if __name__ == "__main__":
    asyncio.run(relay(sys.argv[2])) if sys.argv[1:2] == ["relay"] else main()
