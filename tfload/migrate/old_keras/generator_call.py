"""Rewrite one call of fit_generator, evaluate_generator or predict_generator, of Keras 1 or 2."""

import ast
import itertools
from collections.abc import Iterator

from tfload.migrate.analysis import sources
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Binding, Dotted, dotted, is_none
from tfload.migrate.text.lists import Argument, Arguments, constant, value
from tfload.migrate.text.source import Edit, Level, Note, Span

WORKER_OPTIONS = ("workers", "use_multiprocessing", "max_queue_size")
_FIT = ("generator", "steps_per_epoch", "epochs", "verbose", "callbacks", "validation_data", "validation_steps")
# Keras 1's names. Where Keras 2 counts steps, they count samples.
_KERAS_1 = {
    **{"samples_per_epoch": "steps_per_epoch", "nb_val_samples": "validation_steps", "val_samples": "steps"},
    **{"nb_epoch": "epochs", "nb_worker": "workers", "pickle_safe": "use_multiprocessing"},
    "max_q_size": "max_queue_size",
}
_COUNTS = ("steps_per_epoch", "validation_steps", "steps")

_ROUND_TO_FLOATS = ("numpy.ceil", "numpy.floor", "numpy.round")
_OPEN_SHAPE = (
    r"(?:(?<!batch_)(?<!batch_input_)shape\s*=\s*|Input\(\s*)[(\[][^()\[\]]*\bNone|\bEmbedding\((?![^\n]*input_length)"
)
_SEVERAL_INPUTS = r"\bModel\(\s*(?:inputs?\s*=\s*)?\[[^\]]+,\s*\w"
_OF_SEQUENCES = "A Sequence keeps these workers: as threads, or as processes where those are faster and give the same."
_OF_GENERATORS = (
    "A generator keeps these workers if it is endless and purely random, or if its class has a lock. Old Keras "
    "repeated the batches of any other, or failed, so one thread reads that ahead."
)


class Unclear(Exception):
    """A call cannot be rewritten. The message says why."""


