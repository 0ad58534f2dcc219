"""Small stand-ins that `tfload migrate` writes for removed APIs that have no faithful successor.

Names load on first use, so a program that needs only Python 2's division does not import TensorFlow.
"""

import importlib
from typing import Any

# Each module below this package, and the names that it gives.
_NAMES: dict[str, tuple[str, ...]] = {
    "arithmetic": (
        *("divide", "divide_in_place", "dividing", "round"),
        *("cmp", "cmp_to_key", "comparable", "none_first"),
    ),
    "arrays": (
        *("array", "asarray", "asscalar", "alen", "asfarray", "in1d", "msort", "trapz", "cast"),
        *("NINF", "PZERO", "NZERO", "scalar", "mend_numpy", "divide_arrays", "widen", "sum", "dense", "tostring"),
        *("json_number", "IF_NEEDED"),
    ),
    "files": ("open", "StringIO", "text_file"),
    "frames": ("append_rows", "columns", "ix", "writable"),
    "graphs": (
        *("adjacency_matrix", "laplacian_matrix", "normalized_laplacian_matrix", "connected_component_subgraphs"),
        *("to_numpy_matrix", "to_scipy_sparse_matrix"),
    ),
    "functions": ("filter", "map", "stable_order", "apply", "execfile", "getargspec", "gcd", "resource_filename"),
    "hdf5": ("HDF5File",),
    "sampling": ("Random", "choice", "randint", "randrange", "sample", "shuffle"),
    "scikit_learn": (
        *("KFold", "StratifiedKFold", "LeaveOneOut", "ShuffleSplit", "StratifiedShuffleSplit"),
        *("jaccard_similarity_score", "linear_assignment"),
    ),
    "scipy_images": (
        *("imread", "imsave", "imresize", "imrotate", "imfilter", "imshow"),
        *("toimage", "fromimage", "bytescale", "as_image", "rescale"),
    ),
    "strings": (
        *("as_text", "as_bytes", "text_or_bytes", "decode", "encode", "unicode", "with_text_arguments"),
        *("join", "zfill", "translate", "ord", "float_text", "re_split"),
    ),
    "word_vectors": ("vocab",),
    "removed": ("Removed",),
    "tf1.crf": ("crf",),
    "tf1.flags": ("flags",),
    "tf1.hparams": ("HParams",),
    "tf1.mnist": ("mnist",),
    "tf1.mode_keys": ("ModeKeys",),
    "tf1.rnn": (
        *("OutputProjectionWrapper", "linear", "reuse_variables", "separate", "separate_cells"),
        *("by_scope", "LayerNormBasicLSTMCell", "stack_bidirectional_dynamic_rnn"),
    ),
    "tf1.seq2seq": ("seq2seq",),
    "tf1.vocabulary": ("CategoricalVocabulary", "VocabularyProcessor"),
    "old_keras.backend": (
        *("batch_dot", "data_format", "fmeasure", "hard_sigmoid", "image_dim_ordering", "precision", "recall"),
        *("set_image_dim_ordering", "backend"),
    ),
    "old_keras.compiling": ("compile",),
    "old_keras.datasets": ("load_imdb",),
    "old_keras.layers.initializations": ("initializations", "initializer"),
    "old_keras.layers.changed": (
        *("BatchStatistics", "BatchSum", "Bidirectional", "CornerUpSampling2D", "InstanceNormalization"),
        *("TimeDistributed", "on_any_device"),
    ),
    "old_keras.layers.recurrent": ("Recurrent", "time_distributed_dense"),
    "old_keras.losses": ("losses",),
    "old_keras.layers.own_layers": ("Lambda", "interfaces", "layer"),
    "old_keras.models": (
        *("get_input_at", "get_input_shape_at", "get_output_at", "get_output_shape_at"),
        *("add_loss", "add_metric", "class_weight", "multi_gpu_model", "pop_layer", "predict_classes", "predict_proba"),
    ),
    "old_keras.layers.merging": ("Merge", "Sequential", "merge"),
    "old_keras.optimizers": ("Nadam", "optimizer"),
    "old_keras.package": ("use_tf_keras",),
    "old_keras.saving": ("ModelCheckpoint", "load_model", "load_weights", "save_model", "save_weights"),
    "old_keras.tensorboard": ("TensorBoard",),
    "old_keras.training": ("evaluate_generator", "fit", "fit_generator", "predict_generator"),
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tfload.legacy' has no attribute {name!r}")
    module = importlib.import_module(f"{__name__}.{_HOMES[name]}")
    # A whole module may stand in for one.
    globals()[name] = getattr(module, name, module)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
