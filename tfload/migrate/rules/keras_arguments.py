"""Rename the arguments that Keras 3 refuses or would misread, such as `lr` and Keras 1's `border_mode`."""

import ast
import re
from collections.abc import Iterator

from tfload.migrate.catalog import within
from tfload.migrate.lists import Arguments, constant, ending, value
from tfload.migrate.module import Module
from tfload.migrate.rules import tf_keras
from tfload.migrate.source import Edit, Level, Note

NAME = "keras-arguments"

_WEIGHTS = {
    f"{old}_{kind}": f"{new}_{kind}"
    for old, new in (("W", "kernel"), ("U", "recurrent"), ("b", "bias"))
    for kind in ("regularizer", "constraint")
}
_CORE = {**_WEIGHTS, "init": "kernel_initializer", "bias": "use_bias"}
_RECURRENT = {"inner_init": "recurrent_initializer", "inner_activation": "recurrent_activation"}
_CONVOLUTION = r"layers\..*Conv(?:olution)?"
# For the classes whose names below `keras.` match, Keras 1's arguments.
_KERAS_1 = {
    r"layers\.(.*\.)?Dense": {**_CORE, "output_dim": "units"},
    rf"{_CONVOLUTION}\dD": {**_CORE, "nb_filter": "filters", "border_mode": "padding", "subsample": "strides"},
    rf"{_CONVOLUTION}1D": {"filter_length": "kernel_size", "subsample_length": "strides"},
    r"layers\..*Pooling\dD": {"border_mode": "padding", "pool_length": "pool_size", "stride": "strides"},
    r"layers\..*Dropout.*": {"p": "rate"},
    r"layers\.(.*\.)?Embedding": {"init": "embeddings_initializer", "W_regularizer": "embeddings_regularizer"},
    r"layers\.(.*\.)?(LSTM|GRU|SimpleRNN)": {
        **{**_CORE, **_RECURRENT, "output_dim": "units"},
        **{"dropout_W": "dropout", "dropout_U": "recurrent_dropout"},
    },
}
_KERAS_2 = {
    r"optimizers\.(?!schedules).*": {"lr": "learning_rate"},
    r"(.*\.)?Model": {"input": "inputs", "output": "outputs"},
    r"regularizers\.l1": {"l": "l1"},
    r"regularizers\.l2": {"l": "l2"},
    r"callbacks\.ReduceLROnPlateau": {"epsilon": "min_delta"},
    r"utils\.(.*\.)?to_categorical": {"nb_classes": "num_classes"},
}
# How many of an optimizer's first arguments still mean what they did.
_SAME_PLACES = {"sgd": 2, "rmsprop": 2, "adagrad": 1, "adadelta": 3, "adam": 4, "adamax": 4, "nadam": 4}
_GONE = {
    rf"{_CONVOLUTION}\dD": (("nb_row", "nb_col"), "Write kernel_size=(rows, columns)."),
    r"layers\.(.*\.)?(LSTM|GRU|SimpleRNN)": (("input_dim", "input_length"), "Write input_shape=(length, dim)."),
    r"layers\.(.*\.)?BatchNormalization": (("mode",), "Leave out mode=0, and replace any other."),
}
_BATCH_DOT = (
    "Old Keras kept all the leading dimensions of batch_dot's tensors apart, and now only the first is. "
    "If they have more than three, check the result's shape, or use tf.einsum."
)
# Keras 3 refuses these, and they changed nothing that it still does.
_IDLE = {r"callbacks\.TensorBoard": ("batch_size", "write_grads")}


