"""What `migrate --native` writes, against the drop-ins that `migrate` writes. Prints a table of docs/performance.md.

python -m benchmarks.native [--only NAME] [--rounds N]
"""

import runpy
import tempfile
from pathlib import Path

import tensorflow as tf

from benchmarks import legacy_inputs
from benchmarks.consumers import Run, in_session
from benchmarks.harness import Entry, alternate, case_options, share_imports
from benchmarks.report import figures, rate, table
from tfload.migrate.project import migrate
from tfload.migrate.rules import DEFAULT_RULES, NATIVE

FORMS = {"drop_ins": DEFAULT_RULES, "native": (*DEFAULT_RULES, *NATIVE)}
# The function in plain_tf1.py, and the batch size.
CASES = {
    "Sensor records, batch 32": ("sensor", 32),
    "Sensor records, batch 256": ("sensor", 256),
    "CSV lines": ("csv", 128),
    "CSV, no batch call": ("csv_unbatched", 1),
    "Small TFRecords": ("tfrecords", 128),
    "CIFAR-10, augmented": ("cifar", 128),
    "JPEG files, 500 x 375 to 224 x 224": ("jpeg", 32),
    "Slices of JPEG names, 178 x 218 to 64 x 64": ("slices", 32),
    "Slices of arrays, 784 B": ("arrays", 128),
}


def write_programs(folder: Path) -> None:
    path = Path(__file__).with_name("plain_tf1.py")
    for form, rules in FORMS.items():
        (outcome,) = migrate({path: path.read_bytes()}, rules)
        assert (b"tfload.v1" in outcome.after) == (form == "drop_ins"), outcome.notes
        (folder / f"{form}.py").write_bytes(outcome.after)


def contestant(form: str, function: str, folder: Path, batch: int, seconds: float) -> Run:
    tf.compat.v1.disable_v2_behavior()
    build = runpy.run_path(str(folder / f"{form}.py"))[function]
    return in_session(lambda: build(folder, batch), batch, seconds)


def compare(name: str, folder: Path, rounds: int, seconds: float) -> list[str]:
    function, batch = CASES[name]
    entries = {form: Entry("benchmarks.native:contestant", (form, function, folder, batch, seconds)) for form in FORMS}
    runs = alternate(entries, rounds)
    both = [" / ".join(pair) for pair in zip(figures(runs["drop_ins"]), figures(runs["native"]), strict=True)]
    return [name, *both, f"{rate(runs['native']) / rate(runs['drop_ins']):.2f}"]


def main() -> None:
    options = case_options(__doc__)
    share_imports()
    with tempfile.TemporaryDirectory() as folder:
        legacy_inputs.write_files(Path(folder))
        write_programs(Path(folder))
        rows = [compare(name, Path(folder), options.rounds, options.seconds) for name in CASES if options.only in name]
    print(table(["Drop-ins / native", "1,000 examples/s", "CPU µs/example", "Peak MiB", "Times drop-ins"], rows))


if __name__ == "__main__":
    main()
