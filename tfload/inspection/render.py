"""A report as text for a person."""

from collections.abc import Iterator
from typing import Any

from tfload.inspection.report import FieldSummary, FileReport
from tfload.terminal import shown


def lines(report: FileReport) -> list[str]:
    return [shown(line) for line in _lines(report)]


def _lines(report: FileReport) -> Iterator[str]:
    size = f"{report.stored_bytes:,} bytes" + (f", {report.bytes:,} after inflating" if report.compression else "")
    counts = {"records": report.records, "leftover_bytes": report.leftover_bytes}
    facts = {"format": report.format, "compression": report.compression, "size": size}
    facts |= {name: _fact(count) for name, count in counts.items() if count is not None}
    yield report.path
    yield from _table([[name.replace("_", " "), _fact(value)] for name, value in (facts | report.details).items()])
    if report.fields:
        yield from ("", "Fields")
        yield from _table([["name", "type", "min", "max", "NaN", "infinite"], *map(_field, report.fields)])
    if report.first_records:
        yield from ("", "First lines" if report.format == "text" else "First records")
        yield from (f"  {_record(record)}" for record in report.first_records)
    if report.suggestions:
        yield from ("", "Suggested record sizes (guesses, the likeliest first; try one with --layout SIZE)")
        rows = [
            [*map(_fact, (one.record_bytes, one.records, one.leftover_bytes)), one.reason] for one in report.suggestions
        ]
        yield from _table([["size", "records", "left over", "why"], *rows])
    if report.findings:
        yield ""
        for finding in sorted(report.findings, key=lambda finding: finding.advice):
            yield f"{'advice' if finding.advice else 'problem'}: {finding.message}"
    if report.call:
        # Not indented, so that it can be pasted.
        yield from ("", "To load it:", *report.call.split("\n"))


def _table(rows: list[list[str]]) -> Iterator[str]:
    rows = [list(map(shown, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()


def _fact(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{count:,} {name}" for name, count in value.items() if count) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "none" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def _number(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _field(field: FieldSummary) -> list[str]:
    shape = f"[{','.join('?' if count is None else str(count) for count in field.shape)}]" if field.shape else ""
    unit = " bytes" if field.dtype == "bytes" or field.dtype.startswith("S") else ""
    ends = ["-" if end is None else _number(end) + unit for end in (field.min, field.max)]
    return [field.name, field.dtype + shape, *ends, f"{field.nan:,}", f"{field.infinite:,}"]


def _record(record: str | dict[str, list[Any]]) -> str:
    if isinstance(record, str):
        return record
    texts = {name: " ".join(map(_number, values)) for name, values in record.items()}
    return "  ".join(f"{name}={text}" if len(record[name]) == 1 else f"{name}=[{text}]" for name, text in texts.items())
