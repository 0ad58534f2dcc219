"""Find the deterministic start of a per-example graph, and judge whether caching its results pays."""

import dataclasses
import hashlib
from collections.abc import Collection, Sequence
from typing import Any

import tensorflow as tf

from tfload.engine.budget import element_bytes
from tfload.engine.map import subgraph
from tfload.engine.map.subgraph import Subgraph
from tfload.runtime import dataset_ops, graph_copy
from tfload.runtime.memory import KIB

_DECODERS = subgraph.IMAGE_DECODERS | {"DecodeWav", "DecodeCompressed"}
_PARSERS = {"ParseExampleV2", "ParseExample", "ParseSingleExample", "ParseSequenceExampleV2", "ParseTensor"}
_PARSERS |= {"DecodeCSV", "StringToNumber", "StringSplit", "StringSplitV2", "DecodeJSONExample", "DecodeProtoV2"}
# Reading back a result that is this much larger than its record is no quicker than computing it.
_MOST_DECODED_GROWTH, _MOST_PARSED_GROWTH = 64, 2
# For a file that the graph reads, whose size is not known.
_FILE_BYTES = 128 * KIB
_OUTSIDE = subgraph.PYTHON_OPS | subgraph.TF1_CONTROL_FLOW | {"MatchingFiles"}


@dataclasses.dataclass(frozen=True)
class Prefix:
    # Its outputs are numbers of static shapes, which depend on `contents` alone.
    front: Subgraph
    # It takes those, and whichever of the graph's inputs it still needs.
    rest: Subgraph
    # The inputs that the front uses, and the contents of the files that it reads.
    contents: tuple[tf.Tensor, ...]
    # Decoding costs far more than reading a record and taking its fingerprint. Parsing does not, so that is
    # only worth caching if a row can be found by its number, and need not be read.
    decodes: bool

    @property
    def specs(self) -> tuple[tf.TensorSpec, ...]:
        return tuple(map(dataset_ops.spec_of, self.front.outputs))

    @property
    def row_bytes(self) -> int:
        return element_bytes(self.specs, otherwise=0)

    @property
    def is_everything(self) -> bool:
        return [tensor.name for tensor in self.front.outputs] == [tensor.name for tensor in self.rest.outputs]


def find(graph: Subgraph, record: Collection[str], record_bytes: int, constants: Collection[str] = ()) -> Prefix | None:
    """`record` names the inputs that hold the record, and `constants` any that never change.

    The static shapes have to be proven ones.
    """
    sources = set(graph.sources)
    record_ops = {tensor.op for tensor in graph.inputs if tensor.name in record}
    known = record_ops | {tensor.op for tensor in graph.inputs if tensor.name in constants}
    changing = graph.downstream(lambda op: op not in known and (op in sources or not _is_deterministic(op)))
    varying = graph.downstream(lambda op: op in record_ops or op.type == "ReadFile")
    candidates = varying - changing - sources

    def can_be_stored(tensor: tf.Tensor) -> bool:
        is_plain = tensor.dtype.is_bool or tensor.dtype.is_integer or tensor.dtype.is_floating
        return bool(tensor.op in candidates and is_plain and tensor.shape.is_fully_defined())

    rest = subgraph.cut(graph.outputs, sources.__contains__, can_be_stored)
    stored = {tensor.name: tensor for tensor in (*graph.outputs, *rest.inputs) if can_be_stored(tensor)}
    # A function also runs the stateful ops that no output needs.
    if not stored or any(op.op_def.is_stateful and op not in rest.ops for op in changing - sources):
        return None
    front = subgraph.cut(list(stored.values()), sources.__contains__)
    if any(op.op_def.is_stateful for op in set(graph.ops).difference(front.ops, rest.ops)):
        return None
    used = subgraph.cut(front.outputs, sources.__contains__, lambda tensor: tensor.op.type == "ReadFile").inputs
    contents = tuple(tensor for tensor in used if tensor.name not in constants)
    saved = {node.op for node in graph_copy.nodes_of(set(front.ops).difference(rest.ops))}
    prefix = Prefix(front, rest, contents, decodes=not saved.isdisjoint(_DECODERS))
    reads_files = front.has({"ReadFile"})
    if prefix.decodes:
        pays = prefix.row_bytes <= _MOST_DECODED_GROWTH * max(record_bytes, _FILE_BYTES * reads_files)
    else:
        needs_record = reads_files or any(tensor.name in record for tensor in rest.inputs)
        pays = (
            not (needs_record or saved.isdisjoint(_PARSERS)) and prefix.row_bytes <= _MOST_PARSED_GROWTH * record_bytes
        )
    return prefix if pays else None


def _is_deterministic(op: tf.Operation) -> bool:
    """Whether its results depend on its inputs alone. The contents of a file count as an input."""
    if op.type in ("ReadFile", "Const"):
        return True
    for node in graph_copy.nodes_of([op]):
        if node.op in _OUTSIDE or node.op == "ReadFile" or "seed2" in node.attr:
            return False
        # An op that calls functions is judged by their ops.
        if node.op != "Assert" and not graph_copy.called_names(node) and graph_copy.is_stateful(node):
            return False
    return True


def fingerprint(values: Sequence[tf.Tensor]) -> tf.Tensor:
    """One int64 for the contents of a row."""
    parts = tf.concat([tf.fingerprint(value[tf.newaxis]) for value in values], 1)
    return tf.bitcast(tf.fingerprint(parts), tf.int64)[0]


def digest(graph: Subgraph) -> str:
    """A name for what the graph computes, which is the same in every process."""
    checksum = hashlib.sha256(f"{tf.__version__} {[tensor.name for tensor in graph.outputs]}".encode())
    for op in graph.ops:
        checksum.update(_canonical(op.node_def))
        for function in graph_copy.called_functions(op):
            checksum.update(repr(sorted(function.ret.items())).encode())
            for node in function.node_def:
                checksum.update(_canonical(node))
    return checksum.hexdigest()


def _canonical(node: Any) -> bytes:
    """Without the names of functions, which TensorFlow numbers as it traces them, or the order of control inputs."""
    bare = type(node)(name=node.name, op=node.op, input=[name for name in node.input if not name.startswith("^")])
    for name, value in node.attr.items():
        if not (name.startswith("_") or value.HasField("func") or value.list.func):
            bare.attr[name].CopyFrom(value)
    return bare.SerializeToString(deterministic=True)
