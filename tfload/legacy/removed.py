"""What an import of something that is gone gives, so that only the code that uses it fails."""

from typing import Any, NoReturn


class Removed:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> "Removed":
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        return Removed(f"{self._name}.{attribute}")

    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        raise ImportError(f"{self._name} is gone, and has no successor. `tfload migrate` says what can be done.")

    # Every other use fails too: none may pass for a value.
    __mro_entries__ = __bool__ = __eq__ = __iter__ = __str__ = __call__

    def __hash__(self) -> int:
        return hash(self._name)
