"""In a legacy project, mend the names that NumPy and the standard library have dropped since, such as `np.float`."""

import functools
from collections.abc import Iterator

from tfload.migrate.catalog import renamed
from tfload.migrate.lists import Arguments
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


@functools.cache
def _successor(name: str) -> str | None:
    return renamed(name, SUCCESSORS)


def check(module: Module) -> Iterator[Edit | Note]:
    if not module.beside_legacy or module.looks_like_tf2:
        return
    source, reported = module.source, set()
    yield from redirect(module, NAME, _successor)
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
