"""tf.contrib.training.HParams."""

import json
import re
from typing import Any

_ASSIGNMENT = re.compile(
    r"\s*(?P<name>[a-zA-Z][\w.]*)(?:\[(?P<index>\d+)\])?\s*=\s*(?:\[(?P<list>[^\]]*)\]|(?P<one>[^,\[]*))(?:,|$)\s*"
)
_TRUTH = {"true": True, "True": True, "false": False, "False": False, "1": True, "0": False}


class HParams:
    """Named settings, each of which keeps the type of its first value."""

    def __init__(self, **values: Any) -> None:
        self._kinds: dict[str, tuple[type, bool]] = {}
        for name, value in values.items():
            self.add_hparam(name, value)

    def add_hparam(self, name: str, value: Any) -> None:
        if getattr(self, name, None) is not None:
            raise ValueError(f"The hyperparameter {name} exists already, or its name is reserved.")
        is_list = isinstance(value, list | tuple)
        self._kinds[name] = type(value[0] if is_list and value else value), is_list
        setattr(self, name, value)

    def set_hparam(self, name: str, value: Any) -> None:
        kind, is_list = self._kinds[name]
        if isinstance(value, list) != is_list:
            raise ValueError(f"The hyperparameter {name} takes {'a list' if is_list else 'one value'}, not {value!r}.")
        setattr(self, name, [_cast(name, kind, item) for item in value] if is_list else _cast(name, kind, value))

    def del_hparam(self, name: str) -> None:
        if self._kinds.pop(name, None):
            delattr(self, name)

    def parse(self, values: str) -> "HParams":
        """Set those in a text such as "rate=0.1,sizes=[2,3]"."""
        position = 0
        while position < len(values):
            match = _ASSIGNMENT.match(values, position)
            if not match or match["name"] not in self._kinds:
                raise ValueError(
                    f"{values[position:]!r} does not start with name=value for one of {list(self._kinds)}."
                )
            name, position = match["name"], match.end()
            texts = [match["one"]] if match["list"] is None else re.findall(r"[^ ,]+", match["list"])
            parsed = [_parsed(name, self._kinds[name][0], text) for text in texts]
            if match["index"]:
                getattr(self, name)[int(match["index"])] = parsed[0]
            else:
                self.set_hparam(name, parsed[0] if match["list"] is None else parsed)
        return self

    def override_from_dict(self, values_dict: dict[str, Any]) -> "HParams":
        for name, value in values_dict.items():
            self.set_hparam(name, value)
        return self

    def parse_json(self, values_json: str) -> "HParams":
        return self.override_from_dict(json.loads(values_json))

    def to_json(self, indent: int | None = None, separators: Any = None, sort_keys: bool = False) -> str:
        values = {name: value for name, value in self.values().items() if not callable(value)}
        return json.dumps(values, indent=indent, separators=separators, sort_keys=sort_keys)

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._kinds}

    def get(self, key: str, default: Any = None) -> Any:
        return getattr(self, key) if key in self else default

    def __contains__(self, key: str) -> bool:
        return key in self._kinds

    def __str__(self) -> str:
        return str(sorted(self.values().items()))

    def __repr__(self) -> str:
        return f"HParams({self})"


def _parsed(name: str, kind: type, text: str) -> Any:
    if kind is type(None):
        return text
    try:
        return _TRUTH[text] if kind is bool else kind(text)
    except (KeyError, ValueError):
        raise ValueError(f"The hyperparameter {name} takes a value of type {kind.__name__}, not {text!r}.") from None


def _cast(name: str, kind: type, value: Any) -> Any:
    if kind is type(None) or type(value) is kind:
        return value
    is_number = hasattr(value, "__float__") and not isinstance(value, bool)
    if (kind is float and is_number) or (kind is int and is_number and hasattr(value, "__index__")):
        return kind(value)
    raise ValueError(f"The hyperparameter {name} takes a value of type {kind.__name__}, not {value!r}.")
