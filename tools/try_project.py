"""Find out whether a legacy project trains, unedited, after one `tfload migrate`.

    python tools/try_project.py FOLDER --train "python train.py --epochs 1" --evaluate "python eval.py"
    python tools/try_project.py FOLDER --train "python train.py" --no-migrate --python /old/bin/python

The folder is copied, the copy is migrated, and the shell commands run in it with no network and no display. HOME is the
copy's `.home`, so files that Keras would download go in `FOLDER/.home/.keras/datasets`. This needs Linux, `unshare` and
`ip`. It is no sandbox: the commands can write wherever you can.

The report is JSON. The outcome of --train and --resume is one of:

    trained   It took steps, and then finished or was stopped while still training.
    crashed   It took steps, and then failed.
    stalled   It took steps, but none in the second half of the time limit.
    no step   It failed, finished or reached the time limit before its first step.

That of --prepare and --evaluate is `ran`, `failed` or `timed out`. The exit status is 0 if --train trained, or else 1.
"""

import argparse
import contextlib
import dataclasses
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROBE = Path(__file__).resolve().parent / "step_probe"
STAGES = ("prepare", "train", "resume", "evaluate")
# The command follows as $0. Loopback stays up for programs that talk to their own workers.
OFFLINE = ("unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec sh -c "$0"')
_EXCEPTION = re.compile(r"^[\w.]*(Error|Exception|StopIteration)(:|$)")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_ERROR_LINES = 15


@dataclasses.dataclass(frozen=True)
class Options:
    python: Path = Path(sys.executable)
    migrate: bool = True
    steps: int = 30
    seconds: float = 120


@dataclasses.dataclass(frozen=True)
class Migration:
    status: int
    blockers: list[str]
    """The notes that need a person, and the files that could not be migrated."""
    summary: list[str]


@dataclasses.dataclass(frozen=True)
class Run:
    command: str
    outcome: str
    steps: int
    status: int | None
    """None if it was stopped at a limit."""
    seconds: float
    exception: str
    error: list[str]


@dataclasses.dataclass(frozen=True)
class Trial:
    trained: bool
    migrate: Migration | None
    commands: dict[str, Run]


def migrate(scratch: Path) -> Migration:
    # Not from inside the project, whose modules could hide those of the standard library.
    command = [sys.executable, "-m", "tfload", "migrate", "--json", "project"]
    process = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
    (scratch / "migrate.json").write_text(process.stdout)
    (scratch / "migrate.log").write_text(process.stderr)
    summary = process.stderr.splitlines()[-_ERROR_LINES:]
    try:
        report = json.loads(process.stdout)
    except json.JSONDecodeError:
        return Migration(process.returncode, ["migrate gave no report"], summary)
    blockers = [
        f"{file['path']}:{note['line']}: {note['rule']}: {note['message']}"
        for file in report["files"]
        for note in file["notes"]
        if not note["advice"]
    ]
    return Migration(process.returncode, [*blockers, *map(str, report["errors"])], summary)


def environment(project: Path, counter: Path, options: Options) -> dict[str, str]:
    return {
        **{name: value for name, value in os.environ.items() if name not in ("DISPLAY", "KERAS_HOME")},
        "HOME": str(project / ".home"),
        "PATH": os.pathsep.join([str(options.python.absolute().parent), os.environ["PATH"]]),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(PROBE), os.environ.get("PYTHONPATH")])),
        "PYTHONUNBUFFERED": "1",
        "MPLBACKEND": "Agg",
        "STEP_PROBE_FILE": str(counter),
        "STEP_PROBE_LIMIT": str(options.steps),
    }


def judge(stage: str, status: int | None, steps: int, stalled: bool) -> str:
    if stage in ("prepare", "evaluate"):
        return {0: "ran", None: "timed out"}.get(status, "failed")
    if not steps:
        return "no step"
    if status:
        return "crashed"
    if stalled:
        return "stalled"
    return "trained"


