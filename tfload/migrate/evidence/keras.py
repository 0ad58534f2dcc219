"""What shows which Keras a file was written for."""

from collections.abc import Iterator

from tfload.migrate.catalog import exists
from tfload.migrate.dialect import Clue
from tfload.migrate.module import Module


def clues(module: Module) -> Iterator[Clue]:
    for _, name in module.keras_names:
        if name and not exists(f"keras.{name}") and not exists(f"tensorflow.keras.{name}"):
            yield Clue("keras", ("1", "2", "tf"), f"keras.{name} in {module.path.name}")
    for _, method in module.method_calls("fit_generator", "evaluate_generator", "predict_generator"):
        yield Clue("keras", ("1", "2", "tf"), f"{method.attr} in {module.path.name}")
