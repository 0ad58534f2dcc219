"""Mend names and argument orders from before TensorFlow 1.0, and private names that have moved."""

import ast
import functools
from collections.abc import Iterator

from tfload.migrate.catalog import BEFORE_1_0, below_tf, renamed
from tfload.migrate.lists import Arguments, constant, value
from tfload.migrate.module import Module
from tfload.migrate.redirect import redirect
from tfload.migrate.rules import compat_import
from tfload.migrate.source import Edit, Note

NAME = "old-names"

_ARRAY_OPS = "python.ops.array_ops."
_GRAPH_UTIL = ("convert_variables_to_constants", "extract_sub_graph", "remove_training_nodes")
MOVED = {
    **{f"python.ops.control_flow_ops.{name}": name for name in ("cond", "while_loop", "case", "Assert")},
    **{f"{_ARRAY_OPS}{name}": name for name in ("stack", "unstack")},
    **{f"python.framework.graph_util.{name}": f"graph_util.{name}" for name in _GRAPH_UTIL},
    **{f"python.pywrap_tensorflow.{name}": f"train.{name}" for name in ("NewCheckpointReader",)},
    "python.framework.ops.Tensor": "Tensor",
    "python.framework.ops.IndexedSlices": "IndexedSlices",
    "python.ops.rnn_cell": "nn.rnn_cell",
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
# These swapped two tensors in 1.0, and nothing in a call tells which order it has.
_SWAPPED = ("nn.nce_loss", "nn.sampled_softmax_loss", "nn.weighted_cross_entropy_with_logits")

# How many positional arguments make a call doubtful, and what has happened to them.
_CHANGED = {
    **dict.fromkeys(("concat", "split"), (2, "which moved the axis to the end. Pass the arguments by name")),
    "reverse": (2, "where reverse took a mask. Give it a list of axes"),
    "image.resize_images": (3, "where height and width were two arguments. Give them as a pair"),
    **dict.fromkeys(("zeros_initializer", "ones_initializer"), (1, "where this took a shape. Use tf.zeros or tf.ones")),
}


@functools.cache
def _successor(target: str) -> str | None:
    new = renamed((below_tf(target) or ("",))[0], {**BEFORE_1_0, **MOVED})
    return new and f"tensorflow.compat.v1.{new}"


def check(module: Module) -> Iterator[Edit | Note]:
    if module.uses:
        yield from redirect(module, NAME, _successor)
    is_tf1 = (module.works_with_tf1 or compat_import.applies(module)) and not module.is_modern
    if not (module.tf1_names or is_tf1) or module.unpinned("v2"):
        return
    source, reordered, settled = module.source, False, set[ast.Call]()
    for call in module.calls(*_KEYWORDS, *_LOSSES, f"{_ARRAY_OPS}concat", f"{_ARRAY_OPS}split"):
        name, arguments = module.tf_name(call.func).removeprefix(_ARRAY_OPS), Arguments(source, call)
        if "compat" in module.target(call.func):
            continue
        order = [] if arguments.is_unpacked else _old_order(module, name, call)
        # A `name=` was the op's, and the tag takes its place.
        if name.endswith("_summary") and "name" in arguments.keywords:
            yield from arguments.remove(arguments.keywords["name"])
        yield from map(arguments.name, call.args, order)
        reordered |= bool(order)
        settled.update([call] if order else [])
        for old, new in _KEYWORDS.get(name, {}).items():
            yield from [arguments.name(arguments.keywords[old], new)] if old in arguments.keywords else []
    for call in module.calls("reverse"):
        mask = value(Arguments(source, call).get("dims", 1))
        flags = [constant(one) for one in mask.elts] if isinstance(mask, ast.List | ast.Tuple) else []
        # Today's takes a mask too, as the axes 0 and 1.
        if mask and flags and all(isinstance(flag, bool) for flag in flags):
            yield source.replace(mask, str([axis for axis, flag in enumerate(flags) if flag]))
            yield from (source.rename(keyword, "axis") for keyword in call.keywords if keyword.arg == "dims")
            reordered = True
            settled.add(call)
    is_older = reordered or bool(module.using(*BEFORE_1_0))
    for call in module.calls(*_CHANGED) if is_older else ():
        least, change = _CHANGED[module.tf_name(call.func)]
        if len(call.args) >= least and call not in settled and not _is_newer(module.tf_name(call.func), call):
            yield source.note(call, NAME, f"This file is older than TensorFlow 1.0, {change}.")
    for call in module.calls(*_SWAPPED) if is_older else ():
        if len(call.args) > (0 if "weighted" in module.tf_name(call.func) else 2):
            message = "This file is older than TensorFlow 1.0, which moved the labels. Pass the tensors by name."
            yield source.note(call, NAME, message)


def _is_newer(name: str, call: ast.Call) -> bool:
    """Whether the arguments themselves show that the call has been brought up to date."""
    if name in ("concat", "split"):
        return isinstance(call.args[0], ast.List | ast.ListComp) or type(constant(call.args[-1])) is int
    return len(call.args) > 1 and isinstance(call.args[1], ast.List | ast.Tuple)


def _old_order(module: Module, name: str, call: ast.Call) -> list[str]:
    """The parameters that the positional arguments stood for, if the call cannot be one of TF 1.0's."""
    if not call.args:
        return []
    if name in _LOSSES:
        # TensorFlow 1.x refused these by position. Today's takes them, the other way round.
        return ["logits", "labels", *(["dim"] if name == _LOSSES[0] else []), "name"]
    is_axis = type(constant(call.args[0])) is int
    if name == "concat" and (is_axis or (call.args[1:] and isinstance(call.args[1], ast.List | ast.ListComp))):
        return ["axis", "values", "name"]
    return ["axis", "num_or_size_splits", "value", "name"] if name == "split" and is_axis else []
