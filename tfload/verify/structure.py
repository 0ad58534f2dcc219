"""Compare what shows without looking at values: structure, dtypes, shapes and the count of steps."""

from tfload.verify.recording import Component, ExampleSplit, Recording
from tfload.verify.report import VerifyReport


def cutting(old: Recording) -> ExampleSplit:
    """From the old side's first step."""
    leading, batch = [shape[0] if shape else 0 for shape in old.shapes], old.opening.batch
    if batch is None:
        batch = leading[0] if len(set(leading)) == 1 else 0
    elif leading and batch not in leading and not (old.closing.steps == 1 and len(set(leading)) == 1):
        batch = 0
    shapes = (component.shape for component in old.opening.components)
    return ExampleSplit(batch, frozenset(number for number, shape in enumerate(shapes) if shape and None in shape[1:]))


def compare(old: Recording, new: Recording, report: VerifyReport) -> bool:
    """Returns whether the values can be compared."""
    before, after = old.opening.components, new.opening.components
    if before and not after:
        return report.add("steps", "", "The new side gives no step at all.")
    names = [", ".join("sparse " * one.sparse + str(one) for one in side) for side in (before, after)]
    if not report.add("structure", names[0], _changed(*names)):
        return False
    pairs = list(zip(before, after, strict=True))
    changes = (f"{one} {change}" for one, other in pairs if (change := _changed(one.dtype, other.dtype, "was")))
    if not report.add("dtypes", ", ".join(one.dtype for one in before), next(changes, None)):
        return False
    static = [_static_change(*pair) for pair in pairs]
    # A first step can be short, or padded otherwise, and then only what is static has to agree.
    for component, was, now in zip(before, old.shapes, new.shapes, strict=False):
        sizes = component.shape or [None] * len(was)
        if len(was) != len(now) or any(size not in (None, found) for size, found in zip(sizes, now, strict=False)):
            static.append(f"{component} had the shape {_shape(was)}, and now has {_shape(now)}.")
    shapes = [one.shape if one.shape is not None else found for one, found in zip(before, old.shapes, strict=False)]
    return report.add("shapes", ", ".join(map(_shape, shapes)), next(filter(None, static), None))


def _changed(before: str, after: str, start: str = "It was") -> str | None:
    return None if before == after else f"{start} {before}, and is now {after}."


def _static_change(old: Component, new: Component) -> str | None:
    """Callers may rely on every size that was known."""
    if old.shape is None or new.shape is None or old.sparse:
        return None
    if len(old.shape) == len(new.shape) and all(
        one in (None, other) for one, other in zip(old.shape, new.shape, strict=True)
    ):
        return None
    hint = " A short last batch is no longer dropped." * (old.shape[1:] == new.shape[1:] and new.shape[:1] == [None])
    return f"{old} had the shape {_shape(old.shape)}, and now has {_shape(new.shape)}.{hint}"


def _shape(sizes: object) -> str:
    return str(list(sizes)).replace("None", "?")  # type: ignore[call-overload]


def ends_early(new: Recording) -> str:
    return f"The old side goes on for ever, and the new one ends after step {new.closing.steps:,}."


def step_difference(old: Recording, new: Recording, is_forced: bool) -> tuple[str, str | None]:
    """The name of the check, and the difference if there is one."""
    before, after = old.closing, new.closing
    if is_forced and not after.forced:
        unending = "The old side goes on for ever, and the new one has no endless repeat that can be given an end."
        return "repetition", ends_early(new) if after.has_ended else unending
    if before.steps != after.steps or before.has_ended != after.has_ended:
        last = f", the last with {new.sizes[-1]:,} examples" if new.sizes and new.sizes[-1] != new.sizes[0] else ""
        is_short = is_forced and after.steps < before.steps
        hint = " Examples are missing, or `batch` comes before `repeat`, and drops some in each epoch." * is_short
        was, now = (f"{one.steps:,}{'' if one.has_ended else ' or more'}" for one in (before, after))
        return "steps", f"There were {was} steps, and there are now {now}{last}.{hint}"
    for step, (was_size, size) in enumerate(zip(old.sizes, new.sizes, strict=True), 1):
        if was_size != size and not (old.opening.pool and sorted(old.sizes) == sorted(new.sizes)):
            return "steps", f"Step {step:,} had {was_size:,} examples, and now has {size:,}."
    return "steps", None
