"""In a legacy project, mend what NumPy, Abseil and the standard library have changed since, such as `np.float`."""

import functools
import re
from collections.abc import Iterator

from tfload.migrate.catalog import renamed
from tfload.migrate.lists import Arguments, constant
from tfload.migrate.module import Module
from tfload.migrate.redirect import redirect
from tfload.migrate.source import Edit, Note

NAME = "old-libraries"

_ABSTRACT = ("Callable", "Hashable", "Iterable", "Iterator", "Mapping", "MutableMapping", "Sequence", "Set", "Sized")
_NUMPY = {
    **{"Inf": "inf", "Infinity": "inf", "infty": "inf", "NaN": "nan", "NAN": "nan", "float_": "float64"},
    **{"string_": "bytes_", "unicode_": "str_", "product": "prod", "cumproduct": "cumprod", "round_": "round"},
    **{"alltrue": "all", "sometrue": "any", "mat": "asmatrix"},
}
SUCCESSORS = {
    **{f"numpy.{name}": f"builtins.{name}" for name in ("float", "int", "object", "str", "complex")},
    **{f"numpy.{old}": f"numpy.{new}" for old, new in _NUMPY.items()},
    **{f"collections.{name}": f"collections.abc.{name}" for name in _ABSTRACT},
}
_IMAGES = "Use Pillow or imageio, and mind that these scaled values to bytes."
_GONE = {
    **{f"scipy.misc.{name}": _IMAGES for name in ("imread", "imsave", "imresize", "imrotate", "toimage")},
    "time.clock": "Use time.perf_counter, or time.process_time.",
    "sklearn.cross_validation": "Use sklearn.model_selection.",
}
# Abseil took over tf.flags in TensorFlow 1.5, and defines these itself.
_ABSEILS_FLAGS = (
    *("log_dir", "logtostderr", "alsologtostderr", "verbosity", "v", "stderrthreshold", "logger_levels"),
    *("pdb", "profile_file", "run_with_profiling", "test_tmpdir", "test_srcdir", "test_random_seed"),
)


@functools.cache
def _successor(name: str) -> str | None:
    return renamed(name, SUCCESSORS)


def check(module: Module) -> Iterator[Edit | Note]:
    if not module.dialect.is_legacy or module.looks_like_tf2:
        return
    source, reported = module.source, set()
    yield from redirect(module, NAME, _successor)
    yield from _flags(module)
    for call, method in module.method_calls("tostring", "fromstring"):
        if module.target(method) == "numpy.fromstring":
            if len(call.args) < 3 and "sep" not in Arguments(source, call).keywords:
                # fromstring made a copy, which could be written to.
                yield source.rename(method, "frombuffer")
                yield from source.wrap(source.span(call), "", ".copy()")
        elif method.attr == "tostring" and not call.args and not call.keywords:
            yield source.rename(method, "tobytes")
    for reference in module.references:
        old = next((name for name in _GONE if f"{reference.targets[0]}.".startswith(f"{name}.")), None)
        if old and old not in reported:
            reported.add(old)
            yield source.note(reference.node, NAME, f"{old} is gone. {_GONE[old]}")


def _flags(module: Module) -> Iterator[Edit | Note]:
    for call in module.calls(*{use.name for use in module.uses if re.search(r"\bflags\.DEFINE_", use.name)}):
        arguments = Arguments(module.source, call)
        name = constant(arguments.get("name", 0) or arguments.get("flag_name"))
        if name not in _ABSEILS_FLAGS or "allow_override" in arguments.keywords:
            continue
        # Abseil reads this one only if it is told to log to files. It would obey the others.
        if name == "log_dir" and not arguments.is_unpacked:
            yield arguments.append("allow_override=True")
        else:
            yield module.source.note(call, NAME, f"Abseil has a flag --{name} now, so this fails. Rename the flag.")
