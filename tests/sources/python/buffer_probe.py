"""Prints how far the shuffle buffer moves a row, and its peak bytes. Alone, since tracemalloc counts all threads."""

import sys
import tracemalloc

import numpy as np

from tfload.sources.python.elements.blocks import Block
from tfload.sources.python.elements.shuffling import shuffled
from tfload.sources.python.elements.signature import ElementField

INT = np.dtype(np.int64)


def through_buffer(length, block_rows, is_ragged, size):
    """Rows of a number and of copies of it."""
    fields = [ElementField("number", (), INT), ElementField("copies", (None if is_ragged else 2,), INT)]

    def block(numbers):
        copies = [np.full(number % 7, number) for number in numbers] if is_ragged else np.stack([numbers] * 2, 1)
        return Block([numbers, copies], len(numbers))

    blocks = (block(np.arange(start, min(length, start + block_rows))) for start in range(0, length, block_rows))
    for each in shuffled(blocks, fields, size, seed=1):
        yield from ((int(number), copies.tolist()) for number, copies in zip(*each.columns, strict=True))


if __name__ == "__main__":
    tracemalloc.start()
    rows = through_buffer(10_000, 64, sys.argv[1] == "True", int(sys.argv[2]))
    print(max(row[0] - place for place, row in enumerate(rows)), tracemalloc.get_traced_memory()[1])
