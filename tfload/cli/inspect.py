"""`tfload inspect`."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from typing import Annotated

import typer

from tfload import progress
from tfload.cli import output
from tfload.errors import Error


def inspect(
    file: Annotated[str, typer.Argument(help="A file of records or text, or a folder of images.", show_default=False)],
    layout: Annotated[
        str | None, typer.Option(help="What a record holds, as in 'x:float32,label:uint8', or its size in bytes.")
    ] = None,
    header_bytes: Annotated[int, typer.Option(min=0, metavar="N", help="Bytes before the first record.")] = 0,
    footer_bytes: Annotated[int, typer.Option(min=0, metavar="N", help="Bytes after the last record.")] = 0,
    compression: Annotated[str, typer.Option(help="auto, none, gzip, zlib, bz2, xz or zstd.")] = "auto",
    as_json: Annotated[bool, typer.Option("--json", help="Report as JSON.")] = False,
    sheet: Annotated[str | None, typer.Option(metavar="OUT.png", help="Write a contact sheet of its images.")] = None,
    save_sidecar: Annotated[bool, typer.Option("--save-sidecar", help="Keep the layout beside the file.")] = False,
) -> None:
    """Show what a data file or image folder holds, what looks wrong with it, and the call that loads it."""
    # NumPy, Pillow and protobuf would slow the start of every other command.
    from tfload.cli.reports import inspect as view
    from tfload.inspection import contact_sheet, dispatch
    from tfload.inspection.fixed_length import saving
    from tfload.inspection.request import InspectOptions
    from tfload.sources.filesystem.storage import urls

    errors: list[str] = []
    written: dict[str, str | None] = {"sheet": None, "sidecar": None}
    path = file if os.path.exists(file) else os.path.expanduser(file)
    report = None
    with _collecting(errors):
        options = InspectOptions(path, layout, header_bytes, footer_bytes, compression, sheet is not None)
        with progress.displayed():
            inspection = dispatch.inspect(options)
        report = inspection.report
        if sheet is not None:
            with _collecting(errors):
                contact_sheet.write(inspection.gallery, path, os.path.expanduser(sheet))
                written["sheet"] = sheet
        if save_sidecar:
            written["sidecar"] = saving.save_sidecar(report, inspection.file)
    if as_json:
        facts = dataclasses.asdict(report) if report else {"path": urls.masked(path)}
        output.print_json({**facts, **written, "errors": errors})
    elif report:
        output.print_report(view.blocks(report))
    output.print_report([f"Wrote {name}" for name in written.values() if name], err=True)
    output.print_errors(errors)
    if errors or not report:
        raise typer.Exit(2)
    raise typer.Exit(int(report.needs_a_person))


@contextlib.contextmanager
def _collecting(errors: list[str]) -> Iterator[None]:
    try:
        yield
    except Error as error:
        errors.append(str(error))
