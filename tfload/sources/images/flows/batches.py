"""One batch of a flow."""

import dataclasses
import time
from typing import Any

import numpy as np

from tfload.runtime.keras import keras_images
from tfload.sources.images import warp
from tfload.sources.images.flows import checks, draws, labels, pictures
from tfload.sources.images.flows.files import FlowFiles
from tfload.sources.python.elements import arrays

# About what Keras takes for an image, for each of its values, and more for each value that it warps.
_IMAGE_SECONDS, _VALUE_SECONDS, _WARP_SECONDS = 20e-6, 2e-9, 40e-9


@dataclasses.dataclass(frozen=True)
class LoweredBatch:
    batch: Any
    # The time in the user's function, and an estimate of the time that Keras takes for all else.
    users_seconds: float
    keras_seconds: float
    working_bytes: int


def make(flow: Any, rows: Any, files: FlowFiles) -> LoweredBatch:
    generator, reads_files = flow.image_data_generator, keras_images.reads_files(flow)
    images = files.images(flow, rows) if reads_files else _taken(flow.x, np.asarray(rows))
    batch = channels_last = arrays.empty((len(rows), *checks.image_shape(flow)), np.dtype(np.float32))
    if flow.data_format == "channels_first":
        channels_last = batch.transpose(0, 2, 3, 1)
        if not reads_files:
            images = images.transpose(0, 2, 3, 1)
    is_stock = keras_images.is_from(generator.standardize, keras_images.module_of(flow))
    has_function = generator.preprocessing_function is not None or not is_stock
    # Seeded flows stay paired only if a function's draws come between those for the images, as they do in Keras.
    is_one_by_one = has_function and flow.seed is not None
    step = 1 if is_one_by_one else warp.chunk_rows(*images.shape[1:3])
    users_seconds, is_affine = 0.0, False
    for run in _slices(len(rows), 1 if step == 1 else len(rows)):
        parameters = draws.drawn(generator, batch.shape[1:], len(batch[run]))
        matrices, is_affine = draws.matrices(parameters, *images.shape[1:3]), draws.is_affine(parameters)
        for chunk in _slices(len(batch[run]), step):
            out = channels_last[run][chunk]
            chunk_matrices = None if matrices is None else matrices[chunk]
            pictures.move(generator, images[run][chunk], chunk_matrices, is_affine, step, out)
            pictures.recolour(generator, out, {name: values[chunk] for name, values in parameters.items()})
            start = time.perf_counter()
            pictures.standardize(generator, batch[run][chunk], has_function)
            users_seconds += (time.perf_counter() - start) * has_function
    keras_seconds = _IMAGE_SECONDS + batch[0].size * (_VALUE_SECONDS + _WARP_SECONDS * is_affine)
    if reads_files:
        keras_seconds += files.cache_of(flow).decode_seconds
        whole = labels.batch_of_files(flow, batch, rows)
    else:
        whole = labels.batch_of_arrays(flow, batch, rows)
    return LoweredBatch(whole, users_seconds, len(rows) * keras_seconds, 2 * images.nbytes)


def _taken(images: arrays.Array, rows: arrays.Array) -> arrays.Array:
    is_in_range = rows.min() >= 0 and rows.max() < len(images)
    return arrays.taken(images, rows) if is_in_range else images[rows]


def _slices(count: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, count, step)]
