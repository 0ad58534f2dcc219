"""tfload from end to end, in a temporary folder: write records, migrate a TF1 program, run it, train Keras."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import tfload

LEGACY = Path(__file__).resolve().parent / "legacy" / "sensor"


def step(title):
    print(f"\n== {title}", flush=True)


@contextlib.contextmanager
def quietly():
    """TensorFlow logs as it starts, whatever it is told. Keep that back, unless something fails."""
    with tempfile.TemporaryFile("w+") as log, open(os.dup(2), "w") as screen:
        os.dup2(log.fileno(), 2)
        try:
            yield
        except BaseException:
            log.seek(0)
            shutil.copyfileobj(log, screen)
            raise
        finally:
            os.dup2(screen.fileno(), 2)


def run(folder, *arguments):
    print("$ python", *arguments, flush=True)
    subprocess.run([sys.executable, *arguments], cwd=folder, check=True)


def write_records(folder):
    rng = np.random.default_rng(0)
    for name, count in (("training.dat", 50_000), ("validating.dat", 5_000)):
        x = rng.uniform(-1, 1, (count, 2)).astype("float32")
        tfload.write_fixed_records(folder / name, {"x": x, "label": 3 * x[:, :1] - 2 * x[:, 1:] + 0.5})
        print(f"{name}: {count:,} records in {(folder / name).stat().st_size:,} bytes")


def train_keras(folder):
    import keras

    train = tfload.from_fixed_records(folder / "training.dat", batch_size=256, shuffle=True)
    check = tfload.from_fixed_records(folder / "validating.dat", batch_size=1000)
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.05), "mse")
    model.fit(train, validation_data=check, epochs=3, shuffle=False, verbose=2)
    (first, second), (bias,) = (weights.ravel() for weights in model.get_weights())
    print(f"Keras learnt y = {first:.2f} x0 {second:+.2f} x1 {bias:+.2f}")


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for script in ("train.py", "sensor_input.py"):
            shutil.copy(LEGACY / script, folder)
        step("1. Write records of y = 3 x0 - 2 x1 + 0.5")
        write_records(folder)
        step("2. Migrate a TF1 program that reads them with queue runners")
        run(folder, "-m", "tfload", "migrate", "--diff", ".")
        run(folder, "-m", "tfload", "migrate", ".")
        step("3. Run it on today's TensorFlow")
        with quietly():
            run(folder, "train.py")
        step("4. Train Keras from the same file")
        with quietly():
            train_keras(folder)


if __name__ == "__main__":
    main()
