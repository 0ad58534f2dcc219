"""Replace a user's file all at once or not at all."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from typing import BinaryIO


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` on success. Symlinks and the file mode are kept."""
    with replacing_together(path) as (file,):
        yield file


@contextlib.contextmanager
def replacing_together(*paths: str | os.PathLike[str]) -> Iterator[list[BinaryIO]]:
    """No file is replaced until all are on the disk, and then Ctrl-C waits for the last."""
    # Hidden, so that a loader given the folder never picks up a half-written file.
    targets = {
        os.path.join(os.path.dirname(target), f".tfload-{secrets.token_hex(6)}.tmp"): target
        for target in map(os.path.realpath, paths)
    }
    try:
        with contextlib.ExitStack() as stack:
            files: list[BinaryIO] = [stack.enter_context(open(draft, "x+b")) for draft in targets]
            for draft, target in targets.items():
                if os.path.exists(target):
                    shutil.copymode(target, draft)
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
    finally:
        for draft in targets:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft)
