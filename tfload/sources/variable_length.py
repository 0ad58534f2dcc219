"""Shard, shuffle, repeat and parse files whose records differ in length, and so are read from front to back."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.engine import checks, error_handling
from tfload.engine.budget import Budget
from tfload.engine.dataset import recipes
from tfload.engine.map.block_map import STRING_BYTES, Parsing, Records
from tfload.engine.map.parser import Parser
from tfload.engine.map.skip_counter import Tally
from tfload.engine.options import Options
from tfload.engine.pipeline import Extent, Pipeline, finish
from tfload.engine.read import order
from tfload.engine.read.shuffle import plan_window
from tfload.errors import DataError, warn
from tfload.runtime import dataset_ops, malloc_trim, tf_internals
from tfload.runtime.cpus import available_cpus
from tfload.runtime.memory import KIB, MIB, budget_bytes, format_bytes
from tfload.sources import compression
from tfload.sources.compression import Content
from tfload.sources.filesystem import checking, storage
from tfload.sources.fixed_length.blocks import AT_ONCE

BUFFER_BYTES = 256 * KIB
_BLOCK_BYTES, _MOST_ROWS = 256 * KIB, 2048
_PLACES, _FEW_PLACES = 100, 8
# An open file's iterators, and its buffers for reading and inflating.
_ITERATOR_BYTES, _OPEN_BYTES, _REMOTE_OPEN_BYTES = 128 * KIB, 3 * BUFFER_BYTES, 3 * MIB
# Blocks that are held for each open file, and what malloc keeps of them.
_HELD_OPEN = 4
# For a stream that has not been measured.
_INFLATION = 10
_PARSED_SAMPLES = 8
_SAMPLED_FILES, _SAMPLED_RECORDS, _SAMPLED_BYTES = 4, 256, 4 * MIB
# From a file's number, the records wanted in a block and their size, to its blocks of (record numbers, records).
Opener = Callable[[tf.Tensor, int, int], tf.data.Dataset]


@dataclasses.dataclass(frozen=True)
class Format:
    """`first` yields a file's first records in Python, and `opener` reads any of the files in a pipeline."""

    unit: str
    first: Callable[[Content], Iterator[bytes]]
    opener: Opener


def survey(paths: list[str], look: Callable[[str], Content], tally: Tally | None) -> list[Content]:
    """The files that have bytes. `look` raises for one that is not of the format."""
    found = checking.sound(look, paths, tally is not None)
    if not (files := [found[path] for path in paths if path in found and found[path].head]):
        raise DataError(f"{next(iter(found))}: it is empty, as are any others. Check that the data was written.")
    return files


def opened(stored: Content, in_python: bool) -> Content:
    """With its inflated head. For TensorFlow's ops it is checked and measured too; Python notices damage by itself."""
    if not stored.compression:
        return stored
    if not in_python and is_native(stored):
        return compression.inflated(stored)
    head = compression.first_bytes(stored, 4 * KIB)
    return dataclasses.replace(stored, size=stored.size * _INFLATION, head=head[: compression.HEAD_BYTES])


def is_native(file: Content) -> bool:
    return compression.is_native(file.path, file.compression, file.is_joined)


