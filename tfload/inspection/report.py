"""What is known about a file. The names here are the keys of `--json`."""

import dataclasses
from typing import Any

from tfload.sources.filesystem import storage

FIRST_RECORDS, FIRST_VALUES = 3, 8


@dataclasses.dataclass(frozen=True)
class FileFinding:
    kind: str
    message: str
    # Advice alone leaves the exit status 0.
    advice: bool = False


@dataclasses.dataclass(frozen=True)
class FieldSummary:
    """The range is that of the finite values; for bytes, of their lengths; and for complex numbers, of their parts."""

    name: str
    dtype: str
    shape: tuple[int | None, ...]
    min: float | None
    max: float | None
    nan: int
    infinite: int


@dataclasses.dataclass(frozen=True)
class Suggestion:
    record_bytes: int
    records: int
    leftover_bytes: int
    reason: str


@dataclasses.dataclass
class FileReport:
    path: str
    stored_bytes: int
    # After inflating.
    bytes: int
    format: str = "unknown"
    compression: str | None = None
    records: int | None = None
    leftover_bytes: int | None = None
    # What only this format has.
    details: dict[str, Any] = dataclasses.field(default_factory=dict)
    fields: list[FieldSummary] = dataclasses.field(default_factory=list)
    first_records: list[Any] = dataclasses.field(default_factory=list)
    suggestions: list[Suggestion] = dataclasses.field(default_factory=list)
    findings: list[FileFinding] = dataclasses.field(default_factory=list)
    call: str | None = None

    def problem(self, kind: str, message: object) -> None:
        """A store that is down is no finding about the file, so its error goes on."""
        if isinstance(message, Exception) and storage.is_outage(message):
            raise message
        self._add(FileFinding(kind, str(message)))

    def advise(self, kind: str, message: object) -> None:
        self._add(FileFinding(kind, str(message), advice=True))

    def _add(self, finding: FileFinding) -> None:
        # The report names the file once, and a second pass meets the same damage as the first.
        message = finding.message.removeprefix(f"{self.path}: ").replace("\n", " ")
        if (finding := dataclasses.replace(finding, message=message)) not in self.findings:
            self.findings.append(finding)

    def has(self, kind: str) -> bool:
        return any(finding.kind == kind for finding in self.findings)

    @property
    def needs_a_person(self) -> bool:
        return not all(finding.advice for finding in self.findings)
