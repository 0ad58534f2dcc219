"""A sequence's `on_epoch_begin` and `on_epoch_end`, when several passes and several Datasets share it."""

import contextlib
import dataclasses
import weakref
from typing import Any

from tfload.errors import DataError, warn
from tfload.runtime.keras.keras_epochs import KerasLoop
from tfload.sources.python.elements.blocks import raised
from tfload.sources.python.read.reading import Job
from tfload.sources.python.state import keras_flows
from tfload.sources.python.state.seeding import Randomness, RngScope

# A pass that has stood still while this many others ended has been left.
_MOST_OVERTAKEN = 3


def has_hooks(sequence: Any) -> bool:
    """Other than Keras's, which do nothing."""
    hooks = [getattr(sequence, name, None) for name in ("on_epoch_begin", "on_epoch_end")]
    return any(hook is not None and not _is_keras_default(hook) for hook in hooks)


def _is_keras_default(hook: Any) -> bool:
    package = str(getattr(hook, "__module__", "")).partition(".")[0]
    owner = getattr(hook, "__qualname__", "").rpartition(".")[0]
    return package in ("keras", "tf_keras", "tensorflow") and owner in ("PyDataset", "Sequence")


@dataclasses.dataclass(eq=False)
class OpenPass:
    """An unfinished pass, which `on_epoch_end` would reshuffle under its feet."""

    ends: int
    loop: KerasLoop | None
    steps: int = 0
    overtaken: int = 0

    def holds(self) -> bool:
        if self.loop is not None:
            return self.loop.is_running()
        # One step is a peek.
        return self.steps > 1 and self.overtaken <= _MOST_OVERTAKEN


@dataclasses.dataclass
class _SequenceState:
    open_passes: "weakref.WeakSet[OpenPass]" = dataclasses.field(default_factory=weakref.WeakSet)
    ends: int = 0


_by_source: dict[int, _SequenceState] = {}


class Hooks:
    def __init__(self, job: Job, has_seed: bool) -> None:
        # Without a seed, the sequence's own generators go on as in a plain loop.
        self._generators = job.generators if has_seed else ()
        self._job, self._has_begun = job, False
        sequence, self._shared = job.source.value, _SequenceState()
        self._exist = has_hooks(sequence)
        if self._exist:
            with contextlib.suppress(TypeError):
                if id(sequence) not in _by_source:
                    weakref.finalize(sequence, _by_source.pop, id(sequence))
                self._shared = _by_source.setdefault(id(sequence), self._shared)

    @property
    def ends(self) -> int:
        return self._shared.ends

    def begin(self, epoch: object, caller: OpenPass | None = None) -> None:
        if not self._has_begun and not any(claim.holds() for claim in self._shared.open_passes if claim is not caller):
            self._call("on_epoch_begin", epoch)
        self._has_begun = True

    def end(self, epoch: object, caller: OpenPass | None = None) -> None:
        """Left out while another pass is in the middle, which will come to an end of its own."""
        other_passes = [claim for claim in self._shared.open_passes if claim is not caller]
        for claim in other_passes:
            claim.overtaken += 1
        self._has_begun = False
        if not any(claim.holds() for claim in other_passes):
            self._call("on_epoch_end", epoch)
            self._shared.ends += self._exist
            if caller is not None:
                caller.ends = self._shared.ends

    def claim(self, loop: KerasLoop | None) -> OpenPass:
        self._shared.open_passes.add(claim := OpenPass(self._shared.ends, loop))
        return claim

    def step(self, claim: OpenPass) -> None:
        claim.steps, claim.overtaken = claim.steps + 1, 0
        if claim.ends != self._shared.ends:
            claim.ends = self._shared.ends
            warn(
                f"{self._job.source.name}: an iterator goes on with a pass after others have run `on_epoch_end`. If "
                "that reshuffles, this pass repeats some examples and leaves out others. Give it a sequence of its own."
            )

    def release(self, claim: OpenPass) -> None:
        self._shared.open_passes.discard(claim)

    def _call(self, name: str, epoch: object) -> None:
        job = self._job
        if not self._exist or (hook := getattr(job.source.value, name, None)) is None:
            return
        try:
            with job.lock(), RngScope(Randomness(job.keys.of(epoch, name), self._generators), 0):
                if keras_flows.is_flow(job.source.value):
                    keras_flows.seed_reshuffle(job.source.value)
                hook()
        except Exception as error:
            raise DataError(raised(f"{job.source.name}.{name}", error)) from error
