"""A race's result, as words and as JSON."""

import dataclasses
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfload.diagnose.tuning import profile, settings
from tfload.diagnose.tuning.search import Candidate, SearchResult

_NOISY = 0.2
_NAMES = {settings.INTRA: "intra-op threads", settings.INTER: "inter-op threads"}


def entry(result: SearchResult) -> profile.ProfileEntry:
    first, winner = result.first, result.winner
    chosen, gain = (winner.settings, round(winner.speed or 1, 3)) if winner else (result.default.settings, 1.0)
    return profile.ProfileEntry(first.program, profile.hardware(first.cpus), chosen, first.tensorflow, gain)


def is_overridden(result: SearchResult) -> bool:
    """Whether the program's own settings stand in the way of the winner's."""
    wanted = result.winner.settings.variables() if result.winner else {}
    return any(wanted.get(each.variable, each.value) != each.value for each in result.first.overrides)


def facts(result: SearchResult, saved: Path | None) -> dict[str, Any]:
    def row_facts(row: Candidate) -> dict[str, Any]:
        return {
            **dataclasses.asdict(row.settings),
            "steps_per_second": row.rate or None,
            "noise": row.noise,
            "margin": row.margin,
            "turns": row.rates,
            "times_default": row.speed,
            "failure": row.failure,
        }

    return {
        "timed": result.first.place,
        "default": row_facts(result.default),
        "candidates": list(map(row_facts, result.candidates)),
        "winner": result.winner and row_facts(result.winner),
        "overrides": list(map(dataclasses.asdict, result.first.overrides)),
        "cut_short": result.is_cut_short,
        "profile": saved and str(saved),
    }


def lines(result: SearchResult, saved: Path | None) -> Iterator[str]:
    kind = "training steps" if result.first.trains else "calls, which compute no gradients,"
    yield f"Timed the {kind} at {result.first.place}, after warm-up."
    yield ""
    rows = [result.default, *sorted(result.candidates, key=lambda row: -(row.speed or 0))]
    names = [f"{row.settings}{' (default)' * (row is result.default)}" for row in rows]
    width = max(map(len, names))
    yield f"{'Settings':{width}}  {'Steps/s':>9}  {'Noise':>5}  Turns  Times default"
    for name, row in zip(names, rows, strict=True):
        if row.speed is None:
            yield f"{name:{width}}  {row.failure or 'The time ran out'}."
            continue
        noise = "" if row.noise is None else f"{row.noise:.0%}"
        margin = f" ({row.speed / row.margin:.2f} to {row.speed * row.margin:.2f})" if row.margin else ""
        rate = f"{row.rate:,.{1 if row.rate >= 10 else 3}f}"
        yield f"{name:{width}}  {rate:>9}  {noise:>5}  {len(row.rates):5}  {row.speed:.2f}{margin}"
    yield ""
    yield from _conclusion(result, saved)


def _conclusion(result: SearchResult, saved: Path | None) -> Iterator[str]:
    first, winner = result.first, result.winner
    if winner:
        yield f"Fastest: {winner.settings}, at {winner.speed:.2f} times the default."
    elif result.is_decided:
        yield "The default stays: no candidate beat it by more than the noise."
    else:
        yield "The default stays, and nothing is saved: there was no time to run a candidate often enough to trust it."
    if (result.default.noise or 0) > _NOISY:
        yield "The speed varied a lot. If the machine was busy with other work, run this again when it is idle."
    if result.is_cut_short:
        yield "The time limit cut the search short. A larger --time-limit may find more."
    for each in first.overrides:
        yield (
            f"{each.place} sets {_NAMES.get(each.variable, each.variable)} to {each.value}, which overrides "
            "any profile. The default ran with it, and each candidate with its own value instead."
        )
    if is_overridden(result):
        yield "Remove that to get the gain. In a ConfigProto, `tfload migrate --extend-select tune-threads` does so."
    if saved:
        where = "" if saved == Path(profile.NAME) else f", if {profile.VARIABLE} names that file"
        yield f"Saved in {saved}, where tfload.tune_threads() finds it on this hardware{where}."
    if winner:
        variables = shlex.join(f"{name}={value}" for name, value in winner.settings.variables().items())
        if winner.settings.environment or not first.calls_tune_threads:
            yield f"Call tfload.tune_threads() before the program's other imports, or run it with:\n    {variables}"
        if settings.ONEDNN in winner.settings.environment:
            yield "oneDNN adds numbers in another order, so results can differ in their last digits."
