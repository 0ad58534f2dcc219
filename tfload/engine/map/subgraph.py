"""A part of a graph: the ops between some inputs and some outputs."""

import dataclasses
import functools
import graphlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow as tf

from tfload.engine.budget import element_bytes
from tfload.runtime import dataset_ops, graph_copy, tf_internals

PYTHON_OPS = tf_internals.PYTHON_OPS
TF1_CONTROL_FLOW = frozenset({"Switch", "RefSwitch", "Merge", "Enter", "RefEnter", "Exit", "NextIteration", "LoopCond"})
IMAGE_DECODERS = frozenset(
    {"DecodeJpeg", "DecodeAndCropJpeg", "DecodePng", "DecodeGif", "DecodeBmp", "DecodeImage", "DecodeWebP"}
)


@dataclasses.dataclass(frozen=True)
class Subgraph:
    """The ops that compute `outputs` from `inputs`, each after those that it needs."""

    inputs: tuple[tf.Tensor, ...]
    ops: tuple[tf.Operation, ...]
    outputs: tuple[tf.Tensor, ...]

    @property
    def sources(self) -> list[tf.Operation]:
        """The ops that make the inputs."""
        return list(dict.fromkeys(tensor.op for tensor in self.inputs))

    @functools.cached_property
    def nodes(self) -> list[Any]:
        """The definition of every op but the constants, which can be huge. Those inside functions too."""
        return list(graph_copy.nodes_of(self.ops))

    def has(self, types: Iterable[str]) -> bool:
        return not {node.op for node in self.nodes}.isdisjoint(types)

    @functools.cached_property
    def seeds(self) -> list[tuple[int, int]]:
        """Those of each random op that has some."""
        pairs = [(node.attr["seed"].i, node.attr["seed2"].i) for node in self.nodes if "seed2" in node.attr]
        return list(filter(any, pairs))

    def downstream(self, is_start: Callable[[tf.Operation], bool]) -> set[tf.Operation]:
        """The ops that `is_start` picks, among the sources too, and all that depend on them."""
        reached = set(filter(is_start, self.sources))
        for op in self.ops:
            if is_start(op) or not reached.isdisjoint(parents(op)):
                reached.add(op)
        return reached

    def largest_bytes(self, otherwise: int = 0) -> int:
        """The size of the largest tensor that it makes. One with no static size counts as `otherwise`."""
        tensors = [tensor for op in self.ops if op.type != "Const" for tensor in op.outputs]
        return max((element_bytes(dataset_ops.spec_of(tensor), otherwise=otherwise) for tensor in tensors), default=0)

    @property
    def can_be_inline(self) -> bool:
        """Whether the ops should run one after another on the calling thread."""
        calls_functions = any(map(graph_copy.called_names, self.nodes))
        return not (calls_functions or self.has(TF1_CONTROL_FLOW) or self.largest_bytes() > dataset_ops.SPREAD_BYTES)


def parents(op: tf.Operation) -> list[tf.Operation]:
    return [*(tensor.op for tensor in op.inputs), *op.control_inputs]


def is_placeholder(op: tf.Operation) -> bool:
    return bool(op.type == "Placeholder")


def cut(
    outputs: Sequence[tf.Tensor],
    is_source: Callable[[tf.Operation], object] = is_placeholder,
    is_input: Callable[[tf.Tensor], bool] = lambda _: False,
) -> Subgraph:
    """Walk back from `outputs` to the ops that `is_source` picks, and the single tensors that `is_input` does."""
    inputs: dict[str, tf.Tensor] = {}
    seen: set[tf.Operation] = set()
    pending: list[Any] = list(reversed(outputs))
    while pending:
        item = pending.pop()
        if isinstance(item, tf.Operation):
            if is_source(item):
                # To wait for a source is to need its result.
                pending.append(item.outputs[0])
            elif item not in seen:
                seen.add(item)
                pending += [*item.inputs, *item.control_inputs]
        elif is_source(item.op) or is_input(item):
            inputs[item.name] = item
        else:
            pending.append(item.op)
    ops = tuple(op for op in outputs[0].graph.get_operations() if op in seen)
    return Subgraph(tuple(inputs.values()), ops, tuple(outputs))


def of_function(function: Any) -> Subgraph:
    """All of a concrete function."""
    graph = function.graph
    # The op that stands for a function's effects is made after the outputs that wait for it.
    ordered = graphlib.TopologicalSorter({op: parents(op) for op in graph.get_operations()}).static_order()
    ops = tuple(op for op in ordered if not is_placeholder(op))
    return Subgraph(tuple(graph.inputs), ops, tuple(graph.outputs))
