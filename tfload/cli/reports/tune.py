"""What `tfload tune` shows, as text and as JSON."""

import dataclasses
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfload.cli.output import Block, TextTable
from tfload.diagnose.tuning import profile, settings
from tfload.diagnose.tuning.search import Candidate, SearchResult

_NOISY = 0.2
_NAMES = {settings.INTRA: "intra-op threads", settings.INTER: "inter-op threads"}


def facts(result: SearchResult, saved: Path | None) -> dict[str, Any]:
    def candidate_facts(candidate: Candidate) -> dict[str, Any]:
        return {
            **dataclasses.asdict(candidate.settings),
            "steps_per_second": candidate.rate or None,
            "noise": candidate.noise,
            "margin": candidate.margin,
            "turns": candidate.rates,
            "times_default": candidate.speed,
            "failure": candidate.failure,
        }

    return {
        "timed": result.first.place,
        "default": candidate_facts(result.default),
        "candidates": list(map(candidate_facts, result.candidates)),
        "winner": result.winner and candidate_facts(result.winner),
        "overrides": list(map(dataclasses.asdict, result.first.overrides)),
        "cut_short": result.is_cut_short,
        "profile": saved and str(saved),
    }


def blocks(result: SearchResult, saved: Path | None) -> Iterator[Block]:
    timed = "training steps" if result.first.trains else "calls, which compute no gradients,"
    yield from (f"Timed the {timed} at {result.first.place}, after warm-up.", "")
    rows = [
        ["Settings", "Steps/s", "Noise", "Turns", "Times default"],
        [f"{result.default.settings} (default)", *_cells(result.default)],
    ]
    for candidate in sorted(result.candidates, key=lambda candidate: -(candidate.speed or 0)):
        rows.append([str(candidate.settings), *_cells(candidate)])
    yield TextTable(rows, min_widths=(0, 9), right_aligned=(1, 2, 3))
    yield ""
    yield from _conclusion(result, saved)


def _cells(candidate: Candidate) -> list[str]:
    speed, margin = candidate.speed, candidate.margin
    if speed is None:
        return [f"{candidate.failure or 'The time ran out'}."]
    decimals = 1 if candidate.rate >= 10 else 3
    noise = "" if candidate.noise is None else f"{candidate.noise:.0%}"
    interval = f" ({speed / margin:.2f} to {speed * margin:.2f})" if margin else ""
    return [f"{candidate.rate:,.{decimals}f}", noise, str(len(candidate.rates)), f"{speed:.2f}{interval}"]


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
    for override in first.overrides:
        yield (
            f"{override.place} sets {_NAMES.get(override.variable, override.variable)} to {override.value}, which "
            "overrides any profile. The default ran with it, and each candidate with its own value instead."
        )
    if result.is_overridden:
        yield "Remove that to get the gain. In a ConfigProto, `tfload migrate --extend-select tune-threads` does so."
    if saved:
        where = "" if saved == Path(profile.NAME) else f", if {profile.VARIABLE} names that file"
        yield f"Saved in {saved}, where tfload.tune_threads() finds it on this hardware{where}."
    if winner:
        variables = shlex.join(f"{name}={value}" for name, value in winner.settings.variables().items())
        if winner.settings.environment or not first.calls_tune_threads:
            yield "Call tfload.tune_threads() before the program's other imports, or run it with:"
            yield f"    {variables}"
        if settings.ONEDNN in winner.settings.environment:
            yield "oneDNN adds numbers in another order, so results can differ in their last digits."
