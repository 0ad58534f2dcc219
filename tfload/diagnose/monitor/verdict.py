"""From a run's measurements to plain words."""

import dataclasses
import statistics
import textwrap
from collections.abc import Iterator, Sequence

from tfload.diagnose.monitor.stages import Stage
from tfload.resources.memory import MIB, format_bytes

INPUT_BOUND_SHARE = 0.2
_LEAK_BYTES = 4 * MIB
_SHORT_STEP = 0.002

_RESTART = Stage(
    "the start of each epoch, when the pipeline is built and its buffers fill",
    "Repeat the data and pass steps_per_epoch, so that one pipeline runs on, or use a smaller shuffle buffer.",
)
_UNKNOWN = Stage("not known, as no wait could be traced", "Train for longer, with no other profiler running.")
_CALLBACKS = Stage("the callbacks, between steps", "Move their work from each batch to each epoch, or pass verbose=2.")


@dataclasses.dataclass(frozen=True)
class Measured:
    seconds: float
    batches: int
    examples: float
    wait: float
    # The part of `wait` that comes from starting each epoch anew.
    first_waits: float
    # In Keras, the time outside the train function.
    between: float | None
    stage: Stage | None
    busy_cpus: float
    cpus: int
    has_gpu: bool
    # Bytes, for each epoch after the first.
    growth: Sequence[int]
    memory_left: int


@dataclasses.dataclass(frozen=True)
class Verdict:
    """`bound` is "input" or "model", or None, with all the numbers, when there were too few steps to tell."""

    text: str
    bound: str | None = None
    stage: str | None = None
    wait_share: float | None = None
    most_gain: float | None = None
    examples_per_second: float | None = None
    growth_per_epoch: int | None = None

    def __str__(self) -> str:
        return self.text


def unmeasured(reason: str) -> Verdict:
    return Verdict(f"tfload.Monitor has no verdict: {reason}")


def judge(run: Measured) -> Verdict:
    share = min(run.wait / run.seconds, 0.999)
    gain, rate = 1 / (1 - share), run.examples / run.seconds
    bound = "input" if share >= INPUT_BOUND_SHARE else "model"
    stage = _model(run) if bound == "model" else _input(run)
    growth = int(statistics.median(run.growth)) if run.growth else None
    lines = [
        f"tfload.Monitor: training is {bound}-bound. It waited for input {share:.0%} of the time, "
        f"at {rate:,.{0 if rate >= 10 else 2}f} examples a second.",
        f"Slowest stage: {stage.name}.",
        f"With no wait for input, it would be at most {gain:.{1 if gain >= 2 else 2}f} times as fast.",
        f"What to change: {stage.remedy}",
        *_notes(run, growth),
    ]
    text = "\n".join(textwrap.fill(line, 120, subsequent_indent="  ", break_on_hyphens=False) for line in lines)
    return Verdict(text, bound, stage.name, share, gain, rate, growth)


def _input(run: Measured) -> Stage:
    return _RESTART if run.first_waits > run.wait / 2 else run.stage or _UNKNOWN


def _model(run: Measured) -> Stage:
    if run.between is not None and run.between > (run.seconds - run.wait) / 2:
        return _CALLBACKS
    step = (run.seconds - run.wait) / run.batches
    if step < _SHORT_STEP:
        how = "larger batches" if run.between is None else "larger batches, or compile(steps_per_execution=32)"
        return Stage("the model", f"A step takes {step * 1e3:.2f} ms, of which much is overhead. Use {how}.")
    if run.has_gpu:
        return Stage("the model", "Try mixed precision, jit_compile=True or larger batches.")
    return Stage(
        "the model",
        f"It kept {run.busy_cpus:.1f} of {run.cpus} CPUs busy. `tfload tune` finds the best thread settings. "
        "Beyond that, it needs a smaller model or more hardware.",
    )


def _notes(run: Measured, growth: int | None) -> Iterator[str]:
    if not run.has_gpu and run.busy_cpus > 0.85 * run.cpus:
        yield "The CPUs were all busy, so input that needs less of them would also leave the model more."
    if growth is not None and len(run.growth) >= 3 and growth >= _LEAK_BYTES and min(run.growth[-2:]) > growth / 4:
        yield (
            f"Memory grows by {format_bytes(growth)} an epoch, and would run out in about "
            f"{run.memory_left // growth:,} more. Look for a list, a cache or a graph that each step adds to."
        )
