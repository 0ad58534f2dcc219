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


class Kind(enum.Enum):
    TENSOR = enum.auto()
    FEATURES = enum.auto()
    LIST = enum.auto()
    TUPLE = enum.auto()
    UNKNOWN = enum.auto()


class Kinds:
    """Of the values in some statements, in whatever order they run."""

    def __init__(self, module: Module, statements: Sequence[ast.stmt], known: Mapping[ast.AST, Kind]) -> None:
        self._module, self._statements, self._known = module, statements, known
        self._open: set[object] = set()

    def of_variable(self, name: str) -> set[Kind]:
        if name in self._open:
            return set()
        self._open.add(name)
        stores = [
            node
            for node in flow.inside(self._statements)
            if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store)
        ]
        found = {kind for store in stores for kind in self._stored(store)} if stores else {Kind.UNKNOWN}
        self._open.remove(name)
        return found

    def _stored(self, store: ast.Name) -> set[Kind]:
        parent = self._module.names.parent[store]
        outer = self._module.names.parent[parent]
        if store in self._known or isinstance(parent, ast.AugAssign):
            return {self._known[store]} if store in self._known else set()
        if isinstance(parent, ast.Assign):
            return self.of(parent.value)
        if isinstance(parent, ast.Tuple | ast.List) and isinstance(outer, ast.Assign):
            return self.of(outer.value, (parent.elts.index(store), len(parent.elts)))
        return {Kind.UNKNOWN}

    def of(self, node: ast.expr | None, item: tuple[int, int] | None = None) -> set[Kind]:
        """With `item`, that of the part which unpacking gives: its place, and how many there are."""
        if isinstance(node, ast.Call) and (helpers := purity.definitions(self._module, node.func)):
            return {kind for home, helper in helpers for kind in self._returned(home, helper, item)}
        if isinstance(node, ast.IfExp):
            return self.of(node.body, item) | self.of(node.orelse, item)
        if item and isinstance(node, ast.Tuple | ast.List) and len(node.elts) == item[1]:
            return self.of(node.elts[item[0]])
        whole = self._whole(node)
        return {Kind.TENSOR if kind is Kind.LIST else Kind.UNKNOWN for kind in whole} if item else whole

    def _whole(self, node: ast.expr | None) -> set[Kind]:
        if node and node in self._known:
            return {self._known[node]}
        if isinstance(node, ast.Name):
            return self.of_variable(node.id)
        if isinstance(node, ast.Tuple) or (isinstance(node, ast.Call) and getattr(node.func, "id", "") == "tuple"):
            return {Kind.TUPLE}
        if isinstance(node, ast.Call) and (name := purity.public(self._module.tf_name(node.func))):
            if name.endswith(("parse_single_example", "parse_example")):
                return {Kind.FEATURES}
            if _TUPLES.fullmatch(name) or name in _CALLING:
                return {Kind.UNKNOWN, *(self._of_functions(node) if name in _CALLING else [Kind.TUPLE])}
            return {Kind.LIST if _LISTS.fullmatch(name) else Kind.UNKNOWN if _OTHERS.fullmatch(name) else Kind.TENSOR}
        if isinstance(node, ast.Subscript):
            whole, is_cut = self.of(node.value), isinstance(node.slice, ast.Slice)
            parts = {Kind.TUPLE: Kind.TUPLE, Kind.LIST: Kind.LIST} if is_cut else {Kind.LIST: Kind.TENSOR}
            parts |= {Kind.TENSOR: Kind.TENSOR, Kind.FEATURES: Kind.TENSOR}
            return {parts.get(kind, Kind.UNKNOWN) for kind in whole}
        if isinstance(node, ast.BinOp):
            sides = self.of(node.left), self.of(node.right)
            return {Kind.TENSOR} if any(side <= {Kind.TENSOR} for side in sides) else sides[0] | sides[1]
        return {Kind.UNKNOWN}

    def _of_functions(self, call: ast.Call) -> set[Kind]:
        given = [node for argument in (*call.args, *call.keywords) for node in ast.walk(argument)]
        named = (found for node in given for found in purity.definitions(self._module, node))
        kinds = [self.of(node.body) for node in given if isinstance(node, ast.Lambda)]
        return set().union(*kinds, *(self._returned(home, helper, None) for home, helper in named))

    def _returned(self, home: Module, helper: Function | ast.ClassDef, item: tuple[int, int] | None) -> set[Kind]:
        results = [node.value for node in ast.walk(helper) if isinstance(node, ast.Return)]
        if helper in self._open or isinstance(helper, ast.ClassDef) or not results:
            return {Kind.UNKNOWN}
        inner = Kinds(home, helper.body, self._known)
        inner._open = {helper, *(one for one in self._open if not isinstance(one, str))}
        return {kind for result in results for kind in inner.of(result, item)}
