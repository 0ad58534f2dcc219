"""What in a file Keras 3 lacks, or does otherwise in a way that no rewrite mends.

It errs towards tf-keras, which runs all that Keras 3 would have.
"""

import ast
import collections
import re
from collections.abc import Iterator

from tfload.migrate.analysis import sources
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Dotted, Function, Imported, last_part
from tfload.migrate.catalog import within
from tfload.migrate.old_keras import arguments, calls, tables
from tfload.migrate.text.lists import argument_of, constant, ending, has_keyword, is_unpacked, value

# Of models, layers, optimizers and tensors. Only programs from before Keras 3 have these.
REMOVED_ATTRIBUTES = (
    *(f"get_{side}{kind}_at" for side in ("input", "output") for kind in ("", "_shape", "_mask")),
    *("_keras_shape", "_make_predict_function", "_make_train_function", "metrics_tensors"),
)
# Today's code has these names too.
_CHANGED_ATTRIBUTES = (
    *("_keras_history", "_inbound_nodes", "inbound_nodes", "outbound_nodes", "get_updates", "add_update"),
    *("reset_states", "input_names"),
    *("output_shape", "input_shape", "get_shape", "trainable", "metrics_names", "add_loss", "add_metric", "to_json"),
    *("train_on_batch", "test_on_batch", "get_config", "updates", "validation_data"),
)
_WITH_SAVED_MODELS = ("load_model", "model_from_json", "model_from_config", "clone_model")
_SETTINGS = (
    *("backend", "clear_session", "epsilon", "floatx", "image_data_format", "int_shape", "set_epsilon", "set_floatx"),
    *("set_image_data_format", "cast_to_floatx"),
)
_NEED_A_GRAPH = ("function", "gradients", "learning_phase", "set_learning_phase", "in_train_phase", "variable", "eval")
_OF_TENSORFLOW = (
    "keras",
    "data",
    "config",
    "io",
    "gfile",
    "logging",
    "flags",
    "app",
    "test",
    "__version__",
    "random.set_seed",
)
_SUBCLASSED_FREELY = ("utils.Sequence", "preprocessing")
_TF_KERAS_ARGUMENTS = (
    *("trainable", "activity_regularizer", "restore_best_weights", "mask_zero", "interpolation", "sparse"),
)
_BLOCKS = Function | ast.For | ast.While
_REMOVED_STRINGS = ("logcosh", "kullback_leibler_divergence", "lr")
MASKS = r"\bmask_zero\b|\bMasking\("
_ON_KERAS_3 = ("image_dim_ordering", "set_image_dim_ordering", "precision", "recall", "fmeasure")


def of(module: Module) -> Iterator[tuple[ast.stmt | ast.expr, str]]:
    """Each place, with what it needs."""
    yield from _names(module)
    for call, name in calls.of_names(module):
        yield from ((call, need) for need in _of_call(module, call, name))
    for name in (*REMOVED_ATTRIBUTES, *_CHANGED_ATTRIBUTES):
        nodes = (node for node in module.attributes.get(name, ()) if not _is_own(module, node))
        yield from ((node, f".{name}") for node in nodes)
    # Keras 3's Sequential has neither until it is called on a tensor.
    if sources.mentions(module, r"Sequential\("):
        for name in ("input", "output"):
            yield from ((node, f".{name}") for node in module.attributes.get(name, ()) if not _is_own(module, node))
    yield from _methods(module)
    yield from _dimension_values(module)
    for node in (*module.attributes.get("decay", ()), *module.attributes.get("lr", ())):
        is_changed = node.attr == "decay" or isinstance(node.ctx, ast.Store)
        if is_changed and getattr(node.value, "attr", "") == "optimizer":
            yield node, f"optimizer.{node.attr}"
    yield from ((use.node, f"tf.{use.name}") for use in module.tf1_names if isinstance(use.node, ast.expr))
    yield from (
        (node, "an op on a model's own tensors") for node in _ops(module) if not _is_self_contained(module, node)
    )
    if module.keras_names:
        for node in module.names.nodes(ast.Constant):
            if isinstance(node.value, str) and node.value in _REMOVED_STRINGS:
                yield node, f"the name {node.value!r}"


def _dimension_values(module: Module) -> Iterator[tuple[ast.expr, str]]:
    """`shape[1].value`, which only graph mode has."""
    for node in module.attributes.get("value", ()):
        if isinstance(node.value, ast.Subscript) and getattr(node.value.value, "attr", "") == "shape":
            yield node, "a dimension's value"


