"""Changes that last for one block."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

_ABSENT = object()


@contextlib.contextmanager
def attributes(owner: Any, **values: Any) -> Iterator[None]:
    """Of a class, a module or an object. Keras does not see them, so it neither tracks nor saves them."""
    base: Any = type if isinstance(owner, type) else object
    before = {name: vars(owner).get(name, _ABSENT) for name in values}
    for name, value in values.items():
        base.__setattr__(owner, name, value)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is _ABSENT:
                base.__delattr__(owner, name)
            else:
                base.__setattr__(owner, name, value)


@contextlib.contextmanager
def variable(name: str, value: str) -> Iterator[None]:
    before = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        if before is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = before
