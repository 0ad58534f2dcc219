"""Send removed names to their successors, drop their unused imports, and report the rest."""

import ast
import collections
import functools
from collections.abc import Iterator

from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Imported
from tfload.migrate.editing.redirect import redirect
from tfload.migrate.libraries import RULE
from tfload.migrate.libraries.successors import PACKAGES, REMEDIES, removed_part, successor
from tfload.migrate.python2.guards import runs_on_python3
from tfload.migrate.text.source import Edit, Note


def changes(module: Module) -> Iterator[Edit | Note]:
    imports = [item for item in module.names.imported if item.package in PACKAGES]
    own = {item.package for item in imports if item in module.links}
    gone = [item for item in imports if removed_part(item.target) and item not in module.links]
    references = [reference for reference in module.references if removed_part(reference.targets[0])]
    if not gone and not references:
        return
    applies = functools.partial(runs_on_python3, module)
    used: dict[Imported, list[ast.AST]] = collections.defaultdict(list)
    for reference in references:
        for item in reference.imports:
            used[item].append(reference.node)
    for item in gone:
        is_private = not module.importers and module.path.stem != "__init__" and item.name != "*"
        is_unused = is_private and item not in used and item.value == item.target
        if is_unused and applies(item.statement) and not module.silenced(item.alias, RULE):
            module.importing.drop(item)
            module.handled.add(item.alias)

    def foreign_successor(name: str) -> str | None:
        return None if name.partition(".")[0] in own else successor(name)

    def is_gone(name: str) -> bool:
        return name.partition(".")[0] not in own and bool(removed_part(name))

    yield from redirect(module, RULE, foreign_successor, is_gone, applies)
    reported = set()
    for item in gone:
        is_bypassed = item in used and module.importing.respelled.issuperset(used[item])
        if is_bypassed and item.value == item.target and not module.borrowers:
            module.importing.drop(item)
        if item.alias in module.handled or not applies(item.statement):
            continue
        # It is there for another file, in which each use is mended or reported.
        if item not in used and module.borrowers and item.name != "*":
            module.importing.drop(item)
        elif item.target != "scipy.misc":
            reported.add(item)
            yield module.source.note(item.alias, RULE, _message(item.target))
    for reference in references:
        is_left = reference.node not in module.handled and not reference.unsure and is_gone(reference.targets[0])
        is_reported = not reported.isdisjoint(reference.imports)
        if is_left and not is_reported and len(reference.targets) == 1 and applies(reference.node):
            yield module.source.note(reference.node, RULE, _message(reference.targets[0]))


def _message(name: str) -> str:
    part = removed_part(name)
    return f"{name if part == 'scipy.misc' else part} is gone. {REMEDIES.get(part) or 'Rewrite what uses it.'}"
