"""From blocks of raw records to batches: `parse` runs on whole blocks where that is exact, and else on each record.

A block is a vector of places, which say where each record came from, and then the arguments of `parse`.
"""

import collections
import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.engine import error_handling
from tfload.engine.budget import Budget, element_bytes
from tfload.engine.dataset import epochs
from tfload.engine.error_handling import Attempt, Block
from tfload.engine.map import random_ops
from tfload.engine.map.parser import Parser, result_bytes
from tfload.engine.map.skip_counter import Tally
from tfload.engine.options import Options
from tfload.engine.pipeline import batch_examples
from tfload.engine.read import order
from tfload.errors import OptionError
from tfload.runtime import dataset_ops, py_dataset, shutdown, tf_internals
from tfload.runtime.cpus import available_cpus
from tfload.runtime.memory import KIB, MIB, format_bytes

_CHUNK_BYTES, _SINGLE_CHUNK_BYTES, _JOINED_BYTES = 2 * MIB, 16 * MIB, 128 * KIB
_MOST_ROWS, _MOST_SINGLE_ROWS, _LEAST_ROWS = 4096, 256, 8
# A string costs this much besides its bytes.
STRING_BYTES = 48
# How much larger than its record a result of unknown size is taken to be, where it cannot be tried.
_GROWTH = 16
# Each thread has a chunk in hand and one waiting, and malloc keeps as much again.
_HELD_BY_THREAD = 4


@dataclasses.dataclass(frozen=True)
class Records:
    """What is known of the records before any pipeline runs."""

    record_bytes: int
    # Yields a few, as arguments of `parse`.
    samples: Callable[[], Iterable[Sequence[Any]]]
    # From a place to its file, and to words such as ", line 7".
    locate: Callable[[int], tuple[str, str]]
    tally: Tally | None
    # More than there are cores, if `parse` waits for a network.
    threads: int = 0


