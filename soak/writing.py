"""Faults while a user's files are replaced. Each must be whole, old or new, and a second run must finish the job."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random

import numpy as np

import tfload

Fault = Iterator[Callable[[Random], str]]
Files = dict[Path, bytes]
LEGACY = Path(__file__).parent.parent / "examples/legacy"
_PAGE = 4096
_WRITE = "import sys, numpy, tfload; tfload.write_fixed_records(sys.argv[1], {'x': numpy.arange(int(sys.argv[2]))})"


def _files(folder: Path) -> Files:
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def _restore(folder: Path, files: Files) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def _start(*arguments: object) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        # A shell's background job starts with it ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def _interrupt(process: subprocess.Popen[str], folder: Path, delay: float) -> None:
    """That long after its first write below the folder, since most of its time comes before."""
    stamps = {place: place.stat().st_mtime_ns for place in (folder, *folder.iterdir()) if place.is_dir()}
    while process.poll() is None and all(place.stat().st_mtime_ns == stamp for place, stamp in stamps.items()):
        time.sleep(0.0002)
    time.sleep(delay)
    process.send_signal(signal.SIGINT)
    process.communicate()


@contextlib.contextmanager
def _small_disk(folder: Path) -> Iterator[None]:
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "small", folder], check=True)
    yield
    subprocess.run(["umount", folder], check=True)


@contextlib.contextmanager
def _crowded(folder: Path, pages_left: int) -> Iterator[None]:
    (folder / "filler").write_bytes(bytes(shutil.disk_usage(folder).free - pages_left * _PAGE))
    try:
        yield
    finally:
        os.unlink(folder / "filler")


def _migration(project: Path, strike: Callable[[Random, list[object]], None]) -> Callable[[Random], str]:
    old = {name: data for name, data in _files(LEGACY).items() if name.suffix == ".py"}
    command, results = ["-m", "tfload", "migrate", project], {}
    for flags in ((), ("--native",)):
        _restore(project, old)
        _start(*command, *flags).communicate()
        results[flags] = _files(project)

    def do(rng: Random) -> str:
        flags, new = rng.choice(list(results.items()))
        _restore(project, old)
        strike(rng, [*command, *flags])
        found = _files(project)
        for name, data in old.items():
            assert found[name] == data or (found[name], found[name.with_suffix(".py.orig")]) == (new[name], data), name
        added = [name for name in found if name not in old and not name.name.startswith(".tfload-unfinished-")]
        assert all(new.get(name) == found[name] for name in added), "a stray file"
        _start(*command, *flags).communicate()
        again = _files(project)
        assert again == new, {name for name in (*again, *new) if again.get(name) != new.get(name)}
        is_untouched = all(found[name] == data for name, data in old.items())
        return "all rewritten" if found == new else "none rewritten" if is_untouched else "some rewritten"

    return do


@contextlib.contextmanager
def interrupted_migrate(folder: Path) -> Fault:
    def strike(rng: Random, command: list[object]) -> None:
        _interrupt(_start(*command), folder / "project", rng.uniform(0, 0.15) * rng.random() ** 3)

    yield _migration(folder / "project", strike)


@contextlib.contextmanager
def crowded_migrate(folder: Path) -> Fault:
    def strike(rng: Random, command: list[object]) -> None:
        with _crowded(folder, rng.randrange(9)), _start(*command) as process:
            output = process.communicate()[0]
        assert process.returncode == 2 and "No space left" in output and "Traceback" not in output, output

    with _small_disk(folder):
        yield _migration(folder / "project", strike)


def _writing(data: Path, most: int, strike: Callable[[Random, int], None]) -> Callable[[Random], str]:
    def do(rng: Random) -> str:
        count, pairs = rng.choice([rng.randrange(1, 2000), rng.randrange(1, most)]), []
        data.parent.mkdir(exist_ok=True)
        for arrays in ({"x": np.arange(count)}, {"y": np.ones(rng.randrange(1, 2000), "float32")}):
            tfload.write_fixed_records(data, arrays)
            pairs.append(_files(data.parent))
        strike(rng, count)
        found = _files(data.parent)
        assert found in pairs, {name: len(held) for name, held in found.items()}
        return "the new data and sidecar" if found == pairs[0] else "the old data and sidecar"

    return do


@contextlib.contextmanager
def interrupted_write(folder: Path) -> Fault:
    def strike(rng: Random, count: int) -> None:
        _interrupt(_start("-c", _WRITE, folder / "train.dat", count), folder, rng.uniform(0, 0.05) * rng.random() ** 3)

    yield _writing(folder / "train.dat", 10**6, strike)


@contextlib.contextmanager
def crowded_write(folder: Path) -> Fault:
    def strike(rng: Random, count: int) -> None:
        pages = -(-8 * count // _PAGE)
        with _crowded(folder, rng.choice([rng.randrange(pages), pages, pages + 1])):
            try:
                tfload.write_fixed_records(folder / "data/train.dat", {"x": np.arange(count)})
            except tfload.DataError as error:
                assert "No space left" in str(error)

    with _small_disk(folder):
        yield _writing(folder / "data/train.dat", 100_000, strike)
