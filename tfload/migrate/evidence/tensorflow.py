"""What shows that a file was written for TensorFlow 0.x, 1.x or 2.x."""

import ast
import re
from collections.abc import Iterator

from tfload.migrate.analysis import fallbacks
from tfload.migrate.analysis.module import Module
from tfload.migrate.catalog import BEFORE_1_0
from tfload.migrate.dialect import Clue
from tfload.migrate.text.lists import constant, has_keyword

_VERSION_TEST = re.compile(r"version|\bdir\(|hasattr")
_OLD_LOG_NAME = re.compile(r"""val_acc["']""")
_ACCURACY_METRIC = re.compile(r"""metrics\s*=\s*\[[^\]]*["']accuracy["']""")
# New in 1.0, or later.
_SINCE_1_0 = (
    "layers",
    "data",
    "losses",
    "estimator",
    "keras",
    "nn.leaky_relu",
    "AUTO_REUSE",
    "nn.static_rnn",
    "contrib.legacy_seq2seq",
    "contrib.rnn.MultiRNNCell",
)


def clues(module: Module) -> Iterator[Clue]:
    # Code that tries both spellings ran on both.
    oldest = [use for use in module.using(*BEFORE_1_0, "models.rnn", "nn.seq2seq") if not _is_guarded(module, use.node)]
    for uses, versions in (
        (oldest, ("0", "1")),
        (module.tf1_names, ("0", "1")),
        (module.using(*_SINCE_1_0), ("1", "2")),
        (module.unpinned("v2"), ("2",)),
    ):
        if uses:
            yield Clue("tensorflow", versions, f"tf.{uses[0].name} in {module.path.name}")
    if oldest:
        # Only a sign, as a project for 1.x may have kept one in a branch that nobody ran.
        yield Clue("tensorflow", ("0",), f"tf.{oldest[0].name} in {module.path.name}", is_proof=False)
    for name in ("concat", "split"):
        for call in module.calls(name):
            if (has_axis_first(name, call) or has_axis_last(name, call)) and not _is_guarded(module, call):
                versions = ("0",) if has_axis_first(name, call) else ("1", "2")
                yield Clue("tensorflow", versions, f"the order of tf.{name}'s arguments in {module.path.name}")
                break
    if module.looks_like_tf2:
        yield Clue("tensorflow", ("2",), f"eager code in {module.path.name}", is_proof=False)
    elif module.keras_names and _reads_old_log_name(module.source.text):
        yield Clue("tensorflow", ("0", "1"), f"val_acc in {module.path.name}", is_proof=False)


def _reads_old_log_name(text: str) -> bool:
    """Whether it asks for "accuracy" and reads "val_acc". TensorFlow 2 logs a metric as it was spelled."""
    return bool(_OLD_LOG_NAME.search(text) and _ACCURACY_METRIC.search(text))


def has_axis_first(name: str, call: ast.Call) -> bool:
    """Whether a call of concat or split plainly has the order from before 1.0."""
    return (name == "concat" and _has_list(call.args[1:2])) or _has_integer(call.args[:1])


def has_axis_last(name: str, call: ast.Call) -> bool:
    if has_axis_first(name, call) or has_keyword(call, "concat_dim", "split_dim"):
        return False
    return has_keyword(call, "axis") or _has_list(call.args[:1]) or _has_integer(call.args[-1:])


def _has_list(arguments: list[ast.expr]) -> bool:
    return any(isinstance(argument, ast.List | ast.ListComp) for argument in arguments)


def _has_integer(arguments: list[ast.expr]) -> bool:
    return any(type(constant(argument)) is int for argument in arguments)


def _is_guarded(module: Module, node: ast.AST) -> bool:
    return any(fallbacks.try_statements(module, node)) or fallbacks.is_under_test(module, node, _VERSION_TEST)
