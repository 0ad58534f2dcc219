"""What a project's requirements and README say that it ran on."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from tfload.migrate.analysis.module import Module
from tfload.migrate.dialect import VERSIONS, Clue
from tfload.migrate.files.disk import regular_bytes

_MOST_BYTES = 2**18
_DOCUMENT = re.compile(r"(?i)requirements.*\.txt|environment\.ya?ml|pipfile|setup\.py|readme(\.(md|rst|txt))?")
_VERSION = re.compile(
    rb"\b(python|tensorflow|keras)(?:[-_][cg]pu|_version)?(?:\]\([^)]*\))?[ *`'\"(:]*(?:version)?[ =~>\"']*[vr]?"
    rb"(\d)(?:\.(\d+)|(?<=n[23])\b|(?<=n [23])\b)",
    re.IGNORECASE,
)
_UP_TO_3 = re.compile(rb"(?i)python[^\n\d]{0,12}2(\.[\dx])?\+?,? ?(-|/|to|or|and|&)? ?3\b")


def clues(modules: Sequence[Module]) -> Iterator[Clue]:
    """Yield the versions that the documents name, unless the project is migrated and they may be out of date."""
    if any(item.target.startswith("tfload") for module in modules for item in module.names.imported):
        return
    for path in _documents(modules):
        try:
            text = regular_bytes(path, _MOST_BYTES)
        except OSError:
            continue
        stated = [_version(*match) for match in _VERSION.findall(text)]
        for subject, known in VERSIONS.items():
            versions = tuple(version for version in known if (subject, version) in stated)
            # What ran on both needs nothing of Python 2's.
            if subject == "python" and versions and ("3" in versions or _UP_TO_3.search(text)):
                versions = ("3",)
            if versions:
                yield Clue(subject, versions, path.name, is_proof=False)


def _version(name: bytes, major: bytes, minor: bytes) -> tuple[str, str]:
    subject = name.decode().lower()
    if subject == "keras" and major == b"2" and int(minor or 0) >= 4:
        return subject, "tf"
    return subject, major.decode()


def _documents(modules: Sequence[Module]) -> list[Path]:
    """Those in the folder that holds all the files, and in the one above if that is the top of a git checkout."""
    folders = {os.path.dirname(os.path.abspath(module.path)) for module in modules if os.path.isfile(module.path)}
    try:
        top = Path(os.path.commonpath(folders))
        paths = [top / name for name in os.listdir(top)]
        if not (top / ".git").exists() and (top.parent / ".git").exists():
            paths += [top.parent / name for name in os.listdir(top.parent)]
    except (OSError, ValueError):
        return []
    # What an installer reads comes before prose.
    documents = [path for path in paths if _DOCUMENT.fullmatch(path.name)]
    return sorted(documents, key=lambda path: (path.name.lower().startswith("readme"), path))
