"""Carry one call's arguments from the Keras that it was written for to the one that it is to run on."""

import ast
import re
from collections.abc import Iterator

from tfload.migrate.analysis import sources
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Dotted
from tfload.migrate.editing import writing
from tfload.migrate.old_keras import tables
from tfload.migrate.old_keras.parameters import (
    adds_epsilon_under_root,
    changed_defaults,
    new_name,
    spelled,
    with_defaults,
    written_for,
)
from tfload.migrate.text.lists import Argument, Arguments, constant, has_keyword, value
from tfload.migrate.text.source import Edit

_KERNEL_SIDES = ("nb_row", "nb_col", "kernel_dim1", "kernel_dim2", "kernel_dim3")
_CONVOLUTION = re.compile(r"layers\.\w*(?:Conv|Connected)\w*([23])D\w*")
# They chose between ways to compute the same thing, or what to show.
_IDLE = {
    *("consume_less", "implementation", "show_accuracy", "wait_time", "queue_length", "output_shape"),
    *("image_shape", "filter_shape", "volume_shape", "batch_size", "write_grads", "count_mode"),
}
# Since Keras 2 these are passed on, unnamed in any signature.
_PASSED_ON = {"batch_input_shape", "batch_size", "weights", "input_length", "input_dim", "activity_regularizer"}
_TF_KERAS_TAKES = {
    *_PASSED_ON,
    *("batch_shape", "decay", "schedule_decay", "sample_weight_mode", "target_tensors", "period", "include_optimizer"),
    *("document_count", "signatures"),
}
_DATA_FORMATS = {"th": '"channels_first"', "tf": '"channels_last"', "default": "None"}


def has_keras_1_kernel(call: ast.Call, name: str) -> bool:
    """Whether it is like `Conv2D(8, 3, 3)`: up to Keras 2.3 a kernel of 3 by 3, and now one of 3 with a stride."""
    match = _CONVOLUTION.fullmatch(name)
    if not match or len(call.args) <= int(match[1]):
        return False
    is_newer = has_keyword(call, "padding", "strides", "data_format")
    return not is_newer and not any(isinstance(size, ast.Tuple | ast.List | ast.Starred) for size in call.args[1:3])


