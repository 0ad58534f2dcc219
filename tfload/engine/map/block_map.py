"""Map a function over blocks of rows: on a whole block where that is exact, and otherwise row by row.

A block that fails is gone through again, to name the row at fault, or to skip it.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.engine import error_handling
from tfload.engine.error_handling import Block, Explain, Stage
from tfload.engine.map.parser import RowFunction
from tfload.engine.map.skip_counter import SkipCounter
from tfload.runtime import dataset_ops, py_dataset, tf_internals
from tfload.runtime.dataset_ops import ProfileName
from tfload.runtime.process import shutdown


@dataclasses.dataclass(frozen=True)
class BlockMap:
    """Loaders and drop-ins both run their users' code through this."""

    # From a Dataset of one block to one result a row, and if possible, to one block of results.
    by_row: Stage
    at_once: Stage | None
    explain: Explain
    # The most in a block.
    rows: int
    # Whether the results are blocks. Otherwise they are single.
    is_joined: bool
    name: ProfileName = ProfileName.READ

    def map(self, blocks: tf.data.Dataset, threads: int = 1) -> tf.data.Dataset:
        longest = 1 if self.is_joined else self.rows
        return dataset_ops.flat_map(blocks, self.run, threads, longest, self.name)

    def run(self, *block: tf.Tensor) -> tf.data.Dataset:
        if not self.is_joined:
            return error_handling.until_failure(block, self.explain, self.by_row)
        stages: list[Stage] = [lambda alone: self.by_row(alone).batch(self.rows)]
        if self.at_once is not None:
            stages.insert(0, self.at_once)
        return error_handling.first_success(block, self.explain, stages)


@dataclasses.dataclass(frozen=True)
class SkippingBlockMap(BlockMap):
    """It leaves out the rows that fail. `explain` gets a mark for each row that did not, and then the block."""

    def run(self, *block: tf.Tensor) -> tf.data.Dataset:
        marks = tf_internals.new_variable(tf.zeros_like(block[0]))

        def mark(row: tf.Tensor, result: Block) -> Block:
            tf.raw_ops.ResourceScatterUpdate(resource=marks, indices=[row], updates=tf.ones([1], tf.int64))
            return result

        def report() -> tf.Tensor:
            return self.explain(tf.raw_ops.ReadVariableOp(resource=marks, dtype=tf.int64), *block)

        results = dataset_ops.apply(error_handling.try_rows(block, self.by_row), mark)
        results = error_handling.followed_by(results, report)
        if not self.is_joined:
            return results
        # One more than there can be, so that the report runs before the block is given.
        joined = results.batch(self.rows + 1)
        if self.at_once is None:
            return joined
        return error_handling.try_block(block, self.at_once).concatenate(joined).take(1)


@dataclasses.dataclass(frozen=True)
class ParseFailures:
    """Explains the failures in a block whose first column has the rows' numbers."""

    # From a row's other columns to why it fails.
    fault: Callable[[Sequence[Any]], str]
    # From a row's number to its file, and to the words that name the row.
    path_of: Callable[[int], str]
    locate: Callable[[int], str]
    skipped: SkipCounter | None
    # From a row's number to what the user can do, if the source knows better than to skip it.
    remedy: Callable[[int], str | None]

    def explain(self, *block: tf.Tensor) -> tf.Tensor:
        if self.skipped is None:
            return tf.py_function(self._first_cause, block, tf.string)
        shutdown.protect_exit()
        return tf.py_function(self._count, block, tf.int64)

    def _first_cause(self, *block: tf.Tensor) -> bytes:
        for row in range(len(block[0])):
            if cause := self._cause(block, row):
                remedy = self.remedy(int(block[0][row])) or 'Mend that, or pass on_error="skip".'
                return f"{cause} {remedy}".encode(errors="surrogateescape")
        return b""

    def _count(self, marks: tf.Tensor, *block: tf.Tensor) -> int:
        assert self.skipped is not None
        failed, cause = np.flatnonzero(marks.numpy() == 0), ""
        with py_dataset.naming_errors():
            if len(failed) and self.skipped.wants_a_cause:
                cause = self._cause(block, failed[0])
            paths = list(map(self.path_of, block[0].numpy()[failed].tolist()))
            self.skipped.records(paths, cause or "a record that failed just once.", len(marks) - len(failed))
        return 0

    def _cause(self, block: Block, row: int) -> str:
        fault = self.fault([column[row] for column in block[1:]]).rstrip(". ")
        return fault and f"{self.locate(int(block[0][row]))}: {fault}."


def of_function(function: RowFunction, failures: ParseFailures, rows: int, is_joined: bool) -> BlockMap:
    """For blocks that have the rows' numbers, and then the function's arguments."""

    def by_row(alone: tf.data.Dataset) -> tf.data.Dataset:
        return function.map_rows(dataset_ops.unbatch(dataset_ops.apply(alone, lambda _, *arguments: arguments)))

    def at_once(alone: tf.data.Dataset) -> tf.data.Dataset:
        return dataset_ops.apply(alone, lambda _, *arguments: function.on_block(*arguments))

    kind = BlockMap if failures.skipped is None else SkippingBlockMap
    if is_joined and function.is_vectorizable:
        return kind(by_row, at_once, failures.explain, rows, is_joined, ProfileName.PARSE)
    return kind(by_row, None, failures.explain, rows, is_joined, ProfileName.PARSE)
