"""Keras's names and signatures in each version. tools/keras_tables.py writes the tables from real installations.

Names are those below `keras.`. A target is what a migrated program runs on: "3" for Keras 3, "v1" for tf-keras in graph
mode, and "v2" for tf-keras with eager execution.
"""

import dataclasses
import functools
import re

from tfload.migrate.catalog import exists, renamed, table

# What the tables cannot know: modules that are gone as a whole, Keras 2.4 to 2.15, and successors of another name.
_BY_HAND = {
    **{f"engine{module}.*": "layers.*" for module in ("", ".topology", ".base_layer", ".input_layer")},
    **dict.fromkeys(("engine.training.*", "engine.sequential.*"), "models.*"),
    **{f"engine.{name}": "models.Model" for name in ("topology.Container", "topology.Network", "network.Network")},
    **{"engine.functional.Functional": "models.Model", "engine.input_spec.InputSpec": "layers.InputSpec"},
    **{f"layers.{name}": "layers" for name in ("merging", "normalization.batch_normalization", "preprocessing")},
    **{"layers.experimental.preprocessing": "layers", "utils.image_utils": "utils", "objectives": "losses"},
    **{"utils.visualize_util": "utils", "utils.visualize_util.plot": "utils.plot_model"},
    **{
        f"layers{module}.AtrousConv{word}{rank}D": f"layers.Conv{rank}D"
        for module in ("", ".convolutional")
        for word in ("", "olution")
        for rank in (1, 2)
    },
    **{f"regularizers.{old}": f"regularizers.{new}" for old, new in (("l1l2", "l1_l2"), ("activity_l1l2", "l1_l2"))},
    **{"regularizers.activity_l1": "regularizers.l1", "regularizers.activity_l2": "regularizers.l2"},
    **{"backend.lesser": "backend.less", "backend.lesser_equal": "backend.less_equal"},
    **{"backend.get_variable_shape": "backend.int_shape", "backend.slice": "=tensorflow.compat.v1.slice"},
    **{f"backend{module}.tf": "=tensorflow.compat.v1" for module in ("", ".tensorflow_backend")},
    **{"backend.is_tensor": "=tensorflow.compat.v1.is_tensor", "optimizers.experimental": "optimizers"},
    "applications.mobilenetv2": "applications.mobilenet_v2",
    **dict.fromkeys(("legacy.interfaces", "layers.interfaces", "optimizers.interfaces"), "=tfload.legacy.interfaces"),
    **{
        f"contrib.layers{module}.InstanceNormalization": "=tfload.legacy.InstanceNormalization"
        for module in ("", ".normalization", ".normalization.instancenormalization")
    },
    **{f"backend.control_flow_ops.{name}": f"=tensorflow.compat.v1.{name}" for name in ("while_loop", "cond")},
    "layers.recurrent._time_distributed_dense": "=tfload.legacy.time_distributed_dense",
    "optimizers.TFOptimizer": "src.optimizers.optimizer_v1.TFOptimizer",
    "backend._BACKEND": "=tfload.legacy.backend.NAME",
    "applications.imagenet_utils._obtain_input_shape": "src.applications.imagenet_utils.obtain_input_shape",
    **{f"{module}.conv_utils": "src.utils.conv_utils" for module in ("utils", "layers")},
}
# The last name alone tells what these are.
_STAND_INS = (
    "Merge",
    "image_dim_ordering",
    "set_image_dim_ordering",
    "multi_gpu_model",
    "precision",
    "recall",
    "fmeasure",
    "Recurrent",
    "time_distributed_dense",
)


@dataclasses.dataclass(frozen=True)
class Signature:
    positional: list[str]
    # For every parameter, the text of its default, or nothing.
    defaults: dict[str, str]


@functools.cache
def _successors() -> dict[str, str]:
    successors = {
        old: new
        for old, new in table("keras_successors.txt").items()
        if not old.startswith(("initializations", "legacy.interfaces"))
    }
    successors |= {
        old: f"=tfload.legacy.{last}" for old in successors if (last := old.rpartition(".")[2]) in _STAND_INS
    }
    successors |= {
        old: "=tfload.legacy.merge" for old, new in successors.items() if old.endswith(".merge") and new == "-"
    }
    return successors | _BY_HAND | {"initializations": "=tfload.legacy.initializations"}


@functools.cache
def successor(name: str) -> str | None:
    """Today's name: below `keras.`, or after `=`, in full. None if there is no successor."""
    new = renamed(name, _successors()) or name
    if new.startswith("src."):
        return f"=tf_keras.{new}"
    return None if new.startswith("-") else new


def is_old_name(name: str) -> bool:
    """Whether Keras 1 or 2 had this very name, and tf-keras does not."""
    return name in _successors()


def has(target: str, name: str) -> bool:
    roots = ("keras", "tensorflow.keras") if target == "3" else (f"tf_keras.{target}",)
    # `exists` lets any private name pass. In a module, none is there any more.
    name = re.sub(r"\b_(?!_)", "private_", name)
    return any(exists(f"{root}.{name}".rstrip(".")) for root in roots)


@functools.cache
def _signatures() -> dict[str, str]:
    return table("keras_signatures.txt")


@functools.cache
def signature(version: str, name: str) -> Signature | None:
    if (text := _signatures().get(f"{version}:{name.replace('optimizers.legacy.', 'optimizers.')}")) is None:
        return None
    positional = [entry.partition("=")[0] for entry in text.partition("*")[0].split()]
    entries = (entry.partition("=") for entry in text.split() if not entry.startswith("*"))
    return Signature(positional, {parameter: default for parameter, _, default in entries})
