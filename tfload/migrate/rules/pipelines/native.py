"""Rewrite drop-in pipelines as a parse function and one loader call, where the source proves that safe."""

from collections.abc import Iterator

from tfload.migrate.analysis.module import Module
from tfload.migrate.native import RULE
from tfload.migrate.text.source import Edit, Note

NAME = RULE


def check(module: Module) -> Iterator[Edit | Note]:
    # Imported here, so that a run without --native starts sooner.
    from tfload.migrate.native import rewriting

    return rewriting.changes(module)
