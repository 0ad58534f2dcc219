"""One of the two programs, and its runs."""

import dataclasses
import itertools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tfload.errors import WorkerError
from tfload.verify.probe_client import ProbeProcess
from tfload.verify.recording import Component, ExampleSplit, Header, Recording, Trailer

# Of a source that cannot be made to end, such as a generator.
UNBOUNDED_STEPS = 500


class Failed(WorkerError):
    """The user's program raised an error."""


@dataclasses.dataclass(frozen=True)
class Run:
    # What an endless repeat becomes, and what a counted one is multiplied by.
    epochs: int | None = None
    times: int = 1
    # Random ops give one fixed value.
    pinned: bool = True
    record: bool = True
    # How many of a join's branches run.
    branches: int | None = None
    steps: int | None = None
    seconds: float = 1e9


class Side:
    def __init__(
        self, probe: ProbeProcess, path: Path, call: str, arguments: Sequence[str], is_old: bool, timeout: float
    ) -> None:
        self.path, self._probe = path, probe
        self._fixed = {"path": os.path.abspath(path), "call": call, "arguments": list(arguments), "legacy": is_old}
        self._fixed |= {"folder": os.getcwd(), "timeout": timeout, "unbounded_steps": UNBOUNDED_STEPS}
        # Whether it needs graph mode shows only when it is tried.
        self._modes = [is_old, not is_old]
        self._salts = itertools.count(1)

    def run(self, run: Run, cutting: ExampleSplit, keeps_values: bool = False) -> Recording:
        failures = []
        for graph in self._modes:
            request = {**self._fixed, **dataclasses.asdict(run), "graph": graph, "salt": next(self._salts)}
            recording, failure = None, None
            for message in self._probe.ask(request):
                if facts := message.get("opening"):
                    components = [Component(**one) for one in facts["components"]]
                    recording = Recording(Header(**{**facts, "components": components}), cutting, keeps_values)
                elif recording and "closing" in message:
                    recording.closing = Trailer(**message["closing"])
                elif recording and message["arrays"]:
                    recording.add(message["arrays"])
                failure = message.get("error")
            if recording and not failure:
                self._modes = [graph]
                return recording
            failures.append(self._described(failure or {}))
            if recording:
                raise Failed(failures[-1])
        in_wrong_mode = any(word in failures[0] for word in ("TF1 graph", "eager", "no tensor of a graph"))
        raise Failed(failures[-1] if in_wrong_mode else failures[0])

    def _described(self, failure: dict[str, Any]) -> str:
        path, line = failure["place"]
        text = " ".join(failure["text"].partition("Original stack trace")[0].split())
        text = text if len(text) < 600 else f"{text[:200]} ... {text[-400:]}"
        return f"{f'{path}:{line}' if path and line else self.path}: {failure['kind']}: {text.rstrip('.')}."
