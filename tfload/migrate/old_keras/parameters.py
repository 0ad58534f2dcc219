"""What has become of a parameter of old Keras: its new name, and whether its default has changed."""

import ast
import functools
from collections.abc import Iterator

from tfload.migrate.analysis.module import Module
from tfload.migrate.old_keras import tables
from tfload.migrate.text.source import Edit

# An old name, and what it may have become. The first that the new signature has is taken.
_RENAMED = {
    **{"output_dim": "units", "nb_filter": "filters", "filter_length": "kernel_size", "bias": "use_bias"},
    **{"init": "kernel_initializer embeddings_initializer alpha_initializer", "inner_init": "recurrent_initializer"},
    **{"beta_init": "beta_initializer", "gamma_init": "gamma_initializer", "inner_activation": "recurrent_activation"},
    **{f"W_{kind}": f"kernel_{kind} embeddings_{kind}" for kind in ("regularizer", "constraint")},
    **{
        "b_regularizer": "bias_regularizer",
        "b_constraint": "bias_constraint",
        "U_regularizer": "recurrent_regularizer",
    },
    **dict.fromkeys(("subsample", "subsample_length", "stride"), "strides"),
    **{"border_mode": "padding", "dim_ordering": "data_format", "pool_length": "pool_size", "length": "size"},
    **dict.fromkeys(("atrous_rate", "filter_dilation"), "dilation_rate"),
    **{"p": "rate", "dropout_W": "dropout", "dropout_U": "recurrent_dropout", "sigma": "stddev", "std": "stddev"},
    **{"lr": "learning_rate", "l": "l1 l2", "m": "max_value", "low": "minval min_value", "high": "maxval max_value"},
    **{"nb_classes": "num_classes", "nb_words": "num_words", "nb_epoch": "epochs", "epsilon": "min_delta"},
    **{"alpha": "negative_slope", "input_dtype": "dtype", "dim": "axis", "text": "input_text", "y": "x", "X": "x"},
    **dict.fromkeys(("ops", "xs"), "tensors"),
    **dict.fromkeys(("e", "floatx"), "value"),
    **{
        "input_shape": "shape",
        "variable": "x",
        "intensity": "intensity_range",
        "sequence": "generator",
        "instance": "obj",
    },
}
# The defaults of these have changed in spelling alone, or in what is shown.
_SAME_DEFAULT = {
    *("batch_size", "data_format", "dilation_rate", "distribution", "dpi", "dtype", "ema_overwrite_frequency"),
    *("line_length", "log_dir", "name", "padding", "path", "positions", "profile_batch", "ragged", "reduction"),
    *("show_layer_names", "sparse", "strides", "updates", "verbose", "weight_decay", "width", "x", "y"),
}


def written_for(module: Module) -> str:
    """The version whose signatures the file's calls follow."""
    if module.dialect.keras == "tf" and module.dialect.tensorflow == "2":
        return "v2"
    return module.dialect.keras


def changed_defaults(module: Module, name: str, target: str) -> dict[str, str]:
    """For each parameter of the target's, the text that gives it its old default."""
    return dict(_changed_defaults(name, written_for(module), target, module.is_keras_2_3))


@functools.cache
def _changed_defaults(name: str, version: str, target: str, is_keras_2_3: bool) -> dict[str, str]:
    old = tables.signature(version, name) or tables.signature("2", name)
    new = tables.signature(target, name)
    if old is None or new is None or version == "3":
        return {}
    before = {new_name(parameter, new): default for parameter, default in old.defaults.items()}
    if name.endswith("optimizers.Adagrad") and version in ("1", "2"):
        before["initial_accumulator_value"] = "0.0"
    if name.startswith("layers.GRU") and version == "1":
        before["reset_after"] = "False"
    if name.startswith("layers.") and "recurrent_activation" in before and is_keras_2_3:
        before["recurrent_activation"] = "'sigmoid'"
    changed = {
        parameter: default.replace("'", '"').replace(",", ", ")
        for parameter, default in before.items()
        if parameter in new.defaults and not _is_spelling(parameter) and _differ(default, new.defaults[parameter])
    }
    if adds_epsilon_under_root(name, target):
        changed["epsilon"] = changed.get("epsilon", "1e-07") + "**2"
    return changed


def adds_epsilon_under_root(name: str, target: str) -> bool:
    return target == "3" and name in ("optimizers.RMSprop", "optimizers.Adagrad")


def _is_spelling(parameter: str) -> bool:
    return parameter in _SAME_DEFAULT or parameter.endswith("_initializer")


@functools.cache
def _differ(old: str, new: str) -> bool:
    if old in ("", "None", "..."):
        return False
    return new in ("", "...") or ast.literal_eval(old) != ast.literal_eval(new)


def new_name(parameter: str, new: tables.Signature) -> str:
    if parameter in new.defaults:
        return parameter
    return next((name for name in _RENAMED.get(parameter, "").split() if name in new.defaults), parameter)


def spelled(module: Module, default: str, target: str, at: ast.expr) -> str:
    if default == '"hard_sigmoid"' and target == "3":
        return module.importing.spell("tfload.legacy.hard_sigmoid", at)
    return default


def with_defaults(module: Module, node: ast.expr, defaults: dict[str, str], target: str) -> Iterator[Edit]:
    """Bind the old defaults with `functools.partial`, for a class whose arguments cannot be seen."""
    texts = [f", {name}={spelled(module, text, target, node)}" for name, text in defaults.items()]
    partial = module.importing.spell("functools.partial", node)
    return module.source.wrap(module.source.span(node), f"{partial}(", "".join(texts) + ")")