class GeneratorCall:
    def __init__(self, module: Module, call: ast.Call, method: ast.Attribute, rule: str) -> None:
        self._module, self._source, self._call, self._method, self._rule = module, module.source, call, method, rule
        self._arguments = Arguments(module.source, call)
        self._trains, self._is_old = method.attr.startswith("fit"), method.attr.endswith("_generator")
        # Keras 3's fit takes other things after the first, so all the rest get their names.
        order: tuple[str, ...] = ("generator",)
        if self._is_old:
            order = _FIT if self._trains else ("generator", "steps")
        if self._arguments.is_unpacked:
            raise Unclear("its arguments are unpacked, so they cannot be seen")
        if len(call.args) > len(order):
            raise Unclear("what its last positional arguments mean depends on the version of Keras")
        keywords = self._arguments.keywords
        self._by_name: dict[str, Argument] = dict(zip(order, call.args, strict=False))
        self._by_name |= {
            _KERAS_1.get(name, "generator" if name == "x" else name): argument for name, argument in keywords.items()
        }
        if len(self._by_name) < len(self._arguments.spans) or "generator" not in self._by_name:
            raise Unclear("an argument is missing, or is given twice")
        if not self._is_old and sources.kind(module, value(self._by_name["generator"])) in ("unknown", "arrays"):
            raise Unclear("Keras 3 takes no workers, and the data may be arrays, for which they can just be deleted")
        self._in_samples = set(_COUNTS) if module.dialect.keras == "1" else set()
        self._removed = [self._by_name[name] for name in (*WORKER_OPTIONS, "shuffle") if name in self._by_name]
        # Validation, that is. tf.keras and Keras 3 stop at the end of a Sequence.
        self._went_round = module.keras_target == "3" and (self._is_old or module.dialect.keras == "2")
        self._appended = ["shuffle=False"] * self._trains

    def rewritten(self) -> Iterator[Edit | Note]:
        yield self._source.rename(self._method, self._method.attr.removesuffix("_generator"))
        workers = self._workers()
        yield from self._load("generator", "steps_per_epoch" if self._trains else "steps", workers, self._shuffle())
        if "validation_data" in self._by_name:
            yield from self._load("validation_data", "validation_steps", workers, None)
        for name, argument in self._by_name.items():
            new = "x" if name == "generator" else name
            is_first = name == "generator" and not isinstance(argument, ast.keyword)
            if argument not in self._removed and not is_first and getattr(argument, "arg", "") != new:
                yield self._arguments.name(argument, new)
        yield from self._arguments.remove(*self._removed)
        yield self._arguments.append(*self._appended, removed=self._removed)
        yield from self._advice()

    def _span(self, name: str) -> Span:
        return self._arguments.value_span(self._by_name[name])

    def _text(self, name: str) -> str:
        """The value of an argument that moves."""
        return self._module.take(self._span(name))

    def _workers(self) -> list[str]:
        """The loader's options. There are none for Keras's default of one thread."""
        options = {name: self._text(name) for name in WORKER_OPTIONS if name in self._by_name}
        forks = constant(self._by_name["use_multiprocessing"]) if "use_multiprocessing" in options else False
        count = constant(self._by_name["workers"]) if "workers" in options else 1
        if count == 1:
            if forks is ...:
                return [f'workers=1 if {_bracketed(options["use_multiprocessing"])} else "auto"']
            return ["workers=1"] if forks else []
        workers = [f"workers={options['workers']}"]
        if count == 0 or forks is True:
            return workers
        if forks is ...:
            return [*workers, f"thread_safe=not {_bracketed(options['use_multiprocessing'])}"]
        return [*workers, "thread_safe=True"]

    def _shuffle(self) -> str | None:
        """The condition on which a Sequence was shuffled."""
        if "shuffle" not in self._by_name:
            return "True" if self._trains and self._module.dialect.keras != "1" else None
        text, choice = self._text("shuffle"), constant(self._by_name["shuffle"])
        if choice is ...:
            return text
        return "True" if choice else None

    def _load(self, name: str, count: str, workers: list[str], shuffle: str | None) -> Iterator[Edit]:
        data, steps = value(self._by_name[name]), value(self._by_name.get(count))
        assert data is not None
        kind, span = sources.kind(self._module, data), self._span(name)
        if kind == "arrays" and name == "validation_data":
            # Keras 2 used all of the arrays whatever the count, and Keras 3 would not.
            self._removed += [self._by_name[count]] if steps else []
            return
        options = []
        if shuffle and kind != "generator":
            auto = '"auto"' if shuffle == "True" else f'"auto" if {_bracketed(shuffle)} else False'
            options.append(f"shuffle={shuffle if kind == 'sequence' else auto}")
        if steps and not is_none(steps) and kind != "generator" and (name == "generator" or self._went_round):
            # Keras 2 went round a Sequence again when the steps outran it.
            maybe = dotted(steps) and not self._is_number(steps) and count not in self._in_samples
            options.append(f"repeat=None if {ast.unparse(steps)} else 1" if maybe else "repeat=None")
            # And each validation went on where the last one had stopped, where tf.keras began again.
            if name == "validation_data" and self._module.dialect.is_keras_1_or_2:
                options.append("keep_position=True")
        # It may be a Sequence, for which that is the default.
        options += workers or ['workers="auto"'] * (kind == "unknown")
        # The first batches may not show that a size varies.
        options += ['signature="open"'] if sources.mentions(self._module, _OPEN_SHAPE) else []
        function = self._spell("tfload.from_sequence" if kind == "sequence" else "tfload.from_generator")
        before, after = f"{function}(", "".join(f", {option}" for option in options) + ")"
        if isinstance(data, ast.GeneratorExp) and self._source.span(data)[0] < span[0]:
            before, after = before + "(", ")" + after
        if kind == "dataset":
            before = after = ""
        if steps and count in self._in_samples:
            variable = self._fresh("validation_batches" if name == "validation_data" else "batches")
            before, after = f"({variable} := {before}", f"{after})"
            yield from self._as_steps(count, variable, span[0])
        elif steps and self._is_float(steps):
            # Keras 2 stepped until it had reached the number.
            yield from self._source.wrap(self._span(count), self._spell("math.ceil") + "(", ")")
        if kind == "unknown" and name == "validation_data" and count not in self._in_samples:
            first = ast.unparse(data) if dotted(data) else self._fresh("validation")
            test = first if dotted(data) else f"{first} := {self._module.take(span)}"
            yield Edit(*span, f"{first} if isinstance({test}, tuple | list | None) else {before}{first}{after}")
        else:
            yield from self._source.wrap(span, before, after)

    def _as_steps(self, count: str, variable: str, data_start: int) -> Iterator[Edit]:
        """Only the data knows its batch size, so the count has to come after it."""
        before = f"{self._spell('tfload.steps_for')}({variable}, "
        span = self._span(count)
        if span[0] > data_start:
            yield from self._source.wrap(span, before, ")")
        else:
            self._removed.append(self._by_name[count])
            self._appended.append(f"{count}={before}{self._text(count)})")

    def _spell(self, target: str) -> str:
        return self._module.importing.spell(target, self._call)

    def _fresh(self, name: str) -> str:
        names = self._module.names
        taken = {parts[0] for parts in map(dotted, names.unbound) if parts}
        candidates = (name + "_" * count for count in itertools.count())
        return next(candidate for candidate in candidates if not names.bindings(candidate) and candidate not in taken)

    def _is_number(self, node: Binding) -> bool:
        values = sources.values_of(self._module, node)[1]
        counted = (
            isinstance(binding, ast.BinOp | ast.Constant)
            or dotted(getattr(binding, "func", None)) in (["len"], ["int"])
            for binding in values
        )
        return bool(values) and all(counted) and not any(map(is_none, values))

    def _is_float(self, node: Binding, depth: int = 0) -> bool:
        parts: list[Binding] = []
        if isinstance(node, ast.BinOp):
            parts = [node.left, node.right]
        elif isinstance(node, ast.Call) and dotted(node.func) in (["max"], ["min"]):
            parts = [*node.args]
        elif isinstance(node, Dotted) and dotted(node):
            home, parts = sources.values_of(self._module, node)
            parts = parts if home is self._module and not any(map(is_none, parts)) else []
        rounded = isinstance(node, ast.Call) and self._module.target(node.func) in _ROUND_TO_FLOATS
        is_quotient = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div)
        if rounded or is_quotient or (isinstance(node, ast.Constant) and isinstance(node.value, float)):
            return True
        return depth < 4 and any(self._is_float(part, depth + 1) for part in parts)

    def _advice(self) -> Iterator[Note]:
        workers, forks = (self._by_name.get(name) for name in ("workers", "use_multiprocessing"))
        kind = sources.kind(self._module, value(self._by_name["generator"]))
        parts = []
        if kind in ("sequence", "unknown") and constant(forks) is not True:
            parts.append(_OF_SEQUENCES)
        if kind in ("generator", "unknown"):
            parts.append(_OF_GENERATORS)
        if parts and workers is not None and constant(workers) not in (0, 1):
            yield self._source.note(workers, self._rule, " ".join(parts), Level.ADVICE)
        if self._method.attr.startswith("predict") and sources.mentions(self._module, _SEVERAL_INPUTS):
            message = "If the source gives a list of inputs and no targets, have it give ([a, b],) instead."
            yield self._source.note(self._call, self._rule, message, Level.ADVICE)


def _bracketed(text: str) -> str:
    return text if all(part.isidentifier() for part in text.split(".")) else f"({text})"
