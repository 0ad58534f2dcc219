"""Python 2's `str` was both text and bytes. It becomes text, and is converted where it meets bytes."""

import ast
import codecs
import re
from collections.abc import Iterator

from tfload.migrate.analysis import sources, usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.editing import writing
from tfload.migrate.python2 import guards
from tfload.migrate.text.lists import argument_of, constant
from tfload.migrate.text.source import Edit

_TAKE_BYTES = (
    *(f"hashlib.{name}" for name in ("md5", "sha1", "sha224", "sha256", "sha512")),
    *("base64.b64encode", "zlib.crc32", "zlib.compress", "io.BytesIO"),
)
_GIVE_BYTES = ("tostring", "tobytes", "SerializeToString", "as_bytes", "pack")
_EXPECTS_BYTES = re.compile(r"""\bb["']|from(?:string|buffer)|BytesIO|FromString|unpack|bytearray|\.decode\(|as_str""")
_PYTHON2_CODECS = ("string_escape", "string-escape")


def changes(module: Module) -> Iterator[Edit]:
    for call, method in module.method_calls("decode", "encode"):
        if _is_of_a_string(module, call, method) and guards.is_open(module, call):
            yield from writing.as_function(module, call, method.attr)
    for call, method in module.method_calls("translate"):
        if _deletes_characters(module, call) and not module.target(method) and guards.is_open(module, call):
            yield from writing.as_function(module, call, "translate")
    for call in usage.calls_to(module, *_TAKE_BYTES):
        if call.args and not _is_bytes(call.args[0]) and guards.is_open(module, call):
            yield from writing.wrap(module, call.args[0], "as_bytes")
    for call in usage.calls_named(module, "BytesList"):
        strings = argument_of(call, "value")
        if strings is not None and not _is_bytes(strings) and guards.is_open(module, call):
            yield from writing.wrap(module, strings, "as_bytes")
    for call in module.calls("py_func", "numpy_function"):
        function = argument_of(call, "func", 0)
        if function is not None and _takes_text(module, function) and guards.is_open(module, call):
            yield from writing.wrap(module, function, "with_text_arguments")


def _deletes_characters(module: Module, call: ast.Call) -> bool:
    """Whether it is a string's `translate(table, characters)`. Models and shapes have such a method too."""
    if len(call.args) != 2 or call.keywords:
        return False
    table, characters = call.args
    values = module.names.values(table)
    has_table = any(usage.last_name(node) == "maketrans" for node in [table, *values])
    return has_table or constant(table) is None or module.target(characters).startswith("string.")


def _is_of_a_string(module: Module, call: ast.Call, method: ast.Attribute) -> bool:
    """Models and tokenizers have methods of these names too."""
    if module.target(method) or usage.last_name(method.value) in ("as_bytes", "tobytes"):
        return False
    if not guards.is_surely_python2(module):
        return False
    if method.attr == "encode" and _is_used_as_bytes(module, call):
        return False
    encoding = argument_of(call, "encoding", 0)
    if encoding is None:
        return method.attr not in usage.defined_methods(module) and not call.keywords
    name = constant(encoding)
    if not isinstance(name, str):
        return bool(re.search(r"(?i)(encoding|charset)(\(\))?$", module.source.text_of(encoding)))
    try:
        return name in _PYTHON2_CODECS or bool(codecs.lookup(name))
    except (LookupError, ValueError):
        return False


def _is_used_as_bytes(module: Module, call: ast.Call) -> bool:
    receiver = usage.receiving_call(module, call)
    if receiver and module.target(receiver.func) in _TAKE_BYTES:
        return True
    parent = module.names.parent[call]
    receiver = usage.receiving_call(module, parent) if isinstance(parent, ast.List) else receiver
    return usage.last_name(receiver) in ("BytesList", "update", "send", "sendall", "put", "pack", "bytearray")


def _is_bytes(node: ast.expr) -> bool:
    if isinstance(node, ast.List):
        return all(map(_is_bytes, node.elts))
    return isinstance(constant(node), bytes) or usage.last_name(node) in (*_GIVE_BYTES, "encode")


def _takes_text(module: Module, function: ast.expr) -> bool:
    """Whether the function may be given strings, and does not expect them as bytes."""
    if usage.last_name(function) == "with_text_arguments":
        return False
    home, values = sources.values_of(module, function)
    if isinstance(function, ast.Lambda):
        home, values = module, [function]
    bodies = [home.source.text_of(node) for node in values if isinstance(node, ast.Lambda | ast.FunctionDef)]
    return not any(_EXPECTS_BYTES.search(body) for body in bodies)
