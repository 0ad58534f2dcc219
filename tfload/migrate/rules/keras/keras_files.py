"""Keep the names of weight and model files, which today's Keras refuses or takes for another format."""

from collections.abc import Iterator

from tfload.migrate.analysis import sources
from tfload.migrate.analysis.module import Module
from tfload.migrate.editing import writing
from tfload.migrate.old_keras import calls, needs
from tfload.migrate.text.lists import argument_of
from tfload.migrate.text.source import Edit

NAME = "keras-files"

_STAND_INS = {"save": "save_model", "save_weights": "save_weights", "load_weights": "load_weights"}


def check(module: Module) -> Iterator[Edit]:
    if not module.dialect.is_keras_1_or_2 or not sources.mentions_keras_models(module):
        return
    for call, method in calls.of_methods(module, *_STAND_INS):
        has_path = argument_of(call, "filepath", 0) is not None
        # A Saver takes a session and a path.
        is_saver = method.attr == "save" and len(call.args) > 1
        is_fine = needs.takes_the_name(call, method, module.keras_target)
        if has_path and not is_saver and not is_fine and needs.is_model(module, method):
            yield from writing.as_function(module, call, _STAND_INS[method.attr])
