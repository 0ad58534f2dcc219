"""A pipeline that is to be rewritten."""

import ast
import dataclasses

from tfload.migrate.native.heads import Head
from tfload.migrate.native.tails import Tail


@dataclasses.dataclass
class QueuePipeline:
    head: Head
    tail: Tail | None
    # From the head to the last statement before the loader call.
    region: list[ast.stmt]
    moved: list[ast.stmt]
    # With no tail, the variables that the rest of the program reads.
    outputs: list[str] = dataclasses.field(default_factory=list)
    # Statements that served only the queues.
    spare: list[ast.stmt] = dataclasses.field(default_factory=list)
    # A match_filenames_once that gives the files.
    matching: ast.Call | None = None
    # For slices that go straight to the batch call, the column that each of its tensors is.
    columns: list[ast.expr] = dataclasses.field(default_factory=list)

    @property
    def first_line(self) -> int:
        return min(statement.lineno for statement in (*self.head.removed, self.head.statement))

    @property
    def tail_statements(self) -> list[ast.stmt]:
        return self.tail.statements if self.tail else []

    @property
    def last(self) -> ast.stmt:
        return self.tail.statements[0] if self.tail else self.region[-1]

    @property
    def settings(self) -> list[ast.expr]:
        """The expressions that go into the loader call."""
        batching = {key: value for key, value in (self.tail.arguments if self.tail else {}).items() if key != "tensors"}
        reading = self.head.reader.arguments if self.head.reader else {}
        return [*self.head.producer.arguments.values(), *reading.values(), *batching.values()]