def _is_own(module: Module, node: ast.Attribute) -> bool:
    """`self.input_shape`, `args.trainable` and the like."""
    return node.attr not in REMOVED_ATTRIBUTES and last_part(node.value).lower() in ("self", "args", "flags")


def _names(module: Module) -> Iterator[tuple[ast.stmt | ast.expr, str]]:
    for node, name in calls.named(module):
        parent, last = module.names.parent[node], name.rpartition(".")[2]
        if name.startswith("="):
            if name.startswith(("=tfload", "=tf_keras", "=tensorflow")) and last not in _ON_KERAS_3:
                yield node, last
        elif (not tables.has("3", name) and tables.has("v1", name)) or last in _WITH_SAVED_MODELS:
            yield node, f"keras.{name}"
        elif isinstance(parent, ast.ClassDef) and not within(name, *_SUBCLASSED_FREELY):
            yield parent, f"a subclass of {last}"
        elif name == "layers.merge" or (name == "layers" and module.names.call_of(node)):
            yield node, "merge"
        elif name.startswith("optimizers") and not module.names.call_of(node):
            yield node, "an optimizer that is chosen at run time"
        elif name.startswith("initializers.") and not isinstance(
            module.names.parent.get(parent), ast.keyword | ast.Call
        ):
            yield node, "an initializer that layers share"
        elif name == "callbacks.LambdaCallback" or last in ("ActivityRegularization", "Masking"):
            yield node, last


def _of_call(module: Module, call: ast.Call, name: str) -> Iterator[str]:
    keras_call = arguments.KerasCall(module, call, name, "3")
    is_replaced = name == "callbacks.ModelCheckpoint" and module.dialect.keras != "tf"
    yield from (f"{parameter}=" for parameter in keras_call.lacking() if not is_replaced)
    passed = keras_call.by_name
    if name.startswith(("layers.", "optimizers.")) and any(keyword.arg is None for keyword in call.keywords):
        yield "arguments that cannot be seen"
    if "global_clipnorm" in passed and "clipvalue" in passed:
        yield "clipnorm with clipvalue"
    yield from (f"{parameter}=" for parameter in _TF_KERAS_ARGUMENTS if parameter in passed)
    if name == "layers.Lambda" and makes_variables(module, call):
        yield "a Lambda that makes variables"
    if name == "callbacks.ModelCheckpoint" and not is_replaced:
        yield "ModelCheckpoint's file names"
    if name.endswith("Model"):
        outputs = value(passed.get("outputs")) or next(iter(call.args[1:]), None)
        lists = [
            node for node in sources.values_or_itself(module, outputs) if isinstance(node, ast.List | ast.ListComp)
        ]
        if any(len(getattr(candidate, "elts", ())) != 1 for candidate in lists):
            yield "a model with several outputs"
    texts = (node.value for node in ast.walk(passed.get("name", ast.Pass())) if isinstance(node, ast.Constant))
    if any("/" in str(text) for text in texts):
        yield "a layer's name with a slash"
    if isinstance(label := constant(passed.get("name")), str) and _is_a_key(module, label):
        yield "targets by their output's name"


def makes_variables(module: Module, layer: ast.Call) -> bool:
    """Whether a Lambda's function does."""
    function = argument_of(layer, "function", 0)
    home, definitions = sources.values_of(module, function)
    for definition in filter(None, definitions or [function]):
        nodes = ast.walk(definition) if isinstance(definition, ast.AST) else ()
        for call in (node for node in nodes if isinstance(node, ast.Call)):
            is_layer_call = isinstance(call.func, ast.Call)
            if is_layer_call or home.target(call.func).endswith(("backend.ones", "backend.zeros", "backend.eye")):
                return True
    return False


def _is_python_list(module: Module, node: ast.expr | None) -> bool:
    """Whether it is a list of examples, and not one with an array for each input or output."""
    values = sources.values_or_itself(module, node)
    return all(
        isinstance(value, ast.ListComp)
        or (isinstance(value, ast.List) and all(isinstance(item, ast.Constant) for item in value.elts))
        for value in values
    )


def _is_a_key(module: Module, name: str) -> bool:
    return name in sources.captures(module, r"""[{,]\s*["'](?=([^"'\n]*)["']\s*:(?!\s*\{))""")


