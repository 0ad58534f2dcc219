"""What NumPy has removed, or no longer accepts."""

from typing import Any

import numpy as np

NINF, PZERO, NZERO = -np.inf, 0.0, -0.0
# What `copy=False` meant. NumPy 1 refuses None, and NumPy 2 takes False for "never".
IF_NEEDED = False if np.__version__.startswith("1.") else None
trapz = getattr(np, "trapezoid", None) or getattr(np, "trapz")  # noqa: B009  # NumPy 2 renamed it.


def array(items: Any, *args: Any, **options: Any) -> Any:
    """`np.array`, which makes an array of objects if the items differ in shape.

    >>> array([[1, 2], [3]]).shape
    (2,)
    """
    try:
        return np.array(items, *args, **options)
    except ValueError as error:
        if "inhomogeneous" not in str(error):
            raise
    return _of_objects(items)


def asarray(items: Any) -> Any:
    return np.asarray(items) if isinstance(items, np.ndarray) else array(items)


def _of_objects(items: Any) -> Any:
    """It has as many axes as the items agree on."""
    shape, level = [len(items)], list(items)
    while all(map(_is_sequence, level)) and len({len(item) for item in level}) == 1:
        shape.append(len(level[0]))
        level = [inner for item in level for inner in item]
    objects = np.empty(len(level), object)
    for index, item in enumerate(level):
        objects[index] = item
    return objects.reshape(shape)


def _is_sequence(item: Any) -> bool:
    return isinstance(item, list | tuple | range) or (isinstance(item, np.ndarray) and item.ndim > 0)


def asscalar(a: Any) -> Any:
    return a.item()


def alen(a: Any) -> int:
    return len(a) if _is_sequence(a) else len(np.atleast_1d(a))


def asfarray(a: Any, dtype: Any = np.float64) -> Any:
    return np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else np.float64)


def in1d(ar1: Any, ar2: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    return np.isin(ar1, ar2, assume_unique, invert).ravel()


def msort(a: Any) -> Any:
    return np.sort(a, axis=0)


class _Casts:
    def __getitem__(self, dtype: Any) -> Any:
        return lambda values: np.array(values).astype(dtype)


cast = _Casts()


def scalar(value: Any) -> Any:
    """The one element of an array, which `int` and `float` used to take out themselves."""
    return value.item() if isinstance(value, np.ndarray) and value.size == 1 else value


def divide_arrays(dividend: Any, divisor: Any, *args: Any, **options: Any) -> Any:
    """`np.divide` as in Python 2, where it rounded integers down."""
    if not all(np.asarray(side).dtype.kind in "iub" for side in (dividend, divisor)):
        return np.divide(dividend, divisor, *args, **options)
    return np.floor_divide(widen(dividend, divisor), divisor, *args, **options)


def widen(value: Any, partner: Any = 0) -> Any:
    """A small NumPy integer in the type that NumPy 1 gave it for arithmetic with `partner`.

    >>> int(widen(np.uint8(200)) + 100)
    300
    """
    if not isinstance(value, np.ndarray | np.generic) or not isinstance(partner, int):
        return value
    if value.dtype.kind not in "iu" or value.itemsize == 8:
        return value
    if value.ndim == 0:
        return np.int64(value)
    limits = np.iinfo(value.dtype.name)
    if limits.min <= partner <= limits.max:
        return value
    # An array grew only as far as the number needed.
    needed = np.min_scalar_type(-abs(partner) if limits.min else partner)
    return value.astype(np.promote_types(value.dtype, needed))


def sum(items: Any) -> Any:
    """The built-in `sum`, in which small NumPy integers do not overflow."""
    total: Any = 0
    for item in items:
        total = total + widen(item, total)
    return total


def mend_numpy() -> None:
    """Put back the removed names that imgaug takes from NumPy. None that exists is changed."""
    kinds = {"int": "int8 int16 int32 int64", "uint": "uint8 uint16 uint32 uint64", "float": "float16 float32 float64"}
    types = {kind: [getattr(np, name) for name in names.split()] for kind, names in kinds.items()}
    for name, value in {"sctypes": types, "bool": bool, "int": int, "float": float, "complex": complex}.items():
        vars(np).setdefault(name, value)


def dense(matrix: Any) -> Any:
    """`matrix.A`, which SciPy's sparse matrices no longer have."""
    return matrix.toarray() if hasattr(matrix, "toarray") else matrix.A


def tostring(value: Any) -> Any:
    """`value.tostring()`, which is `tobytes` now for an array or an image."""
    return value.tobytes() if hasattr(value, "tobytes") else value.tostring()


def json_number(value: Any) -> Any:
    """For JSON's `default`. Arithmetic on a float32 gave a kind of `float`, and in Python 2 an int64 was an `int`."""
    if not isinstance(value, np.integer | np.floating):
        raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")
    return int(value) if isinstance(value, np.integer) else float(value)
