"""Which names today's TensorFlow, Keras and tf-slim have, from tables, so that none of them is imported."""

import functools
from pathlib import Path

# Names below `tf.` that TensorFlow 1.0 dropped, and what they became.
BEFORE_1_0 = {
    **{"pack": "stack", "unpack": "unstack", "mul": "multiply", "sub": "subtract", "neg": "negative"},
    **{"inv": "reciprocal", "select": "where", "complex_abs": "abs", "concat_v2": "concat"},
    **{"list_diff": "setdiff1d", "listdiff": "setdiff1d", "batch_matmul": "matmul"},
    **{f"{kind}_summary": f"summary.{kind}" for kind in ("scalar", "histogram", "image", "audio", "merge")},
    **{"merge_all_summaries": "summary.merge_all", "train.SummaryWriter": "summary.FileWriter"},
    **{f"nn.{kind}rnn": f"nn.static_{kind}rnn" for kind in ("", "bidirectional_", "state_saving_")},
    **{f"batch_{name}": name for name in ("cholesky", "cholesky_solve", "fft", "ifft", "self_adjoint_eig", "svd")},
    **{
        f"batch_matrix_{name}": f"matrix_{name}"
        for name in ("band_part", "determinant", "diag", "diag_part", "inverse", "set_diag", "solve", "transpose")
    },
    "image.per_image_whitening": "image.per_image_standardization",
}


def table(name: str) -> dict[str, str]:
    """Read a file of `tables/` as a dict from each line's first word to the rest."""
    lines = (Path(__file__).parent / "tables" / name).read_text().splitlines()
    return {key: rest for key, _, rest in (line.partition(" ") for line in lines)}


@functools.cache
def _statuses() -> dict[str, str]:
    return table("tf_names.txt")


@functools.cache
def removed_private_names() -> dict[str, str]:
    """Each with its public successor, or a dash."""
    return table("tf_private_names.txt")


@functools.cache
def _members() -> dict[str, set[str]]:
    return {module: set(names.split()) for module, names in table("module_names.txt").items()}


@functools.cache
def status(name: str) -> str:
    """Where a name below `tf.` exists: "v1", "v2", "same" or "differs" (in both), "private", or "gone"."""
    if within(name, "python", "core", "compiler", "tools"):
        return "gone" if renamed(name, removed_private_names()) else "private"
    if not exists(f"tf.{name}"):
        return "gone"
    parts = name.split(".")
    for length in range(len(parts), 0, -1):
        if prefix_status := _statuses().get(".".join(parts[:length])):
            return prefix_status
    return "same" if not name or name.startswith(("_", "*")) else "gone"


@functools.cache
def exists(name: str) -> bool:
    """Whether today's keras, tensorflow.keras, tf_slim or tf has the name. A class's members are not checked."""
    parts = name.split(".")
    for length in range(1, len(parts)):
        members = _members().get(".".join(parts[:length]))
        if members is not None and parts[length] not in members and not parts[length].startswith(("_", "*")):
            return False
    return True


def within(name: str, *prefixes: str) -> bool:
    return name.startswith(prefixes) and (name in prefixes or name.startswith(_with_dots(prefixes)))


@functools.lru_cache(maxsize=1024)
def _with_dots(prefixes: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{prefix}." for prefix in prefixes)


def renamed(name: str, table: dict[str, str]) -> str | None:
    """The name with its longest prefix that the table has replaced."""
    parts = name.split(".")
    for length in range(len(parts), 0, -1):
        if (new_prefix := table.get(".".join(parts[:length]))) is not None:
            return ".".join(filter(None, [new_prefix, *parts[length:]]))
    return None


@functools.cache
def below_tf(target: str) -> tuple[str, bool] | None:
    """The name as TF1 spelled it below `tf.`, and whether `target` means that on today's TensorFlow too."""
    if within(target, "tf_slim"):
        return "contrib.slim" + target[len("tf_slim") :], True
    if not within(target, "tensorflow"):
        return None
    name, pinned = target[len("tensorflow.") :], False
    while within(name, "compat.v1"):
        name, pinned = name[len("compat.v1.") :], True
    return name, pinned


def tf_name_of(target: str) -> str:
    """The name below `tf.`, or nothing if `target` is not TensorFlow's."""
    split = below_tf(target)
    return split[0] if split else ""


@functools.cache
def below_keras(target: str) -> str | None:
    """The name below `keras.`, however Keras was reached."""
    if within(target, "keras_applications", "keras_contrib", "keras_preprocessing"):
        return target.removeprefix("keras_")
    name = (below_tf(target) or (target,))[0]
    for root in ("keras", "python.keras", "contrib.keras.python.keras", "contrib.keras.api.keras", "contrib.keras"):
        if within(name, root) and (name != target or root == "keras"):
            return name[len(root) + 1 :]
    return None
