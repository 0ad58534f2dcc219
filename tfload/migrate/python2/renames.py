"""Built-ins and modules that Python 3 has under another name, or not at all."""

import ast
import functools
from collections.abc import Iterator

from tfload.migrate.analysis import links, usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Imported, first_part
from tfload.migrate.catalog import renamed
from tfload.migrate.editing import writing
from tfload.migrate.editing.redirect import redirect
from tfload.migrate.python2 import guards
from tfload.migrate.text.source import Edit, Note

_BUILTINS = {
    **{"xrange": "builtins.range", "unicode": "builtins.str", "basestring": "builtins.str", "long": "builtins.int"},
    **{"raw_input": "builtins.input", "unichr": "builtins.chr", "StandardError": "builtins.Exception"},
    **{"reduce": "functools.reduce", "reload": "importlib.reload", "intern": "sys.intern"},
    **{"cmp": "cmp", "execfile": "execfile", "apply": "apply", "file": "io.IOBase", "buffer": "builtins.memoryview"},
}
# Stand-ins for the names above, where they are called.
_CALLED = {"unicode": "unicode", "file": "open"}
_TELLING = ("xrange", "raw_input", "basestring", "unichr", "execfile")
_REQUEST = (
    *("urlopen", "urlretrieve", "Request", "build_opener", "install_opener", "URLopener", "FancyURLopener"),
    *("ProxyHandler", "HTTPCookieProcessor", "pathname2url", "url2pathname"),
)
_STRING_METHODS = (
    *("capitalize", "center", "count", "expandtabs", "find", "index", "ljust", "lower", "lstrip", "maketrans"),
    *("replace", "rfind", "rindex", "rjust", "rsplit", "rstrip", "split", "strip", "swapcase", "upper"),
)
_MODULES = {
    **{"cPickle": "pickle", "ConfigParser": "configparser", "Queue": "queue", "SocketServer": "socketserver"},
    **{"Tkinter": "tkinter", "thread": "_thread", "__builtin__": "builtins", "copy_reg": "copyreg"},
    **{"urlparse": "urllib.parse", "httplib": "http.client", "BaseHTTPServer": "http.server"},
    **{"SimpleHTTPServer": "http.server", "HTMLParser": "html.parser", "htmlentitydefs": "html.entities"},
    **{"cookielib": "http.cookiejar", "commands": "subprocess", "exceptions": "builtins"},
    **{"operator.div": "tfload.legacy.divide", "operator.idiv": "tfload.legacy.divide_in_place"},
    **{"sys.maxint": "sys.maxsize", "os.getcwdu": "os.getcwd", "sets.Set": "builtins.set", "md5.new": "hashlib.md5"},
    **{f"{name}.{name}": f"collections.{name}" for name in ("UserDict", "UserList", "UserString")},
    **{f"{old}.StringIO": "tfload.legacy.StringIO" for old in ("StringIO", "cStringIO")},
    **{f"{old}.{name}": f"urllib.request.{name}" for old in ("urllib", "urllib2") for name in _REQUEST},
    **{f"urllib.{name}": f"urllib.parse.{name}" for name in ("quote", "quote_plus", "unquote", "urlencode")},
    **{f"urllib2.{name}": f"urllib.error.{name}" for name in ("HTTPError", "URLError")},
    **{f"itertools.i{name}": f"builtins.{name}" for name in ("zip", "map", "filter")},
    **{"itertools.izip_longest": "itertools.zip_longest", "itertools.ifilterfalse": "itertools.filterfalse"},
    **{f"string.{name}": f"string.ascii_{name}" for name in ("lowercase", "uppercase", "letters")},
    **{f"string.{name}": f"builtins.str.{name}" for name in _STRING_METHODS},
    **{"string.atoi": "builtins.int", "string.atol": "builtins.int", "string.atof": "builtins.float"},
    **{f"string.{name}": f"tfload.legacy.{name}" for name in ("join", "zfill", "translate")},
}
_GONE_MODULES = ("urllib2", "StringIO", "cStringIO", "sets", "md5", "UserDict", "UserList", "UserString")
# A project may well have modules of these names that are not at hand.
_COMMON_WORDS = ("commands", "exceptions", "thread", "sets", "md5")
_TELLING_CALLS = ("thread.start_new_thread", "commands.getoutput", "commands.getstatusoutput")
_PACKAGES = {name.partition(".")[0] for name in (*_MODULES, *_GONE_MODULES)}


