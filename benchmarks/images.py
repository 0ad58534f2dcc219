"""Image loading against ImageDataGenerator, tf.data, PyTorch's DataLoader and Grain. Prints tables of performance.md.

python -m benchmarks.images [--only NAME] [--rounds N]
"""

import contextlib
import gc
import io
import os
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import tfload
from benchmarks import image_peers
from benchmarks.consumers import Run, drainer
from benchmarks.harness import Entry, alternate, case_options, fastest, median, share_imports
from benchmarks.harness import Run as Measured
from benchmarks.image_peers import AUGMENTING, BATCH, SIZE
from benchmarks.report import FIGURES, figures, table

PHOTOS, ARRAYS = 1280, 12_800


def _flow(kind: str, folder: Path) -> Any:
    from tensorflow.keras.preprocessing.image import ImageDataGenerator

    generator = ImageDataGenerator(rescale=1 / 255, **({} if kind == "plain" else AUGMENTING))
    if kind == "arrays":
        images = np.random.default_rng(0).integers(0, 256, (ARRAYS, 32, 32, 3), np.uint8)
        return generator.flow(images, np.arange(ARRAYS) % 10, BATCH)
    with contextlib.redirect_stdout(io.StringIO()):
        return generator.flow_from_directory(folder, SIZE, batch_size=BATCH)


def flow_alone(kind: str, folder: Path) -> Run:
    """A quarter of an epoch, since all of it is alike."""
    flow = _flow(kind, folder)
    return lambda: sum(len(next(flow)[0]) for _ in range(len(flow) // 4))


def _epochs(make: Callable[[Path], Any], folder: Path, is_first: bool) -> Run:
    """One epoch of a Dataset, as Keras reads it. A first epoch is that of a new one, with its call."""
    kept = make(folder)
    drain, steps = drainer(kept.element_spec), len(kept)

    def under_a_new_name() -> Path:
        """Flows of the same files would share their cache."""
        (link := folder.with_name(uuid.uuid4().hex)).symlink_to(folder)
        return link

    def run() -> int:
        iterator = iter(make(under_a_new_name()) if is_first else kept)
        drain(iterator, steps)
        # Only this completes tf.data's cache.
        assert not iterator.get_next_as_optional().has_value()
        return steps * BATCH

    run.prepare = gc.collect
    return run


def migrated(kind: str, folder: Path, is_first: bool) -> Run:
    return _epochs(lambda path: tfload.from_sequence(_flow(kind, path), shuffle=True), folder, is_first)


def from_images(folder: Path, is_first: bool) -> Run:
    augment = tfload.Augment(rotation=20, shift=0.1, zoom=0.1, flip="horizontal")
    options = {"augment": augment, "batch_size": BATCH, "shuffle": True}
    return _epochs(lambda path: tfload.from_images(path, SIZE, **options), folder, is_first)


def tf_data(folder: Path, is_first: bool, warp: str) -> Run:
    return _epochs(lambda path: image_peers.tf_data(path, warp), folder, is_first)


def _cpu(runs: list[Measured]) -> list[float]:
    return [run.cpu_seconds / run.records for run in runs]


def _rows(name: str, runs: dict[str, list[Measured]], baselines: dict[str, list[str]]) -> list[list[str]]:
    """`baselines` names those that a contestant is held against. The one with the least CPU time counts."""
    rows = []
    for contestant, own in runs.items():
        times = ""
        if contestant in baselines:
            best = min((runs[peer] for peer in baselines[contestant]), key=lambda peer: median(_cpu(peer), float))
            times = f"{median(np.divide(_cpu(best), _cpu(own)), float):.2f}"
        rows.append([f"{name}: {contestant}", *figures(own), times])
    return rows


def compare_flow(name: str, kind: str, folder: Path, rounds: int) -> list[list[str]]:
    entries = {"alone": Entry("benchmarks.images:flow_alone", (kind, folder))}
    for contestant, is_first in (("migrated, first epoch", True), ("migrated, later", False)):
        entries[contestant] = Entry("benchmarks.images:migrated", (kind, folder, is_first))
    return _rows(name, alternate(entries, rounds), {contestant: ["alone"] for contestant in list(entries)[1:]})


def compare_loaders(name: str, folder: Path, rounds: int) -> list[list[str]]:
    workers = sorted({0, os.cpu_count() or 1})
    candidates = {
        "DataLoader": [Entry("benchmarks.image_peers:data_loader", (folder, count)) for count in workers],
        "Grain": [Entry("benchmarks.image_peers:grain_loader", (folder, count)) for count in workers],
    }
    baselines = {}
    for epoch, is_first in (("first epoch", True), ("later", False)):
        warps = ("OpenCV", "TensorFlow")
        candidates[f"tf.data, {epoch}"] = [
            Entry("benchmarks.images:tf_data", (folder, is_first, warp)) for warp in warps
        ]
        candidates[f"tfload, {epoch}"] = [Entry("benchmarks.images:from_images", (folder, is_first))]
        baselines[f"tfload, {epoch}"] = ["DataLoader", "Grain", f"tf.data, {epoch}"]
    return _rows(name, alternate(fastest(candidates), rounds), baselines)


def main() -> None:
    options = case_options(__doc__, rounds=5)
    share_imports()
    with tempfile.TemporaryDirectory() as name:
        image_peers.write_photos(folder := Path(name, "photos"), PHOTOS)
        cases: dict[str, Callable[[str], list[list[str]]]] = {
            "Augmenting flow": lambda case: compare_flow(case, "augmenting", folder, options.rounds),
            "Plain flow": lambda case: compare_flow(case, "plain", folder, options.rounds),
            "Augmenting flow of arrays": lambda case: compare_flow(case, "arrays", folder, options.rounds),
            "Augmented folders": lambda case: compare_loaders(case, folder, options.rounds),
        }
        rows = [row for case, compare in cases.items() if options.only in case for row in compare(case)]
    print(table(["Images", *FIGURES, "Times less CPU"], rows))


if __name__ == "__main__":
    main()
