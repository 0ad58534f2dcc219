"""In a legacy project, mend what NumPy, SciPy, scikit-learn, pandas and others have changed since."""

from collections.abc import Iterator

from tfload.migrate.analysis.module import Module
from tfload.migrate.catalog import within
from tfload.migrate.libraries import (
    RULE,
    copy_on_write,
    frames,
    generators,
    graphs,
    hdf5,
    images,
    methods,
    plots,
    removed,
    signatures,
    splitting,
    word_vectors,
)
from tfload.migrate.libraries.arrays import numpy_calls, numpy_star, python_numbers, ragged, scalars, small_integers
from tfload.migrate.text.source import Edit, Note

NAME = RULE


def check(module: Module) -> Iterator[Edit | Note]:
    if not module.dialect.is_legacy or module.looks_like_tf2:
        return
    yield from removed.changes(module)
    yield from numpy_calls.changes(module)
    yield from scalars.changes(module)
    yield from numpy_star.changes(module)
    yield from small_integers.changes(module)
    yield from splitting.changes(module)
    yield from generators.changes(module)
    yield from ragged.changes(module)
    yield from ragged.converted_lists(module)
    yield from frames.changes(module)
    yield from copy_on_write.changes(module)
    yield from hdf5.changes(module)
    yield from graphs.changes(module)
    yield from plots.changes(module)
    yield from images.changes(module)
    yield from methods.changes(module)
    yield from word_vectors.changes(module)
    yield from _before_imgaug(module)
    yield from signatures.changes(module)
    yield from python_numbers.changes(module)


def _before_imgaug(module: Module) -> Iterator[Edit]:
    first = next((item.statement for item in module.names.imported if within(item.target, "imgaug")), None)
    if first and module.source.is_alone(first) and "mend_numpy" not in module.source.text:
        yield module.source.add_before(first, "import tfload", "tfload.legacy.mend_numpy()")
