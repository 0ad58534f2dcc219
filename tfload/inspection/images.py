"""A folder of images: its classes, the pictures' sizes and kinds, and the files that cannot be read."""

import collections
import concurrent.futures
import dataclasses
from collections.abc import Iterable
from typing import Any

from tfload import progress
from tfload.errors import DataError
from tfload.inspection.pictures import MOST_PICTURES, SIDE, Gallery
from tfload.inspection.report import FileReport
from tfload.inspection.request import InspectOptions
from tfload.runtime.cpus import available_cpus
from tfload.sources.filesystem import storage
from tfload.sources.images import decoding, listing

_MOST_NAMED, _MOST_KINDS, _MOST_THREADS, _FILES_AT_ONCE = 20, 5, 4, 1024
_USUAL_SIZE = (224, 224)


@dataclasses.dataclass(frozen=True)
class _Facts:
    stored_bytes: int = 0
    fault: str | None = None
    size: tuple[int, int] = (0, 0)
    format: str = ""
    mode: str = ""
    pixels: Any = None


def read(options: InspectOptions, gallery: Gallery) -> FileReport:
    """Every image is decoded, as `from_images` would."""
    folder = listing.survey(options.path)
    labels = [name or None for name, paths in folder.images.items() for _ in paths]
    if not (paths := [path for paths in folder.images.values() for path in paths]):
        raise DataError(f"{options.path}: this folder holds no images. Name one file in it.")
    shown = {number * len(paths) // MOST_PICTURES for number in range(MOST_PICTURES)} if gallery.wanted else set()
    facts: list[_Facts] = []
    with concurrent.futures.ThreadPoolExecutor(min(available_cpus(), _MOST_THREADS)) as pool:
        for first in range(0, len(paths), _FILES_AT_ONCE):
            numbers = range(first, min(first + _FILES_AT_ONCE, len(paths)))
            facts += pool.map(lambda number: _look(paths[number], number in shown), numbers)
            progress.report("Decoding the images", len(facts), len(paths))
    for number in sorted(shown):
        if (pixels := facts[number].pixels) is not None:
            gallery.add_picture("image", pixels, number, labels[number])
    size = sum(fact.stored_bytes for fact in facts)
    report = FileReport(options.path, size, size, "images", records=len(paths))
    sound, faults = [fact for fact in facts if not fact.fault], [fact.fault for fact in facts if fact.fault]
    report.details = {
        "sizes": _commonest(f"{fact.size[0]} x {fact.size[1]}" for fact in sound),
        "formats": _commonest(fact.format for fact in sound),
        "modes": _commonest(fact.mode for fact in sound),
        "unreadable": len(faults),
        "other_files": len(folder.others),
        "classes": {name: len(paths) for name, paths in folder.images.items() if name},
    }
    for fault in faults[:_MOST_NAMED]:
        report.problem("damage", fault)
    if len(faults) > _MOST_NAMED:
        report.problem("damage", f"{len(faults) - _MOST_NAMED:,} more images cannot be read.")
    if _has_sound_classes(options.path, folder, report) and sound:
        report.call = _call(options, sound, has_classes=labels[0] is not None, skips=bool(faults))
    return report


def _look(path: str, is_shown: bool) -> _Facts:
    try:
        with storage.reading(path), storage.open_file(path) as file:
            data = file.read()
        with decoding.opened(path, data) as image:
            kind, mode, (width, height) = str(image.format), image.mode, decoding.upright_size(image)
            box = decoding.reduce_scale(image, (SIDE, SIDE))
            rows, columns = (max(1, SIDE * side // max(width, height)) for side in (height, width))
            pixels = decoding.pixels(path, image, (rows, columns), "rgb", box)
    except DataError as error:
        if storage.is_outage(error):
            raise
        return _Facts(fault=str(error))
    return _Facts(len(data), None, (width, height), kind, mode, pixels if is_shown else None)


def _commonest(values: Iterable[str]) -> dict[str, int]:
    counts = collections.Counter(values)
    commonest = dict(counts.most_common(_MOST_KINDS))
    if rest := counts.total() - sum(commonest.values()):
        commonest["others"] = rest
    return commonest


def _has_sound_classes(path: str, folder: listing.Folder, report: FileReport) -> bool:
    """Or none at all."""
    if any(paths for name, paths in folder.images.items() if name):
        try:
            listing.check_classes(path, folder)
        except DataError as error:
            report.problem("classes", error)
            return False
    return True


def _call(options: InspectOptions, sound: list[_Facts], has_classes: bool, skips: bool) -> str:
    sizes = {fact.size[::-1] for fact in sound}
    size = sizes.pop() if len(sizes) == 1 else _USUAL_SIZE
    arguments = [repr(size)]
    if not has_classes:
        arguments.append("labels=None")
    color = "grayscale" if all(fact.mode[0] in "1LI" for fact in sound) else None
    on_error = "skip" if skips else None
    return options.call("from_images", *arguments, color=color, shuffle=has_classes, on_error=on_error)
