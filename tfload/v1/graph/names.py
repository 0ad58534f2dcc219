"""The file names that a queue will give, as far as they can be seen before the graph runs."""

import contextlib
import dataclasses
import glob
import os

import numpy as np
import tensorflow as tf

from tfload.engine.map import subgraph
from tfload.sources.filesystem.storage import is_url
from tfload.v1.graph import plan
from tfload.v1.graph.survey import Survey

# These hand their first input's strings on unchanged.
_PASSING = {"Identity", "RandomShuffle", "Reshape", "GatherV2", "Gather", "StridedSlice"}


@dataclasses.dataclass(frozen=True)
class FileNames:
    likely: tuple[str, ...]
    # The queue gives no other.
    certain: bool
    # In one epoch, with each name as often as it is listed.
    count: int


def _makers(queue: plan.Queue) -> list[tf.Operation]:
    makers = [feed.values[0].op for feed in queue.feeds]
    while any(op.type in _PASSING for op in makers):
        makers = [op.inputs[0].op if op.type in _PASSING else op for op in makers]
    return makers


def has_urls(queue: plan.Queue) -> bool:
    ops = subgraph.cut([op.outputs[0] for op in _makers(queue)], lambda op: op.type == "IdentityN").ops
    return any(map(is_url, _texts([op for op in ops if op.type == "Const"])))


def of_queue(queue: plan.Queue, survey: Survey) -> FileNames:
    makers = _makers(queue)
    if all(op.type == "Const" for op in makers):
        return FileNames(_texts(makers), certain=True, count=sum(op.outputs[0].shape.num_elements() for op in makers))
    ops = [op for part in survey.cuts_above(queue) for op in part.ops]
    # TensorFlow's match_filenames_once keeps its matches in a variable.
    for variable in queue.feeds[0].values[0].graph.get_collection(tf.compat.v1.GraphKeys.LOCAL_VARIABLES):
        if variable.op in ops:
            ops += subgraph.cut([variable.initial_value], lambda _: False).ops
    texts = _texts([op for op in ops if op.type == "Const"])
    likely = tuple(name for text in texts[:1000] for name in _matches(text))
    return FileNames(likely, certain=False, count=len(likely))


def _texts(constants: list[tf.Operation]) -> tuple[str, ...]:
    values = (tf.get_static_value(op.outputs[0]) for op in constants if op.outputs[0].dtype == tf.string)
    return tuple(dict.fromkeys(os.fsdecode(text) for value in values for text in np.asarray(value, object).flat))


def _matches(text: str) -> list[str]:
    with contextlib.suppress(OSError, ValueError):
        return [text] if os.path.isfile(text) else sorted(glob.glob(text))
    return []
