"""TFRecords, CSV lines and JPEG files: tfload against tf.data. Prints a table of docs/performance.md.

python -m benchmarks.parsed_files [--only NAME] [--rounds N]
"""

import itertools
import tempfile
from pathlib import Path
from typing import Any

import tensorflow as tf

import tfload
from benchmarks import legacy_inputs
from benchmarks.consumers import Run, drainer, draining
from benchmarks.harness import Entry, alternate, case_options, fastest, share_imports
from benchmarks.legacy_inputs import POOL
from benchmarks.report import FIGURES, figures, rate, table
from tfload.runtime.cpus import available_cpus

AUTOTUNE = tf.data.AUTOTUNE
FEATURES = {"x": tf.io.FixedLenFeature([8], tf.float32), "label": tf.io.FixedLenFeature([], tf.int64)}
# The start of the files' names in legacy_inputs.py, and the batch size.
CASES = {
    "Small TFRecords": ("tfrecord", 256),
    "CSV lines": ("csv", 256),
    "JPEG, 178 x 218 to 64 x 64": ("face", 32),
    "JPEG, 500 x 375 to 224 x 224": ("jpeg", 32),
}
READERS = {"tfrecord": tf.data.TFRecordDataset, "csv": tf.data.TextLineDataset}
SIDES = {"face": 64, "jpeg": 224}


def parse(kind: str, record: tf.Tensor) -> Any:
    """One example, or of a TFRecord or CSV file a whole batch."""
    if kind == "tfrecord":
        example = (tf.io.parse_example if record.shape.rank else tf.io.parse_single_example)(record, FEATURES)
        return example["x"], example["label"]
    if kind == "csv":
        *columns, label = tf.io.decode_csv(record, [[0.0]] * 8 + [[0]])
        return tf.stack(columns, -1), label
    return tf.image.resize(tf.io.decode_jpeg(record, 3), [SIDES[kind]] * 2) / 255


def tutorial(kind: str, paths: list[str], batch: int, repeat: int | None) -> tf.data.Dataset:
    if kind in READERS:
        examples = READERS[kind](paths).shuffle(POOL).map(lambda record: parse(kind, record), AUTOTUNE)
    else:
        names = tf.data.Dataset.from_tensor_slices(paths).shuffle(len(paths))
        examples = names.map(lambda name: parse(kind, tf.io.read_file(name)), AUTOTUNE)
    return examples.repeat(repeat).batch(batch).prefetch(AUTOTUNE)


def hand_tuned(
    kind: str, paths: list[str], batch: int, repeat: int | None, threads: int, readers: int | None, ordered: bool
) -> tf.data.Dataset:
    """Records are batched before they are parsed. For images, tf.data fuses the map with the batch."""
    names = tf.data.Dataset.from_tensor_slices(paths).shuffle(len(paths)).repeat(repeat)
    if kind in READERS:
        records = names.interleave(
            lambda name: READERS[kind](name, buffer_size=2**18), len(paths), 16, readers, deterministic=ordered
        )
        batches = records.shuffle(POOL).batch(batch).map(lambda block: parse(kind, block), threads, ordered)
    else:
        batches = names.map(lambda name: parse(kind, tf.io.read_file(name)), threads, ordered).batch(batch)
    options = tf.data.Options()
    options.autotune.enabled = AUTOTUNE in (threads, readers)
    return batches.prefetch(AUTOTUNE if options.autotune.enabled else 4).with_options(options)


def ours(kind: str, paths: list[str], batch: int, repeat: int | None, **options: Any) -> tf.data.Dataset:
    load = {"tfrecord": tfload.from_tfrecords, "csv": tfload.from_text_lines}.get(kind, tfload.from_files)
    return load(paths, lambda *given: parse(kind, given[-1]), batch_size=batch, shuffle=True, repeat=repeat, **options)


def contestant(peer: str, kind: str, paths: list[str], batch: int, seconds: float, settings: dict[str, Any]) -> Run:
    return draining(globals()[peer](kind, paths, batch, None, **settings), batch, seconds)


def first_pass(kind: str, paths: list[str], batch: int, count: int, times_the_call: bool) -> Run:
    """One pass of a new loader, which fills its cache."""
    datasets = [ours(kind, paths, batch, 1)]
    drain = drainer(datasets[0].element_spec)

    def renew() -> None:
        datasets[0] = ours(kind, paths, batch, 1)

    def run() -> int:
        if times_the_call:
            renew()
        drain(iter(datasets[0]), -(-count // batch))
        return count

    run.prepare = lambda: times_the_call or renew()
    return run


def compare(name: str, folder: Path, rounds: int, seconds: float) -> list[list[str]]:
    kind, batch = CASES[name]
    paths, cpus = sorted(map(str, folder.glob(f"{kind}-*"))), available_cpus()
    grid = itertools.product([cpus, 4 * cpus, AUTOTUNE], [None, cpus] if kind in READERS else [None], [True, False])
    tunings = [dict(zip(("threads", "readers", "ordered"), values, strict=True)) for values in grid]

    def entries(peer: str, choices: list[dict[str, Any]]) -> list[Entry]:
        return [
            Entry("benchmarks.parsed_files:contestant", (peer, kind, paths, batch, seconds, one)) for one in choices
        ]

    contestants = {"tutorial port": entries("tutorial", [{}]), "hand-tuned": entries("hand_tuned", tunings)}
    count = len(ours(kind, paths, 1, 1))
    for label, times_the_call in (("tfload, call and first pass", True), ("tfload, first pass", False)):
        contestants[label] = [Entry("benchmarks.parsed_files:first_pass", (kind, paths, batch, count, times_the_call))]
    contestants["tfload, cache=False"] = entries("ours", [{"cache": False}])
    runs = alternate(fastest({**contestants, "tfload": entries("ours", [{}])}), rounds)
    return [
        [f"{name}: {peer}", *figures(runs[peer]), f"{rate(runs[peer]) / rate(runs['hand-tuned']):.2f}"] for peer in runs
    ]


def main() -> None:
    options = case_options(__doc__)
    share_imports()
    with tempfile.TemporaryDirectory() as folder:
        legacy_inputs.write_files(Path(folder), 4)
        names = [name for name in CASES if options.only in name]
        rows = [row for name in names for row in compare(name, Path(folder), options.rounds, options.seconds)]
    print(table(["Shuffled", *FIGURES, "Times hand-tuned"], rows))


if __name__ == "__main__":
    main()
