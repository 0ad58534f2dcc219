"""A file's text through several rounds of edits, with each note's place in the first text and in the last."""

from collections.abc import Sequence

from tfload.migrate.text.source import Edit, Note, SourceText, in_order


class Draft:
    def __init__(self, source: SourceText) -> None:
        self.text = source.text
        self.notes: list[Note] = []
        self.notes_after: list[Note] = []
        self._rounds: list[tuple[SourceText, list[Edit]]] = []

    def revise(self, source: SourceText, edits: Sequence[Edit], notes: Sequence[Note]) -> None:
        """Apply one round of edits. `source` holds the present text, which the edits and the notes refer to."""
        text, later, first = source.edited(edits), source, list(notes)
        for earlier, earlier_edits in reversed(self._rounds if notes else []):
            later, first = earlier, later.followed(first, _undoing(earlier, earlier_edits), earlier.text)
        self.notes += first
        present = [*self.notes_after, *notes]
        self.notes_after = source.followed(present, edits, text) if present else []
        self.text = text
        self._rounds.append((source, list(edits)))


def _undoing(source: SourceText, edits: list[Edit]) -> list[Edit]:
    undone, shift = [], 0
    for turn, edit in enumerate(in_order(edits)):
        start = edit.start + shift
        undone.append(Edit(start, start + len(edit.text), source.text[edit.start : edit.stop], (turn,)))
        shift += len(edit.text) - (edit.stop - edit.start)
    return undone
