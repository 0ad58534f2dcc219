"""Train on a machine that you can reach with ssh. No port is open to the network, and nothing is left running.

python examples/over_ssh.py ssh://user@host [the host's Python that has tfload]
"""

import sys

import keras
import numpy as np

import tfload

if len(sys.argv) not in (2, 3):
    sys.exit(__doc__)

x = np.random.default_rng(0).normal(size=(8192, 2)).astype("float32")
model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")

with tfload.remote(sys.argv[1], python=sys.argv[2] if sys.argv[2:] else None) as server:
    print(f"The server has TensorFlow {server.version}.")
    model.fit(x, x @ np.float32([[3], [-2]]) + 0.5, epochs=2)

(first, second), bias = (weights.ravel() for weights in model.get_weights())
print(f"y = {first:.2f} x0 {second:+.2f} x1 {bias[0]:+.2f}")
