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


def compare(old: Side, new: Side, seconds: float, say: Callable[[str], None] = lambda _: None) -> VerifyReport:
    """Each side is timed for `seconds`. Raises WorkerError if the old side cannot be run."""
    report = VerifyReport()
    try:
        _check(Runs(old, new, say), report, seconds)
    except TimedOut as error:
        report.doubt("time", f"It was stopped, because {error}. If it does not hang, raise --timeout or use less data.")
    except NewFailed as error:
        report.add("runs", "", f"The new side fails where the old one does not. {error}")
    return report


def _check(runs: Runs, report: VerifyReport, seconds: float) -> None:
    runs.say("Timing both sides, as they are written")
    as_written = Run(pinned=False, record=False, seconds=seconds)
    old = runs.of(runs.old, as_written)
    runs.cutting = structure.cutting(old)
    new = runs.of(runs.new, as_written)
    report.costs = {"Old": _cost(old, runs.cutting.batch), "New": _cost(new, runs.cutting.batch)}
    if old.closing.uses_tfload and b"tfload" not in runs.old.path.read_bytes():
        report.doubt("old side", "It imports a file that has been migrated. Name it in a copy of the old project.")
    if not structure.compare(old, new, report):
        return
    epochs = old.opening.epochs
    runs.is_endless = not old.closing.has_ended and (old.closing.forced > 0 if epochs is None else epochs == 0)
    if runs.is_endless and new.closing.has_ended:
        report.add("repetition", "", structure.ends_early(new))
        return
    runs.say("Reading all the data")
    first = _first_round(runs, report)
    if first is None or (runs.is_endless and not _repeats(runs, first, new, report)):
        return
    try:
        ContentCheck(runs, first, report, is_last=False).judge()
    except Undecided:
        batch, each = runs.cutting.batch, max(len(first.old[0].digests) // first.scale, 1)
        # Otherwise the dropped batch is at most a 64th of the data, and unlikely to hold all 7 copies of an example.
        scale = batch if each * batch <= _EXACT_EXAMPLES else min(batch, max(7, math.ceil(64 * batch / each)))
        runs.say(f"Reading it {scale} times over, to see past the dropped last batch")
        ContentCheck(runs, runs.round(scale), report, is_last=True).judge()


def _cost(timed: Recording, batch: int) -> Cost:
    closing = timed.closing
    speed = (closing.steps - 1) * (batch or 1) / closing.seconds if closing.steps > 4 and closing.seconds else None
    return Cost(timed.opening.version, timed.opening.engine, speed, closing.peak or None)


def _first_round(runs: Runs, report: VerifyReport) -> Round | None:
    """None if the steps differ."""
    scale = 2 if runs.is_endless else 1
    old = runs.of(runs.old, run := runs.scaled(scale), True)
    while runs.is_endless and old.closing.steps < LEAST_STEPS and scale < _MOST_EPOCHS:
        scale *= math.ceil(LEAST_STEPS / max(old.closing.steps, 0.5))
        old = runs.of(runs.old, run := runs.scaled(scale), True)
    steps = old.closing.steps
    if not old.closing.has_ended:
        # Nothing makes it end, so the other side is left endless too.
        runs.is_endless, run = False, Run(steps=steps)
    new = runs.of(runs.new, dataclasses.replace(run, steps=run.steps or 2 * steps + 8), True)
    if not steps and not new.closing.steps:
        report.doubt("steps", "Neither side gives a step. Check the files, and the batch size.")
        return None
    same = f"{steps:,} in {scale} epochs" if runs.is_endless else f"{steps:,}"
    same = same if old.closing.has_ended else f"Neither side ends within {steps:,} steps, and only those are compared."
    name, difference = structure.step_difference(old, new, runs.is_endless)
    if not report.add(name, same, difference):
        return None
    again = runs.of_both(run)
    return Round(run, scale, [old, again[0]], [new, again[1]])


def _repeats(runs: Runs, first: Round, timed: Recording, report: VerifyReport) -> bool:
    """Whether the new side, left as it is written, goes on past the epochs that were compared."""
    steps = first.old[0].closing.steps * 3 // 2 + 2
    if timed.closing.steps < steps:
        timed = runs.of(runs.new, Run(pinned=False, record=False, steps=steps))
    return report.add(
        "repetition", "Both go on for ever.", structure.ends_early(timed) if timed.closing.has_ended else None
    )
