"""What git knows of the files: which it ignores, and which it can bring back."""

import hashlib
import os
import subprocess
from pathlib import Path


def _listed(folder: Path, *arguments: str) -> list[str]:
    # A repository's own settings can name a program for git to run.
    command = ["git", "-c", "core.fsmonitor=false", *arguments, "-z"]
    try:
        done = subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=60
        )
    except (OSError, subprocess.SubprocessError):
        return []
    return [os.fsdecode(line) for line in done.stdout.split(b"\0") if line]


def ignored(folder: Path) -> set[Path]:
    """The ignored files and folders below this one."""
    names = _listed(folder, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
    return {folder / name for name in names} - {folder}


class Commits:
    """The last commit of each repository, read once."""

    def __init__(self) -> None:
        self._blobs: dict[Path, dict[str, str]] = {}

    def hold(self, path: Path, data: bytes) -> bool:
        """Whether the last commit has this very content under this name."""
        path = Path(os.path.realpath(path))
        root = next((folder for folder in path.parents if os.path.exists(folder / ".git")), None)
        if root is None:
            return False
        if root not in self._blobs:
            entries = (line.split("\t", 1) for line in _listed(root, "ls-tree", "-r", "HEAD"))
            self._blobs[root] = {name: about.split()[2] for about, name in entries}
        blob = self._blobs[root].get(path.relative_to(root).as_posix(), "")
        digest = hashlib.new("sha1" if len(blob) == 40 else "sha256", b"blob %d\0" % len(data) + data)
        return blob == digest.hexdigest()
