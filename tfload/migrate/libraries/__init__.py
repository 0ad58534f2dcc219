"""The parts of the old-libraries rule."""

import ast

from tfload.migrate.analysis import usage
from tfload.migrate.analysis.module import Module

RULE = "old-libraries"


def calls_to_mend(module: Module, *targets: str) -> list[ast.Call]:
    """The calls of these imported functions, except where a comment switches the rule off."""
    return [call for call in usage.calls_to(module, *targets) if not module.silenced(call, RULE)]
