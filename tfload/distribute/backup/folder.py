"""The files of a backup. A backup exists once its position has been written, which is last, and in one step."""

import contextlib
import dataclasses
import glob
import json
import os
from collections.abc import Callable

from tfload import atomic
from tfload.errors import DataError, cause

FORMAT_VERSION = 1
# A worker may be killed one backup ahead of another.
_KEPT = 2


@dataclasses.dataclass(frozen=True)
class Position:
    # The epoch that is to go on, and its steps that are done.
    epoch: int
    epoch_step: int
    # The batches that have been taken from the data, and its seed and TensorFlow's.
    step: int
    seed: int
    global_seed: int
    # What the steps mean: the batch size, the data's length, and `steps_per_epoch`.
    counting: tuple[int | None, ...]
    # Those of Keras's random layers.
    random_states: tuple[tuple[int, ...], ...] = ()
    # Those of a Python source's first elements.
    first_checksums: tuple[int, ...] = ()

    @property
    def order(self) -> tuple[int, int]:
        return self.epoch, self.epoch_step


class BackupFolder:
    def __init__(self, path: str) -> None:
        self._path = path

    def weights_path(self, position: Position) -> str:
        return f"{self._stem(position)}.weights.h5"

    def positions(self) -> list[Position]:
        """From the earliest."""
        return sorted(map(_read, self._files(".json")), key=lambda position: position.order)

    def save(self, position: Position, save_weights: Callable[[str], object]) -> None:
        os.makedirs(self._path, exist_ok=True)
        atomic.remove_leftovers(self._path)
        # Those of a worker that was ahead of the one from which all have resumed.
        kept = [earlier for earlier in self.positions() if earlier.order < position.order][1 - _KEPT :]
        wanted = tuple(f"{self._stem(earlier)}." for earlier in kept)
        for path in (*self._files(".json"), *self._files(".weights.h5")):
            if not path.startswith(wanted):
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(path)
        save_weights(self.weights_path(position))
        with open(self.weights_path(position), "r+b") as weights:
            os.fsync(weights.fileno())
        with atomic.replacing(f"{self._stem(position)}.json") as file:
            facts = {"format": "tfload backup", "version": FORMAT_VERSION, **dataclasses.asdict(position)}
            file.write(json.dumps(facts).encode())

    def _stem(self, position: Position) -> str:
        return os.path.join(self._path, f"tfload-{position.epoch}-{position.epoch_step}")

    def _files(self, ending: str) -> list[str]:
        return glob.glob(os.path.join(glob.escape(self._path), f"tfload-[0-9]*-[0-9]*{ending}"))


def _read(path: str) -> Position:
    try:
        with open(path, "rb") as file:
            facts = json.load(file)
        if facts["version"] != FORMAT_VERSION:
            raise DataError(
                f"{path}: this backup has version {facts['version']}. Upgrade tfload, or remove its folder."
            )
        numbers = (int(facts[name]) for name in ("epoch", "epoch_step", "step", "seed", "global_seed"))
        states = tuple(tuple(map(int, state)) for state in facts["random_states"])
        checksums = tuple(map(int, facts.get("first_checksums", ())))
        return Position(*numbers, tuple(facts["counting"]), states, checksums)  # type: ignore[arg-type, call-arg]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise DataError(
            f"{path}: the backup cannot be read ({cause(error)}). Remove it, to go on from an earlier one."
        ) from None
