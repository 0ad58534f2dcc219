"""Dataset.map and the other stages, for functions of dense tensors, without their start-up cost.

TensorFlow places and optimises each function of a pipeline again for every iterator, at some 17 ms a
function, and Keras makes an iterator every epoch. Our functions run on one CPU and gain nothing from that,
so they are attached through the raw ops, marked to skip it.
"""

import dataclasses
import enum
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.data.ops.structured_function import StructuredFunctionWrapper
from tensorflow.python.data.util.structure import get_flat_tensor_specs

from tfload.runtime.cpus import available_cpus
from tfload.runtime.memory import KIB
from tfload.runtime.tf_internals import SINGLE_DEVICE, stage_metadata

# Inline, an op on a larger tensor would spread over the cores that other examples are using.
SPREAD_BYTES = 128 * KIB
INT64, STRING = tf.TensorSpec([], tf.int64), tf.TensorSpec([], tf.string)
_variant = tf.data.experimental.to_variant
# For a function of ours that TensorFlow traces: AutoGraph would take time over it, and change nothing.
plain = tf.autograph.experimental.do_not_convert


class ProfileName(str, enum.Enum):
    """The names of our stages in a profile, by which tfload.Monitor tells them apart."""

    READ = "tfload_read"
    PARSE = "tfload_parse"
    TRANSFORM = "tfload_transform"
    EXAMPLE = "tfload_example"
    SOURCE = "tfload_source"


def trace(function: Callable[..., Any], *specs: Any) -> tuple[Any, Any]:
    """Return `function` as a concrete function from flat tensors to flat tensors, and the spec of its result."""
    result_specs = []

    def flat(*tensors: tf.Tensor) -> list[tf.Tensor]:
        result = function(*tf.nest.pack_sequence_as(specs, tensors))
        if isinstance(result, tf.data.Dataset):
            result_specs.append(result.element_spec)
            return [_variant(result)]
        result_specs.append(tf.nest.map_structure(spec_of, result))
        return tf.nest.flatten(result)

    flat.__name__ = f"tfload_{function.__name__.strip('<>_')}"
    attributes = dict(SINGLE_DEVICE)
    if any(spec.dtype == tf.variant for spec in tf.nest.flatten(specs)):
        # tf.data's optimiser would take a list in a scan's state for a Dataset.
        del attributes["_tf_data_function"]
    traced = tf.function(flat, autograph=False, experimental_attributes=attributes)
    concrete = traced.get_concrete_function(*tf.nest.flatten(specs))
    concrete.add_to_graph()
    return concrete, result_specs[-1]


def trace_as_map_does(function: Callable[..., Any], dataset: tf.data.Dataset) -> tuple[Any, Any]:
    """Like `trace`, for a user's function of a Dataset's elements, which may have any structure."""
    traced = StructuredFunctionWrapper(function, "Dataset.map()", dataset)
    return traced.function, traced.output_structure


def spec_of(tensor: tf.Tensor) -> tf.TensorSpec:
    return tf.TensorSpec(tensor.shape, tensor.dtype)


def block_specs(specs: Sequence[tf.TensorSpec]) -> tuple[tf.TensorSpec, ...]:
    """From the specs of one row to those of a block of rows."""
    return tuple(tf.TensorSpec(tf.TensorShape([None]).concatenate(spec.shape), spec.dtype) for spec in specs)


def signature(spec: Any) -> dict[str, Any]:
    """The attributes that tell a raw dataset op what its elements are."""
    parts = get_flat_tensor_specs(spec)
    return {"output_types": [part.dtype for part in parts], "output_shapes": [part.shape for part in parts]}


def keeping(dataset: tf.data.Dataset, *needed: object) -> tf.data.Dataset:
    """Keep objects alive with the Dataset. TensorFlow holds a table only while Python holds what it was traced in."""
    dataset.tfload_keeps = (*getattr(dataset, "tfload_keeps", ()), *needed)
    return dataset