def old_builtins(module: Module) -> Iterator[ast.Name]:
    for node in module.names.unbound:
        first = first_part(node)
        if not isinstance(first, ast.Name) or first.id not in _BUILTINS:
            continue
        # A star import may have brought any of the less telling names.
        is_clear = not module.names.star_imports or first.id in _TELLING or module.has_python2_syntax
        if is_clear and guards.is_open(module, node) and links.exported(module, first.id) is None:
            yield first


def proofs(module: Module) -> Iterator[str]:
    """The names in the file that only Python 2 has, and that `changes` replaces."""
    yield from (name.id for name in old_builtins(module) if name.id not in ("file", "buffer", "apply", "long"))
    imports = [item for item in _imports(module) if item.package not in _COMMON_WORDS]
    for item in imports:
        if _renamed(item.target) and guards.is_open(module, item.statement):
            yield item.target
    for call in usage.calls_to(module, *_TELLING_CALLS):
        if guards.is_open(module, call) and _imports(module):
            yield module.target(call.func)
    candidates = set(imports)
    if imports:
        for reference in module.references:
            is_old = not reference.unsure and reference.imports[-1] in candidates and _renamed(reference.targets[0])
            if is_old and len(reference.targets) == 1 and guards.is_open(module, reference.node):
                yield reference.targets[0]


def _imports(module: Module) -> list[Imported]:
    imported = module.names.imported
    return [item for item in imported if item.package in _PACKAGES and item not in module.links]


@functools.cache
def _renamed(name: str) -> str | None:
    return renamed(name, _MODULES)


def _is_gone(name: str) -> bool:
    return name.partition(".")[0] in _GONE_MODULES


def changes(module: Module) -> Iterator[Edit | Note]:
    for name in old_builtins(module):
        if guards.is_python2(module) or name.id in (*_TELLING, "unicode", "reduce", "reload"):
            yield module.source.replace(name, _builtin(module, name))
    packages = {item.package for item in _imports(module)}
    if not guards.is_python2(module):
        packages -= set(_COMMON_WORDS)
    if not packages:
        return

    def successor(name: str) -> str | None:
        return _renamed(name) if name.partition(".")[0] in packages else None

    def is_gone(name: str) -> bool:
        return name.partition(".")[0] in packages and _is_gone(name)

    yield from _string_methods(module)
    yield from redirect(module, guards.RULE, successor, is_gone, functools.partial(guards.runs_on_python3, module))
    for item in _imports(module):
        if is_gone(item.target) and item.alias not in module.handled and guards.is_open(module, item.statement):
            message = f"Python 3 has no {item.package}. Replace it."
            yield module.source.note(item.alias, guards.RULE, message)


def _string_methods(module: Module) -> Iterator[Edit]:
    """A method of `str` cannot be imported, so after `from string import lower` each use names it."""
    for item in module.names.imported:
        if item.target.startswith("string.") and item.alias.name in _STRING_METHODS and item not in module.links:
            module.importing.drop(item)
            module.handled.add(item.alias)
            for node in (reference.node for reference in module.references_through(item)):
                module.handled.add(node)
                yield module.source.replace(node, writing.spell(module, _MODULES[item.target], node))


def _builtin(module: Module, name: ast.Name) -> str:
    parent = module.names.parent[name]
    if getattr(parent, "func", None) is name and name.id in _CALLED:
        return writing.spell(module, _CALLED[name.id], name)
    new = _spell(module, _BUILTINS[name.id], name)
    test = module.names.parent[parent] if isinstance(parent, ast.Tuple) else parent
    if name.id == "basestring" and usage.builtin(module, test) in ("isinstance", "issubclass"):
        both = f"{new}, {_spell(module, 'builtins.bytes', name)}"
        return both if isinstance(parent, ast.Tuple) else f"({both})"
    return new


def _spell(module: Module, target: str, name: ast.Name) -> str:
    short = target.removeprefix("builtins.")
    if short != target and not module.names.seen_from(name, short):
        return short
    return writing.spell(module, target, name)
