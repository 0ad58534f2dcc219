"""Stop `tfload migrate` at each of its writes in turn, run it again, and compare the result with a whole run's.

Usage: stopper.py PROJECT HOW ARGUMENT... It prints the number of places at which it stopped a run.
"""

import errno
import gc
import itertools
import os
import shutil
import signal
import sys
from pathlib import Path

import typer

from tfload.cli import app

# Built once, since that takes longer than a run.
COMMAND = typer.main.get_command(app)


def tree(folder):
    """All that is below the folder, but for git's own files."""
    paths = [path for path in folder.rglob("*") if ".git" not in path.parts and not path.is_dir()]
    return {str(path.relative_to(folder)): (path.lstat().st_mode, path.read_bytes()) for path in paths}


def strike(how):
    if how == "full":
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    if how == "pipe":
        reader, writer = os.pipe()
        os.close(reader)
        os.dup2(writer, 1)
    else:
        signal.raise_signal(signal.Signals[how])


def stop_at(place, how, marker):
    count = itertools.count()

    def step():
        if next(count) == place:
            os.write(marker, b"x")
            strike(how)

    def audit(event, arguments):
        creates = event == "open" and isinstance(arguments[0], str) and arguments[2] & os.O_CREAT
        if creates or event in ("os.rename", "os.remove", "os.mkdir"):
            step()

    def counted(function):
        def call(*arguments, **options):
            step()
            return function(*arguments, **options)

        return call

    sys.addaudithook(audit)
    os.fsync, typer.echo = counted(os.fsync), counted(typer.echo)


def run(folder, arguments, place=None, how=None):
    """The exit status, and whether the run got as far as that place."""
    reader, marker = os.pipe()
    if not (child := os.fork()):
        status = 99
        try:
            os.chdir(folder)
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            if how:
                stop_at(place, how, marker)
            COMMAND(["migrate", *arguments])
        except SystemExit as end:
            status = end.code
        finally:
            os._exit(status)
    os.close(marker)
    with open(reader, "rb") as pipe:
        was_stopped = bool(pipe.read())
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), was_stopped


def main(project, how, *arguments):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.dont_write_bytecode = True
    folder = Path(f"{project}-copy")

    def restore():
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(project, folder, symlinks=True)

    # The children then find everything imported.
    COMMAND(["migrate", "--check", "--native", project], standalone_mode=False)
    gc.disable()
    restore()
    whole = run(folder, arguments)[0], tree(folder)
    assert whole[0] == 1 and whole[1] != tree(Path(project))
    for place in itertools.count():
        restore()
        status, was_stopped = run(folder, arguments, place, how)
        if not was_stopped:
            print(place)
            return
        # A fault that did not matter leaves a whole run.
        if (status, tree(folder)) == whole:
            continue
        again = run(folder, arguments)[0], tree(folder)
        assert again == whole, (place, again[0], {name for name, _ in again[1].items() ^ whole[1].items()})


if __name__ == "__main__":
    main(*sys.argv[1:])
