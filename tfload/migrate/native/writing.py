"""Write a proven pipeline as a parse function and a Dataset."""

import ast
from collections.abc import Iterator

from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import parameter_defaults
from tfload.migrate.native import flow, legacy, tails, text
from tfload.migrate.native.kinds import Kinds, ValueKind
from tfload.migrate.native.pipeline import QueuePipeline
from tfload.migrate.text.lists import constant
from tfload.migrate.text.source import Edit

_LOADERS = {
    "FixedLengthRecordReader": "from_fixed_records",
    "TFRecordReader": "from_tfrecords",
    "TextLineReader": "from_text_lines",
    "WholeFileReader": "from_files",
}
_NAMES = ("parse", "dataset", "columns")
_TENSORFLOW = ("tensorflow.compat.v1", "tensorflow")
# Examples in a plain map. AUTOTUNE keeps one for each core, which stall on one another, and is a fifth slower.
_IN_FLIGHT = 32
_YES, _NO = ast.Constant(True), ast.Constant(False)


class Writer:
    def __init__(self, module: Module, pipeline: QueuePipeline, namer: text.Namer) -> None:
        self._module, self._source, self._pipeline, self._head = module, module.source, pipeline, pipeline.head
        self._margin, self._unit = module.source.indent(pipeline.last), text.step(module)
        scope, owner = flow.scope_of(module, pipeline.last), pipeline.head.statement
        self._parse, self._dataset, self._columns = (namer.fresh(name, scope, owner) for name in _NAMES)
        self._batching = pipeline.tail.arguments if pipeline.tail else {}
        reader = self._head.reader
        self._kind = reader.kind if reader else ""
        # from_files would make the names absolute.
        self._reads_itself = isinstance(self._head.key, ast.Name)

    def edits(self) -> Iterator[Edit]:
        module, source, pipeline, head = self._module, self._source, self._pipeline, self._head
        yield from head.edits
        if (matching := pipeline.matching) and matching is not head.producer.arguments["source"]:
            yield source.replace(matching, self._matches(matching))
        remarks = []
        for statement in sorted(flow.with_emptied_blocks(module, [*head.removed, *pipeline.spare]), key=source.span):
            remarks += text.comments(source, span := text.with_lead(module, statement))
            yield Edit(*span, "")
        yield from (Edit(*text.with_lead(module, statement), "") for statement in pipeline.moved)
        batch = f"{self._tfload('get_next')}({self._dataset})"
        if pipeline.tail:
            start, (middle, stop) = text.with_lead(module, pipeline.last)[0], tails.span(module, pipeline.tail)
            remarks += text.comments(source, (start, middle))
            ending = tails.rewritten(module, pipeline.tail, batch)
        else:
            start = stop = text.lines_of(source, pipeline.last)[1]
            ending = self._lines([f"{', '.join(pipeline.outputs)} = {batch}"])
        function = "" if pipeline.columns else self._function()
        if pipeline.columns:
            remarks += text.comments(source, text.with_lead(module, head.statement))
            making = self._gathering()
        elif self._kind and not self._reads_itself:
            making = self._loader(bool(function))
        else:
            making = self._plain(bool(function))
        gap = source.newline * (1 if self._margin else 2) * bool(function)
        block = flow.block_of(module, pipeline.last)
        is_first = {*block[: block.index(pipeline.last)]} <= {*pipeline.moved, *head.removed, *pipeline.spare}
        yield Edit(start, stop, gap * (not is_first) + function + gap + self._lines([*remarks, *making]) + ending)

    def _lines(self, lines: list[str], more: str = "") -> str:
        return "".join(self._margin + more + line + self._source.newline for line in lines)

    def _tfload(self, name: str) -> str:
        return self._module.importing.spell(f"tfload.{name}", self._pipeline.last)

    def _tf(self, name: str) -> str:
        names = self._module.names
        values = [item.value for item in names.imported if names.bindings(item.name) == [item]]
        home = next((value for value in _TENSORFLOW if value in values), _TENSORFLOW[0])
        return self._module.importing.spell(f"{home}.{name}", self._pipeline.last)

    def _text(self, node: ast.expr) -> str:
        return text.of(self._module, node)

    def _function(self) -> str:
        """The definition of `parse`, or nothing if the records are wanted as they are."""
        module, source, head, body = self._module, self._source, self._head, ""
        for statement in self._pipeline.moved:
            span = text.with_lead(module, statement)
            if statement is not head.statement:
                body += source.text[slice(*span)]
            elif head.replacement:
                body += source.edited([source.replace(head.taking, head.replacement)], span)
            else:
                body += source.edited([text.without(source, statement)], span)
            if body and not body.endswith(("\n", "\r")):
                body += source.newline
        body = text.shifted(body, self._margin, self._margin + self._unit).lstrip("\r\n")
        result, parameters = self._result(), head.parameters
        if not body and [result] == parameters and self._kind not in ("FixedLengthRecordReader", "WholeFileReader"):
            return ""
        if self._reads_itself:
            *parameters, contents = parameters
            body = self._lines([f"{contents} = {self._tf('io.read_file')}({parameters[0]})"], self._unit) + body
        elif self._kind == "WholeFileReader":
            parameters = ["_name" if parameters == ["_"] else "_", *parameters]
        if self._needs_a_list():
            body = self._lines([f"{parameters[0][1:]} = list({parameters[0][1:]})"], self._unit) + body
        opening = self._lines([f"def {self._parse}({', '.join(parameters)}):"])
        return opening + body + self._lines([f"return {result}"], self._unit)

    def _needs_a_list(self) -> bool:
        """Whether a row of slices, which `parse` gets as a tuple, is used for more than taking its items."""
        row, tensors = self._head.parameters[0], self._batching.get("tensors")
        if not row.startswith("*"):
            return False
        if self._head.replacement:
            return True
        code = flow.inside([*self._pipeline.moved, *filter(None, [tensors])]) - {tensors}
        uses = [
            name for name in code if isinstance(name, ast.Name) and name.id == row[1:] and type(name.ctx) is ast.Load
        ]
        return not all(_takes_an_item(self._module.names.parent.get(use)) for use in uses)

    def _count(self, node: ast.expr, may_be_none: bool = False) -> str:
        """TF1 also took a whole float, True, and for a reader, None."""
        if isinstance(constant(node), bool):
            return str(int(constant(node) is True))
        if any(isinstance(part, ast.Div) for part in ast.walk(node)):
            return f"int({self._text(node)})"
        is_none = may_be_none and any(constant(part) is None for part in self._values(node))
        return f"{self._text(node)} or 0" if is_none else self._text(node)

    def _values(self, node: ast.expr) -> list[ast.expr]:
        """A variable's default, and what is assigned to it."""
        scope = flow.scope_of(self._module, self._pipeline.last)
        if not isinstance(node, ast.Name):
            return []
        values = [binding for binding in self._module.names.values(node) if isinstance(binding, ast.expr)]
        if isinstance(scope, ast.FunctionDef) and (default := parameter_defaults(scope).get(node.id)):
            values.append(default)
        return values

    def _result(self) -> str:
        if not self._pipeline.tail:
            return ", ".join(self._pipeline.outputs)
        tensors, head = self._batching["tensors"], self._head
        if not self._pipeline.region:
            code = self._source.edited(
                [self._source.replace(head.taking, head.replacement)], self._source.span(tensors)
            )
        else:
            code = self._text(tensors)
        is_long = "\n" in code or "\r" in code
        if isinstance(tensors, ast.List) and tensors.elts[1:] and not is_long:
            return code[1:-1].strip()
        return f"({code})" if is_long and not isinstance(tensors, ast.List | ast.Dict) else code

    def _matches(self, call: ast.Call) -> str:
        return f"sorted({self._tf('io.gfile.glob')}({self._text(call.args[0])}))"

    def _files(self) -> str:
        files, matching = self._head.producer.arguments["source"], self._pipeline.matching
        return self._matches(matching) if matching and matching is files else self._text(files)

    def _shuffle(self, files_alone: object) -> ast.expr:
        """`files_alone` is the value for a producer that shuffles, before a batch call that does not."""
        files, kind = self._head.producer.arguments["source"], self._head.producer.kind
        is_one = kind == "string_input_producer" and legacy.is_one_file(files)
        asked = _NO if is_one else self._head.producer.arguments.get("shuffle", _YES)

        def combined(mixes: ast.expr) -> ast.expr:
            if isinstance(mixes, ast.IfExp):
                return _choice(mixes.test, combined(mixes.body), combined(mixes.orelse))
            return _YES if constant(mixes) else _choice(asked, ast.Constant(files_alone), _NO)  # type: ignore[arg-type]

        return combined(self._batching.get("shuffle", _NO))

    def _flag(self, node: ast.expr, is_test: bool = False) -> str:
        """An expression that is True or False themselves, unless it is a choice among other constants."""
        if isinstance(node, ast.IfExp) and (constant(node.body), constant(node.orelse)) == (True, False):
            return self._text(node.test) if is_test or self._is_bool(node.test) else f"bool({self._text(node.test)})"
        if isinstance(node, ast.IfExp) and (constant(node.body), constant(node.orelse)) == (False, True):
            return ast.unparse(ast.UnaryOp(ast.Not(), node.test))
        return ast.unparse(node).replace("'files' if", '"files" if').replace("else 'files'", 'else "files"')

    def _is_bool(self, node: ast.expr) -> bool:
        if values := self._values(node):
            return all(isinstance(constant(value), bool) for value in values)
        return isinstance(node, ast.Compare) or (isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not))

    def _dropping(self) -> list[str]:
        drops = _choice(self._batching.get("allow_smaller_final_batch", _NO), _NO, _YES)
        return [] if constant(drops) is False else [f"drop_remainder={self._flag(drops)}"]

    def _batch_arguments(self) -> str:
        return ", ".join([self._count(self._batching["batch_size"]), *self._dropping()])

    def _loader(self, has_parse: bool) -> list[str]:
        assert self._head.reader is not None
        reading, arguments = dict(self._head.reader.arguments), [self._files()]
        if self._kind == "FixedLengthRecordReader":
            arguments += [self._count(reading.pop("record_bytes")), f"parse={self._parse}"]
            # TensorFlow read a file as it is under any other spelling.
            packing = {"GZIP": '"gzip"', "ZLIB": '"zlib"'}.get(str(constant(reading.pop("encoding", None))))
            extras = [f"compression={packing}", 'tail="drop"']
        else:
            arguments += [self._parse] * has_parse
            extras = ["verbatim=True"] * (self._kind == "TextLineReader")
        for name, value in reading.items():
            arguments.append(f"{name}={self._count(value, True)}")
        arguments += [*extras, f"batch_size={self._count(self._batching.get('batch_size', ast.Constant(None)))}"]
        if self._pipeline.tail:
            pads = _choice(self._batching.get("dynamic_pad", _NO), _YES, _NO)
            arguments += self._dropping() + [f"pad={self._flag(pads)}"] * (constant(pads) is not False)
        epochs = self._head.producer.arguments.get("num_epochs", ast.Constant(None))
        arguments += [f"repeat={self._count(epochs)}"] * (constant(epochs) != 1)
        shuffle = self._shuffle(True if self._kind == "WholeFileReader" else "files")
        if constant(shuffle) is not False:
            arguments.append('shuffle="files"' if constant(shuffle) == "files" else f"shuffle={self._flag(shuffle)}")
        return text.call(f"{self._dataset} = {self._tfload(_LOADERS[self._kind])}", arguments, self._margin, self._unit)

    def _plain(self, has_parse: bool) -> list[str]:
        name, producer = self._dataset, self._head.producer
        lines = text.call(
            f"{name} = {self._tf('data.Dataset')}.from_tensor_slices", [self._rows()], self._margin, self._unit
        )
        lines += self._if_shuffled(f"{name} = {name}.shuffle({name}.cardinality())")
        epochs = producer.arguments.get("num_epochs")
        stages = [f".repeat({self._count(epochs) if epochs else ''})"] * (constant(epochs) != 1)
        stages += [f".map({self._parse}, num_parallel_calls={_IN_FLIGHT})"] * has_parse
        lines += [f"{name} = {name}{''.join(stages)}"] * bool(stages)
        if not self._pipeline.tail:
            return [*lines, f"{name} = {name}.prefetch(1)"]
        # It pads only where the shapes are open, and those the queue refused unless it was asked to pad.
        method = "batch" if constant(self._batching.get("dynamic_pad", _NO)) is False else "padded_batch"
        return [*lines, f"{name} = {name}.{method}({self._batch_arguments()}).prefetch(1)"]

    def _gathering(self) -> list[str]:
        """A batch of row numbers at a time, since slicing row by row would be slower than the drop-ins."""
        name, columns, gather = self._dataset, self._columns, self._tf("gather")
        tensors = ", ".join(
            f"{self._tf('convert_to_tensor')}({self._text(column)})" for column in self._pipeline.columns
        )
        epochs = self._head.producer.arguments.get("num_epochs")
        count = self._count(epochs) if epochs else ""
        numbers = f"{self._tf('range')}({self._tf('shape')}({columns}[0])[0])"
        return [
            f"{columns} = [{tensors}]",
            f"{name} = {self._tf('data.Dataset')}.from_tensors({numbers}).repeat({count})",
            *self._if_shuffled(f"{name} = {name}.map({self._tf('random.shuffle')})"),
            f"{name} = {name}.rebatch({self._batch_arguments()})",
            f"{name} = {name}.map(lambda rows: [{gather}(column, rows) for column in {columns}]).prefetch(1)",
        ]

    def _if_shuffled(self, line: str) -> list[str]:
        shuffle = self._shuffle(True)
        if constant(shuffle) is ...:
            return [f"if {self._flag(shuffle, True)}:", self._unit + line]
        return [line] if constant(shuffle) else []

    def _rows(self) -> str:
        producer, convert = self._head.producer, self._tf("convert_to_tensor")
        source = producer.arguments["source"]
        if producer.kind == "range_input_producer":
            return f"{self._tf('range')}({self._text(source)})"
        if producer.kind == "string_input_producer":
            return self._files() if isinstance(source, ast.List) else f"{convert}({self._files()})"
        if not isinstance(source, ast.List | ast.Tuple) or any(
            isinstance(column, ast.Starred) for column in source.elts
        ):
            return f"tuple(map({convert}, {self._text(source)}))"
        # tf.data would take a tuple for a structure, and not for a column.
        kinds = Kinds(self._module, flow.leading_to(self._module, self._head.statement), {})
        columns = [
            self._text(column) if kinds.of(column) == {ValueKind.TENSOR} else f"{convert}({self._text(column)})"
            for column in source.elts
        ]
        return f"({', '.join(columns)}{',' * (len(columns) == 1)})"


def _choice(test: ast.expr, yes: ast.expr, no: ast.expr) -> ast.expr:
    if constant(test) is not ...:
        return yes if constant(test) else no
    return yes if ast.dump(yes) == ast.dump(no) else ast.IfExp(test, yes, no)


def _takes_an_item(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Subscript) and type(node.ctx) is ast.Load and constant(node.slice) is not ...
