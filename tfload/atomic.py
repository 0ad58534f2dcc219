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
    target = os.path.realpath(path)
    # Hidden, so that a loader given the folder never picks up a half-written file.
    draft = os.path.join(os.path.dirname(target), f".tfload-{secrets.token_hex(6)}.tmp")
    try:
        with open(draft, "x+b") as file:
            if os.path.exists(target):
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)
