"""Which files are images, and their classes, labels or masks."""

import dataclasses
import itertools
import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfload.errors import DataError, OptionError
from tfload.sources.class_names import in_order
from tfload.sources.filesystem import globbing, storage
from tfload.sources.filesystem import paths as filesystem
from tfload.sources.filesystem.paths import FolderRule, Paths
from tfload.sources.images import decoding

# A file with one of these endings is never passed over, even if it cannot be read.
_ENDINGS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif"),
    *(".ppm", ".pgm", ".pbm", ".jp2", ".avif", ".heic", ".heif", ".jxl"),
)
_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation", "dev", "eval"}
_ARCHIVE_LEFTOVERS = {"__MACOSX", "__pycache__", "@eaDir"}


@dataclasses.dataclass(frozen=True)
class ImageList:
    paths: list[str]
    labels: NDArray[Any] | None = None
    class_names: list[str] | None = None
    masks: list[str] | None = None


@dataclasses.dataclass(frozen=True)
class Folder:
    # By the subfolder that they are in, at any depth. The folder's own are under "".
    images: dict[str, list[str]]
    others: list[str]
    # The names of the folders inside each subfolder, where "" stands for images of its own.
    inner: set[frozenset[str]]

    @property
    def holds_splits(self) -> bool:
        """Whether the subfolders are named like parts of a dataset, or all hold the same folders and nothing else."""
        names = [name.lower() for name in self.images if name]
        hinting = sum(not _SPLITS.isdisjoint(re.split("[^a-z]+", name)) for name in names)
        if len(_SPLITS.intersection(names)) > 1 or hinting > max(1, len(names) / 2):
            return True
        return len(self.inner) == 1 and all(len(inner) > 1 and "" not in inner for inner in self.inner)


def list_images(path: Paths, labels: Any, masks: Paths | None, class_names: list[str] | None) -> ImageList:
    by_folders = isinstance(labels, str)
    if by_folders and labels != "folders":
        raise OptionError(f'labels={labels!r} is not valid. Give "folders", None, or one label for each listed file.')
    if masks is not None and not by_folders and labels is not None:
        raise OptionError("labels and masks exclude each other. Drop one.")
    if class_names is not None and (masks is not None or labels is None):
        raise OptionError("class_names has no use with masks, or with labels=None. Drop it.")
    classes, paths, is_listed = _find(path, "path", by_folders and masks is None, class_names)
    if masks is not None:
        return _with_masks(paths, _find(masks, "masks", needs_classes=False)[1])
    if by_folders:
        return _with_labels(paths, classes, class_names)
    if labels is None:
        return ImageList(paths)
    if not is_listed:
        raise OptionError("labels has one for each file, so path has to list the files, in the same order.")
    return _with_labels(paths, labels, class_names)


def survey(folder: str) -> Folder:
    tree = globbing.FolderTree()
    entries = [entry for entry in next(tree.levels(folder)) if storage.file_name(entry.path) not in _ARCHIVE_LEFTOVERS]
    files = {"": [entry.path for entry in entries if not entry.is_folder]}
    for subfolder in (entry.path for entry in entries if entry.is_folder):
        paths = [entry.path for level in tree.levels(subfolder) for entry in level if not entry.is_folder]
        files[storage.file_name(subfolder)] = [path for path in paths if not _is_leftover(path, subfolder)]
    others = {path for paths in files.values() for path in paths if not _is_image(path)}
    images = {name: sorted(path for path in files[name] if path not in others) for name in sorted(files)}
    inner = {_inner_folders(storage.join(folder, name), paths) for name, paths in images.items() if name}
    return Folder(images, sorted(others), inner)


def _inner_folders(folder: str, paths: list[str]) -> frozenset[str]:
    parts = (path[len(folder) + 1 :].replace(os.sep, "/").partition("/") for path in paths)
    return frozenset(first if rest else "" for first, _, rest in parts)


def _is_leftover(path: str, folder: str) -> bool:
    return not _ARCHIVE_LEFTOVERS.isdisjoint(path[len(folder) :].replace(os.sep, "/").split("/"))


def _is_image(path: str) -> bool:
    if storage.file_name(path).lower().endswith(_ENDINGS):
        return True
    if not storage.is_remote(path) and not os.path.isfile(path):  # Opening a pipe would wait for ever.
        return False
    with storage.reading(path), storage.open_file(path) as file:
        return decoding.is_image(file)


def _find(
    path: Paths, argument: str, needs_classes: bool, class_names: list[str] | None = None
) -> tuple[list[str], list[str], bool]:
    """Each image's class and path, and whether the user has listed them."""
    names, is_ordered = filesystem.absolute_names(path, argument)
    if len(names) == 1 and _is_folder(names[0]):
        folder = survey(names[0])
        if not any(folder.images.values()):
            raise DataError(f"{names[0]}: the folder holds no images. Check that the data was written.")
        if needs_classes:
            check_classes(names[0], folder, are_named=class_names is not None)
        classes = [name for name, paths in folder.images.items() for _ in paths]
        return classes, [path for paths in folder.images.values() for path in paths], False
    selection = filesystem.select(names, FolderRule(has_subfolders=True, note_endings=()), argument)
    named = set(names)
    paths = [path for path in selection.paths if path in named or _is_image(path)]
    if not paths:
        raise DataError(f"{names[0]}: none of these files is an image. Check the pattern.")
    return [storage.file_name(filesystem.parent(path)) for path in paths], paths, selection.is_listed and is_ordered


