"""The `tfload` command. Exit status: 0 fine, 1 findings that need a person, 2 it could not do its job."""

import atexit
import gc
import importlib
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import typer

    app: typer.Typer

# Each is a function in the module of its name.
_COMMANDS = ("migrate", "verify", "inspect", "doctor", "tune", "serve")


def _about() -> None:
    """Run TensorFlow 1 input code on fast, memory-bounded tf.data pipelines."""


def _app(commands: Iterable[str]) -> "typer.Typer":
    import typer

    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_about)
    for name in commands:
        # Options after the first word of the command to tune are that command's own.
        settings = {"allow_interspersed_args": name != "tune"}
        app.command(context_settings=settings)(getattr(importlib.import_module(f"tfload.cli.{name}"), name))
    return app


def __getattr__(name: str) -> "typer.Typer":
    """`app` has all the commands. It is built on use, so that running one command does not import the others."""
    if name != "app":
        raise AttributeError(f"module 'tfload.cli' has no attribute {name!r}")
    return _app(_COMMANDS)


def main() -> None:
    requested = [name for name in sys.argv[1:2] if name in _COMMANDS]
    if requested == ["migrate"]:
        # The trees live to the end, and searching them for cycles, at exit too, would take a third of the time.
        gc.disable()
        atexit.register(gc.freeze)
        importlib.import_module("tfload.cli.migrate_shortcut").try_to_run(sys.argv[2:])
    _app(requested or _COMMANDS)(prog_name="tfload")
