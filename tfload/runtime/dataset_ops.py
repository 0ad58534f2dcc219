"""Dataset.map and its kin for tfload's own functions of dense tensors, without their start-up cost.

TensorFlow places and optimises each function of a pipeline again for every iterator, at some 17 ms a
function, and Keras makes an iterator every epoch. Our functions run on one CPU and gain nothing from that,
so they are attached through the raw ops, marked to skip it. Users' own Python functions never
come through here.
"""

import enum
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.data.ops.structured_function import StructuredFunctionWrapper
from tensorflow.python.data.util.structure import get_flat_tensor_specs

from tfload.runtime.memory import KIB
from tfload.runtime.tf_internals import SINGLE_DEVICE, stage_metadata

# Inline, an op on a larger tensor would spread over the cores that other examples are using.
SPREAD_BYTES = 128 * KIB
_variant = tf.data.experimental.to_variant


class Part(str, enum.Enum):
    """The names of our stages in a profile, by which tfload.Monitor tells them apart."""

    READ = "tfload_read"
    PARSE = "tfload_parse"
    TRANSFORM = "tfload_transform"
    EXAMPLE = "tfload_example"
    SOURCE = "tfload_source"


def trace(function: Callable[..., Any], *specs: Any) -> tuple[Any, Any]:
    """`function` as a concrete function from flat tensors to flat tensors, and the spec of its result."""
    results = []

    def flat(*tensors: tf.Tensor) -> list[tf.Tensor]:
        result = function(*tf.nest.pack_sequence_as(specs, tensors))
        if isinstance(result, tf.data.Dataset):
            results.append(result.element_spec)
            return [_variant(result)]
        results.append(tf.nest.map_structure(lambda tensor: tf.TensorSpec(tensor.shape, tensor.dtype), result))
        return tf.nest.flatten(result)

    flat.__name__ = f"tfload_{function.__name__.strip('<>_')}"
    traced = tf.function(flat, autograph=False, experimental_attributes=SINGLE_DEVICE)
    concrete = traced.get_concrete_function(*tf.nest.flatten(specs))
    concrete.add_to_graph()
    return concrete, results[-1]


def trace_as_map_does(function: Callable[..., Any], dataset: tf.data.Dataset) -> tuple[Any, Any]:
    """The same for a user's function of a Dataset's elements, which may have any structure."""
    traced = StructuredFunctionWrapper(function, "Dataset.map()", dataset)
    return traced.function, traced.output_structure


def signature(spec: Any) -> dict[str, Any]:
    parts = get_flat_tensor_specs(spec)
    return {"output_types": [part.dtype for part in parts], "output_shapes": [part.shape for part in parts]}


def _made(op: Callable[..., tf.Tensor], dataset: tf.data.Dataset, spec: Any, **rest: Any) -> tf.data.Dataset:
    with tf.device("CPU:0"):
        variant = op(input_dataset=_variant(dataset), **signature(spec), **rest)
    return keeping(tf.data.experimental.from_variant(variant, spec), dataset, rest)


def keeping(dataset: tf.data.Dataset, *needed: object) -> tf.data.Dataset:
    """TensorFlow holds a table or a Python callback only for as long as Python holds what it was traced in."""
    dataset.tfload_keeps = (*getattr(dataset, "tfload_keeps", ()), *needed)
    return dataset


def _applied(
    op: Callable[..., tf.Tensor],
    dataset: tf.data.Dataset,
    function: Callable[..., Any],
    part: Part = Part.READ,
    **rest: Any,
) -> tf.data.Dataset:
    given = dataset.element_spec
    concrete, spec = trace(function, *(given if isinstance(given, tuple) else (given,)))
    return _made(
        op,
        dataset,
        spec,
        f=concrete,
        other_arguments=concrete.captured_inputs,
        metadata=stage_metadata(part.value),
        **rest,
    )


def _int64(value: Any) -> tf.Tensor:
    return tf.constant(value, tf.int64)


def apply(dataset: tf.data.Dataset, function: Callable[..., Any], threads: int | None = None) -> tf.data.Dataset:
    """Dataset.map, in order. Each call stays on one thread, which saves handing its ops from one to another.

    `function` must not use tf.cond, tf.while_loop or a tf.function: waiting for one there can deadlock.
    """
    common: dict[str, Any] = {"use_inter_op_parallelism": False, "preserve_cardinality": True}
    if threads is None:
        return _applied(tf.raw_ops.MapDataset, dataset, function, **common)
    parallel: dict[str, Any] = {"num_parallel_calls": _int64(threads), "deterministic": "true"}
    return _applied(tf.raw_ops.ParallelMapDatasetV2, dataset, function, **parallel, **common)


