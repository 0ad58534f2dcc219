"""From a run's measurements to plain words."""

import dataclasses
import statistics
import textwrap
from collections.abc import Iterator, Sequence

from tfload.diagnose.monitor.stages import AFTER, Bottleneck
from tfload.runtime.memory import MIB, format_bytes
from tfload.terminal import counted

INPUT_BOUND_SHARE = 0.2
_NOTABLE_SHARE = 0.1
_LEAK_BYTES = 4 * MIB
_SHORT_STEP = 0.002
_LEAST_SECONDS, _LEAST_STEPS = 0.5, 5

_RUN_ON = "Repeat the data and pass steps_per_epoch, so that one pipeline runs on."
_RESTART = Bottleneck(
    "the start of each epoch, when the pipeline is built and its buffers fill",
    f"{_RUN_ON} A shuffle buffer fills only as fast as the stages before it, so speed those up, or shuffle before "
    "them.",
)
_UNKNOWN = Bottleneck("not known, as no wait could be traced", "Train for longer, with no other profiler running.")
_CALLBACKS = Bottleneck(
    "the callbacks, or a Sequence's on_epoch_end",
    "Most of the time passes outside the model's steps. Have these do less, or do it less often.",
)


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
    stage: Bottleneck | None
    # CPU seconds. In a session they all count as the model's.
    model_cpu: float
    input_cpu: float
    cpus: int
    has_gpu: bool
    # Bytes, for each epoch after the first.
    growth: Sequence[int]
    memory_left: int
    # The stage that an epoch's first step waited for.
    filler: Bottleneck | None = None
    # How many epochs began after the first, and the seconds that went on ending the pipelines before them.
    restarts: int = 0
    closing: float = 0.0

    @property
    def is_crowded(self) -> bool:
        return not self.has_gpu and self.model_cpu + self.input_cpu > self.seconds * self.cpus / 2


@dataclasses.dataclass(frozen=True)
class Verdict:
    """`bound` is "input" or "model", or None, with all the numbers, when the run was too short to tell."""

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


def too_short(reason: str) -> Verdict:
    return Verdict(f"tfload.Monitor: the run was too short to tell. {reason}")


def judge(run: Measured) -> Verdict:
    if run.seconds < _LEAST_SECONDS or run.batches < _LEAST_STEPS:
        return too_short(
            f"It timed {counted(run.batches, 'step')} in {run.seconds:.2f} s, and needs {_LEAST_STEPS} steps and "
            f"{_LEAST_SECONDS} s."
        )
    if run.restarts == 1 and run.wait >= INPUT_BOUND_SHARE * run.seconds and run.first_waits > run.wait / 2:
        return too_short("Most of the wait came at once, as the second epoch began. Train for three epochs or more.")
    share = min(run.wait / run.seconds, 0.999)
    rate, working = run.examples / run.seconds, run.seconds * max(0.001, 1 - share - run.closing / run.seconds)
    # All of the input's CPU time may have been taken from the model, which still needs its own.
    alone = working
    if run.is_crowded:
        alone = min(working, max(working - run.input_cpu, run.model_cpu / run.cpus))
    gain = run.seconds / alone
    bound = "input" if share >= INPUT_BOUND_SHARE else "model"
    stage = _model_bottleneck(run) if bound == "model" else _input_bottleneck(run)
    growth = int(statistics.median(run.growth)) if run.growth else None
    rate_text = f"{rate:,.0f}" if rate >= 10 else f"{rate:.2f}"
    gain_text = f"{gain:.1f}" if gain >= 2 else f"{gain:.2f}"
    lines = [
        f"tfload.Monitor: training is {bound}-bound. It waited for input {share:.0%} of the time, "
        f"at {rate_text} examples a second.",
        f"Slowest stage: {stage.name}.",
        f"With input that cost nothing, it would be at most {gain_text} times as fast.",
        f"What to change: {stage.remedy}",
        *_notes(run, growth),
    ]
    text = "\n".join(textwrap.fill(line, 120, subsequent_indent="  ", break_on_hyphens=False) for line in lines)
    return Verdict(text, bound, stage.name, share, gain, rate, growth)


def _input_bottleneck(run: Measured) -> Bottleneck:
    if run.first_waits <= run.wait / 2:
        return run.stage or _UNKNOWN
    if run.filler is None or run.filler is AFTER:
        return _RESTART
    return Bottleneck(f"{run.filler.name}, at the start of each epoch", f"{_RUN_ON} Or: {run.filler.remedy}")


def _model_bottleneck(run: Measured) -> Bottleneck:
    if run.between is not None and run.between > (run.seconds - run.wait) / 2:
        return _CALLBACKS
    step = (run.seconds - run.wait - run.closing) / run.batches
    if step < _SHORT_STEP:
        fix = "larger batches"
        if run.between is not None:
            fix += ", or compile(steps_per_execution=32)"
        return Bottleneck("the model", f"A step takes {step * 1e3:.2f} ms, of which much is overhead. Use {fix}.")
    if run.has_gpu:
        return Bottleneck("the model", "Try mixed precision, jit_compile=True or larger batches.")
    return Bottleneck(
        "the model",
        f"It kept {run.model_cpu / run.seconds:.1f} of {run.cpus} CPUs busy. `tfload tune` finds the best thread "
        "settings. Beyond that, it needs a smaller model or more hardware.",
    )


def _notes(run: Measured, growth: int | None) -> Iterator[str]:
    if run.is_crowded and (taken := run.input_cpu / (run.input_cpu + run.model_cpu)) > INPUT_BOUND_SHARE:
        yield f"The input took {taken:.0%} of the CPU time, so cheaper input would also leave the model more."
    elif run.is_crowded and not run.input_cpu and run.wait > run.seconds * INPUT_BOUND_SHARE:
        yield "That counts only the wait. The CPUs were busy, so cheaper input would also leave the model more."
    if run.closing > run.seconds * _NOTABLE_SHARE:
        yield (
            f"TensorFlow took {run.closing / run.seconds:.0%} of the time to end each epoch's pipeline. One that "
            "repeats, with steps_per_epoch, has no such pause."
        )
    if growth is not None and len(run.growth) >= 3 and growth >= _LEAK_BYTES and min(run.growth[-2:]) > growth / 4:
        yield (
            f"Memory grows by {format_bytes(growth)} an epoch, and would run out in about "
            f"{run.memory_left // growth:,} more. Look for a list, a cache or a graph that each step adds to."
        )
