"""Import TensorFlow, run a few ops and train on one batch, printing each stage before it starts.

Graphs and sessions are the one way to do that in every release, and they run the same kernels as eager code.
"""

import json
import signal
import sys
import time

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

CPU = "/device:CPU:0"
STEPS = 150


def say(**message):
    # type: (Any) -> None
    sys.stdout.write("\ntfload:" + json.dumps(message) + "\n")
    sys.stdout.flush()


def session(tf):
    # type: (Any) -> Any
    # Without soft placement, an op that cannot run on the GPU fails, and does not move to the CPU.
    config = tf.ConfigProto(allow_soft_placement=False)
    config.gpu_options.allow_growth = True
    return tf.Session(config=config)


def evaluate(tf, device, function, *arrays):
    # type: (Any, str, Any, Any) -> Any
    with tf.Graph().as_default(), tf.device(device):
        # Constants would be folded on the CPU.
        inputs = [tf.placeholder(tf.float32, array.shape) for array in arrays]
        output = function(*inputs)
        with session(tf) as running:
            return running.run(output, dict(zip(inputs, arrays)))  # noqa: B905


def compare(tf, np, gpus):
    # type: (Any, Any, list[str]) -> None
    """The CPU against NumPy, and each GPU against the CPU."""
    random = np.random.RandomState(0)
    square, images, kernel = [random.randn(*shape) for shape in ((128, 128), (4, 16, 16, 8), (3, 3, 8, 16))]
    convolved = sum(images[:, y : y + 14, x : x + 14].dot(kernel[y, x]) for y in range(3) for x in range(3))
    cases = [
        ("matmul", tf.matmul, (square, square), square.dot(square)),
        ("conv2d", lambda x, k: tf.nn.conv2d(x, k, [1, 1, 1, 1], "VALID"), (images, kernel), convolved),
        ("softmax", tf.nn.softmax, (square,), np.exp(square) / np.exp(square).sum(1, keepdims=True)),
        ("reduce_sum", lambda x: tf.reduce_sum(tf.tanh(x) * x, 0), (square,), (np.tanh(square) * square).sum(0)),
    ]
    for name, function, arrays, expected in cases:
        for index, device in enumerate([CPU] + gpus):  # noqa: RUF005
            result = evaluate(tf, device, function, *arrays)
            error = float(np.abs(result - expected).max() / np.abs(expected).max())
            say(op=name, device=device, against="the CPU" if index else "NumPy", error=error)
            if not index:
                expected = result


def overfit(tf, np, device):
    # type: (Any, Any, str) -> None
    """A convolution and a dense layer must learn 16 random labels by heart."""
    random = np.random.RandomState(0)
    with tf.Graph().as_default(), tf.device(device):
        images = tf.constant(random.randn(16, 8, 8, 3), tf.float32)
        labels = tf.constant(np.eye(4)[np.arange(16) % 4], tf.float32)
        kernel, weights = [
            tf.Variable(0.1 * random.randn(*size), dtype=tf.float32) for size in ((3, 3, 3, 8), (512, 4))
        ]
        features = tf.reshape(tf.nn.relu(tf.nn.conv2d(images, kernel, [1, 1, 1, 1], "SAME")), [16, 512])
        loss = -tf.reduce_sum(labels * tf.nn.log_softmax(tf.matmul(features, weights))) / 16
        step = tf.train.GradientDescentOptimizer(0.1).minimize(loss)
        with session(tf) as running:
            running.run(tf.global_variables_initializer())
            first = running.run(loss)
            for _ in range(STEPS):
                running.run(step)
            say(device=device, steps=STEPS, first_loss=float(first), last_loss=float(running.run(loss)))


def main():
    # type: () -> None
    say(stage="importing TensorFlow")
    start = time.time()
    import numpy as np
    import tensorflow

    tf = getattr(tensorflow.compat, "v1", tensorflow)
    say(import_seconds=time.time() - start)

    # Old releases compile their PTX here, and new ones at the op.
    say(stage="starting the devices")
    start = time.time()
    with tf.Graph().as_default(), session(tf) as running:
        names = [device.name for device in running.list_devices() if device.device_type == "GPU"]
    gpus = [name[name.rindex("/") :] for name in names]
    say(gpus=gpus)
    say(stage="running the first op")
    evaluate(tf, (gpus or [CPU])[0], lambda x: tf.nn.relu(x * x), np.ones(4))
    say(first_op_seconds=time.time() - start)

    say(stage="comparing results")
    compare(tf, np, gpus)
    say(stage="overfitting one batch")
    for device in gpus or [CPU]:
        overfit(tf, np, device)
    say(stage="loading Keras")
    say(keras=tensorflow.keras.layers.Dense.__module__.split(".layers")[0])
    say(finished=True)


if __name__ == "__main__":
    if hasattr(signal, "alarm"):
        # Ends this process even if the command is killed outright, and even in the middle of a C call.
        signal.alarm(int(sys.argv[1]))
    main()
