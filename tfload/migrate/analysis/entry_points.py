"""Find a program's TF1 input functions, and write the calls that take them into Keras and into `tfload verify`."""

import ast
import builtins
import copy
import functools
from collections.abc import Iterator

from tfload.migrate.analysis import sources, usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Function, Imported, dotted, parameter_defaults
from tfload.migrate.rules.pipelines.queue_input import drop_in


@usage.once_per_module
def _input_functions(module: Module) -> list[Function]:
    """Those that read and batch, return the result, and neither train nor run a session."""
    names = module.names
    does: dict[Function, set[str]] = {}
    for reference in module.references:
        if (step := _step(reference.targets[0])) and (function := names.enclosing(reference.node)):
            does.setdefault(function, set()).add(step)
    if not does:
        return []
    # A function does what the functions that it calls do.
    for _ in range(3):
        by_name = {function.name: done for function, done in does.items()}
        for call in usage.calls_named(module, *by_name):
            parts = dotted(call.func) or ["", ""]
            if parts[:-1] in ([], ["self"]) and (caller := names.enclosing(call)):
                does.setdefault(caller, set()).update(by_name[parts[-1]])
    training = [use for use in module.uses if use.name.endswith(("Optimizer", "Saver"))]
    running = {names.enclosing(use.node) for use in (*module.sessions, *training)}
    returning = {names.enclosing(node) for node in names.nodes(ast.Return) if node.value} - running
    whole = [function for function in does if does[function] >= {"source", "batch"} and function in returning]
    return sorted(
        (function for function in whole if not names.enclosing(function)), key=lambda function: function.lineno
    )


@functools.cache
def _step(target: str) -> str | None:
    name = (target if target.startswith("tfload.v1.") else drop_in(target) or "").rpartition(".")[2]
    if name.endswith(("_producer", "Provider", "parallel_read")):
        return "source"
    return "batch" if "batch" in name or "bucket" in name else None


def keras_calls(module: Module) -> Iterator[str]:
    home = module.path.parent.name if module.path.stem == "__init__" else module.path.stem
    for function in _input_functions(module):
        owner = module.names.parent[function]
        path = [home] * (module.path.suffix == ".py")
        path += [f"{owner.name}(...)"] if isinstance(owner, ast.ClassDef) else []
        arguments = [name for name in _required(function) if name not in ("self", "cls")]
        text = f"{'.'.join([*path, function.name])}({', '.join(arguments)})"
        yield f"model.fit(tfload.from_queue_pipeline(lambda: {text}), ...)"


def _required(function: Function) -> list[str]:
    names = [argument.arg for argument in (*function.args.posonlyargs, *function.args.args)]
    return names[: len(names) - len(function.args.defaults)]


def verifiable_call(module: Module) -> str:
    """Return one of the file's own calls of an input function, written to run at the top of the file, or nothing."""
    if module.path.suffix != ".py" or not module.group_has("input functions", _input_functions):
        return ""
    names = module.group_fact("names of input functions", lambda: _names_of_input_functions(module.group))
    for call in module.names.nodes(ast.Call):
        if usage.last_name(call) not in names:
            continue
        home, values = sources.values_of(module, call.func)
        if values and values[-1] in _input_functions(home) and (text := _at_top(module, call)):
            return ast.unparse(text)
    plain = (function for function in _input_functions(module) if function.col_offset == 0 and not _required(function))
    return next((f"{function.name}()" for function in plain), "")


def _names_of_input_functions(group: list[Module]) -> set[str]:
    """All that one of them may be called by: its own name, or one that an import gives."""
    aliases = {item.alias.asname for module in group for item in module.names.imported if item.alias.asname}
    return aliases | {function.name for module in group for function in _input_functions(module)}


def _at_top(module: Module, node: ast.AST, depth: int = 0) -> ast.AST | None:
    """The expression with each local variable replaced by its one value, if there is one."""
    if isinstance(node, ast.Name):
        return _variable_at_top(module, node, depth)
    result = copy.copy(node)
    for field, old in ast.iter_fields(node):
        new = list(old) if isinstance(old, list) else [old]
        for place, part in enumerate(new):
            if isinstance(part, ast.AST):
                new[place] = _at_top(module, part, depth)
                if new[place] is None:
                    return None
        setattr(result, field, new if isinstance(old, list) else new[0])
    return result


def _variable_at_top(module: Module, name: ast.Name, depth: int) -> ast.AST | None:
    values = module.names.values(name)
    if not values:
        return name if hasattr(builtins, name.id) else None
    places = (value.statement if isinstance(value, Imported) else value for value in values if value)
    is_guarded = any(outer in module.main_guards for place in places for outer in module.names.ancestors(place))
    if values is module.names.at_top(name.id) and not is_guarded:
        return name
    value = values[0] or _argument(module, name)
    if len(values) > 1 or not isinstance(value, ast.expr) or depth > 5:
        return None
    return _at_top(module, value, depth + 1)


def _argument(module: Module, parameter: ast.Name) -> ast.expr | None:
    """What the file's first call of the function around it gives for a parameter, or else its default."""
    function = module.names.enclosing(parameter)
    if function is None or function.col_offset:
        return None
    names = [argument.arg for argument in function.args.args]
    values = parameter_defaults(function)
    for call in usage.calls_named(module, function.name)[:1]:
        values.update(zip(names, call.args, strict=False))
        values.update((keyword.arg, keyword.value) for keyword in call.keywords if keyword.arg)
    return values.get(parameter.id)
