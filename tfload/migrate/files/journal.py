"""The originals of a run that has not finished, so that the next run sees the project as the first one did.

What a file needs depends on the others, and rewriting one destroys that evidence: it no longer looks like Python 2 or
TF1. So a run records the originals before its first rewrite, and deletes the record as its last act.

A journal is untrusted. It is only evidence: it chooses no file to write, and none of its text is ever written.
"""

import base64
import contextlib
import dataclasses
import json
import os
import re
import secrets
import stat
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from tfload import atomic
from tfload.errors import ConversionError, cause
from tfload.migrate import project
from tfload.migrate.files.disk import real, regular_bytes
from tfload.migrate.project import Outcome
from tfload.migrate.rules import Rule

VERSION = 1
_NAME = re.compile(r"\.tfload-unfinished-[0-9a-f]{12}\.json")


@dataclasses.dataclass(frozen=True)
class Journal:
    path: Path
    # By each file's real path.
    originals: dict[Path, bytes]


def find(files: Collection[Path]) -> list[Journal]:
    """The journals that name any of these real paths. They lie in the files' folders, or above."""
    journals = [_read(path) for folder in sorted(_folders(files)) for path in _listed(folder)]
    return [journal for journal in journals if not journal.originals.keys().isdisjoint(files)]


def begin(originals: dict[Path, bytes]) -> Journal:
    """Record these files, in the innermost folder that holds them all, or else beside one of them."""
    folders = [path.parent for path in originals]
    with contextlib.suppress(ValueError):  # Two drives have no folder in common.
        common = Path(os.path.commonpath(folders))
        if common != common.parent:
            folders.insert(0, common)
    folder = next((folder for folder in folders if os.access(folder, os.W_OK)), folders[0])
    path = folder / f".tfload-unfinished-{secrets.token_hex(6)}.json"
    try:
        texts = {os.path.relpath(file, folder): base64.b64encode(data).decode() for file, data in originals.items()}
        with atomic.replacing(path) as file:
            os.chmod(file.name, 0o600)
            file.write(json.dumps({"version": VERSION, "originals": texts}).encode())
    except (OSError, ValueError) as error:
        raise ConversionError(
            f"{folder}: the originals cannot be recorded here ({cause(error)}), so nothing was rewritten. "
            "Mend that, and migrate again."
        ) from error
    return Journal(path, originals)


def is_finished(journal: Journal, saved: Collection[Path]) -> bool:
    return all(path in saved or not os.path.isfile(path) for path in journal.originals)


def migrate(
    files: Mapping[Path, bytes],
    journals: Sequence[Journal],
    rules: Sequence[Rule],
    advance: Callable[[], None],
    chosen: Mapping[str, str],
) -> list[Outcome]:
    """Run `project.migrate` on the originals of files that the journals' runs have already rewritten."""
    named = {real(path): path for path in files} if journals else {}
    originals = {named.get(path, path): data for journal in journals for path, data in journal.originals.items()}
    earlier = {path: data for path, data in originals.items() if data != files.get(path)}
    rewritten = {path: earlier.pop(path) for path in files if path in earlier}
    while True:
        outcomes = project.migrate({**files, **rewritten}, rules, advance, earlier, chosen)
        # A file that is not what its original becomes was edited, or had other rules. It is migrated as it is now.
        edited = [
            outcome.path for outcome in outcomes if outcome.path in rewritten and outcome.after != files[outcome.path]
        ]
        if not edited:
            break
        earlier |= {path: rewritten.pop(path) for path in edited}
    for outcome in outcomes:
        if outcome.path in rewritten:
            outcome.before, outcome.notes = outcome.after, outcome.notes_after
    return outcomes


def _folders(files: Iterable[Path]) -> set[Path]:
    return {folder for parent in {path.parent for path in files} for folder in (parent, *parent.parents)}


def _listed(folder: Path) -> Iterator[Path]:
    with contextlib.suppress(OSError):
        for name in sorted(filter(_NAME.fullmatch, os.listdir(folder))):
            # Anyone can put a file in a folder such as /tmp.
            is_shared = folder.stat().st_mode & stat.S_ISVTX
            if not is_shared or (folder / name).lstat().st_uid == os.geteuid():
                yield folder / name


def _read(path: Path) -> Journal:
    try:
        record = json.loads(regular_bytes(path))
        if record["version"] != VERSION:
            raise ValueError(f"its format is version {record['version']}, and this tfload knows {VERSION}")
        originals = {
            real(path.parent / name): base64.b64decode(text, validate=True)
            for name, text in record["originals"].items()
        }
    except FileNotFoundError:  # Its run has just finished.
        return Journal(path, {})
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ConversionError(
            f"{path}: this record of a stopped run cannot be read ({cause(error)}), so nothing was done. Finish that "
            "run with the tfload that began it, or restore the original files and delete this one."
        ) from error
    return Journal(path, originals)
