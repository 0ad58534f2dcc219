"""Compare what shows without looking at values: structure, dtypes, shapes and the count of steps."""

from collections.abc import Sequence

from tfload.verify.recording import Component, ExampleSplit, Recording, Trailer
from tfload.verify.report import VerifyReport


def example_split(old: Recording) -> ExampleSplit:
    """Work out from the old side's first step how steps divide into examples."""
    leading = {shape[0] if shape else 0 for shape in old.shapes}
    batch = old.header.batch
    is_one_short_batch = old.trailer.steps == 1 and len(leading) == 1
    if batch is None:
        batch = min(leading) if len(leading) == 1 else 0
    elif leading and batch not in leading and not is_one_short_batch:
        batch = 0
    shapes = (component.shape for component in old.header.components)
    return ExampleSplit(batch, frozenset(index for index, shape in enumerate(shapes) if shape and None in shape[1:]))


def compare(old: Recording, new: Recording, report: VerifyReport) -> bool:
    """Add the checks of structure, dtypes and shapes. Returns whether the values can be compared."""
    before, after = old.header.components, new.header.components
    if before and not after:
        return report.add("steps", "", "The new side gives no step at all.")
    if _names(before) != _names(after):
        return report.add("structure", "", f"It was {_names(before)}, and is now {_names(after)}.")
    report.add("structure", _names(before))

    for was, now in zip(before, after, strict=True):
        if was.dtype != now.dtype:
            return report.add("dtypes", "", f"{was} was {was.dtype}, and is now {now.dtype}.")
    report.add("dtypes", ", ".join(component.dtype for component in before))

    changes = list(map(_static_change, before, after))
    shapes: list[Sequence[int | None]] = []
    for component, old_shape, new_shape in zip(before, old.shapes, new.shapes, strict=False):
        shapes.append(old_shape if component.shape is None else component.shape)
        # A first step can be short, or padded otherwise, so only the static sizes have to agree.
        if not _fits(component.shape or [None] * len(old_shape), new_shape):
            changes.append(f"{component} had the shape {_shape(old_shape)}, and now has {_shape(new_shape)}.")
    return report.add("shapes", ", ".join(map(_shape, shapes)), next(filter(None, changes), None))


def _names(components: list[Component]) -> str:
    return ", ".join(f"sparse {component}" if component.sparse else str(component) for component in components)


def _fits(static: Sequence[int | None], shape: Sequence[int | None]) -> bool:
    return len(static) == len(shape) and all(size in (None, actual) for size, actual in zip(static, shape, strict=True))


def _static_change(old: Component, new: Component) -> str | None:
    """Describe a change of static shape. Callers may rely on every size that was known."""
    if old.shape is None or new.shape is None or old.sparse or _fits(old.shape, new.shape):
        return None
    change = f"{old} had the shape {_shape(old.shape)}, and now has {_shape(new.shape)}."
    if old.shape[1:] == new.shape[1:] and new.shape[:1] == [None]:
        change += " A short last batch is no longer dropped."
    return change


def _shape(sizes: Sequence[int | None]) -> str:
    return str(list(sizes)).replace("None", "?")


def ends_early(new: Recording) -> str:
    return f"The old side goes on for ever, and the new one ends after step {new.trailer.steps:,}."


def step_difference(old: Recording, new: Recording, is_forced: bool) -> tuple[str, str | None]:
    """Compare the count and sizes of the steps. Returns the check's name, and any difference."""
    before, after = old.trailer, new.trailer
    if is_forced and not after.forced:
        if after.has_ended:
            return "repetition", ends_early(new)
        unending = "The old side goes on for ever, and the new one has no endless repeat that can be given an end."
        return "repetition", unending
    if before.steps != after.steps or before.has_ended != after.has_ended:
        difference = f"There were {_count(before)} steps, and there are now {_count(after)}"
        if new.sizes and new.sizes[-1] != new.sizes[0]:
            difference += f", the last with {new.sizes[-1]:,} examples"
        if is_forced and after.steps < before.steps:
            difference += ". Examples are missing, or `batch` comes before `repeat`, and drops some in each epoch"
        return "steps", f"{difference}."
    for step, (was_size, size) in enumerate(zip(old.sizes, new.sizes, strict=True), 1):
        if was_size != size and not (old.header.pool and sorted(old.sizes) == sorted(new.sizes)):
            return "steps", f"Step {step:,} had {was_size:,} examples, and now has {size:,}."
    return "steps", None


def _count(trailer: Trailer) -> str:
    return f"{trailer.steps:,}" if trailer.has_ended else f"{trailer.steps:,} or more"
