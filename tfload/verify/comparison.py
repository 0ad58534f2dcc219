"""The checks, in order. Each needs the ones before it to have passed."""

import dataclasses
import math
from collections.abc import Callable

from tfload.verify import structure
from tfload.verify.content_check import LEAST_STEPS, ContentCheck, Undecided
from tfload.verify.probe_client import TimedOut
from tfload.verify.recording import Recording
from tfload.verify.report import Cost, VerifyReport
from tfload.verify.runs import NewFailed, Round, Runs
from tfload.verify.side import Run, Side

# Up to this many examples are read so that no remainder is dropped at all.
_EXACT_EXAMPLES = 100_000
_MOST_EPOCHS = 2**14


def compare(old: Side, new: Side, seconds: float, progress: Callable[[str], None]) -> VerifyReport:
    """Run all checks, timing each side for `seconds`. Raises WorkerError if the old side cannot be run."""
    report = VerifyReport()
    try:
        _check(Runs(old, new, progress), report, seconds)
    except TimedOut as error:
        report.doubt("time", f"It was stopped, because {error}. If it does not hang, raise --timeout or use less data.")
    except NewFailed as error:
        report.add("runs", "", f"The new side fails where the old one does not. {error}")
    return report


def _check(runs: Runs, report: VerifyReport, seconds: float) -> None:
    runs.progress("Timing both sides, as they are written")
    as_written = Run(pinned=False, record=False, seconds=seconds)
    old = runs.of(runs.old, as_written)
    runs.split = structure.example_split(old)
    new = runs.of(runs.new, as_written)
    batch = runs.split.batch
    report.costs = {"Old": _cost(old, batch), "New": _cost(new, batch)}
    if old.trailer.uses_tfload and b"tfload" not in runs.old.path.read_bytes():
        report.doubt("old side", "It imports a file that has been migrated. Name it in a copy of the old project.")
    if not structure.compare(old, new, report):
        return

    runs.is_endless = _is_endless(old)
    if runs.is_endless and new.trailer.has_ended:
        report.add("repetition", "", structure.ends_early(new))
        return
    runs.progress("Reading all the data")
    first = _first_round(runs, report)
    if first is None or (runs.is_endless and not _repeats(runs, first, new, report)):
        return
    try:
        ContentCheck(runs, first, report, is_last=False).judge()
    except Undecided:
        epoch_size = max(len(first.old[0].digests) // first.scale, 1)
        scale = batch
        if epoch_size * batch > _EXACT_EXAMPLES:
            # The dropped batch is then at most a 64th of the data, and unlikely to hold all 7 copies of an example.
            scale = min(batch, max(7, math.ceil(64 * batch / epoch_size)))
        runs.progress(f"Reading it {scale} times over, to see past the dropped last batch")
        ContentCheck(runs, runs.round(scale), report, is_last=True).judge()


def _is_endless(old: Recording) -> bool:
    if old.trailer.has_ended:
        return False
    if old.header.epochs is None:
        return old.trailer.forced > 0
    return old.header.epochs == 0


def _cost(timed: Recording, batch: int) -> Cost:
    trailer = timed.trailer
    speed = None
    if trailer.steps > 4 and trailer.seconds:
        speed = (trailer.steps - 1) * (batch or 1) / trailer.seconds
    return Cost(timed.header.version, timed.header.engine, speed, trailer.peak or None)


def _first_round(runs: Runs, report: VerifyReport) -> Round | None:
    """Read all the data on both sides, twice. Returns None if their steps differ."""
    scale = 2 if runs.is_endless else 1
    while True:
        run = runs.scaled(scale)
        old = runs.of(runs.old, run, keeps_values=True)
        steps = old.trailer.steps
        if not runs.is_endless or steps >= LEAST_STEPS or scale >= _MOST_EPOCHS:
            break
        scale *= math.ceil(LEAST_STEPS / max(steps, 0.5))
    detail = f"{steps:,}"
    if not old.trailer.has_ended:
        # Nothing makes it end, so the other side is left endless too.
        runs.is_endless = False
        run = Run(steps=steps)
        detail = f"Neither side ends within {steps:,} steps, and only those are compared."
    elif runs.is_endless:
        detail += f" in {scale} epochs"

    new = runs.of(runs.new, dataclasses.replace(run, steps=run.steps or 2 * steps + 8), keeps_values=True)
    if not steps and not new.trailer.steps:
        report.doubt("steps", "Neither side gives a step. Check the files, and the batch size.")
        return None
    check, difference = structure.step_difference(old, new, runs.is_endless)
    if not report.add(check, detail, difference):
        return None
    old_again, new_again = runs.of_both(run)
    return Round(run, scale, [old, old_again], [new, new_again])


def _repeats(runs: Runs, first: Round, timed: Recording, report: VerifyReport) -> bool:
    """Whether the new side, left as it is written, goes on past the epochs that were compared."""
    steps = first.old[0].trailer.steps * 3 // 2 + 2
    if timed.trailer.steps < steps:
        timed = runs.of(runs.new, Run(pinned=False, record=False, steps=steps))
    difference = structure.ends_early(timed) if timed.trailer.has_ended else None
    return report.add("repetition", "Both go on for ever.", difference)
