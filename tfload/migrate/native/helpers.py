"""A call of a function in the same file: its expressions as the caller would write them, and its successor."""

import ast
import copy
import dataclasses
from collections.abc import Collection, Sequence

from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Dotted, dotted, parameter_defaults
from tfload.migrate.native import flow, legacy, purity, text
from tfload.migrate.native.flow import Refused
from tfload.migrate.text.lists import is_unpacked
from tfload.migrate.text.source import Edit


@dataclasses.dataclass(frozen=True)
class Successor:
    """What stands for a helper in rewritten code. With no definition, nothing needs to."""

    helper: ast.FunctionDef
    call: ast.Call
    definition: str = ""
    # The text of the call, before and after the new first arguments.
    opening: str = ""
    closing: str = ""
    # The caller's arguments that it still gets.
    arguments: tuple[ast.expr, ...] = ()

    def called_with(self, first: str) -> str:
        return f"{self.opening}{first}{self.closing}" if self.definition else first


def helper_of(module: Module, call: ast.AST) -> ast.FunctionDef | None:
    candidates = purity.definitions(module, call.func) if isinstance(call, ast.Call) else []
    if len(candidates) != 1:
        return None
    home, definition = candidates[0]
    return definition if home is module and isinstance(definition, ast.FunctionDef) else None


def references(module: Module, helper: ast.FunctionDef) -> list[ast.AST]:
    """All that may name it, here and in other files."""
    field = "attr" if isinstance(module.names.parent[helper], ast.ClassDef) else "id"
    own = flow.inside([helper])
    named = [
        node
        for node in ast.walk(module.source.tree)
        if helper.name in (getattr(node, field, None), isinstance(node, ast.Constant) and node.value)
        # A method named `read` calls a reader's.
        and (node not in own or flow.root(node) in ("self", helper.name))
    ]
    return [*named, *flow.imported_elsewhere(module, helper.name)]


def spare(module: Module, statements: Sequence[ast.stmt], gone: set[ast.AST]) -> list[ast.stmt]:
    """The plain assignments that served only code that is `gone`. They join it."""
    spares = []
    for statement in reversed(statements):
        if statement not in gone and (name := flow.sole_target(statement)) and module.source.is_alone(statement):
            uses = flow.reached(module, statement, name)
            if uses and gone.issuperset(uses) and purity.is_pure(module, statement):
                spares.append(statement)
                gone.update(ast.walk(statement))
    return spares


