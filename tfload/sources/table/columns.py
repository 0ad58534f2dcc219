"""What a column holds, learnt from all its cells, and those cells as numbers."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfload.errors import DataError
from tfload.sources.python.elements.arrays import Array
from tfload.sources.table.layout import is_number as is_numeric
from tfload.sources.table.settings import MISSING, TableSettings
from tfload.terminal import counted, shortened

_NUMBER = r"(?i)^[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf|infinity)$"
_THOUSANDS = r"^[-+]?[1-9]\d{0,2},\d{3}$"
_GROUPED = "^[-+]?[1-9][0-9]{0,2}([,.' \u00a0\u202f][0-9]{3})+([.,][0-9]+)?$"
# Numbers with more words than this among them, of more kinds, are text, as codes and ticket numbers are.
_WORD_SHARE, _FEW_WORDS = 0.1, 3
_EXACT_IN_FLOAT32, _EXACT_IN_FLOAT64 = 2**24, 2**53
AS_TEXT = 'If the column is text, give it the type "string" in columns=.'
Locate = Callable[[int], str]


@dataclasses.dataclass(frozen=True)
class Parsed:
    """The cells of one column in one block."""

    cells: Any
    # int64, or float64 with NaN for each gap and each word. None if they are known to be text.
    numbers: Array | None
    is_word: Array | None = None

    @property
    def text(self) -> Any:
        return self.cells.cast(pa.string()).fill_null("")


class Column:
    def __init__(self, name: str, given_type: str | None, settings: TableSettings) -> None:
        self.name, self._given_type, self._decimal = name, given_type, settings.decimal
        self._missing = pa.array(["", *MISSING, *(settings.missing or ())])
        # Such as -999, however it is written.
        self._numeric_marks = [float(mark.replace(",", ".")) for mark in settings.missing or () if is_numeric(mark)]
        self.numbers = self.words = self.gaps = self.truths = 0
        self._kinds_of_word: set[str] = set()
        self._is_whole, self.low, self.high = True, np.inf, -np.inf
        self._has_floats = self._is_stored_as_text = False
        self._words_are_grouped_numbers = True
        # For a "point", a "comma" and a "clear comma": a function that finds the first, which is slow, and its text.
        self.seen: dict[str, tuple[Callable[[], str], str]] = {}

    @property
    def dtype(self) -> str:
        """By the cells so far."""
        if self._given_type:
            return self._given_type
        if self._is_stored_as_text or (self.truths and (self.words or self.numbers)) or self._words_are_text:
            return "string"
        if self._is_whole and not self.gaps and self._fits_int64:
            return "int64"
        return "float64" if self._largest > _EXACT_IN_FLOAT32 else "float32"

    @property
    def _largest(self) -> float:
        return max(0, -self.low, self.high)

    @property
    def _fits_int64(self) -> bool:
        """A number that was read as a float may have lost its last digits."""
        return self._largest < _EXACT_IN_FLOAT64 or not self._has_floats

    @property
    def _words_are_text(self) -> bool:
        if self._words_are_grouped_numbers:
            return False
        kinds = len(self._kinds_of_word)
        if self.words > self.numbers:
            # One word among numbers is a mark for a gap, however often it comes.
            return not self.numbers or kinds > 1
        return kinds > _FEW_WORDS and self.words > _WORD_SHARE * (self.words + self.numbers)

    @property
    def label_dtype(self) -> str:
        """A label has no gaps, since such rows are refused, and its names become numbers."""
        if self.dtype == "string":
            return "int32"
        if self._given_type or not (self._is_whole and self._fits_int64):
            return self.dtype
        return "int32" if self._largest < 2**31 else "int64"

    def error(self, place: str, text: str, problem: str) -> DataError:
        if problem == "word" and self._words_are_grouped_numbers:
            problem = "grouped"
        if problem == "no label" and text and self.dtype == "string":
            problem = "marked"
        text = repr(shortened(text, 40))
        messages = {
            "word": f"{text} is in the column {self.name!r}, which has {counted(self.numbers, 'number')}. Mend it. "
            f"If it marks a gap, pass missing=[{text}]. {AS_TEXT}",
            "grouped": f"{text} in the column {self.name!r} marks its thousands. Save it without the marks. {AS_TEXT}",
            "too long": f"{text} in the column {self.name!r} would lose digits as a float. If that is no harm, give "
            f'it the type "float64". {AS_TEXT}',
            "no label": f"the label {self.name!r} is missing. Give the row one.",
            "marked": f"the label {self.name!r} is missing. Give the row one, or if {text} is a class, list it in "
            "class_names=.",
            "no class": f"the label {text} is not among class_names. Add it.",
            "not whole": f"{text} in the column {self.name!r} is no whole number. Give the column a float type.",
        }
        return DataError(f"{place}: {messages[problem]}")

    def parse(self, cells: Any, is_text: bool, locate: Locate, learns: bool) -> Parsed:
        """`is_text` says that the file has no types. Unless it `learns`, these cells have been seen before."""
        if self._given_type == "string" or (pa.types.is_string(cells.type) and not is_text and not self._given_type):
            self._is_stored_as_text = True
            return Parsed(cells.cast(pa.string()).fill_null(""), None)
        if pa.types.is_string(cells.type):
            numbers, is_word = self._numbers_in(cells, locate, learns)
        else:
            numbers, is_word = cells.to_numpy(zero_copy_only=False), None
        if self._numeric_marks and (is_mark := np.isin(numbers, self._numeric_marks)).any():
            numbers = np.where(is_mark, np.nan, numbers)
        if learns:
            self._learn(numbers, is_word, cells)
        return Parsed(cells, numbers, is_word)

    def loses_digits(self, part: Parsed) -> Array:
        """The cells that are written as whole numbers, and that a float cannot hold."""
        assert part.numbers is not None
        if self._given_type or self._largest < _EXACT_IN_FLOAT64 or pa.types.is_floating(part.cells.type):
            return np.zeros(len(part.numbers), bool)
        is_written_whole = pc.match_substring_regex(part.text, r"^[-+]?\d+$")
        return _flags(is_written_whole) & (np.abs(part.numbers) >= _EXACT_IN_FLOAT64)

    def is_gap(self, text: Any) -> Array:
        return _flags(pc.is_in(text, self._missing))

    def _numbers_in(self, text: Any, locate: Locate, learns: bool) -> tuple[Array, Array | None]:
        if (numbers := _cast(text)) is not None:
            if numbers.dtype.kind == "f" and "point" not in self.seen:
                self._note("point", pc.match_substring(text, "."), text, locate)
            return numbers, None
        is_gap = pc.is_in(text, self._missing)
        is_number = pc.and_not(pc.match_substring_regex(text, _NUMBER), is_gap)
        has_comma = pc.and_(is_number, pc.match_substring(text, ","))
        if self._decimal == ".":
            is_number, has_comma = pc.and_not(is_number, has_comma), pc.and_not(has_comma, has_comma)
        self._note("point", pc.and_(is_number, pc.match_substring(text, ".")), text, locate)
        plain = pc.if_else(is_number, text, None)
        if pc.any(has_comma).as_py():
            self._note("comma", has_comma, text, locate)
            if "clear comma" not in self.seen:
                is_clear = pc.and_not(has_comma, pc.match_substring_regex(text, _THOUSANDS))
                self._note("clear comma", is_clear, text, locate)
            plain = pc.replace_substring(plain, ",", ".")
        numbers = np.array(plain.cast(pa.float64()).to_numpy(zero_copy_only=False))
        is_word = ~(_flags(is_number) | _flags(is_gap))
        if is_word.any():
            lower = pc.ascii_lower(pc.utf8_slice_codeunits(text, 0, 6))
            is_true, is_false = _flags(pc.equal(lower, "true")), _flags(pc.equal(lower, "false"))
            numbers[is_true], numbers[is_false] = 1, 0
            is_word &= ~(is_true | is_false)
            if learns:
                truths = int((is_true | is_false).sum())
                self.truths, self.numbers = self.truths + truths, self.numbers - truths
        return numbers, is_word

    def _learn(self, numbers: Array, is_word: Array | None, cells: Any) -> None:
        words = 0 if is_word is None else int(is_word.sum())
        is_known = ~np.isnan(numbers)
        known = numbers if is_known.all() else numbers[is_known]
        self.numbers, self.words = self.numbers + len(known), self.words + words
        self.gaps += len(numbers) - len(known) - words
        if len(finite := known[np.isfinite(known)]):
            self.low, self.high = min(self.low, finite.min().item()), max(self.high, finite.max().item())
        self._has_floats |= numbers.dtype.kind == "f"
        if numbers.dtype.kind == "f" and self._is_whole:
            self._is_whole = len(finite) == len(known) and bool((known == np.round(known)).all())
        if words and self._words_are_grouped_numbers:
            is_grouped = pc.match_substring_regex(cells.filter(pa.array(is_word)), _GROUPED)
            self._words_are_grouped_numbers = pc.all(is_grouped).as_py()
        if words and len(self._kinds_of_word) <= _FEW_WORDS:
            self._kinds_of_word.update(pc.unique(cells.filter(pa.array(is_word)))[: _FEW_WORDS + 1].to_pylist())

    def _note(self, what: str, is_so: Any, cells: Any, locate: Locate) -> None:
        if what not in self.seen and (row := pc.index(is_so, True).as_py()) >= 0:
            self.seen[what] = functools.partial(locate, row), str(cells[row].as_py())


def _cast(text: Any) -> Array | None:
    """If all cells are plain numbers."""
    for kind in (pa.int64(), pa.float64()):
        try:
            # A cast goes through all cells, even if the first fails.
            text[:8].cast(kind)
            numbers: Array = text.cast(kind).to_numpy()
        except pa.ArrowInvalid:
            continue
        # Arrow also takes 0x10 for a whole number.
        is_hexadecimal = kind == pa.int64() and b"x" in text.buffers()[2].to_pybytes().lower()
        return None if is_hexadecimal else numbers
    return None


def _flags(values: Any) -> Array:
    return np.asarray(values.to_numpy(zero_copy_only=False), bool)
