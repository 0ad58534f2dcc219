"""A file as the rules see it: its uses of TensorFlow, and whether it was written for TF1."""

import ast
import dataclasses
import functools
from importlib import resources

from tfload.migrate.names import Import, Names, Reference
from tfload.migrate.source import Located, Source

# In both versions, but found only in code that expects eager execution.
_EAGER = ("function", "GradientTape")
_RUNS_A_GRAPH = (
    *("Session", "InteractiveSession", "train.Supervisor", "train.SessionManager", "app.run"),
    *("train.MonitoredTrainingSession", "train.MonitoredSession", "train.SingularMonitoredSession"),
)


@functools.cache
def _table() -> dict[str, str]:
    lines = resources.files(__package__).joinpath("tf_names.txt").read_text().splitlines()
    return {name: status for name, status in map(str.split, lines)}


def status(name: str) -> str:
    """Where a name below `tf.` exists: "v1", "v2", "same" or "differs" (in both), or "gone"."""
    parts = name.split(".")
    for length in range(len(parts), 0, -1):
        if found := _table().get(".".join(parts[:length])):
            return found
    return "same" if not name or name.startswith("_") else "gone"


def within(name: str, *prefixes: str) -> bool:
    return any(name == prefix or name.startswith(prefix + ".") for prefix in prefixes)


@dataclasses.dataclass(frozen=True)
class Use:
    """A TensorFlow name, in an expression or in an import."""

    node: Located
    name: str  # below `tf.` or `tf.compat.v1.`
    pinned: bool  # already spelled through compat.v1
    imports: tuple[Import, ...]
    unsure: bool = False

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, ast.alias)


def _split(target: str) -> tuple[str, bool] | None:
    if not within(target, "tensorflow"):
        return None
    name, pinned = target[len("tensorflow.") :], False
    while within(name, "compat.v1"):
        name, pinned = name[len("compat.v1.") :], True
    return name, pinned


def _use(reference: Reference) -> Use | None:
    found = [split for split in map(_split, reference.targets) if split]
    if not found:
        return None
    unsure = reference.unsure or len({name for name, _ in found}) > 1 or len(found) < len(reference.targets)
    return Use(reference.node, found[0][0], any(pinned for _, pinned in found), reference.imports, unsure)


class Module:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.names = Names(source.tree)
        self.uses = [
            Use(item.alias, *split, (item.statement,)) for item in self.names.imported if (split := _split(item.target))
        ]
        self.uses += filter(None, map(_use, self.names.references))
        # Filled in once all files are known.
        self.works_with_tf1 = False
        self.beside_tf1 = False
        # The project's other files that it imports, by the statement that does so, and those that import it.
        self.imports: list[tuple[Import, Module]] = []
        self.importers: list[Module] = []

    def using(self, *prefixes: str) -> list[Use]:
        return [use for use in self.uses if within(use.name, *prefixes)]

    def unpinned(self, *statuses: str) -> list[Use]:
        """Uses whose meaning depends on the version of TensorFlow that is installed."""
        return [use for use in self.uses if not use.pinned and status(use.name) in statuses]

    @property
    def needs_tf1(self) -> bool:
        return bool(self.unpinned("v1") or self.using("contrib"))

    @property
    def sessions(self) -> list[Use]:
        """Where it runs a graph."""
        # A TF1 test case opens its sessions through `self`.
        drivers = (*_RUNS_A_GRAPH, "test.main") if self.needs_tf1 else _RUNS_A_GRAPH
        return [use for use in self.using(*drivers) if not use.is_import]

    @property
    def is_modern(self) -> bool:
        return self.looks_like_tf2 or self.uses_keras

    @property
    def looks_like_tf2(self) -> bool:
        return bool(self.unpinned("v2") or self.using(*_EAGER))

    @property
    def uses_keras(self) -> bool:
        return bool(self.using("keras")) or any(within(item.target, "keras") for item in self.names.imported)
