"""A file that nothing describes: say what it resembles, or suggest sizes for its records."""

import numpy as np
from numpy.typing import NDArray

from tfload.inspection.report import FIRST_RECORDS, FileReport, Suggestion
from tfload.sources.compression import Content
from tfload.sources.file_types import Kind
from tfload.sources.fixed_length.layout import EXAMPLE

_MOST_SUGGESTIONS, _ROW = 5, 16
_CIFAR_SIZES = {3073: "CIFAR-10", 3074: "CIFAR-100"}


def read(content: Content, kind: Kind | None, report: FileReport) -> None:
    head = content.head
    report.details = {"first_bytes": head[: FIRST_RECORDS * _ROW].hex(" ", -4)}
    if kind is not None:
        report.problem("unknown-format", f"this is {kind.name}, not a file of records. {kind.remedy}")
        return
    report.suggestions = suggest(content)
    report.problem(
        "unknown-format",
        "the format is unknown: it is not IDX, .npy, fvecs, CIFAR, TFRecord or text, and has no sidecar. "
        f"Say what a record holds, as in --layout {EXAMPLE}, or give its size, as in --layout 12.",
    )


def suggest(content: Content) -> list[Suggestion]:
    """The likeliest first."""
    reasons = {size: f"the size of a {name} record" for size, name in _CIFAR_SIZES.items() if content.size % size == 0}
    periods = _periods(np.frombuffer(content.head, np.uint8))
    # A size that leaves nothing over has a second witness.
    ranked = sorted(periods, key=lambda size: -periods[size] * (1.25 if content.size % size == 0 else 1))
    for size in ranked:
        # Larger ones that do not fit are echoes of the best.
        if size <= ranked[0] or content.size % size == 0:
            reasons.setdefault(size, "similar bytes recur at this distance")
    if not reasons:
        divisors = (size for size in range(4, min(content.size // 2, 2**16) + 1) if content.size % size == 0)
        reasons = dict.fromkeys(divisors, "it divides the file's size, and nothing more")
    return [Suggestion(size, *divmod(content.size, size), why) for size, why in reasons.items()][:_MOST_SUGGESTIONS]


def _periods(data: NDArray[np.uint8]) -> dict[int, float]:
    """Sizes at whose multiples bytes agree more than at those of any of their divisors, and by how much over chance."""
    count, most = len(data), len(data) // 4
    if most < 4:
        return {}
    # The upper half of a byte holds its magnitude, and for a float its exponent. A zero is a sign of its own.
    kinds = np.where(data == 0, 16, data >> 4)
    marks = (kinds == kind for kind in np.unique(kinds))
    power = sum(np.abs(np.fft.rfft(mark - mark.mean(), 2 * count)) ** 2 for mark in marks)
    agreement = np.fft.irfft(power)[: 2 * most + 1] / np.arange(count, count - 2 * most - 1, -1)
    scores, to_beat = {}, np.zeros(most + 1)
    for size in range(1, most + 1):
        multiples = agreement[size::size]
        score = float(multiples.mean())
        noise = 3 / (count * len(multiples)) ** 0.5
        if size > 1 and score > 1.03 * to_beat[size] + noise:
            # Two records that happen to be alike make a large size score well on its few multiples.
            scores[size] = (score - noise) * (1 - 1 / len(multiples))
        to_beat[size::size] = np.maximum(to_beat[size::size], score)
    # A size near a true one, or sharing a large factor with it, scores a little too.
    best = max(scores.values(), default=0)
    return {size: score for size, score in scores.items() if score > best / 2}
