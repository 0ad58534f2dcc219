"""Send producers, readers, batch calls, queues and slim's providers to their drop-ins in tfload.v1."""

import ast
import functools
import re
from collections.abc import Iterator

from tfload.migrate.analysis.module import Module, Use
from tfload.migrate.analysis.names import dotted
from tfload.migrate.catalog import status, tf_name_of, within
from tfload.migrate.editing.redirect import redirect
from tfload.migrate.text.lists import constant
from tfload.migrate.text.source import Edit, Level, Located, Note

NAME = "queue-input"

_INPUT = (
    *("string_input_producer", "slice_input_producer", "range_input_producer", "input_producer"),
    *("limit_epochs", "match_filenames_once", "batch", "shuffle_batch", "batch_join", "shuffle_batch_join"),
    *("maybe_batch", "maybe_shuffle_batch", "maybe_batch_join", "maybe_shuffle_batch_join"),
)
_RUNNING = ("QueueRunner", "add_queue_runner", "start_queue_runners")
QUEUES = ("FIFOQueue", "PaddingFIFOQueue", "RandomShuffleQueue")
_READERS = ("FixedLengthRecordReader", "TFRecordReader", "TextLineReader", "WholeFileReader", "IdentityReader")
_SLIM = ("dataset_data_provider.DatasetDataProvider", "parallel_reader.parallel_read", "prefetch_queue.prefetch_queue")
_TRAIN = ("train.", "python.training.training.", "contrib.slim.train.")
_RUNNER_MODULES = ("train.queue_runner.", "python.training.queue_runner.", "python.training.queue_runner_impl.")
# The names, and each place below `tf.` that has them.
_HOMES = (
    (_INPUT, (*_TRAIN, "python.training.input.")),
    (_RUNNING, (*_TRAIN, *_RUNNER_MODULES)),
    (QUEUES, ("", "queue.", "python.ops.data_flow_ops.")),
    (_READERS, ("", "python.ops.io_ops.")),
    (("PaddingFIFOQueue", "match_filenames_once"), ("io.",)),
    (_SLIM, ("contrib.slim.", "contrib.slim.data.", "contrib.slim.python.slim.data.")),
    (("bucket_by_sequence_length",), ("contrib.training.", "contrib.training.python.training.bucket_ops.")),
)
DROP_INS = {home + name for names, homes in _HOMES for name in names for home in homes}
_LAST_NAMES = {name.rpartition(".")[2] for name in DROP_INS}
_REAL_READER_METHODS = ("num_records_produced", "num_work_units_completed", "serialize_state", "restore_state")
_MIGRATED = re.compile(r"tfload\.(?:v1\.(?!mend_slim|import_meta_graph)|get_next)")
_NO_DROP_IN = ("ParallelReader", "single_pass_read", "PriorityQueue")


@functools.cache
def drop_in(target: str) -> str | None:
    name = tf_name_of(target)
    return f"tfload.v1.{name.rpartition('.')[2]}" if name in DROP_INS else None


def check(module: Module) -> Iterator[Edit | Note]:
    source = module.source
    queue_uses = [use for use in module.uses if use.name in DROP_INS]
    if not (module.tf1_names or module.sessions or any(status(use.name) != "same" for use in queue_uses)):
        # tf.queue also serves eager code, where the drop-ins do not run.
        queue_uses = queue_uses if module.works_with_tf1 and not module.is_modern else []
    for node, why in _left(module):
        message = f"{why}, so it stays on TensorFlow's queue runners, at their speed."
        yield source.note(node, NAME, message, Level.ADVICE)
    # A pipeline that is half converted runs, but gains nothing.
    obstacles = list(_obstacles(module, queue_uses))
    for use, why in obstacles:
        message = f"{why}, so this file's input stays on TensorFlow's queue runners, at their speed."
        yield source.note(use.node, NAME, message, Level.ADVICE)
    has_functions = module.group_has(
        "tf.data", lambda member: member.using(*DROP_INS) or _MIGRATED.search(member.source.text)
    )
    if module.using("train.import_meta_graph") and has_functions:
        yield from redirect(module, NAME, _import_meta_graph)
    if queue_uses and not obstacles:
        subclassed = {base for node in module.names.nodes(ast.ClassDef) for base in node.bases}
        yield from redirect(module, NAME, drop_in, applies=lambda node: node not in subclassed)


def _import_meta_graph(target: str) -> str | None:
    return "tfload.v1.import_meta_graph" if tf_name_of(target) == "train.import_meta_graph" else None


def _obstacles(module: Module, queue_uses: list[Use]) -> Iterator[tuple[Use, str]]:
    for use in module.uses:
        if use.name.endswith("LMDBReader") and not use.is_import:
            yield use, f"tf.{use.name} has no drop-in"
    for use in queue_uses:
        if use.unsure:
            yield use, f"this may not be tf.{use.name}: its first name is reassigned"
    readers = [use for use in queue_uses if use.name.endswith(_READERS) and not use.is_import]
    if readers:
        for _, method in module.method_calls(*_REAL_READER_METHODS):
            yield readers[0], f"a reader's {method.attr} has no drop-in"


def _left(module: Module) -> Iterator[tuple[Located, str]]:
    """Input code that works as it is, and that no drop-in replaces."""
    for use in module.uses:
        parent = module.names.parent.get(use.node)
        if use.is_import or within(use.name, "keras"):
            continue
        if use.name.endswith(_NO_DROP_IN) or use.name.rpartition(".")[0] in DROP_INS:
            yield use.node, f"tf.{use.name} has no drop-in"
        elif use.name in DROP_INS and isinstance(parent, ast.ClassDef):
            yield use.node, f"{parent.name} extends tf.{use.name}"
        elif isinstance(parent, ast.Call) and dotted(parent.func) == ["getattr"] and parent.args[1:]:
            last = constant(parent.args[1])
            may_be_drop_in = last is ... and use.name == "train" and _names_a_drop_in(module)
            if may_be_drop_in or f"{use.name}.{last}".lstrip(".") in DROP_INS:
                yield use.node, "this is looked up by name"


def _names_a_drop_in(module: Module) -> bool:
    texts = (node.value for node in module.names.nodes(ast.Constant) if isinstance(node.value, str))
    return any(text in _LAST_NAMES and text != "batch" for text in texts)
