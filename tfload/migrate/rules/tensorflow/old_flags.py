"""Keep flags working that Abseil, which took over tf.app.flags in TensorFlow 1.5, refuses or reads otherwise."""

import ast
import re
from collections.abc import Iterator

from tfload.migrate.analysis import sources
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import last_part
from tfload.migrate.catalog import renamed, tf_name_of
from tfload.migrate.editing.redirect import redirect
from tfload.migrate.text.lists import Arguments, argument_of, constant, is_unpacked
from tfload.migrate.text.source import Edit, Note

NAME = "old-flags"

_FLAGS = ("app.flags", "flags", "python.platform.flags")
_STAND_INS = dict.fromkeys(_FLAGS, "tfload.legacy.flags")
_STAND_INS |= dict.fromkeys(("app.run", "python.platform.app.run"), "tfload.legacy.flags.run")
_HAS = (
    "",
    "FLAGS",
    "mark_flag_as_required",
    *(f"DEFINE_{kind}" for kind in ("string", "integer", "float", "bool", "boolean", "list")),
)
# Abseil defines these itself.
_ABSEILS_FLAGS = (
    *("log_dir", "logtostderr", "alsologtostderr", "verbosity", "v", "stderrthreshold", "logger_levels"),
    *("pdb", "profile_file", "run_with_profiling", "test_tmpdir", "test_srcdir", "test_random_seed"),
)
_COUNT = re.compile(r"size|steps?$|epochs?$|^num_|_dim|layers|_len")
_TAKEN = {"DEFINE_string": (str,), "DEFINE_integer": (int, str, bool), "DEFINE_float": (float, int, str)}


def check(module: Module) -> Iterator[Edit | Note]:
    if module.dialect.tensorflow == "2" or not module.using("app", "flags", "python.platform"):
        return
    needs_old = module.group_has("old flags", _needs_old_flags)
    if needs_old and not module.group_has("Abseil's flags", _needs_abseil):
        yield from redirect(module, NAME, lambda target: renamed(tf_name_of(target), _STAND_INS))
        return
    for call, _, name in _definitions(module):
        if name not in _ABSEILS_FLAGS or argument_of(call, "allow_override"):
            continue
        # Abseil reads this one only if it is told to log to files. It would obey the others.
        if name == "log_dir" and not is_unpacked(call):
            yield Arguments(module.source, call).append("allow_override=True")
        else:
            yield module.source.note(call, NAME, f"Abseil has a flag --{name} now, so this fails. Rename the flag.")


def _definitions(module: Module) -> Iterator[tuple[ast.Call, str, object]]:
    """Each call, the name of its function, and that of its flag."""
    for call in module.calls(*{use.name for use in module.using(*_FLAGS) if ".DEFINE_" in use.name}):
        name = constant(argument_of(call, "name", 0) or argument_of(call, "flag_name", 0))
        yield call, module.tf_name(call.func).rpartition(".")[2], name


def _needs_old_flags(module: Module) -> bool:
    text = module.source.text
    if module.dialect.tensorflow == "0" or "_parse_flags" in module.attributes:
        return True
    # Abseil's entries are objects, whose `value` the next few lines would take.
    if "__flags" in text and any(
        not re.search(r"\.value\b(?!\.)", lines) for lines in re.findall(r"\b__flags\b(?:.*\n?){1,4}", text)
    ):
        return True
    for call, function, name in _definitions(module):
        default = argument_of(call, "default", 1)
        literal = float("inf") if last_part(default) == "inf" else constant(default)
        is_refused = literal not in (None, ...) and not isinstance(literal, _TAKEN.get(function, object))
        # Abseil makes a float of such a default, which cannot count anything.
        is_count = function == "DEFINE_float" and type(literal) is int and bool(_COUNT.search(str(name)))
        if is_refused or is_count or (name in _ABSEILS_FLAGS and name != "log_dir"):
            return True
    defined = r"""DEFINE_\w+\(\s*(?:\w+\s*=\s*)?["'](\w+)["']"""
    return any(name not in sources.captures(module, defined) for name in _assigned(module))


def _assigned(module: Module) -> Iterator[str]:
    """The attributes that are set on FLAGS, also in a function that is given it."""
    owners = {"FLAGS", *_parameters_for_flags(module)}
    for node in module.names.nodes(ast.Attribute):
        if isinstance(node.ctx, ast.Store):
            is_flags = last_part(node.value) in owners or module.tf_name(node.value).endswith("flags.FLAGS")
            if is_flags:
                yield node.attr


def _needs_abseil(module: Module) -> bool:
    members = (re.sub(r".*?\bflags\.?", "", use.name).partition(".")[0] for use in module.using(*_FLAGS))
    return any(member not in _HAS for member in members) or module.imports_from("absl")


def _parameters_for_flags(module: Module) -> Iterator[str]:
    """The names under which the file's calls hand FLAGS to the project's functions."""
    if "FLAGS" not in module.source.text or not module.group_has("flags", lambda member: member.using(*_FLAGS)):
        return
    for call in module.names.nodes(ast.Call):
        for place, argument in enumerate(call.args):
            if getattr(argument, "attr", getattr(argument, "id", "")) != "FLAGS":
                continue
            for function in sources.values_of(module, call.func)[1]:
                if isinstance(function, ast.FunctionDef):
                    yield from (parameter.arg for parameter in function.args.args[place : place + 1])
