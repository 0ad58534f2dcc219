"""Write the results without losing an original, so that a run may stop at any point."""

import contextlib
import dataclasses
import itertools
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from tfload import atomic
from tfload.errors import ConversionError, cause
from tfload.migrate.files import git, journal
from tfload.migrate.files.disk import real, regular_bytes
from tfload.migrate.project import Outcome
from tfload.migrate.text import notebook

_MOST_NAME_BYTES = 255


@dataclasses.dataclass
class Saver:
    # The real path of each file that was read.
    sources: Mapping[Path, Path]
    journals: list[journal.Journal]
    failures: list[str]

    def __post_init__(self) -> None:
        self._commits = git.Commits()
        self._inputs = set(self.sources.values())
        # The files that now hold their own result.
        self._saved: set[Path] = set()

    def begin(self, outcomes: Sequence[Outcome], targets: Mapping[Path, Sequence[Path]]) -> None:
        """Clear away what a killed run left, and record the originals that are about to be replaced."""
        paths = [path for outcome in outcomes for path in targets[outcome.path]]
        paths += [real(path) for path in paths if os.path.islink(path)]
        for folder in {path.parent for path in paths}:
            atomic.remove_leftovers(folder)
        recorded = {path for earlier in self.journals for path in earlier.originals}
        originals = {}
        for outcome in outcomes:
            source = self.sources.get(outcome.path)
            if outcome.changed and source and source not in recorded and source in map(real, targets[outcome.path]):
                originals[source] = outcome.before
        if originals:
            self.journals.append(journal.begin(originals))
        for record in self.journals:
            atomic.remove_leftovers(record.path.parent)

    def save(self, outcome: Outcome, target: Path) -> Path | None:
        """Write the result to `target`, and return the backup of what was there, if one was needed."""
        backup, source = None, self.sources.get(outcome.path)
        place = source if source and target == outcome.path else real(target)
        is_in_place = place == source
        try:
            if not is_in_place and place in self._inputs:
                raise ConversionError("it is one of the files to migrate, so --output needs another folder")
            if outcome.changed or not is_in_place:
                backup = self._write(outcome, target, is_in_place)
        except (OSError, ConversionError) as error:
            self.failures.append(f"{target}: not rewritten ({cause(error)}). Mend that, and migrate again.")
            outcome.after, outcome.notes_after = outcome.before, outcome.notes
            return None
        if source and is_in_place:
            self._saved.add(source)
        return backup

    def unfinished(self) -> list[journal.Journal]:
        return [record for record in self.journals if not journal.is_finished(record, self._saved)]

    def finish(self) -> None:
        """Delete the finished journals. Print the notes first: some cannot be made again without them."""
        for record in self.journals:
            if journal.is_finished(record, self._saved):
                # One that stays does no harm.
                with contextlib.suppress(OSError):
                    os.unlink(record.path)

    def _write(self, outcome: Outcome, target: Path, is_in_place: bool) -> Path | None:
        source, data = self.sources.get(outcome.path), outcome.after
        if source and len(outcome.before) > notebook.most_bytes(outcome.path):
            # It was read only as far as the limit.
            _copy(source, target)
            return None
        old = regular_bytes(target) if os.path.exists(target) else None
        if is_in_place and old != outcome.before:
            raise ConversionError("it was edited while tfload worked on it")
        if old == data:
            return None
        target.parent.mkdir(parents=True, exist_ok=True)
        backup = None
        if old is not None and not self._commits.hold(target, old):
            backup = _back_up(target, old)
        with atomic.replacing(target) as file:
            if old is None and source:
                shutil.copymode(source, file.name)
            file.write(data)
        return backup


def _back_up(path: Path, old: bytes) -> Path:
    backup = next(name for name in _backup_names(path) if not os.path.lexists(name) or _holds(name, old))
    # A run that was stopped may have made it already.
    if not os.path.lexists(backup):
        with atomic.replacing(backup) as file:
            atomic.copy_permissions(path, file.name)
            file.write(old)
    return backup


def _backup_names(path: Path) -> Iterator[Path]:
    for suffix in itertools.chain([".orig"], (f".orig.{number}" for number in itertools.count(1))):
        name = path.name
        while len(os.fsencode(name + suffix)) > _MOST_NAME_BYTES:
            name = name[:-1]
        yield path.with_name(name + suffix)


def _holds(path: Path, data: bytes) -> bool:
    try:
        return not path.is_symlink() and path.stat().st_size == len(data) and regular_bytes(path) == data
    except OSError:
        return False


def _copy(source: Path, target: Path) -> None:
    """Take a file that is too large to migrate to the output folder as it is, unless something is there."""
    if not os.path.lexists(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        with source.open("rb") as old, atomic.replacing(target) as new:
            shutil.copymode(source, new.name)
            shutil.copyfileobj(old, new)