def load(
    files: Sequence[Content], kind: Format, parse: Callable[..., Any] | None, options: Options, tally: Tally | None
) -> tf.data.Dataset:
    samples = [_sample(kind, file) for file in files[:: -(-len(files) // _SAMPLED_FILES)]]
    means = [max(1, sum(map(len, found)) // len(found)) for found in samples if found] or [1]
    if not tally and not any(samples) and all(next(kind.first(file), None) is None for file in files):
        raise DataError(
            f"{files[0].path}: there is no {kind.unit} to load in it or in any other file. "
            "Check the files, and any skip_header_lines=."
        )
    shift = 63 - len(files).bit_length()

    def locate(place: int) -> tuple[str, str]:
        return files[place >> shift].path, f", {kind.unit} {place & (1 << shift) - 1:,}"

    spread = [record for found in samples for record in found[:: len(found) // _PARSED_SAMPLES + 1]]
    largest = [max(found, key=len) for found in samples if found]
    parsed = [[record] for record in dict.fromkeys([*spread, *largest])]
    records, size = Records(max(means), lambda: parsed, locate, tally), sum(file.size for file in files)
    about = size // (min(means) + 1) + 1

    def build(options: Options) -> Pipeline:
        with Budget(budget_bytes(options.memory_budget)) as budget:
            # Without skipping, `parse` does not change the count.
            function = None if options.only_counts and not tally else parse
            parser = Parser(function or tf.identity, [tf.TensorSpec([], tf.string)])
            parsing = Parsing(parser, records, options, budget)
            reading = _Reading(files, kind.opener, options, shift)
            reading.plan(max(means), about, budget)
            batches = parsing.batches(order.each_epoch(options, reading.one_pass))
            extent = Extent(None, parsing.example_bytes, size + about * (STRING_BYTES + parsing.example_bytes))
            return finish(batches, extent, options, budget, storage.is_url(files[0].path))

    return recipes.made(build, options, not options.shuffle)


def _sample(kind: Format, file: Content) -> list[bytes]:
    found: list[bytes] = []
    try:
        for record in itertools.islice(kind.first(file), _SAMPLED_RECORDS):
            found.append(record)
            if len(record) * len(found) > _SAMPLED_BYTES:
                break
    except DataError as error:
        # Damage is reported, or skipped, when its turn comes.
        if storage.is_outage(error):
            raise
    return found


def _open_bytes(file: Content) -> int:
    most = _REMOTE_OPEN_BYTES if storage.is_url(file.path) else _OPEN_BYTES
    if file.compression:
        return most + compression.held_bytes(file.state_bytes, file.size)
    return min(most, _ITERATOR_BYTES + 3 * file.size)


class _Reading:
    def __init__(self, files: Sequence[Content], opener: Opener, options: Options, shift: int) -> None:
        self._files, self._opener, self._options, self._shift = files, opener, options, shift
        index, count = options.shard or (0, 1)
        # Whole files save reading, and suit only where the shards then come out alike.
        by_file = len(files) % count == 0 or len(files) >= _FEW_PLACES * count
        self._own = np.arange(len(files), dtype=np.int64)[slice(index, None, count) if by_file else slice(None)]
        self._stride = None if by_file else (index, count)

    def plan(self, record_bytes: int, about: int, budget: Budget) -> None:
        """`about` is a generous estimate of all records."""
        files, options = self._files, self._options
        self._record_bytes, row_bytes = record_bytes, record_bytes + STRING_BYTES + 8
        each = max(map(_open_bytes, files))
        wanted = min(len(self._own), _PLACES) if options.shuffle else 1
        self._lanes = budget.affordable(wanted, each + _HELD_OPEN * row_bytes, share=4)
        budget.reserve(self._lanes * each, "opening the files", "decompress them")
        held = _HELD_OPEN * (self._lanes + 2) * row_bytes
        # Several turns of all lanes have to fit in a window.
        self._rows = budget.affordable(min(_MOST_ROWS, _BLOCK_BYTES // row_bytes), held, share=16)
        budget.reserve(self._rows * held, "reading the files", "make the records smaller")
        if not options.shuffle:
            return
        own = about // (options.shard or (0, 1))[1] + 1
        self._window = plan_window(2 * own, row_bytes, 1, budget)
        malloc_trim.between_epochs(budget, min(self._window.rows, own) * row_bytes, spare=0)
        if self._window.rows < own // self._lanes and self._lanes < _FEW_PLACES:
            enough = format_bytes(6 * own * row_bytes + 8 * MIB)
            warn(
                f"{files[0].path}: shuffle=True can mix only {self._window.rows:,} of about {own:,} records at a "
                "time, because these files are read from front to back. If the data is sorted, batches will be too. "
                f"Split it into more files, or raise memory_budget to about {enough}."
            )

    def one_pass(self, key: tf.Tensor) -> tf.data.Dataset:
        if not self._options.shuffle:
            own = order.permuted(tf.constant(self._own), key) if self._options.shuffle_files else self._own
            return self._never_empty(dataset_ops.flat_map(tf.data.Dataset.from_tensor_slices(own), self._file))
        numbers, groups = order.permuted(tf.constant(self._own), order.subkey(key, -2)), min(AT_ONCE, self._lanes)

        def group(number: tf.Tensor) -> tf.data.Dataset:
            members = tf.data.Dataset.from_tensor_slices(numbers[number::groups])
            return dataset_ops.interleave(members, self._file, self._lanes // groups)

        blocks = dataset_ops.interleave(order.counting(groups), group, groups, min(groups, available_cpus()))
        return self._window.shuffled(self._never_empty(blocks), order.subkey(key, -1))

    def _file(self, number: tf.Tensor) -> tf.data.Dataset:
        def placed(seen: tf.Tensor, block: tuple[tf.Tensor, ...]) -> tuple[tf.Tensor, Any]:
            block = (block[0] + number * (1 << self._shift), block[1])
            after = seen + tf.size(block[0], tf.int64)
            if self._stride is not None:
                index, count = self._stride
                block = tuple(dataset_ops.copied(*(part[(index - seen) % count :: count] for part in block)))
            return after, block

        # Each file starts with another shard, so that short files do not all go to the first.
        return dataset_ops.scan(self._opener(number, self._rows, self._record_bytes + 1), number, placed)

    def _never_empty(self, blocks: tf.data.Dataset) -> tf.data.Dataset:
        """Repeating nothing for ever would hang."""
        if self._options.repeat is not None:
            return blocks
        seen = tf_internals.new_variable(tf.constant(0, tf.int64))

        def count(*block: tf.Tensor) -> tuple[tf.Tensor, ...]:
            tf.raw_ops.AssignAddVariableOp(resource=seen, value=tf.size(block[0], tf.int64))
            return block

        def refuse() -> tf.Tensor:
            total = tf.raw_ops.ReadVariableOp(resource=seen, dtype=tf.int64)
            text = ": a whole pass gave no record, so repeat=None never would. Check the files, and any shard=."
            checks.require(total > 0, DataError, self._files[0].path.encode(errors="surrogateescape"), text)
            return total

        return error_handling.followed_by(dataset_ops.apply(blocks, count), refuse)
