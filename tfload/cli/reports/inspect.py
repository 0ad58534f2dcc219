"""What `tfload inspect` shows."""

from collections.abc import Iterator
from typing import Any

from tfload.cli.output import Block, TextTable
from tfload.inspection.report import FieldSummary, FileReport

_MOST_CLASSES = 40


def blocks(report: FileReport) -> Iterator[Block]:
    yield report.path
    yield TextTable([(name.replace("_", " "), _fact(value)) for name, value in _facts(report).items()], indent="  ")
    if classes := list(report.details.get("classes", {}).items()):
        yield from ("", f"Classes: {len(classes):,}")
        yield TextTable([(name, f"{count:,}") for name, count in classes[:_MOST_CLASSES]], indent="  ")
        if len(classes) > _MOST_CLASSES:
            yield f"  and {len(classes) - _MOST_CLASSES:,} more, which --json lists"
    if report.fields:
        yield from ("", "Fields")
        yield TextTable([["name", "type", "min", "max", "NaN", "infinite"], *map(_field, report.fields)], indent="  ")
    if report.first_records and report.format == "text":
        yield from ("", "First lines")
        yield from (f"  {line}" for line in report.first_records)
    elif report.first_records:
        yield from ("", "First records")
        yield from map(_record, report.first_records)
    if report.suggestions:
        yield from ("", "Suggested record sizes (guesses, the likeliest first; try one with --layout SIZE)")
        rows = [("size", "records", "left over", "why")]
        for guess in report.suggestions:
            rows.append((f"{guess.record_bytes:,}", f"{guess.records:,}", f"{guess.leftover_bytes:,}", guess.reason))
        yield TextTable(rows, indent="  ")
    if report.findings:
        yield ""
        yield from (f"problem: {finding.message}" for finding in report.findings if not finding.advice)
        yield from (f"advice: {finding.message}" for finding in report.findings if finding.advice)
    if report.call:
        # Not indented, so that it can be pasted.
        yield from ("", "To load it:", *report.call.split("\n"))


def _facts(report: FileReport) -> dict[str, object]:
    size = f"{report.stored_bytes:,} bytes"
    if report.compression:
        size += f", {report.bytes:,} after inflating"
    counts = {"records": report.records, "leftover_bytes": report.leftover_bytes}
    known_counts = {name: count for name, count in counts.items() if count is not None}
    facts = {"format": report.format, "compression": report.compression, "size": size, **known_counts, **report.details}
    if report.format == "images":
        facts |= {name: _shares(report.details[name]) for name in ("sizes", "formats", "modes")}
        del facts["compression"], facts["classes"]
    return facts


def _shares(counts: dict[str, int]) -> str | None:
    return ", ".join(f"{name} ({count:,})" for name, count in counts.items()) or None


def _fact(value: object) -> str:
    if value is None:
        return "none"
    if isinstance(value, dict):
        return ", ".join(f"{count:,} {name}" for name, count in value.items() if count) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else str(value)


def _number(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _field(field: FieldSummary) -> list[str]:
    dtype = field.dtype
    if field.shape:
        dtype += f"[{','.join(map(str, field.shape))}]".replace("None", "?")
    unit = " bytes" if field.dtype.startswith(("bytes", "S")) else ""
    bounds = ["-" if bound is None else _number(bound) + unit for bound in (field.min, field.max)]
    return [field.name, dtype, *bounds, f"{field.nan:,}", f"{field.infinite:,}"]


def _record(record: dict[str, list[Any]]) -> str:
    fields = []
    for name, values in record.items():
        text = " ".join(map(_number, values))
        fields.append(f"{name}={text}" if len(values) == 1 else f"{name}=[{text}]")
    return "  " + "  ".join(fields)
