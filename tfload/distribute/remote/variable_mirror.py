"""Copies, in a server's session, of the variables and tables that a model's steps use.

The model itself stays on the client. Its values go out when they have changed, and come back when Keras needs them.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.distribute.network.remote_session import RemoteSession
from tfload.distribute.steps.packing import array
from tfload.errors import RemoteError, caller
from tfload.runtime import tf_internals
from tfload.runtime.memory import KIB, MIB

# Each set of variables that is sent costs the server a new graph, so small ones always go.
_SMALL_BYTES, _MESSAGE_BYTES = KIB, 64 * MIB
_MOST_BYTES = 2**31 - MIB
_TABLE_WRITES = {"LookupTableInsertV2", "LookupTableRemoveV2"}
_TABLE_TYPES = (tf.string, tf.int64, tf.int32, tf.float32, tf.float64, tf.bool)


@dataclasses.dataclass(eq=False)
class VariableCopy:
    variable: tf.Variable
    handle: tf.Tensor
    value: tf.Tensor
    placeholder: tf.Tensor
    assign: tf.Operation
    # What both sides last held. It shares the variable's memory until that is written.
    synced_value: tf.Tensor | None = None

    @property
    def size(self) -> int:
        return (self.variable.shape.num_elements() or 1) * self.variable.dtype.size


class VariableMirror:
    def __init__(self, session: RemoteSession) -> None:
        self.session = session
        self._copies: dict[int, VariableCopy] = {}
        # The variables whose local value may be behind the server's. A dict keeps their order.
        self._stale: dict[VariableCopy, None] = {}

    def call(
        self, function: Any, arguments: list[tf.Tensor]
    ) -> tuple[list[tf.Tensor], list[VariableCopy], list[VariableCopy]]:
        """Call a concrete function in the session's graph, on the server's copies of what it captures.

        Returns its results, the variables that it uses, and those of them that it may write.
        """
        _require_no_python(function)
        variables = {id(variable.handle): variable for variable in function.variables}
        copies = {
            position: self._copy(variables[id(tensor)])
            for position, tensor in enumerate(function.captured_inputs, len(arguments))
            if id(tensor) in variables
        }
        inputs = arguments + [
            copies[position].handle if position in copies else self._constant(tensor)
            for position, tensor in enumerate(function.captured_inputs, len(arguments))
        ]
        with self.session.graph.as_default():
            function.add_to_graph()
            dtypes = [output.dtype for output in function.outputs]
            results = tf.raw_ops.StatefulPartitionedCall(args=inputs, Tout=dtypes, f=function)
        read = tf_internals.only_read(function)
        return results, list(copies.values()), [copy for position, copy in copies.items() if position not in read]

    def _copy(self, variable: tf.Variable) -> VariableCopy:
        if id(variable) not in self._copies:
            with self.session.graph.as_default():
                signature = {"dtype": variable.dtype, "shape": variable.shape}
                handle = tf.raw_ops.VarHandleOp(shared_name=f"tfload_{len(self._copies)}", **signature)
                placeholder = tf.compat.v1.placeholder(**signature)
                value = tf.raw_ops.ReadVariableOp(resource=handle, dtype=variable.dtype)
                assign = tf.raw_ops.AssignVariableOp(resource=handle, value=placeholder)
            copy = VariableCopy(variable, handle, value, placeholder, assign)
            if copy.size > _MOST_BYTES:
                raise RemoteError(f"{caller()}: {variable.name} is over 2 GiB, which TensorFlow cannot send. Split it.")
            self._copies[id(variable)] = copy
        return self._copies[id(variable)]

    def _constant(self, tensor: tf.Tensor) -> tf.Tensor:
        if tensor.dtype == tf.resource:
            return self._table(tensor)
        value = tensor.numpy()
        with self.session.graph.as_default():
            return tf.constant(value, tensor.dtype)

    def _table(self, handle: tf.Tensor) -> tf.Tensor:
        # A handle does not say what it is. A lookup refuses the wrong types, where an export would abort.
        for key, value in itertools.product(_TABLE_TYPES[:3], _TABLE_TYPES):
            try:
                tf.raw_ops.LookupTableFindV2(
                    table_handle=handle, keys=tf.zeros([0], key), default_value=tf.zeros([], value)
                )
            except tf.errors.OpError:
                continue
            contents = tf.raw_ops.LookupTableExportV2(table_handle=handle, Tkeys=key, Tvalues=value)
            contents = [part.numpy() for part in contents]
            with self.session.graph.as_default():
                table = tf.raw_ops.HashTableV2(key_dtype=key, value_dtype=value, use_node_name_sharing=True)
                keys, values = tf.compat.v1.placeholder(key), tf.compat.v1.placeholder(value)
                fill = tf.raw_ops.LookupTableImportV2(table_handle=table, keys=keys, values=values)
            self.session.run(fill, dict(zip((keys, values), contents, strict=True)))
            return table
        raise RemoteError(
            f"{caller()}: the model's step uses something of this process that is neither a variable nor a lookup "
            "table, such as a summary writer or an iterator. Move that to a callback, or into the data."
        )

    def push(self, used: list[VariableCopy], written: list[VariableCopy]) -> None:
        """Send the `used` variables that have changed here, before steps that may change the `written` ones."""
        changed = [copy for copy in used if copy not in self._stale and _has_changed(copy)]
        for group in _messages(changed):
            values = [copy.variable.value() for copy in group]
            feeds = {copy.placeholder: array(value) for copy, value in zip(group, values, strict=True)}
            self.session.run([copy.assign for copy in group], feeds)
            for copy, value in zip(group, values, strict=True):
                copy.synced_value = value
        self._stale.update(dict.fromkeys(written))

    def pull(self) -> None:
        """Fetch what the server has changed: all or nothing, so that a lost server leaves the weights of one moment."""
        values = []
        for group in _messages(self._stale):
            values += self.session.run([copy.value for copy in group])
        for copy in reversed(self._stale):
            copy.variable.assign(values.pop(), read_value=False)
            copy.synced_value = copy.variable.value()
        self._stale = {}


def _has_changed(copy: VariableCopy) -> bool:
    if copy.synced_value is None or copy.size <= _SMALL_BYTES:
        return True
    return not np.array_equal(array(copy.synced_value), array(copy.variable.value()))


def _messages(copies: Iterable[VariableCopy]) -> Iterator[list[VariableCopy]]:
    """Divide variables into groups that each fit one message."""
    group: list[VariableCopy] = []
    size = 0
    for copy in copies:
        if group and size + copy.size > _MESSAGE_BYTES:
            yield group
            group, size = [], 0
        group.append(copy)
        size += copy.size
    if group:
        yield group


def op_types(graph: Any) -> set[str]:
    """The types of all ops in a GraphDef and its functions."""
    nodes = itertools.chain(graph.node, *(function.node_def for function in graph.library.function))
    return {node.op for node in nodes}


def _require_no_python(function: Any) -> None:
    types = op_types(function.graph.as_graph_def())
    if types & tf_internals.PYTHON_OPS:
        raise RemoteError(
            f"{caller()}: the model, its loss or a metric calls Python (tf.py_function or tf.numpy_function), which a "
            "server cannot run. Write it with TensorFlow's ops, or move it into the data or a callback."
        )
    if types & _TABLE_WRITES:
        raise RemoteError(f"{caller()}: the model's step changes a lookup table, which would be lost. Use a variable.")