def map_traced(dataset: tf.data.Dataset, concrete: Any, spec: Any, part: Part, threads: int | None) -> tf.data.Dataset:
    """Dataset.map, in order, for a concrete function of flat tensors whose results make up `spec`."""
    concrete.add_to_graph()
    common = {"f": concrete, "other_arguments": concrete.captured_inputs, "metadata": stage_metadata(part.value)}
    if threads is None:
        return _made(tf.raw_ops.MapDataset, dataset, spec, preserve_cardinality=True, **common)
    parallel = {"num_parallel_calls": _int64(threads), "deterministic": "true", "preserve_cardinality": True}
    return _made(tf.raw_ops.ParallelMapDatasetV2, dataset, spec, **parallel, **common)


def until_end(dataset: tf.data.Dataset, function: Callable[..., Any]) -> tf.data.Dataset:
    """`apply` on the consumer's thread, where an OutOfRangeError from `function` ends the stream."""
    return _applied(tf.raw_ops.MapDataset, dataset, function, use_inter_op_parallelism=False)


def bracketed(begin: Callable[[], tf.Tensor], end: Callable[[tf.Tensor], tf.Tensor]) -> tf.data.Dataset:
    """One element, `begin()`, which goes to `end` when the iterator is finished or dropped."""
    first, spec = trace(begin)
    same, last = trace(tf.identity, spec)[0], trace(end, spec)[0]
    with tf.device("CPU:0"):
        functions = {"init_func": first, "next_func": same, "finalize_func": last}
        captured = {f"{name}_other_args": function.captured_inputs for name, function in functions.items()}
        variant = tf.raw_ops.GeneratorDataset(**functions, **captured, **signature(spec))
    return keeping(tf.data.experimental.from_variant(variant, spec), functions).take(1)


class UserFunction:
    """A function of flat tensors with a user's ops in it, traced once and mapped in any number of places.

    Unlike Dataset.map it adds no control dependencies, which a TF1 graph has already. `inline` runs a call on
    one thread: see `apply`. With `may_end`, an OutOfRangeError ends the stream, as it did in a queue thread.
    """

    def __init__(
        self, function: Callable[..., Any], specs: Sequence[tf.TensorSpec], inline: bool, may_end: bool = False
    ) -> None:
        traced = tf.compat.v1.wrap_function(lambda *given: list(function(*given)), specs, "tfload_example")
        self._adopt(traced, inline, may_end)

    @classmethod
    def traced(cls, concrete: Any, inline: bool) -> "UserFunction":
        """For a function that tf.function has traced already."""
        function = cls.__new__(cls)
        function._adopt(concrete, inline, False)
        return function

    def _adopt(self, concrete: Any, inline: bool, may_end: bool) -> None:
        self._function = concrete
        self._spec = tuple(tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in self._function.outputs)
        self._attributes = {"use_inter_op_parallelism": not inline, "preserve_cardinality": not may_end}

    def map(self, dataset: tf.data.Dataset, threads: int = 1) -> tf.data.Dataset:
        self._function.add_to_graph()
        common = {
            "f": self._function,
            "other_arguments": self._function.captured_inputs,
            "metadata": stage_metadata(Part.EXAMPLE.value),
            **self._attributes,
        }
        if threads == 1:
            return _made(tf.raw_ops.MapDataset, dataset, self._spec, **common)
        parallel = {"num_parallel_calls": _int64(threads), "deterministic": "true"}
        return _made(tf.raw_ops.ParallelMapDatasetV2, dataset, self._spec, **parallel, **common)


def flat_map(
    dataset: tf.data.Dataset,
    function: Callable[..., tf.data.Dataset],
    threads: int = 1,
    longest: int = 0,
    part: Part = Part.READ,
) -> tf.data.Dataset:
    """With `threads`, that many datasets and as many again are read ahead. None may be longer than `longest`."""
    if threads == 1:
        return _applied(tf.raw_ops.FlatMapDataset, dataset, function, part)
    # One more than the longest, so that each is seen to end in its first turn, which keeps the order.
    return _parallel_interleave(dataset, function, threads, longest + 1, threads, threads, part)


