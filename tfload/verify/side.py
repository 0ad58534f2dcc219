"""The old or the new program, and how to run it once."""

import dataclasses
import itertools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tfload.errors import WorkerError
from tfload.verify.probe_client import ProbeProcess
from tfload.verify.recording import Component, ExampleSplit, Header, Recording, Trailer


@dataclasses.dataclass(frozen=True)
class Run:
    """What the probe is to do in one run. These fields are part of its request."""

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
        self.path = path
        self._probe = probe
        self._request = {"path": os.path.abspath(path), "call": call, "arguments": list(arguments), "legacy": is_old}
        self._request |= {"folder": os.getcwd(), "timeout": timeout}
        # Whether the program needs graph mode shows only when it is tried. The likelier answer comes first.
        self._graph_modes = [is_old, not is_old]
        self._salts = itertools.count(1)

    def run(self, run: Run, split: ExampleSplit, keeps_values: bool = False) -> Recording:
        """Record one run. Raises WorkerError if the program raises."""
        failures = []
        for graph in self._graph_modes:
            request = {**self._request, **dataclasses.asdict(run), "graph": graph, "salt": next(self._salts)}
            recording = failure = None
            for message in self._probe.ask(request):
                if header := message.get("header"):
                    header["components"] = [Component(**component) for component in header["components"]]
                    recording = Recording(Header(**header), split, keeps_values)
                elif recording and "trailer" in message:
                    recording.trailer = Trailer(**message["trailer"])
                elif recording and message["arrays"]:
                    recording.add(message["arrays"])
                failure = message.get("error")
            if recording and not failure:
                self._graph_modes = [graph]
                return recording
            failures.append(self._describe(failure or {}))
            if recording:
                raise WorkerError(failures[-1])
        in_wrong_mode = any(words in failures[0] for words in ("TF1 graph", "eager", "no tensor of a graph"))
        raise WorkerError(failures[-1] if in_wrong_mode else failures[0])

    def _describe(self, failure: dict[str, Any]) -> str:
        path, line = failure["place"]
        place = f"{path}:{line}" if path and line else self.path
        text = " ".join(failure["text"].partition("Original stack trace")[0].split())
        if len(text) >= 600:
            text = f"{text[:200]} ... {text[-400:]}"
        return f"{place}: {failure['kind']}: {text.rstrip('.')}."
