"""The comments that switch rules off: `# tfload: ignore`, `# tfload: ignore[a, b]`, and `ignore-file` likewise."""

import bisect
import re

from tfload.migrate.text.statements import logical_lines

_COMMENT = re.compile(r"#\s*tfload:\s*ignore(-file)?(?:\[([^\]]*)\])?(?![\w\[-])")


class Silences:
    def __init__(self, text: str) -> None:
        self._spans: list[tuple[int, int, set[str]]] = []
        if "tfload:" in text:
            for line in logical_lines(text):
                for match in filter(None, map(_COMMENT.search, line.comments)):
                    span = (-1, len(text) + 1) if match[1] else (line.start, line.stop + (line.stop == len(text)))
                    self._spans.append((*span, set(re.findall(r"[^\s,]+", match[2] or ""))))
        self._of_file = [span for span in self._spans if span[0] < 0]
        self._of_lines = [span for span in self._spans if span[0] >= 0]

    def unknown(self, rules: set[str]) -> list[tuple[int, str]]:
        """Each name that is not one of `rules`, with the start of the text that it was to cover."""
        return [(max(start, 0), name) for start, _, names in self._spans for name in sorted(names - rules)]

    def cover_file(self, rule: str) -> bool:
        return self.cover(-1, rule)

    def cover(self, offset: int, rule: str) -> bool:
        if not self._spans:
            return False
        first = bisect.bisect(self._of_lines, offset, key=lambda span: span[1])
        last = bisect.bisect(self._of_lines, offset, key=lambda span: span[0])
        spans = self._of_file + self._of_lines[first:last]
        return any(start <= offset < stop and (not rules or rule in rules) for start, stop, rules in spans)