def _stage(op: Callable[..., tf.Tensor], dataset: tf.data.Dataset, spec: Any, **attributes: Any) -> tf.data.Dataset:
    with tf.device("CPU:0"):
        variant = op(input_dataset=_variant(dataset), **signature(spec), **attributes)
    return keeping(tf.data.experimental.from_variant(variant, spec), dataset, attributes)


def _calling(concrete: Any, name: ProfileName) -> dict[str, Any]:
    return {"f": concrete, "other_arguments": concrete.captured_inputs, "metadata": stage_metadata(name.value)}


def _trace_for(dataset: tf.data.Dataset, function: Callable[..., Any]) -> tuple[Any, Any]:
    if isinstance(dataset.element_spec, tuple):
        return trace(function, *dataset.element_spec)
    return trace(function, dataset.element_spec)


def _int64(value: Any) -> tf.Tensor:
    return tf.constant(value, tf.int64)


@dataclasses.dataclass(frozen=True)
class MapFunction:
    """A concrete function of flat tensors, whose results make up `spec`. It can be mapped in any number of places."""

    concrete: Any
    spec: Any
    name: ProfileName
    # Each call stays on one thread, which saves handing its ops from one to another. Such a function must not use
    # tf.cond, tf.while_loop or a tf.function: waiting for one there can deadlock.
    is_inline: bool
    # An OutOfRangeError ends the stream, as it did in a queue thread.
    may_end: bool = False

    @classmethod
    def from_tf1(
        cls, function: Callable[..., Any], specs: Sequence[tf.TensorSpec], is_inline: bool, may_end: bool = False
    ) -> "MapFunction":
        """Trace a function without adding control dependencies, which a TF1 graph has already."""
        concrete = tf.compat.v1.wrap_function(lambda *tensors: list(function(*tensors)), specs, "tfload_example")
        return cls(concrete, tuple(map(spec_of, concrete.outputs)), ProfileName.EXAMPLE, is_inline, may_end)

    def map(self, dataset: tf.data.Dataset, threads: int | None = None) -> tf.data.Dataset:
        """Dataset.map, in order. Without `threads`, it runs on the consumer's thread."""
        self.concrete.add_to_graph()
        attributes = _calling(self.concrete, self.name)
        attributes.update(use_inter_op_parallelism=not self.is_inline, preserve_cardinality=not self.may_end)
        if threads is None:
            return _stage(tf.raw_ops.MapDataset, dataset, self.spec, **attributes)
        attributes.update(num_parallel_calls=_int64(threads), deterministic="true")
        return _stage(tf.raw_ops.ParallelMapDatasetV2, dataset, self.spec, **attributes)


def apply(dataset: tf.data.Dataset, function: Callable[..., Any], threads: int | None = None) -> tf.data.Dataset:
    """Dataset.map for a function of ours, inline and in order."""
    return MapFunction(*_trace_for(dataset, function), ProfileName.READ, is_inline=True).map(dataset, threads)


def until_end(dataset: tf.data.Dataset, function: Callable[..., Any]) -> tf.data.Dataset:
    """Like `apply`, but an OutOfRangeError from `function` ends the stream."""
    return MapFunction(*_trace_for(dataset, function), ProfileName.READ, is_inline=True, may_end=True).map(dataset)


def evaluate(function: Callable[[], Any]) -> tf.data.Dataset:
    """A Dataset of one element, which each iterator computes anew."""
    return apply(counting(1), lambda _: function())


def counting(stop: int | tf.Tensor | None = None) -> tf.data.Dataset:
    """0, 1, 2 and so on. Without `stop`, it is endless."""
    if stop is None:
        stop = 2**63 - 1
    return tf.data.Dataset.range(stop)


def only_if(condition: tf.Tensor, dataset: tf.data.Dataset) -> tf.data.Dataset:
    """The Dataset, or nothing. In that case none of its stages is started."""
    return dataset.take(-tf.cast(condition, tf.int64))


