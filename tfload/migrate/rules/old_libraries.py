"""In a legacy project, mend what NumPy, SciPy, scikit-learn, pandas and others have changed since."""

import re
from collections.abc import Iterator

from tfload.migrate.libraries import RULE, frames, numpy_calls, ragged, removed, signatures
from tfload.migrate.lists import Arguments, constant
from tfload.migrate.module import Module
from tfload.migrate.source import Edit, Note

NAME = RULE

# Abseil took over tf.flags in TensorFlow 1.5, and defines these itself.
_ABSEILS_FLAGS = (
    *("log_dir", "logtostderr", "alsologtostderr", "verbosity", "v", "stderrthreshold", "logger_levels"),
    *("pdb", "profile_file", "run_with_profiling", "test_tmpdir", "test_srcdir", "test_random_seed"),
)


def check(module: Module) -> Iterator[Edit | Note]:
    if not module.dialect.is_legacy or module.looks_like_tf2:
        return
    yield from removed.changes(module)
    yield from numpy_calls.changes(module)
    yield from ragged.changes(module)
    yield from frames.changes(module)
    yield from signatures.changes(module)
    yield from _flags(module)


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
