"""Which GPUs a shared library holds code for, read from its headers alone."""

import collections
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

# Magic, version, the size of this header, the size of the entries.
_FATBIN = struct.Struct("<IHHQ")
_MAGIC = 0xBA55ED50
# Kind, the size of this header, the size of the code, the target.
_ENTRY = struct.Struct("<H2xIQ12xI")
_PTX, _CUBIN = 1, 2
# Name, offset, size.
_SECTION = struct.Struct("<I20xQQ")

Targets = tuple[tuple[int, ...], tuple[int, ...]]


def targets(libraries: Iterable[Path]) -> Targets | None:
    """The capabilities with machine code, and those with PTX, as in 86 for 8.6. None if there is no GPU code."""
    modules: list[set[tuple[int, int]]] = []
    for library in libraries:
        try:
            with library.open("rb", buffering=0) as file:
                modules += _modules(file, *_section(file, b".nv_fatbin"))
        except (OSError, ValueError, OverflowError, IndexError, struct.error):
            continue
    # A bundled library, such as NCCL, may have targets that TensorFlow's own kernels lack.
    counts = collections.Counter(entry for module in modules for entry in module)
    common = sorted(entry for entry, count in counts.items() if 2 * count > len(modules))
    cubins, ptx = (tuple(target for kind, target in common if kind == wanted) for wanted in (_CUBIN, _PTX))
    return (cubins, ptx) if cubins or ptx else None


def _read(file: BinaryIO, offset: int, size: int) -> bytes:
    file.seek(offset)
    # No header is this large, whatever a damaged file says.
    return file.read(min(size, 2**23))


def _section(file: BinaryIO, name: bytes) -> tuple[int, int]:
    """The start and end of a section in a 64-bit little-endian ELF file, or (0, 0) if there is none."""
    header = _read(file, 0, 64)
    if not header.startswith(b"\x7fELF\x02\x01"):
        return 0, 0
    start, width, count, names_index = struct.unpack_from("<Q10xHHH", header, 40)
    table = _read(file, start, width * count)
    sections = [_SECTION.unpack_from(table, index * width) for index in range(count)]
    names = _read(file, *sections[names_index][1:])
    spans = (
        (offset, offset + size) for name_offset, offset, size in sections if names.startswith(name + b"\0", name_offset)
    )
    return next(spans, (0, 0))


def _modules(file: BinaryIO, position: int, end: int) -> Iterator[set[tuple[int, int]]]:
    """The kinds and targets in each compiled source file."""
    while position + _FATBIN.size <= end:
        magic, _, header, size = _FATBIN.unpack(_read(file, position, _FATBIN.size))
        if magic == 0:
            # The linker pads between them.
            position += 8
            continue
        if magic != _MAGIC or header < _FATBIN.size:
            return
        entry, position, entries = position + header, position + header + size, set()
        while entry < position:
            kind, header, size, target = _ENTRY.unpack(_read(file, entry, _ENTRY.size))
            if header < _ENTRY.size:
                return
            entries.add((kind, target))
            entry += header + size
        yield entries
        position += -position % 8
