"""Small uses of TensorFlow behaviour that is not public API. tests/runtime/test_tf_internals.py pins each."""

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops
from tensorflow.core.framework import dataset_metadata_pb2
from tensorflow.core.protobuf import device_properties_pb2
from tensorflow.python.client import session
from tensorflow.python.framework import auto_control_deps_utils, meta_graph
from tensorflow.python.grappler import cluster, tf_optimizer
from tensorflow.python.ops import gen_dataset_ops

# tf.data runs a function with these attributes on its own device, without placing or optimising it.
SINGLE_DEVICE = {"experimental_ints_on_device": True, "_tf_data_function": True}
PYTHON_OPS = frozenset({"PyFunc", "PyFuncStateless", "EagerPyFunc"})
EagerTensor = tf.__internal__.EagerTensor


def never_fold(tensor: tf.Tensor) -> tf.Tensor:
    """Keep constant folding away from an op with no inputs. It would copy a whole mapped file into memory."""
    # The folder skips any op that has this attribute, and an empty list means nothing to anything else.
    nothing = tf.compat.v1.AttrValue(list=tf.compat.v1.AttrValue.ListValue())
    tensor.op._set_attr("_scoped_allocator", nothing)
    return tensor


def new_variable(value: tf.Tensor) -> tf.Tensor:
    """The handle of a variable that each run of the function makes anew, and that goes with its last user."""
    anonymous = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"
    handle = tf.raw_ops.VarHandleOp(dtype=value.dtype, shape=value.shape, shared_name=anonymous)
    with tf.control_dependencies([tf.raw_ops.AssignVariableOp(resource=handle, value=value)]):
        return tf.identity(handle)


def optimised(definition: Any, kept: Iterable[str]) -> Any:
    """A GraphDef after those of a session's rewrites that need no device. The ops named in `kept` stay."""
    meta = tf.compat.v1.MetaGraphDef(graph_def=definition)
    meta.collection_def["train_op"].node_list.value.extend(kept)
    config = tf.compat.v1.ConfigProto()
    rewrites = config.graph_options.rewrite_options
    rewrites.optimizers.extend(["pruning", "common_subgraph_elimination", "constfold", "shape", "arithmetic"])
    rewrites.min_graph_nodes = -1
    cpu = device_properties_pb2.NamedDevice(name="/device:CPU:0", properties={"type": "CPU"})
    return tf_optimizer.OptimizeGraph(config, meta, cluster=cluster.Cluster(devices=[cpu]))


def read_meta_graph(path: Any) -> Any:
    """The MetaGraphDef in a file, binary or text."""
    return meta_graph.read_meta_graph_file(path)


def redirect(op: tf.Operation, index: int, tensor: tf.Tensor) -> None:
    """Give an op that already exists another input. A session that has run since the op was made keeps the old."""
    op._update_input(index, tensor)


def set_number(op: tf.Operation, attribute: str, number: int) -> None:
    """Change an attribute of an op that no session has seen yet."""
    op._set_attr(attribute, tf.compat.v1.AttrValue(i=number))


def on_collecting(graph: tf.Graph, listener: Callable[[Any], None]) -> None:
    """Call `listener` with each value that joins one of this graph's collections, as every summary does."""
    add = graph.add_to_collection

    def add_and_tell(name: Any, value: Any) -> None:
        add(name, value)
        listener(value)

    graph.add_to_collection = add_and_tell


def run_first(first: tf.Operation, later: tf.Operation) -> None:
    """Make an op that already exists depend on a new one."""
    later._add_control_input(first)


def first_dimension(tensor: Any) -> int:
    """Of an EagerTensor, or 1 for a scalar. Its `shape` costs 1% of a small model's step."""
    return (tensor._shape_tuple() or (1,))[0]


def has_made_a_session() -> bool:
    return session._python_session_create_counter.get_cell().value() > 0


def stage_metadata(name: str) -> bytes:
    """The `metadata` of a raw dataset op, as `Dataset.map(name=)` writes it."""
    return dataset_metadata_pb2.Metadata(name=name.encode()).SerializeToString()


def dataset_of(iterator: Any) -> tf.data.Dataset | None:
    """What an eager iterator of a single Dataset was made from."""
    dataset = getattr(iterator, "_dataset", None)
    return dataset if isinstance(iterator, tf.data.Iterator) and isinstance(dataset, tf.data.Dataset) else None


def flat_elements(iterator: Any) -> Iterator[list[tf.Tensor]] | None:
    """The rest of an eager iterator of dense tensors, not nested. None for anything else."""
    specs = None if dataset_of(iterator) is None else tf.nest.flatten(iterator.element_spec)
    if specs is None or any(type(spec) is not tf.TensorSpec for spec in specs):
        return None

    def elements() -> Iterator[list[tf.Tensor]]:
        types, shapes = [spec.dtype for spec in specs], [None] * len(specs)
        with contextlib.suppress(tf.errors.OutOfRangeError):
            while True:
                yield gen_dataset_ops.iterator_get_next(iterator._iterator_resource, types, shapes)

    return elements()


def only_read(function: Any) -> Collection[int]:
    """The places, among a concrete function's arguments and captures, of the variables that it never writes."""
    return auto_control_deps_utils.get_read_only_resource_input_indices_graph(function.graph)


def cluster_of(strategy: tf.distribute.Strategy) -> dict[str, list[str]]:
    """Of a ParameterServerStrategy, whose `cluster_resolver` is None."""
    return strategy._cluster_resolver.cluster_spec().as_dict()


def profile_planes(profile: bytes) -> Any:
    """The contents of the profiler's .xplane.pb file."""
    from tensorflow.tsl.profiler.protobuf import xplane_pb2

    return xplane_pb2.XSpace.FromString(profile).planes


def restore_names_for_slim() -> None:
    """Put back the private names that tf-slim 1.1 uses and TensorFlow has moved. No name that exists is changed."""
    # Imported here, so that the loaders do not depend on them.
    from tensorflow.python.framework import ops
    from tensorflow.python.layers import normalization
    from tensorflow.python.ops import array_ops, control_flow_ops, variable_scope
    from tensorflow.python.util.lazy_loader import LazyLoader

    v1 = tf.compat.v1
    moved = {
        ops: {"Tensor": tf.Tensor, "IndexedSlices": tf.IndexedSlices},
        array_ops: {"stack": v1.stack, "unstack": v1.unstack},
        control_flow_ops: {"Assert": v1.Assert, "case": v1.case, "cond": v1.cond, "while_loop": v1.while_loop},
        variable_scope: {"variable": v1.Variable},
    }
    for module, names in moved.items():
        for name, value in names.items():
            vars(module).setdefault(name, value)
    # TensorFlow's own loader leaves out the `src`.
    normalization.normalization = LazyLoader("normalization", {}, "tf_keras.src.legacy_tf_layers.normalization")


def functions_of(dataset: tf.data.Dataset) -> list[Any]:
    """The concrete functions of its last stage."""
    return [wrapper.function for wrapper in dataset._functions()]


def computed_once(*tensors: tf.Tensor) -> list[tf.Tensor]:
    """Inside a compiled function. XLA would otherwise compute them again for each element of what uses them."""
    return gen_xla_ops.xla_optimization_barrier(list(tensors))
