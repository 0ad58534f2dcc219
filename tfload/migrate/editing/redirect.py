"""Send old names to their successors, however they were imported."""

import ast
from collections.abc import Callable, Iterator

from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Imported, Reference
from tfload.migrate.text.source import Edit

# From a full name to the one that replaces it, or to None if there is nothing to do.
Successor = Callable[[str], str | None]


def redirect(
    module: Module,
    rule: str,
    successor: Successor,
    is_gone: Callable[[str], bool] = lambda _: False,
    applies: Callable[[ast.AST], bool] = lambda _: True,
) -> Iterator[Edit]:
    """An import is mended where that mends its uses, and any other use is spelled anew.

    An import of something that `is_gone` is dropped once nothing uses it.
    """
    for item in module.names.imported:
        new = successor(item.target)
        if new and item.value == item.target and _is_open(module, item.alias, rule) and applies(item.statement):
            module.importing.retarget(item, new)
            module.handled.add(item.alias)
    # A file uses few names, each many times.
    new_names = {target: successor(target) for target in module.distinct_targets}
    for reference in module.references:
        node, new = reference.node, new_names[reference.targets[0]]
        if not new or reference.unsure or not _is_open(module, node, rule) or not applies(node):
            continue
        if any((successor(target) or target) != new for target in reference.targets[1:]):
            continue
        module.handled.add(node)
        if _follows(module, reference, successor, new):
            module.importing.load(new, node, reference.imports)
        else:
            module.importing.respelled.add(node)
            yield module.source.replace(node, module.importing.spell(new, node, reference.imports))
    for item in module.names.imported:
        if is_gone(item.target) and _is_open(module, item.alias, rule) and applies(item.statement):
            _drop(module, item)


def _is_open(module: Module, node: ast.expr | ast.alias, rule: str) -> bool:
    return node not in module.handled and not module.silenced(node, rule)


def _follows(module: Module, reference: Reference, successor: Successor, new: str) -> bool:
    """Whether the first name's own successor leads to `new`."""
    base = successor(reference.base)
    if base is None or base + reference.targets[0][len(reference.base) :] != new:
        return False
    if any(item.name == "*" for item in reference.imports):
        package, _, name = reference.base.rpartition(".")
        return base == (successor(f"{package}.*") or "")[:-1] + name
    direct = [item for item in reference.imports if item.value == reference.base]
    return all(module.importing.value(item) == base for item in direct)


def _drop(module: Module, item: Imported) -> None:
    users = [reference.node for reference in module.references_through(item)]
    if item.value != item.target:
        # The statement also gives its name to the package, which is not gone.
        under = (reference for reference in module.references if reference.targets[0].startswith(item.target))
        if all(reference.node in module.handled for reference in under):
            if module.importing.value(item) == item.value:
                module.importing.retarget(item, item.value)
            module.handled.add(item.alias)
        return
    # With no user, it may be there for another file, or to see whether it fails.
    unused = item.statement.col_offset == 0 and not module.borrowers and module.path.stem != "__init__"
    if all(node in module.importing.respelled for node in users) and (users or (unused and item.name != "*")):
        module.importing.drop(item)
        module.handled.add(item.alias)
