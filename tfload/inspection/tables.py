"""A table's columns, with their types, ranges and gaps, as `from_table` would read them."""

from tfload.errors import DataError, Error
from tfload.inspection import labels
from tfload.inspection.report import FieldSummary, FileReport
from tfload.inspection.request import InspectOptions
from tfload.runtime.memory import MIB
from tfload.sources.table import settings

_BLOCK_BYTES = 4 * MIB


def read(options: InspectOptions, report: FileReport) -> str | None:
    """Return the call that loads it. If there is none, the report says why."""
    if not settings.has_arrow():
        report.advise("table", f"it looks like a table. {settings.INSTALL}")
        return None
    try:
        names = _convert(options, report, None)
        label = labels.likeliest(names)
        if runners_up := [name for name in names if labels.is_label(name) and name != label]:
            report.advise("table", f"the call takes {label!r} for the label, and {runners_up[0]!r} for a feature.")
        if label and len(names) > 1:
            try:
                _convert(options, report, label)
            except DataError as error:
                report.advise("table", error)
                label = None
    except Error as error:
        report.advise("table", f"tfload.from_table would refuse it: {error}")
        return None
    return options.call("from_table", label=label if len(names) > 1 else None)


def _convert(options: InspectOptions, report: FileReport, label: str | None) -> list[str]:
    from tfload.sources.table import convert

    chosen = settings.TableSettings(label)
    conversion = convert.Conversion([convert.open_file(options.path, chosen)], chosen, None, _BLOCK_BYTES)
    conversion.run()
    if label is None:
        report.details["rows"] = conversion.rows
        for column in conversion.columns:
            is_text = column.dtype == "string"
            low, high = (None, None) if is_text or column.low > column.high else (column.low, column.high)
            report.fields.append(FieldSummary(column.name, column.dtype, (), low, high, column.gaps, 0))
        if gapped := [field.name for field in report.fields if field.nan and field.dtype != "string"]:
            report.advise(
                "not-finite", f"{gapped[0]!r} has gaps, which load as NaN and would make a loss NaN. Fill them."
            )
    return [column.name for column in conversion.columns]
