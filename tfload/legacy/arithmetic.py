"""Python 2's division, rounding and comparison."""

import builtins
import decimal
import functools
import math
import operator
import sys
from collections.abc import Callable
from typing import Any, TypeVar

_Class = TypeVar("_Class", bound=type)
_TENSOR_PACKAGES = ("tensorflow", "keras", "tf_keras")


def _is_integer(value: Any) -> bool:
    if isinstance(value, int | float):
        return isinstance(value, int)
    if isinstance(value, list | tuple | range):
        return all(map(_is_integer, value))
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.ndarray | numpy.generic):
        return value.dtype.kind in "iub"
    # pandas and sparse matrices never rounded down.
    if type(value).__module__.partition(".")[0] not in _TENSOR_PACKAGES:
        return False
    dtype = getattr(value, "dtype", "")
    return type(value).__name__ == "Dimension" or str(getattr(dtype, "name", dtype)).startswith(("int", "uint"))


def divide(dividend: Any, divisor: Any) -> Any:
    """`/` as in Python 2: it rounds down if both sides hold integers, be they numbers, arrays or tensors.

    >>> divide(7, 2), divide(7.0, 2)
    (3, 3.5)
    """
    if not (_is_integer(dividend) and _is_integer(divisor)):
        return dividend / divisor
    try:
        return dividend // divisor
    except OverflowError:  # As for uint8 and 256, which NumPy used to widen.
        return sys.modules["numpy"].floor_divide(dividend, divisor, dtype="int64")


def divide_in_place(dividend: Any, divisor: Any) -> Any:
    """`/=` as in Python 2. An array is changed in place."""
    if _is_integer(dividend) and _is_integer(divisor):
        dividend //= divisor
    else:
        dividend /= divisor
    return dividend


class _Dividend:
    def __init__(self, value: Any) -> None:
        self._value = value

    def __itruediv__(self, divisor: Any) -> Any:
        return divide_in_place(self._value, divisor)


class dividing:
    """Gives `/=` on an item or an attribute Python 2's rule, and evaluates the target once.

    >>> sizes = [8, 9]
    >>> dividing(sizes)[len(sizes) - 1] /= 2
    >>> sizes
    [8, 4]
    """

    def __init__(self, owner: Any) -> None:
        object.__setattr__(self, "owner", owner)

    def __getitem__(self, key: Any) -> Any:
        return _Dividend(object.__getattribute__(self, "owner")[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        object.__getattribute__(self, "owner")[key] = value

    def __getattribute__(self, name: str) -> Any:
        return _Dividend(getattr(object.__getattribute__(self, "owner"), name))

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(object.__getattribute__(self, "owner"), name, value)


def round(number: Any, ndigits: int = 0) -> float:
    """A float, with halves rounded away from zero.

    >>> round(2.5)
    3.0
    """
    number = float(number.item() if getattr(number, "ndim", 0) else number)
    nearest = builtins.round(number, ndigits)
    if not math.isfinite(number) or nearest == number:
        return nearest
    step = decimal.Decimal(1).scaleb(-operator.index(ndigits))
    return float(decimal.Decimal(number).quantize(step, decimal.ROUND_HALF_UP, decimal.Context(prec=400)))


def cmp(left: Any, right: Any) -> int:
    """-1, 0 or 1. None comes before everything else."""
    if left is None or right is None:
        return int(right is None) - int(left is None)
    if left == right:
        return 0
    return -1 if left < right else 1


def cmp_to_key(compare: Callable[[Any, Any], int], key: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """The key for a sort that was given both `cmp` and `key`."""
    return functools.cmp_to_key(lambda left, right: compare(key(left), key(right)))


def comparable(owner: _Class) -> _Class:
    """Give a class the comparisons that its `__cmp__` gave it."""
    for name in ("__lt__", "__le__", "__gt__", "__ge__", "__eq__", "__ne__"):
        if name not in vars(owner):
            setattr(owner, name, _comparison(getattr(operator, name)))
    return owner


def _comparison(test: Callable[[int, int], bool]) -> Callable[[Any, Any], bool]:
    return lambda self, other: test(self.__cmp__(other), 0)


@functools.total_ordering
class _Lowest:
    def __lt__(self, other: Any) -> bool:
        return other is not self


_LOWEST = _Lowest()


def none_first(value: Any) -> Any:
    """The value, or for None one that is less than any other.

    >>> max(None, -1, key=none_first)
    -1
    """
    return _LOWEST if value is None else value
