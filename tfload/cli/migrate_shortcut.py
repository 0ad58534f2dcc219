"""Start the usual `tfload migrate` without typer's checks of its arguments, which import pydantic.

That import is a third of start-up. Any other command line, and any mistake in one, is left to typer.
"""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import typer

from tfload.cli.migrate import migrate

_SWITCHES = {"--native": "native", "--diff": "diff", "--check": "check", "--json": "as_json", "--advice": "advice"}
_OUTPUT = ("--output", "-o")


def parse(words: Sequence[str]) -> dict[str, Any] | None:
    """The arguments for `migrate`, if the words are only paths, switches and an output."""
    arguments: dict[str, Any] = {}
    remaining = iter(words)
    for word in remaining:
        if word in _SWITCHES:
            arguments[_SWITCHES[word]] = True
        elif word in _OUTPUT and _is_plain_path(output := next(remaining, "")):
            arguments["output"] = Path(output)
        elif _is_plain_path(word):
            arguments.setdefault("paths", []).append(Path(word))
        else:
            return None
    return arguments


def _is_plain_path(word: str) -> bool:
    # On Windows typer expands wildcards and variables, as a shell would.
    if not word or word.startswith("-") or os.name == "nt":
        return False
    return os.access(word, os.R_OK) or not os.path.exists(word)


def try_to_run(words: Sequence[str]) -> None:
    """Run the command and exit, or else return with nothing done."""
    arguments = parse(words)
    if arguments is None:
        return
    # typer still deals with Ctrl-C, a closed pipe and the exit status.
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command(add_help_option=False)(lambda: migrate(**arguments))
    with contextlib.suppress(typer.BadParameter):
        raise SystemExit(app([], "tfload", standalone_mode=False))
