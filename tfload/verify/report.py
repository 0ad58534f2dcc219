"""The results of the checks. The names here are the keys of `--json`."""

import dataclasses
import enum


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
        """Record a check. `same` is its detail if there is no `difference`. Returns whether it passed."""
        self.checks.append(Check(name, CheckResult.DIFFERENT if difference else CheckResult.SAME, difference or same))
        return not difference

    def doubt(self, name: str, why: str) -> None:
        self.checks.append(Check(name, CheckResult.INCONCLUSIVE, why))

    @property
    def verdict(self) -> CheckResult:
        results = {check.verdict for check in self.checks}
        if CheckResult.DIFFERENT in results:
            return CheckResult.DIFFERENT
        return CheckResult.SAME if results == {CheckResult.SAME} else CheckResult.INCONCLUSIVE