def keep(dataset: tf.data.Dataset, predicate: Callable[..., tf.Tensor]) -> tf.data.Dataset:
    concrete, _ = trace(predicate, *dataset.element_spec)
    arguments = {"predicate": concrete, "other_arguments": concrete.captured_inputs}
    return _made(tf.raw_ops.FilterDataset, dataset, dataset.element_spec, **arguments)


def shuffle(dataset: tf.data.Dataset, size: int, key: tf.Tensor) -> tf.data.Dataset:
    """Dataset.shuffle, with an order that depends on a pair of numbers and not on any global seed."""
    arguments = {"buffer_size": _int64(size), "seed": key[0], "seed2": key[1]}
    return _made(tf.raw_ops.ShuffleDataset, dataset, dataset.element_spec, **arguments)


def restructured(dataset: tf.data.Dataset, spec: Any) -> tf.data.Dataset:
    """The same tensors, nested and described as in `spec`."""
    return keeping(tf.data.experimental.from_variant(_variant(dataset), spec), dataset)


def interleave(
    dataset: tf.data.Dataset, function: Callable[..., tf.data.Dataset], cycle: int, threads: int | None = None
) -> tf.data.Dataset:
    """One element from each of `cycle` datasets in turn."""
    if threads is not None:
        return _parallel_interleave(dataset, function, cycle, 1, threads, 0)
    return _applied(tf.raw_ops.InterleaveDataset, dataset, function, cycle_length=_int64(cycle), block_length=_int64(1))


def _parallel_interleave(
    dataset: tf.data.Dataset,
    function: Callable[..., tf.data.Dataset],
    cycle: int,
    run: int,
    threads: int,
    ahead: int,
    part: Part = Part.READ,
) -> tf.data.Dataset:
    sizes = {
        "cycle_length": _int64(cycle),
        "block_length": _int64(run),
        "buffer_output_elements": _int64(max(run, 2)),
        "prefetch_input_elements": _int64(ahead),
        "num_parallel_calls": _int64(threads),
    }
    return _applied(tf.raw_ops.ParallelInterleaveDatasetV4, dataset, function, part, deterministic="true", **sizes)


def scan(dataset: tf.data.Dataset, state: tf.Tensor, function: Callable[..., Any]) -> tf.data.Dataset:
    concrete, (_, spec) = trace(function, tf.TensorSpec(state.shape, state.dtype), dataset.element_spec)
    arguments = {"f": concrete, "other_arguments": concrete.captured_inputs, "preserve_cardinality": True}
    return _made(tf.raw_ops.ScanDataset, dataset, spec, initial_state=[state], **arguments)


def _reshaped(spec: Any, first: list[int | None]) -> Any:
    return tf.nest.map_structure(lambda part: tf.TensorSpec([*first, *part.shape[1:]], part.dtype), spec)


def rebatch(dataset: tf.data.Dataset, rows: int, drop_remainder: bool = False) -> tf.data.Dataset:
    """Cut and join blocks into blocks of `rows`. An aligned slice of one block is not copied.

    TensorFlow logs an error line each time that it joins a block which is itself such a slice: see `copied`.
    """
    spec = _reshaped(dataset.element_spec, [rows if drop_remainder else None])
    sizes = _int64([rows])
    return _made(tf.raw_ops.RebatchDatasetV2, dataset, spec, batch_sizes=sizes, drop_remainder=drop_remainder)


def copied(*blocks: tf.Tensor) -> list[tf.Tensor]:
    """Blocks from one `rebatch`, made fit for another."""
    return [tf.raw_ops.DeepCopy(x=block) for block in blocks]


def unbatch(dataset: tf.data.Dataset) -> tf.data.Dataset:
    return _made(tf.raw_ops.UnbatchDataset, dataset, _reshaped(dataset.element_spec, []))


def fixed_pieces(
    path: tf.Tensor, start: Any, length: Any, footer: Any, buffer_bytes: Any, compression: Any = ""
) -> tf.data.Dataset:
    """tf.data.FixedLengthRecordDataset for one file."""
    variant = tf.raw_ops.FixedLengthRecordDatasetV2(
        filenames=path,
        header_bytes=start,
        record_bytes=length,
        footer_bytes=footer,
        buffer_size=buffer_bytes,
        compression_type=compression,
    )
    return tf.data.experimental.from_variant(variant, tf.TensorSpec([], tf.string))
