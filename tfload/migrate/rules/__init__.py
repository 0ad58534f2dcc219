"""The rules. A rule's NAME is its module's, its test's, and its section's in migration_guide.md.

Each has `check(module)`, which yields edits and notes, and its docstring's first line is what `--list-rules` shows.
They run in this order: a name that one has handled is closed to the later ones, and lines added at one place keep it.
"""

from collections.abc import Iterator
from typing import Protocol

from tfload.migrate.analysis.module import Module
from tfload.migrate.rules import old_libraries, python2
from tfload.migrate.rules.keras import (
    fit_generator,
    keras_arguments,
    keras_files,
    keras_imports,
    keras_layers,
    keras_methods,
    keras_metrics,
    tf_keras,
)
from tfload.migrate.rules.pipelines import (
    dead_coordinator,
    feeder_threads,
    native,
    queue_input,
    remote_fit,
    thread_settings,
    tune_threads,
)
from tfload.migrate.rules.tensorflow import (
    compat_import,
    contrib,
    graph_mode,
    old_flags,
    old_names,
    removed_api,
    rnn_cells,
)
from tfload.migrate.text.source import Edit, Note


class Rule(Protocol):
    NAME: str

    def check(self, module: Module) -> Iterator[Edit | Note]: ...


RULES: tuple[Rule, ...] = (
    *(tf_keras, python2, old_libraries),
    *(old_flags, compat_import, queue_input, contrib, old_names, rnn_cells, graph_mode),
    *(keras_imports, keras_arguments, keras_layers, keras_files, keras_methods, keras_metrics, fit_generator),
    *(tune_threads, thread_settings, feeder_threads, remote_fit, removed_api),
    *(native, dead_coordinator),
)
# What --native adds. Each of these reads the text that all rules before it have left.
NATIVE: tuple[Rule, ...] = (native, dead_coordinator)
OPT_IN: tuple[Rule, ...] = (tune_threads, *NATIVE)
DEFAULT_RULES = tuple(rule for rule in RULES if rule not in OPT_IN)
