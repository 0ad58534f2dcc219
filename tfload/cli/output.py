"""Reports on standard output."""

import sys

import typer


def echo(text: str, err: bool = False) -> None:
    """With an escape for each character that the terminal's encoding lacks."""
    encoding = (sys.stderr if err else sys.stdout).encoding or "utf-8"
    typer.echo(text.encode(encoding, "backslashreplace").decode(encoding), err=err)
