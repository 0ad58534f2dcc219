"""Send tf.contrib.slim to the tf-slim package, and other contrib names to their successors or stand-ins."""

import functools
from collections.abc import Iterator

from tfload.migrate.analysis.module import Module, Use
from tfload.migrate.catalog import exists, removed_private_names, renamed, tf_name_of, within
from tfload.migrate.editing.redirect import redirect
from tfload.migrate.rules.pipelines import queue_input
from tfload.migrate.text.source import Edit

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
_DISTRIBUTIONS = (
    "Bernoulli",
    "Beta",
    "Categorical",
    "Gamma",
    "Laplace",
    "Multinomial",
    "Normal",
    "Uniform",
    "kl_divergence",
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
    **{f"distributions.{name}": f"{_V1}.distributions.{name}" for name in _DISTRIBUTIONS},
    **{f"deprecated.{kind}_summary": f"{_V1}.summary.{kind}" for kind in ("scalar", "histogram", "image", "merge")},
    **{f"rnn.{module}": f"{_V1}.nn.rnn_cell" for module in ("core_rnn_cell", "python.ops.core_rnn_cell_impl")},
    **{"rnn.python.ops.core_rnn_cell": f"{_V1}.nn.rnn_cell", "rnn.LSTMBlockCell": f"{_V1}.nn.rnn_cell.LSTMCell"},
    **{"eager.enable_eager_execution": f"{_V1}.enable_eager_execution", "eager.Variable": f"{_V1}.Variable"},
    **{"linalg": f"{_V1}.linalg", "linalg.LinearOperatorTriL": f"{_V1}.linalg.LinearOperatorLowerTriangular"},
    "tensorboard.plugins.projector": "tensorboard.plugins.projector",
}
_LEARN = ("contrib.learn", "contrib.learn.python.learn")
_MNIST = (*(f"{learn}.datasets.mnist" for learn in _LEARN), "examples.tutorials.mnist.input_data")
_SEQ2SEQ = (
    "contrib.legacy_seq2seq",
    "contrib.legacy_seq2seq.python.ops.seq2seq",
    "nn.seq2seq",
    "models.rnn.seq2seq",
    "python.ops.seq2seq",
)
_CELL_MODULES = (
    "nn.rnn_cell",
    "python.ops.rnn_cell",
    "python.ops.rnn_cell_impl",
    "contrib.rnn.python.ops.core_rnn_cell",
    "contrib.rnn.python.ops.core_rnn_cell_impl",
)
# Below `tf.`, and below `tfload.legacy.`.
STAND_INS = {
    **dict.fromkeys(("contrib.training.HParams", "contrib.training.python.training.hparam.HParams"), "HParams"),
    **dict.fromkeys(_MNIST, "mnist"),
    **dict.fromkeys(("estimator.ModeKeys", *(f"{learn}.ModeKeys" for learn in _LEARN)), "ModeKeys"),
    **{f"{learn}.datasets.base.{name}": f"mnist.{name}" for learn in _LEARN for name in ("Datasets", "maybe_download")},
    **{
        f"{learn}.preprocessing{module}.{name}": name
        for learn in _LEARN
        for module in ("", ".text")
        for name in ("VocabularyProcessor", "CategoricalVocabulary")
    },
    **{
        f"{module}.{name}": f"seq2seq.{name}"
        for module in _SEQ2SEQ
        for name in ("rnn_decoder", "sequence_loss", "sequence_loss_by_example")
    },
    "contrib.seq2seq.sequence_loss": "seq2seq.sequence_loss",
    **{f"contrib.crf.{name}": f"crf.{name}" for name in ("crf_log_likelihood", "crf_decode", "viterbi_decode")},
    **{f"{module}.{name}": "linear" for module in _CELL_MODULES for name in ("_linear", "linear")},
    **{f"{module}.OutputProjectionWrapper": "OutputProjectionWrapper" for module in ("contrib.rnn", *_CELL_MODULES)},
    "contrib.rnn.LayerNormBasicLSTMCell": "LayerNormBasicLSTMCell",
    "contrib.rnn.stack_bidirectional_dynamic_rnn": "stack_bidirectional_dynamic_rnn",
}


@functools.cache
def successor(target: str) -> str | None:
    name = tf_name_of(target)
    if not within(target, "tensorflow"):
        return None
    if stand_in := renamed(name, STAND_INS):
        return f"tfload.legacy.{stand_in}"
    if not name.startswith("contrib."):
        return None
    twin = renamed(name, removed_private_names())
    new = f"{_V1}.{twin}" if twin else renamed(name.removeprefix("contrib."), SUCCESSORS)
    # contrib's inner modules passed on names that tf-slim has at its top alone.
    if new and within(new, "tf_slim") and not exists(new) and exists(flat := f"tf_slim.{new.rpartition('.')[2]}"):
        return flat
    return new if new and exists(new.replace(_V1, "tf")) else None


def _is_gone(target: str) -> bool:
    name = tf_name_of(target)
    is_gone = within(name, "contrib", "examples", *_SEQ2SEQ) and not within(name, "contrib.keras")
    return is_gone and within(target, "tensorflow")


def check(module: Module) -> Iterator[Edit]:
    if not module.using("contrib", "estimator.ModeKeys", "examples", *_SEQ2SEQ, *_CELL_MODULES):
        return
    yield from redirect(module, NAME, successor, _is_gone)
    if module.using("contrib.tensorboard"):
        module.packages.add("tensorboard")
    slim = [
        (use, new)
        for use in module.uses
        if use.node in module.handled and (new := successor(f"tensorflow.{use.name}")) and within(new, "tf_slim")
    ]
    if slim:
        module.packages.add("tf-slim")
    yield from _mend_slim(module, [use for use, _ in slim] + (module.using("contrib.slim") if module.tf1_names else []))


def _mend_slim(module: Module, uses: list[Use]) -> Iterator[Edit]:
    uses = [use for use in uses if not (use.is_import or use.name.endswith(_SOUND) or use.name in queue_input.DROP_INS)]
    if uses and "mend_slim" not in module.source.text and not module.silenced(uses[0].node, NAME):
        # The first use may be in a function that runs last, so the call follows the import.
        for item in uses[0].imports:
            function = module.importing.spell("tfload.v1.mend_slim", item.statement, [item])
            yield module.source.add_after(item.statement, f"{function}()")
