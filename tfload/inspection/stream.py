"""One pass over a file's bytes, with progress."""

from collections.abc import Iterator

from tfload.inspection.request import Progress
from tfload.sources import compression
from tfload.sources.compression import Content


def pieces(content: Content, progress: Progress) -> Iterator[bytes]:
    done = 0
    for piece in compression.pieces(content.path, content.compression, known=content.status):
        done += len(piece)
        progress("Reading", done, content.size)
        yield piece