def _is_folder(name: str) -> bool:
    with storage.reading(name):
        entry = filesystem.literal(name)
    return entry is not None and entry.is_folder


def check_classes(place: str, folder: Folder, are_named: bool = False) -> None:
    if loose := folder.images[""]:
        raise DataError(
            f"{place}: {storage.file_name(loose[0])} is in no class folder. Move it into one or away, or for images "
            "without classes, pass labels=None."
        )
    if are_named:
        return
    if folder.holds_splits:
        raise DataError(
            f"{place}: its subfolders {', '.join(filter(None, folder.images))} look like parts of a dataset, and not "
            "like classes. Name one of them. If they are classes, list them in class_names=."
        )
    in_order(folder.images, place)
    for name, paths in folder.images.items():
        if name and not paths:
            raise DataError(
                f"{storage.join(place, name)}: this class has no images. Add some, or list the classes in class_names=."
            )


def _with_labels(paths: list[str], labels: Any, class_names: list[str] | None) -> ImageList:
    try:
        items = np.asarray(labels, object)
        values = np.asarray(items.tolist())
    except ValueError:
        raise OptionError("labels has rows of different lengths. Give each file as many numbers.") from None
    if values.shape[:1] != (len(paths),):
        what = f"{len(values):,} labels" if values.ndim else f"labels={labels!r}"
        raise OptionError(f"There are {what} for {len(paths):,} files. Give a list with one label for each file.")
    if values.ndim == 1 and all(isinstance(item, str) and item for item in items):
        return _with_names(paths, values.tolist(), class_names)
    if values.dtype.kind not in "biuf" or np.isnan(values).any():
        row = next((row for row, item in enumerate(items) if _is_missing(item)), None)
        if row is None:
            raise OptionError("labels has values of mixed or unknown kinds. Give numbers, or one name for each file.")
        raise DataError(f"{paths[row]}: its label is missing. Give it one, or leave the file out.")
    if class_names is not None:
        raise OptionError("class_names is for labels that are names, and these are numbers. Drop it.")
    if values.dtype.kind == "f":
        return ImageList(paths, values.astype(np.float32))
    narrow = values.astype(np.int32)
    return ImageList(paths, narrow if (narrow == values).all() else values)


def _with_names(paths: list[str], names: list[str], class_names: list[str] | None) -> ImageList:
    if class_names is None:
        class_names = in_order(names, filesystem.parent(filesystem.parent(paths[0])))
    indices = {name: index for index, name in enumerate(class_names)}
    for path, name in zip(paths, names, strict=True):
        if name not in indices:
            raise DataError(f"{path}: its class {name!r} is not in class_names. Add it, or leave the file out.")
    return ImageList(paths, np.array([indices[name] for name in names], np.int32), class_names)


def _is_missing(label: Any) -> bool:
    return any(part is None or part != part or part == "" for part in np.ravel(label).tolist())


def _with_masks(paths: list[str], masks: list[str]) -> ImageList:
    # The masks' folder may be inside that of the images.
    taken = set(masks)
    if not (paths := [path for path in paths if path not in taken]):
        raise OptionError("path and masks name the same files. Name the images with one, and the masks with the other.")
    stems, mask_stems = _stems(paths, False), _stems(masks, False)
    if len(set(stems)) < len(set(paths)) or len(set(mask_stems)) < len(taken):
        stems, mask_stems = _stems(paths, True), _stems(masks, True)
    if set(stems).isdisjoint(mask_stems):
        stems, mask_stems = _without_suffix(stems), _without_suffix(mask_stems)
    by_stem = _by_stem(mask_stems, masks)
    _by_stem(stems, paths)
    if lacking := [path for path, stem in zip(paths, stems, strict=True) if stem not in by_stem]:
        raise DataError(
            f"{lacking[0]}: it has no mask, and {len(lacking):,} of the {len(paths):,} images have none. A mask needs "
            f"its image's name, apart from the ending, and the first mask is {masks[0]}. Add or rename it."
        )
    return ImageList(paths, masks=[by_stem[stem] for stem in stems])


def _stems(paths: Sequence[str], with_subfolders: bool) -> list[str]:
    stems = [os.path.splitext(storage.file_name(path))[0].casefold() for path in paths]
    if not with_subfolders:
        return stems
    folders = [filesystem.parent(path).replace(os.sep, "/").split("/") for path in paths]
    shared = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, zip(*folders, strict=False))))
    return ["/".join([*folder[shared:], stem]) for folder, stem in zip(folders, stems, strict=True)]


def _without_suffix(stems: list[str]) -> list[str]:
    """Drop the words that all end with, such as "_mask". A number may be part of what tells an image."""
    while (word := re.search(r"[-_. ][a-z][a-z0-9]*$", stems[0])) and all(stem.endswith(word[0]) for stem in stems):
        stems = [stem.removesuffix(word[0]) for stem in stems]
    return stems


def _by_stem(stems: Sequence[str], paths: Sequence[str]) -> dict[str, str]:
    by_stem: dict[str, str] = {}
    for stem, path in zip(stems, paths, strict=True):
        if by_stem.setdefault(stem, path) != path:
            raise DataError(
                f"{path} and {by_stem[stem]} have the same name, apart from ending and letter case, so images and "
                "masks cannot be paired. Rename or remove one."
            )
    return by_stem