def bracketed(begin: Callable[[], tf.Tensor], end: Callable[[tf.Tensor], tf.Tensor]) -> tf.data.Dataset:
    """One element, `begin()`, which goes to `end` when the iterator is finished or dropped."""
    init, spec = trace(begin)
    functions = {"init_func": init, "next_func": trace(tf.identity, spec)[0], "finalize_func": trace(end, spec)[0]}
    captured = {f"{name}_other_args": function.captured_inputs for name, function in functions.items()}
    with tf.device("CPU:0"):
        variant = tf.raw_ops.GeneratorDataset(**functions, **captured, **signature(spec))
    return keeping(tf.data.experimental.from_variant(variant, spec), functions).take(1)


def flat_map(
    dataset: tf.data.Dataset,
    function: Callable[..., tf.data.Dataset],
    threads: int = 1,
    longest: int = 0,
    name: ProfileName = ProfileName.READ,
) -> tf.data.Dataset:
    """With `threads`, that many datasets and as many again are read ahead. None may be longer than `longest`."""
    concrete, spec = _trace_for(dataset, function)
    if threads == 1:
        return _stage(tf.raw_ops.FlatMapDataset, dataset, spec, **_calling(concrete, name))
    # One more than the longest, so that each is seen to end in its first turn, which keeps the order.
    sizes = _interleave_sizes(cycle=threads, run=longest + 1, threads=threads, ahead=threads)
    return _stage(tf.raw_ops.ParallelInterleaveDatasetV4, dataset, spec, **_calling(concrete, name), **sizes)


def interleave(
    dataset: tf.data.Dataset, function: Callable[..., tf.data.Dataset], cycle: int, threads: int | None = None
) -> tf.data.Dataset:
    """One element from each of `cycle` datasets in turn."""
    concrete, spec = _trace_for(dataset, function)
    call = _calling(concrete, ProfileName.READ)
    if threads is None:
        sizes = {"cycle_length": _int64(cycle), "block_length": _int64(1)}
        return _stage(tf.raw_ops.InterleaveDataset, dataset, spec, **call, **sizes)
    sizes = _interleave_sizes(cycle, run=1, threads=threads, ahead=0)
    return _stage(tf.raw_ops.ParallelInterleaveDatasetV4, dataset, spec, **call, **sizes)


def _interleave_sizes(cycle: int, run: int, threads: int, ahead: int) -> dict[str, Any]:
    return {
        "cycle_length": _int64(cycle),
        "block_length": _int64(run),
        "buffer_output_elements": _int64(max(run, 2)),
        "prefetch_input_elements": _int64(ahead),
        "num_parallel_calls": _int64(threads),
        "deterministic": "true",
    }


def keep(dataset: tf.data.Dataset, predicate: Callable[..., tf.Tensor]) -> tf.data.Dataset:
    """Dataset.filter."""
    concrete, _ = _trace_for(dataset, predicate)
    arguments = {"predicate": concrete, "other_arguments": concrete.captured_inputs}
    return _stage(tf.raw_ops.FilterDataset, dataset, dataset.element_spec, **arguments)


def non_empty(blocks: tf.data.Dataset) -> tf.data.Dataset:
    """Leave out the blocks that have no rows."""
    return keep(blocks, lambda first, *_: tf.shape(first)[0] > 0)


def shuffle(dataset: tf.data.Dataset, size: int, key: tf.Tensor) -> tf.data.Dataset:
    """Dataset.shuffle, with an order that depends on a pair of numbers and not on any global seed."""
    arguments = {"buffer_size": _int64(size), "seed": key[0], "seed2": key[1]}
    return _stage(tf.raw_ops.ShuffleDataset, dataset, dataset.element_spec, **arguments)


def restructured(dataset: tf.data.Dataset, spec: Any) -> tf.data.Dataset:
    """The same tensors, nested and described as in `spec`."""
    return keeping(tf.data.experimental.from_variant(_variant(dataset), spec), dataset)


