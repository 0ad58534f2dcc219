"""Import the user's file, unedited, and evaluate the call in it."""

import importlib
import os
import sys
import types

import tensorflow as tf
from tfload_patches import v1

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

_BUILTINS = importlib.import_module("builtins" if sys.version_info[0] > 2 else "__builtin__")  # type: Any
# A script is stopped where it would start to run its graph or to train: a function's name, and part of its path.
_STARTS = {
    "run": os.path.join("client", "session.py"),
    "create_threads": "queue_runner_impl.py",
    "create_session": "monitored_session.py",
    "_init_ready_op": "supervisor.py",
    "fit": "keras",
    "fit_generator": "keras",
}


class _Stopped(BaseException):
    pass


def _run(module, path):
    # type: (Any, str) -> None
    module.__file__ = path
    with open(path, "rb") as file:
        code = compile(file.read(), path, "exec", 0, True)
    exec(code, vars(module))


def _redirect_imports(folder, as_tf1, originals):
    # type: (str, bool, bool) -> None
    """In the user's files alone, make `tensorflow` import its TF1 API, and a sibling module its .orig backup."""
    original = _BUILTINS.__import__

    def import_(name, *args, **kwargs):
        # type: (str, *Any, **Any) -> Any
        importer_globals = args[0] if args else kwargs.get("globals")
        importer = (importer_globals or {}).get("__file__")
        if importer and "-packages" not in importer:
            backup = os.path.join(folder, name + ".py.orig")
            if as_tf1 and name == "tensorflow":
                return v1
            if originals and name not in sys.modules and os.path.isfile(backup):
                sys.modules[name] = types.ModuleType(name)
                _run(sys.modules[name], backup)
        return original(name, *args, **kwargs)

    _BUILTINS.__import__ = import_


def evaluate(request):
    # type: (dict[str, Any]) -> Any
    path = _native(request["path"])
    folder, name = os.path.dirname(path), os.path.basename(path).split(".")[0]
    os.chdir(request["folder"])
    sys.path.insert(0, folder)
    sys.argv = [path] + [_native(argument) for argument in request["arguments"]]
    is_tf2 = int(tf.__version__.split(".")[0]) > 1
    if request["graph"] and is_tf2:
        v1.disable_v2_behavior()
    if request["legacy"]:
        _redirect_imports(folder, request["graph"] and is_tf2, path.endswith(".orig"))
    module, stops = types.ModuleType(name), []
    sys.modules.setdefault(name, module)

    def watch(frame, *_):
        # type: (Any, *Any) -> None
        if _STARTS.get(frame.f_code.co_name, "\0") in frame.f_code.co_filename:
            stops.append(frame)
            raise _Stopped

    sys.settrace(watch)
    try:
        _run(module, path)
    except BaseException:
        # A `finally` may fail on the way out.
        if not stops:
            raise
    finally:
        sys.settrace(None)
    return eval(compile(_native(request["call"]), "--call", "eval", 0, True), vars(module))


def _native(text):
    # type: (Any) -> str
    return text if isinstance(text, str) else text.encode("utf-8")
