"""Find a file's TF1 input functions, and write the call that takes each into Keras."""

import ast
import functools
from collections.abc import Iterator

from tfload.migrate.module import Module
from tfload.migrate.names import Function, dotted
from tfload.migrate.rules.queue_input import drop_in


def keras_calls(module: Module) -> Iterator[str]:
    names = module.names
    does: dict[Function, set[str | None]] = {}
    for reference in module.references:
        if (step := _step(reference.targets[0])) and (function := names.enclosing(reference.node)):
            does.setdefault(function, set()).add(step)
    # A function does what the functions that it calls do.
    for _ in range(3 if does else 0):
        by_name = {function.name: done for function, done in does.items()}
        for call in names.nodes(ast.Call):
            parts = dotted(call.func) or [""]
            if parts[-1] in by_name and parts[:-1] in ([], ["self"]) and (caller := names.enclosing(call)):
                does.setdefault(caller, set()).update(by_name[parts[-1]])
    training = [use for use in module.uses if use.name.endswith(("Optimizer", "Saver"))]
    running = {names.enclosing(use.node) for use in (*module.sessions, *training)}
    returning = {names.enclosing(node) for node in names.nodes(ast.Return) if node.value} if does else set()
    inputs = returning - running
    home = (
        ""
        if module.path.suffix != ".py"
        else (module.path.parent if module.path.stem == "__init__" else module.path).stem
    )
    for function in sorted(does, key=lambda function: function.lineno):
        if does[function] >= {"source", "batch"} and function in inputs and not names.enclosing(function):
            owner, arguments = names.parent[function], _required(function)
            path = [home] * bool(home) + ([f"{owner.name}(...)"] if isinstance(owner, ast.ClassDef) else [])
            arguments = [name for name in arguments if name not in ("self", "cls")]
            text = f"{'.'.join([*path, function.name])}({', '.join(arguments)})"
            yield f"model.fit(tfload.from_queue_pipeline(lambda: {text}), ...)"


@functools.cache
def _step(target: str) -> str | None:
    name = (target if target.startswith("tfload.v1.") else drop_in(target) or "").rpartition(".")[2]
    if name.endswith(("_producer", "Provider", "parallel_read")):
        return "source"
    return "batch" if "batch" in name or "bucket" in name else None


def _required(function: Function) -> list[str]:
    names = [argument.arg for argument in (*function.args.posonlyargs, *function.args.args)]
    return names[: len(names) - len(function.args.defaults)]