def nested(flat: tf.data.Dataset, spec: Any) -> tf.data.Dataset:
    """Tuples of dense tensors in the structure of `spec`. If that has no sparse or ragged part, they may be blocks."""
    if all(isinstance(part, tf.TensorSpec) for part in tf.nest.flatten(spec)):
        return restructured(flat, tf.nest.pack_sequence_as(spec, flat.element_spec))
    return flat.map(plain(lambda *parts: tf.nest.pack_sequence_as(spec, parts, expand_composites=True)))


def scan(dataset: tf.data.Dataset, state: Any, function: Callable[..., Any]) -> tf.data.Dataset:
    """Dataset.scan. The state is a tensor, or a tuple of them."""
    concrete, (_, spec) = trace(function, tf.nest.map_structure(spec_of, state), dataset.element_spec)
    arguments = {"f": concrete, "other_arguments": concrete.captured_inputs, "preserve_cardinality": True}
    return _stage(tf.raw_ops.ScanDataset, dataset, spec, initial_state=tf.nest.flatten(state), **arguments)


def _with_first_dimension(spec: Any, first: list[int | None]) -> Any:
    return tf.nest.map_structure(lambda part: tf.TensorSpec([*first, *part.shape[1:]], part.dtype), spec)


def rebatch(dataset: tf.data.Dataset, rows: int, drop_remainder: bool = False) -> tf.data.Dataset:
    """Cut and join blocks into blocks of `rows`. An aligned slice of one block is not copied.

    TensorFlow logs an error line each time that it joins a block which is itself such a slice: see `copied`.
    """
    spec = _with_first_dimension(dataset.element_spec, [rows if drop_remainder else None])
    sizes = _int64([rows])
    return _stage(tf.raw_ops.RebatchDatasetV2, dataset, spec, batch_sizes=sizes, drop_remainder=drop_remainder)


def copied(*block: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """Make a block from one `rebatch` fit for another."""
    return tuple(tf.raw_ops.DeepCopy(x=column) for column in block)


def unbatch(dataset: tf.data.Dataset) -> tf.data.Dataset:
    return _stage(tf.raw_ops.UnbatchDataset, dataset, _with_first_dimension(dataset.element_spec, []))


def start_iterator(dataset: tf.data.Dataset) -> tf.Tensor:
    """Return the handle of a new iterator, which each run of the function being traced makes anew."""
    handle = tf.raw_ops.AnonymousIteratorV3(**signature(dataset.element_spec))
    with tf.control_dependencies([tf.raw_ops.MakeIterator(dataset=_variant(dataset), iterator=handle)]):
        return tf.identity(handle)


def restored_by_replay(blocks: tf.data.Dataset) -> tf.data.Dataset:
    """The same blocks, of which a checkpoint saves only the count. Restoring reads that many again, and drops them.

    This is for a repeatable stream whose state tf.data cannot save. Call it inside a Dataset function.
    """
    numbered = tf.data.Dataset.zip(counting(), blocks)
    settings = tf.data.Options()
    settings.autotune.enabled = False
    settings.experimental_optimization.apply_default_optimizations = False
    settings.threading.private_threadpool_size = available_cpus()
    handle = start_iterator(numbered.with_options(settings))

    def take(_: tf.Tensor) -> tuple[tf.Tensor, ...]:
        return tuple(tf.raw_ops.IteratorGetNextSync(iterator=handle, **signature(numbered.element_spec)))

    def drop_delivered(delivered: tf.Tensor, element: tuple[tf.Tensor, ...]) -> tuple[tf.Tensor, Any]:
        number, *block = element
        return tf.maximum(delivered, number + 1), (number >= delivered, *block)

    marked = scan(until_end(counting(), take), _int64(0), drop_delivered)
    return apply(keep(marked, lambda is_new, *_: is_new), lambda _, *block: block)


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
    return tf.data.experimental.from_variant(variant, STRING)
