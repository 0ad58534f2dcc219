"""What shows that a file is Python 2, or Python 3."""

import ast
import re
from collections.abc import Iterator

from tfload.migrate.dialect import Clue
from tfload.migrate.module import Module


def clues(module: Module) -> Iterator[Clue]:
    name = module.path.name
    if module.has_python2_syntax:
        yield Clue("python", ("2",), f"the syntax of {name}")
    if module.names.nodes(ast.JoinedStr):
        yield Clue("python", ("3",), f"an f-string in {name}")
    if match := re.match(r"#!.*\bpython([23])", module.source.text):
        yield Clue("python", (match[1],), f"the first line of {name}")
    if any(item.target.startswith("__future__.") for item in module.names.imported):
        yield Clue("python", ("2",), f"__future__ in {name}", is_proof=False)
