"""What a format has to say about its files."""

import abc
from collections.abc import Callable, Iterable, Iterator, Sequence

import tensorflow as tf

from tfload.errors import DataError
from tfload.sources import compression
from tfload.sources.compression import Content
from tfload.sources.variable_length.records import RecordBlock

OnCorrupt = Callable[[DataError], None] | None


class RecordFormat(abc.ABC):
    """Make it a frozen dataclass, since its `repr` has to show whatever changes the records."""

    # For `tfload.explain`, such as "TFRecords".
    name: str
    # What an error calls one.
    unit = "record"
    # The bytes around each record in a file, for estimating their number.
    frame_bytes = 0
    # Whether a block of `ops_reader` has a number of records, and so no bound on its bytes.
    reads_by_count = False

    def look(self, path: str) -> Content:
        """Return the file's first bytes, inflated. Raise a DataError if it is of another format."""
        return compression.with_inflated_head(compression.peek(path, "AUTO"))

    @abc.abstractmethod
    def scan(
        self, file: Content, pieces: Iterable[bytes], most_bytes: int, on_corrupt: OnCorrupt
    ) -> Iterator[RecordBlock]:
        """Find the records in the file's inflated bytes, of which none may be larger than `most_bytes`.

        A record that is damaged alone goes to `on_corrupt`, if there is one. Other damage is a DataError.
        """

    def is_recoded(self, file: Content) -> bool:
        """Whether `scan` gives other bytes than those at its offsets."""
        return False

    def locate(self, file: Content, row: int) -> str:
        """Name one of the file's records. The first is row 0."""
        return f"{self.unit} {row:,}"

    def remedy(self, file: Content) -> str | None:
        """As for a Source."""
        return None

    def ops_reader(self, files: Sequence[Content]) -> Callable[[tf.Tensor, tf.Tensor, int], tf.data.Dataset] | None:
        """A reader that needs no Python, for files that TensorFlow can open and inflate.

        It takes a file's number, the records wanted in a block and their usual length, and gives vectors of strings.
        """
        return None

    def longest_stretch(self, file: Content) -> int:
        """The mean length of the records where it is greatest, for a format that `reads_by_count`."""
        return 0
