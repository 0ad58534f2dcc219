"""tf.app.flags as it was up to TensorFlow 1.4, on argparse. Abseil took over in 1.5, and is stricter.

FLAGS takes new attributes, a default may have any type, `--flag False` means False, and unknown flags are left over.
"""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

_parser = argparse.ArgumentParser(conflict_handler="resolve")


class _FlagValues:
    def __init__(self) -> None:
        # Programs read these two by name.
        vars(self).update({"__flags": {}, "__parsed": False})

    def _parse_flags(self, args: Sequence[str] | None = None) -> list[str]:
        values, left_over = _parser.parse_known_args(args)
        vars(self)["__flags"].update(vars(values))
        vars(self)["__parsed"] = True
        return left_over

    def __call__(self, argv: Sequence[str], known_only: bool = True) -> list[str]:
        return [argv[0], *self._parse_flags(argv[1:])]

    def flag_values_dict(self) -> dict[str, Any]:
        if not vars(self)["__parsed"]:
            self._parse_flags()
        return vars(self)["__flags"]

    def __iter__(self) -> Iterator[str]:
        return iter(self.flag_values_dict())

    def __getitem__(self, name: str) -> Any:
        return argparse.Namespace(name=name, value=getattr(self, name))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        values = self.flag_values_dict()
        if name not in values and name in vars(defined := _parser.parse_known_args()[0]):
            values[name] = getattr(defined, name)  # It was defined after the first use of FLAGS.
        if name not in values:
            raise AttributeError(f"There is no flag {name}.")
        return values[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self.flag_values_dict()[name] = value


FLAGS = _FlagValues()


def _definer(kind: Callable[[str], Any], is_switch: bool = False) -> Callable[..., None]:
    def define(flag_name: str = "", default_value: Any = None, docstring: str = "", **newer: Any) -> None:
        name, default = newer.get("name", flag_name), newer.get("default", default_value)
        meaning = str(newer.get("help", docstring)).replace("%", "%%")
        switch: dict[str, Any] = {"nargs": "?", "const": True} if is_switch else {}
        _parser.add_argument(f"--{name}", default=default, type=kind, help=meaning, **switch)
        if is_switch:
            _parser.add_argument(f"--no{name}", action="store_false", dest=name.replace("-", "_"))

    return define


DEFINE_string, DEFINE_integer, DEFINE_float = map(_definer, (str, int, float))
DEFINE_boolean = DEFINE_bool = _definer(lambda text: text.lower() in ("true", "t", "1"), is_switch=True)
DEFINE_list = _definer(lambda text: text.split(","))


def mark_flag_as_required(flag_name: str) -> None:
    _parser._option_string_actions[f"--{flag_name}"].required = True


def run(main: Callable[[list[str]], Any] | None = None, argv: Sequence[str] | None = None) -> None:
    """tf.app.run."""
    left_over = FLAGS(argv or sys.argv)
    sys.exit((main or sys.modules["__main__"].main)(left_over))
