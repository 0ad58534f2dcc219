"""Make Python 2 run as it did: its syntax, names, division, lists, strings and files."""

from collections.abc import Iterator

from tfload.migrate.analysis.module import Module
from tfload.migrate.python2 import classes, guards, methods, packages, renames, scopes, sequences, sets, statements
from tfload.migrate.python2.arithmetic import division, floats, ordering, seeds
from tfload.migrate.python2.strings import binary, files, literals, streams, text
from tfload.migrate.text.source import Edit, Note

NAME = guards.RULE


def check(module: Module) -> Iterator[Edit | Note]:
    # What fails in Python 3 is mended in any project: a Python 3 program may have a branch that was never ported.
    yield from renames.changes(module)
    yield from statements.changes(module)
    yield from scopes.late_globals(module)
    if guards.is_python2(module):
        yield from text.changes(module)
        yield from sequences.changes(module)
        yield from sets.changes(module)
        yield from classes.changes(module)
        yield from packages.changes(module)
        yield from ordering.changes(module)
        yield from scopes.notes(module)
    if guards.is_python2(module) or module.dialect.is_legacy:
        yield from division.changes(module)
        yield from files.changes(module)
        if guards.is_surely_python2(module):
            yield from streams.changes(module)
            yield from binary.changes(module)
            yield from literals.notes(module)
            yield from floats.changes(module)
            yield from seeds.changes(module)
        yield from classes.sorts(module)
        yield from methods.changes(module)
