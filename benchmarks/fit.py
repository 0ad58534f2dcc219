"""Whole Keras programs, from building the input to the end of `fit`, before and after `tfload migrate`.

python -m benchmarks.fit [--only NAME] [--rounds N]
"""

import contextlib
import io
import itertools
import multiprocessing
import runpy
import tempfile
import uuid
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import tfload
from benchmarks import image_peers, legacy_inputs, native, python_sources
from benchmarks.consumers import Run
from benchmarks.harness import Entry, alternate, case_options, fastest, median, share_imports
from benchmarks.report import rate, table
from tfload.runtime.cpus import available_cpus

EPOCHS = 2
# The function in plain_tf1.py, the batch size, and the steps of an epoch.
QUEUES = {
    "Sensor records, dense": ("sensor", 256, 500),
    "Small TFRecords, dense": ("tfrecords", 128, 800),
    "CIFAR-10, convolutional": ("cifar", 128, 100),
}
# The class in python_sources.py, and the steps of an epoch.
SEQUENCES = {
    "A CPU-bound Sequence, short": ("Costly", 10),
    "A CPU-bound Sequence": ("Costly", 50),
    "A CPU-bound Sequence, longer": ("Costly", 200),
    "A Sequence of large images": ("Images", 50),
    "A Sequence of large images, longer": ("Images", 400),
}
GENERATORS = {"A CPU-bound generator": ("Costly", 50), "A generator of large images": ("Images", 100)}
FLOW, PHOTOS, FLOW_EPOCHS = "ImageDataGenerator on photographs", 640, 5
LEGACY = "legacy"


