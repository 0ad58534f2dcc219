"""Draws docs/performance.png from the tables of docs/performance.md.

python -m benchmarks.chart
"""

import itertools
import json
import re
from pathlib import Path

PAGE = Path(__file__).parent.parent / "docs/performance.md"
PICTURE = PAGE.with_suffix(".png")
_FIXED = {"12 B, batch 256": "12 B", "3,073 B, batch 128": "3,073 B"}
_PYTHON = ("Small examples", "CPU-bound examples", "Large image batches")
# Each group's bars, with how many times as fast tfload is.
Bars = dict[str, dict[str, float]]


def _tables(text: str) -> dict[str, dict[str, list[str]]]:
    """Rows by their first cell, in tables by theirs."""
    tables: dict[str, dict[str, list[str]]] = {}
    for table in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE):
        head, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
        tables.setdefault(head[0], {}).update({name: cells for name, *cells in rows})
    return tables


def bars(text: str) -> Bars:
    tables = _tables(text)

    def speeds(head: str) -> dict[str, float]:
        return {name: float(cells[0].split()[0].replace(",", "")) for name, cells in tables[head].items()}

    def pairs(head: str) -> dict[str, float]:
        rows = speeds(head)
        cases = [name.removesuffix(": tfload") for name in rows if name.endswith(": tfload")]
        return {case: rows[f"{case}: tfload"] / rows[f"{case}: hand-tuned"] for case in cases}

    def against_the_best(head: str) -> float:
        """Whole epochs have tables of the same name, and a colon in each row's, as the bounds do."""
        rows = {name: speed for name, speed in speeds(head).items() if ":" not in name and "The same" not in name}
        ours = next(speed for name, speed in rows.items() if name.startswith("tfload"))
        return ours / max(speed for name, speed in rows.items() if not name.startswith("tfload"))

    fits = {name.removesuffix(": migrated"): cells for name, cells in tables["Whole fit"].items() if "migrated" in name}
    return {
        "Whole fit, migrated against legacy": {name: float(cells[-1]) for name, cells in fits.items()},
        "Against hand-tuned tf.data": {
            **{f"{size}: {case.lower()}": each for head, size in _FIXED.items() for case, each in pairs(head).items()},
            **pairs("Shuffled"),
        },
        "Against the fastest peer of any kind": {
            **{f"{size} records": against_the_best(head) for head, size in _FIXED.items()},
            **{f"Python: {head}": against_the_best(head) for head in _PYTHON},
        },
    }


def draw(groups: Bars) -> None:
    from matplotlib import pyplot

    heights = [len(group) for group in groups.values()]
    figure, panels = pyplot.subplots(
        len(groups), sharex=True, height_ratios=heights, figsize=(8, 1.6 + 0.24 * sum(heights)), layout="constrained"
    )
    ratios = list(itertools.chain.from_iterable(group.values() for group in groups.values()))
    for panel, (title, group) in zip(panels, groups.items(), strict=True):
        colours = ["#2a6fb0" if ratio >= 1 else "#d9730d" for ratio in group.values()]
        panel.barh(list(group), [ratio - 1 for ratio in group.values()], left=1, color=colours)
        for place, ratio in enumerate(group.values()):
            panel.text(max(ratio, 1) * 1.04, place, f"{ratio:.{1 if ratio > 2 else 2}f}", va="center", fontsize=9)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set(xscale="log", xlim=(min(0.5, *ratios), 1.4 * max(ratios)), ylim=(len(group) - 0.4, -0.6))
        panel.set_title(title, loc="left", fontsize=10, fontweight="bold")
        panel.spines[["top", "right"]].set_visible(False)
        panel.minorticks_off()
    ticks = [tick for tick in (0.5, 1, 2, 5, 10, 20, 50) if tick < 1.4 * max(ratios)]
    panels[-1].set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    panels[-1].set_xlabel("Times as fast with tfload. Orange: the other is faster")
    # A test compares these with the page, so that the picture cannot grow stale.
    figure.savefig(PICTURE, dpi=100, metadata={"Description": json.dumps(groups)})


if __name__ == "__main__":
    draw(bars(PAGE.read_text()))
