"""Make Python 2 valid: its syntax, names, modules and methods. Note where the meaning changes, as with division."""

import ast
import functools
from collections.abc import Iterator

from tfload.migrate import python2_meaning, sources
from tfload.migrate.catalog import renamed
from tfload.migrate.lists import Arguments
from tfload.migrate.module import Module
from tfload.migrate.names import Dotted, dotted
from tfload.migrate.redirect import redirect
from tfload.migrate.source import Edit, Note

NAME = "python2"

_BUILTINS = {
    **{"xrange": "range", "unicode": "str", "basestring": "str", "long": "int", "raw_input": "input"},
    **{"unichr": "chr", "StandardError": "Exception"},
}
_MOVED_BUILTINS = {"reduce": "functools.reduce", "reload": "importlib.reload", "intern": "sys.intern"}
_GONE_BUILTINS = ("apply", "buffer", "cmp", "coerce", "execfile", "file")
_REQUEST = ("urlopen", "urlretrieve", "Request", "build_opener", "install_opener", "URLopener", "FancyURLopener")
_MODULES = {
    **{"cPickle": "pickle", "ConfigParser": "configparser", "Queue": "queue", "SocketServer": "socketserver"},
    **{"Tkinter": "tkinter", "thread": "_thread", "__builtin__": "builtins", "copy_reg": "copyreg"},
    **{
        "urlparse": "urllib.parse",
        "httplib": "http.client",
        "BaseHTTPServer": "http.server",
        "sys.maxint": "sys.maxsize",
    },
    **{f"{old}.{name}": f"urllib.request.{name}" for old in ("urllib", "urllib2") for name in _REQUEST},
    **{f"urllib.{name}": f"urllib.parse.{name}" for name in ("quote", "quote_plus", "unquote", "urlencode")},
    **{f"urllib2.{name}": f"urllib.error.{name}" for name in ("HTTPError", "URLError")},
    **{f"itertools.i{name}": f"builtins.{name}" for name in ("zip", "map", "filter")},
    **{"itertools.izip_longest": "itertools.zip_longest", "string.letters": "string.ascii_letters"},
    **{f"string.{name}case": f"string.ascii_{name}case" for name in ("lower", "upper")},
}
_GONE_MODULES = ("urllib2", "StringIO", "cStringIO", "commands", "sets", "md5", "UserDict", "HTMLParser", "exceptions")
_VIEWS = {f"{old}{kind}": kind for old in ("iter", "view") for kind in ("items", "keys", "values")}


def check(module: Module) -> Iterator[Edit | Note]:
    live = functools.partial(python2_meaning.runs_on_python3, module)
    own = {item.value for item in module.links}
    edits = [
        *_builtins(module),
        *redirect(module, NAME, lambda name: None if name in own else _successor(name, module), _is_gone, live),
    ]
    is_python2 = bool(edits or module.handled) or module.has_python2_syntax or module.dialect.python == "2"
    yield from edits
    if is_python2 or module.dialect.is_legacy:
        yield from _methods(module, is_python2)
    if is_python2:
        yield from _leftovers(module)
        yield from python2_meaning.changes(module, NAME)


def _successor(name: str, module: Module) -> str | None:
    new = _renamed(name)
    return None if new and any(name.startswith(item.value + ".") for item in module.links) else new


@functools.cache
def _renamed(name: str) -> str | None:
    return renamed(name, _MODULES)


def _is_gone(name: str) -> bool:
    return name.partition(".")[0] in _GONE_MODULES


def _old_builtins(module: Module) -> Iterator[tuple[ast.Name, Dotted]]:
    starred = any(item.name == "*" for item in module.names.imported)
    for node in module.names.unbound:
        first = node
        while isinstance(first, ast.Attribute) and isinstance(first.value, Dotted):
            first = first.value
        assert isinstance(first, ast.Name)
        if first.id not in (*_BUILTINS, *_MOVED_BUILTINS, *_GONE_BUILTINS) or module.silenced(node, NAME):
            continue
        # A star import may have brought any of the less telling names.
        clear = not starred or first.id in ("xrange", "raw_input", "basestring") or module.has_python2_syntax
        if clear and python2_meaning.runs_on_python3(module, node) and not python2_meaning.is_lent(module, first.id):
            yield first, node


