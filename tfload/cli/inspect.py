"""`tfload inspect`."""

import contextlib
import dataclasses
import json
import os
import sys
from collections.abc import Callable, Iterator
from typing import Annotated

import typer

from tfload.cli import output
from tfload.errors import Error
from tfload.terminal import shown


def inspect(
    file: Annotated[str, typer.Argument(help="A file of fixed-length records, TFRecords or text.", show_default=False)],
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
    """Show what a data file holds, what looks wrong with it, and the call that loads it."""
    # NumPy, Pillow and protobuf would slow the start of every other command.
    from tfload.inspection import contact_sheet, dispatch, render
    from tfload.inspection.fixed_length import saving
    from tfload.inspection.request import InspectOptions
    from tfload.sources.filesystem.storage import urls

    errors: list[str] = []
    written: dict[str, str | None] = {"sheet": None, "sidecar": None}
    path, report = file if os.path.exists(file) else os.path.expanduser(file), None
    with _noting(errors):
        with _progress() as progress:
            request = InspectOptions(path, layout, header_bytes, footer_bytes, compression, sheet is not None, progress)
            found = dispatch.inspect(request)
        report = found.report
        if sheet is not None:
            with _noting(errors):
                contact_sheet.write(found.gallery, path, os.path.expanduser(sheet))
                written["sheet"] = sheet
        if save_sidecar:
            written["sidecar"] = saving.save_sidecar(report, found.file)
    if as_json:
        facts = dataclasses.asdict(report) if report else {"path": urls.masked(path)}
        typer.echo(json.dumps({**facts, **written, "errors": errors}, indent=2, allow_nan=False))
    elif report:
        output.echo("\n".join(render.lines(report)))
    for line in (*(f"Wrote {name}" for name in written.values() if name), *(f"error: {one}" for one in errors)):
        typer.echo(shown(line), err=True)
    raise typer.Exit(2 if errors or not report else int(report.needs_a_person))


@contextlib.contextmanager
def _noting(errors: list[str]) -> Iterator[None]:
    try:
        yield
    except Error as error:
        errors.append(str(error))


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[str, int, int | None], None]]:
    if not sys.stderr.isatty():
        yield lambda stage, done, total: None
        return
    from rich import console, progress

    columns = *progress.Progress.get_default_columns(), progress.DownloadColumn()
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Reading", total=None)
        yield lambda stage, done, total: bar.update(task, description=stage, completed=done, total=total)
