"""`tfload migrate`."""

import dataclasses
import json
from pathlib import Path
from typing import Annotated

import typer

from tfload.errors import ConversionError
from tfload.migrate import disk, project, report


def migrate(
    paths: Annotated[list[Path], typer.Argument(help="Python files, or folders of them.", show_default=False)],
    diff: Annotated[bool, typer.Option("--diff", help="Show the changes, and write nothing.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Write nothing; exit 1 if a file would change.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Report as JSON.")] = False,
) -> None:
    """Rewrite TF1 programs in place to run on today's TensorFlow, with their input on tf.data.

    Each original is kept as NAME.py.orig, unless git holds it.
    """
    failures: list[str] = []
    outcomes = project.migrate(_read(paths, failures))
    writing = not (diff or check)
    backups = {}
    for outcome in outcomes:
        if writing and outcome.changed:
            try:
                backups[outcome.path] = disk.save(outcome)
            except (OSError, ConversionError) as error:
                failures.append(f"{outcome.path}: not rewritten ({_cause(error)}). Mend that, and migrate again.")
                outcome.after = outcome.before
    if as_json:
        files = [_as_json(outcome, backups.get(outcome.path), diff) for outcome in outcomes]
        typer.echo(json.dumps({"files": files, "errors": failures}, indent=2))
    else:
        for outcome in outcomes:
            _print(outcome, backups.get(outcome.path), writing, diff)
    changed = sum(outcome.changed for outcome in outcomes)
    to_do = sum(not note.advice for outcome in outcomes for note in outcome.notes)
    for failure in failures:
        typer.echo(f"error: {report.shown(failure)}", err=True)
    verb = "changed" if writing else "would change"
    typer.echo(f"{changed} of {len(outcomes)} files {verb}; notes that need a person: {to_do}.", err=True)
    raise typer.Exit(2 if failures else 1 if to_do or (check and changed) else 0)


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def _read(paths: list[Path], failures: list[str]) -> dict[Path, bytes]:
    files, seen = {}, set()
    for given in paths:
        found = list(disk.python_files(given))
        if not found:
            failures.append(f"{given}: there is no .py file in this folder. Check its name.")
        for path in found:
            try:
                if path.suffix == ".ipynb":
                    failures.append(f"{path}: notebooks cannot be migrated. Export it as a .py file first.")
                elif (real := path.resolve()) not in seen:
                    seen.add(real)
                    files[path] = path.read_bytes()
            except (OSError, RuntimeError) as error:
                failures.append(f"{path}: cannot be read ({_cause(error)}). Check its name and permissions.")
    return files


def _print(outcome: project.Outcome, backup: Path | None, writing: bool, diff: bool) -> None:
    if outcome.changed and diff:
        typer.echo(report.diff(outcome).encode(), nl=False)
    elif outcome.changed:
        kept = f" (the original is {report.shown(backup.name)})" if backup else ""
        typer.echo(f"{'Migrated' if writing else 'Would migrate'} {report.shown(outcome.path)}{kept}")
    for note in outcome.notes:
        # With --diff, stdout is a patch and nothing else.
        typer.echo(report.format_note(outcome.path, note), err=diff)


def _as_json(outcome: project.Outcome, backup: Path | None, diff: bool) -> dict[str, object]:
    return {
        "path": str(outcome.path),
        "changed": outcome.changed,
        "backup": backup and str(backup),
        "notes": [{**dataclasses.asdict(note), "guide": report.guide_section(note)} for note in outcome.notes],
        **({"diff": report.diff(outcome)} if diff else {}),
    }