def _model(keras: Any, shape: Any) -> Any:
    layers = keras.layers
    if len(shape) == 1:
        body = [layers.Dense(64, "relu")]
    else:
        body = [
            layers.Conv2D(16, 3, max(2, shape[0] // 16), activation="relu"),
            layers.Conv2D(32, 3, 2),
            layers.Flatten(),
        ]
    model = keras.Sequential([keras.Input(tuple(shape)), *body, layers.Dense(1)])
    model.compile("adam", "mae")
    return model


def _examples(path: str, function: str, folder: Path, batch: int) -> Any:
    build = runpy.run_path(path)[function]

    def examples() -> Any:
        x, y = build(folder, batch)
        return x, tf.reshape(tf.cast(y, tf.float32), [batch, 1])

    return examples


def in_graph(path: str, function: str, folder: Path, batch: int, steps: int) -> Run:
    """As TF1 did it: the batch's tensors go straight into fit."""
    tf.compat.v1.disable_v2_behavior()
    import tf_keras

    examples = _examples(path, function, folder, batch)

    def run() -> int:
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            x, y = examples()
            model, coordinator = _model(tf_keras, x.shape[1:]), tf.train.Coordinator()
            session.run(tf.compat.v1.local_variables_initializer())
            threads = tf.compat.v1.train.start_queue_runners(session, coordinator)
            model.fit(x, y, steps_per_epoch=steps, epochs=EPOCHS, verbose=0)
            coordinator.request_stop()
            coordinator.join(threads)
        return EPOCHS * steps * batch

    return run


def in_keras_3(path: str, function: str, folder: Path, batch: int, steps: int) -> Run:
    import keras

    examples = _examples(path, function, folder, batch)

    def run() -> int:
        data = tfload.from_queue_pipeline(examples)
        model = _model(keras, data.element_spec[0].shape[1:])
        model.fit(data, steps_per_epoch=steps, epochs=EPOCHS, verbose=0, shuffle=False)
        return EPOCHS * steps * batch

    return run


class Batches:
    def __init__(self, kind: str, steps: int) -> None:
        self.source, self.steps = getattr(python_sources, kind)(), steps

    def __len__(self) -> int:
        return self.steps

    def __getitem__(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        size = self.source.batch
        images, labels = zip(*(self.source[index] for index in range(step * size, (step + 1) * size)), strict=True)
        return np.stack(images), np.array(labels, "float32")


def sequence(kind: str, steps: int, workers: dict[str, Any] | None) -> Run:
    """Keras 2 on both sides, with its own workers or with tfload's."""
    import tf_keras

    # Keras forked its workers, where this process would pass on the harness's way of starting one.
    multiprocessing.set_start_method("fork", force=True)
    batches = type("Legacy", (Batches, tf_keras.utils.Sequence), {})(kind, steps)
    shape = batches.source[0][0].shape

    def run() -> int:
        data = batches if workers else tfload.from_sequence(batches, shuffle=True)
        _model(tf_keras, shape).fit(data, epochs=EPOCHS, verbose=0, **workers or {})
        return EPOCHS * steps * batches.source.batch

    return run


def generator(kind: str, steps: int, workers: dict[str, Any] | None) -> Run:
    import tf_keras

    multiprocessing.set_start_method("fork", force=True)
    batches = Batches(kind, steps)
    shape = batches.source[0][0].shape

    def run() -> int:
        source = (batches[step % steps] for step in itertools.count())
        data = source if workers else tfload.from_generator(source)
        _model(tf_keras, shape).fit(data, steps_per_epoch=steps, epochs=EPOCHS, verbose=0, **workers or {})
        return EPOCHS * steps * batches.source.batch

    return run


def flow(folder: Path, workers: dict[str, Any] | None) -> Run:
    import tf_keras

    multiprocessing.set_start_method("fork", force=True)

    def run() -> int:
        # A flow of the same files might find the last run's cache.
        (link := folder / uuid.uuid4().hex).symlink_to(folder / "photos")
        maker = tf_keras.preprocessing.image.ImageDataGenerator(rescale=1 / 255, **image_peers.AUGMENTING)
        with contextlib.redirect_stdout(io.StringIO()):
            batches = maker.flow_from_directory(link, image_peers.SIZE, class_mode="sparse")
        data = batches if workers else tfload.from_sequence(batches, shuffle=True)
        _model(tf_keras, batches.image_shape).fit(data, epochs=FLOW_EPOCHS, verbose=0, **workers or {})
        return FLOW_EPOCHS * PHOTOS

    return run


def contestants(name: str, folder: Path) -> dict[str, list[Entry]]:
    if name in SEQUENCES or name == FLOW:
        choices = [{"workers": available_cpus(), "use_multiprocessing": forks} for forks in (False, True)]
        choices.append({"workers": 1})  # With more, Keras can wait 5 s on an empty queue as an epoch ends.
        function, arguments = ("flow", (folder,)) if name == FLOW else ("sequence", SEQUENCES[name])
        return {
            form: [Entry(f"benchmarks.fit:{function}", (*arguments, each)) for each in settings]
            for form, settings in ((LEGACY, choices), ("migrated", [None]))
        }
    if name in GENERATORS:
        return {
            form: [Entry("benchmarks.fit:generator", (*GENERATORS[name], each)) for each in settings]
            for form, settings in (
                (LEGACY, [{"workers": 1}]),
                ("migrated", [None]),
            )
        }
    function, batch, steps = QUEUES[name]
    forms = {
        LEGACY: ("in_graph", Path(__file__).with_name("plain_tf1.py")),
        "migrated": ("in_graph", folder / "drop_ins.py"),
        "with --native": ("in_graph", folder / "native.py"),
        "that, in Keras 3": ("in_keras_3", folder / "native.py"),
    }
    return {
        form: [Entry(f"benchmarks.fit:{way}", (str(path), function, folder, batch, steps))]
        for form, (way, path) in forms.items()
    }


def compare(name: str, folder: Path, rounds: int) -> list[list[str]]:
    runs, rows = alternate(fastest(contestants(name, folder)), rounds), []
    for form, own in runs.items():
        seconds = sorted(run.seconds for run in own)
        row = [f"{name}: {form}", f"{median(own, lambda run: run.seconds):.1f} ({seconds[0]:.1f} to {seconds[-1]:.1f})"]
        row += [f"{median(own, lambda run: run.cpu_seconds):.1f}", f"{max(run.peak_bytes for run in own) / 2**20:,.0f}"]
        rows.append([*row, f"{rate(own) / rate(runs[LEGACY]):.2f}"])
    return rows


def main() -> None:
    options = case_options(__doc__, rounds=3)
    share_imports()
    with tempfile.TemporaryDirectory() as folder:
        legacy_inputs.write_files(Path(folder))
        image_peers.write_photos(Path(folder, "photos"), PHOTOS)
        native.write_programs(Path(folder))
        names = [name for name in (FLOW, *QUEUES, *SEQUENCES, *GENERATORS) if options.only in name]
        rows = [row for name in names for row in compare(name, Path(folder), options.rounds)]
    print(table(["Whole fit", "Seconds", "CPU s", "Peak MiB", "Times legacy"], rows))


if __name__ == "__main__":
    main()