class KerasCall:
    def __init__(self, module: Module, call: ast.Call, name: str, target: str) -> None:
        self._module, self._call, self._name, self._target = module, call, name, target
        self._arguments = Arguments(module.source, call)
        self._new = tables.signature(target, name) or tables.Signature([], {})
        version = written_for(module)
        if version == "2" and has_keras_1_kernel(call, name):
            version = "1"
        self._old = tables.signature(version, name) or tables.signature("2", name) or self._new
        is_known = version != "3" and not any(isinstance(argument, ast.Starred) for argument in call.args)
        positional = zip(self._old.positional, call.args, strict=False) if is_known else ()
        passed: dict[str, Argument] = {**dict(positional), **self._arguments.keywords}
        # By the target's names.
        self.by_name = {self._renamed(parameter, passed): argument for parameter, argument in passed.items()}
        self._dropped = {name: self.by_name.pop(name) for name in list(self.by_name) if self._is_idle(name)}
        self._sides = [self.by_name.pop(side) for side in _KERNEL_SIDES if side in self.by_name]
        self._added: dict[str, str] = {}

    def _renamed(self, parameter: str, passed: dict[str, Argument]) -> str:
        if parameter == "clipnorm" and self._module.dialect.is_keras_1_or_2:
            return "global_clipnorm"
        if parameter in ("input", "output") and self._name.endswith("Model"):
            return f"{parameter}s"
        new = new_name(parameter, self._new)
        return parameter if new in passed else new

    def _is_idle(self, parameter: str) -> bool:
        literal = constant(self.by_name[parameter])
        if parameter == "epsilon" and literal is None:
            return True
        if parameter == "shape" and self._name.endswith("Input"):
            return "batch_shape" in self.by_name and constant(self.by_name["batch_shape"]) is not None
        if parameter in self._new.defaults or not self._was_known(parameter):
            return False
        if parameter == "batch_size":
            return self._name == "callbacks.TensorBoard"
        if parameter == "mode" and literal == 2 and self._target != "3":
            return True  # The class is replaced.
        was_ignored = (self._name, parameter) == ("layers.Embedding", "dropout") and self._module.dialect.keras == "2"
        old_defaults = (signature.defaults.get(parameter) for signature in self._older())
        is_default = literal is not ... and any(
            text and text != "..." and ast.literal_eval(text) == literal for text in old_defaults
        )
        return parameter in _IDLE or is_default or was_ignored

    def _older(self) -> Iterator[tables.Signature]:
        return filter(None, (tables.signature(version, self._name) for version in ("1", "2", "tf")))

    def _was_known(self, parameter: str) -> bool:
        is_passed_on = self._name.startswith("layers.") and parameter in _PASSED_ON
        return is_passed_on or parameter == "show_accuracy" or any(parameter in old.defaults for old in self._older())

    def lacking(self) -> list[str]:
        """The parameters that are given, and that the target does not take."""
        if tables.signature(self._target, self._name) is None:
            return []
        taken: set[str] = set()
        if self._target != "3":
            taken = _TF_KERAS_TAKES
        elif self._name == "layers.Dense":
            taken = {"input_dim"}
        if self._has_sizes_apart():
            taken = {*taken, "input_dim", "input_length"}
        unknown = [name for name in self.by_name if name not in self._new.defaults and name not in taken]
        return [name for name in unknown if self._was_known(name)]

    def edits(self) -> Iterator[Edit]:
        yield from self._kernel()
        self._input_shape()
        yield from self._values()
        yield from self._names()
        yield from self._defaults()
        dropped = list(self._dropped.values())
        yield from self._arguments.remove(*dropped)
        if self._added:
            yield self._arguments.append(*(f"{name}={text}" for name, text in self._added.items()), removed=dropped)

    def _text(self, argument: Argument) -> str:
        return self._module.take(self._arguments.value_span(argument))

    def _kernel(self) -> Iterator[Edit]:
        sides, spans = self._sides, self._arguments.spans
        if sides and not any(isinstance(side, ast.keyword) for side in sides):
            yield from self._module.source.wrap((spans[sides[0]][0], spans[sides[-1]][1]), "(", ")")
        elif sides:
            self._added["kernel_size"] = f"({', '.join(map(self._text, sides))})"
            self._dropped |= {f"side {number}": side for number, side in enumerate(sides)}

    def _has_sizes_apart(self) -> bool:
        """A first layer that runs along time could be given input_length and input_dim."""
        return "input_dim" in self.by_name and self._name.endswith(("1D", "LSTM", "GRU", "RNN"))

    def _input_shape(self) -> None:
        if self._has_sizes_apart():
            sizes: dict[str, Argument] = {
                name: self.by_name.pop(name) for name in ("input_length", "input_dim") if name in self.by_name
            }
            length = self._text(sizes["input_length"]) if "input_length" in sizes else "None"
            width = self._text(sizes["input_dim"])
            if "input_shape" not in self.by_name:
                self._added["input_shape"] = f"({length}, {width})"
            self._dropped |= sizes

    def _names(self) -> Iterator[Edit]:
        """A positional argument gets its name once it, or one before it, is no longer in its place."""
        names = {argument: name for name, argument in self.by_name.items()}
        places, is_in_place = iter(self._new.positional), bool(self._new.positional)
        for argument in self._call.args:
            if argument in self._sides[1:] or argument in self._dropped.values():
                continue
            name = "kernel_size" if argument in self._sides else names.get(argument)
            if name is None or not self._new.positional:
                break
            is_in_place = is_in_place and next(places, None) == name
            if not is_in_place:
                yield self._arguments.name(argument, name)
        for keyword in self._call.keywords:
            if keyword in names and names[keyword] != keyword.arg:
                yield self._arguments.name(keyword, names[keyword])

    def _values(self) -> Iterator[Edit]:
        module, version = self._module, self._module.dialect.keras
        for name, argument in self.by_name.items():
            literal, node = constant(argument), value(argument)
            assert node is not None
            if name == "data_format" and (version == "1" or getattr(argument, "arg", "") == "dim_ordering"):
                if literal in _DATA_FORMATS:
                    yield module.source.replace(node, _DATA_FORMATS[str(literal)])
                elif literal is ...:
                    yield from self._through("data_format", argument)
            elif name.endswith("_initializer") and version == "1" and self._is_function(node):
                yield from self._through("initializer", argument)
            elif name == "activity_regularizer" and version in ("1", "2") and literal is not None:
                yield from self._through("BatchSum", argument)
            elif name == "epsilon" and adds_epsilon_under_root(self._name, self._target) and version != "3":
                is_squared = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow) and constant(node.right) == 2
                if not is_squared:
                    is_simple = isinstance(node, ast.Constant | Dotted)
                    yield from self._wrap(argument, *(("", "**2") if is_simple else ("(", ") ** 2")))
            elif name == "patience" and version == "1" and not module.source.text_of(node).endswith("+ 1"):
                # Keras 1 counted an epoch only after it had looked at the count.
                if isinstance(node, ast.IfExp | ast.BoolOp):
                    yield from self._wrap(argument, "(", ") + 1")
                else:
                    yield from self._wrap(argument, "", " + 1")

    def _is_function(self, node: ast.expr) -> bool:
        values = sources.values_or_itself(self._module, node)
        return any(isinstance(binding, ast.FunctionDef | ast.Lambda) for binding in values)

    def _wrap(self, argument: Argument, before: str, after: str) -> Iterator[Edit]:
        return self._module.source.wrap(self._arguments.value_span(argument), before, after)

    def _through(self, stand_in: str, argument: Argument) -> Iterator[Edit]:
        return writing.wrap_in_stand_in(self._module, self._arguments.value_span(argument), stand_in, self._call)

    def _defaults(self) -> Iterator[Edit]:
        defaults = changed_defaults(self._module, self._name, self._target) | self._direction()
        defaults = {name: text for name, text in defaults.items() if name not in self.by_name}
        if not self._arguments.is_unpacked:
            self._added |= {
                name: spelled(self._module, text, self._target, self._call) for name, text in defaults.items()
            }
        elif defaults:
            yield from with_defaults(self._module, self._call.func, defaults, self._target)

    def _direction(self) -> dict[str, str]:
        """Old Keras took any name with "acc" in it for a score, and all others for losses."""
        monitor = constant(self.by_name.get("monitor"))
        if self._name not in ("callbacks.EarlyStopping", "callbacks.ReduceLROnPlateau") or not isinstance(monitor, str):
            return {}
        if self._module.dialect.keras == "3" or monitor.endswith("loss"):
            return {}
        mode = '"max"' if "acc" in monitor else '"min"'
        if constant(self.by_name.get("mode")) == "auto":
            self._dropped["mode"] = self.by_name.pop("mode")
        return {"mode": mode}
