"""Cut records out of local files in few calls: records that lie close together are read at once, as a span."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfload.runtime.memory import KIB, MIB

Numbers = NDArray[np.int64]
# Reading through a gap of this size is cheaper than another call. One call reads about _SPAN_BYTES at most.
_GAP_BYTES, _SPAN_BYTES = 4 * KIB, MIB
# Small spans are joined to about this size, and cut together.
_GROUP_BYTES = 64 * KIB


def groups(files: Numbers, offsets: Numbers, lengths: Numbers) -> Iterator[tuple[int, slice, Any, Numbers]]:
    """For records in ascending order, yield (file, records, spans, starts).

    The spans are pairs of offset and length. `starts` says where each record is, once the spans are joined.
    """
    ends = offsets + lengths
    is_first = np.diff(files, prepend=-1) != 0
    is_first[1:] |= (offsets[1:] - ends[:-1] > _GAP_BYTES) | (np.diff(offsets // _SPAN_BYTES) != 0)
    edges = np.append(np.flatnonzero(is_first), len(files))
    span_offsets = offsets[edges[:-1]]
    span_lengths = ends[edges[1:] - 1] - span_offsets
    places = np.cumsum(span_lengths) - span_lengths
    starts = offsets + np.repeat(places - span_offsets, np.diff(edges))
    spans = list(zip(span_offsets.tolist(), span_lengths.tolist(), strict=True))
    firsts = np.flatnonzero(np.diff(files[edges[:-1]], prepend=-1) | np.diff(places // _GROUP_BYTES, prepend=0))
    for first, stop in itertools.pairwise([*firsts.tolist(), len(spans)]):
        records = slice(edges[first], edges[stop])
        yield int(files[records.start]), records, spans[first:stop], starts[records] - places[first]


def cut(data: bytes, starts: Numbers, lengths: Numbers, dtype: np.dtype[Any]) -> NDArray[Any]:
    """The records as objects, or with a void `dtype` as rows of that width, which end in whatever follows them."""
    if dtype.hasobject:
        bounds = zip(starts.tolist(), (starts + lengths).tolist(), strict=True)
        return np.fromiter([data[start:stop] for start, stop in bounds], object, len(starts))
    # Element k of this view starts at byte k.
    count = int(starts[-1]) + 1
    return np.ndarray(count, dtype, data.ljust(count + dtype.itemsize), strides=(1,))[starts]
