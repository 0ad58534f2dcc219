"""Runs as Markdown tables."""

import statistics
from collections.abc import Iterable

from benchmarks.harness import Run, median


def rate(runs: list[Run]) -> float:
    return median(runs, lambda run: run.rate)


def ratio(runs: list[Run], others: list[Run]) -> float:
    """The median over the rounds, in each of which the machine was about equally fast for both."""
    return statistics.median(run.rate / other.rate for run, other in zip(runs, others, strict=True))


def figures(runs: list[Run]) -> list[str]:
    """Speed with its range, CPU time and peak memory."""
    rates = [run.rate / 1e3 for run in runs]
    cpu = median(runs, lambda run: run.cpu_seconds / run.records * 1e6)
    peak = max(run.peak_bytes for run in runs) / 2**20
    form = ",.0f" if min(rates) >= 10 else ".2f"
    return [f"{rate(runs) / 1e3:{form}} ({min(rates):{form}} to {max(rates):{form}})", f"{cpu:.2f}", f"{peak:,.0f}"]


FIGURES = ["1,000 records/s", "CPU µs/record", "Peak MiB"]


def table(head: list[str], rows: Iterable[list[str]]) -> str:
    lines = [head, ["---", *["--:"] * (len(head) - 1)], *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)
