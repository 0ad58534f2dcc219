"""`tfload tune`."""

import json
import os
import signal
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tfload.errors import Error

if TYPE_CHECKING:
    from tfload.diagnose.tuning.race import Run


def tune(
    command: Annotated[list[str], typer.Argument(help="Your training command, after --.", show_default=False)],
    time_limit: Annotated[float, typer.Option(min=1, metavar="SECONDS", help="For all runs together.")] = 600,
    seconds: Annotated[
        float, typer.Option("--seconds", min=0.05, metavar="SECONDS", help="How long each run's steps are timed.")
    ] = 3,
    path: Annotated[
        Path | None, typer.Option("--profile", help="Where to save the result.", show_default="tfload-profile.json")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Report as JSON.")] = False,
) -> None:
    """Find the fastest thread settings: tfload tune -- python train.py

    Your command is run SEVERAL TIMES, and stopped after a few seconds of training each time.
    Whatever it writes, such as checkpoints and logs, it writes each time.
    """
    # psutil would slow the start of every other command.
    from tfload.diagnose.tuning import profile, race, report
    from tfload.inspection.render import shown

    path = path or Path(os.environ.get(profile.VARIABLE) or profile.NAME)
    # So that the run in progress is ended too.
    for name in {"SIGTERM", "SIGHUP"} & set(dir(signal)):
        signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    result = saved = failure = None
    try:
        profile.check_writable(path)
        typer.echo(
            f"Your command will run several times, for up to {time_limit:.0f} s in all. It is stopped after a few "
            "seconds of training each time, and writes whatever it writes until then.",
            err=True,
        )
        result = race.Race(_runner(command, seconds, time_limit), time_limit).finish()
        if result.is_decided:
            profile.save(path, report.entry(result))
            saved = path
    except Error as error:
        failure = str(error)
    if as_json:
        typer.echo(json.dumps({**(report.facts(result, saved) if result else {}), "error": failure}, indent=2))
    elif result:
        typer.echo("\n".join(map(shown, "\n".join(report.lines(result, saved)).split("\n"))))
    if failure:
        typer.echo("\n".join(map(shown, f"error: {failure}".split("\n"))), err=True)
    raise typer.Exit(2 if failure or not result else int(report.is_overridden(result) or not result.is_decided))


def _runner(command: list[str], seconds: float, time_limit: float) -> "Run":
    from tfload.diagnose.tuning import trial
    from tfload.diagnose.tuning.settings import Settings

    start, done = time.monotonic(), list[trial.Trial]()

    def run(candidate: Settings | None, limit: float) -> trial.Trial:
        typer.echo(
            f"[{time.monotonic() - start:4.0f} of {time_limit:.0f} s] {candidate or 'default'}: ", nl=False, err=True
        )
        try:
            done.append(trial.run(command, candidate, seconds, limit, any_step=bool(done) and not done[0].trains))
        except trial.TrialError:
            typer.echo("not timed", err=True)
            raise
        typer.echo(f"{done[-1].steps_per_second:,.4g} steps/s", err=True)
        return done[-1]

    return run
