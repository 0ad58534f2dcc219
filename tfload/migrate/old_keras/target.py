"""Choose the Keras that a project is to run on. It is one for all its files, since they share saved models."""

from collections.abc import Sequence

from tfload.migrate.analysis import sources
from tfload.migrate.analysis.module import Module
from tfload.migrate.old_keras import calls, needs

MARKER = "use_tf_keras("
SETTING = "TF_USE_LEGACY_KERAS"


def choose(modules: Sequence[Module], may_move: bool) -> None:
    """Set each module's `keras_target`, and say why if it is not Keras 3."""
    with_keras = [module for module in modules if module.is_beside_keras]
    old = [module for module in with_keras if module.dialect.keras != "3"]
    is_2_3 = any(module.dialect.keras == "2" and _shows_keras_2_3(module) for module in old)
    moved = [module for module in with_keras if MARKER in module.source.text]
    builders = [module for module in old if sources.mentions_keras_models(module)]
    reason = _first_need(builders) if may_move and not moved else None
    for module in with_keras:
        module.is_keras_2_3 = is_2_3 and module.dialect.keras == "2"
        if moved and (module.dialect.keras != "3" or sources.mentions(module, r"use_tf_keras\(")):
            module.keras_target = "v2" if "graph_mode=False" in moved[0].source.text else "v1"
        elif sources.mentions(module, SETTING) and module.dialect.keras in ("tf", "3") and not reason:
            module.keras_target = "v2"
        elif reason and module.dialect.keras != "3":
            is_tf2 = (module.dialect.keras, module.dialect.tensorflow) == ("tf", "2")
            is_eager = is_tf2 or sources.mentions(module, r"\benable_eager_execution\(")
            module.keras_target = "v2" if is_eager else "v1"
            module.decisions.append(f"The project moves to the tf-keras package, because of {reason}.")
            if not is_eager:
                module.decisions.append("Code that was written for TensorFlow 1 runs it in graph mode.")


def _first_need(modules: Sequence[Module]) -> str | None:
    for module in modules:
        for node, need in needs.of(module):
            if not module.silenced(node, "tf-keras"):
                return f"{need} in {module.path.name}"
    return None


def _shows_keras_2_3(module: Module) -> bool:
    """That release logged metrics as they were spelled, and gave LSTM and GRU today's gates."""
    optimizers = (call for call, name in calls.of_names(module) if name.startswith("optimizers."))
    renamed = any(keyword.arg == "learning_rate" for call in optimizers for keyword in call.keywords)
    return renamed or "val_accuracy" in module.source.text
