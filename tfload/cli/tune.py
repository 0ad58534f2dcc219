"""`tfload tune`."""

import contextlib
import os
import time
from pathlib import Path
from typing import Annotated

import typer

from tfload.cli import output
from tfload.errors import Error


def tune(
    command: Annotated[list[str], typer.Argument(help="Your training command, after --.", show_default=False)],
    time_limit: Annotated[float, typer.Option(min=1, metavar="SECONDS", help="For all runs together.")] = 600,
    seconds: Annotated[
        float, typer.Option("--seconds", min=0.05, metavar="SECONDS", help="How long a run that is alone is timed.")
    ] = 3,
    one_at_a_time: Annotated[
        bool, typer.Option("--one-at-a-time", help="Never keep a second copy of the command, paused. It is noisier.")
    ] = False,
    path: Annotated[
        Path | None, typer.Option("--profile", help="Where to save the result.", show_default="tfload-profile.json")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Report as JSON.")] = False,
) -> None:
    """Find the fastest thread settings: tfload tune -- python train.py

    Your command is run SEVERAL TIMES, and killed after some seconds of training each time.
    Whatever it writes, such as checkpoints and logs, it writes each time.
    """
    # psutil would slow the start of every other command.
    from tfload.cli.reports import tune as view
    from tfload.diagnose.tuning import profile, search, trial_pool
    from tfload.runtime.process import child_process

    def progress(text: str) -> None:
        typer.echo(f"[{time.monotonic() - start:4.0f} of {time_limit:.0f} s] {text}", err=True)

    start = time.monotonic()
    path = path or Path(os.environ.get(profile.VARIABLE) or profile.NAME)
    result = saved = failure = None
    try:
        profile.check_writable(path)
        notice = (
            f"Your command will run several times, for up to {time_limit:.0f} s in all. It is killed after some "
            "seconds of training each time, and writes whatever it writes until then."
        )
        if not one_at_a_time:
            notice += " Two copies may be alive at once, taking turns."
        typer.echo(notice, err=True)
        pool = trial_pool.TrialPool(command, seconds, not one_at_a_time, progress)
        with child_process.exit_on_termination(), contextlib.closing(pool):
            result = search.Search(pool, time_limit, progress).finish()
        if result.is_decided:
            profile.save(path, result.profile_entry())
            saved = path
    except Error as error:
        failure = str(error)
    if as_json:
        facts = view.facts(result, saved) if result else {}
        output.print_json({**facts, "error": failure})
    elif result:
        output.print_report(view.blocks(result, saved))
    if failure or not result:
        output.print_report(f"error: {failure}".split("\n"), err=True)
        raise typer.Exit(2)
    raise typer.Exit(int(result.is_overridden or not result.is_decided))
