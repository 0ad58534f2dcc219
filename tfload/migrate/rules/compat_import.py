"""Give a TF1 file the TF1 API: `import tensorflow as tf` becomes `import tensorflow.compat.v1 as tf`."""

import ast
import re
from collections.abc import Iterator

from tfload.migrate.module import Module, Use, status, within
from tfload.migrate.names import dotted
from tfload.migrate.source import Edit, Note

NAME = "compat-import"

_FROM = re.compile(r"from[\s\\]+tensorflow")


def applies(module: Module) -> bool:
    if module.unpinned("v2"):
        return False
    # A name such as tf.nn.dropout exists in both versions and means the opposite.
    inherits = module.works_with_tf1 and not module.looks_like_tf2
    return module.needs_tf1 or (inherits and bool(module.unpinned("differs")))


def check(module: Module) -> Iterator[Edit | Note]:
    source = module.source
    for use in module.uses:
        if use.name.endswith("*"):
            yield source.note(use.node, NAME, "Names from a star import cannot be traced. Import them by name.")
    if not module.uses and (borrowed := _borrowed_tf(module)):
        message = (
            "This is TF1 code, but tf comes from another module. Write `import tensorflow as tf`, and migrate again."
        )
        yield source.note(borrowed, NAME, message)
    if applies(module):
        for use in module.uses:
            if use.is_import and not use.pinned:
                yield from _pin(module, use)
    elif module.needs_tf1:
        old, new = (module.unpinned("v1") or module.using("contrib"))[0], module.unpinned("v2")[0]
        message = (
            f"tf.{old.name} is TF1, but tf.{new.name} on line {new.node.lineno} is TF2, so no one import serves "
            "this file. Write tf.compat.v1 before the TF1 names, and migrate again."
        )
        yield source.note(old.node, NAME, message)
    elif module.beside_tf1 and not module.looks_like_tf2 and (doubtful := module.unpinned("differs")):
        names = ", ".join(dict.fromkeys(f"tf.{use.name}" for use in doubtful))
        message = (
            f"TF1 and TF2 differ in {names}, and nothing shows which this file was written "
            "for, so it is unchanged. If it is TF1 code, import tensorflow.compat.v1 as tf."
        )
        yield source.note(doubtful[0].node, NAME, message, advice=True)


def _borrowed_tf(module: Module) -> ast.Attribute | None:
    """A TF1 name below a `tf` that is taken from one of the program's own modules."""
    if not any(item.target.endswith((".tf", ".*")) for item in module.names.imported):
        return None
    nodes = (node for node in ast.walk(module.source.tree) if isinstance(node, ast.Attribute))
    return next(
        (node for node in nodes if (name := dotted(node)) and name[0] == "tf" and status(".".join(name[1:])) == "v1"),
        None,
    )


def _pin(module: Module, use: Use) -> Iterator[Edit | Note]:
    (statement,), alias, source = use.imports, use.node, module.source
    assert isinstance(alias, ast.alias)
    if _stays(use.name):
        return
    if isinstance(statement, ast.Import):
        rest = alias.name.removeprefix("tensorflow")
        if alias.asname or not rest:
            yield source.replace(alias, f"tensorflow.compat.v1{rest} as {alias.asname or 'tensorflow'}")
            return
    elif not any(
        status(other.name) == "gone" for other in module.uses if other.is_import and statement in other.imports
    ):
        match = _FROM.match(source.text, source.span(statement)[0])
        assert match is not None
        yield Edit(match.end(), match.end(), ".compat.v1")
        return
    yield source.note(alias, NAME, "Give this import a statement and a name (`as`) of its own, and migrate again.")


def _stays(name: str) -> bool:
    return status(name) == "gone" or within(name, "keras", "compat", "python", "core", "compiler", "tools")
