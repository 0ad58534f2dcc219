"""The private parts of ImageDataGenerator's flows, in Keras 3 and in tf-keras."""

import functools
import sys
import types
from collections.abc import Callable
from typing import Any

MODULES = ("keras.src.legacy.preprocessing.image", "tf_keras.src.preprocessing.image")
_METHOD = "_get_batches_of_transformed_samples"
# From a flow and the numbers of some of its images, to their batch.
MakeBatch = Callable[[Any, Any], Any]
_intercepted: set[str] = set()


def intercept(make_batch: Callable[[Any, Any, MakeBatch], Any]) -> None:
    """Have the flows of each Keras that is imported call `make_batch`, which also gets their own method."""
    for name in MODULES:
        if name not in _intercepted and hasattr(module := sys.modules.get(name), "ImageDataGenerator"):
            _intercepted.add(name)
            for kind in _owners(module):
                setattr(kind, _METHOD, _calling(make_batch, getattr(kind, _METHOD)))


def _owners(module: Any) -> tuple[type, type]:
    return module.BatchFromFilesMixin, module.NumpyArrayIterator


def _calling(make_batch: Callable[[Any, Any, MakeBatch], Any], original: MakeBatch) -> MakeBatch:
    @functools.wraps(original)
    def method(flow: Any, index_array: Any) -> Any:
        return make_batch(flow, index_array, original)

    return method


def module_of(flow: Any) -> Any:
    """That of the Keras whose flow it is. None for any other."""
    return _module_of_class(flow.__class__)


@functools.lru_cache(64)
def _module_of_class(kind: type) -> Any:
    for name in MODULES:
        if hasattr(module := sys.modules.get(name), "ImageDataGenerator") and issubclass(kind, _owners(module)):
            return module
    return None


def makes_own_batches(flow: Any) -> bool:
    """Whether it is of a class that has another method for that."""
    module = module_of(flow)
    method = getattr(getattr(flow, _METHOD, None), "__func__", None)
    return module is None or method not in [getattr(kind, _METHOD) for kind in _owners(module)]


def is_from(function: Any, module: types.ModuleType) -> bool:
    """Whether the module's file has its code, so that it is no override and no patch."""
    return getattr(getattr(function, "__code__", None), "co_filename", None) == module.__file__


def reads_files(flow: Any) -> bool:
    return isinstance(flow, module_of(flow).BatchFromFilesMixin)


def image_loader(flow: Any) -> Callable[..., Any] | None:
    """Its `load_img`, unless the program has put another in its place."""
    image_utils = module_of(flow).image_utils
    return image_utils.load_img if is_from(image_utils.load_img, image_utils) else None


def float_type(flow: Any) -> str:
    """That in which it transforms an image from a file."""
    return sys.modules[module_of(flow).__name__.partition(".")[0]].backend.floatx()
