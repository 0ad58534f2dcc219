"""The versions of Python, TensorFlow and Keras that a project was written for."""

import dataclasses
from collections.abc import Mapping

# From old to new. Keras "2" is the package up to 2.3, and "tf" is tf.keras, which the package became in 2.4.
VERSIONS = {"python": ("2", "3"), "tensorflow": ("0", "1", "2"), "keras": ("1", "2", "tf", "3")}
_TITLES = {"python": "Python {}", "tensorflow": "TensorFlow {}.x", "keras": "Keras {}"}


@dataclasses.dataclass(frozen=True)
class Clue:
    subject: str
    # The versions that it leaves possible.
    versions: tuple[str, ...]
    # For the report, such as "xrange in train.py".
    text: str
    # The code could not have run on any other version. Otherwise it is only a sign, such as a habit or a README.
    is_proof: bool = True


@dataclasses.dataclass(frozen=True)
class Dialect:
    python: str = "3"
    tensorflow: str = "2"
    keras: str = "3"
    # For each subject on which there is evidence, the clue that decided it.
    reasons: Mapping[str, Clue] = dataclasses.field(default_factory=dict, compare=False)
    # The subjects that only a sign decided, or on which the file's own signs disagree with the project.
    doubts: frozenset[str] = dataclasses.field(default=frozenset(), compare=False)

    @property
    def is_legacy(self) -> bool:
        return self != Dialect()

    @property
    def is_keras_1_or_2(self) -> bool:
        return self.keras in ("1", "2")

    def describe(self) -> str:
        parts = []
        for subject in VERSIONS:
            if subject in self.reasons:
                title = _TITLES[subject].format(getattr(self, subject)).replace("Keras tf", "tf.keras")
                parts.append(f"{title} ({self.reasons[subject].text})")
        return ", ".join(parts)
