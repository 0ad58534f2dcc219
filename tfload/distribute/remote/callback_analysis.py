"""Which callbacks might look at the model, or change it, between two steps. Steps cannot run ahead of those."""

import builtins
import dis
import inspect
import io
import itertools
import types
from collections.abc import Iterable
from typing import Any

import numpy as np

# Their callbacks are known by name, or by a `save_freq` of "epoch".
_KNOWN_PACKAGES = ("keras", "tf_keras", "tfload")
_READ_ONLY_LOGS = ("Callback", "ProgbarLogger", "BaseLogger", "TerminateOnNaN", "TensorBoard")
_PLAIN = (type(None), bool, int, float, str, bytes, np.ndarray, np.generic, io.IOBase)
_MODULES = ("math", "time", "numpy")
_BUILTINS = "abs bool dict float format int len list max min print range round sorted str sum tuple"
_UNFOLLOWED = ("IMPORT_NAME", "MAKE_FUNCTION", "RAISE_VARARGS")


def first_stateful(callbacks: Iterable[Any], kind: str) -> str | None:
    """The name of the first callback that may use the model between steps of this `kind`, such as "train"."""
    names = [f"on_{kind}_batch_{edge}" for edge in ("begin", "end")]
    if kind == "train":
        names += ["on_batch_begin", "on_batch_end"]
    for callback in callbacks:
        if not all(_reads_only_logs(callback, getattr(callback, name), kind) for name in names):
            return type(callback).__name__
    return None


def _reads_only_logs(callback: Any, hook: Any, kind: str) -> bool:
    function = getattr(hook, "__func__", hook)
    if not inspect.isfunction(function):
        return False
    if (function.__module__ or "").partition(".")[0] in _KNOWN_PACKAGES:
        owner = function.__qualname__.partition(".")[0]
        return owner in _READ_ONLY_LOGS or getattr(callback, "save_freq", None) == "epoch"
    return kind != "predict" and _is_self_contained(function, getattr(hook, "__self__", None))


def _is_self_contained(function: types.FunctionType, owner: Any) -> bool:
    """Whether all that its code can reach is plain data. When in doubt, it is not."""
    code, instructions = function.__code__, list(dis.get_instructions(function))
    try:
        scope = dict(zip(code.co_freevars, (cell.cell_contents for cell in function.__closure__ or ()), strict=True))
    except ValueError:
        return False
    reached = [*scope.values(), function.__defaults__, function.__kwdefaults__]
    self_name = code.co_varnames[0] if owner is not None and code.co_argcount else None
    for instruction, following in itertools.pairwise(instructions):
        # Newer Pythons load two variables in one instruction.
        names = instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
        if instruction.opname in _UNFOLLOWED:
            return False
        if instruction.opname == "LOAD_GLOBAL":
            name = instruction.argval
            if name in function.__globals__:
                reached.append(function.__globals__[name])
            elif name not in _BUILTINS.split():
                reached.append(vars(builtins).get(name, function))
        elif self_name and "LOAD_FAST" in instruction.opname and self_name in names:
            if following.opname in ("LOAD_ATTR", "LOAD_METHOD") and names[-1] == self_name:
                reached.append(getattr(owner, following.argval, function))
            elif following.opname not in ("STORE_ATTR", "COPY", "DUP_TOP"):
                return False
        elif instruction.opname.endswith(("_ATTR", "_METHOD")) and instruction.argval in ("model", "_model"):
            return False
    # `self.count += 1` loads its attribute from a copy of `self`.
    reached += [value for name, value in getattr(owner, "__dict__", {}).items() if name in code.co_names]
    return _is_plain(reached)


def _is_plain(value: Any, depth: int = 6) -> bool:
    if isinstance(value, types.ModuleType):
        return value.__name__ in _MODULES
    if isinstance(value, dict | list | tuple | set) and depth:
        items = value.values() if isinstance(value, dict) else value
        return all(_is_plain(item, depth - 1) for item in items)
    return isinstance(value, _PLAIN)
