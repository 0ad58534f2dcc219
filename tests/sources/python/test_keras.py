"""Keras's own sources, and migrated programs that train on Keras 3."""

import numpy as np
import pytest
import tensorflow as tf
from keras.src.legacy.preprocessing.image import ImageDataGenerator

import tfload
from tests.migrate.support import run
from tests.sources.python.support import listed

pytestmark = [pytest.mark.timeout(200), pytest.mark.filterwarnings("ignore::DeprecationWarning")]
IMAGES = np.random.default_rng(0).random((10, 6, 6, 1), np.float32)


def flow(**options):
    return ImageDataGenerator(rotation_range=30, horizontal_flip=True).flow(IMAGES, np.arange(10), 4, **options)


def test_a_seeded_flow_gives_what_a_plain_loop_gives():
    plain = flow(seed=3)
    batches = listed(tfload.from_sequence(flow(seed=3), workers=0))
    assert len(batches) == 3
    for index, (images, labels) in enumerate(batches):
        expected_images, expected_labels = plain[index]
        assert labels == expected_labels.tolist()
        # The rounding of the warp, as docs/images.md states it for values up to 255.
        np.testing.assert_allclose(images, expected_images, rtol=0, atol=0.05 / 255)


@pytest.mark.slow
def test_flows_in_workers_see_each_image_once_and_stay_paired():
    class Paired:
        def __init__(self):
            self.images, self.masks, self.unseeded = flow(seed=3), flow(seed=3), flow()

        def __len__(self):
            return 3

        def __getitem__(self, index):
            return self.unseeded[index], self.images[index], self.masks[index]

    def epochs(workers):
        return listed(tfload.from_sequence(Paired(), workers=workers, shuffle=True, seed=1, repeat=2))

    batches = epochs(2)
    assert batches == epochs(0)
    assert all(images == masks for _, images, masks in batches)
    for part, epoch in [(0, batches[:3]), (0, batches[3:]), (1, batches[:3]), (1, batches[3:])]:
        assert sorted(label for batch in epoch for label in batch[part][1]) == list(range(10))
    assert len({str(image) for batch in batches for part in batch[:2] for image in part[0]}) == 40


def test_flows_with_one_seed_are_reshuffled_alike():
    first, second = (listed(tfload.from_sequence(flow(seed=3), workers=0, repeat=3)) for _ in range(2))
    assert first == second
    assert len({str([labels for _, labels in first[start : start + 3]]) for start in (0, 3, 6)}) == 3


PROGRAM = """
# tfload: ignore-file[tf-keras]
import keras, numpy as np
from keras.utils import Sequence
x = np.linspace(-1, 1, 64, dtype="float32").reshape(-1, 1)
class Rows(Sequence):
    def __init__(self):
        self.order, self.slope = np.arange(64), 0
    def __len__(self):
        return 8
    def __getitem__(self, index):
        rows = x[self.order[8 * index:8 * index + 8]]
        return rows, self.slope * rows, np.ones(8)
    def on_epoch_end(self):
        np.random.shuffle(self.order)
def batches():
    while True:
        rows = x[np.random.randint(64, size=8)]
        yield rows, 3 * rows
class Steepen(keras.callbacks.Callback):
    def on_epoch_end(self, epoch, logs):
        train.slope = 3
train, valid = Rows(), Rows()
valid.slope = 3
model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="zeros")])
model.compile(keras.optimizers.SGD(lr=0.3), "mse")
"""


@pytest.mark.slow
@pytest.mark.parametrize("steps", ["", "steps_per_epoch=len(train), "])
def test_a_migrated_sequence_trains_in_workers_and_sees_its_callback(steps):
    names = run(
        f"{PROGRAM}history = model.fit_generator(train, {steps}epochs=5, validation_data=valid, verbose=0, "
        "callbacks=[Steepen()], workers=2, use_multiprocessing=True).history\n"
        "y = model.predict_generator(Rows(), workers=2, use_multiprocessing=True, verbose=0)"
    )
    losses = names["history"]["loss"]
    assert losses[0] == 0
    assert losses[1] > 0.1
    assert names["history"]["val_loss"][-1] < 1e-3
    np.testing.assert_allclose(names["y"], 3 * names["x"], atol=0.05)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning")
def test_a_migrated_random_generator_keeps_its_workers():
    names = run(
        f"{PROGRAM}import os\npids = lambda: ((x, y, np.full(8, os.getpid())) for x, y in batches())\n"
        "history = model.fit_generator(batches(), 10, 4, validation_data=batches(), validation_steps=2, "
        "verbose=0, workers=3, use_multiprocessing=True).history"
    )
    assert names["history"]["val_loss"][-1] < 1e-3
    batches = listed(tfload.from_generator(names["pids"](), workers=3).take(30))
    assert len({pids[0] for _, _, pids in batches}) == 3
    assert len({str(x) for x, _, _ in batches}) == 30


@pytest.mark.slow
def test_fit_on_a_spent_generator_is_an_error_and_on_its_function_is_not():
    names = run(PROGRAM)
    model, x = names["model"], names["x"]

    def batches():
        return ((row[None], 3 * row[None]) for row in x)

    with pytest.raises(tf.errors.OpError, match="is spent"):
        model.fit(tfload.from_generator(batches()), epochs=2, verbose=0, shuffle=False)
    # Under Keras 3.12 the optimizer also counts the step that finds the end.
    steps = []
    counter = names["keras"].callbacks.LambdaCallback(on_train_batch_end=lambda step, logs: steps.append(step))
    model.fit(tfload.from_generator(batches, workers=1), epochs=3, verbose=0, shuffle=False, callbacks=[counter])
    assert steps == list(range(64)) * 3
