"""What networkx has changed. What only its version 1 did is reported, since it is no longer one rewrite a call."""

import ast
from collections.abc import Iterator

from tfload.migrate.analysis import sources, usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.editing import writing
from tfload.migrate.libraries import RULE
from tfload.migrate.text.source import Edit, Note

_VERSION_1_METHODS = tuple(
    f"{name}_iter" for name in ("nodes", "edges", "neighbors", "degree", "adjacency", "successors", "predecessors")
)
_VERSION_1 = (
    "This is written for networkx 1, which does not run on today's Python. Drop `_iter` from its methods, and write "
    "list(G.nodes()), list(G.edges()), dict(G.degree()), G[u][v] for G.edge[u][v], and G.subgraph(...).copy()."
)
_NEED_A_LIST = ("shuffle", "permutation", "choice", "sample", "array", "asarray")


def changes(module: Module) -> Iterator[Edit | Note]:
    if not usage.program_imports(module, "networkx"):
        return
    source, own_methods = module.source, usage.defined_methods(module)
    for call, method in module.method_calls(*_VERSION_1_METHODS):
        if method.attr not in own_methods:
            yield source.note(call, RULE, _VERSION_1)
    for attribute in usage.attribute_reads(module, "edge"):
        if _is_looked_up(module, attribute) and not sources.mentions(module, r"\.edge\s*=[^=]"):
            yield source.note(attribute, RULE, _VERSION_1)
    for attribute in usage.attribute_reads(module, "node"):
        is_own = sources.mentions(module, r"\.node\s*=[^=]") or "graph_def" in source.text_of(attribute).lower()
        if _is_looked_up(module, attribute) and not is_own:
            yield source.rename(attribute, "nodes")
    for call, method in module.method_calls("neighbors", "successors", "predecessors", "nodes", "edges"):
        if method.attr not in own_methods and _needs_a_list(module, call, method):
            yield from writing.wrap(module, call, "builtins.list")


def _is_looked_up(module: Module, attribute: ast.Attribute) -> bool:
    parent = module.names.parent[attribute]
    if isinstance(parent, ast.Compare):
        return attribute in parent.comparators and isinstance(parent.ops[0], ast.In | ast.NotIn)
    return isinstance(parent, ast.Subscript) and parent.value is attribute


def _needs_a_list(module: Module, call: ast.Call, method: ast.Attribute) -> bool:
    """Nodes and edges are views now, and neighbours an iterator."""
    receivers = [usage.last_name(usage.receiving_call(module, use)) for use in usage.uses(module, call)]
    if method.attr in ("nodes", "edges"):
        return any(name in _NEED_A_LIST for name in receivers)
    is_looped_over = isinstance(module.names.parent[call], ast.For | ast.comprehension)
    return not is_looped_over and not {"list", "set", "sorted", "next"}.intersection(receivers)
