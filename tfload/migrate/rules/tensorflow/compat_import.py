"""Give a TF1 file the TF1 API: `import tensorflow as tf` becomes `import tensorflow.compat.v1 as tf`."""

import ast
import re
from collections.abc import Iterator

from tfload.migrate.analysis import links
from tfload.migrate.analysis.module import Module, Use
from tfload.migrate.analysis.names import dotted, last_part
from tfload.migrate.catalog import status, within
from tfload.migrate.text.lists import has_keyword
from tfload.migrate.text.source import Edit, Level, Note

NAME = "compat-import"

# They can be reached as attributes, and not imported from there.
_IMPORTED_AS = {"app.flags": "flags"}
_OLD_KEYWORDS = ("keep_dims", "reduction_indices", "squeeze_dims", "dimension", "dim")


def applies(module: Module) -> bool:
    return not module.unpinned("v2") and any(map(_needs_v1, [module, *_given_its_names(module)]))


def _needs_v1(module: Module) -> bool:
    # A name such as tf.nn.dropout exists in both versions and means the opposite.
    is_tf1 = _is_proven_tf1(module) and not module.uses_keras
    inherits = (module.works_with_tf1 or is_tf1) and not module.looks_like_tf2 and bool(module.unpinned("differs"))
    inherits |= module.keras_target == "v1"
    return bool(module.tf1_names) or inherits or _passes_keep_prob(module) or _passes_an_old_keyword(module)


def _is_proven_tf1(module: Module) -> bool:
    version = module.dialect.tensorflow
    return version == "0" or (version == "1" and "tensorflow" not in module.dialect.doubts)


def _passes_keep_prob(module: Module) -> bool:
    """TF2's dropout takes the share to drop in the place where TF1's took the share to keep."""
    if module.looks_like_tf2:
        return False
    unpinned = {use.node for use in module.unpinned("differs")}
    for call in module.calls("nn.dropout"):
        names = [*(keyword.arg or "" for keyword in call.keywords), *map(last_part, call.args[1:2])]
        if call.func in unpinned and any("keep" in name.lower() for name in names):
            return True
    return False


def _passes_an_old_keyword(module: Module) -> bool:
    names = {use.name for use in module.unpinned("differs")} if not module.looks_like_tf2 else set()
    calls = [call for call in module.calls(*names) if "compat" not in module.target(call.func)]
    # TF2's l2_normalize still takes `dim`.
    calls = [call for call in calls if not module.tf_name(call.func).endswith("l2_normalize")]
    return any(has_keyword(call, *_OLD_KEYWORDS) for call in calls)


def _given_its_names(module: Module) -> list[Module]:
    """A star import replaces even the `tf` that a file has imported for itself."""
    stars = [
        importer
        for importer in module.importers
        if any(item.name == "*" and home is module for item, (home, _) in importer.links.items())
    ]
    return stars + module.borrowers


def check(module: Module) -> Iterator[Edit | Note]:
    source = module.source
    if borrowed := _untraced(module):
        message = "This is TF1 code, but tf comes from another module. Import TensorFlow here, and migrate again."
        yield source.note(borrowed, NAME, message)
    if applies(module):
        _pin(module)
    elif module.tf1_names:
        old, new = module.tf1_names[0], module.unpinned("v2")[0]
        message = (
            f"tf.{old.name} is TF1, but tf.{new.name} on line {new.node.lineno} is TF2, so no one import serves "
            "this file. Write tf.compat.v1 before the TF1 names, and migrate again."
        )
        yield source.note(old.node, NAME, message)
    elif (doubtful := module.unpinned("differs")) and _is_in_doubt(module):
        names = ", ".join(dict.fromkeys(f"tf.{use.name}" for use in doubtful))
        message = (
            f"TF1 and TF2 differ in {names}, and nothing shows which this file was written "
            "for, so its `tf` stays TF2. If it is TF1 code, import tensorflow.compat.v1 as tf."
        )
        # The others fail aloud, or differ in arguments that are rarely given.
        opposite = _opposite(module)
        if opposite:
            message += " If it is TF2 code, give dropout its share as rate=."
        yield source.note((opposite or doubtful)[0].node, NAME, message, Level.RESULTS if opposite else Level.ADVICE)


def _opposite(module: Module) -> list[Use]:
    """The uses of dropout that keep in TF1 what they drop in TF2."""
    clear = {call.func for call in module.calls("nn.dropout") if _says_what_to_drop(call)}
    return [use for use in module.unpinned("differs") if use.name == "nn.dropout" and use.node not in clear]


def _says_what_to_drop(call: ast.Call) -> bool:
    if has_keyword(call, "rate"):
        return True
    return any(re.fullmatch(r"1(\.0)? - [\w.]*keep\w*", ast.unparse(share)) for share in call.args[1:2])


def _is_in_doubt(module: Module) -> bool:
    """Whether the file may be TF1 code. The proof may be in a file that was migrated already, or was not named."""
    if module.looks_like_tf2:
        return False
    if module.works_with_compat_v1 or (module.dialect.tensorflow != "2" and not module.uses_keras):
        return True
    return bool(_opposite(module)) and not links.program_has(module, "modern", lambda member: member.is_modern)


def _untraced(module: Module) -> ast.expr | None:
    """A TF1 name below a `tf` that comes from a module which is not at hand, or which stays TF2."""
    if not any(item.target.endswith((".tf", ".*")) for item in module.names.imported):
        return None
    lent = any(lender.unpinned("v2") for lender in module.lenders)
    if any(getattr(value, "target", "").startswith("tensorflow") for value in module.names.bindings("tf")):
        return None
    for node in module.names.nodes(ast.Attribute):
        first, *rest = dotted(node) or [""]
        if first == "tf" and status(".".join(rest)) == "v1" and (lent or not module.tf_name(node)):
            return node
    return None


def _pin(module: Module) -> None:
    for use in module.uses:
        if not use.is_import or use.pinned or use.node in module.handled or module.silenced(use.node, NAME):
            continue
        (item,) = use.imports
        if status(use.name) == "private" or within(use.name, "keras", "compat"):
            continue
        if item.is_plain:
            # `import tensorflow.contrib.slim` gives a name to `tensorflow` too.
            module.importing.retarget(item, "tensorflow.compat.v1")
        elif status(use.name) != "gone":
            module.importing.retarget(item, f"tensorflow.compat.v1.{_IMPORTED_AS.get(use.name, use.name)}".rstrip("."))