def check(module: Module) -> Iterator[Edit | Note]:
    found = ((module.names.parent.get(node), node, name) for node, name in module.keras_names)
    calls = [(call, name) for call, node, name in found if isinstance(call, ast.Call) and call.func is node]
    old = {call: _renames(_KERAS_1, call, name) for call, name in calls}
    for call, name in calls:
        arguments = Arguments(module.source, call)
        renames = {**old[call], **_renames(_KERAS_2, call, name)}
        yield from (arguments.name(arguments.keywords[before], after) for before, after in renames.items())
        if re.fullmatch(rf"{_CONVOLUTION}2D", name) and within(module.target(call.func), "keras"):
            yield from _kernel(module, call, arguments, any(old.values()))
        idle = [
            keyword
            for kind, names in _IDLE.items()
            if re.fullmatch(kind, name)
            for keyword in call.keywords
            if keyword.arg in names
        ]
        if name.startswith("optimizers."):
            nothing = {"decay": 0, "epsilon": None}
            idle += [keyword for keyword in call.keywords if nothing.get(keyword.arg or "", name) == constant(keyword)]
        yield from arguments.remove(*idle)
        if module.dialect.is_legacy and name == "callbacks.TensorBoard":
            module.packages.add("tensorboard")  # TensorFlow no longer brings it.
        if module.dialect.is_legacy and name == "backend.batch_dot" and within(module.target(call.func), "keras"):
            yield module.source.note(call, NAME, _BATCH_DOT, Level.ADVICE)
        if module.dialect.is_legacy and not tf_keras.is_used(module):
            for node, message in _refused(module, name, call, arguments):
                yield from [module.source.note(node, NAME, message)] if node not in idle else []
    for node in module.names.nodes(ast.Constant) if module.dialect.is_legacy and module.uses_keras else ():
        if node.value == "hard_sigmoid" and not tf_keras.is_used(module):
            message = "Keras 3's hard_sigmoid has the slope 1/6, and it was 1/5. For old weights, write your own."
            yield module.source.note(node, NAME, message)


def _renames(table: dict[str, dict[str, str]], call: ast.Call, name: str) -> dict[str, str]:
    given = [keyword.arg for keyword in call.keywords]
    tables = [renames for kind, renames in table.items() if given and re.fullmatch(kind, name)]
    return {old: new for renames in tables for old, new in renames.items() if old in given and new not in given}


def _kernel(module: Module, call: ast.Call, arguments: Arguments, is_keras_1: bool) -> Iterator[Edit | Note]:
    """Up to Keras 2.3, `Conv2D(24, 5, 5)` had a kernel of 5 by 5. Now it has a stride of 5."""
    if (
        len(call.args) != 3
        or arguments.is_unpacked
        or any(isinstance(size, ast.Tuple | ast.List) for size in call.args)
    ):
        return
    if arguments.keywords.keys() & {"padding", "data_format", "kernel_initializer", "use_bias"}:
        return
    rows, columns = call.args[1:]
    if is_keras_1 or "strides" in arguments.keywords:
        yield from module.source.wrap((arguments.spans[rows][0], arguments.spans[columns][1]), "(", ")")
    elif module.dialect.is_legacy:
        message = (
            "Up to Keras 2.3 these two were the kernel's height and width, and now the second is the stride. "
            "Write them as a pair, or write strides=."
        )
        yield module.source.note(rows, NAME, message)


def _refused(
    module: Module, name: str, call: ast.Call, arguments: Arguments
) -> Iterator[tuple[ast.expr | ast.keyword, str]]:
    keywords = arguments.keywords
    if name.startswith("optimizers.") and "decay" in keywords:
        yield (
            keywords["decay"],
            "Keras 3 ignores decay. Use the schedule InverseTimeDecay(rate, 1, decay) as the learning rate.",
        )
    if (most := _SAME_PLACES.get(name.rpartition(".")[2].lower())) and name.startswith("optimizers."):
        for argument in call.args[most : most + 1]:
            yield argument, "From here on, Keras 3 has other arguments in these places. Pass them by name."
    for kind, (names, remedy) in _GONE.items():
        for gone in [keywords[one] for one in names if one in keywords][:1] if re.fullmatch(kind, name) else ():
            yield gone, f"Keras 3 has no {gone.arg} here. {remedy}"
    if name.startswith("layers.") and "dim_ordering" in keywords:
        yield keywords["dim_ordering"], 'Write data_format="channels_last" for "tf", or "channels_first" for "th".'
    if name != "callbacks.ModelCheckpoint":
        return
    if "period" in keywords:
        yield keywords["period"], "Keras 3 has no period. Leave it out, or give save_freq in steps."
    endings = (".weights.h5",) if constant(keywords.get("save_weights_only")) is True else (".keras", ".h5")
    path = value(arguments.get("filepath", 0))
    if path and (last := ending(path)) is not None and not last.endswith(endings):
        # Renaming it here alone would leave other code loading an old file.
        yield (
            path,
            f"Keras 3 needs this name to end in {' or '.join(endings)}. Change it here, and where it is loaded.",
        )
