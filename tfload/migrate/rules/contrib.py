"""Send tf.contrib.slim to the tf-slim package, and other contrib names to their exact successors."""

import functools
from collections.abc import Iterator

from tfload.migrate.catalog import below_tf, exists, renamed, within
from tfload.migrate.module import Module, Use
from tfload.migrate.redirect import redirect
from tfload.migrate.rules import queue_input
from tfload.migrate.source import Edit, Note

NAME = "contrib"

_V1 = "tensorflow.compat.v1"
_CELLS = (
    *("BasicLSTMCell", "BasicRNNCell", "GRUCell", "LSTMCell", "LSTMStateTuple", "MultiRNNCell", "RNNCell"),
    *("DeviceWrapper", "DropoutWrapper", "ResidualWrapper"),
)
_STEPS = ("get_global_step", "get_or_create_global_step", "create_global_step", "assert_global_step")
_CHECKPOINTS = ("init_from_checkpoint", "list_variables", "load_checkpoint", "load_variable")
_DATA = ("Dataset", "Iterator", "TextLineDataset", "TFRecordDataset", "FixedLengthRecordDataset")
_DATA_STAGES = (
    *("AUTOTUNE", "CsvDataset", "bucket_by_sequence_length", "copy_to_device", "dense_to_sparse_batch"),
    *("group_by_window", "ignore_errors", "make_batched_features_dataset", "make_csv_dataset", "map_and_batch"),
    *("parallel_interleave", "prefetch_to_device", "sample_from_datasets", "shuffle_and_repeat", "unbatch"),
)
# The parts of tf-slim that work as they are.
_SOUND = ("_initializer", "_initializer_conv2d", "_regularizer", "arg_scope")
# Below `tf.contrib.`. What goes to tf_slim is checked against its table of names.
SUCCESSORS = {
    **dict.fromkeys(("slim", "slim.python.slim", "layers", "framework"), "tf_slim"),
    **{"layers.python.layers": "tf_slim.layers", "framework.python.ops": "tf_slim.ops"},
    **{"losses": "tf_slim.losses", "metrics": "tf_slim.metrics"},
    **{f"framework.{name}": f"{_V1}.train.{name}" for name in (*_STEPS, *_CHECKPOINTS)},
    **{f"framework.{name}": f"{_V1}.{name}" for name in ("nest", "is_tensor", "argsort", "sort")},
    **{f"rnn.{name}": f"{_V1}.nn.rnn_cell.{name}" for name in _CELLS},
    **{f"rnn.static_{kind}rnn": f"{_V1}.nn.static_{kind}rnn" for kind in ("", "bidirectional_", "state_saving_")},
    **{f"data.{name}": f"{_V1}.data.{name}" for name in _DATA},
    **{f"data.{name}": f"{_V1}.data.experimental.{name}" for name in _DATA_STAGES},
    **{f"lookup.{name}": f"{_V1}.lookup.{name}" for name in ("KeyValueTensorInitializer", "TextFileInitializer")},
    **{f"signal.{name}": f"{_V1}.signal.{name}" for name in ("frame", "stft", "inverse_stft", "hann_window")},
    **{"lookup.HashTable": f"{_V1}.lookup.StaticHashTable", "util.constant_value": f"{_V1}.get_static_value"},
    **{f"util.{name}": f"{_V1}.{name}" for name in ("make_ndarray", "make_tensor_proto")},
    "training.checkpoints_iterator": f"{_V1}.train.checkpoints_iterator",
}


@functools.cache
def successor(target: str) -> str | None:
    name = (below_tf(target) or ("",))[0]
    if not within(target, "tensorflow") or not name.startswith("contrib."):
        return None
    new = renamed(name.removeprefix("contrib."), SUCCESSORS)
    # Below slim itself, a missing name is better reported than left on a dead import.
    return new if new and (exists(new) or within(name, "contrib.slim")) else None


def _is_gone(target: str) -> bool:
    name = (below_tf(target) or ("",))[0]
    return within(target, "tensorflow") and within(name, "contrib") and not within(name, "contrib.keras")


def check(module: Module) -> Iterator[Edit | Note]:
    if not module.using("contrib"):
        return
    yield from redirect(module, NAME, successor, _is_gone)
    slim = [
        (use, new)
        for use in module.uses
        if use.node in module.handled and (new := successor(f"tensorflow.{use.name}")) and within(new, "tf_slim")
    ]
    if slim:
        module.packages.add("tf-slim")
    for use, new in slim:
        if not exists(new):
            yield module.source.note(use.node, NAME, f"tf-slim has no {new.removeprefix('tf_slim.')}. Replace it.")
    yield from _mend_slim(module, [use for use, _ in slim] + (module.using("contrib.slim") if module.tf1_names else []))


def _mend_slim(module: Module, uses: list[Use]) -> Iterator[Edit]:
    uses = [use for use in uses if not (use.is_import or use.name.endswith(_SOUND) or use.name in queue_input.DROP_INS)]
    if uses and "mend_slim" not in module.source.text and not module.silenced(uses[0].node, NAME):
        # The first use may be in a function that runs last, so the call follows the import.
        for item in uses[0].imports:
            function = module.importing.spell("tfload.v1.mend_slim", item.statement, [item])
            yield module.source.add_after(item.statement, f"{function}()")
