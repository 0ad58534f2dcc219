"""What a flow gives beside its images."""

from typing import Any

import numpy as np

from tfload.sources.python.elements.arrays import Array


def batch_of_arrays(flow: Any, images: Array, rows: Any) -> Any:
    inputs = [images, *(extra[rows] for extra in flow.x_misc)] if flow.x_misc else images
    if flow.y is None:
        return inputs
    return _weighted(flow, inputs, flow.y[rows], rows)


def batch_of_files(flow: Any, images: Array, rows: Any) -> Any:
    targets: Any
    if flow.class_mode == "input":
        targets = images.copy()
    elif flow.class_mode in ("binary", "sparse"):
        targets = np.array([flow.classes[row] for row in rows], flow.dtype)
    elif flow.class_mode == "categorical":
        targets = np.zeros((len(images), len(flow.class_indices)), flow.dtype)
        for target, row in zip(targets, rows, strict=True):
            target[flow.classes[row]] = 1
    elif flow.class_mode == "multi_output":
        targets = [output[rows] for output in flow.labels]
    elif flow.class_mode == "raw":
        targets = flow.labels[rows]
    else:
        return images
    return _weighted(flow, images, targets, rows)


def _weighted(flow: Any, inputs: Any, targets: Any, rows: Any) -> tuple[Any, ...]:
    if flow.sample_weight is None:
        return inputs, targets
    return inputs, targets, flow.sample_weight[rows]
