"""Print one installation's Keras API as JSON: python tools/dump_keras.py keras

It also runs on Python 2.7. tools/keras_tables.py compares what it prints for each version.
"""

import importlib
import inspect
import json
import pkgutil
import sys
import types

METHODS = ("compile", "fit", "evaluate", "predict")
# They need other packages, or fail to import in their own release.
PASSED_OVER = ("theano", "cntk", "numpy_backend", "visualize_util", "legacy.models")


def modules(module, path, source):
    """The module and those below it, by their names below `keras.`. `source` follows files, and not attributes."""
    yield path, module
    if source:
        names = [name for _, name, _ in pkgutil.iter_modules(getattr(module, "__path__", []))]
        names = [name for name in names if not any(skipped in path + "." + name for skipped in PASSED_OVER)]
        inside = [(name, importlib.import_module(module.__name__ + "." + name)) for name in names]
    else:
        inside = [(name, getattr(module, name)) for name in dir(module) if name[0] != "_" and name != "src"]
    for name, member in inside:
        if isinstance(member, types.ModuleType) and "keras" in member.__name__ and path.count(".") < 3:
            for entry in modules(member, (path + "." + name).lstrip("."), source):
                yield entry


def parameters(function):
    """Each as name or name=default, with * before those that need a name, and ** if it takes any other."""
    while hasattr(function, "_original_function") or hasattr(function, "__wrapped__"):
        function = getattr(function, "_original_function", None) or function.__wrapped__
    spec = (getattr(inspect, "getfullargspec", None) or inspect.getargspec)(function)
    defaults = dict(zip(spec.args[::-1], (spec.defaults or ())[::-1]))
    defaults.update(getattr(spec, "kwonlydefaults", None) or {})
    names = list(spec.args)
    names += ["*"] + getattr(spec, "kwonlyargs", []) + ["**"] * bool(spec[2])
    return [name + "=" + literal(defaults[name]) if name in defaults else name for name in names if name != "self"]


def literal(value):
    if isinstance(value, type(b"".decode())):
        value = str(value)
    is_plain = value is None or isinstance(value, (bool, int, float, str, tuple, list, dict))
    return repr(value).replace(" ", "") if is_plain else "..."


def signature(member):
    """For a class, what it passes on to its bases is taken by name."""
    if inspect.isfunction(member):
        return parameters(member)
    entries = []
    for base in inspect.getmro(member):
        function = vars(base).get("__init__")
        if inspect.isfunction(function):
            known = [entry.partition("=")[0] for entry in entries]
            own = parameters(function)
            if entries == ["*"]:
                entries, known = [], []
            entries += [entry for entry in own if entry != "**" and entry.partition("=")[0] not in known]
            if "**" not in own:
                break
    return entries


def main():
    root = importlib.import_module(sys.argv[1])
    members, signatures = {}, {}
    for path, module in modules(root, "", "--source" in sys.argv):
        for name in dir(module):
            member, full = getattr(module, name), (path + "." + name).lstrip(".")
            if name.startswith("__") or type(member).__name__ == "_Feature":
                continue
            is_module = isinstance(member, types.ModuleType)
            is_callable = inspect.isclass(member) or inspect.isfunction(member)
            home = getattr(member, "__module__", None) if is_callable else None
            members[full] = ""
            if is_module:
                members[full] = member.__name__
            elif home:
                members[full] = home + ":" + member.__name__
            if home and "keras" in home:
                signatures[full] = signature(member)
    for name in METHODS:
        signatures["Model." + name] = parameters(getattr(root.models.Model, name))
    print(json.dumps({"members": members, "signatures": signatures}))


main()
