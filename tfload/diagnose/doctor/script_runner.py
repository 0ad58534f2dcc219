"""Run NVIDIA's tools and the programs in `scripts/`, and read what the latter report."""

import contextlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tfload.runtime.process import child_process

_MESSAGE_PREFIX = "tfload:"


def script(name: str) -> str:
    return str(Path(__file__).parent / "scripts" / f"{name}.py")


def messages(stdout: str) -> list[dict[str, Any]]:
    """The JSON messages of one of our scripts, without whatever start-up hooks and libraries print."""
    parsed = []
    for line in stdout.splitlines():
        if line.startswith(_MESSAGE_PREFIX):
            with contextlib.suppress(ValueError):
                parsed.append(json.loads(line.removeprefix(_MESSAGE_PREFIX)))
    return parsed


def run(
    command: list[str], seconds: float, on_output: Callable[[str], None] | None = None, **variables: str
) -> child_process.Completed:
    """`child_process.run`, without the current folder on PYTHONPATH: a user's random.py would replace Python's."""
    folders = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    folders = [folder for folder in folders if os.path.realpath(folder) != os.path.realpath(os.curdir)]
    variables |= {"PYTHONPATH": os.pathsep.join(folders), "PYTHONDONTWRITEBYTECODE": "1"}
    return child_process.run(command, seconds, os.environ | variables, on_output)
