"""Files, which gave and took Python 2's `str` in either mode, and the pickles in them."""

import ast
from collections.abc import Iterator

from tfload.migrate.analysis import usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.editing import writing
from tfload.migrate.python2 import guards
from tfload.migrate.text.lists import Arguments, argument_of, constant, is_unpacked
from tfload.migrate.text.source import Edit

_PICKLES = ("pickle", "cPickle", "six.moves.cPickle", "_pickle")
_BINARY_PACKAGES = (*_PICKLES, "marshal", "dill", "joblib", "gzip", "PIL.Image", "scipy.io", "wave", "tarfile")
_BINARY_NUMPY = ("numpy.load", "numpy.save", "numpy.savez", "numpy.savez_compressed", "numpy.fromfile")
# What these are given is bytes.
_TAKE_BYTES = (
    *("unpack", "unpack_from", "fromstring", "frombuffer", "ParseFromString", "MergeFromString", "FromString"),
    *("BytesList", "decode_jpeg", "decode_png", "decode_image", "decode_raw", "BytesIO", "bytearray", "b64encode"),
    *("md5", "sha1", "sha256", "decompress", "frombytes"),
)
_TEXT_METHODS = ("split", "splitlines", "strip", "rstrip", "lower", "replace", "startswith")


def changes(module: Module) -> Iterator[Edit]:
    for call in usage.calls_named(module, "GFile", "FastGFile", "Open"):
        if "gfile" in module.tf_name(call.func) and not module.silenced(call, guards.RULE):
            yield from _gfile(module, call)
    openings = usage.calls_to(module, "os.fdopen")
    if not guards.is_python2(module):
        openings += usage.builtin_calls(module, "open")
    for call in openings:
        if _is_unbuffered_text(call) and guards.is_open(module, call):
            yield writing.call_instead(module, call, "open")
    if not guards.is_python2(module):
        return
    for call in usage.builtin_calls(module, "open"):
        if guards.is_open(module, call):
            yield from _open(module, call)
    for call in usage.calls_to(module, *(f"{package}.{name}" for package in _PICKLES for name in ("load", "loads"))):
        if len(call.args) == 1 and not call.keywords and guards.runs_on_python3(module, call):
            yield Arguments(module.source, call).append('encoding="latin1"')


def _mode(call: ast.Call) -> str | None:
    """The mode, or None if the source does not show it."""
    argument = argument_of(call, "mode", 1)
    mode = "r" if argument is None else constant(argument)
    return mode if isinstance(mode, str) and not is_unpacked(call) else None


def _is_unbuffered_text(call: ast.Call) -> bool:
    return constant(argument_of(call, "buffering", 2)) == 0 and "b" not in (_mode(call) or "")


def _in_binary(module: Module, call: ast.Call, mode: str) -> Iterator[Edit]:
    literal = argument_of(call, "mode", 1)
    if "b" in mode:
        return
    if literal is None:
        yield Arguments(module.source, call).append('mode="rb"' if call.keywords else '"rb"')
    else:
        quote = module.source.text_of(literal)[-1]
        yield module.source.replace(literal, f"{quote}{mode.replace('t', '').replace('U', '') or 'r'}b{quote}")


def _reads(module: Module, uses: list[ast.expr]) -> list[ast.Call]:
    parent = module.names.parent
    calls = [parent[parent[use]] for use in uses if usage.attribute_of(module, use) == "read"]
    return [call for call in calls if isinstance(call, ast.Call)]


def holds_bytes(module: Module, uses: list[ast.expr]) -> bool:
    """Whether these uses of a file show that it is binary."""
    is_passed_on = any(_is_binary_file(module, use) for use in uses)
    return is_passed_on or any(is_bytes(module, read) for read in _reads(module, uses))


def reads_as_text(module: Module, uses: list[ast.expr]) -> Iterator[Edit]:
    """Decode the reads of a binary file that are compared with text."""
    for read in _reads(module, uses):
        if any(_is_compared_with_text(module, use) for use in usage.uses(module, read)):
            yield from writing.wrap(module, read, "as_text")


def _gfile(module: Module, call: ast.Call) -> Iterator[Edit]:
    mode = _mode(call)
    uses = [use for use in usage.uses(module, call) if usage.attribute_of(module, use) != "close"]
    reads = _reads(module, uses)
    if mode is None or not uses:
        return
    if holds_bytes(module, uses):
        yield from _in_binary(module, call, mode)
        return
    is_unknown = len(reads) == len(uses) and not any(read.args or _is_text(module, read) for read in reads)
    if mode == "r" and is_unknown and guards.is_python2(module):
        yield from _in_binary(module, call, mode)
        for read in reads:
            yield from writing.wrap(module, read, "text_or_bytes")


def _open(module: Module, call: ast.Call) -> Iterator[Edit]:
    mode = _mode(call)
    if is_unpacked(call) or {keyword.arg for keyword in call.keywords} - {"name", "mode", "buffering"}:
        return
    uses = list(usage.uses(module, call))
    reads = _reads(module, uses)
    if mode and holds_bytes(module, uses):
        yield from _in_binary(module, call, mode)
        if guards.is_surely_python2(module):
            yield from reads_as_text(module, uses)
        return
    is_text = any(_is_text_file(module, use) for use in uses) or any(_is_text(module, read) for read in reads)
    if mode and "b" in mode and mode.startswith("r") and not is_text:
        return
    # A Python 3 program that opens a file in binary means it, unless it does what Python 3 refuses.
    is_refused = bool(mode and "b" in mode) and any(_is_for_csv(module, use) for use in uses)
    if guards.is_surely_python2(module) or is_refused or _is_unbuffered_text(call):
        yield writing.call_instead(module, call, "open")


def _receiver(module: Module, node: ast.expr) -> str:
    call = usage.receiving_call(module, node)
    return module.target(call.func) if call else ""


def _is_binary_file(module: Module, use: ast.expr) -> bool:
    if usage.last_name(usage.receiving_call(module, use)) in ("tofile", "fromfile"):
        return True
    receiver = _receiver(module, use)
    return receiver in _BINARY_NUMPY or receiver.rpartition(".")[0] in _BINARY_PACKAGES


def _is_for_csv(module: Module, use: ast.expr) -> bool:
    return _receiver(module, use).startswith(("csv.", "json.dump"))


def _is_text_file(module: Module, use: ast.expr) -> bool:
    if isinstance(module.names.parent[use], ast.For | ast.comprehension) or _is_for_csv(module, use):
        return True
    is_looped = usage.builtin(module, usage.receiving_call(module, use)) in ("enumerate", "list", "next", "zip", "map")
    return is_looped or usage.attribute_of(module, use) in ("readline", "readlines", "next")


def is_bytes(module: Module, read: ast.Call) -> bool:
    for use in usage.uses(module, read):
        parent = module.names.parent[use]
        node = parent if isinstance(parent, ast.List) else use
        if usage.last_name(usage.receiving_call(module, node)) in _TAKE_BYTES or _is_binary_file(module, node):
            return True
    return False


def _is_text(module: Module, read: ast.Call) -> bool:
    return any(
        usage.attribute_of(module, use) in _TEXT_METHODS or _receiver(module, use).startswith("re.")
        for use in usage.uses(module, read)
    )


def _is_compared_with_text(module: Module, use: ast.expr) -> bool:
    test = module.names.parent[use]
    return isinstance(test, ast.Compare) and isinstance(constant(test.comparators[0]), str)
