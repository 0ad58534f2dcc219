"""Blocks: a run of elements, checked and stored field by field, and the batches that are cut from them."""

import dataclasses
import itertools
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from tfload.errors import DataError, Error
from tfload.sources.python.elements import arrays
from tfload.sources.python.elements.arrays import STRING, Array, SignatureMismatch
from tfload.sources.python.elements.composites import decomposed
from tfload.sources.python.elements.signature import ROOT, ElementField, Tree, fields, flattener, mapped, tuple_like

# An array of rows for a field of fixed shape, and a list of arrays for any other.
Column = Any


@dataclasses.dataclass
class Block:
    columns: list[Column]
    rows: int
    # Why each element that `on_error="skip"` left out was left out.
    skipped: Sequence[str] = ()
    # Whether the reader has no more for this task.
    is_last: bool = True
    # What ended the reading after these rows. It is raised in its turn, since the consumer may never get that far.
    error: str | None = None
    # For a generator that may have to be run again: a checksum of each column, from the task's start to here.
    digest: Sequence[int] = ()

    @property
    def taken(self) -> int:
        return self.rows + len(self.skipped)

    @property
    def size(self) -> int:
        parts = (column if isinstance(column, list) else [column] for column in self.columns)
        return sum(map(arrays.size_of, itertools.chain.from_iterable(parts)))

    def cut(self, start: int, stop: int) -> "Block":
        return Block([column[start:stop] for column in self.columns], min(stop, self.rows) - start)

    def take(self, places: Array) -> "Block":
        columns = []
        for column in self.columns:
            columns.append([column[place] for place in places.tolist()] if isinstance(column, list) else column[places])
        return Block(columns, len(places))

    def row(self, place: int) -> list[Array]:
        return [column[place] if isinstance(column, list) else column[place, ...] for column in self.columns]


@dataclasses.dataclass(frozen=True)
class Failure:
    """Stands for an element whose source raised an exception."""

    text: str
    # A generator that has raised gives nothing more, so its failure cannot be skipped.
    is_final: bool = False


def raised(place: str, error: BaseException) -> str:
    """The source's exception with its own traceback, less the frames that are ours."""
    trace = error.__traceback__
    while trace is not None and trace.tb_frame.f_globals.get("__name__", "").startswith("tfload."):
        trace = trace.tb_next
    lines = traceback.format_exception(type(error), error, trace)
    return f"{place}: the source raised {type(error).__name__}.\n{''.join(lines).rstrip()}"


# The signature of elements that Python code consumes. They are kept whole, and may be anything.
WHOLE = ElementField(ROOT, (None,), STRING)


@dataclasses.dataclass(frozen=True)
class Boxed:
    """A row of the field WHOLE."""

    element: Any
    nbytes: int
    dtype = None


class _Unfit(Exception):
    """Its arguments are an element, and why that does not fit."""


class Collector:
    """Checks elements against the signature, and copies each at once, since a source may reuse its buffer."""

    def __init__(self, tree: Tree, pad: bool, skip: bool) -> None:
        self._tree, self._pad, self._skip = tree, pad, skip
        self._fields = list(fields(tree))
        self._flatten = flattener(tree)
        self._is_pair = _is_array_and_label(tree)
        self._checks = []
        for number, field in enumerate(self._fields):
            shape = None if field.dtype == STRING or field.sizes else field.shape
            # NumPy compares its own instance of a dtype fastest.
            self._checks.append((number, _scalar_types(field), shape, np.dtype(field.dtype.type), field))
        self.empties: Callable[..., list[Array]] = _empties

    def collect(self, elements: Iterable[Any], rows: int, place: Callable[[int], str], copy: bool = True) -> Block:
        """Up to `rows` elements. Without `copy`, a single element may stay in the source's memory."""
        empty = iter(self.empties([((rows, *field.least_shape), field.dtype) for field in self._fields if field.fixed]))
        columns: list[Column] = [next(empty) if field.fixed else [None] * rows for field in self._fields]
        elements, store = itertools.islice(elements, rows), self._store
        if self._is_pair:
            store = self._store_pairs
        elif self._tree == WHOLE:
            store = self._store_whole
        block = Block(columns, 0, skipped := list[str]())
        while block.error is None:
            try:
                store(elements, block, copy or rows > 1)
                break
            except _Unfit as unfit:
                element, mismatch = unfit.args
                text = self._fault(element, mismatch, place(block.taken))
                if self._skip and not (isinstance(element, Failure) and element.is_final):
                    skipped.append(text)
                else:
                    block.error = text
            except Error:
                raise
            except Exception as error:
                block.error = raised(place(block.taken), error)
        if block.rows < rows:
            block.columns = [column[: block.rows] for column in columns]
        return block

    def _store(self, elements: Iterable[Any], block: Block, copy: bool) -> None:
        slots = [(column, *checks) for column, checks in zip(block.columns, self._checks, strict=True)]
        flatten, ndarray = self._flatten, np.ndarray
        for element in elements:
            row = block.rows
            try:
                values = flatten(element)
                for column, number, scalars, shape, dtype, field in slots:
                    value = values[number]
                    kind = type(value)
                    if kind in scalars or (kind is ndarray and value.shape == shape and value.dtype == dtype):
                        column[row] = value
                    elif field.fixed:
                        column[row, ...] = field.conform(value, self._pad)
                    else:
                        array = field.conform(value, self._pad)
                        column[row] = arrays.copied(array) if copy else array
            except (SignatureMismatch, OverflowError) as mismatch:
                raise _Unfit(element, mismatch) from None
            block.rows = row + 1

    def _store_whole(self, elements: Iterable[Any], block: Block, copy: bool) -> None:
        for element in elements:
            if isinstance(element, Failure):
                raise _Unfit(element, None)
            element = frozen(element) if copy else element
            block.columns[0][block.rows] = Boxed(element, element_size(element))
            block.rows += 1

    def _store_pairs(self, elements: Iterable[Any], block: Block, copy: bool) -> None:
        """`_store`, unrolled for the usual (array, label), on which that spends a third of its time looping."""
        (_, _, x_shape, x_dtype, _), (_, y_scalars, y_shape, y_dtype, _) = self._checks
        (xs, ys), ndarray = block.columns, np.ndarray
        for element in elements:
            if type(element) is tuple and len(element) == 2:
                x, y = element
                y_fits = type(y) in y_scalars or (type(y) is ndarray and y.shape == y_shape and y.dtype == y_dtype)
                if y_fits and type(x) is ndarray and x.shape == x_shape and x.dtype == x_dtype:
                    try:
                        xs[block.rows], ys[block.rows] = x, y
                    except OverflowError as mismatch:
                        raise _Unfit(element, mismatch) from None
                    block.rows += 1
                    continue
            self._store([element], block, copy)

    def _fault(self, element: Any, mismatch: Exception, place: str) -> str:
        if isinstance(element, Failure):
            return element.text
        cause = mismatch if isinstance(mismatch, SignatureMismatch) else "a whole number is too large for its field"
        return (
            f"{place}: {cause}. Mend the source, or pass a signature= that fits every element, with None for each "
            f"size that varies. The present one is {self._tree!r}."
        )


