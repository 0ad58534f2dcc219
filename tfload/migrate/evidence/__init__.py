"""Decide a project's dialect from all its evidence.

Each clue leaves some versions possible, and the newest that all leave is taken. Where clues contradict each other, as
in a folder of unrelated programs, a proof wins over a sign, and a nearer file over a farther one.
"""

import collections
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence

from tfload.migrate.analysis.module import Module
from tfload.migrate.dialect import VERSIONS, Clue, Dialect
from tfload.migrate.evidence import documents, keras, python, tensorflow

_PROJECT = "project"


def decide(modules: Sequence[Module], chosen: Mapping[str, str]) -> None:
    """Set each module's `dialect`. `chosen` has the versions that the user gave, by subject."""
    flags = [Clue(subject, (version,), f"--{subject} {version}") for subject, version in chosen.items()]
    stated = list(documents.clues(modules))
    # One clue of each kind is enough for a scope.
    scopes: dict[Hashable, dict[Hashable, Clue]] = collections.defaultdict(dict)
    for module in modules:
        own: dict[Hashable, Clue] = {}
        for clue in (*python.clues(module), *tensorflow.clues(module), *keras.clues(module)):
            own.setdefault(_kind(clue), clue)
        for scope in _scopes(module):
            for kind, clue in own.items():
                scopes[scope].setdefault(kind, clue)
    for module in modules:
        clues = [clue for scope in _scopes(module) for clue in scopes[scope].values()]
        proofs = [clue for clue in clues if clue.is_proof]
        # A file's own habits do not set it apart from its program.
        signs = [clue for scope in _scopes(module)[1:] for clue in scopes[scope].values() if not clue.is_proof]
        module.dialect = _dialect([*flags, *proofs, *stated, *signs], scopes[id(module.group)].values())


def _kind(clue: Clue) -> Hashable:
    """What a clue says, whichever file it comes from."""
    return clue.subject, clue.versions, clue.is_proof


def _scopes(module: Module) -> tuple[Hashable, ...]:
    """From near to far."""
    return module.path, id(module.group), module.path.parent, _PROJECT


def _dialect(clues: list[Clue], nearby: Collection[Clue]) -> Dialect:
    """`clues` are in order of weight. `nearby` are those of the file's own program."""
    versions: dict[str, str] = {}
    reasons: dict[str, Clue] = {}
    for subject in ("keras", "tensorflow", "python"):
        possible = VERSIONS[subject]
        for clue in _about(subject, clues, versions):
            narrower = tuple(version for version in possible if version in clue.versions)
            if narrower and (narrower[-1] != possible[-1] or (subject not in reasons and len(narrower) == 1)):
                reasons[subject] = clue
            possible = narrower or possible
        versions[subject] = possible[-1]
    doubts = {subject for subject, clue in reasons.items() if not clue.is_proof}
    nearby_kinds = set(map(_kind, nearby))
    for clue in nearby:
        reason = reasons.get(clue.subject)
        is_from_afar = reason and _kind(reason) not in nearby_kinds and not reason.text.startswith("--")
        if versions[clue.subject] not in clue.versions and is_from_afar:
            doubts.add(clue.subject)
    if not any(clue.subject == "keras" for clue in clues):
        reasons.pop("keras", None)
    return Dialect(versions["python"], versions["tensorflow"], versions["keras"], reasons, frozenset(doubts))


def _about(subject: str, clues: list[Clue], decided: Mapping[str, str]) -> Iterator[Clue]:
    """Its own clues, and then what the other subjects say of it: programs used the versions of one time."""
    is_old = decided.get("keras", "3") != "3" or decided.get("tensorflow", "2") != "2"
    for clue in clues:
        # Today's code has such habits too.
        if clue.subject == subject and (clue.is_proof or is_old or subject != "python"):
            yield clue
    for clue in clues:
        is_python2 = clue.subject == "python" and clue.versions == ("2",) and clue.is_proof
        is_tf1 = clue.subject == "tensorflow" and "2" not in clue.versions
        if subject == "keras" and (is_python2 or is_tf1):
            yield Clue("keras", ("1", "2", "tf"), clue.text, is_proof=False)
        if subject == "tensorflow" and is_python2:
            yield Clue("tensorflow", ("0", "1"), clue.text, is_proof=False)
    if subject == "tensorflow" and decided["keras"] in ("1", "2") and any(clue.subject == "keras" for clue in clues):
        yield Clue("tensorflow", ("0", "1"), f"as Keras {decided['keras']} needs", is_proof=False)
