"""Train Keras on Fashion-MNIST's gzipped IDX files, as they are published.

Usage: python examples/fashion_mnist.py [FOLDER]

The default folder is where Debian's dataset-fashion-mnist puts them. The data is by Zalando Research
(Xiao, Rasul and Vollgraf, 2017).
"""

import sys
from pathlib import Path

import keras

import tfload

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "/usr/share/datasets/fashion-mnist")


def load(split, **options):
    images, labels = folder / f"{split}-images-idx3-ubyte.gz", folder / f"{split}-labels-idx1-ubyte.gz"
    return tfload.from_fixed_records(images, label_files=labels, **options)


try:
    train, test = load("train", batch_size=128, shuffle=True, seed=0), load("t10k", batch_size=1000)
except tfload.Error as error:
    sys.exit(f"{error}\nInstall Debian's dataset-fashion-mnist, or name a folder that holds the four .gz files.")

keras.utils.set_random_seed(0)
model = keras.Sequential(
    [
        keras.Input((28, 28)),
        keras.layers.Rescaling(1 / 255),
        keras.layers.Flatten(),
        keras.layers.Dense(256, activation="relu"),
        keras.layers.Dense(10, activation="softmax"),
    ]
)
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
# The loader shuffles. Keras cannot shuffle a Dataset, and warns unless it is told not to try.
model.fit(train, epochs=6, shuffle=False, verbose=2)
_, accuracy = model.evaluate(test, verbose=0)
print(f"test accuracy {accuracy:.3f}")
