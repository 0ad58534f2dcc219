"""The signature that fits a few elements."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tfload.errors import DataError
from tfload.sources.python.elements.arrays import STRING, Array, SignatureMismatch, as_array, dtype_name
from tfload.sources.python.elements.composites import Ragged, Sparse
from tfload.sources.python.elements.signature import (
    ROOT,
    ElementField,
    Tree,
    described,
    fields,
    is_absent,
    mapped,
    tuple_like,
)

# Samples are keyed by their place in the source, for messages.
Samples = dict[str, Any]
# Where nothing else decides, a list of this many like arrays is one array, and a shorter one is several inputs.
_MANY = 4


def infer(samples: Samples, ready: bool, pad: bool, open_inner: bool) -> Tree:
    """`ready` says that the elements are batches already, so that their first dimension may change."""
    samples = {place: _trimmed(element, ready) for place, element in samples.items()}
    tree = _tree(samples, ROOT, _batch_length(next(iter(samples.values()))) if ready else None, pad)
    if not any(fields(tree)):
        raise DataError(f"{next(iter(samples))} is empty. Yield arrays, or tuples or dicts of them.")
    open_first = ready or (pad and all(field.fixed for field in fields(tree)))

    def opened(field: ElementField) -> ElementField:
        if field.sizes is not None:
            return field
        # A row of integers is mostly tokens, as many as the text has.
        is_tokens = field.dtype.kind in "iu" and len(field.shape) == 1 + ready
        open_axes = int(open_first)
        if open_inner:
            open_axes = max(open_axes, len(field.shape) if is_tokens else len(field.shape) - 1)
        return field.opened(open_axes)

    return mapped(tree, opened)


def _trimmed(element: Any, ready: bool) -> Any:
    """Without the targets or weights that are left out."""
    while isinstance(element, tuple | list) and len(element) in (2, 3) and is_absent(element[-1]):
        if element[-1] is not None and not (ready and len(element) == 3):
            break
        element = tuple(element[:-1])
    return element


def _tree(values: Samples, name: str, batch: int | None, pad: bool) -> Tree:
    first = next(iter(values.values()))
    if isinstance(first, Sparse | Ragged):
        return _composite(values, name)
    if isinstance(first, Mapping):
        keys = list(first)
        odd = [place for place, value in values.items() if not isinstance(value, Mapping) or set(value) != set(keys)]
    elif isinstance(first, tuple) or (isinstance(first, list) and _lists_fields(list(values.values()), name, batch)):
        keys = list(range(len(first)))
        odd = [at for at, value in values.items() if not isinstance(value, tuple | list) or len(value) != len(keys)]
    else:
        return _field(values, name, pad)
    if odd:
        raise _unfit(odd[0], f"{name} is {described(values[odd[0]])}, but was {described(first)} at first")
    parts = [_tree({at: value[key] for at, value in values.items()}, f"{name}[{key!r}]", batch, pad) for key in keys]
    return dict(zip(keys, parts, strict=True)) if isinstance(first, Mapping) else tuple_like(first, parts)


def _composite(values: Samples, name: str) -> Tree:
    first = next(iter(values.values()))
    for place, value in values.items():
        if type(value) is not type(first):
            raise _unfit(place, f"{name} is {described(value)}, but was a {type(first).__name__} batch at first")
    tree = _tree({place: tuple(value) for place, value in values.items()}, name, None, False)
    if isinstance(first, Ragged):
        return Ragged(*tree)
    axes = zip(*(value.dense_shape.tolist() for value in values.values()), strict=True)
    sizes = [axis[0] if len(set(axis)) == 1 else None for axis in axes]
    return sparse_tree(name, (None, *sizes[1:]), tree[1].dtype)


def sparse_tree(name: str, shape: tuple[int | None, ...], dtype: np.dtype[Any]) -> Sparse:
    index = np.dtype(np.int64)
    return Sparse(
        ElementField(f"{name}.indices", (None, len(shape)), index),
        ElementField(f"{name}.values", (None,), dtype),
        ElementField(f"{name}.shape", (len(shape),), index, shape),
    )


def _field(values: Samples, name: str, pad: bool) -> ElementField:
    arrays: dict[str, Array] = {}
    for place, value in values.items():
        try:
            arrays[place] = as_array(value, pad)
        except SignatureMismatch as misfit:
            raise _unfit(place, f"{name} {misfit}") from None
    # An empty list shows neither its dtype nor its rank.
    telling = {at: array for at, array in arrays.items() if array.shape != (0,)} or arrays
    first = next(iter(telling.values()))
    for place, array in telling.items():
        if array.ndim != first.ndim or (array.dtype == STRING) != (first.dtype == STRING):
            now, before = (f"{dtype_name(sample.dtype)} of shape {sample.shape}" for sample in (array, first))
            raise _unfit(place, f"{name} is {now}, but was {before} at first")
    sizes = [set(axis) for axis in zip(*(array.shape for array in telling.values()), strict=True)]
    if sizes and len(telling) < len(arrays):
        sizes[0].add(0)
    dtype = np.result_type(*{array.dtype for array in telling.values()}).newbyteorder("=")
    return ElementField(name, tuple(axis.pop() if len(axis) == 1 else None for axis in sizes), dtype)


def _unfit(place: str, cause: str) -> DataError:
    return DataError(f"{place}: {cause}. Mend the source, or say what its elements are with signature=.")


def _lists_fields(lists: list[Any], name: str, batch: int | None) -> bool:
    """Whether a list holds several fields, as `[x1, x2]` does, and not the rows of one array."""
    first = lists[0]
    if any(isinstance(item, Mapping | Sparse | Ragged) for item in first):
        return True
    if not first or any(not isinstance(row, list | tuple) or len(row) != len(first) for row in lists):
        return False
    shapes = [_shape(item) for item in first]
    if len({len(shape) for shape in shapes}) > 1 or len({_is_text(item) for item in first}) > 1:
        return True
    if not shapes[0]:
        return False
    has_arrays = any(map(_holds_arrays, first))
    if name == ROOT and len(first) <= 3 and has_arrays:
        return True
    if batch is not None:
        as_fields, as_rows = all(shape[0] == batch for shape in shapes), len(first) == batch
        if as_fields != as_rows:
            return as_fields
    return has_arrays and (len(first) < _MANY or len({shape[1:] for shape in shapes}) > 1)


def _shape(value: Any) -> tuple[int, ...]:
    """By first items alone, so that it also works for ragged lists."""
    if isinstance(value, list | tuple):
        return (len(value), *(_shape(value[0]) if value else ()))
    return tuple(getattr(value, "shape", ()))


def _is_text(value: Any) -> bool:
    return isinstance(value, str | bytes)


def _holds_arrays(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and _holds_arrays(value[0])
    return bool(_shape(value))


def _batch_length(element: Any) -> int | None:
    """The length of a ready batch: from a field that is plainly one array, or else from the lists of arrays."""
    parts = list(_parts(element, True))
    for shape in map(_shape, (part for part in parts if not isinstance(part, list) or len(_shape(part)) == 1)):
        if shape and shape[0]:
            return shape[0]
    lists = [part for part in parts if isinstance(part, list) and len(_shape(part)) > 1]
    outer, inner = {len(part) for part in lists}, {_shape(item)[:1] for part in lists for item in part}
    if len(outer) == 1 and len(inner) > 1:
        return outer.pop()
    return len(lists[0][0]) if len(outer) > 1 and len(inner) == 1 else None


def _parts(value: Any, is_root: bool = False) -> Iterator[Any]:
    if isinstance(value, Sparse | Ragged):
        return
    if isinstance(value, Mapping | tuple) or (is_root and isinstance(value, list) and len(value) <= 3):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _parts(part)
    else:
        yield value
