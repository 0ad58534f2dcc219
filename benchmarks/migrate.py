"""`tfload migrate` against tf_upgrade_v2, as whole processes: python -m benchmarks.migrate [FOLDER]

FOLDER holds legacy projects. By default it is copies of examples/legacy.
"""

import argparse
import ast
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

from benchmarks import report

LEGACY = Path(__file__).parent.parent / "examples/legacy"
# A plain search, which shares nothing with the codemod. A name that it finds counts unless tfload.v1 is before it.
_INPUT_CALL = re.compile(
    r"(?:\w+_input_producer|(?:train\.|shuffle_|maybe_)batch(?:_join)?|train\.(?:input_producer|limit_epochs)"
    r"|(?:FixedLengthRecord|TFRecord|TextLine|WholeFile|Identity)Reader|(?:FIFO|RandomShuffle)Queue|DatasetDataProvider"
    r"|parallel_read|prefetch_queue\.prefetch_queue|training\.bucket_by_sequence_length|\.(?:fit|evaluate|predict)_generator)$"
)


def tfload(source: Path, target: Path) -> list[object]:
    return [Path(sys.executable).with_name("tfload"), "migrate", source, "--output", target]


def upgrade(source: Path, target: Path) -> list[object]:
    kind = "tree" if source.is_dir() else "file"
    paths = [f"--in{kind}", source, f"--out{kind}", target, "--reportfile", target.with_name("report.txt")]
    return [Path(sys.executable).with_name("tf_upgrade_v2"), *paths, "--copyotherfiles", ""]


def has_input_call(path: Path) -> bool:
    text = path.read_bytes().decode("latin-1")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            calls = [ast.unparse(node.func) for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call)]
    except (SyntaxError, ValueError):
        calls = re.findall(r"([\w.]+)\(", re.sub("#.*", "", text))
    return any(_INPUT_CALL.search(call) and not call.startswith("tfload.") for call in calls)


def timed(command: list[object]) -> tuple[float, float, int]:
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    usage = os.wait4(process.pid, 0)[2]
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024


def race(source: Path, scratch: Path, rounds: int) -> str:
    files = [source] if source.is_file() else list(source.rglob("*.py"))
    lines, legacy = sum(file.read_bytes().count(b"\n") for file in files), list(filter(has_input_call, files))
    runs: dict[str, list[tuple[float, float, int]]] = {"tfload migrate": [], "tf_upgrade_v2": []}
    rows = []
    for _ in range(rounds):
        for name, command in zip(runs, (tfload, upgrade), strict=True):
            shutil.rmtree(scratch / name, ignore_errors=True)
            (scratch / name).mkdir()
            runs[name].append(timed(command(source, scratch / name / source.name)))
    for name, measured in runs.items():
        seconds, cpu, peak = map(statistics.median, zip(*measured, strict=True))
        outputs = [scratch / name / file.relative_to(source.parent) for file in legacy]
        freed = sum(output.exists() and not has_input_call(output) for output in outputs)
        rows.append([name, f"{seconds:.2f}", f"{lines / seconds:,.0f}", f"{cpu:.2f}", f"{peak:.0f}", str(freed)])
    head = ["Seconds", "Lines/s", "CPU s", "Peak MiB", f"Files freed of legacy input, of {len(legacy)}"]
    return report.table([f"{len(files):,} files, {lines:,} lines", *head], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for number in range(0 if given.folder else 100):
            shutil.copytree(LEGACY, scratch / "projects/legacy" / str(number))
        print(race(LEGACY / "sensor/sensor_input.py", scratch, given.rounds))
        print(race(given.folder or scratch / "projects", scratch, given.rounds))


if __name__ == "__main__":
    main()
