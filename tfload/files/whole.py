"""`from_files`."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow as tf

from tfload.errors import DataError
from tfload.files import checking, storage
from tfload.files.paths import Paths, expand
from tfload.pipeline import checks, lean, order, pumped, recipes
from tfload.pipeline.batches import finish
from tfload.pipeline.budget import Budget
from tfload.pipeline.options import Options, Shared, check_function
from tfload.pipeline.parser import Parser
from tfload.pipeline.parsing import STRING_BYTES, Parsing, Records
from tfload.pipeline.skipping import Tally
from tfload.resources.memory import MIB, budget_bytes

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
    paths = expand(path, deep=True)
    tally = Tally(os.path.dirname(paths[0])) if options.on_error == "skip" else None
    sizes = checking.sound(_size, paths, tally is not None, is_quick=not storage.is_far(paths[0]))
    paths = [path for path in paths if path in sizes]
    lengths = np.array([sizes[path] for path in paths], np.int64)
    remote = any(map(storage.is_url, paths))
    native = not remote or all(map(storage.is_native, paths))
    names = np.array(list(map(os.fsencode, paths)), object)

    def example(name: tf.Tensor, size: tf.Tensor) -> Any:
        contents = tf.autograph.experimental.do_not_convert(_contents)(name, size, native)
        return (name, contents) if parse is None else parse(name, contents)

    # A small file can hold a large image, so the sample has the largest and a spread of the others.
    sampled = {int(lengths.argmax()), *range(0, len(paths), -(-len(paths) // _SAMPLES))}
    samples = [(names[number], lengths[number]) for number in sampled]
    # A batch is charged for files well above the average, and not for all of them being the largest.
    typical = int(max(np.percentile(lengths, 90), lengths.max() / options.step_size))
    records = Records(typical + max(map(len, names)), samples, paths.__getitem__, tally, _REMOTE_THREADS * remote)

    def build(options: Options) -> tf.data.Dataset:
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

            indices = lean.rebatch(order.each_epoch(options, one_pass), MIB // 1024).take(-1 if share else 0)
            total = None if tally and share else len(paths)
            return finish(
                parsing.batches(lean.apply(indices, named)), total, options, budget, parsing.example_bytes, remote
            )

    return recipes.made(build, options, True)


def _size(path: str) -> int:
    with storage.reading(path):
        return storage.size(path)


def _contents(name: tf.Tensor, size: tf.Tensor, native: bool) -> tf.Tensor:
    def fetch(given: Any, length: Any) -> Any:
        path = os.fsdecode(given)
        with storage.reading(path), storage.open_file(path) as file:
            return np.array(file.read(int(length) + 1), object)

    contents = tf.io.read_file(name) if native else pumped.call(fetch, [name, size], _TEXT)[0]
    same = tf.equal(tf.cast(tf.strings.length(contents), tf.int64), size)
    with tf.control_dependencies([checks.require(same, DataError, "its size has changed since the dataset was made")]):
        return tf.identity(contents)
