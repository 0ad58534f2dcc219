"""Train on a server from a file that is here.

python examples/remote.py              # starts a server of its own
python examples/remote.py HOST:PORT    # uses one that `tfload serve` has started
"""

import contextlib
import subprocess
import sys
import tempfile

import keras
import numpy as np

import tfload


def train(address: str, **options: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        x = np.random.default_rng(0).normal(size=(8192, 2)).astype("float32")
        tfload.write_fixed_records(f"{folder}/train.dat", {"x": x, "label": x @ np.float32([[3], [-2]]) + 0.5})
        with tfload.remote(address, **options) as server:
            print(f"Training on {address}, which has TensorFlow {server.version}.")
            model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
            model.compile("sgd", "mse")
            model.fit(tfload.from_fixed_records(f"{folder}/train.dat", shuffle=True), epochs=2, shuffle=False)
    (first, second), bias = (weights.ravel() for weights in model.get_weights())
    print(f"y = {first:.2f} x0 {second:+.2f} x1 {bias[0]:+.2f}")


def main() -> None:
    if sys.argv[1:]:
        train(sys.argv[1])
        return
    command = [sys.executable, "-m", "tfload", "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, contextlib.ExitStack() as stack:
        stack.callback(server.kill)
        train(server.stdout.readline().partition("ready on ")[2].partition(",")[0])


if __name__ == "__main__":
    main()