def _builtins(module: Module) -> Iterator[Edit]:
    for first, node in _old_builtins(module):
        new = _BUILTINS.get(first.id)
        if new and not module.names.seen_from(node, new):
            yield module.source.replace(first, new)
        elif (target := new and f"builtins.{new}") or (target := _MOVED_BUILTINS.get(first.id)):
            yield module.source.replace(first, module.importing.spell(target, node))


def _methods(module: Module, is_python2: bool) -> Iterator[Edit | Note]:
    source = module.source
    defined = {function.name for function in module.names.nodes(ast.FunctionDef)}
    for call, method in module.method_calls(*_VIEWS, "has_key", "next"):
        if (
            call.keywords
            or len(call.args) != (method.attr == "has_key")
            or not python2_meaning.runs_on_python3(module, call)
        ):
            continue
        (start, stop), dot = source.span(call), source.text.rindex(".", 0, source.span(method)[1])
        if method.attr in _VIEWS and method.attr not in defined:
            yield source.rename(method, _VIEWS[method.attr])
            if method.attr.startswith("iter") and not python2_meaning.is_looped_over(module, call):
                yield from source.wrap((start, stop), "iter(", ")")
        elif method.attr == "has_key" and method.attr not in defined and not isinstance(call.args[0], ast.Starred):
            key = module.take(Arguments(source, call).spans[call.args[0]])
            key = (
                f"({key})"
                if isinstance(call.args[0], ast.BoolOp | ast.IfExp | ast.Compare | ast.UnaryOp | ast.Lambda)
                else key
            )
            bare = (
                isinstance(module.names.parent[call], ast.stmt | ast.BoolOp | ast.IfExp)
                and "\n" not in source.text[start:stop]
            )
            yield from source.wrap((start, dot), f"{'' if bare else '('}{key} in ", "")
            yield Edit(dot, stop, "" if bare else ")")
        elif method.attr != "next" and is_python2 and not sources.is_own_method(module, method):
            yield source.note(call, NAME, f"If this is a dict, Python 3 has no {method.attr} for it. Rewrite it.")
        elif method.attr == "next" and python2_meaning.is_iterator(module, method.value, is_python2):
            yield from source.wrap((start, dot), "next(", "")
            yield Edit(dot, stop, ")")


def _leftovers(module: Module) -> Iterator[Edit | Note]:
    source = module.source
    for first, _ in _old_builtins(module):
        if first.id in _GONE_BUILTINS:
            yield source.note(first, NAME, f"Python 3 has no {first.id}. Rewrite this.")
    for item in module.names.imported:
        live = python2_meaning.runs_on_python3(module, item.statement)
        if _is_gone(item.target) and item not in module.links and item.alias not in module.handled and live:
            remedy = (
                "Use io.StringIO for text, or io.BytesIO for bytes." if "StringIO" in item.target else "Replace it."
            )
            yield source.note(item.alias, NAME, f"Python 3 has no {item.target.partition('.')[0]}. {remedy}")
    for reference in module.references:
        package, _, name = reference.targets[0].partition(".")
        if package == "string" and hasattr(str, name) and name.isalpha():
            yield source.note(reference.node, NAME, f"Python 3 has no string.{name}. Use the method of str.")
    for call, method in module.method_calls("setdefaultencoding"):
        statement = module.names.parent[call]
        if (
            dotted(method.value) == ["sys"]
            and isinstance(statement, ast.Expr)
            and python2_meaning.runs_on_python3(module, call)
        ):
            yield source.remove(statement)
