"""One training program on three kinds of cluster, all started on this machine.

python examples/cluster.py synchronous    # two workers, which each run the program
python examples/cluster.py ps             # a chief, a parameter server and two workers
python examples/cluster.py data           # a trainer, a dispatcher and two data workers
"""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile

import keras
import numpy as np

import tfload


def train(path: str, dispatcher: str | None = None) -> None:
    strategy = tfload.strategy()  # from TF_CONFIG
    data = tfload.from_fixed_records(path, shuffle=True)
    if dispatcher:
        data = tfload.via_service(data, dispatcher)
    with strategy.scope():
        model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
    tfload.fit(model, data, epochs=2, shuffle=False, verbose=0)
    (first, second), bias = (weights.ravel() for weights in model.get_weights())
    print(f"{type(strategy).__name__}: y = {first:.2f} x0 {second:+.2f} x1 {bias[0]:+.2f}")


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as trial:
        return f"localhost:{trial.getsockname()[1]}"


def launch(kind: str, path: str, stack: contextlib.ExitStack) -> None:
    """What a scheduler would do on many machines."""

    def config(job: str, index: int) -> dict[str, str]:
        return {"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": job, "index": index}})}

    def start(*arguments: str, variables: dict[str, str] | None = None, **options: int) -> subprocess.Popen:
        process = subprocess.Popen([sys.executable, *arguments], env={**os.environ, **(variables or {})}, **options)
        stack.enter_context(process)
        stack.callback(process.kill)
        return process

    serve, cluster = ("-m", "tfload", "serve"), {"worker": [free_address(), free_address()]}
    if kind == "synchronous":
        other = start(__file__, "train", path, variables=config("worker", 1))
        os.environ.update(config("worker", 0))
        train(path)
        other.wait()
    elif kind == "ps":
        cluster["ps"] = [free_address()]
        for job, index in (("ps", 0), ("worker", 0), ("worker", 1)):
            start(*serve, variables=config(job, index))
        os.environ.update(config("chief", 0))
        train(path)
    else:
        address = free_address()
        start(*serve, "--role", "dispatcher", "--port", address.partition(":")[2])
        joining = *serve, "--role", "data-worker", "--port", "0", "--dispatcher", address
        for worker in [start(*joining, stdout=subprocess.PIPE) for _ in range(2)]:
            worker.stdout.readline()
        train(path, address)


def main() -> None:
    if sys.argv[1:2] == ["train"]:
        train(*sys.argv[2:])
    elif sys.argv[1:] in (["synchronous"], ["ps"], ["data"]):
        with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
            x = np.random.default_rng(0).normal(size=(8192, 2)).astype("float32")
            tfload.write_fixed_records(f"{folder}/train.dat", {"x": x, "label": x @ np.float32([[3], [-2]]) + 0.5})
            launch(sys.argv[1], f"{folder}/train.dat", stack)
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main()
