"""Compare two versions of a file line by line, in linear time. difflib takes quadratic time where lines repeat."""

import difflib
from collections.abc import Hashable, Iterator, Sequence

# After a change, the versions are taken to agree again at the nearest place where this many lines do.
_ANCHOR_LINES = 3
# Between two such places, difflib looks for shorter matches, in this many lines at a time.
_WINDOW_LINES = 100


class LineMatcher(difflib.SequenceMatcher[Hashable]):
    def __init__(self, old: Sequence[Hashable], new: Sequence[Hashable]) -> None:
        super().__init__(None, old, new)
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[difflib.Match]:
        blocks: list[difflib.Match] = []
        for block in _matches(self._old, self._new):
            if blocks and (blocks[-1].a + blocks[-1].size, blocks[-1].b + blocks[-1].size) == block[:2]:
                blocks[-1] = blocks[-1]._replace(size=blocks[-1].size + block.size)
            elif block.size:
                blocks.append(block)
        return [*blocks, difflib.Match(len(self._old), len(self._new), 0)]


def _matches(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[difflib.Match]:
    old_at = new_at = 0
    while old_at < len(old) and new_at < len(new):
        if old[old_at] == new[new_at]:
            yield difflib.Match(old_at, new_at, 1)
            old_at, new_at = old_at + 1, new_at + 1
            continue
        old_stop, new_stop = _next_anchor(old, new, old_at, new_at)
        for offset in range(0, min(old_stop - old_at, new_stop - new_at), _WINDOW_LINES):
            old_start, new_start = old_at + offset, new_at + offset
            old_lines = old[old_start : min(old_start + _WINDOW_LINES, old_stop)]
            new_lines = new[new_start : min(new_start + _WINDOW_LINES, new_stop)]
            for block in difflib.SequenceMatcher(None, old_lines, new_lines).get_matching_blocks()[:-1]:
                yield difflib.Match(old_start + block.a, new_start + block.b, block.size)
        old_at, new_at = old_stop, new_stop


def _next_anchor(old: Sequence[Hashable], new: Sequence[Hashable], old_at: int, new_at: int) -> tuple[int, int]:
    """Where the versions agree again, or else their ends."""
    old_places: dict[Hashable, int] = {}
    new_places: dict[Hashable, int] = {}
    for distance in range(max(len(old) - old_at, len(new) - new_at)):
        old_place, new_place = min(old_at + distance, len(old)), min(new_at + distance, len(new))
        old_run = tuple(old[old_place : old_place + _ANCHOR_LINES])
        new_run = tuple(new[new_place : new_place + _ANCHOR_LINES])
        old_places.setdefault(old_run, old_place)
        new_places.setdefault(new_run, new_place)
        if old_run in new_places:
            return old_place, new_places[old_run]
        if new_run in old_places:
            return old_places[new_run], new_place
    return len(old), len(new)


def unified(old: Sequence[bytes], new: Sequence[bytes], name: bytes) -> Iterator[bytes]:
    """The lines of a patch."""
    if old == new:
        return
    yield b"--- %s\n" % name
    yield b"+++ %s\n" % name
    for hunk in LineMatcher(old, new).get_grouped_opcodes():
        yield b"@@ -%s +%s @@\n" % (_range(hunk[0][1], hunk[-1][2]), _range(hunk[0][3], hunk[-1][4]))
        for kind, old_start, old_stop, new_start, new_stop in hunk:
            if kind == "equal":
                yield from (b" " + line for line in old[old_start:old_stop])
            else:
                yield from (b"-" + line for line in old[old_start:old_stop])
                yield from (b"+" + line for line in new[new_start:new_stop])


def _range(start: int, stop: int) -> bytes:
    if stop - start == 1:
        return b"%d" % stop
    if stop == start:
        return b"%d,0" % start
    return b"%d,%d" % (start + 1, stop - start)