def _methods(module: Module) -> Iterator[tuple[ast.expr, str]]:
    optimizers = collections.Counter[str]()
    for call, method in calls.of_methods(module, "compile", "fit"):
        keras_call = arguments.KerasCall(module, call, f"Model.{method.attr}", "3")
        yield from ((call, f"{parameter}=") for parameter in keras_call.lacking())
        if "sample_weight" in keras_call.by_name:
            yield call, "sample_weight="
        if method.attr == "fit" and any(_is_python_list(module, value(keras_call.by_name.get(name))) for name in "xy"):
            yield call, "examples in a list"
        optimizer = value(keras_call.by_name.get("optimizer"))
        if isinstance(optimizer, Dotted):
            optimizers[ast.unparse(optimizer)] += 1
            makers = [maker for maker in sources.values_of(module, optimizer)[1] if isinstance(maker, ast.Call)]
            block = module.names.nearest(call, _BLOCKS)
            is_apart = any(module.names.nearest(maker, _BLOCKS) is not block for maker in makers)
            if is_apart or (makers and optimizers[ast.unparse(optimizer)] > len(makers)):
                yield call, "an optimizer that may serve two models"
    for call, method in calls.of_methods(module, *calls.GENERATOR_METHODS):
        if is_unpacked(call) or len(call.args) > (7 if method.attr == "fit_generator" else 2):
            yield call, f"{method.attr} with arguments that cannot be seen"
        is_plain = sources.kind(module, argument_of(call, "generator", 0)) == "generator"
        if has_keyword(call, "samples_per_epoch") and module.dialect.keras == "2" and not is_plain:
            yield call, "samples_per_epoch="
    for call, method in module.method_calls("pop", "save_weights", "load_weights", "save"):
        if getattr(method.value, "attr", "") == "layers":
            yield call, "layers.pop()"
        elif method.attr != "pop" and module.dialect.keras == "tf":
            is_refused = not takes_the_name(call, method, "3")
            if is_refused and is_model(module, method):
                yield call, f"{method.attr}'s file names"


def takes_the_name(call: ast.Call, method: ast.Attribute, target: str) -> bool:
    """Whether the target's own method writes or reads HDF5 under the name that the call gives."""
    last = ending(argument_of(call, "filepath", 0)) or ""
    if method.attr == "save_weights" and target == "3":
        return last.endswith(".weights.h5")
    return last.endswith((".h5", ".hdf5")) and not last.endswith(".weights.h5")


def is_model(module: Module, method: ast.Attribute) -> bool:
    """Whether it may be a model that saves here. Images, sessions and much else have a `save` too."""
    if method.attr != "save":
        return True
    values = [binding for binding in sources.values_of(module, method.value)[1] if isinstance(binding, ast.expr)]
    texts = [
        module.source.text_of(method.value),
        *(ast.unparse(getattr(binding, "func", binding)) for binding in values),
    ]
    return any(
        re.search(r"(?i)model|sequential|net\b|network|coder|generator|discriminator|classifier", text)
        for text in texts
    )


def _ops(module: Module) -> Iterator[ast.expr]:
    for node, name in calls.named(module):
        if name.startswith("backend.") and name.removeprefix("backend.") not in _SETTINGS:
            yield node
    if module.uses_keras:
        for use in module.uses:
            if isinstance(use.node, ast.expr) and use.name and not within(use.name, *_OF_TENSORFLOW):
                yield use.node


def _is_self_contained(module: Module, op: ast.expr) -> bool:
    """Whether it works on literals, or inside a function such as a loss, on that function's arguments alone."""
    if last_part(op) in (*_NEED_A_GRAPH, "get_value", "set_value", "Variable", "py_func"):
        return False
    call = module.names.call_of(op)
    if call and not any(isinstance(node, ast.Name) for argument in call.args for node in ast.walk(argument)):
        return True
    function = module.names.nearest(op, Function | ast.Lambda)
    if function is None:
        return call is not None and all(module.target(getattr(argument, "func", argument)) for argument in call.args)
    if len(function.args.args) - len(function.args.defaults) > 2:
        return False
    nodes = list(ast.walk(function))
    if any(isinstance(node, ast.Call) and isinstance(node.func, ast.Call) for node in nodes):
        return False  # It builds layers.
    own = {node.arg for node in nodes if isinstance(node, ast.arg)} - {"self"}
    own |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    free = (node for node in nodes if isinstance(node, ast.Name) and node.id not in own)
    fixed = Imported | ast.FunctionDef | ast.Constant
    return all(isinstance(binding, fixed) for node in free for binding in module.names.values(node))
