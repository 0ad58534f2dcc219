"""A file as the rules see it: its uses of TensorFlow, its place in the project, and the edits so far."""

import ast
import dataclasses
import functools
from pathlib import Path

from tfload.migrate.catalog import BEFORE_1_0, below_keras, below_tf, status, within
from tfload.migrate.imports import ImportEditor
from tfload.migrate.names import Import, Imported, Names, Reference, dotted
from tfload.migrate.silence import Silences
from tfload.migrate.source import Edit, Located, Source, Span

# In both versions, but found only in code that expects eager execution.
_EAGER = ("function", "GradientTape")
_RUNS_A_GRAPH = (
    *("Session", "InteractiveSession", "train.Supervisor", "train.SessionManager", "python.client.session"),
    *("train.MonitoredTrainingSession", "train.MonitoredSession", "train.SingularMonitoredSession"),
    *("contrib.slim.learning.train", "contrib.slim.evaluation", "contrib.training.train"),
)
# These work in graph mode too, so they say nothing of how a program runs.
_KERAS_HELPERS = ("datasets", "utils", "preprocessing", "initializers", "regularizers", "activations")


@dataclasses.dataclass(frozen=True)
class Use:
    """A TensorFlow name, in an expression or in an import."""

    node: Located
    name: str  # below `tf.` or `tf.compat.v1.`
    pinned: bool  # already spelled as today's TensorFlow needs
    imports: tuple[Imported, ...]
    unsure: bool = False

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, ast.alias)


def _use(reference: Reference) -> Use | None:
    found = [split for split in map(below_tf, reference.targets) if split]
    if not found:
        return None
    unsure = reference.unsure or len({name for name, _ in found}) > 1 or len(found) < len(reference.targets)
    return Use(reference.node, found[0][0], any(pinned for _, pinned in found), reference.imports, unsure)


class Module:
    def __init__(self, path: Path, source: Source, has_python2_syntax: bool = False) -> None:
        self.path, self.source, self.has_python2_syntax = path, source, has_python2_syntax
        self.names = Names(source.tree)
        self.silences = Silences(source.text)
        self.importing = ImportEditor(source, self.names)
        self.edits: list[Edit] = []
        # Names and imports that a rule has given a successor.
        self.handled: set[ast.AST] = set()
        # The packages that the migrated file needs and tfload does not install.
        self.packages: set[str] = set()
        # The rest is filled in by `links`, once all files are known.
        self.references = self.names.references
        # The project's file that an import leads to, and the names that the import goes on with.
        self.links: dict[Imported, tuple[Module, list[str]]] = {}
        self.imports: list[tuple[Import, Module]] = []
        self.importers: list[Module] = []
        # The files that take a name, such as `tf`, which this one imported.
        self.borrowers: list[Module] = []
        self.project: list[Module] = [self]
        self.works_with_tf1 = self.works_with_python2 = self.beside_tf1 = self.beside_legacy = False
        # A weaker sign: such a file may be TF1 code that an earlier run migrated, or newer code.
        self.works_with_compat_v1 = False

    @functools.cached_property
    def uses(self) -> list[Use]:
        found = [Use(item.alias, *split, (item,)) for item in self.names.imported if (split := below_tf(item.target))]
        return found + list(filter(None, map(_use, self.references)))

    @functools.cached_property
    def _targets(self) -> dict[ast.AST, str]:
        return {reference.node: reference.targets[0] for reference in self.references if not reference.unsure}

    def target(self, node: ast.AST) -> str:
        """The full name of the imported thing that an expression is, or nothing."""
        return self._targets.get(node, "")

    def tf_name(self, node: ast.AST) -> str:
        return (below_tf(self.target(node)) or ("",))[0]

    def using(self, *prefixes: str) -> list[Use]:
        return [use for use in self.uses if use.name.startswith(prefixes) and within(use.name, *prefixes)]

    def calls(self, *names: str) -> list[ast.Call]:
        """The calls of these names below `tf.`."""
        found = ((self.names.parent.get(use.node), use) for use in self.uses if use.name in names and not use.unsure)
        return [call for call, use in found if isinstance(call, ast.Call) and call.func is use.node]

    def method_calls(self, *names: str) -> list[tuple[ast.Call, ast.Attribute]]:
        return [(call, method) for name, call, method in self._method_calls if name in names]

    @functools.cached_property
    def _method_calls(self) -> list[tuple[str, ast.Call, ast.Attribute]]:
        calls = self.names.nodes(ast.Call)
        return [(call.func.attr, call, call.func) for call in calls if isinstance(call.func, ast.Attribute)]

    def unpinned(self, *statuses: str) -> list[Use]:
        """Uses whose meaning depends on the version of TensorFlow that is installed."""
        return [use for use in self.uses if not use.pinned and status(use.name) in statuses]

    def silenced(self, node: Located, rule: str) -> bool:
        return self.silences.cover(self.source.span(node)[0], rule)

    def take(self, span: Span) -> str:
        """Text that is to move, with the edits that earlier rules made in it."""
        inside = [edit for edit in self.edits if span[0] <= edit.start and edit.stop <= span[1]]
        self.edits[:] = [edit for edit in self.edits if edit not in inside]
        return self.source.edited(inside, span)

    @functools.cached_property
    def tf1_names(self) -> list[Use]:
        """What only TF1 had, or only its betas."""
        old = [use for use in self.unpinned("gone") if within(use.name, "contrib", "examples", *BEFORE_1_0)]
        return self.unpinned("v1") + [
            use for use in old if not within(use.name, "contrib.keras") or self.using("Session")
        ]

    @property
    def imports_compat_v1(self) -> bool:
        return any(within(item.target, "tensorflow.compat.v1") for item in self.names.imported)

    @functools.cached_property
    def sessions(self) -> list[Use]:
        """Where it runs a graph."""
        drivers = list(_RUNS_A_GRAPH)
        if not self.is_modern:
            # A TF1 test case opens its sessions through `self`.
            drivers += ["app.run", "test.main"] if self.tf1_names else ["app.run"]
        found = [use for use in self.using(*drivers) if not use.is_import]
        # Keras programs made a session just to give it options.
        runs = self.method_calls("run", "eval", "restore") or any("slim" in use.name for use in found)
        return found if runs or not self.uses_keras else []

    @property
    def is_modern(self) -> bool:
        return self.looks_like_tf2 or self.uses_keras

    @functools.cached_property
    def looks_like_tf2(self) -> bool:
        return bool(self.unpinned("v2") or self.using(*_EAGER))

    @functools.cached_property
    def keras_names(self) -> list[tuple[Located, str]]:
        """Each import and use of Keras, with its name below `keras.`."""
        found: list[tuple[Located, str]] = [(item.alias, item.target) for item in self.names.imported]
        found += [(reference.node, reference.targets[0]) for reference in self.references]
        return [(node, name) for node, target in found if (name := below_keras(target)) is not None]

    @functools.cached_property
    def uses_keras(self) -> bool:
        names = [name for _, name in self.keras_names]
        return any(not within(name, *_KERAS_HELPERS) for name in list(filter(None, names)) or names)

    @functools.cached_property
    def main_guards(self) -> list[ast.If]:
        tests = (node for node in self.source.tree.body if isinstance(node, ast.If))
        return [node for node in tests if isinstance(node.test, ast.Compare) and dotted(node.test.left) == ["__name__"]]
