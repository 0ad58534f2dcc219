"""Prints the growth of memory over two epochs: python -m tests.sources.images.memory LOADER FOLDER BUDGET."""

import sys

import tfload
from tests.support import peak_growth

loader, folder, budget = sys.argv[1:]


def dataset():
    if loader == "from_images":
        augment = tfload.Augment(flip="horizontal")
        return tfload.from_images(folder, 128, augment=augment, batch_size=8, shuffle=True, memory_budget=int(budget))
    from tensorflow.keras.preprocessing.image import ImageDataGenerator

    flow = ImageDataGenerator(horizontal_flip=True).flow_from_directory(folder, (128, 128), batch_size=8)
    return tfload.from_sequence(flow, memory_budget=int(budget))


# TensorFlow's runtime and its compiler are outside the budget.
data = dataset()
next(iter(data))
with peak_growth():
    assert sum(len(images) for _ in range(2) for images, _ in data) == 10_000