def _empties(specs: Sequence[tuple[tuple[int, ...], np.dtype[Any]]]) -> list[Array]:
    return [arrays.empty(*spec) for spec in specs]


def _is_array_and_label(tree: Tree) -> bool:
    if type(tree) is not tuple or len(tree) != 2:
        return False
    are_dense = all(isinstance(part, ElementField) and part.is_dense for part in tree)
    return are_dense and bool(tree[0].shape)


def _scalar_types(field: ElementField) -> tuple[type, ...]:
    """The types that can be stored in this field unchecked."""
    if field.shape or field.dtype == STRING:
        return ()
    return (field.dtype.type, *{"l": (int,), "d": (float,), "?": (bool,)}.get(field.dtype.char, ()))


def recut(blocks: Iterable[Block], rows: int) -> Iterator[Block]:
    """The same rows in blocks of `rows`, and a shorter last one. It asks for no block before it needs it."""
    parts: list[Block] = []
    held = 0
    for block in blocks:
        start = 0
        while start < block.rows:
            stop = min(block.rows, start + rows - held)
            parts.append(block if stop - start == block.rows else block.cut(start, stop))
            held, start = held + stop - start, stop
            if held == rows:
                yield joined(parts)
                held = 0
    if parts:
        yield joined(parts)


def joined(parts: list[Block]) -> Block:
    """Empties `parts`, so that they are not kept while the result is in use."""
    if len(parts) == 1:
        return parts.pop()
    rows = sum(part.rows for part in parts)
    columns: list[Column] = []
    for pieces in zip(*(part.columns for part in parts), strict=True):
        if isinstance(pieces[0], list):
            columns.append(list(itertools.chain(*pieces)))
        else:
            columns.append(np.concatenate(pieces, out=arrays.empty((rows, *pieces[0].shape[1:]), pieces[0].dtype)))
    parts.clear()
    return Block(columns, rows)


def frozen(value: Any) -> Any:
    """A copy of an element that the source cannot change."""
    value = decomposed(value)
    if isinstance(value, Mapping):
        return {key: frozen(part) for key, part in value.items()}
    if isinstance(value, tuple | list):
        parts = [frozen(part) for part in value]
        return parts if isinstance(value, list) else tuple_like(value, parts)
    if value is None or isinstance(value, str | bytes | int | float | np.generic | Failure):
        return value
    array = np.asarray(value)
    if array.dtype != object:
        return array.copy()
    return deepcopy(array) if array.ndim else value


def leaves(element: Any) -> list[Any]:
    if isinstance(element, Mapping):
        element = list(element.values())
    if isinstance(element, np.ndarray) and element.dtype == object:
        element = list(element.flat)
    if isinstance(element, tuple | list):
        return [leaf for part in element for leaf in leaves(part)]
    return [element]


def element_size(element: Any) -> int:
    return sum(len(leaf) if isinstance(leaf, str | bytes) else getattr(leaf, "nbytes", 8) for leaf in leaves(element))


def elements_of(block: Block, tree: Tree) -> list[Any]:
    """The inverse of `collect`."""
    if tree == WHOLE:
        return [boxed.element for boxed in block.columns[0]]
    values = itertools.chain.from_iterable(zip(*block.columns, strict=True))
    return [mapped(tree, lambda _: next(values)) for _ in range(block.rows)]


def as_batch(block: Block, tree: Tree, pad: bool, step: int) -> list[Array]:
    batch = list(block.columns)
    for number, column in enumerate(batch):
        if isinstance(column, list):
            if not pad and len(shapes := sorted({array.shape for array in column})) > 1:
                raise DataError(
                    f"Batch {step}: {list(fields(tree))[number].name} has the shapes {shapes[0]} and {shapes[-1]} in "
                    "one batch. Pass pad=True to pad each batch to its longest example."
                )
            batch[number] = arrays.padded(column)
    return batch
