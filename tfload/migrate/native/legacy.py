"""Calls of the drop-ins, with their arguments by name."""

import ast
import dataclasses

from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import is_none
from tfload.migrate.native.flow import Refused, calls_in
from tfload.migrate.native.purity import is_harmless
from tfload.migrate.text.lists import constant, is_unpacked

_PRODUCER = "source num_epochs shuffle seed capacity shared_name name cancel_op"
_REST = "allow_smaller_final_batch shared_name name"
PRODUCERS = dict.fromkeys(("string_input_producer", "slice_input_producer", "range_input_producer"), _PRODUCER)
READERS = {
    "FixedLengthRecordReader": "record_bytes header_bytes footer_bytes hop_bytes name encoding",
    "TFRecordReader": "name options",
    "TextLineReader": "skip_header_lines name",
    "WholeFileReader": "name",
}
BATCHERS = {
    "batch": f"tensors batch_size num_threads capacity enqueue_many shapes dynamic_pad {_REST}",
    "shuffle_batch": f"tensors batch_size capacity min_after_dequeue num_threads seed enqueue_many shapes {_REST}",
}
_SIGNATURES = {**PRODUCERS, **READERS, **BATCHERS}
_SOURCES = ("string_tensor", "tensor_list", "limit")
# These tune or name a queue, or say what a loader finds out for itself.
_IDLE = {"capacity", "min_after_dequeue", "num_threads", "name", "options"}
_OBSTACLES = {
    "seed": "a seed fixes its order, which only the drop-ins repeat",
    "enqueue_many": "it uses enqueue_many",
    "shapes": "its batch call is given shapes",
    "shared_name": "it has a shared_name",
    "cancel_op": "it has a cancel_op",
}
Arguments = dict[str, ast.expr]


@dataclasses.dataclass(frozen=True)
class InputCall:
    kind: str
    # Those that decide the data, and that are not None.
    arguments: Arguments


def kind_of(module: Module, node: ast.AST | None) -> str:
    """The name of the drop-in that this calls, or nothing."""
    target = module.target(node.func) if isinstance(node, ast.Call) else ""
    return target.removeprefix("tfload.v1.") if target.startswith("tfload.v1.") else ""


def is_one_file(files: ast.expr) -> bool:
    return isinstance(files, ast.List) and len(files.elts) == 1 and not isinstance(files.elts[0], ast.Starred)


def gathers(module: Module, node: ast.AST) -> list[ast.Call]:
    """The calls in it that collect examples: batch calls of any kind, and enqueues."""
    return [call for call in calls_in(node) if _collects_examples(module, call)]


def _collects_examples(module: Module, call: ast.Call) -> bool:
    name = module.tf_name(call.func)
    if name.startswith(("train.", "contrib.")) and any(word in name for word in ("train.batch", "_batch", "bucket")):
        return True
    is_enqueue = getattr(call.func, "attr", "") in ("enqueue", "enqueue_many")
    return is_enqueue or any(word in kind_of(module, call) for word in ("batch", "bucket", "prefetch"))


def read(module: Module, call: ast.Call) -> InputCall:
    kind = kind_of(module, call)
    if kind not in _SIGNATURES:
        raise Refused(f"`{ast.unparse(call.func)}` has no plain form")
    names = _SIGNATURES[kind].split()
    by_name = dict(zip(names, call.args, strict=False))
    by_name |= {"source" if keyword.arg in _SOURCES else keyword.arg or "": keyword.value for keyword in call.keywords}
    if is_unpacked(call) or not by_name.keys() <= set(names):
        raise Refused(f"the arguments of {kind} cannot all be seen")
    if names[0] not in (*by_name, *_IDLE, "skip_header_lines") or (kind in BATCHERS and "batch_size" not in by_name):
        raise Refused(f"{kind} lacks an argument")
    if constant(by_name.get("shuffle")) is False:
        by_name.pop("seed", None)
    for name, why in _OBSTACLES.items():
        if name in by_name and constant(by_name[name]) is not None and constant(by_name[name]) is not False:
            raise Refused(why)
    for name in _IDLE & by_name.keys():
        if not all(is_harmless(module, inner) or module.tf_name(inner.func) for inner in calls_in(by_name[name])):
            raise Refused(f"its {name} would no longer be computed")
    kept = {name: value for name, value in by_name.items() if name not in {*_IDLE, *_OBSTACLES}}
    return InputCall(kind, {name: value for name, value in kept.items() if name == "shuffle" or not is_none(value)})
