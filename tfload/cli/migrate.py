"""`tfload migrate`."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer

from tfload.cli.output import echo, print_json
from tfload.errors import ConversionError
from tfload.migrate import report
from tfload.migrate.dialect import VERSIONS
from tfload.migrate.files import disk, journal, saving
from tfload.migrate.project import Outcome
from tfload.migrate.rules import DEFAULT_RULES, NATIVE, OPT_IN, RULES, Rule
from tfload.migrate.text.source import Note
from tfload.terminal import masked

_STDIN = Path("-")
_MANY_FILES = 50


def _rule_option(flag: str, meaning: str) -> object:
    return typer.Option(flag, metavar="RULES", help=f"{meaning} Separate names by commas.", show_default=False)


def _version_option(subject: str) -> object:
    meaning = "The version that the project was written for. By default its code and documents decide."
    return typer.Option(f"--{subject}", metavar="|".join(VERSIONS[subject]), help=meaning, show_default=False)


def migrate(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(help="Python files, notebooks, folders of them, or - for standard input.", show_default=False),
    ] = None,
    native: Annotated[
        bool, typer.Option("--native", help="Write plain loader calls in place of drop-ins, where that is safe.")
    ] = False,
    diff: Annotated[bool, typer.Option("--diff", help="Show the changes, and write nothing.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Write nothing; exit 1 if a file would change.")] = False,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write to this file or folder instead.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Report as JSON.")] = False,
    select: Annotated[list[str] | None, _rule_option("--select", "Run these rules alone.")] = None,
    extend: Annotated[list[str] | None, _rule_option("--extend-select", "Run these rules as well.")] = None,
    ignore: Annotated[list[str] | None, _rule_option("--ignore", "Do not run these rules.")] = None,
    python: Annotated[str | None, _version_option("python")] = None,
    tensorflow: Annotated[str | None, _version_option("tensorflow")] = None,
    keras: Annotated[str | None, _version_option("keras")] = None,
    advice: Annotated[bool, typer.Option("--advice", help="Show the advice in full.")] = False,
    list_rules: Annotated[bool, typer.Option("--list-rules", help="Show the rules, and stop.")] = False,
) -> None:
    """Rewrite TF1 and old Keras programs in place to run on today's TensorFlow, with their input on tf.data.

    Each original is kept as NAME.py.orig, unless git holds it.
    """
    if list_rules:
        for rule in RULES:
            note = "(opt-in) " if rule in OPT_IN else ""
            summary = (rule.__doc__ or "").partition("\n")[0]
            typer.echo(f"{rule.NAME:16} {note}{summary}")
        return
    rules = _chosen_rules(select, extend, ignore, native)
    versions = _versions(python=python, tensorflow=tensorflow, keras=keras)
    paths, writing = paths or [], not (diff or check)
    _check_usage(paths, output, writing)
    piped = paths == [_STDIN]
    inputs = _from_stdin() if piped else disk.read(paths, output)
    to_stdout = piped and writing and not output
    records = []
    findings: list[report.Finding] = []
    places: dict[Path, tuple[Path | None, Path]] = {}
    saves = writing and not to_stdout
    targets = {path: _targets(path, inputs, output, paths) for path in inputs.files}
    try:
        saver = saving.Saver(inputs.real, journal.find(set(inputs.real.values())), inputs.failures)
        with _progress(len(inputs.files)) as advance:
            outcomes = journal.migrate(inputs.files, saver.journals, rules, advance, versions)
        if saves:
            saver.begin(outcomes, targets)
    except ConversionError as error:
        inputs.failures.append(str(error))
        outcomes, saver = [], saving.Saver({}, [], inputs.failures)
    for outcome in outcomes:
        target, backup = targets[outcome.path][0], None
        if saves:
            backup, *_ = [saver.save(outcome, path) for path in targets[outcome.path]]
            places[outcome.path] = outcome.path if output else backup, target
        # A note names the place where the code is once the command has run.
        notes, place = (outcome.notes_after, target) if writing else (outcome.notes, outcome.path)
        if as_json:
            record = _as_json(outcome, notes, backup, with_diff=diff, with_source=to_stdout)
            if output:
                record["output"] = str(target)
            records.append(record)
            continue
        if diff or to_stdout:
            typer.echo(report.diff(outcome) if diff else outcome.after, nl=False)
        elif outcome.changed:
            line = f"Migrated {outcome.path}" if writing else f"Would migrate {outcome.path}"
            if output:
                line += f" to {target}"
            if backup:
                line += f" (the original is {backup.name})"
            echo(masked(line))
        findings += [report.Finding(place, note, outcome.scripts) for note in notes]
    for text in report.findings(findings, advice):
        # A patch or a program on stdout has it to itself.
        echo(text, err=diff or to_stdout)
    if as_json:
        skipped = list(map(str, inputs.skipped))
        print_json({"files": records, "skipped": skipped, "errors": inputs.failures})
    for line in (
        *(f"error: {masked(failure)}" for failure in inputs.failures),
        *report.summary(outcomes, inputs.skipped, writing, report.verify_command(outcomes, places)),
        *(report.unfinished(record.path) for record in saver.unfinished()),
    ):
        echo(line, err=True)
    if saves:
        saver.finish()
    raise typer.Exit(_status(outcomes, inputs.failures, check))


def _as_json(
    outcome: Outcome, notes: Sequence[Note], backup: Path | None, with_diff: bool, with_source: bool
) -> dict[str, object]:
    record = {**report.as_json(outcome, notes), "backup": backup and str(backup)}
    encoding = outcome.encoding.removesuffix("-sig")
    if with_diff:
        record["diff"] = report.diff(outcome).decode(encoding, "replace")
    elif with_source:
        record["source"] = outcome.after.decode(encoding, "replace")
    return record


def _status(outcomes: Sequence[Outcome], failures: Sequence[str], is_check: bool) -> int:
    if failures:
        return 2
    needs_a_person = any(not note.advice for outcome in outcomes for note in outcome.notes)
    would_change = is_check and any(outcome.changed for outcome in outcomes)
    return int(needs_a_person or would_change)


def _chosen_rules(
    select: list[str] | None, extend: list[str] | None, ignore: list[str] | None, native: bool
) -> list[Rule]:
    chosen = _rules(select) if select else set(DEFAULT_RULES)
    chosen |= _rules(extend)
    if native:
        chosen.update(NATIVE)
    chosen -= _rules(ignore)
    return [rule for rule in RULES if rule in chosen]


def _rules(options: list[str] | None) -> set[Rule]:
    known = {rule.NAME: rule for rule in RULES}
    names = [name for text in options or () for name in text.replace(",", " ").split()]
    if unknown := [name for name in names if name not in known]:
        raise typer.BadParameter(f"there is no rule {unknown[0]!r}. The rules are {', '.join(known)}.")
    return {known[name] for name in names}


def _versions(**flags: str | None) -> dict[str, str]:
    for subject, version in flags.items():
        if version is not None and version not in VERSIONS[subject]:
            raise typer.BadParameter(f"--{subject} takes one of {', '.join(VERSIONS[subject])}, and not {version!r}.")
    return {subject: version for subject, version in flags.items() if version}


def _check_usage(paths: list[Path], output: Path | None, writing: bool) -> None:
    if not paths:
        raise typer.BadParameter("name a file or folder to migrate, or - for standard input.")
    if _STDIN in paths and len(paths) > 1:
        raise typer.BadParameter("- cannot be combined with other paths.")
    if output and not writing:
        raise typer.BadParameter("--output writes, and --diff and --check do not. Choose one.")
    if output and len({os.path.basename(os.path.abspath(path)) for path in paths}) < len(paths):
        raise typer.BadParameter(
            "two paths have the same name, so --output cannot hold both. Name their parent folder."
        )


def _from_stdin() -> disk.Inputs:
    data = sys.stdin.buffer.read()
    path = Path("<stdin>.ipynb" if data.lstrip().startswith(b"{") and b'"nbformat"' in data else "<stdin>")
    return disk.Inputs({path: data}, {path: [Path(f"stdin{path.suffix or '.py'}")]})


def _targets(path: Path, inputs: disk.Inputs, output: Path | None, paths: list[Path]) -> list[Path]:
    """Where a file's result goes. In an output folder, each link to the file becomes a copy."""
    if output is None:
        return [path]
    if len(paths) == 1 and not os.path.isdir(paths[0]) and not os.path.isdir(output):
        return [output]
    return [output / relative for relative in inputs.relative[path]]


@contextlib.contextmanager
def _progress(files: int) -> Iterator[Callable[[], None]]:
    if files < _MANY_FILES or not sys.stderr.isatty():
        yield lambda: None
        return
    with typer.progressbar(length=2 * files, label=f"Migrating {files} files", file=sys.stderr) as bar:
        yield lambda: bar.update(1)
