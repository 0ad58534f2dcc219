"""`--run`: try TensorFlow in a process of its own, and judge what it reports."""

import io
import math
import signal
from collections.abc import Callable
from typing import Any

from tfload.diagnose.doctor import log, script_runner
from tfload.diagnose.doctor.machine import NO_AVX
from tfload.diagnose.doctor.report import DoctorReport
from tfload.runtime.process.child_process import Completed

SLOW_SECONDS = 30
# Of the largest value. GPUs since Ampere multiply float32 with 10 bits, which gives errors of about 0.001.
TOLERANCE = 0.01
_ILLEGAL_INSTRUCTION = (-signal.SIGILL, 0xC000001D)
_REINSTALL = "Mend any other problem first. If there is none, install TensorFlow afresh in a new environment."
_DISTRUST = (
    "Do not trust training here. Mend any other problem first; then reinstall TensorFlow, update the driver, and try "
    "another GPU. For the CPU, try TF_ENABLE_ONEDNN_OPTS=0."
)


def run(python: str, seconds: float, expects_gpu: bool, progress: Callable[[str], None], report: DoctorReport) -> None:
    shown: list[str] = []

    def watch(stdout: str) -> None:
        stages = [message["stage"] for message in script_runner.messages(stdout) if "stage" in message]
        for stage in stages[len(shown) :]:
            shown.append(stage)
            progress(stage)

    command = [python, script_runner.script("try_training"), str(math.ceil(seconds) + 10)]
    # A user's setting may hide the very messages that explain a failure.
    outcome = script_runner.run(command, seconds, watch, TF_CPP_MIN_LOG_LEVEL="0")
    judge(outcome, seconds, expects_gpu, report)


def judge(outcome: Completed, seconds: float, expects_gpu: bool, report: DoctorReport) -> None:
    """Add what the trial run reported to the report, with a finding for each fault."""
    messages = script_runner.messages(outcome.stdout)
    facts = {key: value for message in messages for key, value in message.items()}
    stage = facts.get("stage", "starting Python")
    comparisons = [message for message in messages if "op" in message]
    trainings = [message for message in messages if "steps" in message]
    report.run = {
        "finished": "finished" in facts,
        "stage": stage,
        **{key: facts.get(key) for key in ("import_seconds", "first_op_seconds", "gpus", "keras")},
        "comparisons": list(map(_for_json, comparisons)),
        "trainings": list(map(_for_json, trainings)),
    }
    if "finished" not in facts:
        _judge_ending(outcome, seconds, stage, report)
    if lost_gpu := expects_gpu and facts.get("gpus") == []:
        remedy = "Mend any other problem first. With TF_CPP_MAX_VLOG_LEVEL=3, TensorFlow names each library it misses."
        report.add("gpu-not-found", "TensorFlow's list of devices has no GPU.", remedy=remedy)
    if (first := facts.get("first_op_seconds", 0)) > SLOW_SECONDS:
        remedy = (
            "On a GPU, the driver is probably compiling PTX: use a release with machine code for it. "
            "CUDA_CACHE_MAXSIZE=4294967296 keeps the result for the next start."
        )
        report.add("slow-first-op", f"It came {first:.0f} s after the import; a few seconds is usual.", remedy=remedy)
    # Both tests are written so that NaN fails them.
    for result in comparisons:
        if not result["error"] <= TOLERANCE:
            evidence = "{op} on {device} differs from {against} by {error:.2g} of the largest value.".format(**result)
            report.add("results-differ", evidence, remedy=_DISTRUST)
    for result in trainings:
        if not 0 <= result["last_loss"] < result["first_loss"] / 10:
            evidence = "On {device}, the loss went from {first_loss:.3g} to {last_loss:.3g} in {steps} steps."
            report.add("cannot-overfit", evidence.format(**result), remedy=_DISTRUST)

    logged = DoctorReport()
    log.explain(io.StringIO(outcome.stderr), logged, "the run's log, line")
    for finding in logged.findings:
        # A CUDA build misses its libraries on every machine without a GPU.
        if finding.severity == "problem" and (expects_gpu or "finished" not in facts):
            report.add(finding.code, *finding.evidence, remedy=finding.remedy)
        elif finding.code == "gpu-not-used" and lost_gpu:
            report.add("gpu-not-found", *finding.evidence, remedy=finding.remedy)


def _for_json(message: dict[str, Any]) -> dict[str, Any]:
    return {
        key: None if isinstance(value, float) and not math.isfinite(value) else value for key, value in message.items()
    }


def _judge_ending(outcome: Completed, seconds: float, stage: str, report: DoctorReport) -> None:
    if outcome.status is None:
        remedy = "Allow more time with `--time-limit`."
        if stage not in ("starting Python", "importing TensorFlow", "loading Keras"):
            remedy += " On a GPU, a long wait here is the mark of a driver that is compiling PTX."
        report.add("run-timed-out", f"After {seconds:g} s it was still {stage}.", remedy=remedy)
    elif outcome.status in _ILLEGAL_INSTRUCTION:
        report.add("cpu-lacks-instructions", f"An illegal instruction (SIGILL) ended it while {stage}.", remedy=NO_AVX)
    elif not 0 <= outcome.status < 256:
        names = {-number.value: number.name for number in signal.Signals}
        cause = names.get(outcome.status, f"Status {outcome.status:#x}")
        remedy = _REINSTALL
        if cause == "SIGKILL":
            remedy = "That is most often the memory limit: `dmesg` tells. Allow at least 1 GiB."
        report.add("run-crashed", f"{cause} ended it while {stage}.", outcome.last_error_line, remedy=remedy)
    else:
        # The exception's own line, which advice or a log message may follow.
        _, has_traceback, trace = outcome.stderr.rpartition("Traceback (most recent call last):\n")
        unindented = [line[:300] for line in trace.splitlines() if line[:1].strip()]
        raised = unindented[0] if has_traceback and unindented else outcome.last_error_line
        report.add("run-failed", f"It ended with status {outcome.status} while {stage}.", raised, remedy=_REINSTALL)
