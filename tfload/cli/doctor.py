"""`tfload doctor`."""

import dataclasses
import sys
from typing import Annotated

import typer

from tfload.cli import output


def doctor(
    python: Annotated[
        str | None, typer.Option(metavar="PATH", help="Examine another environment: its interpreter or its folder.")
    ] = None,
    gpu: Annotated[
        str | None, typer.Option(metavar="CAPABILITY", help="Ask about a GPU of this compute capability, as in 8.6.")
    ] = None,
    tensorflow: Annotated[
        str | None, typer.Option(metavar="VERSION", help="Ask about this release, installed or not, as in 2.1.0.")
    ] = None,
    log: Annotated[str | None, typer.Option(metavar="FILE", help="Explain a log; - reads standard input.")] = None,
    run: Annotated[bool, typer.Option("--run", help="Also import TensorFlow, run ops and train on one batch.")] = False,
    time_limit: Annotated[float, typer.Option(metavar="SECONDS", help="How long --run may take.")] = 120,
    as_json: Annotated[bool, typer.Option("--json", help="Report as JSON.")] = False,
) -> None:
    """Check a TensorFlow installation against its GPU, its packages and the machine, even if it cannot be imported."""
    # These would slow the start of every other command.
    from tfload.cli.reports import doctor as view
    from tfload.diagnose.doctor import checks

    def progress(stage: str) -> None:
        output.print_report([f"Trial run: {stage}"], err=True)

    if log == "-" and sys.stdin.isatty():
        typer.echo("Paste the log, then press Ctrl-D (on Windows, Ctrl-Z and Enter).", err=True)
    report = checks.examine(checks.DoctorOptions(python, gpu, tensorflow, log, run, time_limit, progress))
    if as_json:
        output.print_json(dataclasses.asdict(report))
    else:
        output.print_report(view.blocks(report))
    output.print_errors(report.errors)
    raise typer.Exit(report.status)
