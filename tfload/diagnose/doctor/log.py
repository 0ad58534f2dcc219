"""Explain a log, by its known messages and what they say together."""

import io
import json
import re
import sys
from collections.abc import Iterator

from tfload.diagnose.doctor.build import dotted
from tfload.diagnose.doctor.gpu import compatibility
from tfload.diagnose.doctor.log_messages import MESSAGES
from tfload.diagnose.doctor.report import DoctorReport
from tfload.errors import DataError

# The quoted line, and the groups of the pattern.
_Clue = tuple[str, tuple[str, ...]]
_QUOTED, _WIDTH = 3, 200
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_LINE_END = re.compile(r"[\r\n]")
_PREFIX = re.compile(r".*?\.cc:\d+\] ")
# Each alone, because a pattern that starts with plain text is found many times faster than a choice of them.
_PATTERNS = [(code, re.compile(regex, re.MULTILINE)) for code, patterns, _ in MESSAGES for regex in patterns]
_REMEDIES = {code: remedy for code, _, remedy in MESSAGES}
# Despite its words, this comes when libcudart is missing, with or without a driver.
_NO_RUNTIME = "Could not find cuda drivers"
_NO_KERNEL = {"gpu-newer-than-build", "no-kernel-for-gpu", "driver-too-old"}
_CLUES = {
    "capability": re.compile(r"(?:ompute capability:?|omputeCapability:|major:) (\d\d?)(?:\.| minor: )(\d)\b"),
    "old_cuda": re.compile(r"opened (?:dynamic|CUDA) library (?:libcu(?:dart|blas)\.so\.|cudart64_)(?:[89]|10)"),
    "gpu_used": re.compile(r"Created (?:TensorFlow )?device \(?\S*GPU:\d"),
}


def explain_file(path: str, report: DoctorReport) -> None:
    name = "standard input" if path == "-" else path
    try:
        if path == "-":
            lines = _explain_bytes(io.BufferedReader(io.BytesIO(sys.stdin.buffer.read())), name, report)
        else:
            with open(path, "rb") as file:
                lines = _explain_bytes(file, name, report)
    except OSError as error:
        raise DataError(f"--log {path}: {error.strerror}. Give a text file, or - to paste the log.") from None
    if not lines:
        raise DataError(f"--log: {name} is empty. TensorFlow logs to stderr: save it with `COMMAND > train.log 2>&1`.")
    report.log = {"path": name, "lines": lines}


def _explain_bytes(file: io.BufferedReader, name: str, report: DoctorReport) -> int:
    start = file.peek(512)[:512]
    # PowerShell's > writes UTF-16.
    encoding = json.detect_encoding(start)
    text = start.decode(encoding, "replace")
    if len(re.findall("[\x00-\x06\x0e-\x1a\ufffd]", text)) > 3 + len(text) / 3:
        raise DataError(
            f"--log: {name} is not text. If it is compressed, unpack it: `zcat FILE | tfload doctor --log -`."
        )
    # Lines are counted as grep and editors count them: a progress bar's carriage returns start none.
    return explain(io.TextIOWrapper(file, encoding, "replace", newline="\n"), report)


def explain(stream: io.TextIOBase, report: DoctorReport, label: str = "line") -> int:
    """Add a finding for each known message in the log. Returns the number of lines."""
    hits: dict[str, dict[str, list[int]]] = {}
    clues: dict[str, list[_Clue]] = {name: [] for name in _CLUES}
    count = 0
    while lines := stream.readlines(2**22):
        # Text copied from a web page or a chat may have no-break spaces.
        block, seen = _COLOURS.sub("", "".join(lines)).replace("\xa0", " "), set()
        for code, pattern in _PATTERNS:
            for number, start, quote, _ in _matches(pattern, block, count):
                if start not in seen:
                    seen.add(start)
                    hits.setdefault(code, {}).setdefault(quote, []).append(number)
        for name, pattern in _CLUES.items():
            for number, _, quote, match in _matches(pattern, block, count):
                clues[name].append((f"{label} {number}: {quote}", match.groups()))
        count += len(lines)

    if clues["gpu_used"]:
        # Whatever was missed at import was found in the end, or was not needed.
        hits.pop("gpu-not-used", None)
    elif any(_NO_RUNTIME not in quote for quote in hits.get("gpu-not-used", ())):
        # Without a GPU, nobody needs its libraries.
        hits["gpu-not-used"] |= hits.pop("cuda-libraries-missing", {})
    elif "cuda-libraries-missing" in hits:
        hits["cuda-libraries-missing"] |= hits.pop("gpu-not-used", {})
    evidence = {code: _evidence(quotes, label) for code, quotes in hits.items()}
    _check_generation(clues, evidence.get("gpu-newer-than-build", []), report)
    if any(finding.code == "gpu-newer-than-build" for finding in report.findings) or evidence.keys() & _NO_KERNEL:
        # The log has the cause, of which this is only the sequel.
        evidence.pop("gpu-kernel-not-loaded", None)
    for code, quotes_shown in evidence.items():
        report.add(code, *quotes_shown, remedy=_REMEDIES[code])
    return count


def _matches(pattern: re.Pattern[str], block: str, lines_before: int) -> Iterator[tuple[int, int, str, re.Match[str]]]:
    """The line number, where the line starts, and the message, for the first match in each line."""
    number, counted, position = lines_before + 1, 0, 0
    while match := pattern.search(block, position):
        number, counted = number + block.count("\n", counted, match.start()), match.start()
        start = max(position, block.rfind("\n", position, counted) + 1)
        start = max(start, block.rfind("\r", start, counted) + 1)
        # Neither the time stamp nor a long lead-in may push the message itself out of the quotation.
        prefix = _PREFIX.match(block, start, counted)
        first = max(prefix.end() if prefix else start, counted - _WIDTH // 2)
        line_end = _LINE_END.search(block, counted)
        position = line_end.end() if line_end else len(block)
        quote = block[first : min(position, first + _WIDTH)].strip()
        if position > first + _WIDTH + 1:
            quote += "..."
        yield number, start, quote, match


def _evidence(quotes: dict[str, list[int]], label: str) -> list[str]:
    shown = sorted((numbers[0], quote) for quote, numbers in quotes.items())[:_QUOTED]
    more = sum(map(len, quotes.values())) - len(shown)
    lines = [f"{label} {number}: {quote}" for number, quote in shown]
    if more:
        lines.append(f"and {more:,} more")
    return lines


def _check_generation(clues: dict[str, list[_Clue]], warnings: list[str], report: DoctorReport) -> None:
    """Find a GPU that is too new. Old releases give no warning, but log its capability and the CUDA that they load."""
    if not clues["capability"]:
        return
    capability, line = max((int("".join(digits)), line) for line, digits in clues["capability"])
    if clues["old_cuda"] and capability >= 80:
        cuda_line, _ = clues["old_cuda"][0]
        cause = f"CUDA 10 and older have no machine code for {dotted(capability)}. {compatibility.SYMPTOMS}"
        evidence = [line, cuda_line, *warnings, cause]
    elif warnings:
        evidence = [*warnings, compatibility.SYMPTOMS]
    else:
        return
    report.add("gpu-newer-than-build", *evidence, remedy=compatibility.cure(capability))
