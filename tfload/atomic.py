"""Replace a user's file all at once or not at all."""

import contextlib
import os
import re
import secrets
import shutil
import sys
from collections.abc import Iterator
from typing import BinaryIO

# Hidden, so that a loader given the folder never picks up a half-written file.
_DRAFT = re.compile(r"\.tfload-[0-9a-f]{12}\.tmp")


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` on success. Symlinks, the file mode and the owner are kept."""
    with replacing_together(path) as (file,):
        yield file


@contextlib.contextmanager
def replacing_together(*paths: str | os.PathLike[str]) -> Iterator[list[BinaryIO]]:
    """No file is replaced until all are on the disk, and then Ctrl-C waits for the last."""
    targets = {
        os.path.join(os.path.dirname(target), f".tfload-{secrets.token_hex(6)}.tmp"): target
        for target in map(os.path.realpath, paths)
    }
    for target in targets.values():
        if os.path.exists(target) and not os.path.isfile(target):
            raise OSError("it is not a regular file")
    with contextlib.ExitStack() as cleanup:
        for draft in targets:
            cleanup.callback(_remove, draft)
        with contextlib.ExitStack() as stack:
            files: list[BinaryIO] = [stack.enter_context(open(draft, "x+b")) for draft in targets]
            for file, (draft, target) in zip(files, targets.items(), strict=True):
                _lock(file, cleanup)
                if os.path.exists(target):
                    copy_permissions(target, draft)
            yield files
            for file in files:
                file.flush()
                os.fsync(file.fileno())
        try:
            for draft, target in targets.items():
                os.replace(draft, target)
        except KeyboardInterrupt:
            for draft in filter(os.path.exists, targets):
                os.replace(draft, targets[draft])
            raise


def copy_permissions(source: str | os.PathLike[str], target: str | os.PathLike[str]) -> None:
    """The mode, and where we may, the owner: root in a container must not take a file from its user."""
    if sys.platform != "win32":
        status = os.stat(source)
        with contextlib.suppress(OSError):
            os.chown(target, -1, status.st_gid)
            os.chown(target, status.st_uid, -1)
    shutil.copymode(source, target)


def remove_leftovers(folder: str | os.PathLike[str]) -> None:
    """Delete the half-written files of processes that were killed. Those of running ones are locked, and stay."""
    with contextlib.suppress(OSError):
        for name in filter(_DRAFT.fullmatch, os.listdir(folder)):
            _remove_unless_locked(os.path.join(folder, name))


def _lock(file: BinaryIO, until: contextlib.ExitStack) -> None:
    # Windows has no fcntl, and needs no lock, as it cannot delete an open file.
    with contextlib.suppress(ImportError, OSError):
        import fcntl

        descriptor = os.dup(file.fileno())
        until.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _remove_unless_locked(draft: str) -> None:
    if not os.path.isfile(draft):
        return
    with contextlib.suppress(OSError):
        with contextlib.suppress(ImportError), open(draft, "rb") as file:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        os.unlink(draft)


def _remove(draft: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(draft)
