"""Save a sidecar for a file that was inspected with a layout."""

from tfload import atomic
from tfload.errors import DataError, LayoutError, cause
from tfload.inspection.report import FileReport
from tfload.sources.filesystem import storage
from tfload.sources.fixed_length import sidecar
from tfload.sources.fixed_length.measuring import RecordFile

_KEEP = "Keep the layout in the call, or write the arrays with tfload.write_fixed_records."


def save_sidecar(report: FileReport, file: RecordFile | None) -> str:
    """Write the sidecar, replacing any that is there, and return its name."""
    name = storage.urls.with_suffix(report.path, sidecar.SUFFIX)
    if file is None:
        raise LayoutError(f"{name}: not saved, because a sidecar describes fixed-length records. Give --layout.")
    if obstacle := _obstacle(report, file):
        raise LayoutError(f"{name}: not saved, because {obstacle}")
    try:
        with storage.open_file(file.path) as data, atomic.replacing(name) as out:
            out.write(sidecar.render(file.layout, file.count, data))
    except OSError as error:
        raise DataError(
            f"{name}: cannot be written ({cause(error)}). Check that its folder is writable and has room."
        ) from error
    return name


def _obstacle(report: FileReport, file: RecordFile) -> str | None:
    """Why no sidecar can describe the file, if so. One says only: packed fields, from first byte to last."""
    padding = file.layout.record_bytes - sum(field.size for field in file.layout.fields)
    beyond = {
        "a header": file.header_bytes,
        "a footer": report.details["footer_bytes"],
        "padding in a record": padding,
    }
    reason = next((f"a sidecar cannot express {what} ({size:,} bytes)" for what, size in beyond.items() if size), None)
    if report.format not in ("fixed-length", "sidecar"):
        own_header = f"{report.format} describes itself. Load it with no layout."
        return f"{reason}, and {own_header}" if reason else own_header
    if report.has("own-format"):
        return "the file has a format of its own. Load it with no layout."
    if file.compression:
        return (
            f"a sidecar cannot express {report.compression} compression. "
            "Decompress the file, or keep the layout in the call."
        )
    if reason:
        return f"{reason}. {_KEEP}"
    if report.leftover_bytes:
        return (
            f"a sidecar cannot express leftover bytes ({report.leftover_bytes:,}). Check the layout, "
            f"or cut the file to {file.count * file.hop_bytes:,} bytes."
        )
    if not file.count or report.has("damage"):
        return "the file is empty or damaged. Fetch or write it again."
    if storage.is_url(file.path):
        return "tfload writes only to a local disk. Save one beside a local copy, and upload that."
    return None
