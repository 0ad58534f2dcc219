"""Mend names and argument orders from before TensorFlow 1.0, and private names that have moved."""

import ast
import functools
from collections.abc import Iterator

from tfload.migrate.analysis.module import Module
from tfload.migrate.catalog import (
    BEFORE_1_0,
    exists,
    removed_private_names,
    renamed,
    status,
    tf_name_of,
    within,
)
from tfload.migrate.editing.redirect import redirect
from tfload.migrate.evidence.tensorflow import has_axis_first, has_axis_last
from tfload.migrate.rules.tensorflow import compat_import
from tfload.migrate.text.lists import Arguments, argument_of, constant
from tfload.migrate.text.source import Edit, Note

NAME = "old-names"

_ARRAY_OPS = "python.ops.array_ops."
# Where the table of private names knows no successor.
MOVED = {
    **dict.fromkeys(("python.ops.rnn_cell", "python.ops.rnn_cell_impl", "models.rnn.rnn_cell"), "nn.rnn_cell"),
    **{
        f"{module}.{kind}rnn": f"nn.static_{kind}rnn"
        for module in ("python.ops.rnn", "models.rnn.rnn")
        for kind in ("", "bidirectional_")
    },
    **{f"python.ops.array_ops.{old}": new for old, new in (("pack", "stack"), ("unpack", "unstack"))},
    **{f"python.ops.math_ops.{old}": BEFORE_1_0[old] for old in ("mul", "sub", "select", "batch_matmul")},
    "python.util.nest.is_sequence": "nest.is_nested",
    "python.pywrap_tensorflow.NewCheckpointReader": "train.NewCheckpointReader",
}
_KEYWORDS = {
    "image_summary": {"tag": "name", "max_images": "max_outputs"},
    "scalar_summary": {"tags": "name", "values": "tensor"},
    "histogram_summary": {"tag": "name"},
    "audio_summary": {"tag": "name"},
    "batch_matmul": {"x": "a", "y": "b", "adj_x": "adjoint_a", "adj_y": "adjoint_b"},
    "select": {"t": "x", "e": "y"},
    "concat": {"concat_dim": "axis"},
    "split": {"split_dim": "axis", "num_split": "num_or_size_splits"},
    "nn.sigmoid_cross_entropy_with_logits": {"targets": "labels"},
}
_LOSSES = tuple(f"nn.{kind}_cross_entropy_with_logits" for kind in ("softmax", "sparse_softmax", "sigmoid"))
# What the positional arguments were before 1.0, where nothing in a call tells which order it has.
_ORDER_BEFORE_1_0 = {
    **dict.fromkeys(("nn.nce_loss", "nn.sampled_softmax_loss"), "weights biases inputs labels num_sampled num_classes"),
    "nn.weighted_cross_entropy_with_logits": "logits labels pos_weight name",
    "nn.ctc_loss": "inputs labels sequence_length",
    "concat": "axis values name",
    "split": "axis num_or_size_splits value name",
}
_MASK = "Before TensorFlow 1.0 reverse took a mask. Give it a list of axes."


@functools.cache
def successor(target: str) -> str | None:
    name = tf_name_of(target)
    new = renamed(name, {**BEFORE_1_0, **MOVED}) or renamed(name, removed_private_names())
    return f"tensorflow.compat.v1.{new}" if new and not new.startswith("-") and exists(f"tf.{new}") else None


def _is_gone(target: str) -> bool:
    name = tf_name_of(target)
    return within(name, "python", "models") and status(name) == "gone"


def check(module: Module) -> Iterator[Edit | Note]:
    if not module.uses:
        return
    yield from redirect(module, NAME, successor, _is_gone)
    yield from _patches(module)
    is_tf1 = (module.works_with_tf1 or compat_import.applies(module)) and not module.is_modern
    if not (module.tf1_names or is_tf1) or module.unpinned("v2"):
        return
    for call in module.calls(*_KEYWORDS, *_LOSSES, *_ORDER_BEFORE_1_0, f"{_ARRAY_OPS}concat", f"{_ARRAY_OPS}split"):
        name, arguments = module.tf_name(call.func).removeprefix(_ARRAY_OPS), Arguments(module.source, call)
        if "compat" in module.target(call.func):
            continue
        # A `name=` was the op's, and the tag takes its place.
        if name.endswith("_summary") and "name" in arguments.keywords:
            yield from arguments.remove(arguments.keywords["name"])
        yield from map(arguments.name, call.args, [] if arguments.is_unpacked else _old_order(module, name, call))
        yield from module.source.rename_keywords(call, _KEYWORDS.get(name, {}))
    yield from _reverse(module)
    if module.dialect.tensorflow == "0":
        yield from _before_1_0(module)


def _patches(module: Module) -> Iterator[Edit]:
    """`tf.python.control_flow_ops = tf` mended Keras 1 on TensorFlow 0.11, and fails now."""
    for node in module.attributes.get("control_flow_ops", ()):
        statement = module.names.parent.get(node)
        if isinstance(statement, ast.Assign) and node in statement.targets and module.tf_name(node.value) == "python":
            yield module.source.remove(statement)


def _old_order(module: Module, name: str, call: ast.Call) -> list[str]:
    """The parameters that the positional arguments stood for, if the call is not one of TF 1.0's."""
    if name in _LOSSES:
        # TensorFlow 1.x refused these by position. Today's takes them, the other way round.
        return ["logits", "labels", *(["dim"] if name == _LOSSES[0] else []), "name"]
    order = _ORDER_BEFORE_1_0.get(name, "").split()
    is_old = module.dialect.tensorflow == "0"
    if name in ("concat", "split"):
        is_old = has_axis_first(name, call) or (is_old and not has_axis_last(name, call))
    return order if is_old and len(call.args) <= len(order) else []


def _reverse(module: Module) -> Iterator[Edit | Note]:
    source = module.source
    for call in module.calls("reverse"):
        mask = argument_of(call, "dims", 1)
        flags = [constant(item) for item in mask.elts] if isinstance(mask, ast.List | ast.Tuple) else []
        # Today's takes a mask too, as the axes 0 and 1.
        if mask and flags and all(isinstance(flag, bool) for flag in flags):
            yield source.replace(mask, str([axis for axis, flag in enumerate(flags) if flag]))
            yield from source.rename_keywords(call, {"dims": "axis"})
        elif mask and module.dialect.tensorflow == "0" and not any(type(flag) is int for flag in flags):
            yield source.note(call, NAME, _MASK)


def _before_1_0(module: Module) -> Iterator[Edit]:
    source = module.source
    for call in module.calls("image.resize_images"):
        sizes = call.args[1:3]
        is_method = len(sizes) == 2 and "method" in source.text_of(sizes[1]).lower()
        if len(sizes) == 2 and not isinstance(sizes[0], ast.List | ast.Tuple) and not is_method:
            spans = Arguments(source, call).spans
            yield from source.wrap((spans[sizes[0]][0], spans[sizes[1]][1]), "(", ")")
    for call in module.calls("zeros_initializer", "ones_initializer"):
        if call.args and isinstance(call.func, ast.Attribute):
            yield source.rename(call.func, call.func.attr.removesuffix("_initializer"))
    for call, method in module.method_calls("reuse_variables"):
        if module.tf_name(getattr(method.value, "func", method)) == "get_variable_scope":
            module.take(source.span(call))
            yield source.replace(call, module.importing.spell("tfload.legacy.reuse_variables", call) + "()")