class Parsing:
    """Make it before the stages that take what is left of the budget."""

    def __init__(self, parser: Parser, records: Records, options: Options, budget: Budget) -> None:
        self._parser, self._records, self._options, self._budget = parser, records, options, budget
        parser.take_keys_if_it_draws(options)
        self.example_bytes = self._static_bytes() if parser.is_static else self._sampled_bytes()
        each = records.record_bytes + STRING_BYTES + 2 * self.example_bytes
        each += 2 * max(parser.largest_bytes, records.record_bytes) if parser.on_block else 0
        if parser.on_block:
            wanted = max(min(_MOST_ROWS, _CHUNK_BYTES // each), _LEAST_ROWS)
        else:
            # Starting a chunk costs about a millisecond, and there is no block that has to fit the cache.
            wanted = min(_MOST_SINGLE_ROWS, max(_SINGLE_CHUNK_BYTES // each, options.step_size, _LEAST_ROWS))
        threads = records.threads or available_cpus()
        self._threads = budget.affordable(threads, _HELD_BY_THREAD * _LEAST_ROWS * each, share=4)
        held = _HELD_BY_THREAD * self._threads * each
        self._rows = budget.affordable(wanted, held, share=3)
        if self._rows > options.step_size:
            self._rows -= self._rows % options.step_size
        # Large results are joined only into whole batches, which need no second copy.
        is_cheap = parser.on_block or self.example_bytes < _JOINED_BYTES or self._rows % options.step_size == 0
        self._joined = parser.is_static and bool(is_cheap)
        budget.reserve(
            self._rows * held, f"parse, whose result is {format_bytes(self.example_bytes)}", "make that smaller"
        )
        if parser.calls_python:
            shutdown.protect_exit()

    def _static_bytes(self) -> int:
        specs = self._parser.specs
        # Its strings are mostly parts of the record.
        strings = sum(spec.shape.num_elements() for spec in specs if spec.dtype == tf.string)
        static = element_bytes(specs, otherwise=0)
        return max(1, static + strings * STRING_BYTES + self._records.record_bytes * bool(strings))

    def _sampled_bytes(self) -> int:
        """Run `parse` on the samples. Unless its results are padded or stay single, they also settle its shapes."""
        parser, sizes = self._parser, []
        shapes: collections.Counter[Any] = collections.Counter()
        for result in filter(None, map(parser.result, self._records.samples() if tf.executing_eagerly() else ())):
            sizes.append(result_bytes(result))
            if parser.has_declared_shapes(result):
                shapes[parser.dense_shapes(result)] += 1
        guess = element_bytes(parser.specs, otherwise=0) + _GROWTH * self._records.record_bytes
        if shapes and self._options.step_size > 1 and not self._options.pad:
            (usual, count), *others = shapes.most_common(2)
            if self._records.tally and 2 * count <= shapes.total():
                raise OptionError(
                    f"parse gives results of different shapes, such as {usual} and {others[0][0]}, and none is the "
                    'usual one that on_error="skip" could keep. Give them one shape in parse, or pass pad=True.'
                )
            parser.require_shapes(usual)
        return max(sizes, default=0) or guess

    def batches(self, blocks: tf.data.Dataset, is_resumed: bool = False) -> tf.data.Dataset:
        """`is_resumed` says that the blocks lack the rows before `start_step`, and those of other workers."""
        options, tally = self._options, self._records.tally
        # What `parse` leaves out is not known before it has run.
        chunks = dataset_ops.rebatch(blocks if tally or is_resumed else order.resumed(blocks, options), self._rows)
        if self._parser.takes_keys:
            chunks = self._with_keys(chunks)
        longest = 1 if self._joined else self._rows
        results = dataset_ops.flat_map(
            chunks.prefetch(1),
            self._skipping if tally else self._strict,
            self._threads,
            longest,
            dataset_ops.Part.PARSE,
        )
        results = tally.reported(results) if tally else results
        if self._joined:
            size = self.example_bytes * options.step_size
            self._budget.reserve(4 * size, f"4 batches of {format_bytes(size)} in flight")
            batches = self._parser.packed(results)
            if options.batch_size is None:
                batches = dataset_ops.unbatch(batches.prefetch(1))
            elif options.batch_size <= self._rows:
                batches = dataset_ops.rebatch(batches.prefetch(1), options.batch_size, options.drop_remainder)
            else:
                batches = dataset_ops.rebatch(batches, options.batch_size, options.drop_remainder).prefetch(1)
        else:
            loose = sum(not spec.shape.is_fully_defined() or spec.dtype == tf.string for spec in self._parser.specs)
            batches = batch_examples(
                self._parser.packed(results), options, self._budget, self.example_bytes // max(loose, 1)
            )
        return dataset_ops.keeping(
            batches.skip(options.start_step) if tally and options.start_step else batches, self._parser
        )

    def _with_keys(self, chunks: tf.data.Dataset) -> tf.data.Dataset:
        skipped = 0 if self._records.tally else self._options.start_step * self._options.step_size

        def add_keys(key: tf.Tensor, block: Block) -> tuple[tf.Tensor, Block]:
            rows = tf.size(block[0], tf.int64)
            return key + rows, (*block, key + tf.range(rows))

        first = random_ops.first_key(self._options, epochs.PARSE)
        return dataset_ops.flat_map(first, lambda key: dataset_ops.scan(chunks, key + skipped, add_keys))

    def _each(self, block: tf.data.Dataset) -> tf.data.Dataset:
        return self._parser.each(dataset_ops.unbatch(dataset_ops.apply(block, lambda _, *given: given)))

    def _whole(self, block: tf.data.Dataset) -> tf.data.Dataset:
        on_block = self._parser.on_block
        assert on_block is not None
        return dataset_ops.apply(block, lambda _, *given: tuple(dataset_ops.copied(*on_block(given))))

    def _strict(self, *block: tf.Tensor) -> tf.data.Dataset:
        if not self._joined:
            return error_handling.one_for_each_row(block, self._explain, self._each)
        ways: list[Attempt] = [self._whole] if self._parser.on_block else []
        return error_handling.first_success(block, self._explain, *ways, lambda one: self._each(one).batch(self._rows))

    def _skipping(self, *block: tf.Tensor) -> tf.data.Dataset:
        done = tf_internals.new_variable(tf.zeros_like(block[0]))

        def mark(row: tf.Tensor, result: Block) -> Block:
            tf.raw_ops.ResourceScatterUpdate(resource=done, indices=[row], updates=tf.ones([1], tf.int64))
            return result

        def count() -> tf.Tensor:
            marks = tf.raw_ops.ReadVariableOp(resource=done, dtype=tf.int64)
            return tf.py_function(self._count, [marks, *block], tf.int64)

        shutdown.protect_exit()
        sound = error_handling.followed_by(dataset_ops.apply(error_handling.numbered(block, self._each), mark), count)
        if not self._joined:
            return sound
        # One more than there can be, so that the count runs before the block is given.
        joined = sound.batch(self._rows + 1)
        return error_handling.once(block, self._whole).concatenate(joined).take(1) if self._parser.on_block else joined

    def _count(self, marks: tf.Tensor, *block: tf.Tensor) -> int:
        tally, failed = self._records.tally, np.flatnonzero(marks.numpy() == 0)
        assert tally is not None
        cause = self._cause(block, failed[0]) if len(failed) and tally.wants_a_cause else ""
        paths = [self._records.locate(place)[0] for place in block[0].numpy()[failed].tolist()]
        with py_dataset.naming_errors():
            tally.records(paths, cause or "a record that failed just once.", len(marks) - len(failed))
        return 0

    def _explain(self, *block: tf.Tensor) -> Block:
        def diagnose(*same: tf.Tensor) -> bytes:
            cause = next(filter(None, (self._cause(same, row) for row in range(len(same[0])))), "")
            return (cause and f'{cause} Mend that, or pass on_error="skip".').encode(errors="surrogateescape")

        return error_handling.unless(tf.reshape(tf.py_function(diagnose, block, tf.string), []), block)

    def _cause(self, block: Block, row: int) -> str:
        fault = self._parser.fault([column[row] for column in block[1:]]).rstrip(". ")
        return fault and f"{''.join(self._records.locate(int(block[0][row])))}: {fault}."
