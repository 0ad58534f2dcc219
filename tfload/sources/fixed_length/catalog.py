"""Everything that is known about a set of record files before any is read, and the faults found then."""

import dataclasses
import itertools
from collections.abc import Sequence

from tfload.errors import DataError, Error, LayoutError, warn
from tfload.sources.filesystem.checking import in_parallel
from tfload.sources.filesystem.storage import is_outage
from tfload.sources.fixed_length.measuring import Framing, RecordFile, measure_all


@dataclasses.dataclass(frozen=True)
class Catalog:
    """Parts in reading order. A part is a data file, followed by its label file if it has one."""

    parts: list[tuple[RecordFile, ...]]

    @property
    def files(self) -> list[RecordFile]:
        return [file for part in self.parts for file in part]

    @property
    def columns(self) -> list[tuple[RecordFile, ...]]:
        return list(zip(*self.parts, strict=True))

    @property
    def counts(self) -> list[int]:
        return [part[0].count for part in self.parts]

    @property
    def starts(self) -> list[int]:
        """The number of each part's first record, and then the total."""
        return [0, *itertools.accumulate(self.counts)]

    @property
    def total(self) -> int:
        return sum(self.counts)

    @property
    def is_compressed(self) -> bool:
        return any(file.compression for file in self.files)

    @property
    def is_sequential(self) -> bool:
        return any(file.is_sequential for file in self.files)

    @property
    def is_native(self) -> bool:
        return all(file.is_native for file in self.files)

    @property
    def row_bytes(self) -> int:
        return sum(file.layout.record_bytes for file in self.parts[0])


def survey(paths: list[str], framing: Framing, label_paths: list[str] | None = None) -> Catalog:
    """`label_paths` has the label file of each path, in the same order."""
    if framing.skip:
        return _without_damage(paths, framing, label_paths)
    files = measure_all(paths, framing)
    parts: list[tuple[RecordFile | None, ...]] = [(file,) for file in files]
    if label_paths is not None:
        labels = measure_all(label_paths, Framing(drop_tail=framing.drop_tail), labels=True)
        parts = list(zip(files, labels, strict=True))
        for path, label_path, part in zip(paths, label_paths, parts, strict=True):
            have, need = (file.count if file else 0 for file in part)
            if have != need:
                raise DataError(
                    f"{path} has {have:,} records, but its label file {label_path} has {need:,}. "
                    "Check that these two belong together."
                )
    return _of_one_kind(parts, paths)


def _without_damage(paths: list[str], framing: Framing, label_paths: list[str] | None) -> Catalog:
    labels = [None] * len(paths) if label_paths is None else [[path] for path in label_paths]

    def survey_part(path: str, label: list[str] | None) -> tuple[list[tuple[RecordFile, ...]], Error | None]:
        fault = None
        for drop_tail in (framing.drop_tail, True):
            try:
                return survey([path], dataclasses.replace(framing, skip=False, drop_tail=drop_tail), label).parts, fault
            except _NoRecords:
                break
            except (DataError, LayoutError) as error:
                if is_outage(error):
                    raise
                fault = fault or error
        return [], fault

    results = in_parallel(survey_part, paths, labels)
    parts, faults = (
        [part for sound_parts, _ in results for part in sound_parts],
        [fault for _, fault in results if fault],
    )
    if faults and not parts:
        raise faults[0]
    if faults:
        whole = sum(not sound_parts for sound_parts, fault in results if fault)
        warn(
            f'on_error="skip" leaves out {whole:,} of {len(paths):,} files, and the cut last record of '
            f"{len(faults) - whole:,}. The first fault is {faults[0]}"
        )
    return _of_one_kind(parts, paths)


class _NoRecords(DataError):
    pass


def _of_one_kind(parts: Sequence[tuple[RecordFile | None, ...]], paths: list[str]) -> Catalog:
    catalog = Catalog([tuple(filter(None, part)) for part in parts if part[0] and part[0].count])
    if not catalog.parts:
        others = f" or in the other {len(paths) - 1:,} files" if len(paths) > 1 else ""
        raise _NoRecords(f"{paths[0]}: there are no records in it{others}. Check that the data was written.")
    for first, *rest in catalog.columns:
        for file in rest:
            if file.layout != first.layout:
                raise LayoutError(
                    f"{file.path} has the layout {file.layout}, but {first.path} has {first.layout}. "
                    "Name only files of one kind, and give files of labels as label_files."
                )
    return catalog
