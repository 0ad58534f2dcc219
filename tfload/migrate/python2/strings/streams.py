"""Compressed files, archives, processes and URLs, which gave and took Python 2's `str`."""

import ast
from collections.abc import Iterator

from tfload.migrate.analysis import usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.editing import writing
from tfload.migrate.python2 import guards
from tfload.migrate.python2.strings import files
from tfload.migrate.text.source import Edit

_OPENERS = (
    *("gzip.open", "gzip.GzipFile", "bz2.BZ2File"),
    *(f"{package}.urlopen" for package in ("urllib", "urllib2", "six.moves.urllib.request")),
)
_GIVE_DATA = ("subprocess.check_output", "zlib.decompress", "bz2.decompress")
_PARSERS = ("fromstring", "frombuffer", "BytesIO", "loads", "unpack", "ParseFromString", "FromString")
_CONVERTERS = ("text_file", "text_or_bytes", "as_str", "as_text", "TextIOWrapper", "copyfileobj")


def changes(module: Module) -> Iterator[Edit]:
    streams: list[ast.expr] = [*usage.calls_to(module, *_OPENERS), *_members(module, "open")]
    streams += [call for call, _ in module.method_calls("extractfile")]
    data = [*usage.calls_to(module, *_GIVE_DATA), *_members(module, "read")]
    for process in usage.calls_to(module, "subprocess.Popen"):
        for attribute in _attributes(module, process):
            parent = module.names.parent[attribute]
            if attribute.attr == "communicate" and isinstance(parent, ast.Call):
                data.append(parent)
            elif attribute.attr in ("stdin", "stdout", "stderr") and not isinstance(parent, ast.keyword):
                streams.append(attribute)
    for stream in streams:
        uses = list(usage.uses(module, stream))
        if not _is_open(module, stream, uses):
            continue
        if files.holds_bytes(module, uses):
            yield from files.reads_as_text(module, uses)
        else:
            yield from writing.wrap(module, stream, "text_file")
    for call in data:
        if _is_open(module, call, list(usage.uses(module, call))) and not files.is_bytes(module, call):
            yield from writing.wrap(module, call, "text_or_bytes")
    for feature in _features(module):
        uses = list(usage.uses(module, feature))
        is_parsed = any(usage.last_name(usage.receiving_call(module, use)) in _PARSERS for use in uses)
        if _is_open(module, feature, uses) and not is_parsed:
            yield from writing.wrap(module, feature, "text_or_bytes")


def _features(module: Module) -> Iterator[ast.expr]:
    """Each `....bytes_list.value[i]` that is read from an Example."""
    for node in module.attributes.get("value", ()):
        parent = module.names.parent.get(node)
        is_read = isinstance(parent, ast.Subscript) and isinstance(parent.ctx, ast.Load)
        if isinstance(parent, ast.expr) and is_read and getattr(node.value, "attr", "") == "bytes_list":
            yield parent


def _attributes(module: Module, call: ast.Call) -> list[ast.Attribute]:
    """Those that are taken from the call's result."""
    parents = [module.names.parent[use] for use in usage.uses(module, call)]
    return [parent for parent in parents if isinstance(parent, ast.Attribute) and isinstance(parent.ctx, ast.Load)]


def _members(module: Module, method: str) -> Iterator[ast.Call]:
    """The calls of this method of a zip archive."""
    for archive in usage.calls_to(module, "zipfile.ZipFile"):
        target = getattr(module.names.parent[archive], "targets", [None])[0]
        attributes = _attributes(module, archive)
        if isinstance(target, ast.Attribute):
            name = module.source.text_of(target)
            attributes = [node for _, node in module.method_calls(method) if module.source.text_of(node.value) == name]
        for attribute in attributes:
            call = module.names.parent[attribute]
            if attribute.attr == method and isinstance(call, ast.Call):
                yield call


def _is_open(module: Module, node: ast.expr, uses: list[ast.expr]) -> bool:
    """False if the value is dropped, or is converted already."""
    if isinstance(module.names.parent[node], ast.Expr) or not guards.is_open(module, node):
        return False
    return not uses or not all(_is_converted(module, use) for use in uses)


def _is_converted(module: Module, use: ast.expr) -> bool:
    is_passed_on = usage.last_name(usage.receiving_call(module, use)) in _CONVERTERS
    return is_passed_on or usage.attribute_of(module, use) in ("decode", "close")
