"""What was found. The names here are the keys of `--json`."""

import dataclasses
from typing import Any

from tfload.diagnose.doctor.codes import CODES, SEVERITIES


@dataclasses.dataclass
class DoctorFinding:
    code: str
    severity: str
    summary: str
    evidence: list[str]
    remedy: str


@dataclasses.dataclass
class DoctorReport:
    """A part that was not examined is None."""

    findings: list[DoctorFinding] = dataclasses.field(default_factory=list)
    python: dict[str, str] | None = None
    build: dict[str, Any] | None = None
    packages: dict[str, str] | None = None
    driver: str | None = None
    gpus: list[dict[str, Any]] | None = None
    machine: dict[str, Any] | None = None
    run: dict[str, Any] | None = None
    log: dict[str, Any] | None = None
    # What kept the command from doing its job.
    errors: list[str] = dataclasses.field(default_factory=list)

    def add(self, code: str, *evidence: str, remedy: str) -> None:
        """A code is reported once, with all its evidence. Its first remedy stands, being the most specific."""
        finding = next((known for known in self.findings if known.code == code), None)
        if finding is None:
            self.findings.append(finding := DoctorFinding(code, *CODES[code], [], remedy))
            self.findings.sort(key=lambda known: SEVERITIES.index(known.severity))
        finding.evidence += [line for line in dict.fromkeys(evidence) if line and line not in finding.evidence]

    @property
    def status(self) -> int:
        """The command's exit status."""
        if self.errors:
            return 2
        return int(any(finding.severity == "problem" for finding in self.findings))
