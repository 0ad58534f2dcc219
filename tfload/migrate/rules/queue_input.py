"""Send producers, readers and batch calls to their drop-ins in tfload.v1."""

import ast
from collections.abc import Iterator

from tfload.migrate.module import Module, Use
from tfload.migrate.names import Imported
from tfload.migrate.source import Edit, Note

NAME = "queue-input"

_IN_TRAIN = (
    *("string_input_producer", "slice_input_producer", "range_input_producer", "input_producer"),
    *("limit_epochs", "match_filenames_once", "batch", "shuffle_batch", "batch_join", "shuffle_batch_join"),
    *("maybe_batch", "maybe_shuffle_batch", "maybe_batch_join", "maybe_shuffle_batch_join"),
)
_RUNNING = ("QueueRunner", "add_queue_runner", "start_queue_runners")
_QUEUES = ("FIFOQueue", "PaddingFIFOQueue", "RandomShuffleQueue")
_READERS = ("FixedLengthRecordReader", "TFRecordReader", "TextLineReader", "WholeFileReader", "IdentityReader")
_REAL_READER_METHODS = {"num_records_produced", "num_work_units_completed", "serialize_state", "restore_state"}
_SLIM = ("dataset_data_provider.DatasetDataProvider", "parallel_reader.parallel_read", "prefetch_queue.prefetch_queue")
DROP_INS = {
    *(f"train.{name}" for name in (*_IN_TRAIN, *_RUNNING)),
    *(f"train.queue_runner.{name}" for name in _RUNNING),
    *(*_READERS, *_QUEUES),
    *(f"contrib.slim.{name}" for name in _SLIM),
    "contrib.training.bucket_by_sequence_length",
}
_DROP_IN_NAMES = {name.rpartition(".")[2] for name in DROP_INS}


def _stays_on_queues(use: Use) -> bool:
    last = use.name.rpartition(".")[2]
    return last == "LMDBReader" or (use.name.startswith("python.training.") and last in _DROP_IN_NAMES)


def check(module: Module) -> Iterator[Edit | Note]:
    source = module.source
    uses = [use for use in module.uses if not use.is_import]
    convertible = [use for use in uses if use.name in DROP_INS]
    obstacles = [(use, f"tf.{use.name} has no drop-in") for use in uses if _stays_on_queues(use)]
    obstacles += [
        (use, f"this may not be tf.{use.name}: its first name is reassigned") for use in convertible if use.unsure
    ]
    attributes = (
        {node.attr for node in ast.walk(source.tree) if isinstance(node, ast.Attribute)} if convertible else set()
    )
    for method in sorted(attributes & _REAL_READER_METHODS):
        obstacles += [(use, f"a reader's {method} has no drop-in") for use in convertible if use.name in _READERS][:1]
    bound = module.names.bindings("tfload")
    if not all(isinstance(value, Imported) and value.target in ("tfload", "tfload.v1") for value in bound):
        obstacles += [(use, "the name tfload means something else here") for use in convertible[:1]]
    # A pipeline that is half converted runs, but gains nothing.
    for use, why in obstacles:
        message = f"{why}, so this file's input stays on TensorFlow's queue runners, at their speed."
        yield source.note(use.node, NAME, message)
    if obstacles:
        return
    at_top = any(isinstance(value, Imported) and value.statement.col_offset == 0 for value in bound)
    for use in convertible:
        assert isinstance(use.node, ast.expr)
        yield source.replace(use.node, f"tfload.v1.{use.name.rpartition('.')[2]}")
        if not at_top:
            # Beside the import that it replaces, so that it is in scope wherever that was.
            yield from (source.add_after(statement, "import tfload") for statement in use.imports)
