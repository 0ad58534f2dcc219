"""The record files that the benchmark reads."""

import dataclasses
import gzip
from pathlib import Path

import numpy as np


@dataclasses.dataclass(frozen=True)
class Workload:
    fields: tuple[tuple[str, str, tuple[int, ...]], ...]
    records: int
    batch: int
    paths: tuple[str, ...] = ()
    compression: str = ""

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(list(self.fields))

    @property
    def record_bytes(self) -> int:
        return self.dtype.itemsize

    def __str__(self) -> str:
        return f"{self.record_bytes:,} B, batch {self.batch}"

    def written(self, folder: Path, files: int = 1, compression: str = "") -> "Workload":
        # Four random bits a byte, so gzip about halves it.
        rows = np.random.default_rng(0).integers(0, 16, (self.records, self.record_bytes), np.uint8)
        paths = tuple(str(folder / f"{self.record_bytes}-{files}{compression}-{part:04}") for part in range(files))
        for path, part in zip(paths, np.array_split(rows, files), strict=True):
            with gzip.open(path, "wb", 1) if compression else open(path, "wb") as file:
                file.write(part.data)
        return dataclasses.replace(self, paths=paths, compression=compression)


SMALL = Workload((("x", "<f4", (2,)), ("label", "<f4", (1,))), 5_000_000, 256)
LARGE = Workload((("label", "u1", (1,)), ("x", "u1", (3072,))), 200_000, 128)
