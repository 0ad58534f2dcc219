"""The layout sidecar, a JSON file beside the data. docs/formats.md defines it."""

import hashlib
import json
import os
from typing import BinaryIO

from tfload.errors import DataError, LayoutError, cause
from tfload.sources.filesystem import storage
from tfload.sources.fixed_length.layout import Layout, packed

SUFFIX = ".layout.json"
_FORMAT = "tfload-layout"
_VERSION = 1
_MOST_BYTES = 2**22
_SAMPLES, _SAMPLE_BYTES = 64, 2**14


class RefusedError(LayoutError):
    """A store will not say whether there is a sidecar, as for a URL that is signed for the data file alone."""


def fingerprint(file: BinaryIO) -> str:
    """A hash of evenly spaced samples, which cover all of a file of up to 1 MiB. Copying a file keeps it."""
    last = max(0, file.seek(0, os.SEEK_END) - _SAMPLE_BYTES)
    digest = hashlib.sha256()
    count = min(_SAMPLES, -(-last // _SAMPLE_BYTES) + 1)
    sample, end = b"", 0
    for number in range(count):
        start = last * number // max(count - 1, 1)
        # Samples can overlap, and going back would cost a server that sends no ranges the whole file.
        sample = sample[len(sample) - max(0, end - start) :]
        file.seek(start + len(sample))
        sample += file.read(_SAMPLE_BYTES - len(sample))
        end = start + len(sample)
        digest.update(sample)
    return digest.hexdigest()


def render(layout: Layout, records: int, data: BinaryIO) -> bytes:
    fields = [{"name": field.name, "dtype": field.dtype.str, "shape": field.shape} for field in layout.fields]
    document = {
        "format": _FORMAT,
        "version": _VERSION,
        "fields": fields,
        "records": records,
        "fingerprint": fingerprint(data),
    }
    return json.dumps(document, indent=2).encode() + b"\n"


def _text(name: str) -> bytes | None:
    with storage.reading(name):
        try:
            if storage.find(name) != storage.Entry(name, is_folder=False):
                return None
        except PermissionError as error:
            raise RefusedError(
                f"{name}: the file does not describe itself, and this sidecar cannot be read, if it is there "
                f"({cause(error)}). Pass layout=."
            ) from None
        with storage.open_file(name) as file:
            return file.read(_MOST_BYTES)


def read(path: str, known: storage.Status | None = None) -> Layout | None:
    """The layout stored beside `path`, if there is one, checked against the file."""
    name = storage.urls.with_suffix(path, SUFFIX)
    if (text := _text(name)) is None:
        return None
    remedy = "Write both again with tfload.write_fixed_records, or pass layout= to ignore the sidecar."
    try:
        document = json.loads(text)
        if document["format"] != _FORMAT:
            raise ValueError(f"its format is {document['format']!r}")
        if document["version"] != _VERSION:
            raise DataError(
                f"{name}: the sidecar has version {document['version']!r}, and this tfload reads {_VERSION}. "
                "Upgrade tfload, or pass layout=."
            )
        layout = packed((field["name"], field["dtype"], field["shape"]) for field in document["fields"])
        records, stored = int(document["records"]), document["fingerprint"]
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError, LayoutError) as error:
        raise LayoutError(f"{name}: not a valid layout sidecar ({type(error).__name__}: {error}). {remedy}") from error
    size, expected = (known or storage.status(path)).size, records * layout.record_bytes
    if size != expected:
        raise LayoutError(
            f"{path}: the file has {size:,} bytes, but its sidecar {storage.file_name(name)} describes "
            f"{records:,} records of {layout.record_bytes:,} bytes ({expected:,} bytes). {remedy}"
        )
    with storage.reading(path), storage.open_file(path, known) as data:
        if fingerprint(data) != stored:
            raise LayoutError(
                f"{path}: the file still has {size:,} bytes, but its content has changed since its sidecar "
                f"{storage.file_name(name)} was written, so the layout {layout} may no longer hold. {remedy}"
            )
    return layout
