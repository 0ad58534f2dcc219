"""`tfload migrate`, as whole processes: python -m benchmarks.migrate [FOLDER] [--only scaling|upgrade]

`scaling` times one file at two sizes, also with --diff, and two trees of FOLDER's files.
`upgrade` races tf_upgrade_v2 on FOLDER.
FOLDER holds legacy projects. By default it is copies of examples/legacy.
"""

import argparse
import ast
import itertools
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
FILE_KB = (75, 758)
TREE_LINES = (10_000, 150_000)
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
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        raise SystemExit(f"This failed: {' '.join(map(str, command))}")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024


def write_file(path: Path, size: int) -> None:
    """The examples, one after another, until the file has this many bytes."""
    examples = [example.read_bytes() for example in sorted(LEGACY.rglob("*.py"))]
    texts = itertools.cycle(re.sub(rb"from __future__ .*\n", b"", example) for example in examples)
    path.parent.mkdir()
    with path.open("wb") as file:
        while file.tell() < size:
            file.write(next(texts))


def write_tree(tree: Path, folder: Path, lines: int) -> None:
    """Copies of the folder's Python files, until the tree has this many lines."""
    files = sorted(folder.rglob("*.py"))
    if not count_lines(folder):
        raise SystemExit(f"{folder} has no Python code.")
    for copy in itertools.count():
        for file in files:
            target = tree / str(copy) / file.relative_to(folder)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, target)
            lines -= file.read_bytes().count(b"\n")
            if lines <= 0:
                return


def count_lines(folder: Path) -> int:
    return sum(file.read_bytes().count(b"\n") for file in folder.rglob("*.py"))


def scaling(folder: Path, scratch: Path, rounds: int) -> str:
    inputs = {"Start-up: an empty file": scratch / "empty"}
    write_file(scratch / "empty/train.py", 0)
    for size in FILE_KB:
        source = inputs[f"One file of {size} KB"] = scratch / f"file-{size}"
        write_file(source / "train.py", size * 1000)
    for lines in TREE_LINES:
        source = scratch / f"tree-{lines}"
        write_tree(source, folder, lines)
        inputs[f"{len(list(source.rglob('*.py'))):,} files"] = source
    output = scratch / "output"
    # The first run caches the bytecode, as installing tfload does.
    timed(tfload(scratch / "empty", output))
    commands = {name: tfload(source, output) for name, source in inputs.items()}
    for size in FILE_KB:
        name = f"The patch for one file of {size} KB"
        inputs[name] = scratch / f"file-{size}"
        commands[name] = [*tfload(inputs[name], output)[:3], "--diff"]
    runs: dict[str, list[tuple[float, float, int]]] = {name: [] for name in inputs}
    for _ in range(rounds):
        for name, command in commands.items():
            shutil.rmtree(output, ignore_errors=True)
            runs[name].append(timed(command))
    rows = []
    for name, source in inputs.items():
        seconds, cpu, peak = map(statistics.median, zip(*runs[name], strict=True))
        lines = count_lines(source)
        rates = [f"{lines / seconds:,.0f}", f"{lines / cpu:,.0f}"]
        rows.append([name, f"{lines:,}", f"{seconds:.2f}", f"{cpu:.2f}", *rates, f"{peak:.0f}"])
    return report.table(["", "Lines", "Seconds", "CPU s", "Lines/s", "Lines/CPU s", "Peak MiB"], rows)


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
    parser.add_argument("--only", choices=("scaling", "upgrade"))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(scratch / "bytecode")
        if arguments.only != "upgrade":
            print(scaling(arguments.folder or LEGACY, scratch, arguments.rounds))
        if arguments.only == "scaling":
            return
        for number in range(0 if arguments.folder else 100):
            shutil.copytree(LEGACY, scratch / "projects/legacy" / str(number))
        print(race(LEGACY / "sensor/sensor_input.py", scratch, arguments.rounds))
        print(race(arguments.folder or scratch / "projects", scratch, arguments.rounds))


if __name__ == "__main__":
    main()
