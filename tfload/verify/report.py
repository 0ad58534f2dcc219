"""What was established, as text and as JSON."""

import dataclasses
import enum
from collections.abc import Iterator

from tfload.runtime.memory import format_bytes
from tfload.terminal import shown


class CheckResult(str, enum.Enum):
    SAME = "same"
    DIFFERENT = "different"
    INCONCLUSIVE = "inconclusive"


@dataclasses.dataclass(frozen=True)
class Check:
    name: str
    verdict: CheckResult
    detail: str


@dataclasses.dataclass(frozen=True)
class Cost:
    tensorflow: str
    engine: str
    # None if it ended too soon to tell, or the platform does not.
    examples_a_second: float | None
    peak_bytes: int | None


@dataclasses.dataclass
class VerifyReport:
    checks: list[Check] = dataclasses.field(default_factory=list)
    costs: dict[str, Cost] = dataclasses.field(default_factory=dict)

    def add(self, name: str, same: str, difference: str | None = None) -> bool:
        """Returns whether there is no difference."""
        self.checks.append(Check(name, CheckResult.DIFFERENT if difference else CheckResult.SAME, difference or same))
        return not difference

    def doubt(self, name: str, why: str) -> None:
        self.checks.append(Check(name, CheckResult.INCONCLUSIVE, why))

    @property
    def verdict(self) -> CheckResult:
        found = {check.verdict for check in self.checks} or {CheckResult.INCONCLUSIVE}
        return next(one for one in (CheckResult.DIFFERENT, CheckResult.INCONCLUSIVE, CheckResult.SAME) if one in found)

    def as_json(self) -> dict[str, object]:
        return {"verdict": self.verdict, **dataclasses.asdict(self)}

    def lines(self) -> Iterator[str]:
        for check in self.checks:
            yield f"{check.name:14}{check.verdict.value:14}{shown(check.detail)}"
        if self.costs:
            yield ""
            rows = [("", "TensorFlow", "Runs on", "Examples a second", "Peak memory")]
            for name, cost in self.costs.items():
                speed = f"{cost.examples_a_second:,.0f}" if cost.examples_a_second else "-"
                peak = format_bytes(cost.peak_bytes) if cost.peak_bytes else "-"
                rows.append((name, cost.tensorflow, cost.engine, speed, peak))
            for title, *cells in zip(*rows, strict=True):
                yield f"{title:18}" + "".join(f"{cell:>16}" for cell in cells)
        yield ""
        yield {"same": "The same data.", "different": "Different data."}.get(self.verdict.value, "Inconclusive.")
