"""from_table, from_arrays and bucket= against TensorFlow's own ways. Prints a table of performance.md.

python -m benchmarks.tables_and_arrays [--only NAME] [--rounds N]
"""

import functools
import gc
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf

import tfload
from benchmarks.consumers import Run
from benchmarks.harness import Entry, alternate, case_options, fastest, share_imports
from benchmarks.report import FIGURES, figures, ratio, table

ROWS, SEQUENCES, BATCH, POOL = 1_000_000, 200_000, 256, 20_000
NAMES = [*(f"x{number}" for number in range(8)), "label"]
EDGES = [25, 50, 75, 100, 150]
AUTOTUNE = tf.data.AUTOTUNE


def write_table(path: Path, rows: int) -> None:
    values = np.random.default_rng(0).random((rows, len(NAMES)))
    np.savetxt(path, values, ["%.4f"] * 8 + ["%.0f"], ",", header=",".join(NAMES), comments="")


def make_csv_dataset(path: Path) -> tf.data.Dataset:
    options = {"label_name": "label", "num_epochs": 1, "shuffle_buffer_size": POOL}
    return tf.data.experimental.make_csv_dataset(str(path), BATCH, **options)


def hand_tuned(path: Path, threads: int) -> tf.data.Dataset:
    def parse(lines: tf.Tensor) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        *columns, label = tf.io.decode_csv(lines, [0.0] * 8 + [0])
        return dict(zip(NAMES, columns, strict=False)), label

    lines = tf.data.TextLineDataset(str(path), buffer_size=2**22).skip(1)
    return lines.shuffle(POOL).batch(BATCH).map(parse, threads).prefetch(AUTOTUNE)


def from_table(path: Path) -> tf.data.Dataset:
    return tfload.from_table(path, label="label", batch_size=BATCH, shuffle=True)


@functools.cache
def _arrays(rows: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    return np.random.default_rng(0).random((rows, width), np.float32), np.arange(rows)


def tensor_slices(rows: int, width: int, pool: int) -> tf.data.Dataset:
    return tf.data.Dataset.from_tensor_slices(_arrays(rows, width)).shuffle(pool).batch(BATCH).prefetch(AUTOTUNE)


def from_arrays(rows: int, width: int) -> tf.data.Dataset:
    return tfload.from_arrays(_arrays(rows, width), batch_size=BATCH, shuffle=True)


@functools.cache
def _sequences(count: int) -> tuple[list[np.ndarray], np.ndarray]:
    lengths = np.random.default_rng(0).integers(5, 200, count)
    return [np.full(length, number, np.int32) for number, length in enumerate(lengths)], np.arange(count)


def by_sequence_length(count: int) -> tf.data.Dataset:
    rows, labels = _sequences(count)
    ragged = tf.RaggedTensor.from_row_lengths(np.concatenate(rows), list(map(len, rows)))
    # The map makes each row a dense tensor, which padding needs.
    examples = tf.data.Dataset.from_tensor_slices((ragged, labels)).shuffle(POOL).map(lambda *example: example)
    sizes = [64] * (len(EDGES) + 1)
    return examples.bucket_by_sequence_length(lambda row, _: tf.shape(row)[0], EDGES, sizes).prefetch(AUTOTUNE)


def bucket(count: int) -> tf.data.Dataset:
    return tfload.from_arrays(_sequences(count), batch_size=64, shuffle=True, bucket=EDGES)


def epoch(name: str, is_first: bool, *arguments: object) -> Run:
    """One whole pass. A first one is that of a new Dataset, with its call."""
    make: Callable[[], tf.data.Dataset] = functools.partial(globals()[name], *arguments)
    kept = make()

    @tf.function(input_signature=[tf.data.IteratorSpec(kept.element_spec)])
    def count(iterator: tf.data.Iterator) -> tf.Tensor:
        rows = 0
        for _, labels in iterator:
            rows += tf.shape(labels)[0]
        return rows

    def run() -> int:
        return int(count(iter(make() if is_first else kept)))

    run.prepare = gc.collect
    return run


def _entry(name: str, *arguments: object, is_first: bool = False) -> Entry:
    return Entry("benchmarks.tables_and_arrays:epoch", (name, is_first, *arguments))


def cases(path: Path) -> dict[str, dict[str, list[Entry]]]:
    """For each, the peer with its settings, and then tfload."""
    return {
        "CSV, call and first pass": {
            "make_csv_dataset": [_entry("make_csv_dataset", path, is_first=True)],
            "from_table": [_entry("from_table", path, is_first=True)],
        },
        "CSV, later passes": {
            "hand-tuned": [_entry("hand_tuned", path, threads) for threads in (2, AUTOTUNE)],
            "from_table": [_entry("from_table", path)],
        },
        **{
            f"Arrays, {4 * width:,} B a row": {
                "from_tensor_slices": [_entry("tensor_slices", rows, width, pool) for pool in (POOL, rows)],
                "from_arrays": [_entry("from_arrays", rows, width)],
            }
            for rows, width in ((ROWS, 16), (ROWS // 10, 784))
        },
        "Rows of 5 to 200 numbers": {
            "bucket_by_sequence_length": [_entry("by_sequence_length", SEQUENCES)],
            "bucket=": [_entry("bucket", SEQUENCES)],
        },
    }


def main() -> None:
    options = case_options(__doc__, rounds=3)
    share_imports()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        write_table(path := Path(folder, "table.csv"), ROWS)
        for case, candidates in cases(path).items():
            if options.only in case:
                runs = alternate(fastest(candidates), options.rounds)
                peer = next(iter(runs.values()))
                rows += [[f"{case}: {name}", *figures(own), f"{ratio(own, peer):.2f}"] for name, own in runs.items()]
    print(table(["Whole shuffled passes", *FIGURES, "Times the peer"], rows))


if __name__ == "__main__":
    main()