def last_exception(lines: list[str]) -> str:
    """The last exception's message. TensorFlow prints more after it, and Keras gives the cause on a later line."""
    for index in reversed(range(len(lines))):
        if _EXCEPTION.match(lines[index]):
            return " ".join(line.strip() for line in lines[index : index + 3])
    return "".join(lines[-1:])


def run(stage: str, command: str, scratch: Path, options: Options) -> Run:
    project, log, counter = scratch / "project", scratch / f"{stage}.log", scratch / f"{stage}.steps"
    counter.touch()
    start = time.monotonic()
    status = None
    with log.open("wb") as output:
        process = subprocess.Popen(
            [*OFFLINE, command],
            cwd=project,
            env=environment(project, counter, options),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        with contextlib.suppress(subprocess.TimeoutExpired):
            status = process.wait(options.seconds)
    finally:
        # Even a program that has ended may have left workers.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    steps = counter.stat().st_size
    stalled = status is None and time.time() - counter.stat().st_mtime > options.seconds / 2
    if status == -signal.SIGKILL and steps >= options.steps:
        status = None
    outcome = judge(stage, status, steps, stalled)
    lines = []
    if outcome not in ("trained", "ran"):
        lines = [line for line in _COLOUR.sub("", log.read_text(errors="replace")).splitlines() if line.strip()]
    seconds = round(time.monotonic() - start, 1)
    return Run(command, outcome, steps, status, seconds, last_exception(lines), lines[-_ERROR_LINES:])


def try_project(folder: Path, commands: dict[str, str], scratch: Path, options: Options) -> Trial:
    """Copy `folder` to `scratch/project` and run the commands in turn. Stop early if --prepare or --train fails."""
    shutil.copytree(folder, scratch / "project", symlinks=True, ignore=shutil.ignore_patterns(".git"))
    (scratch / "project/.home").mkdir(exist_ok=True)
    migration = None
    if options.migrate:
        migration = migrate(scratch)
    runs = {}
    for stage, command in commands.items():
        runs[stage] = run(stage, command, scratch, options)
        if stage in ("prepare", "train") and runs[stage].outcome not in ("ran", "trained"):
            break
    return Trial("train" in runs and runs["train"].outcome == "trained", migration, runs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    for stage in STAGES:
        parser.add_argument(f"--{stage}", metavar="COMMAND", required=stage == "train")
    parser.add_argument("--no-migrate", action="store_true", help="run the original")
    parser.add_argument("--python", type=Path, default=Options.python, help="its folder comes first in PATH")
    parser.add_argument("--steps", type=int, default=Options.steps, help="stop a command after this many steps")
    parser.add_argument("--seconds", type=float, default=Options.seconds, help="stop a command after this long")
    parser.add_argument("--keep", type=Path, metavar="NEW_FOLDER", help="keep the copy and the full logs here")
    arguments = parser.parse_args()
    if not arguments.folder.is_dir():
        parser.error(f"{arguments.folder} is not a folder.")
    if not arguments.python.is_file():
        parser.error(f"{arguments.python} is not a file. Give --python the full path of an interpreter.")
    if arguments.keep and arguments.keep.exists():
        parser.error(f"{arguments.keep} exists. Give --keep a new folder.")
    if not shutil.which("unshare") or subprocess.run([*OFFLINE, "true"]).returncode:
        parser.error("The network cannot be switched off. That needs `unshare`, `ip` and user namespaces.")

    commands = {stage: getattr(arguments, stage) for stage in STAGES if getattr(arguments, stage)}
    options = Options(arguments.python, not arguments.no_migrate, arguments.steps, arguments.seconds)
    with tempfile.TemporaryDirectory() as temporary:
        trial = try_project(arguments.folder, commands, Path(arguments.keep or temporary).resolve(), options)
    print(json.dumps(dataclasses.asdict(trial), indent=2))
    return int(not trial.trained)


if __name__ == "__main__":
    sys.exit(main())