class Called:
    def __init__(self, module: Module, call: ast.Call, helper: ast.FunctionDef) -> None:
        self._module, self.call, self.helper = module, call, helper
        signature = helper.args
        unusual = signature.vararg or signature.kwarg or signature.kwonlyargs or signature.posonlyargs
        if unusual or is_unpacked(call) or helper.decorator_list:
            raise Refused(f"the call of {helper.name} cannot be followed")
        self._is_method = isinstance(call.func, ast.Attribute)
        self._parameters = signature.args[self._is_method :]
        names = [parameter.arg for parameter in self._parameters]
        self._defaults = parameter_defaults(helper)
        self.by_name = dict(zip(names, call.args, strict=False))
        self.by_name |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
        if {*self.by_name, *self._defaults} != set(names) or len(call.args) > len(names):
            raise Refused(f"the call of {helper.name} does not fit its parameters")

    def outside(self, node: ast.expr, at: ast.stmt) -> ast.expr:
        """An expression with the value, at the call, that `node` has at the helper's statement `at`."""
        if not purity.is_pure(self._module, node):
            raise Refused(f"`{ast.unparse(node)}` cannot be computed outside {self.helper.name}")
        return self._substituted(node, at, set(flow.loads(node)))

    def _substituted(self, node: ast.expr, at: ast.stmt, free: set[ast.Name]) -> ast.expr:
        def replaced(part: object) -> object:
            if isinstance(part, list):
                return list(map(replaced, part))
            if not isinstance(part, ast.AST):
                return part
            parts = dotted(part) or [""]
            if len(parts) == 2 and getattr(part, "value", None) in free and (value := self._field(parts, at)):
                return value
            if isinstance(part, ast.Name):
                return self._variable(part, at) if part in free else part
            new = copy.copy(part)
            fields = {name: replaced(value) for name, value in ast.iter_fields(part)}
            vars(new).update(fields)
            return part if fields == dict(ast.iter_fields(part)) else new

        result = replaced(node)
        assert isinstance(result, ast.expr)
        bound = {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name) and inner not in free}
        if bound & flow.reads(*(self._variable(name, at) for name in free if bound)):
            raise Refused(f"`{ast.unparse(node)}` cannot be written outside {self.helper.name}")
        return result

    def _field(self, parts: list[str], at: ast.stmt) -> ast.expr | None:
        """The value of `result.height`."""
        for earlier in reversed(flow.leading_to(self._module, at)):
            field = dotted(earlier.targets[0]) if isinstance(earlier, ast.Assign) and not earlier.targets[1:] else None
            if field == parts and isinstance(earlier, ast.Assign):
                return self.outside(earlier.value, earlier)
            if parts[0] in purity.may_change(self._module, earlier) and (not field or len(field) != 2):
                break
        return None

    def _variable(self, name: ast.Name, at: ast.stmt) -> ast.expr:
        module, refusal = self._module, Refused(f"`{name.id}` cannot be computed outside {self.helper.name}")
        if name.id not in flow.variables(self.helper):
            return self._visible(name)
        for earlier in reversed(flow.leading_to(module, at)):
            if name.id in purity.may_change(module, earlier):
                if not isinstance(earlier, ast.Assign) or flow.sole_target(earlier) != name.id:
                    raise refusal
                return self.outside(earlier.value, earlier)
        if name.id in self.by_name:
            # What only this expression uses is still evaluated once.
            is_moved = flow.exposed(self.helper.body, name.id)[0] == [name] and self._is_direct(name)
            if not is_moved and not purity.is_pure(module, self.by_name[name.id]):
                raise refusal
            return self.by_name[name.id]
        if name.id in self._defaults:
            # It was evaluated when the helper was defined.
            default = self._defaults[name.id]
            is_fixed = all(len(module.names.values(self._visible(part))) == 1 for part in flow.loads(default))
            is_computed = any(isinstance(part, ast.Attribute | ast.Call | ast.Subscript) for part in ast.walk(default))
            if is_computed or not is_fixed:
                raise refusal
            return default
        if name.id != "self" or not self._is_method:
            raise refusal
        return name

    def _is_direct(self, name: ast.Name) -> bool:
        return legacy.kind_of(self._module, self._module.names.parent[name]).endswith("_producer")

    def _visible(self, name: ast.Name) -> ast.Name:
        names = self._module.names
        assert isinstance(self.call.func, Dotted)
        in_helper, at_call = names.seen_from(name, name.id), names.seen_from(self.call.func, name.id)
        if in_helper is not at_call and (in_helper or at_call):
            raise Refused(f"`{name.id}` means one thing in {self.helper.name}, and another where that is called")
        return name

    def successor(
        self, name: str, first: Sequence[str], edits: Sequence[Edit], gone: set[ast.AST], removed: Collection[ast.stmt]
    ) -> Successor:
        """A copy with new `first` parameters, without `removed` and what only the nodes in `gone` needed."""
        module, source, helper = self._module, self._module.source, self.helper
        blocks = (node.body for node in ast.walk(helper) if node is helper or isinstance(node, ast.With))
        plain = [statement for block in blocks for statement in block if flow.sole_target(statement)]
        unused = spare(module, sorted(plain, key=source.span), gone)
        going = flow.with_emptied_blocks(module, [*removed, *unused])
        edits = [*edits, *(text.without(source, statement) for statement in going)]
        kept = [
            parameter
            for parameter in self._parameters
            if not gone.issuperset(flow.exposed(helper.body, parameter.arg)[0])
        ]
        signature = [parameter.arg for parameter in helper.args.args[: self._is_method]] + list(first)
        signature += [
            f"{ast.unparse(parameter)}={source.text_of(self._defaults[parameter.arg])}"
            if parameter.arg in self._defaults
            else ast.unparse(parameter)
            for parameter in kept
        ]
        start, stop = text.header_end(source, helper), text.lines_of(source, helper)[1]
        definition = f"{source.indent(helper)}def {name}({', '.join(signature)}):"
        passed = {parameter.arg: self.by_name[parameter.arg] for parameter in kept if parameter.arg in self.by_name}
        rest = "".join(
            f", {'' if value in self.call.args else f'{key}='}{source.text_of(value)}" for key, value in passed.items()
        )
        opening = f"{'self.' * self._is_method}{name}("
        body = source.edited(edits, (start, stop))
        return Successor(helper, self.call, definition + body, opening, f"{rest})", tuple(passed.values()))
