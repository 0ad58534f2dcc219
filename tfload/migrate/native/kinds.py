"""Whether a value is a tensor, or a container of them. tf.data hands some containers back as another type."""

import ast
import enum
import re
from collections.abc import Mapping, Sequence

from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Function
from tfload.migrate.native import flow, purity

_LISTS = re.compile(r"(io\.)?decode_csv|unstack|split|meshgrid|dynamic_partition|identity_n|shape_n")
_TUPLES = re.compile(
    r"(?:.*\.)?(.*moments|top_k|unique.*|sample_distorted.*|svd|qr|.*sequence_example|decode_wav|setdiff1d|while_loop"
    r"|.*_with_argmax|image_gradients)"
)
# These give what the function that they are given does.
_CALLING = ("cond", "case", "map_fn", "scan", "foldl", "foldr")
_OTHERS = re.compile(r"(?:.*\.)?([A-Z].*|tuple|.*assert.*|.*_scope|get_static_value|as_.*)")


class ValueKind(enum.Enum):
    TENSOR = enum.auto()
    FEATURES = enum.auto()
    LIST = enum.auto()
    TUPLE = enum.auto()
    UNKNOWN = enum.auto()


_ITEM_OF = dict.fromkeys((ValueKind.TENSOR, ValueKind.FEATURES, ValueKind.LIST), ValueKind.TENSOR)
_SLICE_OF = _ITEM_OF | {ValueKind.TUPLE: ValueKind.TUPLE, ValueKind.LIST: ValueKind.LIST}


class Kinds:
    """Infers the kinds of the values in some statements, in whatever order they run."""

    def __init__(self, module: Module, statements: Sequence[ast.stmt], known: Mapping[ast.AST, ValueKind]) -> None:
        self._module, self._statements, self._known = module, statements, known
        self._open: set[object] = set()

    def of_variable(self, name: str) -> set[ValueKind]:
        if name in self._open:
            return set()
        self._open.add(name)
        stores = [
            node
            for node in flow.inside(self._statements)
            if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store)
        ]
        stored_kinds = {kind for store in stores for kind in self._stored(store)} if stores else {ValueKind.UNKNOWN}
        self._open.remove(name)
        return stored_kinds

    def _stored(self, store: ast.Name) -> set[ValueKind]:
        parent = self._module.names.parent[store]
        outer = self._module.names.parent[parent]
        if store in self._known:
            return {self._known[store]}
        if isinstance(parent, ast.AugAssign):
            return set()
        if isinstance(parent, ast.Assign):
            return self.of(parent.value)
        if isinstance(parent, ast.Tuple | ast.List) and isinstance(outer, ast.Assign):
            return self.of(outer.value, (parent.elts.index(store), len(parent.elts)))
        return {ValueKind.UNKNOWN}

    def of(self, node: ast.expr | None, item: tuple[int, int] | None = None) -> set[ValueKind]:
        """The kinds that a value may have. `item` selects a part that unpacking gives: its place, and the count."""
        if isinstance(node, ast.Call) and (helpers := purity.definitions(self._module, node.func)):
            return {kind for home, helper in helpers for kind in self._returned(home, helper, item)}
        if isinstance(node, ast.IfExp):
            return self.of(node.body, item) | self.of(node.orelse, item)
        if item and isinstance(node, ast.Tuple | ast.List) and len(node.elts) == item[1]:
            return self.of(node.elts[item[0]])
        whole = self._whole(node)
        if not item:
            return whole
        return {ValueKind.TENSOR if kind is ValueKind.LIST else ValueKind.UNKNOWN for kind in whole}

    def _whole(self, node: ast.expr | None) -> set[ValueKind]:
        if node and node in self._known:
            return {self._known[node]}
        if isinstance(node, ast.Name):
            return self.of_variable(node.id)
        if isinstance(node, ast.Tuple) or (isinstance(node, ast.Call) and getattr(node.func, "id", "") == "tuple"):
            return {ValueKind.TUPLE}
        if isinstance(node, ast.Call) and (name := purity.public(self._module.tf_name(node.func))):
            if name.endswith(("parse_single_example", "parse_example")):
                return {ValueKind.FEATURES}
            if name in _CALLING:
                return {ValueKind.UNKNOWN, *self._of_functions(node)}
            if _TUPLES.fullmatch(name):
                return {ValueKind.UNKNOWN, ValueKind.TUPLE}
            if _LISTS.fullmatch(name):
                return {ValueKind.LIST}
            return {ValueKind.UNKNOWN if _OTHERS.fullmatch(name) else ValueKind.TENSOR}
        if isinstance(node, ast.Subscript):
            parts = _SLICE_OF if isinstance(node.slice, ast.Slice) else _ITEM_OF
            return {parts.get(kind, ValueKind.UNKNOWN) for kind in self.of(node.value)}
        if isinstance(node, ast.BinOp):
            sides = self.of(node.left), self.of(node.right)
            return {ValueKind.TENSOR} if any(side <= {ValueKind.TENSOR} for side in sides) else sides[0] | sides[1]
        return {ValueKind.UNKNOWN}

    def _of_functions(self, call: ast.Call) -> set[ValueKind]:
        parts = [node for argument in (*call.args, *call.keywords) for node in ast.walk(argument)]
        named = (definition for node in parts for definition in purity.definitions(self._module, node))
        kinds = [self.of(node.body) for node in parts if isinstance(node, ast.Lambda)]
        return set().union(*kinds, *(self._returned(home, helper, None) for home, helper in named))

    def _returned(self, home: Module, helper: Function | ast.ClassDef, item: tuple[int, int] | None) -> set[ValueKind]:
        results = [node.value for node in ast.walk(helper) if isinstance(node, ast.Return)]
        if helper in self._open or isinstance(helper, ast.ClassDef) or not results:
            return {ValueKind.UNKNOWN}
        inner = Kinds(home, helper.body, self._known)
        inner._open = {helper, *(entry for entry in self._open if not isinstance(entry, str))}
        return {kind for result in results for kind in inner.of(result, item)}
