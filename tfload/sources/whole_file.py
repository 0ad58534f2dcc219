"""`from_files`."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow as tf

from tfload.engine import checks, error_handling
from tfload.engine.budget import Budget
from tfload.engine.dataset import recipes
from tfload.engine.map.block_map import STRING_BYTES, Parsing, Records
from tfload.engine.map.parser import Parser
from tfload.engine.map.skip_counter import Tally
from tfload.engine.options import Options, Shared, check_function
from tfload.engine.pipeline import Extent, Pipeline, finish
from tfload.engine.read import order
from tfload.errors import DataError
from tfload.runtime import dataset_ops, py_dataset
from tfload.runtime.memory import MIB, budget_bytes
from tfload.sources.filesystem import checking, storage
from tfload.sources.filesystem.paths import FolderRule, Paths, expand

if TYPE_CHECKING:
    from typing_extensions import Unpack

_REMOTE_THREADS, _SAMPLES, _WINDOW = 16, 8, 2**18
_TEXT = tf.TensorSpec([], tf.string)


def from_files(path: Paths, parse: Callable[..., Any] | None = None, **shared: "Unpack[Shared]") -> tf.data.Dataset:
    """Batches with one example from each file, as a plain Dataset that goes straight into Keras.

    >>> def parse(name, contents):
    ...     image = tf.image.resize(tf.io.decode_jpeg(contents, 3), (64, 64))
    ...     return image, tf.strings.regex_full_match(name, ".*/cats/.*")
    >>> model.fit(from_files("photos/", parse, shuffle=True), epochs=3)

    Args:
        path: A file, folder, glob or URL, or a list of them. A folder includes its subfolders.
        parse: From a file's name and contents, as strings, to one example. Without it, the elements are those two.
        **shared: As for `from_fixed_records`.

    Raises:
        tfload.Error: For any fault that can be found at the call.
    """
    options = Options.for_files(shared)
    check_function("parse", parse)
    paths = expand(path, FolderRule(has_subfolders=True, note_endings=()))
    tally = Tally() if options.on_error == "skip" else None
    storage.measure_together(paths)
    statuses = checking.sound(_status, paths, tally is not None, is_quick=not storage.is_remote(paths[0]))
    paths = [path for path in paths if path in statuses]
    lengths = np.array([statuses[path].size for path in paths], np.int64)
    remote = any(map(storage.is_url, paths))
    # Only Python can tell a store that is down, which is never skipped, from a file that is damaged.
    fetcher = None
    if remote and (tally or not all(map(storage.is_native, paths))):
        fetcher = _Fetcher(statuses, keeps_outages=tally is not None)
    names = np.array(list(map(os.fsencode, paths)), object)

    def example(name: tf.Tensor, size: tf.Tensor) -> Any:
        contents = tf.autograph.experimental.do_not_convert(_contents)(name, size, fetcher)
        return (name, contents) if parse is None else parse(name, contents)

    # A small file can hold a large image, so the sample has the largest and a spread of the others.
    sampled = {int(lengths.argmax()), *range(0, len(paths), -(-len(paths) // _SAMPLES))}
    samples = [(names[number], lengths[number]) for number in sampled]
    # A batch is charged for files well above the average, and not for all of them being the largest.
    typical = int(max(np.percentile(lengths, 90), lengths.max() / options.step_size))
    records = Records(
        typical + max(map(len, names)),
        lambda: samples,
        lambda place: (paths[place], ""),
        tally,
        _REMOTE_THREADS * remote,
    )

    def build(options: Options) -> Pipeline:
        share = options.share(len(paths))

        def one_pass(key: tf.Tensor) -> tf.data.Dataset:
            count = max(len(share), 1)
            return order.shuffled(count, key) if options.shuffle or options.shuffle_files else order.in_order(count)

        with Budget(budget_bytes(options.memory_budget)) as budget:
            budget.reserve(
                2 * sum(len(name) + STRING_BYTES for name in names) + 16 * min(len(paths), _WINDOW),
                "the names",
                "name fewer",
            )
            parsing = Parsing(Parser(example, [_TEXT, tf.TensorSpec([], tf.int64)]), records, options, budget)
            with tf.device("CPU:0"):
                tables = tf.constant(names), tf.constant(lengths)

            def named(index: tf.Tensor) -> tuple[tf.Tensor, ...]:
                index = index * share.step + share.start
                return index, *(tf.gather(table, index) for table in tables)

            indices = dataset_ops.rebatch(order.each_epoch(options, one_pass), MIB // 1024).take(-1 if share else 0)
            total = None if tally and share else len(paths)
            batches = parsing.batches(dataset_ops.apply(indices, named))
            if fetcher and tally:
                batches = fetcher.stopping_at_outages(batches)
            extent = Extent(total, parsing.example_bytes, int(lengths.sum()) + len(paths) * parsing.example_bytes)
            return finish(batches, extent, options, budget, remote)

    return recipes.made(build, options, True)


def _status(path: str) -> storage.Status:
    with storage.reading(path):
        return storage.status(path)


class _Fetcher:
    """Reads files in Python. Under on_error="skip" its errors are dropped, so an outage is kept and raised later."""

    def __init__(self, statuses: dict[str, storage.Status], keeps_outages: bool) -> None:
        self._statuses, self._keeps_outages = statuses, keeps_outages
        self._outage: DataError | None = None

    def fetch(self, name: Any) -> Any:
        path = os.fsdecode(name)
        status = self._statuses[path]
        # The files after it would each wait as long.
        if outage := self._outage:
            raise DataError(str(outage))
        try:
            with storage.reading(path), storage.open_file(path, status) as file:
                return np.array(file.read(status.size + 1), object)
        except DataError as error:
            if self._keeps_outages and storage.is_outage(error):
                self._outage = error
            raise

    def stopping_at_outages(self, batches: tf.data.Dataset) -> tf.data.Dataset:
        """An error before the next batch, or at the end."""

        def check() -> tf.Tensor:
            return py_dataset.call(self._raise_outage, [], tf.TensorSpec([], tf.bool))[0]

        def forget() -> Any:
            self._outage = None
            return np.True_

        # A new iterator tries the store again.
        start = dataset_ops.apply(
            tf.data.Dataset.range(1), lambda _: py_dataset.call(forget, [], tf.TensorSpec([], tf.bool))
        )
        checked = error_handling.followed_by(batches.filter(lambda *_: check()), check)
        return dataset_ops.keeping(dataset_ops.flat_map(start, lambda _: batches.take(0)).concatenate(checked), batches)

    def _raise_outage(self) -> Any:
        if self._outage:
            raise self._outage
        return np.True_


def _contents(name: tf.Tensor, size: tf.Tensor, fetcher: _Fetcher | None) -> tf.Tensor:
    contents = py_dataset.call(fetcher.fetch, [name], _TEXT)[0] if fetcher else tf.io.read_file(name)
    same = tf.equal(tf.cast(tf.strings.length(contents), tf.int64), size)
    with tf.control_dependencies([checks.require(same, DataError, "its size has changed since the dataset was made")]):
        return tf.identity(contents)
