"""What `tfload verify` shows."""

from collections.abc import Iterator

from tfload.cli.output import Block, TextTable
from tfload.runtime.memory import format_bytes
from tfload.verify.report import CheckResult, VerifyReport

_CONCLUSIONS = {
    CheckResult.SAME: "The same data.",
    CheckResult.DIFFERENT: "Different data.",
    CheckResult.INCONCLUSIVE: "Inconclusive.",
}


def blocks(report: VerifyReport) -> Iterator[Block]:
    checks = [(check.name, check.verdict.value, check.detail) for check in report.checks]
    yield TextTable(checks, gap=" ", min_widths=(13, 13))
    if report.costs:
        columns = [("", "TensorFlow", "Runs on", "Examples a second", "Peak memory")]
        for side, cost in report.costs.items():
            speed = f"{cost.examples_a_second:,.0f}" if cost.examples_a_second else "-"
            peak = format_bytes(cost.peak_bytes) if cost.peak_bytes else "-"
            columns.append((side, cost.tensorflow, cost.engine, speed, peak))
        yield ""
        yield TextTable(list(zip(*columns, strict=True)), gap=" ", min_widths=(18, 15, 15), right_aligned=(1, 2))
    yield from ("", _CONCLUSIONS[report.verdict])
