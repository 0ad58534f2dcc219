"""`tfload verify`."""

import contextlib
import dataclasses
import sys
from pathlib import Path
from typing import Annotated

import typer

from tfload.cli import output
from tfload.errors import Error

_FILE = {"exists": True, "dir_okay": False, "show_default": False}
_TIMING_SECONDS = 2.0
_REMEDIES = {
    "SyntaxError": "If it is Python 2, give a Python 2.7 with TensorFlow 1 as --old-python.",
    "contrib": "Give a Python with TensorFlow 1 as --old-python.",
    "NameError": "The file is imported, so --call sees only what that defines before a session runs.",
}


def verify(
    old: Annotated[Path, typer.Argument(help="The file as it was, such as NAME.py.orig.", **_FILE)],
    new: Annotated[Path, typer.Argument(help="The file as it is now.", **_FILE)],
    call: Annotated[str, typer.Option(help="An expression that gives the input, such as 'inputs(\"a.dat\", 32)'.")],
    arguments: Annotated[list[str] | None, typer.Argument(help="After --, the programs' own arguments.")] = None,
    new_call: Annotated[str | None, typer.Option(help="The expression for NEW, if it is another.")] = None,
    old_python: Annotated[
        str | None, typer.Option(help="Run OLD with this Python, which may have TensorFlow 1.")
    ] = None,
    timeout: Annotated[float, typer.Option(min=1, help="The most seconds that one run over the data may take.")] = 600,
    as_json: Annotated[bool, typer.Option("--json", help="Report as JSON.")] = False,
) -> None:
    """Run an input function before and after its migration, and say whether it gives the same data.

    Both files are imported, and so run, in the working folder.
    """
    # NumPy would slow every other command down.
    from tfload.cli.reports import verify as view
    from tfload.verify.comparison import compare
    from tfload.verify.probe_client import ProbeProcess
    from tfload.verify.report import CheckResult
    from tfload.verify.side import Side

    if old.samefile(new) and not new_call:
        raise typer.BadParameter(
            "OLD and NEW are one file. Name the original, such as NAME.py.orig, or give --new-call."
        )
    try:
        with (
            contextlib.closing(ProbeProcess(old_python or sys.executable)) as old_probe,
            contextlib.closing(ProbeProcess()) as new_probe,
        ):
            report = compare(
                Side(old_probe, old, call, arguments or [], True, timeout),
                Side(new_probe, new, new_call or call, arguments or [], False, timeout),
                _TIMING_SECONDS,
                lambda step: typer.echo(f"{step} ...", err=True),
            )
    except Error as error:
        remedy = next((text for sign, text in _REMEDIES.items() if sign in str(error)), "")
        output.print_errors([f"nothing was compared. {error} {remedy}".strip()])
        raise typer.Exit(2) from None
    if as_json:
        output.print_json({"verdict": report.verdict, **dataclasses.asdict(report)})
    else:
        output.print_report(view.blocks(report))
    raise typer.Exit(report.verdict is not CheckResult.SAME)
